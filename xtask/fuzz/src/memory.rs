//! Storage that keeps the targets off the disk.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_storage::{
    Bytes, Created, FileHandle, MemoryStorage, Storage, StorageError, Upload, async_trait,
};

use crate::fixtures::Files;

type Result<T> = std::result::Result<T, StorageError>;

/// Memory in which a savepoint passes for one in a folder. An editor would otherwise copy it to a
/// temporary folder, and sync that, for each input.
#[derive(Debug, Default)]
pub(crate) struct Memory(MemoryStorage);

impl Memory {
    pub(crate) fn empty() -> Arc<dyn Storage> {
        Arc::new(Self::default())
    }

    /// Leaves out a file whose path no storage takes.
    pub(crate) fn with(files: Files) -> Arc<dyn Storage> {
        let storage = Self::empty();
        files.into_iter().for_each(|(path, bytes)| _ = block_on(storage.put(&path, bytes)));
        storage
    }
}

#[async_trait]
impl Storage for Memory {
    fn local_path(&self, path: &str) -> Option<PathBuf> {
        (path == "savepoint").then(PathBuf::new)
    }

    fn location(&self) -> String {
        self.0.location()
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.0.put(path, bytes).await
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created> {
        self.0.create(path, bytes).await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>> {
        self.0.upload(path).await
    }

    async fn get(&self, path: &str) -> Result<Bytes> {
        self.0.get(path).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        self.0.get_range(path, range).await
    }

    async fn size(&self, path: &str) -> Result<u64> {
        self.0.size(path).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>> {
        self.0.list(folder).await
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<()>> {
        self.0.delete(paths).await
    }
}
