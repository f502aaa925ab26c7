use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_core::{Checkpoint, FileHandle};
use holdpoint_storage::{Storage, StorageError};
use parking_lot::Mutex;

use crate::fence::{self, Claimed, Retries, Term};
use crate::layout::{ManifestName, Written};
use crate::list::{Change, Keeper, State};
use crate::manifest::Mounts;
use crate::metadata::{Metadata, Record, if_there};
use crate::{StoreError, StoreOptions};

/// Records the list in a new manifest at each commit: as a file, or in the engine's journal.
#[derive(Debug)]
pub(super) struct Manifests {
    pub(super) term: Term,
    pub(super) storage: Arc<dyn Storage>,
    pub(super) mounts: Arc<Mutex<Mounts>>,
    options: StoreOptions,
    /// The last manifest that is known to be committed.
    confirmed: Mutex<Option<ManifestName>>,
}

impl Manifests {
    pub(super) fn new(term: Term, mounts: Mounts, options: StoreOptions) -> Self {
        let (storage, mounts) = (mounts.own.clone(), Arc::new(Mutex::new(mounts)));
        Self { term, storage, mounts, options, confirmed: Mutex::default() }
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
            match fence::is_replaced(storage, self.term.epoch).await {
                Ok(false) => break,
                Ok(true) => return Err(StoreError::Fenced { epoch: self.term.epoch }),
                Err(error) => retries.after(error).await?,
            }
        }
        // Nor does it count unless this is the location that we claimed.
        loop {
            match self.term.check_marker(storage).await {
                Ok(()) if is_ours => return Ok(()),
                Ok(()) => return Err(StoreError::Fenced { epoch: self.term.epoch }),
                Err(StoreError::Storage(error)) => retries.after(error).await?,
                Err(error) => {
                    if is_ours {
                        self.withdraw(path).await;
                    }
                    return Err(error);
                }
            }
        }
    }

    /// Deletes a manifest that landed in another run's location, where it would pass for the newest.
    ///
    /// One that landed in our own must stay, even if that is away now. Once the location is back,
    /// a reader may delete the manifest before it, and a slow delete would then take the only one.
    async fn withdraw(&self, path: String) {
        let mut retries = Retries::new(&self.options);
        loop {
            match self.is_astray(&path).await {
                Ok(true) => return drop(self.storage.delete(&[path]).await),
                Ok(false) => return,
                Err(error) => {
                    if retries.after(error).await.is_err() {
                        return;
                    }
                }
            }
        }
    }

    /// Whether the file is in a location that lacks our marker.
    async fn is_astray(&self, path: &str) -> Result<bool, StorageError> {
        if if_there(self.storage.size(path).await)?.is_none() {
            return Ok(false);
        }
        match self.term.check_marker(&*self.storage).await {
            Err(StoreError::Storage(error)) => Err(error),
            marker => Ok(marker.is_err()),
        }
    }
}

#[async_trait]
impl Keeper for Manifests {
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
        // Another run with the same epoch would use the same name, and a put replaces. If
        // storage does not say, the commit itself asks again.
        match self.term.check_marker(&*self.storage).await {
            Err(error) if error.is_stop() => return Err(error),
            _ => {}
        }
        let bytes = Metadata { published: false, checkpoint: checkpoint.clone() }.encode();
        let path = Written { epoch: self.term.epoch, checkpoint: checkpoint.id }.metadata_path();
        let file = FileHandle::new(path, bytes.len() as u64);
        match self.storage.put(file.path(), bytes).await {
            Ok(()) => Ok(Some(file)),
            Err(error) => Err(self.term.explain(&*self.storage, error.into()).await),
        }
    }

    async fn record(
        &self,
        state: &Mutex<State>,
        change: &Change,
    ) -> Result<Vec<String>, StoreError> {
        let previous = *self.confirmed.lock();
        let sequence = previous.map_or(0, |name| name.sequence + 1);
        let name = ManifestName { epoch: self.term.epoch, sequence };
        let bytes = state.lock().manifest(change, self.term.epoch).encode();
        let replaced = match &self.term.claimed {
            Claimed::Marker(_) => match self.commit(name, bytes).await {
                Ok(()) => previous,
                Err(error) => return Err(self.term.explain(&*self.storage, error).await),
            },
            Claimed::Journal(journal) => match journal.write(name.epoch, &bytes).await {
                Ok(true) => None,
                Ok(false) => return Err(StoreError::Fenced { epoch: name.epoch }),
                Err(cause) => return Err(StoreError::outcome_unknown(cause)),
            },
        };
        *self.confirmed.lock() = Some(name);
        Ok(replaced.iter().map(ManifestName::to_string).collect())
    }

    fn mount(&self, snapshot: Arc<dyn Storage>) {
        self.mounts.lock().snapshot = Some(snapshot);
    }
}
