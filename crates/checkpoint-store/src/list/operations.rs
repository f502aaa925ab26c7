use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, JobStatus, StatePart};
use holdpoint_storage::Storage;
use parking_lot::{Mutex, MutexGuard};

use super::{Change, Entry, State};
use crate::manifest::Mount;
use crate::{
    AfterCleanup, ClaimMode, Cleaner, Refusal, Registry, Snapshot, StoreError, StoreOptions, claim,
    layout, metadata,
};

/// What sets the stores apart: where the list is recorded.
#[async_trait]
pub(crate) trait Keeper: Debug + Send + Sync {
    /// Whether another leader can take the list over.
    fn outlives_leader(&self) -> bool;

    /// Where the job keeps its files, if the store knows.
    fn location(&self) -> Option<String>;

    /// Writes a checkpoint's description, if the store keeps descriptions in storage.
    async fn describe(
        &self,
        checkpoint: &Arc<Checkpoint>,
    ) -> Result<Option<FileHandle>, StoreError>;

    /// Makes the change outlast this leader. Returns the files that the record replaces.
    ///
    /// An error that is not a stop means that the change was certainly not recorded.
    async fn record(&self, _: &Mutex<State>, _: &Change) -> Result<Vec<String>, StoreError> {
        Ok(Vec::new())
    }

    /// Learns where a restored snapshot is.
    fn mount(&self, _snapshot: Arc<dyn Storage>) {}
}

/// The list, and the operations that change it one commit at a time.
#[derive(Debug)]
pub(crate) struct CheckpointList<K> {
    pub(crate) keeper: K,
    pub(crate) options: StoreOptions,
    pub(crate) registry: Arc<Registry>,
    pub(crate) state: Mutex<State>,
    /// Held across a commit. `state` never is, so that all else can go on beside one.
    turn: futures::lock::Mutex<()>,
}

impl<K: Keeper> CheckpointList<K> {
    pub(crate) fn new(keeper: K, options: StoreOptions, state: State) -> Self {
        let (registry, turn) = (state.registry.clone(), futures::lock::Mutex::new(()));
        Self { keeper, options, registry, state: Mutex::new(state), turn }
    }

