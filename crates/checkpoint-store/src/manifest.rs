use std::sync::Arc;

use holdpoint_core::{CheckpointId, FileHandle, HistoryId};
use holdpoint_storage::{Bytes, Format, Mounted, Storage, StorageError};
use serde::{Deserialize, Serialize};

use crate::StoreOptions;
use crate::layout::{self, MANIFESTS, METADATA, ManifestName, Written};
use crate::metadata::{MAX_ID, Record, if_there};

/// How often a reader starts again because a running job has moved on under it.
pub(crate) const READ_ATTEMPTS: usize = 100;

/// How far a job has come, as its manifest records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The line of checkpoints.
    pub history: HistoryId,
    /// The lowest id that a new checkpoint may have.
    pub next_id: CheckpointId,
    /// The checkpoint up to which all output is confirmed to be published.
    pub published: Option<CheckpointId>,
    /// Whether the newest checkpoint was taken after the end of all input.
    pub finished: bool,
    /// The checkpoint to which the job was last stepped back on purpose.
    pub stepped_back_to: Option<CheckpointId>,
    /// The checkpoint that came from a snapshot, and so may carry another job's name.
    pub started_from: Option<CheckpointId>,
}

impl Progress {
    pub(crate) fn new(history: HistoryId) -> Self {
        let next_id = CheckpointId::new(1);
        Self {
            history,
            next_id,
            published: None,
            finished: false,
            stepped_back_to: None,
            started_from: None,
        }
    }
}

/// A checkpoint in a manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub(crate) id: CheckpointId,
    pub(crate) metadata: FileHandle,
}

/// The snapshot that a job uses in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub(crate) location: String,
    /// What the claim marker there holds, or `None` if the snapshot is still the user's.
    pub(crate) claim: Option<HistoryId>,
    /// Whether it is another job's location, whose marker has to stay for good.
    pub(crate) is_job: bool,
}

/// The whole state of a durable store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) progress: Progress,
    pub(crate) retained: Vec<Listed>,
    /// Subsumed, but not yet discarded: pinned, or a claimed savepoint whose files are in use.
    pub(crate) held: Vec<Listed>,
    pub(crate) snapshot: Option<Mount>,
    pub(crate) settled_below: Written,
}

impl Record for Manifest {
    const FORMAT: Format = Format::new(*b"MNFT", 1);

    fn flaw(&self) -> Option<String> {
        let is_metadata = |path: &str| {
            let inside = path.strip_prefix(Mounted::PREFIX).unwrap_or(path);
            inside == layout::SAVEPOINT
                || (inside.starts_with(METADATA) && Written::parse(inside).is_some())
        };
        let mut paths = self.retained.iter().chain(&self.held).map(|one| one.metadata.path());
        if let Some(path) = paths.find(|path| !is_metadata(path)) {
            return Some(format!("it names {path:?}, which cannot be a checkpoint's metadata"));
        }
        let next_id = self.progress.next_id;
        if next_id > MAX_ID.next() || self.retained.iter().any(|one| one.id >= next_id) {
            return Some(format!("{next_id} cannot be the id of its next checkpoint"));
        }
        let ordered = self.retained.is_sorted_by(|older, newer| older.id < newer.id);
        (!ordered).then(|| "its checkpoints are out of order".to_owned())
    }
}

impl Manifest {
    /// `storage`, with the snapshot showing in it if there is one.
    pub(crate) fn mount(
        &self,
        storage: &Arc<dyn Storage>,
        options: &StoreOptions,
    ) -> Result<Mounts, StorageError> {
        let snapshot = self.snapshot.as_ref().map(|mount| (options.opener)(&mount.location));
        Ok(Mounts { own: storage.clone(), snapshot: snapshot.transpose()? })
    }
}

/// A job's storage, and that of the snapshot which it uses in place.
#[derive(Clone, Debug)]
pub(crate) struct Mounts {
    pub(crate) own: Arc<dyn Storage>,
    pub(crate) snapshot: Option<Arc<dyn Storage>>,
}

impl Mounts {
    pub(crate) fn view(&self) -> Arc<dyn Storage> {
        match &self.snapshot {
            Some(snapshot) => Arc::new(Mounted::new(self.own.clone(), snapshot.clone())),
            None => self.own.clone(),
        }
    }
}

pub(crate) async fn newest_name(
    storage: &dyn Storage,
) -> Result<Option<ManifestName>, StorageError> {
    let listed = storage.list(MANIFESTS).await?;
    Ok(listed.iter().filter_map(|file| ManifestName::parse(file.path())).max())
}

pub(crate) async fn has_metadata(storage: &dyn Storage) -> Result<bool, StorageError> {
    Ok(storage.list(METADATA).await?.iter().any(|file| Written::parse(file.path()).is_some()))
}

/// The newest manifest, undecoded, or `None` if no job has got as far as writing one.
pub(crate) async fn fetch_newest(
    storage: &dyn Storage,
) -> Result<Option<(ManifestName, Bytes)>, StorageError> {
    let folder = storage.describe(MANIFESTS);
    let mut failure = None;
    for _ in 0..READ_ATTEMPTS {
        if let Some(name) = newest_name(storage).await? {
            if let Some(bytes) = if_there(storage.get(&name.to_string()).await)? {
                return Ok(Some((name, bytes)));
            }
            failure =
                Some(StorageError::unavailable(&folder, "each manifest goes before it is read"));
        } else if !has_metadata(storage).await? {
            return Ok(None);
        } else {
            // A manifest is written before any metadata, and replaced before it is deleted. To
            // take this for a fresh location would sweep a job's state away.
            failure =
                Some(StorageError::damaged(&folder, "there are checkpoints, but no manifest"));
        }
    }
    Err(failure.expect("every attempt that does not return sets it"))
}
