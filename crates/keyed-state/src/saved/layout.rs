//! The stored forms. `docs/format.md` specifies them.

use std::sync::Arc;

use holdpoint_storage::{Block, Bytes, Format, StorageError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::RawBlock;
use super::floors::Floors;
use crate::StateKind;
use crate::span::Span;
use holdpoint_codec::Dictionary;

pub(super) const FILE_FORMAT: Format = Format::new(*b"KEYS", 1);
pub(super) const SECTION_VERSION: u16 = 1;
/// The part's kind, and the name of its section.
pub(super) const KEYED: &str = "keyed";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct KeyedSection {
    pub(super) version: u16,
    pub(super) span: Span,
    pub(super) sequence: u64,
    pub(super) states: Vec<StateSection>,
    /// Oldest first: an index among the part's shared files, and where that file counts.
    pub(super) files: Vec<(u32, u64, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StateSection {
    pub(crate) name: Arc<str>,
    pub(crate) kind: StateKind,
    pub(crate) version: u32,
    pub(super) keys: u64,
    pub(super) live_bytes: u64,
    pub(super) debt: f64,
    pub(super) floors: Floors,
}

/// What a file's index says of one block.
#[derive(Clone, Debug)]
pub(crate) struct BlockInfo {
    pub(super) state: Arc<str>,
    pub(super) sequence: u64,
    pub(super) span: Span,
    pub(super) place: Block,
}

#[derive(Serialize, Deserialize)]
struct Index {
    states: Vec<Arc<str>>,
    /// State, sequence, start, end, offset and length.
    blocks: Vec<(usize, u64, u64, u64, u64, u32)>,
}

pub(super) fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("plain data can be written to memory");
    bytes
}

pub(super) fn from_cbor<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, StorageError> {
    ciborium::from_reader(bytes).map_err(|error| StorageError::damaged(file, error))
}

pub(super) fn encode_index(blocks: &[BlockInfo]) -> Vec<u8> {
    let mut states: Vec<_> = blocks.iter().map(|block| block.state.clone()).collect();
    states.sort_unstable();
    states.dedup();
    let row = |BlockInfo { state, sequence, span, place }: &BlockInfo| {
        let state = states.partition_point(|name| name < state);
        (state, *sequence, span.start, span.end, place.offset(), place.payload_bytes())
    };
    to_cbor(&Index { blocks: blocks.iter().map(row).collect(), states })
}

pub(super) fn decode_index(
    file: &str,
    size_bytes: u64,
    bytes: &[u8],
) -> Result<Vec<BlockInfo>, StorageError> {
    let Index { states, blocks } = from_cbor(file, bytes)?;
    let mut free_from = 0;
    let info = |(state, sequence, start, end, offset, length): (usize, _, _, _, _, _)| {
        let (span, place) = (Span { start, end }, Block::new(offset, length));
        let fits = (free_from..size_bytes).contains(&offset) && place.range().end <= size_bytes;
        let state = states.get(state).filter(|_| fits && Span::ALL.covers(span));
        let state = state.ok_or_else(|| StorageError::damaged(file, "its index is impossible"))?;
        free_from = place.range().end;
        Ok(BlockInfo { state: state.clone(), sequence, span, place })
    };
    blocks.into_iter().map(info).collect()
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
pub(super) struct Packer {
    /// The state whose last block hardly shrank, and how many more of its blocks stay plain.
    resting: Option<(Arc<str>, u32)>,
}

impl Packer {
    /// The block must be well under 4 GiB.
    pub(super) fn pack(&mut self, block: &RawBlock) -> Vec<u8> {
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
        if let Some((state, left @ 1..)) = &mut self.resting
            && *state == block.state
        {
            *left -= 1;
            return None;
        }
        let compressed = lz4_flex::block::compress(&block.records);
        let pays = compressed.len() <= block.records.len() / 4 * 3;
        if !pays && block.records.len() >= 4096 {
            self.resting = Some((block.state.clone(), 31));
        }
        (pays && block.records.len() <= most_records_bytes(compressed.len())).then_some(compressed)
    }
}

/// The dictionary and the records in a block's payload.
pub(super) fn unpack(file: &str, payload: &Bytes) -> Result<(Dictionary, Bytes), StorageError> {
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