    /// The state, unless the store has stopped.
    pub(crate) fn running(&self) -> Result<MutexGuard<'_, State>, StoreError> {
        let state = self.state.lock();
        state.stopped.clone().map_or(Ok(state), Err)
    }

    pub(crate) fn acknowledge(
        &self,
        id: CheckpointId,
        part: &StatePart,
        cleaner: &Cleaner,
    ) -> Result<(), StoreError> {
        let (mut state, parts) = (self.state.lock(), std::slice::from_ref(part));
        if state.stopped.is_none() && state.is_pending(id) {
            return state.acknowledge(id, parts, cleaner);
        }
        state.discard(id, parts, cleaner);
        Ok(())
    }

    pub(crate) fn discard(&self, id: CheckpointId, parts: &[StatePart], cleaner: &Cleaner) {
        self.state.lock().discard(id, parts, cleaner);
    }

    pub(crate) async fn add(
        &self,
        checkpoint: Checkpoint,
        cleaner: &Cleaner,
        after: AfterCleanup,
    ) -> Result<Option<Arc<Checkpoint>>, StoreError> {
        let _turn = self.turn.lock().await;
        let is_unchecked = checkpoint.parts.iter().any(|part| part.is_unchecked);
        let checkpoint = Arc::new(checkpoint);
        {
            let mut state = self.running()?;
            if let Some(flaw) = metadata::malformation(&checkpoint) {
                state.discard(checkpoint.id, &checkpoint.parts, cleaner);
                return Err(StoreError::refused(checkpoint.id, Refusal::Malformed(flaw)));
            }
            state.acknowledge(checkpoint.id, &checkpoint.parts, cleaner)?;
            state.begin_commit(&checkpoint);
        }
        let mut metadata = None;
        let committed = async {
            metadata = self.keeper.describe(&checkpoint).await?;
            let mut change = self.running()?.unchanged();
            change.progress.next_id = checkpoint.id.next();
            change.progress.finished = checkpoint.finished;
            change.retained.push(Entry { checkpoint, metadata: metadata.clone() });
            // While restored files may yet prove damaged, the checkpoints from before the restore
            // stay too, since only those can be stepped back to.
            let most = self.options.max_retained.get();
            let (kept, excess) =
                (if is_unchecked { most } else { 0 }, change.retained.len().saturating_sub(most));
            change.retained.drain(kept.min(excess)..excess);
            self.commit(change).await
        };
        let committed = committed.await;
        let mut state = self.state.lock();
        match &committed {
            // Commit before cleaning: a crash between the two leaks files until the next sweep,
            // while the other order loses state.
            Ok(_) => state.clean(cleaner, after),
            Err(error) if error.is_stop() => drop(state.stopped.get_or_insert(error.clone())),
            Err(_) => {
                state.abandon(cleaner);
                cleaner.discard(metadata.iter().map(FileHandle::path));
            }
        }
        committed
    }

    pub(crate) async fn restore(
        &self,
        snapshot: &Snapshot,
        mode: ClaimMode,
    ) -> Result<(), StoreError> {
        let _turn = self.turn.lock().await;
        let history = self.vacant_for(snapshot)?.progress.history;
        let snapshot = claim::take(snapshot, mode, history, self.keeper.location(), &self.options);
        let snapshot = snapshot.await?;
        let entry = Entry {
            checkpoint: metadata::inherit(snapshot.checkpoint()),
            metadata: Some(layout::inherited(&snapshot.metadata)),
        };
        let mount = Mount {
            location: snapshot.storage().location(),
            claim: (mode == ClaimMode::Claim).then_some(history),
            is_job: snapshot.is_in_job(),
        };
        self.keeper.mount(snapshot.storage().clone());
        self.start_from(entry, snapshot.is_published(), Some(mount)).await
    }

    /// Restores a copy that `make` writes among the job's own files. `make` also says whether the
    /// copy's output is published.
    pub(crate) async fn import(
        &self,
        snapshot: &Snapshot,
        make: impl Future<Output = Result<(Arc<Checkpoint>, bool), StoreError>>,
    ) -> Result<(), StoreError> {
        let _turn = self.turn.lock().await;
        drop(self.vacant_for(snapshot)?);
        let (checkpoint, published) = make.await?;
        let metadata = self.keeper.describe(&checkpoint).await?;
        self.start_from(Entry { checkpoint, metadata }, published, None).await
    }

    fn vacant_for(&self, snapshot: &Snapshot) -> Result<MutexGuard<'_, State>, StoreError> {
        let state = self.running()?;
        if !state.retained.is_empty() {
            let id = snapshot.checkpoint().id;
            return Err(StoreError::Refused { id, reason: Refusal::NotEmpty });
        }
        Ok(state)
    }

    async fn start_from(
        &self,
        entry: Entry,
        published: bool,
        mount: Option<Mount>,
    ) -> Result<(), StoreError> {
        let id = entry.id();
        let change = {
            let mut state = self.running()?;
            let claimed = mount.as_ref().is_some_and(|mount| mount.claim.is_some());
            let refuse = |error| StoreError::Refused { id, reason: Refusal::SharedFile(error) };
            state.register_restored(&entry, claimed).map_err(refuse)?;
            // What an earlier job in this location published says nothing about the snapshot.
            state.progress.published = None;
            let mut progress = state.progress;
            progress.next_id = progress.next_id.max(id.next());
            (progress.published, progress.finished) = (published.then_some(id), false);
            progress.started_from = Some(id);
            Change { retained: vec![entry], progress, mount, closes: false }
        };
        self.commit(change).await.map(drop)
    }

    /// Commits the list as it was recovered.
    pub(crate) async fn adopt(&self) -> Result<(), StoreError> {
        let change = self.running()?.unchanged();
        self.commit(change).await.map(drop)
    }

    /// Commits the list as it is, with the progress noted since the last commit.
    pub(crate) async fn flush(&self, cleaner: &Cleaner) -> Result<(), StoreError> {
        self.amend(cleaner, |_| {}).await
    }

    pub(crate) async fn shut_down(
        &self,
        status: JobStatus,
        cleaner: &Cleaner,
    ) -> Result<(), StoreError> {
        let handed_on = status == JobStatus::Suspended && self.keeper.outlives_leader();
        self.amend(cleaner, |change| {
            change.closes = true;
            if !handed_on && !self.options.retention.keeps(status) {
                change.retained.clear();
            }
        })
        .await
    }

    async fn amend(
        &self,
        cleaner: &Cleaner,
        edit: impl FnOnce(&mut Change),
    ) -> Result<(), StoreError> {
        let _turn = self.turn.lock().await;
        let mut change = self.running()?.unchanged();
        edit(&mut change);
        self.commit(change).await?;
        self.state.lock().clean(cleaner, Box::new(|| {}));
        Ok(())
    }

    async fn commit(&self, change: Change) -> Result<Option<Arc<Checkpoint>>, StoreError> {
        let doubt = Doubt(&self.state);
        let recorded = self.keeper.record(&self.state, &change).await;
        std::mem::forget(doubt);
        let mut state = self.running()?;
        match recorded {
            Ok(replaced) => {
                state.leftovers.extend(replaced);
                Ok(state.apply(change))
            }
            Err(error) => {
                state.stopped = error.is_stop().then(|| error.clone());
                Err(error)
            }
        }
    }
}

