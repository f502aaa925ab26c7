//! Reads one worker's part of a checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use holdpoint_codec::Span;
use holdpoint_core::{FileHandle, StatePart};
use holdpoint_storage::{Bytes, Storage, StorageError};

use super::block::OpenBlock;
use super::file::{StateFile, read_payloads};
use super::layout::{BlockInfo, KeyedSection, StateSection};
use crate::section::RawSection;
use crate::sizes::Sizes;

type Result<T> = std::result::Result<T, StorageError>;

const READS_AHEAD: usize = 4;
const INDEXES_AT_ONCE: usize = 16;

/// One worker's part of a checkpoint, as far as it lies in some span.
#[derive(Debug)]
pub(crate) struct Part {
    storage: Arc<dyn Storage>,
    section: KeyedSection,
    /// Only the blocks that count in that span.
    files: Vec<StateFile>,
    sizes: Sizes,
}

/// Blocks of one file, as they were read.
#[derive(Debug)]
pub(crate) struct Fetched {
    file: String,
    within: Span,
    blocks: Vec<(BlockInfo, Bytes)>,
}

impl Part {
    /// Reads the indexes of the files that reach into `within`.
    pub(crate) async fn open(
        storage: &Arc<dyn Storage>,
        raw: &RawSection,
        part: &StatePart,
        within: Span,
        sizes: Sizes,
    ) -> Result<Self> {
        let section: KeyedSection = raw.decode()?;
        let has_span = Span::ALL.covers(section.span) && !section.span.is_empty();
        let has_floors = section.states.iter().all(|state| state.floors.is_ordered());
        if !has_span || !has_floors || repeats_itself(&section, part) {
            return Err(raw.impossible());
        }
        let span = section.span.intersection(within);
        let mut opening = Vec::new();
        for &(index, start, end) in &section.files {
            let missing =
                || StorageError::damaged(&raw.name, "it refers to a file that it does not name");
            let file = part.shared.get(index as usize).ok_or_else(missing)?;
            let span = Span { start, end }.intersection(span);
            if !span.is_empty() {
                opening.push(StateFile::open(storage.clone(), file.clone(), span).boxed());
            }
        }
        let files: BoxStream<'_, _> = stream::iter(opening).buffered(INDEXES_AT_ONCE).boxed();
        let mut files: Vec<StateFile> = files.try_collect().await?;
        let mut saved = Self { storage: storage.clone(), section, files: Vec::new(), sizes };
        for file in &mut files {
            file.blocks.retain(|block| !saved.live(block, file.span).is_empty());
        }
        saved.files = files;
        Ok(saved)
    }

    pub(crate) fn states(&self) -> &[StateSection] {
        &self.section.states
    }

    pub(crate) fn whole_span(&self) -> Span {
        self.section.span
    }

    fn state(&self, name: &str) -> Option<&StateSection> {
        self.states().iter().find(|state| *state.name == *name)
    }

    fn live(&self, block: &BlockInfo, within: Span) -> Vec<Span> {
        let floors = self.state(&block.state).map(|state| &state.floors);
        let mut live: Vec<Span> = Vec::new();
        for piece in floors
            .into_iter()
            .flat_map(|floors| floors.live(block.span.intersection(within), block.sequence))
        {
            match live.last_mut() {
                Some(last) if last.end == piece.start => last.end = piece.end,
                _ => live.push(piece),
            }
        }
        live
    }

    /// As much of the start of `span` as can have a state's records merged in memory.
    pub(crate) fn window(&self, state: &str, span: Span) -> Span {
        let blocks =
            self.files.iter().flat_map(|file| &file.blocks).filter(|block| *block.state == *state);
        let stored_bytes: u64 = blocks.map(|block| u64::from(block.place.payload_bytes())).sum();
        let live_bytes = self.state(state).map_or(0, |state| state.live_bytes);
        let bytes = live_bytes.clamp(stored_bytes, stored_bytes.saturating_mul(255));
        let length = self.section.span.len().div_ceil(bytes / self.sizes.read_bytes + 1);
        Span { end: (span.start + length).min(span.end), ..span }
    }

    /// Reads, oldest first and a few requests ahead, the blocks of one state in `within`.
    pub(crate) fn fetch(&self, within: Span, state: &str) -> BoxStream<'static, Result<Fetched>> {
        let mut reads: Vec<BoxFuture<'static, _>> = Vec::new();
        for file in &self.files {
            let within = file.span.intersection(within);
            let is_needed =
                |block: &&BlockInfo| *block.state == *state && !self.live(block, within).is_empty();
            let blocks: Vec<_> = file.blocks.iter().filter(is_needed).cloned().collect();
            let window = |block: &BlockInfo| block.place.offset() / self.sizes.read_bytes;
            for blocks in blocks.chunk_by(|a, b| window(a) == window(b)) {
                let (storage, file, blocks) =
                    (self.storage.clone(), file.handle.clone(), blocks.to_vec());
                reads.push(Box::pin(async move {
                    let payloads = read_payloads(&*storage, &file, &blocks).await?;
                    let blocks = blocks.into_iter().zip(payloads).collect();
                    Ok(Fetched { file: storage.describe(file.path()), within, blocks })
                }));
            }
        }
        stream::iter(reads).buffered(READS_AHEAD).boxed()
    }

    /// Decompresses what [`fetch`](Self::fetch) gave, one block at a time.
    pub(crate) fn unpack<'a>(
        &'a self,
        fetched: &'a Fetched,
    ) -> impl Iterator<Item = Result<OpenBlock<'a>>> {
        fetched.blocks.iter().map(|(block, payload)| {
            OpenBlock::new(&fetched.file, payload, self.live(block, fetched.within))
        })
    }
}

/// Whether a state, or a position of a file, comes twice. Its patches would be applied twice.
fn repeats_itself(section: &KeyedSection, part: &StatePart) -> bool {
    let mut names = BTreeSet::new();
    let path = |index: u32| part.shared.get(index as usize).map(FileHandle::path);
    let pieces = section.files.iter().filter(|(_, start, end)| start < end);
    let mut pieces: Vec<_> = pieces.map(|&(index, start, end)| (path(index), start, end)).collect();
    pieces.sort_unstable();
    !section.states.iter().all(|state| names.insert(&state.name))
        || !pieces.is_sorted_by(|a, b| a.0 != b.0 || a.2 <= b.1)
}
