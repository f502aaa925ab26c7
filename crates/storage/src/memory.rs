use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use holdpoint_core::FileHandle;
use parking_lot::Mutex;

use crate::path::check_folder;
use crate::{Created, Storage, StorageError, Upload, check_path};

/// Storage in this process's memory. Clones share the files, and every future is ready at once.
#[derive(Clone)]
pub struct MemoryStorage {
    name: Arc<str>,
    files: Arc<Mutex<BTreeMap<String, Bytes>>>,
}

impl MemoryStorage {
    /// Empty storage whose location is `memory://NAME`, which [`open`](crate::open) cannot open.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), files: Arc::default() }
    }

    /// A copy of all the files, by path.
    pub fn files(&self) -> BTreeMap<String, Bytes> {
        self.files.lock().clone()
    }

    fn file(&self, path: &str) -> Result<Bytes, StorageError> {
        check_path(path)?;
        let file = self.files.lock().get(path).cloned();
        file.ok_or_else(|| StorageError::NotFound { file: self.describe(path) })
    }
}

impl Default for MemoryStorage {
    fn default() -> Self {
        Self::named("checkpoints")
    }
}

impl fmt::Debug for MemoryStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryStorage").field(&self.name).finish()
    }
}

#[async_trait]
impl Storage for MemoryStorage {
    fn location(&self) -> String {
        format!("memory://{}", self.name)
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        check_path(path)?;
        self.files.lock().insert(path.to_owned(), bytes);
        Ok(())
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        check_path(path)?;
        match self.files.lock().entry(path.to_owned()) {
            Entry::Occupied(_) => Ok(Created::AlreadyThere),
            Entry::Vacant(place) => {
                place.insert(bytes);
                Ok(Created::New)
            }
        }
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        check_path(path)?;
        Ok(Box::new(MemoryUpload { storage: self.clone(), path: path.to_owned(), bytes: vec![] }))
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        self.file(path)
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        if range.is_empty() {
            return check_path(path).map(|()| Bytes::new());
        }
        let file = self.file(path)?;
        if range.end > file.len() as u64 {
            return Err(StorageError::too_short(self.describe(path)));
        }
        Ok(file.slice(range.start as usize..range.end as usize))
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        Ok(self.file(path)?.len() as u64)
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        check_folder(folder)?;
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let files = self.files.lock();
        let inside =
            files.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
        Ok(inside.map(|(path, bytes)| FileHandle::new(path.as_str(), bytes.len() as u64)).collect())
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let mut files = self.files.lock();
        paths.iter().map(|path| check_path(path).map(|()| drop(files.remove(path)))).collect()
    }

    fn delete_batch_size(&self) -> usize {
        1000
    }
}

#[derive(Debug)]
struct MemoryUpload {
    storage: MemoryStorage,
    path: String,
    bytes: Vec<u8>,
}

#[async_trait]
impl Upload for MemoryUpload {
    async fn write(&mut self, bytes: Bytes) -> Result<(), StorageError> {
        self.bytes.extend_from_slice(&bytes);
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<(), StorageError> {
        self.storage.put(&self.path, self.bytes.into()).await
    }
}
