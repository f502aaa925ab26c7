use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use holdpoint_core::FileHandle;
use parking_lot::Mutex;

use super::{DirEntry, FileSystem, OsFileSystem, WritableFile};
use crate::path::UNFINISHED;
use crate::{Created, StorageError};

/// The blocking half of the filesystem back end. Paths have been checked.
#[derive(Debug)]
pub(super) struct Folder {
    pub(super) calls: Arc<dyn FileSystem>,
    pub(super) root: PathBuf,
    /// Whether `calls` are those of the system, so that its paths can be opened directly.
    pub(super) is_local: bool,
    /// The folders whose own names are known to be durable.
    durable: Mutex<HashSet<PathBuf>>,
    /// A root that has gone since was moved, or its volume is not mounted. A new one in its place
    /// would take files that refer to others which are not there.
    has_seen_root: AtomicBool,
}

impl Folder {
    pub(super) fn new(calls: Arc<dyn FileSystem>, root: PathBuf) -> Self {
        let (durable, has_seen_root) = Default::default();
        Self { calls, root, is_local: false, durable, has_seen_root }
    }

    pub(super) fn local(root: PathBuf) -> Self {
        Self { is_local: true, ..Self::new(Arc::new(OsFileSystem), root) }
    }

    pub(super) fn saw_root(&self) {
        self.has_seen_root.store(true, Ordering::SeqCst);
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
            // Only this one level, so that a root that goes just now is not made again either.
            match self.calls.create_dir(folder) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => self.calls.sync_dir(parent)?,
            }
        } else {
            let is_gone = |error: io::Error| error.kind() == ErrorKind::NotFound;
            if self.has_seen_root.load(Ordering::SeqCst)
                && self.calls.list(folder).is_err_and(is_gone)
            {
                let root = folder.display();
                let cause =
                    format!("the folder {root} was moved or removed while in use; put it back");
                return Err(io::Error::other(cause));
            }
            self.calls.create_dir_durably(folder)?;
            self.saw_root();
        }
        self.durable.lock().insert(folder.to_owned());
        Ok(())
    }

    fn temporary(self: &Arc<Self>, path: &str) -> Temporary {
        let name = self.root.join(format!("{path}{UNFINISHED}{:016x}", self.calls.unique_number()));
        Temporary { folder: self.clone(), path: path.to_owned(), name, renamed: false }
    }

    /// Opens a temporary file beside `path`.
    pub(super) fn stage(self: &Arc<Self>, path: &str) -> Result<Staged, StorageError> {
        let temporary = self.temporary(path);
        let open = || {
            self.prepare(parent(&temporary.name))?;
            self.calls.create(&temporary.name)
        };
        let file = open().or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                return Err(error);
            }
            self.durable.lock().clear();
            open()
        });
        let file = file.map_err(|error| self.write_error(path, &error))?;
        Ok(Staged { temporary, file })
    }

    /// Writes a file unless there is one. That takes no room if a file beside it, or the one that is
    /// there, has the same bytes. Deleting safely needs such writes, and is how a full disk is freed.
    pub(super) fn create(
        self: &Arc<Self>,
        path: &str,
        bytes: &[u8],
    ) -> Result<Created, StorageError> {
        let written = self.stage(path).and_then(|mut staged| {
            staged.write(bytes)?;
            staged.sync()
        });
        match written {
            Err(full @ StorageError::Unavailable { is_full: true, .. }) => {
                self.stage_twin(path, bytes).ok_or(full)?.link()
            }
            written => written?.link(),
        }
    }

    /// Gives a temporary name to a finished file beside `path` that holds `bytes`.
    fn stage_twin(self: &Arc<Self>, path: &str, bytes: &[u8]) -> Option<Temporary> {
        let temporary = self.temporary(path);
        let folder = parent(&temporary.name);
        let is_like = |entry: &DirEntry| {
            entry.size_bytes == bytes.len() as u64 && !entry.name.contains(UNFINISHED)
        };
        let holds_them = |file: &Path| self.calls.read(file).is_ok_and(|found| found == bytes);
        let entries = self.calls.list(folder).ok()?.into_iter().filter(is_like);
        let twin = entries.map(|entry| folder.join(entry.name)).find(|file| holds_them(file))?;
        self.calls.hard_link(&twin, &temporary.name).ok()?;
        // It may have been replaced since it was read.
        holds_them(&temporary.name).then_some(temporary)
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
            self.saw_root();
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
        self.has_seen_root.store(false, Ordering::SeqCst);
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

/// Writing is a copy that takes the core, so other threads are offered it after this many bytes.
const PIECE_BYTES: usize = 1 << 20;

/// A file that is being written under its temporary name.
///
/// Invariant: the bytes are synced before the file gets its real name, so that name never shows a
/// partial file, even after a power cut.
#[derive(Debug)]
pub(super) struct Staged {
    temporary: Temporary,
    file: Box<dyn WritableFile>,
}

impl Staged {
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        for (index, piece) in bytes.chunks(PIECE_BYTES).enumerate() {
            if index > 0 {
                std::thread::yield_now();
            }
            self.file.write_all(piece).map_err(|error| self.error(&error))?;
        }
        Ok(())
    }

    pub(super) fn replace(self) -> Result<(), StorageError> {
        self.sync()?.rename()
    }

    fn sync(mut self) -> Result<Temporary, StorageError> {
        self.file.sync().map_err(|error| self.error(&error))?;
        Ok(self.temporary)
    }

    fn error(&self, error: &io::Error) -> StorageError {
        self.temporary.folder.write_error(&self.temporary.path, error)
    }
}

/// The temporary name of the file that is to become `path`. It goes when this is dropped.
#[derive(Debug)]
struct Temporary {
    folder: Arc<Folder>,
    path: String,
    name: PathBuf,
    renamed: bool,
}

impl Temporary {
    fn rename(mut self) -> Result<(), StorageError> {
        let target = self.folder.root.join(&self.path);
        self.folder.calls.rename(&self.name, &target).map_err(|error| self.unsure(&error))?;
        self.renamed = true;
        self.folder.calls.sync_dir(parent(&target)).map_err(|error| self.unsure(&error))
    }

    fn link(self) -> Result<Created, StorageError> {
        let target = self.folder.root.join(&self.path);
        let created = match self.folder.calls.hard_link(&self.name, &target) {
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

    fn unsure(&self, error: &io::Error) -> StorageError {
        StorageError::outcome_unknown(self.folder.describe(&self.path), error)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if !self.renamed {
            // If this fails the name stays in listings, and a sweep takes it.
            let _ = self.folder.calls.remove_file(&self.name);
        }
    }
}
