use std::fmt;

use bytes::Bytes;
use holdpoint_core::FileHandle;

use super::layout::{self, HEADER_BYTES, TRAILER_BYTES};
use super::{Block, BlockEncoder};
use crate::{Storage, StorageError};

/// What a file holds: a kind of four letters, and the version of that kind's encoding.
///
/// A format writes its own version, and reads that and all lower ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    kind: [u8; 4],
    version: u16,
}

/// The checked content of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decoded {
    /// The version in which it was written.
    pub version: u16,
    /// The payloads of all its blocks, joined.
    pub payload: Bytes,
}

impl Format {
    /// A section of a state part that is too large to be inline. The payload is its bytes.
    pub const SECTION: Self = Self::new(*b"SECT", 1);

    /// A format.
    pub const fn new(kind: [u8; 4], version: u16) -> Self {
        Self { kind, version }
    }

    /// The kind.
    pub const fn kind(self) -> [u8; 4] {
        self.kind
    }

    /// The version.
    pub const fn version(self) -> u16 {
        self.version
    }

    /// A whole file that holds `payload`.
    pub fn encode(self, payload: &[u8]) -> Bytes {
        let mut encoder = BlockEncoder::with_capacity(self, 1, payload.len());
        for piece in payload.chunks(Block::MAX_PAYLOAD_BYTES) {
            encoder.push(piece);
        }
        encoder.finish()
    }

    /// Checks every byte of a whole file. `file` is its name, for errors.
    ///
    /// # Errors
    /// [`StorageError::Damaged`], also for a file of another kind, or
    /// [`StorageError::NewerVersion`].
    pub fn decode(self, file: &str, bytes: &Bytes) -> Result<Decoded, StorageError> {
        let version = self.accept(file, bytes)?;
        let end = bytes.len().saturating_sub(TRAILER_BYTES).max(HEADER_BYTES);
        let last = layout::parse_trailer(file, end as u64, &bytes[end..])?;
        let (mut at, mut seen, mut payloads) = (HEADER_BYTES, None, Vec::new());
        while at < end {
            let block = Block::new(at as u64, u32::from_le_bytes(layout::field(bytes, at)));
            if block.range().end > end as u64 {
                return Err(layout::cut_short(file));
            }
            let next = block.range().end as usize;
            payloads.push(block.decode(file, &bytes.slice(at..next))?);
            (at, seen) = (next, Some(block));
        }
        if seen != last {
            return Err(layout::cut_short(file));
        }
        let payload = match <[Bytes; 1]>::try_from(payloads) {
            Ok([only]) => only,
            Err(payloads) => payloads.concat().into(),
        };
        Ok(Decoded { version, payload })
    }

    /// Encodes `payload` and puts it at `path`.
    ///
    /// # Errors
    /// Those of [`Storage::put`].
    pub async fn write(
        self,
        storage: &dyn Storage,
        path: &str,
        payload: &[u8],
    ) -> Result<FileHandle, StorageError> {
        let bytes = self.encode(payload);
        let handle = FileHandle::new(path, bytes.len() as u64);
        storage.put(path, bytes).await.map(|()| handle)
    }

    /// Gets the file at `path` and decodes it.
    ///
    /// # Errors
    /// Those of [`Storage::get`] and of [`decode`](Self::decode).
    pub async fn read(self, storage: &dyn Storage, path: &str) -> Result<Decoded, StorageError> {
        let bytes = storage.get(path).await?;
        self.decode(&storage.describe(path), &bytes)
    }

    /// Checks that `bytes` start with a header that this format reads, and returns its version.
    pub(super) fn accept(self, file: &str, bytes: &[u8]) -> Result<u16, StorageError> {
        let found = layout::parse_header(file, bytes)?;
        if found.kind != self.kind {
            return Err(StorageError::damaged(file, format_args!("it holds {found}, not {self}")));
        }
        if found.version > self.version {
            let (file, found) = (file.to_owned(), found.version);
            return Err(StorageError::NewerVersion { file, found, supported: self.version });
        }
        Ok(found.version)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} version {}", self.kind.escape_ascii(), self.version)
    }
}
