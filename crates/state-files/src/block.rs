//! A block of records, and its payload in a file.

use std::sync::Arc;

use holdpoint_codec::{Dictionary, Span};
use holdpoint_storage::{Block, Bytes, StorageError};

/// Records of one state, from one barrier.
#[derive(Debug)]
pub struct RawBlock {
    /// The state's name.
    pub state: Arc<str>,
    /// The barrier's sequence number.
    pub sequence: u64,
    /// Covers the keys of all its records.
    pub span: Span,
    /// The encoded dictionary of the names in the records.
    pub dictionary: Vec<u8>,
    /// In the order in which they apply.
    pub records: Vec<u8>,
}

const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const HEAD_BYTES: usize = 9;

/// The most that so many compressed bytes may stand for, which bounds what a small file can make a
/// reader allocate. Records that would shrink further are stored plain.
fn most_records_bytes(compressed_bytes: usize) -> usize {
    compressed_bytes.saturating_mul(32).clamp(4 << 20, Block::MAX_PAYLOAD_BYTES)
}

/// Makes payloads of blocks.
#[derive(Debug, Default)]
pub(crate) struct Packer {
    /// The state whose last block hardly shrank, and how many more of its blocks stay plain.
    incompressible: Option<(Arc<str>, u32)>,
}

impl Packer {
    /// The block must be well under 4 GiB.
    pub(crate) fn pack(&mut self, block: &RawBlock) -> Vec<u8> {
        let compressed = self.compress(block);
        let body = compressed.as_ref().unwrap_or(&block.records);
        let mut payload = Vec::with_capacity(HEAD_BYTES + block.dictionary.len() + body.len());
        payload.push(if compressed.is_some() { LZ4 } else { PLAIN });
        payload.extend_from_slice(&(block.dictionary.len() as u32).to_le_bytes());
        payload.extend_from_slice(&(block.records.len() as u32).to_le_bytes());
        payload.extend_from_slice(&block.dictionary);
        payload.extend_from_slice(body);
        payload
    }

    /// Compressing costs more than encoding, and small numbers hardly shrink, so it is done only
    /// while it saves a quarter.
    fn compress(&mut self, block: &RawBlock) -> Option<Vec<u8>> {
        if let Some((state, left @ 1..)) = &mut self.incompressible
            && *state == block.state
        {
            *left -= 1;
            return None;
        }
        let compressed = lz4_flex::block::compress(&block.records);
        let is_worth_it = compressed.len() <= block.records.len() / 4 * 3;
        if !is_worth_it && block.records.len() >= 4096 {
            self.incompressible = Some((block.state.clone(), 31));
        }
        (is_worth_it && block.records.len() <= most_records_bytes(compressed.len()))
            .then_some(compressed)
    }
}

/// The dictionary and the records in a block's payload.
pub(crate) fn unpack(file: &str, payload: &Bytes) -> Result<(Dictionary, Bytes), StorageError> {
    let damaged = |cause: &dyn std::fmt::Display| {
        StorageError::damaged(file, format_args!("a block: {cause}"))
    };
    let Some((&[method, a, b, c, d, e, f, g, h], rest)) = payload.split_first_chunk() else {
        return Err(damaged(&"it is cut short"));
    };
    let [dictionary_bytes, records_bytes] =
        [[a, b, c, d], [e, f, g, h]].map(|length| u32::from_le_bytes(length) as usize);
    let (dictionary, body) =
        rest.split_at_checked(dictionary_bytes).ok_or_else(|| damaged(&"it is cut short"))?;
    let records = match method {
        PLAIN => payload.slice(HEAD_BYTES + dictionary_bytes..),
        LZ4 if records_bytes <= most_records_bytes(body.len()) => {
            lz4_flex::block::decompress(body, records_bytes)
                .map_err(|error| damaged(&error))?
                .into()
        }
        _ => return Err(damaged(&"its compression or its size is impossible")),
    };
    if records.len() != records_bytes || records.is_empty() {
        return Err(damaged(&"it is not of the size that it states"));
    }
    Ok((Dictionary::decode(dictionary).map_err(|error| damaged(&error))?, records))
}
