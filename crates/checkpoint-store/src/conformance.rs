//! The contract of [`CheckpointStore`], as checks that every store passes. Run it on your own.
//!
//! ```
//! use holdpoint_checkpoint_store::{StandaloneStore, conformance};
//!
//! conformance::run_all(|setup| Box::new(StandaloneStore::new(setup.options())));
//! ```

use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::{Arc, mpsc};

use futures::executor::block_on;
use futures::future::select;
use holdpoint_cleaner::CleanerTask;
use holdpoint_core::{
    Checkpoint, CheckpointId, CheckpointKind, FileHandle, JobStatus, StatePart, Timestamp,
};
use holdpoint_storage::{Bytes, MemoryStorage, Mounted, Storage};

use crate::{
    CheckpointStore, ClaimMode, Cleaner, Retention, Snapshot, StoreError, StoreOptions, cleaner_for,
};

/// The store that a check asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// Empty storage, in which the check's files will be, and the store's own may go.
    pub storage: Arc<dyn Storage>,
    /// How many checkpoints it retains.
    pub max_retained: NonZeroUsize,
    /// Which of them outlive the job.
    pub retention: Retention,
}

impl Setup {
    /// The same settings, for this crate's stores.
    pub fn options(&self) -> StoreOptions {
        StoreOptions::default().max_retained(self.max_retained).retention(self.retention)
    }
}

type Make<'a> = &'a dyn Fn(Setup) -> Box<dyn CheckpointStore>;

/// Runs every check, each on a new store from `make`. It blocks, so `make` may too.
///
/// # Panics
/// If the store breaks the contract.
pub fn run_all(make: impl Fn(Setup) -> Box<dyn CheckpointStore>) {
    the_oldest_is_subsumed_and_cleaned(&make);
    an_aborted_checkpoint_loses_its_private_files_first(&make);
    an_older_pending_checkpoint_is_overtaken(&make);
    a_copy_of_a_retained_checkpoint_deletes_nothing(&make);
    a_released_file_is_refused(&make);
    two_files_cannot_have_one_path(&make);
    retention_decides_what_outlives_the_job(&make);
    a_claimed_savepoint_goes_with_its_last_file(&make);
    an_unclaimed_snapshot_is_never_deleted(&make);
}

struct Rig {
    store: Box<dyn CheckpointStore>,
    own: Arc<MemoryStorage>,
    outside: Arc<MemoryStorage>,
    cleaner: Cleaner,
    cleaning: CleanerTask,
    written: Vec<&'static str>,
}

fn checkpoint(id: u64, part: StatePart) -> Checkpoint {
    let mut checkpoint = Checkpoint::new(CheckpointId::new(id), Timestamp::default());
    checkpoint.parts.push(part);
    checkpoint
}

/// Names that start with `p` are private.
fn part_of(names: &str) -> StatePart {
    let mut part = StatePart::new("step", 0);
    let files = names.split_whitespace().map(|name| FileHandle::new(name, 0));
    (part.private, part.shared) = files.partition(|file| file.path().starts_with('p'));
    part
}

impl Rig {
    fn new(make: Make<'_>, max_retained: usize, retention: Retention) -> Self {
        let [own, outside] = ["job", "saved"].map(|name| Arc::new(MemoryStorage::named(name)));
        let max_retained = NonZeroUsize::new(max_retained).expect("checks retain something");
        let store = make(Setup { storage: own.clone(), max_retained, retention });
        let mounted = Mounted::new(own.clone(), outside.clone());
        let (cleaner, cleaning) = cleaner_for(Arc::new(mounted)).build();
        Self { store, own, outside, cleaner, cleaning, written: Vec::new() }
    }

    /// Writes the files that are named for the first time.
    fn part(&mut self, names: &'static str) -> StatePart {
        for name in names.split_whitespace() {
            if !self.written.contains(&name) && !name.starts_with(Mounted::PREFIX) {
                block_on(self.own.put(name, Bytes::new())).unwrap();
                self.written.push(name);
            }
        }
        part_of(names)
    }

