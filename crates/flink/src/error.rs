use std::fmt::Display;

use holdpoint_storage::StorageError;

use crate::refusal::Refusal;

/// Why a Flink savepoint cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing or cannot be reached.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// A file does not hold what Flink writes, or exceeds a limit.
    #[error("cannot read {file} at {place}: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// The file's full name.
        file: String,
        /// The byte, and the state if it is known.
        place: String,
        /// What is wrong.
        cause: String,
    },
    /// The savepoint is whole, but only Flink can read this part of it.
    #[error("operator {operator}: {refusal}")]
    #[non_exhaustive]
    Refused {
        /// The operator's uid, or else its id.
        operator: String,
        /// What it is, and the way out.
        refusal: Refusal,
    },
    /// The savepoint has no such operator or state.
    #[error("{what}")]
    #[non_exhaustive]
    NotFound {
        /// What was asked for, and what there is.
        what: String,
    },
}

impl Error {
    pub(crate) fn damaged(file: String, byte: u64, cause: impl Display) -> Self {
        Self::Damaged { file, place: format!("byte {byte}"), cause: cause.to_string() }
    }

    pub(crate) fn in_state(mut self, name: &str) -> Self {
        if let Self::Damaged { place, .. } = &mut self {
            *place += &format!(", in state `{name}`");
        }
        self
    }
}
