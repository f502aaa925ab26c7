use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Checkpoint, Epoch, FileHandle};
use holdpoint_storage::Storage;

use crate::layout::METADATA;
use crate::list::{CheckpointList, Keeper, State, delegate_to_list};
use crate::metadata::{Metadata, Record};
use crate::{StoreError, StoreOptions};

/// Records nothing: the list lives in the process.
#[derive(Debug)]
struct InMemory {
    outlives_leader: bool,
    storage: Option<Arc<dyn Storage>>,
    /// Stands for the epoch in the names of metadata, which keeps apart the stores on one storage.
    nonce: u64,
}

#[async_trait]
impl Keeper for InMemory {
    fn outlives_leader(&self) -> bool {
        self.outlives_leader
    }

    fn location(&self) -> Option<String> {
        self.storage.as_ref().map(|storage| storage.location())
    }

    async fn describe(
        &self,
        checkpoint: &Arc<Checkpoint>,
    ) -> Result<Option<FileHandle>, StoreError> {
        let Some(storage) = &self.storage else { return Ok(None) };
        let bytes = Metadata { published: false, checkpoint: checkpoint.clone() }.encode();
        let path = format!("{METADATA}/{}-{}", self.nonce, checkpoint.id);
        let file = FileHandle::new(path, bytes.len() as u64);
        storage.put(file.path(), bytes).await?;
        Ok(Some(file))
    }
}

fn fresh_list(options: StoreOptions, outlives_leader: bool) -> CheckpointList<InMemory> {
    let nonce = options.draw_nonce();
    let keeper = InMemory { outlives_leader, storage: None, nonce };
    CheckpointList::new(keeper, options, State::fresh(nonce))
}

/// A store in memory, for a job that has one leader and does not recover by itself.
#[derive(Debug)]
pub struct StandaloneStore {
    list: CheckpointList<InMemory>,
}

impl StandaloneStore {
    /// An empty store.
    pub fn new(options: StoreOptions) -> Self {
        Self { list: fresh_list(options, false) }
    }

    /// Also writes each checkpoint's description to `metadata/` in `storage`, where
    /// [`Snapshot::read_metadata`](crate::Snapshot::read_metadata) can read one that was kept.
    #[must_use]
    pub fn externalize_to(mut self, storage: Arc<dyn Storage>) -> Self {
        self.list.keeper.storage = Some(storage);
        self
    }
}

delegate_to_list!(StandaloneStore, externalized: false, shut_down: list.shut_down);

/// A store in memory that one leader hands to the next, within one process.
#[derive(Debug)]
pub struct EmbeddedStore {
    list: CheckpointList<InMemory>,
    epoch: Epoch,
}

impl EmbeddedStore {
    /// The first leader's store, which is empty.
    pub fn new(options: StoreOptions) -> Self {
        Self { list: fresh_list(options, true), epoch: Epoch::new(1) }
    }

    /// As [`StandaloneStore::externalize_to`]. Later leaders do the same.
    #[must_use]
    pub fn externalize_to(mut self, storage: Arc<dyn Storage>) -> Self {
        self.list.keeper.storage = Some(storage);
        self
    }

    /// Fences this store, shut down or not, and returns the next leader's.
    ///
    /// That one retains the same checkpoints, and discards the pending ones at its first commit.
    ///
    /// # Errors
    /// [`StoreError::Fenced`] if it has been handed over before.
    pub fn hand_over(&self, options: StoreOptions) -> Result<Self, StoreError> {
        let mut state = self.list.state.lock();
        let fenced = StoreError::Fenced { epoch: self.epoch };
        if state.stopped.replace(fenced.clone()).as_ref() == Some(&fenced) {
            return Err(fenced);
        }
        let storage = self.list.keeper.storage.clone();
        let nonce = self.list.keeper.nonce.wrapping_add(1);
        let keeper = InMemory { outlives_leader: true, storage, nonce };
        let list = CheckpointList::new(keeper, options, state.hand_over());
        Ok(Self { list, epoch: self.epoch.next() })
    }
}

delegate_to_list!(EmbeddedStore, externalized: false, shut_down: list.shut_down);
