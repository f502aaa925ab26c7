use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use holdpoint_core::{CheckpointId, FileHandle};
use holdpoint_storage::{Bytes, MemoryStorage, Mounted, Storage};

/// A history's files: where each name lies in storage, and which have gone from there.
pub(crate) struct Files {
    pub(crate) own: Arc<MemoryStorage>,
    pub(crate) snapshot: Arc<MemoryStorage>,
    paths: BTreeMap<String, String>,
    present: BTreeSet<String>,
}

impl Files {
    pub(crate) fn new() -> Self {
        let [own, snapshot] = ["job", "snapshot"].map(|name| Arc::new(MemoryStorage::named(name)));
        Self { own, snapshot, paths: BTreeMap::new(), present: BTreeSet::new() }
    }

    pub(crate) fn mounted(&self) -> Arc<dyn Storage> {
        Arc::new(Mounted::new(self.own.clone(), self.snapshot.clone()))
    }

    fn watch(&mut self, name: &str, path: String) {
        self.paths.insert(name.to_owned(), path);
        self.present.insert(name.to_owned());
    }

    /// The handles of the job's files. One that is named for the first time is written.
    pub(crate) async fn named(
        &mut self,
        names: &[String],
        mut new_path: impl FnMut() -> String,
    ) -> Result<Vec<FileHandle>> {
        for name in names {
            if !self.paths.contains_key(name) {
                let path = new_path();
                self.own.put(&path, Bytes::new()).await?;
                self.watch(name, path);
            }
        }
        Ok(names.iter().map(|name| FileHandle::new(self.paths[name].as_str(), 0)).collect())
    }

    /// Writes files of the snapshot, and returns their handles within it.
    pub(crate) async fn in_snapshot(&mut self, names: &[String]) -> Result<Vec<FileHandle>> {
        let mut handles = Vec::new();
        for name in names {
            let path = format!("data/{}", self.paths.len());
            self.snapshot.put(&path, Bytes::new()).await?;
            self.watch(name, format!("{}{path}", Mounted::PREFIX));
            handles.push(FileHandle::new(path, 0));
        }
        Ok(handles)
    }

    pub(crate) fn watch_snapshot_metadata(&mut self, id: CheckpointId) {
        self.watch(&format!("meta-{id}"), format!("{}savepoint", Mounted::PREFIX));
    }

    pub(crate) async fn watch_metadata(&mut self, id: CheckpointId) -> Result<()> {
        let listed = self.own.list("metadata").await?;
        if let Some(file) = listed.iter().find(|file| file.path().ends_with(&format!("-{id}"))) {
            self.watch(&format!("meta-{id}"), file.path().to_owned());
        }
        Ok(())
    }

    /// Moves files out of the job's location, as a completed savepoint's are.
    pub(crate) async fn hand_to_user(&mut self, files: &[FileHandle]) -> Result<()> {
        let paths: Vec<_> = files.iter().map(|file| file.path().to_owned()).collect();
        self.present.retain(|name| !paths.contains(&self.paths[name]));
        Ok(self.own.delete(&paths).await.into_iter().collect::<Result<(), _>>()?)
    }

    /// The names that have gone from storage since the last call.
    pub(crate) async fn deleted(&mut self) -> Vec<String> {
        let (storage, mut deleted) = (self.mounted(), Vec::new());
        for name in &self.present {
            if storage.size(&self.paths[name]).await.is_err() {
                deleted.push(name.clone());
            }
        }
        self.present.retain(|name| !deleted.contains(name));
        deleted
    }
}