    fn add(&mut self, id: u64, names: &'static str) -> Result<Option<u64>, StoreError> {
        let checkpoint = checkpoint(id, self.part(names));
        let subsumed = block_on(self.store.add(checkpoint, &self.cleaner))?;
        Ok(subsumed.map(|subsumed| subsumed.id.get()))
    }

    fn refuses(&mut self, id: u64, names: &'static str) -> bool {
        matches!(self.add(id, names), Err(StoreError::Refused { .. }))
    }

    fn acknowledge(&mut self, id: u64, names: &'static str) {
        let part = self.part(names);
        self.store.acknowledge(CheckpointId::new(id), &part, &self.cleaner).unwrap();
    }

    fn restore(&mut self, mode: ClaimMode) {
        let mut saved = checkpoint(7, part_of("a b p7"));
        saved.kind = CheckpointKind::Savepoint;
        for file in saved.files() {
            block_on(self.outside.put(file.path(), Bytes::new())).unwrap();
        }
        let snapshot = block_on(Snapshot::write(self.outside.clone(), saved)).unwrap();
        block_on(self.store.restore(&snapshot, mode)).unwrap();
        assert_eq!(self.retained(), [7]);
        assert!(block_on(self.store.restore(&snapshot, mode)).is_err(), "it is not empty");
    }

    fn shut_down(&mut self, status: JobStatus) {
        block_on(self.store.shut_down(status, &self.cleaner)).unwrap();
    }

    fn retained(&self) -> Vec<u64> {
        self.store.all().iter().map(|checkpoint| checkpoint.id.get()).collect()
    }

    /// The check's files that are left once the cleaner is idle, in the order of their writing.
    fn left(&mut self) -> String {
        block_on(select(pin!(self.cleaner.idle()), &mut self.cleaning));
        let files = self.own.files();
        let left: Vec<_> =
            self.written.iter().copied().filter(|n| files.contains_key(*n)).collect();
        left.join(" ")
    }
}

fn the_oldest_is_subsumed_and_cleaned(make: Make<'_>) {
    let mut rig = Rig::new(make, 2, Retention::Always);
    assert_eq!((rig.store.latest(), rig.store.max_retained()), (None, 2));
    assert_eq!((rig.add(1, "a b p1"), rig.add(2, "a c p2")), (Ok(None), Ok(None)));
    assert_eq!(rig.left(), "a b p1 c p2");

    let (third, own, (send, seen)) =
        (checkpoint(3, rig.part("c")), rig.own.clone(), mpsc::channel());
    let after = Box::new(move || send.send(own.files().contains_key("p1")).unwrap());
    let subsumed = block_on(rig.store.add_then(third.clone(), &rig.cleaner, after)).unwrap();
    assert_eq!(subsumed.map(|subsumed| subsumed.id.get()), Some(1));
    assert_eq!(rig.left(), "a c p2");
    assert_eq!(seen.try_recv(), Ok(false), "the action runs, and after the cleaning");
    assert_eq!((rig.retained(), rig.store.retained_count()), (vec![2, 3], 2));
    assert_eq!((rig.store.latest_id(), rig.store.latest()), (Some(third.id), Some(third.into())));
    assert_eq!(rig.store.registry().unwrap().len(), 2);
}

fn an_aborted_checkpoint_loses_its_private_files_first(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Always);
    rig.acknowledge(1, "a b p1");
    rig.store.discard(CheckpointId::new(1), &[], &rig.cleaner);
    assert_eq!(rig.left(), "a b");
    rig.acknowledge(1, "late p-late");
    assert_eq!(rig.left(), "a b late");
    assert!(rig.refuses(1, "a p1"), "it has been discarded");
    rig.add(2, "a").unwrap();
    assert_eq!(rig.left(), "a");
}

fn an_older_pending_checkpoint_is_overtaken(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Always);
    rig.acknowledge(1, "a b p1");
    rig.acknowledge(3, "b p3");
    rig.add(2, "c").unwrap();
    assert_eq!(rig.left(), "b p3 c");
    assert!(rig.refuses(1, ""));
    assert_eq!((rig.add(3, "b p3"), rig.left()), (Ok(Some(2)), "b p3".into()));
}

