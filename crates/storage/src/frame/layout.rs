//! ```text
//! header   "HLDP", framing version: u16, kind: 4 bytes, version: u16, checksum: u32
//! block    length: u32, payload, checksum: u32
//! trailer  0xFFFFFFFF, offset of the last block or 0: u64, checksum: u32
//! ```
//! Numbers are little-endian. A checksum covers the offset of its piece in the file, as a u64, and
//! then the piece's other bytes, so a whole block in the wrong place fails too.

use std::ops::Range;

use bytes::Bytes;
use crc32fast::Hasher;

use super::Format;
use crate::StorageError;

const MAGIC: &[u8; 4] = b"HLDP";
const FRAMING_VERSION: u16 = 1;
pub(super) const HEADER_BYTES: usize = 16;
pub(super) const TRAILER_BYTES: usize = 16;
pub(super) const TRAILER_MARK: u32 = u32::MAX;
pub(super) const BLOCK_OVERHEAD_BYTES: usize = 8;

pub(super) fn hasher_at(offset: u64) -> Hasher {
    let mut hasher = Hasher::new();
    hasher.update(&offset.to_le_bytes());
    hasher
}

fn checksum(offset: u64, bytes: &[u8]) -> [u8; 4] {
    let mut hasher = hasher_at(offset);
    hasher.update(bytes);
    hasher.finalize().to_le_bytes()
}

pub(super) fn mismatch(file: &str, offset: u64) -> StorageError {
    StorageError::damaged(file, format_args!("the checksum of the bytes at {offset} is wrong"))
}

pub(super) fn cut_short(file: &str) -> StorageError {
    StorageError::damaged(file, "it is cut short, or a block's length is wrong")
}

/// Checks a piece that ends in its checksum, and returns the rest.
fn checked<'a>(file: &str, offset: u64, piece: &'a [u8]) -> Result<&'a [u8], StorageError> {
    match piece.split_last_chunk() {
        Some((body, sum)) if checksum(offset, body) == *sum => Ok(body),
        _ => Err(mismatch(file, offset)),
    }
}

/// The `N` bytes at `at`, which the caller knows are there.
pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the slice has N bytes")
}

/// Reads the header at the start of `bytes`.
pub(super) fn parse_header(file: &str, bytes: &[u8]) -> Result<Format, StorageError> {
    let header = bytes.get(..HEADER_BYTES).ok_or_else(|| cut_short(file))?;
    if !header.starts_with(MAGIC) {
        return Err(StorageError::damaged(file, "it does not start as holdpoint's files do"));
    }
    let header = checked(file, 0, header)?;
    let found = u16::from_le_bytes(field(header, 4));
    if found > FRAMING_VERSION {
        let file = file.to_owned();
        return Err(StorageError::NewerVersion { file, found, supported: FRAMING_VERSION });
    }
    Ok(Format::new(field(header, 6), u16::from_le_bytes(field(header, 10))))
}

/// Reads the trailer that lies at `offset`, and returns the last block.
pub(super) fn parse_trailer(
    file: &str,
    offset: u64,
    trailer: &[u8],
) -> Result<Option<Block>, StorageError> {
    if trailer.len() != TRAILER_BYTES || field(trailer, 0) != TRAILER_MARK.to_le_bytes() {
        return Err(StorageError::damaged(file, "it does not end with a trailer"));
    }
    let last = u64::from_le_bytes(field(checked(file, offset, trailer)?, 4));
    if last == 0 && offset == HEADER_BYTES as u64 {
        return Ok(None);
    }
    let length = offset.checked_sub(last).and_then(|n| n.checked_sub(BLOCK_OVERHEAD_BYTES as u64));
    match length.and_then(|length| u32::try_from(length).ok()) {
        Some(length) if last >= HEADER_BYTES as u64 => Ok(Some(Block::new(last, length))),
        _ => Err(StorageError::damaged(file, "its trailer points outside the file")),
    }
}

/// Where a block lies in its file. Keep the two numbers in an index to read the block alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    offset: u64,
    payload_bytes: u32,
}

impl Block {
    /// The largest payload of one block: 1 GiB.
    pub const MAX_PAYLOAD_BYTES: usize = 1 << 30;

