//! The section that describes one worker's state, and the index of a file.

use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_storage::{Block, Format, StorageError};
use serde::Deserialize;

use super::floors::Floors;
use crate::kind::StateKind;

pub(crate) const FILE_FORMAT: Format = Format::new(*b"KEYS", 1);

#[derive(Debug, Deserialize)]
pub(crate) struct KeyedSection {
    pub(crate) span: Span,
    pub(crate) states: Vec<StateSection>,
    /// Oldest first: an index among the part's shared files, and where that file counts.
    pub(crate) files: Vec<(u32, u64, u64)>,
}

/// What a checkpoint says of one state on one worker.
#[derive(Debug, Deserialize)]
pub(crate) struct StateSection {
    pub(crate) name: Arc<str>,
    pub(crate) kind: StateKind,
    pub(crate) version: u32,
    pub(crate) live_bytes: u64,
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

#[derive(Deserialize)]
struct Index {
    states: Vec<Arc<str>>,
    /// State, sequence, start, end, offset and length.
    blocks: Vec<(usize, u64, u64, u64, u64, u32)>,
}

pub(crate) fn decode_index(
    file: &str,
    size_bytes: u64,
    bytes: &[u8],
) -> Result<Vec<BlockInfo>, StorageError> {
    let Index { states, blocks } =
        ciborium::from_reader(bytes).map_err(|error| StorageError::damaged(file, error))?;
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
