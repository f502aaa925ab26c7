//! What the file system says of one file.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// What a file keeps when it is renamed. A deleted file's inode can come back, so the content
/// always has the last word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// Its number on its file system.
    pub inode: u64,
    /// Nanoseconds since 1970, where the file system keeps it.
    pub created: Option<u64>,
}

/// A file, as it was when it was looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Absolute, and free of links.
    pub path: PathBuf,
    /// `None` where the system has none.
    pub id: Option<FileId>,
    /// In bytes.
    pub size: u64,
    device: u64,
    /// Nanoseconds since 1970.
    pub modified: Option<u64>,
}

impl Listed {
    /// The file at `path`, which has this `metadata`.
    pub fn new(path: PathBuf, metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (device, inode) = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), Some(metadata.ino()))
        };
        #[cfg(not(unix))]
        let (device, inode) = (0, None);
        let nanos = |time: io::Result<SystemTime>| {
            Some(time.ok()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64)
        };
        let id = inode.map(|inode| FileId { inode, created: nanos(metadata.created()) });
        Self { path, id, size: metadata.len(), device, modified: nanos(metadata.modified()) }
    }

    /// A file that an earlier run saw. The next listing counts as a change.
    pub fn remembered(path: &str, id: Option<FileId>, size: u64) -> Self {
        Self { path: path.into(), id, size, device: 0, modified: None }
    }

    /// The plain file at `path`, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = fs::symlink_metadata(path).ok().filter(Metadata::is_file)?;
        Some(Self::new(path.to_owned(), &metadata))
    }

    /// Opens it, unless its name has since been given to another file or to none.
    pub fn open(&self) -> io::Result<Option<File>> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let now = Self::new(PathBuf::new(), &file.metadata()?);
        Ok((now.id == self.id).then_some(file))
    }

    /// What all names of one file have in common. It does not outlast a mount.
    pub fn unique_id(&self) -> Option<(u64, FileId)> {
        Some((self.device, self.id?))
    }

    /// The folder that it is in.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Makes the next listing count as a change.
    pub fn forget_time(&mut self) {
        self.modified = None;
    }
}

/// The name that an open file has now, or had when it was deleted. Only Linux tells.
pub fn path_of(file: &File) -> Option<PathBuf> {
    #[cfg(target_os = "linux")]
    {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
        let deleted = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
        Some(deleted.map_or_else(|| path.clone(), PathBuf::from))
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = file;
        None
    }
}

/// Whether an open file has no name left.
pub fn is_deleted(metadata: &Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::nlink(metadata) == 0;
    #[cfg(not(unix))]
    return metadata.is_file();
}

/// A path as text. Bytes that are not UTF-8 are escaped, so that two names stay two.
pub fn name_of(path: &Path) -> String {
    let escaped = || path.as_os_str().as_encoded_bytes().escape_ascii().to_string();
    path.to_str().map_or_else(escaped, str::to_owned)
}
