use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use holdpoint_core::{Checkpoint, CheckpointId, CheckpointKind, FileHandle};
use holdpoint_storage::{FileName, Storage, StorageError};

use crate::layout::{DATA, SAVEPOINT};
use crate::manifest::READ_ATTEMPTS;
use crate::metadata::{self, Metadata, Record, if_there};
use crate::{Snapshot, StoreError, StoreOptions, fence, opaque};

/// How many files are copied at once. Each holds up to 8 MiB, and its upload some more.
const PARALLEL_COPIES: usize = 4;

/// Copies a snapshot's files to other storage, checking every byte unless they are opaque.
pub(crate) struct Copies<'a, N> {
    to: &'a dyn Storage,
    name: N,
    /// The copy of each original that has one.
    made: BTreeMap<FileHandle, FileHandle>,
    started: BTreeSet<String>,
}

impl<'a, N: FnMut(CheckpointId) -> String> Copies<'a, N> {
    pub(crate) fn new(to: &'a dyn Storage, name: N) -> Self {
        Self { to, name, made: BTreeMap::new(), started: BTreeSet::new() }
    }

    /// Returns the checkpoint with the paths of the copies, and whether its output is published.
    ///
    /// If a running job deletes a file first, it goes on with that job's newest checkpoint. The
    /// shared files that it has are kept, so it catches up.
    pub(crate) async fn copy(&mut self, from: &Snapshot) -> Result<(Checkpoint, bool), StoreError> {
        let copied = self.chase(from).await;
        if let Ok((checkpoint, _)) = &copied {
            for file in checkpoint.files() {
                self.started.remove(file.path());
            }
        }
        // What cannot be deleted only wastes space.
        let _ = self.to.delete(&Vec::from_iter(std::mem::take(&mut self.started))).await;
        copied
    }

    async fn chase(&mut self, from: &Snapshot) -> Result<(Checkpoint, bool), StoreError> {
        let mut snapshot = from.clone();
        for _ in 0..READ_ATTEMPTS {
            let Some(missing) = self.copy_files(&snapshot).await? else {
                let copy = metadata::with_files(snapshot.checkpoint(), |f| self.made[f].clone());
                return Ok((copy, snapshot.is_published()));
            };
            let newest = snapshot.newest().await?;
            if newest.metadata == snapshot.metadata {
                return Err(missing.into());
            }
            snapshot = newest;
        }
        let cause = "the job subsumes each checkpoint before it is copied; retain more of them";
        Err(StorageError::unavailable(from.storage().location(), cause).into())
    }

    /// Returns the error of a file that is gone, if one is.
    async fn copy_files(
        &mut self,
        snapshot: &Snapshot,
    ) -> Result<Option<StorageError>, StorageError> {
        let checkpoint = snapshot.checkpoint();
        // Private files first, since they go soonest.
        let private = checkpoint.parts.iter().flat_map(|part| &part.private);
        let (mut seen, mut work) = (BTreeSet::new(), Vec::new());
        for file in private.chain(checkpoint.files()) {
            if !self.made.contains_key(file) && seen.insert(file) {
                let path = FileName::of_copy(file.path(), (self.name)(checkpoint.id));
                work.push((file.clone(), path));
            }
        }
        self.started.extend(work.iter().map(|(_, path)| path.clone()));
        let (from, to) = (&**snapshot.storage(), self.to);
        let (mut work, mut running) = (work.into_iter(), FuturesUnordered::new());
        let (mut missing, mut failure) = (None, None);
        // Every copy that starts is awaited, so that none lands after the leftovers are deleted.
        loop {
            let room = if failure.is_none() { PARALLEL_COPIES - running.len() } else { 0 };
            for (file, path) in work.by_ref().take(room) {
                running.push(async move {
                    let copied = match checkpoint.opaque_files {
                        true => opaque::copy(from, &file, to, &path).await,
                        false => holdpoint_storage::copy(from, &file, to, &path).await,
                    };
                    copied.map(|copy| (file, copy))
                });
            }
            match running.next().await {
                Some(Ok((file, copy))) => drop(self.made.insert(file, copy)),
                Some(Err(error)) if error.is_not_found() => missing = missing.or(Some(error)),
                Some(Err(error)) => failure = failure.or(Some(error)),
                None => break,
            }
        }
        failure.map_or(Ok(missing), Err)
    }
}