/// Stops the store if a commit is dropped on its way, since it may land all the same.
struct Doubt<'a>(&'a Mutex<State>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        let cause = "the commit was canceled on its way".to_owned();
        self.0.lock().stopped.get_or_insert(StoreError::OutcomeUnknown { cause });
    }
}

/// Implements `CheckpointStore` for a type whose field `list` is a [`CheckpointList`].
macro_rules! delegate_to_list {
    ($store:ty, externalized: $externalized:literal, shut_down: $($shut_down:ident).+) => {
        const _: () = {
            use std::sync::Arc;

            use holdpoint_core::{Checkpoint, CheckpointId, JobStatus, StatePart};
            use $crate::{AfterCleanup, ClaimMode, Cleaner, Registry, Snapshot, StoreError};

            #[async_trait::async_trait]
            impl $crate::CheckpointStore for $store {
                fn acknowledge(
                    &self,
                    id: CheckpointId,
                    part: &StatePart,
                    cleaner: &Cleaner,
                ) -> Result<(), StoreError> {
                    self.list.acknowledge(id, part, cleaner)
                }

                fn discard(&self, id: CheckpointId, parts: &[StatePart], cleaner: &Cleaner) {
                    self.list.discard(id, parts, cleaner);
                }

                async fn add_then(
                    &self,
                    checkpoint: Checkpoint,
                    cleaner: &Cleaner,
                    after_cleanup: AfterCleanup,
                ) -> Result<Option<Arc<Checkpoint>>, StoreError> {
                    self.list.add(checkpoint, cleaner, after_cleanup).await
                }

                async fn restore(&self, from: &Snapshot, mode: ClaimMode) -> Result<(), StoreError> {
                    self.list.restore(from, mode).await
                }

                async fn shut_down(
                    &self,
                    status: JobStatus,
                    cleaner: &Cleaner,
                ) -> Result<(), StoreError> {
                    self.$($shut_down).+(status, cleaner).await
                }

                fn all(&self) -> Vec<Arc<Checkpoint>> {
                    let state = self.list.state.lock();
                    state.retained.iter().map(|entry| entry.checkpoint.clone()).collect()
                }

                fn max_retained(&self) -> usize {
                    self.list.options.max_retained.get()
                }

                fn registry(&self) -> Result<&Registry, StoreError> {
                    Ok(&self.list.registry)
                }

                fn requires_externalized_checkpoints(&self) -> bool {
                    $externalized
                }
            }
        };
    };
}

pub(crate) use delegate_to_list;
