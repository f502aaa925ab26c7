//! A file of state, and the nearest place to read it from.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use holdpoint_core::FileHandle;
use holdpoint_storage::{Block, Bytes, Format, Storage, StorageError, verify_in_pieces};
use positioned_io::ReadAt;

use crate::error::{Error, Result};
use crate::scratch::{Extents, Scratch};

pub(crate) const FILE_FORMAT: Format = Format::new(*b"KEYS", 2);

/// How many files a process keeps open, of the 1,024 that it is often allowed. Each read of any
/// other opens it again.
const MOST_OPEN_FILES: usize = 256;
static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

/// Where a copy of a file is to be kept.
#[derive(Clone, Debug)]
pub enum Mirror {
    /// Nowhere.
    None,
    /// In memory.
    Memory,
    /// On a local disk.
    Disk(Arc<Scratch>),
}

#[derive(Debug)]
enum Copy {
    Memory(Bytes),
    Disk(Extents),
}

/// A checkpoint's file, or one that only the local disk has.
#[derive(Debug)]
pub struct StateFile {
    saved: Option<(Arc<dyn Storage>, FileHandle)>,
    size_bytes: u64,
    copy: OnceLock<Copy>,
    /// Where it is read in place.
    path: Option<PathBuf>,
    open: OnceLock<File>,
}

impl StateFile {
    /// A checkpoint's file. Nothing is read yet.
    pub fn saved(storage: Arc<dyn Storage>, handle: FileHandle) -> Arc<Self> {
        let (path, size_bytes) = (storage.local_path(handle.path()), handle.size_bytes());
        let (copy, open) = Default::default();
        Arc::new(Self { saved: Some((storage, handle)), size_bytes, copy, path, open })
    }

    /// Writes a file that is in no checkpoint.
    pub fn local(scratch: &Arc<Scratch>, bytes: &Bytes) -> Result<Arc<Self>> {
        let (copy, open) = Default::default();
        let file = Self { saved: None, size_bytes: bytes.len() as u64, copy, path: None, open };
        file.keep(&Mirror::Disk(scratch.clone()), bytes).map(|()| Arc::new(file))
    }

    /// How a checkpoint names it.
    pub fn handle(&self) -> Option<&FileHandle> {
        self.saved.as_ref().map(|(_, handle)| handle)
    }

    /// Whether it lies in a folder, where it can be read in place.
    pub fn is_in_place(&self) -> bool {
        self.path.is_some()
    }

    /// Whether a read goes to storage, and so may be slow.
    #[inline]
    pub fn is_remote(&self) -> bool {
        self.path.is_none() && self.copy.get().is_none()
    }

    /// Keeps a copy of the `bytes` that were just written as this file.
    pub fn keep(&self, mirror: &Mirror, bytes: &Bytes) -> Result<()> {
        let copy = match mirror {
            Mirror::None => return Ok(()),
            Mirror::Memory => Copy::Memory(Bytes::copy_from_slice(bytes)),
            Mirror::Disk(scratch) => {
                let mut extents = Extents::new(scratch.clone());
                extents.append(bytes).map(|()| Copy::Disk(extents))?
            }
        };
        self.copy.get_or_init(|| copy);
        Ok(())
    }

    /// Checks every byte of a checkpoint's file, `piece_bytes` at a time, and then reads from a copy
    /// of it in `mirror`.
    pub async fn scrub(&self, mirror: &Mirror, piece_bytes: u64) -> Result<()> {
        let Some((storage, handle)) = &self.saved else { return Ok(()) };
        let (mut memory, mut disk) = (Vec::new(), None);
        let mut see = |piece: &[u8]| match mirror {
            Mirror::None => {}
            Mirror::Memory => memory.extend_from_slice(piece),
            Mirror::Disk(scratch) => {
                let extents = disk.take().unwrap_or_else(|| Ok(Extents::new(scratch.clone())));
                disk = Some(extents.and_then(|mut it: Extents| it.append(piece).map(|()| it)));
            }
        };
        let format = verify_in_pieces(&**storage, handle, piece_bytes as usize, &mut see).await?;
        let (found, name) = (format.version(), storage.describe(handle.path()));
        if format.kind() == FILE_FORMAT.kind() && found > FILE_FORMAT.version() {
            return Err(StorageError::newer_version(name, found, FILE_FORMAT.version()).into());
        } else if format != FILE_FORMAT {
            return Err(StorageError::damaged(
                name,
                format_args!("it holds {format}, not {FILE_FORMAT}"),
            )
            .into());
        }
        let in_memory = matches!(mirror, Mirror::Memory).then(|| Copy::Memory(memory.into()));
        if let Some(copy) = disk.transpose()?.map(Copy::Disk).or(in_memory) {
            self.copy.get_or_init(|| copy);
        }
        Ok(())
    }

