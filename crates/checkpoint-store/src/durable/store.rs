use std::sync::Arc;

use holdpoint_cleaner::CleanerBuilder;
use holdpoint_core::{Checkpoint, CheckpointId, Epoch, HistoryId, JobStatus};
use holdpoint_storage::{FileNames, Storage, StorageError};

use super::manifests::Manifests;
use super::{recovery, room};
use crate::deletion::Deleter;
use crate::fence::{self, Claimed, Term};
use crate::list::{CheckpointList, Entry, delegate_to_list};
use crate::savepoint::Copies;
use crate::{Cleaner, Journal, Progress, Snapshot, StoreError, StoreOptions, claim, journal};

/// The store that keeps its list in storage, and survives any crash. Clones are the same leader.
///
/// Opening it fences every earlier leader of the location: none of them can commit again, and none
/// deletes a file that this one needs. Workers name their files with a [`FileNames`] of
/// [its epoch](Self::epoch), which is how a sweep knows them.
#[derive(Clone, Debug)]
pub struct DurableStore {
    pub(super) list: Arc<CheckpointList<Manifests>>,
    /// The names of an imported snapshot's copies.
    import_names: FileNames,
}

impl DurableStore {
    /// Claims the next epoch, recovers the list and commits it as that epoch's first manifest.
    ///
    /// An older checkpoint whose metadata is lost is dropped with a warning. State files are not
    /// read, and nothing is deleted: [`sweep`](Self::sweep) next. Only on a disk that is too full to claim
    /// an epoch does it first delete what no retained checkpoint needs.
    ///
    /// # Errors
    /// - [`StoreError::Storage`], naming the file, if the newest manifest or the newest
    ///   checkpoint's metadata cannot be read. Only [`StoreOptions::step_back_to`] gets past that.
    /// - [`StoreError::Unusable`] if storage ignores conditional writes, or the location is a
    ///   savepoint or has been claimed by another job.
    /// - [`StoreError::NotRetained`] if there is no such checkpoint to step back to.
    /// - [`StoreError::Fenced`] or [`StoreError::OutcomeUnknown`], as for any commit.
    pub async fn open(
        storage: Arc<dyn Storage>,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        recovery::check_location(&*storage).await?;
        match Self::claim(storage.clone(), options.clone()).await {
            Err(full @ StoreError::Storage(StorageError::Unavailable { is_full: true, .. })) => {
                match room::make_room(&storage, &options).await {
                    Ok(0) => return Err(full),
                    Ok(bytes) => tracing::warn!(bytes, "the disk is full; deleted unneeded files"),
                    Err(error) => tracing::warn!(%error, "the disk is full, and cannot be freed"),
                }
                Self::claim(storage, options).await
            }
            opened => opened,
        }
    }

    /// Like [`open`](Self::open), but epochs are claimed and the list is committed in `journal`.
    /// State files and the checkpoints' descriptions are still in `storage`.
    ///
    /// The location then has no manifest, so a [`Catalog`](crate::Catalog) cannot read it, and
    /// neither can the `holdpoint` command. Both read the savepoints that are [exported](Self::pin).
    ///
    /// # Errors
    /// As for `open`. [`StoreError::Storage`] also if the journal fails, or if it is empty though
    /// `storage` has checkpoints.
    pub async fn open_with_journal(
        storage: Arc<dyn Storage>,
        journal: Arc<dyn Journal>,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        recovery::check_location(&*storage).await?;
        let epoch = journal.claim().await.map_err(journal::unavailable)?;
        let term = Term { epoch, claimed: Claimed::Journal(journal) };
        Self::lead(storage, term, HistoryId::new(options.draw_nonce()), options).await
    }

    async fn claim(storage: Arc<dyn Storage>, options: StoreOptions) -> Result<Self, StoreError> {
        let nonce = options.draw_nonce();
        let epoch = fence::claim_epoch(&*storage, nonce, &options).await?;
        let term = Term { epoch, claimed: Claimed::Marker(nonce) };
        Self::lead(storage, term, HistoryId::new(nonce), options).await
    }

    /// Recovers and adopts the list. `history` is used if this leader starts one.
    async fn lead(
        storage: Arc<dyn Storage>,
        term: Term,
        history: HistoryId,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        let import_names = FileNames::new(term.epoch, u32::MAX);
        let (state, mounts) = match recovery::recover(&storage, &term, history, &options).await {
            Ok(recovered) => recovered,
            Err(error) => return Err(term.explain(&*storage, error).await),
        };
        let list =
            CheckpointList::new(Manifests::new(term, mounts, options.clone()), options, state);
        // Until the list is ours, an earlier leader's late manifest could outrank the one we read.
        list.adopt().await?;
        Ok(Self { list: Arc::new(list), import_names })
    }

    /// The highest epoch that any leader has claimed in `storage`. It only reads.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if the location cannot be listed.
    pub async fn latest_epoch(storage: &dyn Storage) -> Result<Option<Epoch>, StoreError> {
        Ok(fence::latest_epoch(storage).await?)
    }

    /// The [nonce](StoreOptions::nonce) of the leader that claimed `epoch`. It only reads.
    ///
    /// # Errors
    /// [`StoreError::Storage`] if nobody has claimed it, or its marker cannot be read.
    pub async fn claimant(storage: &dyn Storage, epoch: Epoch) -> Result<u64, StoreError> {
        Ok(fence::claimant(storage, epoch).await?)
    }

    /// This leader's term.
    pub fn epoch(&self) -> Epoch {
        self.list.keeper.term.epoch
    }

    /// How far the job has come, with what was noted since the last commit.
    pub fn progress(&self) -> Progress {
        self.list.state.lock().progress
    }

