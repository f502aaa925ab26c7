//! A time limit on every call to storage, whatever the back end.

use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, Either};
use holdpoint_core::{Clock, FileHandle};
use holdpoint_storage::{Bytes, Created, Storage, StorageError, Upload, async_trait};

/// S3 has tighter limits of its own. This one is for a mount that hangs, and for users' back ends.
#[derive(Clone, Debug)]
pub(crate) struct Deadlines {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) limit: Duration,
}

impl Deadlines {
    async fn within<T>(&self, call: impl Future<Output = T>) -> Result<T, String> {
        // Most calls to a folder or to memory are over before they would need a timer.
        let timer = pin!(async { self.clock.sleep(self.limit).await });
        match future::select(pin!(call), timer).await {
            Either::Left((result, _)) => Ok(result),
            Either::Right(_) => Err(format!("no answer within {:?}", self.limit)),
        }
    }

    async fn read<T>(
        &self,
        path: &str,
        call: impl Future<Output = Result<T, StorageError>>,
    ) -> Result<T, StorageError> {
        let late = |cause| StorageError::unavailable(self.describe(path), cause);
        self.within(call).await.map_err(late)?
    }

    /// A write that was given up may still land.
    async fn write<T>(
        &self,
        path: &str,
        call: impl Future<Output = Result<T, StorageError>>,
    ) -> Result<T, StorageError> {
        let late = |cause| StorageError::outcome_unknown(self.describe(path), cause);
        self.within(call).await.map_err(late)?
    }
}

#[async_trait]
impl Storage for Deadlines {
    fn location(&self) -> String {
        self.storage.location()
    }

    fn describe(&self, path: &str) -> String {
        self.storage.describe(path)
    }

    fn local_path(&self, path: &str) -> Option<std::path::PathBuf> {
        self.storage.local_path(path)
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        self.write(path, self.storage.put(path, bytes)).await
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        self.write(path, self.storage.create(path, bytes)).await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        let upload = self.write(path, self.storage.upload(path)).await?;
        Ok(Box::new(UploadDeadlines { deadlines: self.clone(), path: path.to_owned(), upload }))
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        self.read(path, self.storage.get(path)).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        self.read(path, self.storage.get_range(path, range)).await
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        self.read(path, self.storage.size(path)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        self.read(folder, self.storage.list(folder)).await
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        self.within(self.storage.delete(paths)).await.unwrap_or_else(|cause| {
            let late = |path: &String| StorageError::outcome_unknown(self.describe(path), &cause);
            paths.iter().map(late).map(Err).collect()
        })
    }

    fn delete_batch_size(&self) -> usize {
        self.storage.delete_batch_size()
    }

    async fn remove_if_empty(&self) -> Result<(), StorageError> {
        self.write("", self.storage.remove_if_empty()).await
    }
}

#[derive(Debug)]
struct UploadDeadlines {
    deadlines: Deadlines,
    path: String,
    upload: Box<dyn Upload>,
}

#[async_trait]
impl Upload for UploadDeadlines {
    async fn write(&mut self, bytes: Bytes) -> Result<(), StorageError> {
        self.deadlines.write(&self.path, self.upload.write(bytes)).await
    }

    async fn finish(self: Box<Self>) -> Result<(), StorageError> {
        let Self { deadlines, path, upload } = *self;
        deadlines.write(&path, upload.finish()).await
    }
}
