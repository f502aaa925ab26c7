use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use holdpoint_core::{Epoch, HistoryId};
use holdpoint_lake::Seat;
use serde::{Deserialize, Serialize};

use crate::folder::{Names, OutputError, OutputFolder, is_name, staged};
use crate::marker;
use crate::writer::{SealedFile, StagingWriter};

const READ_AT_ONCE_BYTES: u64 = 1 << 20;

/// The two halves of plain output to a folder, for one worker in one epoch.
pub(crate) fn open(
    folder: OutputFolder,
    history: HistoryId,
    epoch: Epoch,
    worker: usize,
) -> Result<(StagingWriter, FilePublisher), OutputError> {
    let (folder, names) = folder.make(history, epoch, worker)?;
    Ok((StagingWriter::new(folder.clone(), names.clone()), FilePublisher::new(folder, names)))
}

/// A durable staged file, as a checkpoint records it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileCommit {
    folder: String,
    pub(crate) name: String,
    size_bytes: u64,
    crc32: u32,
    /// The name of the [marker] in that folder. Release 1 had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    marker: Option<String>,
}

impl FileCommit {
    /// One for the folder that it names, for a sink that has since moved to a bucket.
    pub(crate) fn publisher(&self, seat: Seat) -> FilePublisher {
        let folder = OutputFolder::new(&self.folder);
        FilePublisher::new(folder.clone(), folder.names(seat.history, seat.epoch, seat.worker))
    }
}

/// Makes one worker's sealed files durable, and later visible. Its methods block.
#[derive(Debug)]
pub(crate) struct FilePublisher {
    folder: OutputFolder,
    names: Names,
    marker: Option<String>,
}

impl FilePublisher {
    pub(crate) fn new(folder: OutputFolder, names: Names) -> Self {
        Self { folder, names, marker: None }
    }

    /// Makes the file and its hidden name durable.
    ///
    /// # Errors
    /// The disk fails. Trying again does not help if it was the file's own sync that failed: the
    /// system may have dropped the bytes and would then report success.
    pub(crate) fn prepare(&mut self, sealed: &mut SealedFile) -> Result<FileCommit, OutputError> {
        let OutputFolder { file_system: disk, path: folder, .. } = &self.folder;
        let path = staged(folder, &sealed.name);
        let file = sealed.file.take().ok_or_else(|| io::Error::other("an earlier sync failed"));
        let synced = file.and_then(|mut file| file.sync().map(|()| file));
        sealed.file = Some(synced.map_err(OutputError::io("sync", &path))?);
        // Each time, since the folder may have been swapped for another.
        let has_marker =
            self.marker.as_ref().map_or(Ok(false), |it| marker::is_in(&**disk, folder, it));
        if !has_marker.map_err(OutputError::io("read", folder))? {
            let made = marker::find_or_make(&**disk, folder, &self.names);
            self.marker = Some(made.map_err(OutputError::io("mark", folder))?);
        }
        disk.sync_dir(folder).map_err(OutputError::io("sync", folder))?;
        let commit = FileCommit {
            folder: folder.to_string_lossy().into_owned(),
            name: sealed.name.clone(),
            size_bytes: sealed.size_bytes,
            crc32: sealed.crc32.clone().finalize(),
            marker: self.marker.clone(),
        };
        // A file that was deleted while open would otherwise pass for published and moved away.
        self.check_size(&path, &commit)?.then_some(commit).ok_or_else(|| missing(&path))
    }

    /// Renames the file to its visible name, durably. A second call changes nothing, even if the
    /// user has moved the published file away.
    ///
    /// A commit from a savepoint may be for another folder, and is then published there. A
    /// savepoint with which a job stopped has no such commits.
    ///
    /// # Errors
    /// The staged file is damaged, this is not the folder that it was staged in, or the disk fails.
    pub(crate) fn publish(&self, commit: &FileCommit) -> Result<(), OutputError> {
        if !is_name(&commit.name) {
            return Err(OutputError::Name { text: commit.name.clone() });
        }
        // This folder goes first, since it may be the recorded one, moved or copied.
        let (own, recorded) = (self.folder.path.as_path(), Path::new(&commit.folder));
        if self.publish_in(own, commit)? || own != recorded && self.publish_in(recorded, commit)? {
            return Ok(());
        }
        let name = &commit.name;
        for (marker, folder) in commit.marker.iter().flat_map(|it| [(it, own), (it, recorded)]) {
            let is_there = marker::is_in(&*self.folder.file_system, folder, marker);
            if is_there.map_err(OutputError::io("read", folder))? {
                tracing::debug!(name, "output was published and moved away");
                return Ok(());
            }
        }
        // A job that starts from another's savepoint, elsewhere, need not see that job's folder.
        let is_another_jobs = own != recorded && self.names.writer_of(name).is_none();
        let Some(marker) = commit.marker.as_ref().filter(|_| !is_another_jobs) else {
            let folder = recorded.display();
            tracing::warn!("{name} is not in {folder}, and is taken as published and moved away");
            return Ok(());
        };
        Err(OutputError::WrongFolder {
            path: own.to_owned(),
            name: name.clone(),
            marker: marker.clone(),
        })
    }