    /// The storage in which the retained checkpoints' paths resolve. A restore changes it.
    pub fn storage(&self) -> Arc<dyn Storage> {
        self.list.keeper.mounts.lock().view()
    }

    /// Where the snapshot is that the job uses in place. With this,
    /// [`Mounted`](holdpoint_storage::Mounted) gives another process the same storage.
    pub fn snapshot_location(&self) -> Option<String> {
        self.list.state.lock().mount.as_ref().map(|mount| mount.location.clone())
    }

    /// Starts to build a cleaner for this store's files, a claimed snapshot's included.
    pub fn cleaner(&self) -> CleanerBuilder {
        let mounts = self.list.keeper.mounts.clone();
        Cleaner::builder(Deleter(move || mounts.lock().view()))
            .clock(self.list.options.clock.clone())
    }

    /// Copies a snapshot's files in and makes the copy the first retained checkpoint. From then
    /// on the job does not need the snapshot.
    ///
    /// The snapshot may be a running job's checkpoint. If that is subsumed meanwhile, the copy is
    /// of a later one.
    ///
    /// # Errors
    /// As for [`restore`](crate::CheckpointStore::restore), and [`StoreError::Storage`] naming a
    /// file of the snapshot that is missing or damaged.
    pub async fn import(&self, snapshot: &Snapshot) -> Result<(), StoreError> {
        let storage = &*self.list.keeper.storage;
        let copy = async {
            claim::check_unclaimed(&**snapshot.storage()).await?;
            let mut copies = Copies::new(storage, |id| self.import_names.next(id));
            let (mut checkpoint, published) = copies.copy(snapshot).await?;
            checkpoint.finished = false;
            Ok((Arc::new(checkpoint), published))
        };
        self.list.import(snapshot, copy).await
    }

    /// Notes that all output up to checkpoint `id` is published. The next commit records it.
    pub fn note_published(&self, id: CheckpointId) {
        let progress = &mut self.list.state.lock().progress;
        progress.published = progress.published.max(Some(id));
    }

    /// Commits now, without a new checkpoint: records what was noted, and cleans what a dropped
    /// pin held.
    ///
    /// # Errors
    /// As for [`add`](crate::CheckpointStore::add).
    pub async fn flush(&self, cleaner: &Cleaner) -> Result<(), StoreError> {
        self.list.flush(cleaner).await
    }

    /// Asks whether this is still the leader. Every commit does so too.
    ///
    /// # Errors
    /// [`StoreError::Fenced`] if it is not; [`StoreError::Gone`] if the location was moved or
    /// deleted; [`StoreError::Storage`] if storage does not say.
    pub async fn check_fence(&self) -> Result<(), StoreError> {
        self.list.keeper.term.check(&*self.list.keeper.storage).await
    }

    /// Keeps the files of a retained checkpoint, even once it is subsumed, while the pin lives.
    ///
    /// Shared files of later checkpoints are kept for that time too.
    ///
    /// # Errors
    /// [`StoreError::NotRetained`].
    pub fn pin(&self, id: CheckpointId) -> Result<PinnedCheckpoint, StoreError> {
        let mut state = self.list.state.lock();
        let Some(entry) = state.retained.iter().find(|entry| entry.id() == id).cloned() else {
            let retained = state.retained.iter().map(Entry::id).collect();
            return Err(StoreError::NotRetained { id, retained });
        };
        *state.pins.entry(id).or_default() += 1;
        Ok(PinnedCheckpoint { store: self.clone(), entry })
    }

    async fn close(&self, status: JobStatus, cleaner: &Cleaner) -> Result<(), StoreError> {
        self.list.shut_down(status, cleaner).await?;
        // What the commit has just discarded would be listed, and deleted a second time. That is
        // harmless, and spares waiting here for a cleaner that the caller may not be polling.
        if let Err(error) = self.sweep(cleaner).await {
            tracing::warn!(%error, "orphans stay until the next sweep");
        }
        Ok(())
    }
}

delegate_to_list!(DurableStore, externalized: true, shut_down: close);

/// Keeps one checkpoint's files from being deleted. After it is dropped, the next commit cleans.
#[derive(Debug)]
pub struct PinnedCheckpoint {
    store: DurableStore,
    entry: Entry,
}

impl PinnedCheckpoint {
    /// Copies it to the empty location `to` as a savepoint, and returns that one's description.
    ///
    /// # Errors
    /// As for [`Snapshot::export`], and [`StoreError::Fenced`] if the copy failed after a later
    /// leader took over, whose cleaning a pin does not hold back.
    pub async fn export(&self, to: &dyn Storage) -> Result<Arc<Checkpoint>, StoreError> {
        let keeper = &self.store.list.keeper;
        match self.snapshot().export(to).await {
            Err(error) => Err(keeper.term.explain(&*keeper.storage, error).await),
            exported => exported,
        }
    }

    fn snapshot(&self) -> Snapshot {
        let Entry { checkpoint, metadata } = self.entry.clone();
        let metadata = metadata.expect("a durable store's checkpoints have metadata");
        let published = self.store.progress().published >= Some(checkpoint.id);
        let mut snapshot = Snapshot::fixed(self.store.storage(), checkpoint, metadata, published);
        snapshot.options = self.store.list.options.clone();
        snapshot
    }
}

impl Drop for PinnedCheckpoint {
    fn drop(&mut self) {
        let pins = &mut self.store.list.state.lock().pins;
        pins.entry(self.entry.id()).and_modify(|count| *count -= 1);
        pins.retain(|_, count| *count > 0);
    }
}
