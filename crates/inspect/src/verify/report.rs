use holdpoint_core::CheckpointId;
use holdpoint_storage::StorageError;
use serde::Serialize;

/// What reading every file found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The checkpoints that were read, oldest first.
    pub checkpoints: Vec<CheckpointId>,
    /// How many files were whole.
    pub whole_files: u64,
    /// Their size.
    pub whole_bytes: u64,
    /// The files that were not, by name.
    pub problems: Vec<Problem>,
    /// If the job cannot resume as it is, the newest checkpoint to which it can step back.
    pub step_back_to: Option<CheckpointId>,
}

/// A file that is missing or damaged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// Its full name.
    pub file: String,
    /// What is wrong with it.
    pub fault: Fault,
    /// The same in words, with the file's name and the place of the damage.
    pub message: String,
    /// The checkpoints that need it. There are none for an epoch marker or an orphan.
    pub spoils: Vec<CheckpointId>,
}

/// What is wrong with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// It is not there.
    Missing,
    /// It does not hold what was written.
    Damaged,
    /// It may be whole, but access is denied or a later release wrote it.
    Unreadable,
}

impl Problem {
    pub(super) fn new(error: &StorageError) -> Self {
        let fault = match error {
            StorageError::NotFound { .. } => Fault::Missing,
            StorageError::Damaged { .. } => Fault::Damaged,
            _ => Fault::Unreadable,
        };
        Self {
            file: error.file().to_owned(),
            fault,
            message: error.to_string(),
            spoils: Vec::new(),
        }
    }
}
