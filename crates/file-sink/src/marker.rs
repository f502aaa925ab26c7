//! Tells the folder that output was staged in from one that only has its path.
//!
//! A committed file that is in the folder under neither its hidden nor its visible name was either
//! published and moved away, or staged somewhere else: on a volume that is not mounted now, or in a
//! folder that was copied without its hidden files. Only an empty hidden file can tell which, so each
//! commit names the one that lay beside it.

use std::io;
use std::path::Path;

use holdpoint_storage::FileSystem;

use crate::folder::Names;

const PREFIX: &str = ".holdpoint-";

/// Whether `folder` has the marker `name`.
pub(crate) fn is_in(disk: &dyn FileSystem, folder: &Path, name: &str) -> io::Result<bool> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match disk.size(&folder.join(name)) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(false),
        other => other.map(|_| true),
    }
}

/// The name of a marker in `folder`, which is made if it has none. All jobs that write to a folder
/// share one. The caller syncs the folder.
pub(crate) fn find_or_make(
    disk: &dyn FileSystem,
    folder: &Path,
    run: &Names,
) -> io::Result<String> {
    let mut names = disk.list(folder)?.into_iter().map(|entry| entry.name);
    if let Some(name) = names.find(|name| name.starts_with(PREFIX)) {
        return Ok(name);
    }
    // No other start has this name, and the workers of this one may all try it at once.
    let name = format!("{PREFIX}{}-{}", run.history, run.epoch);
    match disk.create(&folder.join(&name)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(name),
    }
}
