use std::fmt::Debug;
use std::io;

use async_trait::async_trait;
use holdpoint_core::Epoch;
use holdpoint_storage::StorageError;

/// A place of your own for the list of checkpoints, such as a row in a database or an entry in a
/// replicated log. Give it to [`DurableStore::open_with_journal`](crate::DurableStore::open_with_journal).
///
/// It holds two values: the latest epoch, and the list, which is a few hundred bytes that only the
/// store reads. The store does all else: it subsumes, tracks shared files, sweeps and recovers.
///
/// A journal belongs to one location. Never open another job's location with it, since its sweep
/// may take that job's files for orphans.
///
/// Each call must be atomic, must be durable once it has returned, and must see all calls that have
/// returned before. Implement it under [`#[async_trait]`](crate::async_trait). The example
/// `word_count` has one.
#[async_trait]
pub trait Journal: Debug + Send + Sync {
    /// Raises the latest epoch by one, and returns it. The first is 1.
    ///
    /// # Errors
    /// The store is then not opened.
    async fn claim(&self) -> io::Result<Epoch>;

    /// The epoch that was claimed last, if any was.
    ///
    /// # Errors
    /// If that cannot be told now.
    async fn latest_epoch(&self) -> io::Result<Option<Epoch>>;

    /// The list that was written last, if any was.
    ///
    /// # Errors
    /// The store is then not opened.
    async fn read(&self) -> io::Result<Option<Vec<u8>>>;

    /// Replaces the list if `epoch` is still the latest, and returns whether it was. This is the
    /// commit, so the comparison and the write must be one step.
    ///
    /// # Errors
    /// The store takes any error to mean that the write may have happened. It deletes nothing, and
    /// stops with [`StoreError::OutcomeUnknown`](crate::StoreError::OutcomeUnknown). If you repeat a
    /// write yourself, make sure that no try can land after a later write.
    async fn write(&self, epoch: Epoch, list: &[u8]) -> io::Result<bool>;
}

/// What errors call a journal, in place of a file's name.
pub(crate) const NAME: &str = "the journal";

pub(crate) fn unavailable(cause: io::Error) -> StorageError {
    StorageError::unavailable(NAME, cause)
}
