//! An engine's own journal, and its own formats and names for files.

use std::io;
use std::sync::Arc;

use holdpoint_checkpoint_store::storage::{Bytes, FileName, FileNames, Storage, StorageError};
use holdpoint_checkpoint_store::{
    CheckpointStore, DurableStore, Epoch, FileHandle, Journal, Section, Snapshot, StoreError,
    async_trait, conformance,
};
use parking_lot::Mutex;

use crate::leader::{Leader, assert_tidy, checkpoint, id, memory, options, paths, run};

#[derive(Debug, Default)]
struct Row(Mutex<Values>);

#[derive(Debug, Default)]
struct Values {
    latest: Option<Epoch>,
    list: Option<Vec<u8>>,
    loses_next_answer: bool,
}

#[async_trait]
impl Journal for Row {
    async fn claim(&self) -> io::Result<Epoch> {
        let latest = &mut self.0.lock().latest;
        Ok(*latest.insert(latest.map_or(Epoch::new(1), Epoch::next)))
    }

    async fn latest_epoch(&self) -> io::Result<Option<Epoch>> {
        Ok(self.0.lock().latest)
    }

    async fn read(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().list.clone())
    }

    async fn write(&self, epoch: Epoch, list: &[u8]) -> io::Result<bool> {
        let mut values = self.0.lock();
        if values.latest != Some(epoch) {
            return Ok(false);
        }
        values.list = Some(list.to_vec());
        match std::mem::take(&mut values.loses_next_answer) {
            true => Err(io::ErrorKind::ConnectionReset.into()),
            false => Ok(true),
        }
    }
}

fn open(storage: &Arc<dyn Storage>, row: &Arc<Row>) -> Result<DurableStore, StoreError> {
    run(DurableStore::open_with_journal(storage.clone(), row.clone(), options(1)))
}

fn start(storage: &Arc<dyn Storage>, row: &Arc<Row>) -> Leader {
    let mut leader = Leader::of(storage, open(storage, row).unwrap());
    leader.sweep();
    leader
}

#[test]
fn a_store_with_a_journal_conforms() {
    conformance::run_all(|setup| {
        let (storage, row) = (setup.storage.clone(), Arc::new(Row::default()));
        Box::new(run(DurableStore::open_with_journal(storage, row, setup.options())).unwrap())
    });
}

#[test]
fn a_journal_fences_a_leader_and_the_next_sweeps_what_that_left() {
    let (storage, row) = (memory("job"), Arc::default());
    let mut first = start(&storage, &row);
    first.commit(1..=2);
    assert_eq!(run(first.store.check_fence()), Ok(()));

    let mut second = start(&storage, &row);
    let fenced = Err(StoreError::fenced(Epoch::new(1)));
    assert_eq!(run(first.store.check_fence()), fenced);
    assert_eq!(first.add(first.take(3)), fenced);
    assert_eq!(second.states(), ["p2 s2"]);
    second.commit([3]);
    second.sweep();
    assert_eq!(paths(&storage), ["metadata/2-3", "state/2-3-0-0", "state/2-3-0-1"]);
}

#[test]
fn a_write_that_fails_may_have_committed() {
    let (storage, row) = (memory("job"), Arc::<Row>::default());
    let mut first = start(&storage, &row);
    first.commit([1]);
    row.0.lock().loses_next_answer = true;
    assert!(matches!(first.add(first.take(2)), Err(StoreError::OutcomeUnknown { .. })));
    assert_eq!(start(&storage, &row).states(), ["p2 s2"]);
}

#[test]
fn a_location_is_not_taken_for_empty_when_its_list_is_elsewhere() {
    let (storage, row) = (memory("job"), Arc::default());
    start(&storage, &row).commit([1]);
    let said = open(&storage, &Arc::default()).unwrap_err().to_string();
    assert!(said.contains("the journal has no list"), "{said}");
    assert!(run(DurableStore::open(storage.clone(), options(1))).is_err());
    assert_eq!(start(&storage, &row).states(), ["p1 s1"]);

    let (plain, unused) = (memory("plain"), Arc::default());
    Leader::start(&plain, options(1)).commit([1]);
    drop(start(&memory("mistyped"), &unused));
    let said = open(&plain, &unused).unwrap_err().to_string();
    assert!(said.contains("whose list is in manifests"), "{said}");
}

#[test]
fn files_of_an_own_format_and_name_are_saved_imported_and_swept() {
    let (storage, saved) = (memory("job"), memory("saved"));
    let mut leader = Leader::start(&storage, options(1));
    let names = FileNames::new(leader.store.epoch(), 0);
    let put = |name, bytes: Bytes| {
        let file = FileHandle::new(names.next_named(id(1), name), bytes.len() as u64);
        run(storage.put(file.path(), bytes)).map(|()| file).unwrap()
    };
    let large = [vec![1; 8 << 20], vec![2; 3]].concat();
    let own = [("LOCK", Bytes::new()), ("000012.sst", large.into())];
    let files = own.clone().map(|(name, bytes)| put(name, bytes));
    put("never-reported.sst", Bytes::new());
    let mut taken = checkpoint(1, &files.each_ref(), &[]);
    taken.opaque_files = true;
    leader.add(taken).unwrap();
    Leader::start(&storage, options(1));
    assert_tidy(&storage);

    let snapshot = run(Snapshot::read(storage.clone())).unwrap();
    run(snapshot.export(&*saved)).unwrap();
    let moved = Leader::start(&memory("moved"), options(1)).store;
    run(moved.import(&run(Snapshot::read(saved)).unwrap())).unwrap();
    let imported = moved.latest().unwrap();
    let found = imported.files().map(|file| {
        (FileName::split(file.path()).1.unwrap(), run(moved.storage().get(file.path())).unwrap())
    });
    assert!(found.eq(own));

    run(storage.put(files[0].path(), "grown".into())).unwrap();
    let error = run(snapshot.export(&*memory("again"))).unwrap_err();
    assert!(matches!(error, StoreError::Storage(StorageError::Damaged { .. })), "{error}");
}

#[test]
fn a_section_may_have_any_name() {
    let mut leader = Leader::start(&memory("job"), options(1));
    let mut taken = checkpoint(1, &[], &[]);
    taken.parts[0].sections.insert("unchecked".into(), Section::Inline(vec![1]));
    leader.add(taken.clone()).unwrap();
    assert_eq!(leader.store.latest(), Some(taken.into()));
}
