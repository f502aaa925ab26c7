use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Checkpoint, Epoch, FileHandle};
use holdpoint_storage::Storage;
use parking_lot::Mutex;

use super::fence::{self, Retries};
use crate::layout::{ManifestName, Written};
use crate::list::{Change, Journal, State};
use crate::manifest::Mounts;
use crate::metadata::{Metadata, Record};
use crate::{StoreError, StoreOptions};

/// Records the list in a new manifest at each commit.
#[derive(Debug)]
pub(super) struct Manifests {
    pub(super) epoch: Epoch,
    pub(super) storage: Arc<dyn Storage>,
    pub(super) mounts: Arc<Mutex<Mounts>>,
    options: StoreOptions,
    /// The last manifest that is known to be committed.
    confirmed: Mutex<Option<ManifestName>>,
}

impl Manifests {
    pub(super) fn new(epoch: Epoch, mounts: Mounts, options: StoreOptions) -> Self {
        let (storage, mounts) = (mounts.own.clone(), Arc::new(Mutex::new(mounts)));
        Self { epoch, storage, mounts, options, confirmed: Mutex::default() }
    }

    pub(super) fn confirmed(&self) -> ManifestName {
        self.confirmed.lock().expect("opening a store commits a manifest")
    }

    async fn commit(
        &self,
        name: ManifestName,
        bytes: holdpoint_storage::Bytes,
    ) -> Result<(), StoreError> {
        let (storage, path) = (&*self.storage, name.to_string());
        let is_ours = fence::create_surely(storage, &path, &bytes, &self.options).await?;
        // Creating it proves nothing yet: a successor may have read the list before it appeared.
        let mut retries = Retries::new(&self.options);
        loop {
            match fence::is_replaced(storage, self.epoch).await {
                Ok(false) if is_ours => return Ok(()),
                Ok(_) => return Err(StoreError::Fenced { epoch: self.epoch }),
                Err(error) => retries.after(error).await?,
            }
        }
    }
}

#[async_trait]
impl Journal for Manifests {
    fn outlives_leader(&self) -> bool {
        true
    }

    fn location(&self) -> Option<String> {
        Some(self.storage.location())
    }

    async fn describe(
        &self,
        checkpoint: &Arc<Checkpoint>,
    ) -> Result<Option<FileHandle>, StoreError> {
        let bytes = Metadata { published: false, checkpoint: checkpoint.clone() }.encode();
        let path = Written { epoch: self.epoch, checkpoint: checkpoint.id }.metadata_path();
        let file = FileHandle::new(path, bytes.len() as u64);
        match self.storage.put(file.path(), bytes).await {
            Ok(()) => Ok(Some(file)),
            Err(error) => Err(fence::explain(&*self.storage, self.epoch, error.into()).await),
        }
    }

    async fn record(
        &self,
        state: &Mutex<State>,
        change: &Change,
    ) -> Result<Vec<String>, StoreError> {
        let previous = *self.confirmed.lock();
        let sequence = previous.map_or(0, |name| name.sequence + 1);
        let name = ManifestName { epoch: self.epoch, sequence };
        let bytes = state.lock().manifest(change, self.epoch).encode();
        if let Err(error) = self.commit(name, bytes).await {
            return Err(fence::explain(&*self.storage, self.epoch, error).await);
        }
        *self.confirmed.lock() = Some(name);
        Ok(previous.iter().map(ManifestName::to_string).collect())
    }

    fn mount(&self, snapshot: Arc<dyn Storage>) {
        self.mounts.lock().snapshot = Some(snapshot);
    }
}
