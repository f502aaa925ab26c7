//! Writes one worker's blocks into files, and keeps track of which files still count.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_storage::{Block, BlockEncoder, Bytes, Storage, StorageError};

use crate::block::{Packer, RawBlock};
use crate::file::{StateFile, read_payloads};
use crate::floors::Floors;
use crate::kind::StateKind;
use crate::layout::{
    BlockInfo, FILE_FORMAT, KEYED, KeyedSection, SECTION_VERSION, StateSection, encode_index,
    to_cbor,
};
use crate::reader::SavedPart;
use crate::sizes::Sizes;

/// A file that holds one part in this many of the chain is never folded.
const FULL_SHARE: u64 = 128;
/// More than a block takes in the index, beside its state's name.
const INDEX_ROW_BYTES: usize = 64;

/// Sums up one state at a barrier.
#[derive(Debug)]
pub struct CapturedState {
    /// The state's name.
    pub name: Arc<str>,
    /// What it holds for each key.
    pub kind: StateKind,
    /// The version of its type.
    pub version: u32,
    /// How many keys it has.
    pub keys: u64,
    /// Where the barrier's blocks hold everything.
    pub rewritten: Span,
    /// The share of the worker's range that later checkpoints have yet to rewrite.
    pub rewrite_due: f64,
    /// About how large its records are, before compression.
    pub live_bytes: u64,
}

/// What a restored state carries on from.
#[derive(Debug)]
pub struct ResumedState {
    /// About how many keys it will have.
    pub keys: u64,
    /// Whether every old worker had the state.
    pub is_complete: bool,
    /// The position that was rewritten longest ago.
    pub stalest_position: u64,
    /// See [`CapturedState::rewrite_due`].
    pub rewrite_due: f64,
    /// See [`CapturedState::live_bytes`].
    pub live_bytes: u64,
}

/// The blocks that still count in the newest few files, which the next file replaces.
#[derive(Debug, Default)]
pub struct Folded {
    files: usize,
    blocks: Vec<(BlockInfo, Bytes)>,
}

/// The files that hold one worker's state, oldest first, and the blocks that will follow them.
///
/// Invariant: nothing changes until a write has succeeded, so an upload may end at any await.
#[derive(Debug)]
pub struct FileChain {
    files: Vec<StateFile>,
    floors: BTreeMap<Arc<str>, Floors>,
    /// Blocks that are in no file yet, with their payloads.
    unwritten: Vec<(BlockInfo, Bytes)>,
    packer: Packer,
    /// What was written since the last part.
    new_bytes: u64,
    sizes: Sizes,
}

fn is_live(floors: &BTreeMap<Arc<str>, Floors>, block: &BlockInfo, within: Span) -> bool {
    let span = block.span.intersection(within);
    floors
        .get(&block.state)
        .is_some_and(|floors| floors.live(span, block.sequence).next().is_some())
}

impl FileChain {
    /// A chain without files.
    pub fn new(sizes: Sizes) -> Self {
        let (floors, packer) = Default::default();
        Self { files: Vec::new(), floors, unwritten: Vec::new(), packer, new_bytes: 0, sizes }
    }

    /// Makes an empty chain go on from `parts`, which tile `span`. It gives, for each of the states
    /// `names`, what they hold of it.
    pub fn resume(
        &mut self,
        parts: &[SavedPart],
        span: Span,
        names: &[&str],
    ) -> Vec<Option<ResumedState>> {
        self.files = parts.iter().flat_map(|part| part.files.iter().cloned()).collect();
        let resume_state = |&name: &&str| {
            let saved: Vec<_> =
                parts.iter().filter_map(|part| Some((part, part.state(name)?))).collect();
            let is_complete = saved.len() == parts.len();
            let (mut floors, mut keys, mut live_bytes, mut rewrite_due) =
                (Floors::default(), 0, 0_u64, 0_f64);
            for (part, state) in saved {
                state.floors.within(part.span).for_each(|(piece, floor)| floors.set(piece, floor));
                let share = part.span.len() as f64 / part.section.span.len() as f64;
                // The count only sizes the table, and must not size it past what the files can hold.
                keys += ((state.keys as f64 * share) as u64).min(part.stored_bytes(name));
                live_bytes = live_bytes.saturating_add((state.live_bytes as f64 * share) as u64);
                rewrite_due = rewrite_due.max(state.rewrite_due);
            }
            let stalest_position = floors.within(span).min_by_key(|&(_, floor)| floor)?.0.start;
            self.floors.insert(name.into(), floors);
            Some(ResumedState { keys, is_complete, stalest_position, rewrite_due, live_bytes })
        };
        names.iter().map(resume_state).collect()
    }

    /// Compresses a block, and keeps it for the next file.
    pub fn add(&mut self, block: RawBlock) {
        let payload = self.packer.pack(&block).into();
        let RawBlock { state, sequence, span, .. } = block;
        self.unwritten
            .push((BlockInfo { state, sequence, span, place: Block::new(0, 0) }, payload));
    }