    /// The error for bytes of it that make no sense.
    #[cold]
    pub(crate) fn damaged(&self, cause: impl Display) -> Error {
        match (&self.saved, self.copy.get()) {
            (Some((storage, handle)), _) => {
                StorageError::damaged(storage.describe(handle.path()), cause).into()
            }
            (None, Some(Copy::Disk(extents))) => extents.scratch.error(cause),
            (None, _) => unreachable!("a file is in a checkpoint or on the disk"),
        }
    }

    /// Reads without a trip to another thread, if the file is on this machine.
    fn read_here(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        if range.start > range.end || range.end > self.size_bytes {
            return Err(self.damaged("its index is impossible"));
        }
        Ok(match (self.copy.get(), &self.path) {
            (Some(Copy::Memory(bytes)), _) => {
                Some(bytes.slice(range.start as usize..range.end as usize))
            }
            (Some(Copy::Disk(extents)), _) => Some(extents.read(range)?.into()),
            // After a failure, storage tries the same and puts it into words.
            (None, Some(path)) => self.read_in_place(path, range).ok().map(Bytes::from),
            (None, None) => None,
        })
    }

    fn read_in_place(&self, path: &PathBuf, range: Range<u64>) -> std::io::Result<Vec<u8>> {
        let read = |file: &File| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(range.start, &mut bytes).map(|()| bytes)
        };
        if let Some(file) = self.open.get() {
            return read(file);
        }
        let file = File::open(path)?;
        // Only the size in the description has bounded the range, and that may be wrong too.
        if file.metadata()?.len() < self.size_bytes {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        }
        let bytes = read(&file)?;
        if OPEN_FILES.load(Relaxed) < MOST_OPEN_FILES && self.open.set(file).is_ok() {
            OPEN_FILES.fetch_add(1, Relaxed);
        }
        Ok(bytes)
    }

    /// Bytes that have yet to be [checked](Self::check).
    pub(crate) async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        match (self.read_here(range.clone())?, &self.saved) {
            (Some(bytes), _) => Ok(bytes),
            (None, Some((storage, handle))) => Ok(storage.get_range(handle.path(), range).await?),
            (None, None) => unreachable!("a file is in a checkpoint or on the disk"),
        }
    }

    /// The payload of `block`, given the bytes that it takes up.
    pub(crate) fn check(&self, block: Block, stored: &Bytes) -> Result<Bytes> {
        block.decode("", stored).map_err(|error| {
            let cause = match error {
                StorageError::Damaged { cause, .. } => cause,
                other => other.to_string(),
            };
            match self.copy.get() {
                // The copy was whole when it was made.
                Some(Copy::Disk(extents)) => extents.scratch.error(cause),
                _ => self.damaged(cause),
            }
        })
    }

    /// The checked payload of `block`.
    pub(crate) async fn payload(&self, block: Block) -> Result<Bytes> {
        self.check(block, &self.read(block.range()).await?)
    }
}

impl Drop for StateFile {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(usize::from(self.open.get().is_some()), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use holdpoint_storage::FileStorage;

    use super::*;

    #[test]
    fn a_size_that_a_file_does_not_have_is_not_allocated() {
        let folder = Arc::new(FileStorage::new(env!("CARGO_MANIFEST_DIR")).unwrap());
        let file = StateFile::saved(folder, FileHandle::new("Cargo.toml", 1 << 60));
        let error = futures::executor::block_on(file.read(0..1 << 60)).unwrap_err();
        assert!(matches!(error, Error::Storage(StorageError::Damaged { .. })), "{error}");
    }
}
