use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use holdpoint_codec::CodecError;
use holdpoint_storage::StorageError;

/// Why keyed state could not be used, saved or restored.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// A checkpoint's file could not be read or written, or is damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The checkpoint is whole, but does not fit the declared state. Mend the type or migrate.
    #[error("the saved state `{state}` of step `{step}` does not fit its declaration: {cause}")]
    #[non_exhaustive]
    Incompatible {
        /// The step.
        step: String,
        /// The state.
        state: String,
        /// The difference.
        cause: String,
    },
    /// The checkpoint holds a state that nothing declares.
    #[error(
        "step `{step}` does not declare its saved state `{state}`; declare it, or allow saved \
         state to be dropped"
    )]
    #[non_exhaustive]
    Undeclared {
        /// The step.
        step: String,
        /// The state.
        state: String,
    },
    /// A key or value cannot be written, or does not read back what it wrote. Mend its type.
    #[error("cannot save state `{state}` of step `{step}`: {cause}")]
    #[non_exhaustive]
    Unsavable {
        /// The step.
        step: String,
        /// The state.
        state: String,
        /// The fault, and the field that has it.
        cause: String,
    },
    /// The disk back end's folder is full or failing. Checkpoints are unharmed.
    #[error("cannot keep state in {}: {cause}", folder.display())]
    #[non_exhaustive]
    Disk {
        /// The folder.
        folder: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// The call or its arguments are wrong.
    #[error("keyed state of step `{step}`: {cause}")]
    #[non_exhaustive]
    Invalid {
        /// The step.
        step: String,
        /// What is wrong.
        cause: String,
    },
}

impl StateError {
    /// Whether a later upload or restore may work with nothing changed.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Storage(error) if error.is_retriable())
    }

    #[cold]
    #[doc(hidden)]
    pub fn invalid(step: &str, cause: impl Display) -> Self {
        Self::Invalid { step: step.to_owned(), cause: cause.to_string() }
    }
}

pub fn undeclared(step: &str, state: &str) -> StateError {
    StateError::Undeclared { step: step.to_owned(), state: state.to_owned() }
}

/// Not `From`, which would put an internal type in the API.
pub fn from_files(error: holdpoint_state_files::Error) -> StateError {
    match error {
        holdpoint_state_files::Error::Storage(error) => StateError::Storage(error),
        holdpoint_state_files::Error::Disk { folder, cause } => StateError::Disk { folder, cause },
    }
}

pub type Result<T, E = StateError> = std::result::Result<T, E>;

/// Names one state in errors.
#[derive(Clone, Debug)]
pub struct StateName {
    pub step: Arc<str>,
    pub state: Arc<str>,
}

impl StateName {
    #[cold]
    pub fn unsavable(&self, cause: CodecError) -> StateError {
        StateError::Unsavable {
            step: self.step.to_string(),
            state: self.state.to_string(),
            cause: cause.to_string(),
        }
    }

    #[cold]
    pub fn damaged(&self, cause: impl Display) -> StateError {
        let name = format!("the saved state `{}` of step `{}`", self.state, self.step);
        StorageError::damaged(name, cause).into()
    }

    #[cold]
    pub fn incompatible(&self, cause: impl Display) -> StateError {
        let (step, state) = (self.step.to_string(), self.state.to_string());
        StateError::Incompatible { step, state, cause: cause.to_string() }
    }
}
