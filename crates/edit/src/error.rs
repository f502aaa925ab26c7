use std::fmt::Display;

use holdpoint_checkpoint_store::StoreError;
use holdpoint_codec::CodecError;
use holdpoint_storage::StorageError;

/// Why no savepoint was made, sorted by what to do next. The one that was read is as it was.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A line of the input is wrong. Mend it.
    #[error("line {line}: {reason}")]
    #[non_exhaustive]
    Line {
        /// Its number, from 1.
        line: u64,
        /// What is wrong with it.
        reason: String,
    },
    /// A change or a location does not fit. Ask for something else.
    #[error("{reason}")]
    #[non_exhaustive]
    Refused {
        /// Why not.
        reason: String,
    },
    /// Storage or the temporary folder failed, or a file is missing or damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn refused(reason: impl Display) -> Self {
        Self::Refused { reason: reason.to_string() }
    }

    pub(crate) fn store(error: StoreError) -> Self {
        match error {
            StoreError::Storage(error) => Self::Storage(error),
            other => Self::refused(other),
        }
    }

    pub(crate) fn files(error: holdpoint_state_files::Error) -> Self {
        match error {
            holdpoint_state_files::Error::Storage(error) => Self::Storage(error),
            other => Self::refused(other),
        }
    }

    pub(crate) fn codec(error: CodecError) -> Self {
        Self::refused(error)
    }

    pub(crate) fn temporary(cause: std::io::Error) -> Self {
        let place = format!("the temporary folder {}", std::env::temp_dir().display());
        Self::Storage(StorageError::unavailable(place, cause))
    }

    /// Says what a refusal is about.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        match self {
            Self::Refused { reason } => Self::refused(format_args!("{subject}: {reason}")),
            other => other,
        }
    }

    pub(crate) fn at_line(self, line: u64) -> Self {
        match self {
            Self::Refused { reason } => Self::Line { line, reason },
            other => other,
        }
    }
}

/// Names in backticks, for a message.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names = Vec::from_iter(names.into_iter().map(|name| format!("`{name}`")));
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