    /// Copies the staged file into `to`, as it is. One that cannot be found is not given up.
    pub(crate) fn set_aside(&self, commit: &FileCommit, to: &Path) -> Result<(), OutputError> {
        if !is_name(&commit.name) {
            return Err(OutputError::Name { text: commit.name.clone() });
        }
        let disk = &self.folder.file_system;
        let (from, copy) = (staged(&self.folder.path, &commit.name), to.join(&commit.name));
        let size_bytes = disk.size(&from).map_err(OutputError::io("find", &from))?;
        let copied = (|| {
            found(disk.remove_file(&copy))?;
            let mut file = disk.create(&copy)?;
            for range in pieces(size_bytes) {
                file.write_all(&disk.read_range(&from, range)?)?;
            }
            file.sync().and_then(|()| disk.sync_dir(to))
        })();
        copied.map_err(OutputError::io("set output aside as", &copy))
    }

    /// Says whether `folder` has the file, under either name.
    fn publish_in(&self, folder: &Path, commit: &FileCommit) -> Result<bool, OutputError> {
        let disk = &self.folder.file_system;
        let (from, to) = (staged(folder, &commit.name), folder.join(&commit.name));
        // What this process wrote is still in the system's cache, where reading proves little.
        let is_ours = self.names.writer_of(&commit.name).is_some_and(|it| it.0 == self.names.epoch);
        let is_staged =
            self.check_size(&from, commit)? && (is_ours || self.check_bytes(&from, commit)?);
        let renamed = if is_staged { found(disk.rename(&from, &to)) } else { Ok(None) };
        let is_here = renamed.map_err(OutputError::io("publish", &to))?.is_some()
            || found(disk.size(&to)).map_err(OutputError::io("look for", &to))?.is_some();
        // Also if another process renamed it, since that one may have died before this step.
        found(disk.sync_dir(folder)).map_err(OutputError::io("sync", folder))?;
        Ok(is_here)
    }

    /// Says whether the file is there.
    fn check_size(&self, path: &Path, commit: &FileCommit) -> Result<bool, OutputError> {
        match found(self.folder.file_system.size(path)).map_err(OutputError::io("read", path))? {
            Some(size) if size != commit.size_bytes => {
                Err(damaged(path, format!("it has {size} bytes, not {}", commit.size_bytes)))
            }
            size => Ok(size.is_some()),
        }
    }

    /// Says whether the file is there.
    fn check_bytes(&self, path: &Path, commit: &FileCommit) -> Result<bool, OutputError> {
        let mut crc32 = crc32fast::Hasher::new();
        for range in pieces(commit.size_bytes) {
            let read = found(self.folder.file_system.read_range(path, range));
            let Some(bytes) = read.map_err(OutputError::io("read", path))? else {
                return Ok(false);
            };
            crc32.update(&bytes);
        }
        match crc32.finalize() == commit.crc32 {
            true => Ok(true),
            false => Err(damaged(path, "its checksum differs".to_owned())),
        }
    }

    /// Removes what lower epochs of this history left staged, for the old workers that `is_mine`
    /// picks. Call it only after publishing those workers' restored commits.
    ///
    /// # Errors
    /// The disk fails.
    pub(crate) fn discard_stale(&self, is_mine: impl Fn(usize) -> bool) -> Result<(), OutputError> {
        let OutputFolder { file_system: disk, path: folder, .. } = &self.folder;
        for entry in disk.list(folder).map_err(OutputError::io("list", folder))? {
            let writer = entry.name.strip_prefix('.').and_then(|name| self.names.writer_of(name));
            if writer.is_some_and(|(epoch, worker)| epoch < self.names.epoch && is_mine(worker)) {
                let path = folder.join(&entry.name);
                found(disk.remove_file(&path)).map_err(OutputError::io("remove", &path))?;
            }
        }
        // A job may finish without more output, and then no later start would remove them again.
        disk.sync_dir(folder).map_err(OutputError::io("sync", folder))
    }
}

fn pieces(size_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = (0..size_bytes).step_by(READ_AT_ONCE_BYTES as usize);
    starts.map(move |start| start..size_bytes.min(start + READ_AT_ONCE_BYTES))
}

fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn damaged(path: &Path, cause: String) -> OutputError {
    OutputError::Damaged { path: path.to_owned(), cause }
}

fn missing(path: &Path) -> OutputError {
    OutputError::io("find", path)(io::Error::new(NotFound, "it was removed before its checkpoint"))
}
