use bytes::{Buf, Bytes};
use holdpoint_core::FileHandle;

use super::layout::{self, HEADER_BYTES, TRAILER_BYTES};
use super::{Block, Format, PIECE_BYTES};
use crate::{Storage, StorageError, Upload};

/// Checks every byte of a file of any kind, 8 MiB at a time, and returns its format.
///
/// # Errors
/// Those of [`Storage::get_range`]; [`StorageError::Damaged`] if a checksum or the size is wrong.
pub async fn verify(storage: &dyn Storage, file: &FileHandle) -> Result<Format, StorageError> {
    let size = storage.size(file.path()).await?;
    if size != file.size_bytes() {
        let cause = format!("it has {size} bytes, not {}", file.size_bytes());
        return Err(StorageError::damaged(storage.describe(file.path()), cause));
    }
    Scan::new(storage, file).run().await
}

/// Checks every byte of a file, and shows `see` each piece of `piece_bytes` before it is checked.
#[doc(hidden)]
pub async fn verify_in_pieces(
    storage: &dyn Storage,
    file: &FileHandle,
    piece_bytes: usize,
    see: &mut (dyn FnMut(&[u8]) + Send),
) -> Result<Format, StorageError> {
    Scan { piece_bytes, see: Some(see), ..Scan::new(storage, file) }.run().await
}

/// Copies a file of any kind to `path` in `to`, 8 MiB at a time. A damaged file is not copied.
///
/// # Errors
/// Those of [`verify`] and of [`Storage::put`].
pub async fn copy(
    from: &dyn Storage,
    file: &FileHandle,
    to: &dyn Storage,
    path: &str,
) -> Result<FileHandle, StorageError> {
    let mut scan = Scan::new(from, file);
    if file.size_bytes() > PIECE_BYTES as u64 {
        scan.copy = Some(to.upload(path).await?);
    }
    scan.run().await?;
    match scan.copy {
        Some(upload) => upload.finish().await?,
        None => to.put(path, scan.piece).await?,
    }
    Ok(FileHandle::new(path, file.size_bytes()))
}

struct Scan<'a> {
    storage: &'a dyn Storage,
    file: &'a FileHandle,
    name: String,
    fetched_bytes: u64,
    /// The piece that was fetched last, and what is left of it to check.
    piece: Bytes,
    unread: Bytes,
    piece_bytes: usize,
    copy: Option<Box<dyn Upload>>,
    see: Option<See<'a>>,
}

type See<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

impl<'a> Scan<'a> {
    fn new(storage: &'a dyn Storage, file: &'a FileHandle) -> Self {
        let (name, piece, unread) = (storage.describe(file.path()), Bytes::new(), Bytes::new());
        let (piece_bytes, copy, see) = (PIECE_BYTES, None, None);
        Self { storage, file, name, fetched_bytes: 0, piece, unread, piece_bytes, copy, see }
    }

    async fn run(&mut self) -> Result<Format, StorageError> {
        let header = self.take::<HEADER_BYTES>().await?;
        let format = layout::parse_header(&self.name, &header)?;
        let end = self.file.size_bytes().saturating_sub(TRAILER_BYTES as u64);
        let (mut at, mut seen) = (HEADER_BYTES as u64, None);
        while at < end {
            let length = self.take().await?;
            let block = Block::new(at, u32::from_le_bytes(length));
            if block.range().end > end {
                return Err(layout::cut_short(&self.name));
            }
            let mut hasher = layout::hasher_at(at);
            hasher.update(&length);
            self.feed(block.payload_bytes() as usize, |bytes| hasher.update(bytes)).await?;
            if self.take().await? != hasher.finalize().to_le_bytes() {
                return Err(layout::mismatch(&self.name, at));
            }
            (at, seen) = (block.range().end, Some(block));
        }
        let trailer = self.take::<TRAILER_BYTES>().await?;
        if layout::parse_trailer(&self.name, end, &trailer)? != seen {
            return Err(layout::cut_short(&self.name));
        }
        Ok(format)
    }

    async fn take<const N: usize>(&mut self) -> Result<[u8; N], StorageError> {
        let (mut taken, mut filled) = ([0; N], 0);
        self.feed(N, |bytes| {
            taken[filled..filled + bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        })
        .await?;
        Ok(taken)
    }

    async fn feed(
        &mut self,
        mut count: usize,
        mut consume: impl FnMut(&[u8]),
    ) -> Result<(), StorageError> {
        while count > 0 {
            if self.unread.is_empty() {
                self.fetch().await?;
            }
            let step = count.min(self.unread.len());
            consume(&self.unread[..step]);
            self.unread.advance(step);
            count -= step;
        }
        Ok(())
    }

    async fn fetch(&mut self) -> Result<(), StorageError> {
        let end = self.file.size_bytes().min(self.fetched_bytes + self.piece_bytes as u64);
        if end == self.fetched_bytes {
            return Err(layout::cut_short(&self.name));
        }
        self.piece = self.storage.get_range(self.file.path(), self.fetched_bytes..end).await?;
        (self.unread, self.fetched_bytes) = (self.piece.clone(), end);
        self.see.iter_mut().for_each(|see| see(&self.piece));
        match &mut self.copy {
            Some(upload) => upload.write(self.piece.clone()).await,
            None => Ok(()),
        }
    }
}
