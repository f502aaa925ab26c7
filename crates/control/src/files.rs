//! The names and the contents of requests and answers.

use std::fmt;
use std::time::Duration;

use holdpoint_checkpoint_store::requests::FOLDER;
use holdpoint_core::{CheckpointId, Epoch};
use holdpoint_storage::{Bytes, Format, Storage, StorageError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How often either side writes a file anew while it waits. Some object stores take only one write
/// a second to one name.
pub(crate) const BEAT: Duration = Duration::from_secs(2);

/// No request or answer is larger.
const MAX_BYTES: u64 = 64 << 10;

/// Stands for one request to one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) epoch: Epoch,
    /// The nonce in that epoch's marker, since a location that is made anew repeats its epochs.
    pub(crate) claim: u64,
    /// The asker's random number.
    pub(crate) id: u64,
}

impl Name {
    pub(crate) fn request(self) -> String {
        format!("{self}.request")
    }

    pub(crate) fn answer(self) -> String {
        format!("{self}.answer")
    }

    pub(crate) fn of_request(path: &str) -> Option<Self> {
        let mut numbers = path.strip_prefix(FOLDER)?.strip_prefix('/')?.split(['-', '.']);
        let mut next = |radix| u64::from_str_radix(numbers.next()?, radix).ok();
        let name = Self { epoch: Epoch::new(next(10)?), claim: next(16)?, id: next(16)? };
        (name.request() == path).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FOLDER}/{}-{:016x}-{:016x}", self.epoch, self.claim, self.id)
    }
}

/// What a job is asked for. One with an unknown option is refused, not half done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// A checkpoint.
    Checkpoint,
    /// A last checkpoint, and the end.
    Stop {
        /// Where that checkpoint is copied to: an absolute path or a URL.
        savepoint: Option<String>,
        /// Whether the job finishes.
        close_windows: bool,
    },
}

/// What came of a request that was carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Done {
    /// The checkpoint that was taken for it.
    pub checkpoint: Option<CheckpointId>,
    /// Whether the job has finished.
    pub finished: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    /// The job is at it. The number rises with every beat.
    Taken(u64),
    /// The asker gave up first.
    Withdrawn,
    /// The same process has started again since, with this epoch. An asker that still waits may
    /// ask there.
    Moved(Epoch),
    Done(Done),
    Failed(String),
}

pub(crate) trait Stored: Serialize + DeserializeOwned {
    const FORMAT: Format;

    fn encode(&self) -> Bytes {
        let mut payload = Vec::new();
        ciborium::into_writer(self, &mut payload).expect("plain data encodes into memory");
        Self::FORMAT.encode(&payload)
    }
}

impl Stored for Request {
    const FORMAT: Format = Format::new(*b"RQST", 1);
}

impl Stored for Answer {
    const FORMAT: Format = Format::new(*b"ANSR", 1);
}

/// `None` only if the file is definitely not there.
pub(crate) async fn read<T: Stored>(
    storage: &dyn Storage,
    path: &str,
) -> Result<Option<T>, StorageError> {
    let payload = match T::FORMAT.read(storage, path).await {
        Err(error) if error.is_not_found() => return Ok(None),
        other => other?.payload,
    };
    ciborium::from_reader(&payload[..]).map(Some).map_err(|cause| {
        let cause = format!("this release cannot read it: {:.200}", cause.to_string());
        StorageError::damaged(storage.describe(path), cause)
    })
}

pub(crate) fn check_size(file: String, bytes: u64) -> Result<(), StorageError> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(StorageError::refused(file, "a request has at most 64 KiB")),
    }
}

pub(crate) async fn delete(storage: &dyn Storage, path: String) -> Result<(), StorageError> {
    storage.delete(&[path]).await.into_iter().collect()
}
