//! Every stored record against content that is wrong although its checksum is right.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use ciborium::Value;
use holdpoint_checkpoint_store::storage::{Format, Storage, StorageError};
use holdpoint_checkpoint_store::{
    Catalog, CheckpointStore, ClaimMode, DurableStore, Epoch, Section, Snapshot, StoreError,
    StoreOptions,
};

use crate::leader::{Leader, assert_tidy, checkpoint, id, memory, options, paths, run};

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[expect(unsafe_code, reason = "only an allocator sees memory that is reserved and never used")]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// A job that retains a claimed savepoint and a checkpoint of its own, and an unclaimed savepoint.
struct Site {
    job: Arc<dyn Storage>,
    claimed: Arc<dyn Storage>,
    saved: Arc<dyn Storage>,
}

#[derive(Clone, Copy, Debug)]
enum Record {
    Manifest,
    Metadata,
    Savepoint,
    Claim,
}

const RECORDS: [Record; 4] = [Record::Manifest, Record::Metadata, Record::Savepoint, Record::Claim];

impl Site {
    fn new() -> Self {
        let [job, claimed, saved] = ["job", "claimed", "saved"].map(memory);
        let site = Self { job, claimed, saved };
        let with_sections = |leader: &Leader, number| {
            let mut checkpoint = leader.take(number);
            let sections = &mut checkpoint.parts[0].sections;
            sections.insert("small".into(), Section::Inline(vec![1, 2]));
            sections.insert("large".into(), Section::Private(0));
            checkpoint
        };
        let mut origin = Leader::start(&memory("origin"), site.options().nonce(1));
        origin.add(with_sections(&origin, 4)).unwrap();
        for to in [&site.claimed, &site.saved] {
            run(origin.store.pin(id(4)).unwrap().export(&**to)).unwrap();
        }
        let mut leader = Leader::start(&site.job, site.options().nonce(2));
        let snapshot = run(Snapshot::read(site.claimed.clone())).unwrap();
        run(leader.store.restore(&snapshot, ClaimMode::Claim)).unwrap();
        leader.add(with_sections(&leader, 5)).unwrap();
        site
    }

    fn copy(&self) -> Self {
        let copy = |from: &Arc<dyn Storage>, name| {
            let to = memory(name);
            for path in paths(from) {
                run(to.put(&path, run(from.get(&path)).unwrap())).unwrap();
            }
            to
        };
        let (job, claimed) = (copy(&self.job, "job"), copy(&self.claimed, "claimed"));
        Self { job, claimed, saved: copy(&self.saved, "saved") }
    }

    fn options(&self) -> StoreOptions {
        let claimed = self.claimed.clone();
        options(2).opener(move |_| Ok(claimed.clone()))
    }

    fn place(&self, record: Record) -> (&dyn Storage, &'static str, [u8; 4]) {
        match record {
            Record::Manifest => (&*self.job, "manifests/1-2", *b"MNFT"),
            Record::Metadata => (&*self.job, "metadata/1-5", *b"META"),
            Record::Savepoint => (&*self.saved, "savepoint", *b"META"),
            Record::Claim => (&*self.claimed, "claim", *b"CLAM"),
        }
    }

    fn payload(&self, record: Record) -> Vec<u8> {
        let (storage, path, kind) = self.place(record);
        run(Format::new(kind, 1).read(storage, path)).unwrap().payload.into()
    }

    /// Uses a copy of the site in which the record holds `payload`. Whatever opens must work.
    fn try_with(&self, record: Record, version: u16, payload: &[u8]) -> Result<(), StoreError> {
        let site = self.copy();
        let (storage, path, kind) = site.place(record);
        run(Format::new(kind, version).write(storage, path, payload)).unwrap();
        LARGEST_ALLOCATION.set(0);
        let used = site.open(record).map(|leader| site.carry_on(leader));
        let largest = LARGEST_ALLOCATION.get();
        assert!(largest < 2 << 20, "{record:?} took {largest} bytes at once for {payload:02x?}");
        if let Err(error) = &used {
            assert!(error.to_string().len() < 500, "{error}");
        }
        used
    }

    fn open(&self, record: Record) -> Result<Option<Leader>, StoreError> {
        match record {
            Record::Manifest | Record::Metadata => {
                let catalog = run(Catalog::read_with(self.job.clone(), &self.options()))?;
                let _ = run(catalog.expect("a job has run there").orphans());
                Leader::open(&self.job, self.options()).map(Some)
            }
            Record::Savepoint => {
                run(self.job.delete(&paths(&self.job)));
                let leader = Leader::open(&self.job, self.options())?;
                run(leader.store.import(&run(Snapshot::read(self.saved.clone()))?))?;
                Ok(Some(leader))
            }
            Record::Claim => {
                match Leader::open(&memory("second"), self.options()).and_then(|second| {
                    run(second.store.import(&run(Snapshot::read(self.claimed.clone()))?))
                }) {
                    Err(StoreError::Unusable { .. }) => Ok(None),
                    other => Err(other.expect_err("a claim is never overlooked")),
                }
            }
        }
    }

    fn carry_on(&self, leader: Option<Leader>) {
        let Some(mut leader) = leader else { return };
        leader.sweep();
        let next = leader.store.progress().next_id;
        leader.commit([next.get()]);
        let successor = Leader::start(&self.job, self.options());
        assert_eq!(successor.store.latest_id(), Some(next));
    }