fn a_copy_of_a_retained_checkpoint_deletes_nothing(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Always);
    rig.add(1, "a p1").unwrap();
    assert!(rig.refuses(1, "a p1"));
    assert!(rig.refuses(2, "a p1"), "a private file has one owner");
    rig.acknowledge(1, "a p1");
    for id in [1, 3] {
        rig.store.discard(CheckpointId::new(id), &[part_of("a p1")], &rig.cleaner);
    }
    assert_eq!((rig.retained(), rig.left()), (vec![1], "a p1".into()));
}

fn a_released_file_is_refused(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Always);
    rig.add(1, "a").unwrap();
    rig.add(2, "b").unwrap();
    assert!(rig.store.registry().unwrap().reuse(CheckpointId::new(3), ["a"]).is_err());
    assert!(rig.refuses(3, "a c p3"));
    assert_eq!((rig.retained(), rig.left()), (vec![2], "b c".into()));
    assert_eq!((rig.add(4, "d"), rig.left()), (Ok(Some(2)), "d".into()), "the job goes on");
}

fn two_files_cannot_have_one_path(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Always);
    rig.add(1, "a").unwrap();
    let mut part = part_of("");
    part.shared.push(FileHandle::new("a", 99));
    let acknowledged = rig.store.acknowledge(CheckpointId::new(2), &part, &rig.cleaner);
    assert!(matches!(acknowledged, Err(StoreError::Refused { .. })), "{acknowledged:?}");
    assert_eq!((rig.add(3, "a"), rig.left()), (Ok(Some(1)), "a".into()));
}

fn retention_decides_what_outlives_the_job(make: Make<'_>) {
    use JobStatus::{Canceled, Failed, Finished};
    for (retention, kept) in [
        (Retention::Always, [true, true, true]),
        (Retention::OnCancellation, [false, true, true]),
        (Retention::OnFailure, [false, false, true]),
        (Retention::Never, [false, false, false]),
    ] {
        for (status, kept) in [Finished, Canceled, Failed].into_iter().zip(kept) {
            let mut rig = Rig::new(make, 2, retention);
            rig.add(1, "a p1").unwrap();
            rig.acknowledge(2, "a b p2");
            rig.shut_down(status);
            rig.acknowledge(2, "a late p-late");
            assert_eq!(rig.left(), if kept { "a p1" } else { "" }, "{retention:?}, {status:?}");
            assert!(rig.add(3, "").is_err_and(|error| error.is_stop()));
        }
    }
}

fn a_claimed_savepoint_goes_with_its_last_file(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Always);
    rig.restore(ClaimMode::Claim);
    assert_eq!((rig.add(8, "snapshot/a"), rig.left()), (Ok(Some(7)), String::new()));
    let there = ["a", "b", "p7"].map(|name| rig.outside.files().contains_key(name));
    assert_eq!(there, [true, false, true]);
    assert_eq!((rig.add(9, "c"), rig.left()), (Ok(Some(8)), "c".into()));
    assert_eq!(rig.outside.files(), Default::default());
}

fn an_unclaimed_snapshot_is_never_deleted(make: Make<'_>) {
    let mut rig = Rig::new(make, 1, Retention::Never);
    rig.restore(ClaimMode::NoClaim);
    let before = rig.outside.files();
    assert_eq!(Vec::from_iter(before.keys()), ["a", "b", "p7", "savepoint"]);
    rig.add(8, "snapshot/a").unwrap();
    let mut stolen = part_of("");
    stolen.private.push(FileHandle::new("snapshot/p7", 0));
    rig.store.discard(CheckpointId::new(9), &[stolen], &rig.cleaner);
    rig.add(10, "c").unwrap();
    rig.shut_down(JobStatus::Finished);
    assert_eq!((rig.left(), rig.outside.files()), (String::new(), before));
}
