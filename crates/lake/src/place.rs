//! An output, and how a whole file appears in it.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdpoint_storage::{FileStorage, FileSystem, OsFileSystem, Storage, StorageError, is_bucket};

/// A folder, or a prefix of a bucket.
#[derive(Clone, Debug)]
pub struct Place {
    pub(crate) storage: Arc<dyn Storage>,
    folder: Option<(Arc<dyn FileSystem>, PathBuf)>,
}

impl Place {
    /// Storage in which nothing of a file shows until it is whole.
    pub fn bucket(storage: Arc<dyn Storage>) -> Self {
        Self { storage, folder: None }
    }

    /// The folder at the absolute `path`.
    pub fn folder(disk: Arc<dyn FileSystem>, path: PathBuf) -> Self {
        Self {
            storage: Arc::new(FileStorage::on(Arc::clone(&disk), &path)),
            folder: Some((disk, path)),
        }
    }

    /// The place at a `location` that a checkpoint names.
    pub(crate) fn other(&self, location: &str) -> Result<Self, StorageError> {
        Ok(match &self.folder {
            _ if location == self.storage.location() => self.clone(),
            _ if is_bucket(location) => Self::bucket(holdpoint_storage::open(location)?),
            Some((disk, _)) => Self::folder(Arc::clone(disk), location.into()),
            None => Self::folder(Arc::new(OsFileSystem), location.into()),
        })
    }

    /// Whether a file must be written under a hidden name. Readers of a folder would see the
    /// temporary name that storage gives it.
    pub(crate) fn needs_rename(&self) -> bool {
        self.folder.is_some()
    }

    pub(crate) async fn has(&self, path: &str) -> Result<bool, StorageError> {
        match self.storage.size(path).await {
            Err(error) if error.is_not_found() => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Gives a hidden file its name, which lasts only after [`sync`](Self::sync).
    pub(crate) fn rename(&self, hidden: &str, path: &str) -> Result<(), StorageError> {
        let Some((disk, root)) = &self.folder else { return Ok(()) };
        let made = path.match_indices('/').try_for_each(|(end, _)| {
            match disk.create_dir(&root.join(&path[..end])) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
                made => made,
            }
        });
        let renamed = made.and_then(|()| disk.rename(&root.join(hidden), &root.join(path)));
        renamed.map_err(|error| StorageError::unavailable(self.storage.describe(path), error))
    }

    /// Makes the names in `folders`, and those that lead to them, durable.
    pub(crate) fn sync<'a>(
        &self,
        folders: impl Iterator<Item = &'a str>,
    ) -> Result<(), StorageError> {
        let Some((disk, root)) = &self.folder else { return Ok(()) };
        for folder in BTreeSet::from_iter(folders.flat_map(|folder| Path::new(folder).ancestors()))
        {
            let folder = root.join(folder);
            match disk.sync_dir(&folder) {
                // A reader may move a whole partition away.
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(StorageError::unavailable(folder.display().to_string(), error));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