impl Snapshot {
    /// Copies it to the empty location `to` as a savepoint, and returns that one's description.
    ///
    /// A savepoint needs nothing outside its location, and can be moved. This is safe beside a
    /// running job: if the job subsumes the checkpoint meanwhile, the savepoint is of a later one.
    /// Every byte is checked, so each file must have been written in a
    /// [`Format`](holdpoint_storage::Format), unless the checkpoint says that its files are
    /// [opaque](Checkpoint::opaque_files).
    ///
    /// # Errors
    /// [`StoreError::Unusable`] if `to` is not empty; [`StoreError::Storage`], naming the file, if
    /// one is missing or damaged or cannot be written. The copies so far are then deleted.
    pub async fn export(&self, to: &dyn Storage) -> Result<Arc<Checkpoint>, StoreError> {
        if !to.list("").await?.is_empty() {
            return Err(not_empty(to));
        }
        // Two exports can both find the location empty. With names of its own, the one that loses
        // neither overwrites nor deletes a file of the one that wins.
        let (nonce, mut serial) = (self.options.draw_nonce(), 0_u64);
        let name = |_| {
            serial += 1;
            format!("{DATA}/{nonce:x}-{serial}")
        };
        let (mut checkpoint, published) = Copies::new(to, name).copy(self).await?;
        checkpoint.kind = CheckpointKind::Savepoint;
        let checkpoint = Arc::new(checkpoint);
        let sealed =
            seal(to, Metadata { published, checkpoint: checkpoint.clone() }, &self.options).await;
        let is_unsealed = match &sealed {
            Err(StoreError::Unusable { .. }) => true,
            Err(StoreError::Storage(_)) => if_there(to.size(SAVEPOINT).await) == Ok(None),
            _ => false,
        };
        if is_unsealed {
            let copies: Vec<_> = checkpoint.files().map(|file| file.path().to_owned()).collect();
            let _ = to.delete(&copies).await;
        }
        sealed.map(|_| checkpoint)
    }

    /// Makes a snapshot of files that are in `storage` already, best under `data/`, by writing
    /// their description beside them.
    ///
    /// # Errors
    /// [`StoreError::Unusable`] if there is a snapshot there, or the checkpoint names a path that
    /// cannot hold state; [`StoreError::Storage`] if the description cannot be written.
    pub async fn write(
        storage: Arc<dyn Storage>,
        checkpoint: Checkpoint,
    ) -> Result<Self, StoreError> {
        Self::write_as(storage, checkpoint, false).await
    }

    /// Like [`write`](Self::write), for a checkpoint whose output may be `published`.
    #[doc(hidden)]
    #[allow(clippy::missing_errors_doc, reason = "they are those of `write`")]
    pub async fn write_as(
        storage: Arc<dyn Storage>,
        checkpoint: Checkpoint,
        published: bool,
    ) -> Result<Self, StoreError> {
        let checkpoint = Arc::new(checkpoint);
        let description = Metadata { published, checkpoint: checkpoint.clone() };
        if let Some(flaw) = description.flaw() {
            return Err(StoreError::unusable(storage.describe(SAVEPOINT), flaw));
        }
        let metadata = seal(&*storage, description, &StoreOptions::default()).await?;
        Ok(Self::fixed(storage, checkpoint, metadata, published))
    }
}

async fn seal(
    storage: &dyn Storage,
    description: Metadata,
    options: &StoreOptions,
) -> Result<FileHandle, StoreError> {
    let bytes = description.encode();
    if !fence::create_surely(storage, SAVEPOINT, &bytes, options).await? {
        return Err(not_empty(storage));
    }
    Ok(FileHandle::new(SAVEPOINT, bytes.len() as u64))
}

fn not_empty(storage: &dyn Storage) -> StoreError {
    StoreError::unusable(
        storage.location(),
        "it is not empty, and a savepoint needs a place of its own",
    )
}
