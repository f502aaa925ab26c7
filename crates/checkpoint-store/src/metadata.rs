use std::sync::Arc;

use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, Section};
use holdpoint_storage::{Bytes, Format, Storage, StorageError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::layout;

/// A stored file whose payload is one CBOR item.
pub(crate) trait Record: Serialize + DeserializeOwned {
    const FORMAT: Format;

    /// What is wrong with a value that passed its checksum, if anything.
    fn flaw(&self) -> Option<String> {
        None
    }

    fn encode(&self) -> Bytes {
        let mut payload = Vec::new();
        ciborium::into_writer(self, &mut payload).expect("plain data encodes into memory");
        Self::FORMAT.encode(&payload)
    }

    fn decode(file: &str, bytes: &Bytes) -> Result<Self, StorageError> {
        let payload = Self::FORMAT.decode(file, bytes)?.payload;
        let value: Self = ciborium::from_reader(&payload[..]).map_err(|error| {
            StorageError::damaged(file, format_args!("its content cannot be read: {error}"))
        })?;
        value.flaw().map_or(Ok(value), |flaw| Err(StorageError::damaged(file, flaw)))
    }
}

pub(crate) async fn read<R: Record>(storage: &dyn Storage, path: &str) -> Result<R, StorageError> {
    let bytes = storage.get(path).await?;
    R::decode(&storage.describe(path), &bytes)
}

/// Turns "not found" into `None`.
pub(crate) fn if_there<T>(result: Result<T, StorageError>) -> Result<Option<T>, StorageError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// The stored description of one checkpoint or savepoint.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Metadata {
    /// Whether its output was known to be published when this was written.
    pub(crate) published: bool,
    pub(crate) checkpoint: Arc<Checkpoint>,
}

impl Record for Metadata {
    const FORMAT: Format = Format::new(*b"META", 1);

    fn flaw(&self) -> Option<String> {
        if let Some(file) = self.checkpoint.files().find(|f| !layout::may_hold_state(f.path())) {
            return Some(format!("it names {:?}, which cannot be a state file", file.path()));
        }
        self.checkpoint.parts.iter().find_map(|part| {
            let lacks_file = |section: &Section| {
                matches!(section, Section::Private(index) if *index as usize >= part.private.len())
            };
            let flaw = || format!("a section of step {:?} has no file", part.step);
            part.sections.values().any(lacks_file).then(flaw)
        })
    }
}

/// Reads checkpoint `id` from `file` of a job's mounted storage.
pub(crate) async fn load(
    storage: &dyn Storage,
    id: CheckpointId,
    file: &FileHandle,
) -> Result<Arc<Checkpoint>, StorageError> {
    let Metadata { checkpoint, .. } = read(storage, file.path()).await?;
    if checkpoint.id != id {
        let cause = format!("it describes checkpoint {}, not {id}", checkpoint.id);
        return Err(StorageError::damaged(storage.describe(file.path()), cause));
    }
    Ok(if layout::is_inherited(file.path()) { inherit(&checkpoint) } else { checkpoint })
}

/// A snapshot's checkpoint as the job that starts from it sees it.
pub(crate) fn inherit(checkpoint: &Checkpoint) -> Arc<Checkpoint> {
    let mut inherited = with_files(checkpoint, layout::inherited);
    inherited.finished = false;
    Arc::new(inherited)
}

pub(crate) fn with_files(
    checkpoint: &Checkpoint,
    rename: impl Fn(&FileHandle) -> FileHandle,
) -> Checkpoint {
    let mut renamed = checkpoint.clone();
    for part in &mut renamed.parts {
        part.private.iter_mut().chain(&mut part.shared).for_each(|file| *file = rename(file));
    }
    renamed
}
