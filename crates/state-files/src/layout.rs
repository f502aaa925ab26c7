//! The section that describes one worker's state, and the index of a file.

use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_storage::{Block, Format, StorageError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::floors::Floors;
use crate::kind::StateKind;

pub(crate) const FILE_FORMAT: Format = Format::new(*b"KEYS", 1);
pub(crate) const SECTION_VERSION: u16 = 1;
/// The part's kind, and the name of its section.
pub(crate) const KEYED: &str = "keyed";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct KeyedSection {
    pub(crate) version: u16,
    pub(crate) span: Span,
    pub(crate) sequence: u64,
    pub(crate) states: Vec<StateSection>,
    /// Oldest first: an index among the part's shared files, and where that file counts.
    pub(crate) files: Vec<(u32, u64, u64)>,
}

/// What a checkpoint says of one state on one worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct StateSection {
    /// The state's name.
    pub name: Arc<str>,
    /// What it holds for each key.
    pub kind: StateKind,
    /// The version of its type.
    pub version: u32,
    pub(crate) keys: u64,
    pub(crate) live_bytes: u64,
    #[serde(rename = "debt")]
    pub(crate) rewrite_due: f64,
    pub(crate) floors: Floors,
}

/// What a file's index says of one block.
#[derive(Clone, Debug)]
pub(crate) struct BlockInfo {
    pub(crate) state: Arc<str>,
    pub(crate) sequence: u64,
    pub(crate) span: Span,
    pub(crate) place: Block,
}

#[derive(Serialize, Deserialize)]
struct Index {
    states: Vec<Arc<str>>,
    /// State, sequence, start, end, offset and length.
    blocks: Vec<(usize, u64, u64, u64, u64, u32)>,
}

pub(crate) fn to_cbor(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("plain data can be written to memory");
    bytes
}

pub(crate) fn from_cbor<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, StorageError> {
    ciborium::from_reader(bytes).map_err(|error| StorageError::damaged(file, error))
}

pub(crate) fn encode_index(blocks: &[BlockInfo]) -> Vec<u8> {
    let mut states: Vec<_> = blocks.iter().map(|block| block.state.clone()).collect();
    states.sort_unstable();
    states.dedup();
    let row = |BlockInfo { state, sequence, span, place }: &BlockInfo| {
        let state = states.partition_point(|name| name < state);
        (state, *sequence, span.start, span.end, place.offset(), place.payload_bytes())
    };
    to_cbor(&Index { blocks: blocks.iter().map(row).collect(), states })
}

pub(crate) fn decode_index(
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