    /// Takes account of a barrier whose blocks have all been added, and lets go of what it voids.
    pub fn end_barrier(&mut self, sequence: u64, states: &[CapturedState]) {
        self.floors.retain(|name, _| states.iter().any(|state| state.name == *name));
        for state in states {
            self.floors.entry(state.name.clone()).or_default().set(state.rewritten, sequence);
        }
        self.unwritten.retain(|(block, _)| is_live(&self.floors, block, Span::ALL));
        self.files.retain_mut(|file| {
            file.blocks.retain(|block| is_live(&self.floors, block, file.span));
            !file.blocks.is_empty()
        });
    }

    /// The size of the blocks that are in no file yet.
    pub fn unwritten_bytes(&self) -> u64 {
        self.unwritten.iter().map(|(_, payload)| payload.len() as u64).sum()
    }

    fn stored_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.handle.size_bytes()).sum()
    }

    /// Whether the unwritten blocks fill a file.
    ///
    /// A file is kept until all of it is void, so none may be a large part of the whole.
    pub fn has_full_file(&self) -> bool {
        self.unwritten_bytes()
            >= (self.stored_bytes() / 4).clamp(self.sizes.file_bytes.0, self.sizes.file_bytes.1)
    }

    /// How many of the newest files the next should take in. As with the digits of a counter, the
    /// number of small files and the times that a byte is copied both grow as a logarithm.
    fn foldable_files(&self) -> usize {
        let small_bytes = (self.stored_bytes() / FULL_SHARE).min(self.sizes.file_bytes.1 / 2);
        let mut total_bytes = self.unwritten_bytes();
        let folds = |file: &&StateFile| {
            let size_bytes = file.handle.size_bytes();
            let is_small =
                size_bytes < self.sizes.tiny_file_bytes.max(small_bytes.min(2 * total_bytes));
            total_bytes += size_bytes;
            let is_all_ours = file.blocks.iter().all(|block| file.span.covers(block.span));
            is_small && is_all_ours && total_bytes <= self.sizes.file_bytes.1
        };
        self.files.iter().rev().take_while(folds).count()
    }

    /// Reads the small files that the next should take in.
    pub async fn read_foldable(&self, storage: &dyn Storage) -> Result<Folded, StorageError> {
        let (files, mut blocks) = (self.foldable_files(), Vec::new());
        for file in &self.files[self.files.len() - files..] {
            let payloads = read_payloads(storage, &file.handle, &file.blocks).await?;
            blocks.extend(file.blocks.iter().cloned().zip(payloads));
        }
        Ok(Folded { files, blocks })
    }

    /// Writes the folded blocks and all unwritten ones into a file at `path`.
    pub async fn write(
        &mut self,
        storage: &dyn Storage,
        path: String,
        Folded { files, blocks: folded }: Folded,
    ) -> Result<(), StorageError> {
        // Growing the buffer would copy megabytes under an allocator's lock that a worker may need.
        let room = |(block, payload): &(BlockInfo, Bytes)| {
            payload.len() + block.state.len() + INDEX_ROW_BYTES
        };
        let room = folded.iter().chain(&self.unwritten).map(room).sum::<usize>() + INDEX_ROW_BYTES;
        let count = folded.len() + self.unwritten.len() + 1;
        let mut encoder = BlockEncoder::with_capacity(FILE_FORMAT, count, room);
        let placed = |(block, payload): &(BlockInfo, Bytes)| BlockInfo {
            place: encoder.push(payload),
            ..block.clone()
        };
        let blocks: Vec<_> = folded.iter().chain(&self.unwritten).map(placed).collect();
        drop(folded);
        encoder.push(&encode_index(&blocks));
        let bytes = encoder.finish();
        let file = FileHandle::new(path, bytes.len() as u64);
        storage.put(file.path(), bytes).await?;

        self.new_bytes += file.size_bytes();
        self.unwritten.clear();
        self.files.truncate(self.files.len() - files);
        let span = blocks.iter().fold(Span::default(), |span, block| span.hull(block.span));
        self.files.push(StateFile { handle: file, span, blocks });
        Ok(())
    }

    /// Describes the state at the barrier that was last ended, once all is written.
    pub fn describe(
        &mut self,
        part: &mut StatePart,
        span: Span,
        sequence: u64,
        states: Vec<CapturedState>,
    ) {
        assert!(self.unwritten.is_empty(), "a part names only what is durable");
        let mut indexes = BTreeMap::new();
        let entry = |file: &StateFile| {
            let index = *indexes.entry(file.handle.clone()).or_insert_with(|| {
                part.shared.push(file.handle.clone());
                part.shared.len() as u32 - 1
            });
            (index, file.span.start, file.span.end)
        };
        let files = self.files.iter().map(entry).collect();
        part.entries = states.iter().map(|state| state.keys).sum();
        let state =
            |CapturedState { name, kind, version, keys, rewrite_due, live_bytes, .. }| {
                let floors = self.floors[&name].clone();
                StateSection { name, kind, version, keys, live_bytes, rewrite_due, floors }
            };
        let states = states.into_iter().map(state).collect();
        let section = KeyedSection { version: SECTION_VERSION, span, sequence, states, files };
        part.kind = KEYED.to_owned();
        part.sections.insert(KEYED.to_owned(), Section::Inline(to_cbor(&section)));
        part.new_bytes = std::mem::take(&mut self.new_bytes);
    }
}
