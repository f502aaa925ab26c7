use std::io;

use async_trait::async_trait;

/// Where the files are. The one thing that a cleaner needs of storage.
#[async_trait]
pub trait Delete: Send + Sync + 'static {
    /// Deletes files, with one result for each, in order. It should not block its thread for long.
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>>;

    /// The most paths to give to one call.
    fn batch_size(&self) -> usize {
        1
    }
}

/// Why a file was not deleted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeleteError {
    /// It was not there, which the cleaner counts as success.
    #[error("it is already gone")]
    AlreadyGone,
    /// It may work later, and is tried again.
    #[error("{0}")]
    Retriable(String),
    /// It will not work, and is reported at once.
    #[error("{0}")]
    Permanent(String),
}

impl From<io::Error> for DeleteError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::AlreadyGone,
            io::ErrorKind::PermissionDenied => Self::Permanent(error.to_string()),
            _ => Self::Retriable(error.to_string()),
        }
    }
}

/// A file that the cleaner has given up. It stays in storage until a sweep finds it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot delete {path} (attempts: {attempts}): {error}")]
#[non_exhaustive]
pub struct Failure {
    /// The file.
    pub path: String,
    /// How often it was tried.
    pub attempts: u32,
    /// The last error.
    pub error: DeleteError,
}
