//! Savepoints whose checksums are right and whose content is not.

use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::Snapshot;
use holdpoint_core::{Checkpoint, CheckpointId, Section, StatePart, Timestamp};
use holdpoint_inspect::{Checkpoints, Error, StateQuery, StorageError};
use holdpoint_storage::{Format, MemoryStorage, Storage};
use serde_json::json;

use crate::job::{Job, encoded};

const MOST_BYTES: u64 = 16 << 20;

/// Runs every tool that decodes, and gives the first error.
fn read_all(storage: Arc<dyn Storage>) -> Result<(), Error> {
    let (tools, mut result) = (Checkpoints::in_storage(storage), Ok(()));
    let print = |entry: Result<_, _>| entry.map(|entry| drop(serde_json::to_string(&entry)));
    let used = allocation_counter::measure(|| {
        let results = [
            tools.inspect(None).map(|detail| drop(serde_json::to_string(&detail))),
            tools.state(&StateQuery::new()).and_then(|mut entries| entries.try_for_each(print)),
            tools.list().map(drop),
            tools.verify().map(drop),
        ];
        result = results.into_iter().collect();
    });
    assert!(used.bytes_max < MOST_BYTES, "{} bytes were allocated", used.bytes_max);
    result
}

fn with_section(section: Section) -> Arc<dyn Storage> {
    let (storage, mut part) = (Arc::new(MemoryStorage::default()), StatePart::new("audit", 0));
    part.sections.insert("state.seen".to_owned(), section);
    (part.entries, part.new_bytes) = (u64::MAX, u64::MAX);
    let mut checkpoint = Checkpoint::new(CheckpointId::new(1), Timestamp::MIN);
    (checkpoint.acknowledged_at, checkpoint.workers) = (Timestamp::MAX, 2);
    checkpoint.parts = vec![part.clone(), part];
    checkpoint.parts[1].worker = 1;
    block_on(Snapshot::write(storage.clone(), checkpoint)).unwrap();
    storage
}

/// Flips, cuts or lengthens `bytes`, favouring the tags that announce a size.
fn mangled(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let (before, after) = bytes.split_at(random.usize(..bytes.len()));
    let tag = [random.u8(..), 0x1B, 0x5B, 0x87, 0x9B][random.usize(..5)];
    match random.u8(..4) {
        0 => [before, &[after[0] ^ 1 << random.u8(..8)], &after[1..]].concat(),
        1 => before.to_vec(),
        2 => [before, &vec![tag; random.usize(1..2000)], after].concat(),
        _ => [before, &[tag], &[0xFF; 8], &after[1..]].concat(),
    }
}

#[test]
fn a_mangled_section_never_causes_a_panic_or_a_huge_allocation() {
    let value = (json!({"a": [1, -2.5, "text", null]}), Timestamp::MIN, Some(u128::MAX), 3..9);
    let (whole, mut random) = (encoded(&value), fastrand::Rng::with_seed(1));
    read_all(with_section(Section::Inline(whole.clone()))).unwrap();
    let forged = (0..600).map(|_| with_section(Section::Inline(mangled(&whole, &mut random))));
    let errors: Vec<_> = forged.filter_map(|storage| read_all(storage).err()).collect();
    assert!(errors.len() > 300, "only {} were refused", errors.len());
    for error in errors.iter().map(Error::to_string) {
        assert!(error.starts_with("cannot read `state.seen` of step `audit`: "), "{error}");
    }
}

#[test]
fn endless_nesting_is_refused() {
    let nested = [&[0x9B; 60_000][..], &[0; 4]].concat();
    let error = read_all(with_section(Section::Inline(nested))).unwrap_err();
    assert!(error.to_string().ends_with("nests more than 256 deep"), "{error}");
}

/// A job's state files alone, and the description of its checkpoint.
fn described() -> (Arc<dyn Storage>, Vec<u8>) {
    let mut job = Job::new();
    job.checkpoint(&["a", "b"]);
    let path = job.paths().into_iter().find(|path| path.starts_with("metadata/")).unwrap();
    let description = block_on(Format::new(*b"META", 1).read(&*job.storage, &path)).unwrap();
    let others = job.paths().into_iter().filter(|path| !path.starts_with("state/"));
    block_on(job.storage.delete(&others.collect::<Vec<_>>()));
    (job.storage, description.payload.to_vec())
}

#[test]
fn a_mangled_description_never_causes_a_panic_or_a_huge_allocation() {
    let ((storage, whole), mut random) = (described(), fastrand::Rng::with_seed(2));
    let read = |bytes: &[u8]| {
        block_on(Format::new(*b"META", 1).write(&*storage, "savepoint", bytes)).unwrap();
        read_all(storage.clone())
    };
    read(&whole).unwrap();
    let refused = (0..600).filter(|_| read(&mangled(&whole, &mut random)).is_err()).count();
    assert!(refused > 400, "only {refused} were refused");
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let (storage, description) = described();
    block_on(Format::new(*b"META", 3).write(&*storage, "savepoint", &description)).unwrap();
    let error = read_all(storage).unwrap_err();
    assert!(
        matches!(error, Error::Storage(StorageError::NewerVersion { found: 3, .. })),
        "{error}"
    );
    assert!(error.to_string().contains("savepoint"), "{error}");
}

#[test]
fn only_the_size_of_an_opaque_file_is_verified() {
    let problems = |opaque_files, size_bytes| {
        let (storage, mut part) = (Arc::new(MemoryStorage::default()), StatePart::new("own", 0));
        block_on(storage.put("data/1-1", "plain".into())).unwrap();
        part.shared.push(holdpoint_core::FileHandle::new("data/1-1", size_bytes));
        let mut checkpoint = Checkpoint::new(CheckpointId::new(1), Timestamp::MIN);
        (checkpoint.parts, checkpoint.opaque_files) = (vec![part], opaque_files);
        block_on(Snapshot::write(storage.clone(), checkpoint)).unwrap();
        Checkpoints::in_storage(storage).verify().unwrap().problems.len()
    };
    assert_eq!([problems(true, 5), problems(true, 6), problems(false, 5)], [0, 1, 1]);
}
