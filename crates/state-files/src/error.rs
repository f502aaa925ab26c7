use std::path::PathBuf;

use holdpoint_storage::StorageError;

/// Why state could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A checkpoint's file could not be read or written, or is damaged.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The local disk is full or failing.
    #[error("cannot keep state in {}: {cause}", folder.display())]
    Disk {
        /// The folder.
        folder: PathBuf,
        /// What went wrong.
        cause: String,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
