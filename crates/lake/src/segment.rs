//! A segment: a block for each file that has rows in it, and last an index of those blocks.

use std::sync::Arc;

use holdpoint_core::FileHandle;
use holdpoint_storage::{Block, BlockEncoder, BlockReader, Bytes, Format, Storage, StorageError};

const SEGMENT: Format = Format::new(*b"ROWS", 1);
/// A file's number, and its block's offset and length.
const ENTRY_BYTES: usize = 8 + 8 + 4;

/// `pieces` are the rows of each file, by its number.
pub(crate) fn encode(pieces: &[(u64, Vec<u8>)]) -> Bytes {
    let payload_bytes = pieces.iter().map(|(_, rows)| rows.len() + ENTRY_BYTES).sum();
    let (mut encoder, mut index) =
        (BlockEncoder::with_capacity(SEGMENT, pieces.len() + 1, payload_bytes), Vec::new());
    for (number, rows) in pieces {
        let block = encoder.push(rows);
        index.extend([number.to_le_bytes(), block.offset().to_le_bytes()].as_flattened());
        index.extend(block.payload_bytes().to_le_bytes());
    }
    encoder.push(&index);
    encoder.finish()
}

/// The pieces of the files to whose numbers `wanted` gives a place, with that place.
pub(crate) async fn read(
    storage: Arc<dyn Storage>,
    file: FileHandle,
    wanted: impl Fn(u64) -> Option<usize>,
) -> Result<Vec<(usize, Bytes)>, StorageError> {
    let reader = BlockReader::open(storage, file, SEGMENT).await?;
    let last = reader
        .last_block()
        .ok_or_else(|| StorageError::damaged(reader.name(), "it has no index"))?;
    let index = reader.read(last).await?;
    let entry = |entry: &[u8]| {
        let ((number, rest), length) = (entry.split_first_chunk()?, entry.last_chunk()?);
        let block =
            Block::new(u64::from_le_bytes(*rest.first_chunk()?), u32::from_le_bytes(*length));
        Some((wanted(u64::from_le_bytes(*number))?, block))
    };
    let (places, blocks): (Vec<_>, Vec<_>) =
        index.chunks_exact(ENTRY_BYTES).filter_map(entry).unzip();
    Ok(places.into_iter().zip(reader.read_many(&blocks).await?).collect())
}
