use std::sync::Arc;

use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, Section};
use holdpoint_storage::{Bytes, Format, Storage, StorageError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::layout;

/// The highest id of a stored checkpoint. Ids can go on rising from it for ever, in practice.
pub(crate) const MAX_ID: CheckpointId = CheckpointId::new(i64::MAX as u64);

/// How much of a cause is shown, since it can quote the file.
const MAX_CAUSE_CHARS: usize = 300;

/// A stored file whose payload is one CBOR item.
pub(crate) trait Record: Serialize + DeserializeOwned {
    const FORMAT: Format;

    /// The oldest version that can hold this value.
    fn format(&self) -> Format {
        Self::FORMAT
    }

    /// What is wrong with a value that passed its checksum, if anything.
    fn flaw(&self) -> Option<String> {
        None
    }

    fn encode(&self) -> Bytes {
        let mut payload = Vec::new();
        ciborium::into_writer(self, &mut payload).expect("plain data encodes into memory");
        self.format().encode(&payload)
    }

    fn decode(file: &str, bytes: &Bytes) -> Result<Self, StorageError> {
        let payload = Self::FORMAT.decode(file, bytes)?.payload;
        let damaged =
            |cause: String| StorageError::damaged(file, format_args!("{cause:.MAX_CAUSE_CHARS$}"));
        let mut rest = &payload[..];
        let value: Self =
            ciborium::from_reader(&mut rest).map_err(|error| damaged(in_words(error)))?;
        if !rest.is_empty() {
            return Err(damaged(format!("{} bytes follow its content", rest.len())));
        }
        value.flaw().map_or(Ok(value), |flaw| Err(damaged(flaw)))
    }
}

fn in_words(error: ciborium::de::Error<std::io::Error>) -> String {
    use ciborium::de::Error;
    match error {
        Error::Io(_) => "its content ends too early".to_owned(),
        Error::Syntax(offset) => format!("its content is not CBOR at byte {offset}"),
        Error::Semantic(_, cause) => format!("its content is not what it should be: {cause}"),
        Error::RecursionLimitExceeded => "its content is nested too deeply".to_owned(),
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
    const FORMAT: Format = Format::new(*b"META", 2);

    fn format(&self) -> Format {
        let mut sections = self.checkpoint.parts.iter().flat_map(|part| part.sections.values());
        let has_shared = sections.any(|section| matches!(section, Section::Shared(_)));
        // Only a job of release 2 or later has totals. Release 1 cannot restore such a job, and by
        // the version it says so before it fences the job or asks for state to be dropped.
        let is_of_later_job = !self.checkpoint.totals.is_empty();
        if has_shared || is_of_later_job {
            Self::FORMAT
        } else {
            Format::new(Self::FORMAT.kind(), 1)
        }
    }

    fn flaw(&self) -> Option<String> {
        if let Some(file) = self.checkpoint.files().find(|f| !layout::may_hold_state(f.path())) {
            return Some(format!("it names {:?}, which cannot be a state file", file.path()));
        }
        malformation(&self.checkpoint)
    }
}

/// What is wrong with a description, its paths aside. Writers ask too, so that none commits what
/// recovery would refuse.
pub(crate) fn malformation(checkpoint: &Checkpoint) -> Option<String> {
    if checkpoint.id > MAX_ID {
        return Some(format!("its id is above the limit of {MAX_ID}"));
    }
    checkpoint.parts.iter().find_map(|part| {
        let lacks_file = |section: &Section| match section {
            Section::Private(index) => *index as usize >= part.private.len(),
            Section::Shared(pieces) => pieces.iter().any(|it| it.0 as usize >= part.shared.len()),
            _ => false,
        };
        let flaw = || format!("a section of step {:?} has no file", part.step);
        part.sections.values().any(lacks_file).then(flaw)
    })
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
