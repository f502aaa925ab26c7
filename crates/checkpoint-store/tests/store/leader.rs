//! A leader with one worker, on one thread and a manual clock.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::future::select;
use holdpoint_checkpoint_store::{
    Catalog, CheckpointStore, Cleaner, DurableStore, StoreError, StoreOptions,
};
use holdpoint_cleaner::CleanerTask;
use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, ManualClock, StatePart, Timestamp};
use holdpoint_storage::testing::FaultyStorage;
use holdpoint_storage::{FileNames, Format, MemoryStorage, Storage, StorageError};

thread_local! {
    static CLOCK: ManualClock = ManualClock::default();
}

/// Polls a future until it is ready, or waits for something other than time.
pub(crate) fn advance<F: Future + Unpin>(future: &mut F) -> Option<F::Output> {
    for _ in 0..2000 {
        if let Poll::Ready(output) = future.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            return Some(output);
        }
        CLOCK.with(ManualClock::advance_to_next_deadline);
    }
    None
}

pub(crate) fn run<T>(future: impl Future<Output = T>) -> T {
    advance(&mut pin!(future)).expect("it waits for ever")
}

pub(crate) fn id(number: u64) -> CheckpointId {
    CheckpointId::new(number)
}

pub(crate) fn options(max_retained: usize) -> StoreOptions {
    let options = StoreOptions::default().clock(Arc::new(CLOCK.with(Clone::clone)));
    options.max_retained(NonZeroUsize::new(max_retained).unwrap())
}

pub(crate) fn memory(name: &str) -> Arc<dyn Storage> {
    Arc::new(MemoryStorage::named(name))
}

pub(crate) fn paths(storage: &Arc<dyn Storage>) -> Vec<String> {
    run(storage.list("")).unwrap().iter().map(|file| file.path().to_owned()).collect()
}

pub(crate) fn checkpoint(
    number: u64,
    shared: &[&FileHandle],
    private: &[&FileHandle],
) -> Checkpoint {
    let mut part = StatePart::new("step", 0);
    part.shared.extend(shared.iter().copied().cloned());
    part.private.extend(private.iter().copied().cloned());
    let mut checkpoint = Checkpoint::new(id(number), Timestamp::default());
    checkpoint.parts.push(part);
    checkpoint
}

/// What the checkpoint's files hold, private ones first.
pub(crate) fn restore(
    storage: &Arc<dyn Storage>,
    checkpoint: &Checkpoint,
) -> Result<String, StorageError> {
    let read = |file: &FileHandle| {
        let payload = run(Format::SECTION.read(&**storage, file.path()))?.payload;
        Ok(String::from_utf8(payload.into()).unwrap())
    };
    Ok(checkpoint.files().map(read).collect::<Result<Vec<_>, _>>()?.join(" "))
}

/// Asserts that the location holds what its checkpoints need, and nothing else.
pub(crate) fn assert_tidy(storage: &Arc<dyn Storage>) {
    let options = options(1).opener(|_| Ok(memory("outgrown")));
    let catalog = run(Catalog::read_with(storage.clone(), &options)).unwrap().unwrap();
    let mut needed = run(catalog.control_files()).unwrap();
    for entry in catalog.entries() {
        needed.extend(entry.checkpoint.as_ref().unwrap().files().chain([&entry.metadata]).cloned());
    }
    let needed: BTreeSet<_> = needed.iter().map(|file| file.path().to_owned()).collect();
    assert_eq!(paths(storage), Vec::from_iter(needed));
}

pub(crate) struct Leader {
    pub(crate) store: DurableStore,
    /// This leader's own view of storage.
    pub(crate) faults: FaultyStorage,
    pub(crate) cleaner: Cleaner,
    pub(crate) cleaning: CleanerTask,
    names: FileNames,
}

impl Leader {
    pub(crate) fn open(
        storage: &Arc<dyn Storage>,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        Self::open_through(FaultyStorage::new(storage.clone()), options)
    }

    pub(crate) fn open_through(
        faults: FaultyStorage,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        let store = run(DurableStore::open(Arc::new(faults.clone()), options))?;
        Ok(Self::with(faults, store))
    }

    /// Faults then reach only the worker's uploads.
    pub(crate) fn of(storage: &Arc<dyn Storage>, store: DurableStore) -> Self {
        Self::with(FaultyStorage::new(storage.clone()), store)
    }

    fn with(faults: FaultyStorage, store: DurableStore) -> Self {
        let (cleaner, cleaning) = store.cleaner().build();
        Self { names: FileNames::new(store.epoch(), 0), store, faults, cleaner, cleaning }
    }

    /// Opens and sweeps.
    pub(crate) fn start(storage: &Arc<dyn Storage>, options: StoreOptions) -> Self {
        let mut leader = Self::open(storage, options).unwrap();
        leader.sweep();
        leader
    }

    pub(crate) fn try_upload(
        &self,
        number: u64,
        content: &str,
    ) -> Result<FileHandle, StorageError> {
        run(Format::SECTION.write(&self.faults, &self.names.next(id(number)), content.as_bytes()))
    }

    pub(crate) fn upload(&self, number: u64, content: &str) -> FileHandle {
        self.try_upload(number, content).unwrap()
    }

    /// A checkpoint with the private file `pN` and the shared file `sN`.
    pub(crate) fn take(&self, number: u64) -> Checkpoint {
        let [shared, private] =
            ["s", "p"].map(|kind| self.upload(number, &format!("{kind}{number}")));
        checkpoint(number, &[&shared], &[&private])
    }

    /// Starts an addition, which the caller advances.
    pub(crate) fn adding(
        &self,
        checkpoint: Checkpoint,
    ) -> impl Future<Output = Result<(), StoreError>> + Unpin + use<> {
        let (store, cleaner) = (self.store.clone(), self.cleaner.clone());
        async move { store.add(checkpoint, &cleaner).await.map(drop) }.boxed()
    }

    pub(crate) fn add(&mut self, checkpoint: Checkpoint) -> Result<(), StoreError> {
        let added = run(self.adding(checkpoint));
        self.clean();
        added
    }

    pub(crate) fn commit(&mut self, numbers: impl IntoIterator<Item = u64>) {
        numbers.into_iter().for_each(|number| self.add(self.take(number)).unwrap());
    }

    pub(crate) fn clean(&mut self) {
        run(select(pin!(self.cleaner.idle()), &mut self.cleaning));
    }

    pub(crate) fn sweep(&mut self) {
        run(self.store.sweep(&self.cleaner)).unwrap();
        self.clean();
    }

    /// What each retained checkpoint restores.
    pub(crate) fn states(&self) -> Vec<String> {
        self.store.all().iter().map(|one| restore(&self.store.storage(), one).unwrap()).collect()
    }
}
