use std::fmt::Debug;
use std::ops::Range;
use std::path::PathBuf;

use async_trait::async_trait;
use bytes::Bytes;
use holdpoint_core::FileHandle;

use crate::StorageError;

/// What [`Storage::create`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Created {
    /// There was no such file, and now there is.
    New,
    /// A file is durably there, perhaps from an earlier try of the same write. Read it to tell.
    AlreadyThere,
}

/// A place that keeps files.
///
/// A write is atomic, and durable once it has returned. Reads and listings see every write that
/// has returned. Paths are relative, and every method refuses one that fails [`check_path`].
///
/// Implement it under [`#[async_trait]`](crate::async_trait), and check it with the suite in the
/// feature `testing`.
///
/// [`check_path`]: crate::check_path
#[async_trait]
pub trait Storage: Debug + Send + Sync + 'static {
    /// The location, in a form that [`open`](crate::open) takes from any working directory.
    fn location(&self) -> String;

    /// The full name of `path`, for messages.
    fn describe(&self, path: &str) -> String {
        format!("{}/{path}", self.location().trim_end_matches('/'))
    }

    /// Writes a file, replacing any that is there.
    ///
    /// # Errors
    /// After an error the file is whole, old or absent, but never partial.
    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError>;

    /// Writes a file unless there is one. Of any number of racing calls, one creates it.
    ///
    /// # Errors
    /// [`StorageError::OutcomeUnknown`] if the write may have happened. After any other error it
    /// has not.
    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError>;

    /// Starts a file that is too large to hold in memory. It appears when the upload finishes.
    ///
    /// # Errors
    /// As for [`put`](Self::put).
    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError>;

    /// Reads a whole file.
    ///
    /// # Errors
    /// [`StorageError::NotFound`] only if the file is definitely not there.
    async fn get(&self, path: &str) -> Result<Bytes, StorageError>;

    /// Reads exactly the bytes in `range`. An empty range reads nothing, and always succeeds.
    ///
    /// # Errors
    /// As for [`get`](Self::get), and [`StorageError::Damaged`] if the file ends too early.
    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError>;

    /// The size of a file in bytes.
    ///
    /// # Errors
    /// As for [`get`](Self::get).
    async fn size(&self, path: &str) -> Result<u64, StorageError>;

    /// Every file in or below `folder`, sorted by path; `""` is the root.
    ///
    /// It includes what unfinished writes have left, so that a sweep can delete that too: see
    /// [`unfinished_target`](crate::unfinished_target).
    ///
    /// # Errors
    /// A folder that does not exist is empty, not an error.
    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError>;

    /// Deletes files, with one result for each, in order. A file that is not there is a success.
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>>;

    /// How many paths are best given to one call of [`delete`](Self::delete). More do work.
    fn delete_batch_size(&self) -> usize {
        1
    }

    /// The path at which this machine's file system shows a file, if it does. Whoever reads a few
    /// pages at a time can then do so in place.
    fn local_path(&self, path: &str) -> Option<PathBuf> {
        let _ = path;
        None
    }

    /// Removes the location's folders if no file is left in any, where storage has folders.
    ///
    /// # Errors
    /// Files that are left are not an error.
    async fn remove_if_empty(&self) -> Result<(), StorageError> {
        Ok(())
    }
}

/// A file that is being written in pieces. Dropping it gives the file up.
#[async_trait]
pub trait Upload: Debug + Send {
    /// Appends bytes. It waits while too many are on their way, which bounds memory.
    ///
    /// # Errors
    /// After an error, or if the future is dropped, the upload can only be dropped.
    async fn write(&mut self, bytes: Bytes) -> Result<(), StorageError>;

    /// Makes the file durable and visible.
    ///
    /// # Errors
    /// As for [`Storage::put`].
    async fn finish(self: Box<Self>) -> Result<(), StorageError>;
}