    fn assert_damaged(&self, record: Record, payload: &[u8]) {
        let error = self.try_with(record, 1, payload).unwrap_err();
        let expected = format!("{} is damaged", self.place(record).1);
        assert!(error.to_string().contains(&expected), "{error}");
    }
}

/// `value` with each of its items in turn replaced by `other`.
fn replacements(value: &Value, other: &Value) -> Vec<Value> {
    let mut all = vec![other.clone()];
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        for replaced in replacements(item, other) {
            let mut copy = value.clone();
            copy.as_array_mut().unwrap()[index] = replaced;
            all.push(copy);
        }
    }
    for (index, (_, item)) in value.as_map().into_iter().flatten().enumerate() {
        for replaced in replacements(item, other) {
            let mut copy = value.clone();
            copy.as_map_mut().unwrap()[index].1 = replaced;
            all.push(copy);
        }
    }
    all
}

#[test]
fn content_that_is_cut_extended_or_nested_too_deeply_is_damage() {
    let site = Site::new();
    for record in RECORDS {
        let good = site.payload(record);
        site.try_with(record, 1, &good).unwrap();
        (0..good.len()).for_each(|length| site.assert_damaged(record, &good[..length]));
        site.assert_damaged(record, &[&good[..], &[0]].concat());
        site.assert_damaged(record, &[&[0xa1, 0x61, b'x'][..], &[0x81; 100_000]].concat());
    }
}

#[test]
fn a_flipped_bit_or_a_huge_length_at_any_place_is_an_error_or_harmless() {
    let site = Site::new();
    for record in RECORDS {
        let good = site.payload(record);
        for at in 0..good.len() {
            let mut flipped = good.clone();
            flipped[at] ^= 1 << (at % 8);
            let _ = site.try_with(record, 1, &flipped);
            // Where bytes, a text, a list or a map begins, it claims 2³⁰ or 2⁶² items.
            let major = good[at] & 0xe0;
            if matches!(major, 0x40 | 0x60 | 0x80 | 0xa0) {
                for length in
                    [&[major | 26, 0x40, 0, 0, 0][..], &[major | 27, 0x40, 0, 0, 0, 0, 0, 0, 0]]
                {
                    let _ =
                        site.try_with(record, 1, &[&good[..at], length, &good[at + 1..]].concat());
                }
            }
        }
    }
}

#[test]
fn an_extreme_value_in_any_field_is_an_error_or_harmless() {
    let site = Site::new();
    let extremes: [Value; 7] = [
        0.into(),
        u32::MAX.into(),
        u64::MAX.into(),
        i64::MIN.into(),
        Value::Null,
        Value::Array(Vec::new()),
        "../".repeat(400).into(),
    ];
    for record in RECORDS {
        let good: Value = ciborium::from_reader(&site.payload(record)[..]).unwrap();
        for value in extremes.iter().flat_map(|extreme| replacements(&good, extreme)) {
            let mut payload = Vec::new();
            ciborium::into_writer(&value, &mut payload).unwrap();
            let _ = site.try_with(record, 1, &payload);
        }
    }
}

#[test]
fn a_newer_version_is_refused_and_never_stepped_back_over() {
    let site = Site::new();
    for record in RECORDS {
        let error = site.try_with(record, 3, &site.payload(record)).unwrap_err().to_string();
        let path = site.place(record).1;
        assert!(error.contains(&format!("{path} has format version 3")), "{error}");
        assert!(error.ends_with("upgrade holdpoint"), "{error}");
    }
    for record in [Record::Manifest, Record::Metadata] {
        let site = site.copy();
        let (storage, path, kind) = site.place(record);
        run(Format::new(kind, 3).write(storage, path, b"")).unwrap();
        let error = Leader::open(&site.job, site.options().step_back_to(id(4))).err();
        let is_newer =
            matches!(error, Some(StoreError::Storage(StorageError::NewerVersion { .. })));
        assert_eq!(is_newer, matches!(record, Record::Manifest), "what is dropped is not read");
    }
}

#[test]
fn an_epoch_marker_fences_whatever_it_holds() {
    for content in [Vec::new(), vec![0xff; 1000], Format::new(*b"EPCH", 2).encode(b"").into()] {
        let storage = memory("job");
        let mut first = Leader::start(&storage, options(1));
        run(storage.put("epochs/2", content.into())).unwrap();
        assert_eq!(run(DurableStore::latest_epoch(&*storage)), Ok(Some(Epoch::new(2))));
        assert!(matches!(first.add(first.take(1)), Err(StoreError::Fenced { .. })));
        assert_eq!(Leader::start(&storage, options(1)).store.epoch().get(), 3);
    }
}

#[test]
fn a_checkpoint_that_could_not_be_read_back_is_never_committed() {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(1));
    leader.commit([1]);
    let mut dangling = checkpoint(2, &[], &[&leader.upload(2, "only")]);
    dangling.parts[0].sections.insert("second".into(), Section::Private(1));
    for malformed in [dangling, checkpoint(u64::MAX, &[], &[])] {
        assert!(matches!(leader.add(malformed), Err(StoreError::Refused { .. })));
    }
    assert_tidy(&storage);
    assert_eq!(Leader::start(&storage, options(1)).states(), ["p1 s1"]);
}
