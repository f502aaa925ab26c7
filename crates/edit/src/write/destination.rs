use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::{Snapshot, StoreError};
use holdpoint_core::{Checkpoint, FileHandle};
use holdpoint_storage::{Bytes, Storage};

use crate::error::{Error, Result};

const SAVEPOINT: &str = "savepoint";

/// The place of a new savepoint. Its description is written last, so until then it is none.
#[derive(Debug)]
pub(crate) struct Destination {
    pub(crate) storage: Arc<dyn Storage>,
    /// Two editors can both find the place empty. With names of its own, the one that loses neither
    /// overwrites nor deletes a file of the one that wins.
    nonce: u64,
    /// The files to delete if it fails.
    started: Vec<String>,
}

impl Destination {
    pub(crate) fn open(storage: Arc<dyn Storage>, origin: &dyn Storage) -> Result<Self> {
        // Storages in memory may share a name and nothing else.
        let is_inside = !origin.location().starts_with("memory:")
            && place(&*storage).starts_with(place(origin));
        let refusal = if is_inside {
            "it is in the location that is read, which never changes; name a new one"
        } else if !block_on(storage.list(""))?.is_empty() {
            "it is not empty, and a savepoint needs a place of its own"
        } else {
            return Ok(Self { storage, nonce: fastrand::u64(..), started: Vec::new() });
        };
        Err(Error::refused(format_args!("cannot save to {}: {refusal}", storage.location())))
    }

    fn next_path(&mut self) -> String {
        self.started.push(format!("data/{:x}-{}", self.nonce, self.started.len() + 1));
        self.started[self.started.len() - 1].clone()
    }

    pub(crate) fn put(&mut self, bytes: Bytes) -> Result<FileHandle> {
        let file = FileHandle::new(self.next_path(), bytes.len() as u64);
        block_on(self.storage.put(file.path(), bytes))?;
        Ok(file)
    }

    /// It checks every byte.
    pub(crate) fn copy(&mut self, from: &dyn Storage, file: &FileHandle) -> Result<FileHandle> {
        let path = self.next_path();
        Ok(block_on(holdpoint_storage::copy(from, file, &*self.storage, &path))?)
    }

    pub(crate) fn seal(self, checkpoint: Checkpoint, is_published: bool) -> Result<()> {
        let sealed = block_on(Snapshot::write_as(self.storage.clone(), checkpoint, is_published));
        // If the description may be there, so must its files be.
        let is_unsealed = match &sealed {
            Err(StoreError::Unusable { .. }) => true,
            Err(StoreError::Storage(_)) => {
                block_on(self.storage.size(SAVEPOINT)).is_err_and(|error| error.is_not_found())
            }
            _ => false,
        };
        if is_unsealed {
            self.abandon();
        }
        sealed.map(drop).map_err(Error::store)
    }

    pub(crate) fn abandon(self) {
        // What cannot be deleted only wastes space.
        if !self.started.is_empty() {
            let _ = block_on(self.storage.delete(&self.started));
        }
    }
}

/// A location as a path, without links as far as it is a folder that exists.
fn place(storage: &dyn Storage) -> PathBuf {
    let file = storage.local_path(SAVEPOINT);
    let Some(folder) = file.as_deref().and_then(Path::parent) else {
        return storage.location().into();
    };
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(folder.strip_prefix(known).ok()?));
    folder.ancestors().find_map(resolve).unwrap_or_else(|| folder.to_owned())
}