    /// The block at `offset` with a payload of that size.
    pub const fn new(offset: u64, payload_bytes: u32) -> Self {
        Self { offset, payload_bytes }
    }

    /// Where it starts in the file.
    pub const fn offset(self) -> u64 {
        self.offset
    }

    /// The size of its payload.
    pub const fn payload_bytes(self) -> u32 {
        self.payload_bytes
    }

    /// The bytes that it takes up in the file. The next block starts at the end.
    pub const fn range(self) -> Range<u64> {
        let length = self.payload_bytes as u64 + BLOCK_OVERHEAD_BYTES as u64;
        self.offset..self.offset.saturating_add(length)
    }

    /// Checks the bytes that were read from [`range`](Self::range), and returns the payload.
    ///
    /// # Errors
    /// [`StorageError::Damaged`], naming `file`.
    pub fn decode(self, file: &str, stored: &Bytes) -> Result<Bytes, StorageError> {
        match checked(file, self.offset, stored)?.split_first_chunk() {
            Some((length, payload))
                if *length == self.payload_bytes.to_le_bytes()
                    && payload.len() == self.payload_bytes as usize =>
            {
                Ok(stored.slice(4..stored.len() - 4))
            }
            _ => Err(cut_short(file)),
        }
    }
}

/// Builds a file of blocks in memory. [`BlockWriter`](crate::BlockWriter) streams one to storage.
#[derive(Debug)]
pub struct BlockEncoder {
    buffer: Vec<u8>,
    taken_bytes: u64,
    last_offset: u64,
}

impl BlockEncoder {
    /// Starts a file.
    pub fn new(format: Format) -> Self {
        Self::with_capacity(format, 0, 0)
    }

    /// Starts a file with room for `blocks` whose payloads add up to `payload_bytes`.
    pub fn with_capacity(format: Format, blocks: usize, payload_bytes: usize) -> Self {
        let framing_bytes = HEADER_BYTES + blocks * BLOCK_OVERHEAD_BYTES + TRAILER_BYTES;
        let buffer = Vec::with_capacity(framing_bytes + payload_bytes);
        let mut encoder = Self { buffer, taken_bytes: 0, last_offset: 0 };
        let (framing, version) = (FRAMING_VERSION.to_le_bytes(), format.version().to_le_bytes());
        encoder.piece(&[MAGIC, &framing, &format.kind(), &version]);
        encoder
    }

    /// Appends a block.
    ///
    /// # Panics
    /// If the payload is over [`Block::MAX_PAYLOAD_BYTES`].
    pub fn push(&mut self, payload: &[u8]) -> Block {
        assert!(payload.len() <= Block::MAX_PAYLOAD_BYTES, "a block holds at most 1 GiB");
        let block = Block::new(self.size_bytes(), payload.len() as u32);
        self.buffer.reserve(payload.len() + BLOCK_OVERHEAD_BYTES + TRAILER_BYTES);
        self.piece(&[&block.payload_bytes.to_le_bytes(), payload]);
        self.last_offset = block.offset;
        block
    }

    /// The size of the file so far.
    pub fn size_bytes(&self) -> u64 {
        self.taken_bytes + self.buffer.len() as u64
    }

    /// Ends the file, and returns its bytes.
    pub fn finish(mut self) -> Bytes {
        self.piece(&[&TRAILER_MARK.to_le_bytes(), &self.last_offset.to_le_bytes()]);
        self.buffer.into()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Hands over the bytes so far, which `finish` then leaves out.
    pub(super) fn take(&mut self) -> Bytes {
        self.taken_bytes = self.size_bytes();
        std::mem::take(&mut self.buffer).into()
    }

    fn piece(&mut self, fields: &[&[u8]]) {
        let (offset, start) = (self.size_bytes(), self.buffer.len());
        fields.iter().for_each(|field| self.buffer.extend_from_slice(field));
        let sum = checksum(offset, &self.buffer[start..]);
        self.buffer.extend_from_slice(&sum);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_sized_ahead_never_grows() {
        let mut encoder = BlockEncoder::with_capacity(Format::new(*b"TEST", 1), 3, 3000);
        let capacity = encoder.buffer.capacity();
        (0..3).for_each(|_| _ = encoder.push(&[7; 1000]));
        assert_eq!((encoder.buffer.capacity(), encoder.finish().len()), (capacity, capacity));
    }
}
