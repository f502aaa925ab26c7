use std::fmt::Display;
use std::io;

/// Why a request to storage failed. `file` is the full name, as [`Storage::describe`] gives it.
///
/// [`Storage::describe`]: crate::Storage::describe
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// Storage answered, and the file is definitely not there.
    #[error("{file} does not exist")]
    #[non_exhaustive]
    NotFound {
        /// The file.
        file: String,
    },
    /// The request failed, and may work later: the network is down, or the disk is full.
    #[error("cannot reach or write {file}: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// The file.
        file: String,
        /// What the back end said.
        cause: String,
        /// Whether a disk or a quota has no room left, so that deleting files would help.
        is_full: bool,
    },
    /// A write may have happened, or may still happen. Repeat it with the same bytes.
    #[error("{file} may or may not have been written: {cause}")]
    #[non_exhaustive]
    OutcomeUnknown {
        /// The file.
        file: String,
        /// What the back end said.
        cause: String,
    },
    /// The request will not work until someone acts: a bad path, location or permission.
    #[error("cannot use {file}: {cause}")]
    #[non_exhaustive]
    Refused {
        /// The file or location.
        file: String,
        /// What is wrong.
        cause: String,
    },
    /// The file does not hold what was written.
    #[error("{file} is damaged: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// The file.
        file: String,
        /// Which check failed, and where.
        cause: String,
    },
    /// The file is whole, but a later release wrote it.
    #[error(
        "{file} has format version {found}, but this release reads versions up to {supported}; \
         upgrade holdpoint"
    )]
    #[non_exhaustive]
    NewerVersion {
        /// The file.
        file: String,
        /// Its version.
        found: u16,
        /// The highest that can be read.
        supported: u16,
    },
}

impl StorageError {
    /// Whether the same request may work later.
    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::OutcomeUnknown { .. })
    }

    /// Whether the file is definitely not there.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound { .. })
    }

    /// The file or location that the error is about.
    pub fn file(&self) -> &str {
        match self {
            Self::NotFound { file }
            | Self::Unavailable { file, .. }
            | Self::OutcomeUnknown { file, .. }
            | Self::Refused { file, .. }
            | Self::Damaged { file, .. }
            | Self::NewerVersion { file, .. } => file,
        }
    }

    /// A [`NotFound`](Self::NotFound) error.
    pub fn not_found(file: impl Into<String>) -> Self {
        Self::NotFound { file: file.into() }
    }

    /// A [`NewerVersion`](Self::NewerVersion) error.
    pub fn newer_version(file: impl Into<String>, found: u16, supported: u16) -> Self {
        Self::NewerVersion { file: file.into(), found, supported }
    }

    /// A [`Damaged`](Self::Damaged) error.
    pub fn damaged(file: impl Into<String>, cause: impl Display) -> Self {
        Self::Damaged { file: file.into(), cause: cause.to_string() }
    }

    /// A [`Refused`](Self::Refused) error.
    pub fn refused(file: impl Into<String>, cause: impl Display) -> Self {
        Self::Refused { file: file.into(), cause: cause.to_string() }
    }

    /// An [`Unavailable`](Self::Unavailable) error.
    pub fn unavailable(file: impl Into<String>, cause: impl Display) -> Self {
        Self::Unavailable { file: file.into(), cause: cause.to_string(), is_full: false }
    }

    /// An [`OutcomeUnknown`](Self::OutcomeUnknown) error.
    pub fn outcome_unknown(file: impl Into<String>, cause: impl Display) -> Self {
        Self::OutcomeUnknown { file: file.into(), cause: cause.to_string() }
    }

    pub(crate) fn from_io(file: String, error: &io::Error) -> Self {
        use io::ErrorKind as Kind;
        match error.kind() {
            Kind::NotFound => Self::NotFound { file },
            Kind::UnexpectedEof => Self::too_short(file),
            Kind::PermissionDenied
            | Kind::ReadOnlyFilesystem
            | Kind::NotADirectory
            | Kind::IsADirectory
            | Kind::InvalidInput
            | Kind::InvalidFilename
            | Kind::Unsupported => Self::refused(file, error),
            Kind::StorageFull | Kind::QuotaExceeded => {
                Self::Unavailable { file, cause: error.to_string(), is_full: true }
            }
            _ => Self::unavailable(file, error),
        }
    }

    pub(crate) fn too_short(file: String) -> Self {
        Self::damaged(file, "it ends before the bytes that were asked for")
    }
}
