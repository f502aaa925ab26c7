use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use holdpoint_core::FileHandle;

use super::FileSystem;
use super::folder::{Folder, Staged};
use crate::path::check_folder;
use crate::{Created, Storage, StorageError, Upload, check_path};

/// Storage in a folder, on a file system with hard links.
///
/// A write goes to a temporary file, which is synced and then renamed or linked; then the folder
/// is synced. Blocking calls run on a shared pool of threads, never on the caller's.
///
/// Once it has seen its folder it never makes it again: if the folder is moved or removed, writes
/// fail until it is back.
#[derive(Clone, Debug)]
pub struct FileStorage(Arc<Folder>);

impl FileStorage {
    /// Storage in the folder `root`, which is made at the first write.
    ///
    /// # Errors
    /// [`StorageError::Refused`] if `root` is empty, or is relative and there is no working
    /// directory.
    pub fn new(root: impl AsRef<Path>) -> Result<Self, StorageError> {
        let root = root.as_ref();
        let absolute = std::path::absolute(root)
            .map_err(|error| StorageError::refused(format!("the folder {root:?}"), error))?;
        Ok(Self(Arc::new(Folder::local(absolute.components().collect()))))
    }

    /// Storage in the folder `root` of the given file system.
    pub fn on(file_system: Arc<dyn FileSystem>, root: impl Into<PathBuf>) -> Self {
        Self(Arc::new(Folder::new(file_system, root.into())))
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Folder>) -> T + Send + 'static,
    ) -> T {
        if !self.0.calls.blocks() {
            return work(&self.0);
        }
        let folder = self.0.clone();
        blocking::unblock(move || work(&folder)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        path: &str,
        call: impl FnOnce(&dyn FileSystem, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, StorageError> {
        check_path(path)?;
        let file = self.0.root.join(path);
        let result = self.run(move |folder| call(&*folder.calls, &file)).await;
        result.inspect(|_| self.0.saw_root()).map_err(|error| match error.kind() {
            // As in an object store, where a folder is only a prefix.
            io::ErrorKind::IsADirectory => StorageError::NotFound { file: self.describe(path) },
            _ => self.0.error(path, &error),
        })
    }

    async fn write<T: Send + 'static>(
        &self,
        path: &str,
        bytes: Bytes,
        finish: fn(Staged) -> Result<T, StorageError>,
    ) -> Result<T, StorageError> {
        check_path(path)?;
        let path = path.to_owned();
        self.run(move |folder| {
            let mut staged = folder.stage(&path)?;
            staged.write(&bytes)?;
            finish(staged)
        })
        .await
    }
}

#[async_trait]
impl Storage for FileStorage {
    fn location(&self) -> String {
        self.0.root.display().to_string()
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        self.write(path, bytes, Staged::replace).await
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        check_path(path)?;
        let path = path.to_owned();
        self.run(move |folder| folder.create(&path, &bytes)).await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        let staged = Some(self.write(path, Bytes::new(), Ok).await?);
        Ok(Box::new(FileUpload { storage: self.clone(), path: path.to_owned(), staged }))
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        self.read(path, |calls, file| calls.read(file)).await.map(Bytes::from)
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        if range.is_empty() {
            return check_path(path).map(|()| Bytes::new());
        }
        self.read(path, |calls, file| calls.read_range(file, range)).await.map(Bytes::from)
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        self.read(path, |calls, file| calls.size(file)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        check_folder(folder)?;
        let inside = folder.to_owned();
        self.run(move |folder| folder.list(&inside)).await
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let paths = paths.to_vec();
        self.run(move |folder| {
            paths.iter().map(|path| check_path(path).and_then(|()| folder.delete(path))).collect()
        })
        .await
    }

    fn delete_batch_size(&self) -> usize {
        // Enough to pay for the trip to another thread.
        32
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        (self.0.is_local && check_path(path).is_ok()).then(|| self.0.root.join(path))
    }

    async fn remove_if_empty(&self) -> Result<(), StorageError> {
        self.run(|folder| folder.remove_if_empty()).await
    }
}

#[derive(Debug)]
struct FileUpload {
    storage: FileStorage,
    path: String,
    /// Gone once a write has failed or been dropped, so that a file with a gap cannot finish.
    staged: Option<Staged>,
}

impl FileUpload {
    fn take(&mut self) -> Result<Staged, StorageError> {
        let broken = || {
            StorageError::unavailable(self.storage.describe(&self.path), "an earlier write failed")
        };
        self.staged.take().ok_or_else(broken)
    }
}

#[async_trait]
impl Upload for FileUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<(), StorageError> {
        let mut staged = self.take()?;
        self.staged = Some(self.storage.run(move |_| staged.write(&bytes).map(|()| staged)).await?);
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> Result<(), StorageError> {
        let staged = self.take()?;
        self.storage.run(move |_| staged.replace()).await
    }
}

impl Drop for FileUpload {
    fn drop(&mut self) {
        if let Some(staged) = self.staged.take().filter(|_| self.storage.0.calls.blocks()) {
            blocking::unblock(move || drop(staged)).detach();
        }
    }
}
