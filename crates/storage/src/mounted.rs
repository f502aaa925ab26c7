use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use holdpoint_core::FileHandle;

use crate::{Created, Storage, StorageError, Upload};

/// A job's storage with a claimed snapshot showing under `snapshot/`.
///
/// The snapshot's files can be read and deleted, but nothing is written there, and a listing of
/// the root leaves them out: a sweep of the job's location never looks into the snapshot's.
#[derive(Clone, Debug)]
pub struct Mounted {
    own: Arc<dyn Storage>,
    claimed: Arc<dyn Storage>,
}

impl Mounted {
    /// What the paths of the snapshot's files start with.
    pub const PREFIX: &str = "snapshot/";

    /// Shows `claimed` inside `own`.
    pub fn new(own: Arc<dyn Storage>, claimed: Arc<dyn Storage>) -> Self {
        Self { own, claimed }
    }

    fn route<'a>(&self, path: &'a str) -> (&dyn Storage, &'a str) {
        match path.strip_prefix(Self::PREFIX) {
            Some(inside) => (&*self.claimed, inside),
            None => (&*self.own, path),
        }
    }

    fn writable(&self, path: &str) -> Result<&dyn Storage, StorageError> {
        if path.starts_with(Self::PREFIX) {
            return Err(StorageError::refused(
                self.describe(path),
                "a snapshot is never written to",
            ));
        }
        Ok(&*self.own)
    }
}

#[async_trait]
impl Storage for Mounted {
    fn location(&self) -> String {
        self.own.location()
    }

    fn describe(&self, path: &str) -> String {
        let (storage, path) = self.route(path);
        storage.describe(path)
    }

    async fn put(&self, path: &str, bytes: Bytes) -> Result<(), StorageError> {
        self.writable(path)?.put(path, bytes).await
    }

    async fn create(&self, path: &str, bytes: Bytes) -> Result<Created, StorageError> {
        self.writable(path)?.create(path, bytes).await
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        self.writable(path)?.upload(path).await
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        let (storage, path) = self.route(path);
        storage.get(path).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        let (storage, path) = self.route(path);
        storage.get_range(path, range).await
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        let (storage, path) = self.route(path);
        storage.size(path).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        self.own.list(folder).await
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        let mut results = Vec::with_capacity(paths.len());
        let is_claimed = |path: &String| path.starts_with(Self::PREFIX);
        for run in paths.chunk_by(|a, b| is_claimed(a) == is_claimed(b)) {
            let inside: Vec<_> = run.iter().map(|path| self.route(path).1.to_owned()).collect();
            results.extend(self.route(&run[0]).0.delete(&inside).await);
        }
        if paths.iter().any(is_claimed) {
            // The files are gone either way; an empty folder that stays does no harm.
            let _ = self.claimed.remove_if_empty().await;
        }
        results
    }

    fn delete_batch_size(&self) -> usize {
        self.own.delete_batch_size()
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        let (storage, path) = self.route(path);
        storage.local_path(path)
    }

    async fn remove_if_empty(&self) -> Result<(), StorageError> {
        self.own.remove_if_empty().await
    }
}
