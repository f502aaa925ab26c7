use std::sync::Arc;

use async_trait::async_trait;
use holdpoint_cleaner::{Cleaner, CleanerBuilder, Delete, DeleteError};
use holdpoint_storage::{Storage, StorageError};

/// Starts to build a cleaner that deletes from `storage`.
pub fn cleaner_for(storage: Arc<dyn Storage>) -> CleanerBuilder {
    Cleaner::builder(Deleter(move || storage.clone()))
}

/// Deletes from whichever storage the function gives at the time.
pub(crate) struct Deleter<F>(pub(crate) F);

#[async_trait]
impl<F: Fn() -> Arc<dyn Storage> + Send + Sync + 'static> Delete for Deleter<F> {
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>> {
        let sort = |error: StorageError| match error {
            StorageError::NotFound { .. } => DeleteError::AlreadyGone,
            _ if error.is_retriable() => DeleteError::Retriable(error.to_string()),
            _ => DeleteError::Permanent(error.to_string()),
        };
        (self.0)().delete(paths).await.into_iter().map(|result| result.map_err(sort)).collect()
    }

    fn batch_size(&self) -> usize {
        (self.0)().delete_batch_size()
    }
}
