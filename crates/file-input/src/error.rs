use std::io;
use std::path::{Path, PathBuf};

use holdpoint_formats::{BadRow, Refusal, Setting};
use holdpoint_storage::StorageError;

/// Why a source cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The system refused or failed. Trying again may work.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// A whole input is not what it must be, or is no longer what was read.
    #[error("{}{}: {cause}", path.display(), line.map_or_else(String::new, |line| format!(", line {line}")))]
    #[non_exhaustive]
    Refused {
        /// The input.
        path: PathBuf,
        /// Where in it, if at one place.
        line: Option<u64>,
        /// What is wrong.
        cause: String,
        /// What would get past it.
        setting: Option<Setting>,
    },
    /// One row cannot be read, and the source does not pass such rows on.
    #[error(transparent)]
    BadRow(#[from] BadRow),
}

impl InputError {
    /// The setting that would get past this error, if there is one.
    pub fn setting(&self) -> Option<Setting> {
        match self {
            Self::Io { .. } => None,
            Self::Refused { setting, .. } => *setting,
            Self::BadRow(row) => row.setting(),
        }
    }

    #[doc(hidden)]
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}

/// An error that does not know its file yet.
pub trait Unplaced {
    /// The error in the file `path`.
    fn of(self, path: &Path) -> InputError;
}

impl Unplaced for Refusal {
    fn of(self, path: &Path) -> InputError {
        let Self { cause, line, setting } = self;
        InputError::Refused { path: path.to_owned(), line, cause, setting }
    }
}

/// An [`InputError`] that does not know its file yet.
#[derive(Debug)]
pub enum Problem {
    /// The system refused or failed.
    Io(io::Error),
    /// The whole file cannot be read.
    Refused(Refusal),
    /// One row cannot be read.
    BadRow(BadRow),
    /// The data stops short of its end, perhaps because it is still being written.
    Cut(&'static str),
    /// The bytes that were read before are no longer there.
    Changed,
}

impl Unplaced for Problem {
    fn of(self, path: &Path) -> InputError {
        match self {
            Self::Io(source) => InputError::io(path)(source),
            Self::Refused(refusal) => refusal.of(path),
            Self::BadRow(row) => row.into(),
            Self::Cut(cause) => Refusal::new(cause).of(path),
            Self::Changed => {
                Refusal::new("it was truncated or replaced while it was being read").of(path)
            }
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        // An error without a number is not the system's, but a decoder's.
        match error.downcast::<Refusal>() {
            Ok(refusal) => refusal.into(),
            Err(error) if error.raw_os_error().is_some() => Self::Io(error),
            Err(error) if error.get_ref().is_some_and(|cause| cause.is::<StorageError>()) => {
                Self::Io(error)
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::Cut("its compressed data is cut short")
            }
            Err(error) => Refusal::new(format!("its compressed data is damaged: {error}")).into(),
        }
    }
}
