use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use holdpoint_core::FileHandle;
use parking_lot::Mutex;

use super::{FileSystem, WritableFile};
use crate::path::UNFINISHED;
use crate::{Created, StorageError};

/// The blocking half of the filesystem back end. Paths have been checked.
#[derive(Debug)]
pub(super) struct Folder {
    pub(super) calls: Arc<dyn FileSystem>,
    pub(super) root: PathBuf,
    /// The folders whose own names are known to be durable.
    durable: Mutex<HashSet<PathBuf>>,
}

impl Folder {
    pub(super) fn new(calls: Arc<dyn FileSystem>, root: PathBuf) -> Self {
        Self { calls, root, durable: Mutex::default() }
    }

    pub(super) fn describe(&self, path: &str) -> String {
        self.root.join(path).display().to_string()
    }

    pub(super) fn error(&self, path: &str, error: &io::Error) -> StorageError {
        StorageError::from_io(self.describe(path), error)
    }

    /// A write never fails with "not found": that is the answer of a read.
    fn write_error(&self, path: &str, error: &io::Error) -> StorageError {
        match self.error(path, error) {
            StorageError::NotFound { file } => StorageError::unavailable(file, error),
            other => other,
        }
    }

    fn prepare(&self, folder: &Path) -> io::Result<()> {
        if self.durable.lock().contains(folder) {
            return Ok(());
        }
        if let Some(parent) = folder.parent().filter(|_| folder != self.root) {
            self.prepare(parent)?;
        }
        self.calls.create_dir_durably(folder)?;
        self.durable.lock().insert(folder.to_owned());
        Ok(())
    }

    /// Opens a temporary file beside `path`.
    pub(super) fn stage(self: &Arc<Self>, path: &str) -> Result<Staged, StorageError> {
        let unique = self.calls.unique_number();
        let temporary = self.root.join(format!("{path}{UNFINISHED}{unique:016x}"));
        let open = || {
            self.prepare(parent(&temporary))?;
            self.calls.create(&temporary)
        };
        let file = open().or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                return Err(error);
            }
            self.durable.lock().clear();
            open()
        });
        let file = file.map_err(|error| self.write_error(path, &error))?;
        Ok(Staged { folder: self.clone(), path: path.to_owned(), temporary, file, renamed: false })
    }

    pub(super) fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        let mut files = Vec::new();
        self.walk(folder, &mut files, usize::MAX)?;
        files.sort_unstable();
        Ok(files)
    }

    /// Adds the files below `top` to `files`, and returns the folders, each after its parent.
    /// It enters no further folder once it has `enough` files.
    fn walk(
        &self,
        top: &str,
        files: &mut Vec<FileHandle>,
        enough: usize,
    ) -> Result<Vec<String>, StorageError> {
        let (mut waiting, mut seen) = (vec![top.to_owned()], Vec::new());
        while let Some(folder) = waiting.pop().filter(|_| files.len() < enough) {
            let entries = match self.calls.list(&self.root.join(&folder)) {
                Ok(entries) => entries,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => return Err(self.error(&folder, &error)),
            };
            let separator = if folder.is_empty() { "" } else { "/" };
            for entry in entries {
                let path = format!("{folder}{separator}{}", entry.name);
                if entry.is_dir {
                    waiting.push(path);
                } else {
                    files.push(FileHandle::new(path, entry.size_bytes));
                }
            }
            seen.push(folder);
        }
        Ok(seen)
    }

    /// Not synced: a file that a power cut brings back is an orphan, which the next sweep takes.
    pub(super) fn delete(&self, path: &str) -> Result<(), StorageError> {
        match self.calls.remove_file(&self.root.join(path)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.error(path, &error)),
            _ => Ok(()),
        }
    }

    pub(super) fn remove_if_empty(&self) -> Result<(), StorageError> {
        let mut files = Vec::new();
        // This follows each batch of deletes in a claimed snapshot, so it must not list them all.
        let folders = self.walk("", &mut files, 1)?;
        if !files.is_empty() {
            return Ok(());
        }
        self.durable.lock().clear();
        for folder in folders.iter().rev() {
            if let Err(error) = self.calls.remove_dir(&self.root.join(folder))
                && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty)
            {
                return Err(self.error(folder, &error));
            }
        }
        Ok(())
    }
}

fn parent(file: &Path) -> &Path {
    file.parent().expect("a file's path is the root joined with a name")
}

/// A file under its temporary name, which goes when this is dropped.
///
/// Invariant: the bytes are synced before the file gets its real name, so that name never shows a
/// partial file, even after a power cut.
#[derive(Debug)]
pub(super) struct Staged {
    folder: Arc<Folder>,
    path: String,
    temporary: PathBuf,
    file: Box<dyn WritableFile>,
    renamed: bool,
}

impl Staged {
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        self.file.write_all(bytes).map_err(|error| self.folder.write_error(&self.path, &error))
    }

    pub(super) fn replace(mut self) -> Result<(), StorageError> {
        let target = self.sync()?;
        self.folder.calls.rename(&self.temporary, &target).map_err(|error| self.unsure(&error))?;
        self.renamed = true;
        self.folder.calls.sync_dir(parent(&target)).map_err(|error| self.unsure(&error))
    }

    pub(super) fn link(mut self) -> Result<Created, StorageError> {
        let target = self.sync()?;
        let created = match self.folder.calls.hard_link(&self.temporary, &target) {
            Ok(()) => Created::New,
            Err(error) => match error.kind() {
                ErrorKind::AlreadyExists => Created::AlreadyThere,
                ErrorKind::PermissionDenied | ErrorKind::Unsupported => {
                    let cause = format!("checkpoints need a file system with hard links: {error}");
                    return Err(StorageError::refused(self.folder.describe(&self.path), cause));
                }
                _ => return Err(self.unsure(&error)),
            },
        };
        // Also when it was there: its writer may have failed just before this step.
        self.folder.calls.sync_dir(parent(&target)).map_err(|error| self.unsure(&error))?;
        Ok(created)
    }

    fn sync(&mut self) -> Result<PathBuf, StorageError> {
        self.file.sync().map_err(|error| self.folder.write_error(&self.path, &error))?;
        Ok(self.folder.root.join(&self.path))
    }

    fn unsure(&self, error: &io::Error) -> StorageError {
        StorageError::outcome_unknown(self.folder.describe(&self.path), error)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.renamed {
            // If this fails the name stays in listings, and a sweep takes it.
            let _ = self.folder.calls.remove_file(&self.temporary);
        }
    }
}
