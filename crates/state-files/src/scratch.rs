//! Room on a local disk. All of it lies in one file, so any amount of state takes one descriptor.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use positioned_io::{RandomAccessFile, ReadAt, WriteAt};

use crate::error::{Error, Result};

const EXTENT_BYTES: u64 = 256 << 10;

/// A file that is handed out in extents of one size. It is never synced, and never read after a crash.
#[derive(Debug)]
pub struct Scratch {
    file: RandomAccessFile,
    folder: PathBuf,
    /// The extents that were given back, and how many there are in all.
    extents: Mutex<(Vec<u64>, u64)>,
}

impl Scratch {
    /// Uses an empty `file`, which lies in `folder`.
    pub fn new(file: File, folder: PathBuf) -> std::io::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            file: RandomAccessFile::try_new(file)?,
            folder,
            extents: Mutex::default(),
        }))
    }

    #[cold]
    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::Disk { folder: self.folder.clone(), cause: cause.to_string() }
    }

    fn take_extent(&self) -> u64 {
        let (free, count) = &mut *self.extents.lock();
        free.pop().unwrap_or_else(|| std::mem::replace(count, *count + 1))
    }
}

/// Bytes in a [`Scratch`]. Dropping them frees their room.
#[derive(Debug)]
pub(crate) struct Extents {
    pub(crate) scratch: Arc<Scratch>,
    extents: Vec<u64>,
    bytes: u64,
}

impl Extents {
    pub(crate) fn new(scratch: Arc<Scratch>) -> Self {
        Self { scratch, extents: Vec::new(), bytes: 0 }
    }

    /// Where the byte at `offset` is in the file, and how many of `wanted` lie there in a row.
    fn place(&self, offset: u64, wanted: usize) -> (u64, usize) {
        let (extent, within) =
            (self.extents[(offset / EXTENT_BYTES) as usize], offset % EXTENT_BYTES);
        (extent * EXTENT_BYTES + within, wanted.min((EXTENT_BYTES - within) as usize))
    }

    pub(crate) fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.bytes.is_multiple_of(EXTENT_BYTES) {
                self.extents.push(self.scratch.take_extent());
            }
            let (at, count) = self.place(self.bytes, bytes.len());
            let written = (&self.scratch.file).write_all_at(at, &bytes[..count]);
            written.map_err(|error| self.scratch.error(error))?;
            (bytes, self.bytes) = (&bytes[count..], self.bytes + count as u64);
        }
        Ok(())
    }

    /// `range` must have been written.
    pub(crate) fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let (mut bytes, mut done) = (vec![0; (range.end - range.start) as usize], 0);
        while done < bytes.len() {
            let (at, count) = self.place(range.start + done as u64, bytes.len() - done);
            let read = self.scratch.file.read_exact_at(at, &mut bytes[done..done + count]);
            read.map_err(|error| self.scratch.error(error))?;
            done += count;
        }
        Ok(bytes)
    }
}

impl Drop for Extents {
    fn drop(&mut self) {
        self.scratch.extents.lock().0.extend(self.extents.drain(..).rev());
    }
}
