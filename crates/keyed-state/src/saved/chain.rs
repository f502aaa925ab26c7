use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_storage::{Block, BlockEncoder, Bytes, Storage, StorageError};

use super::floors::Floors;
use super::layout::{
    BlockInfo, FILE_FORMAT, KEYED, KeyedSection, Packer, SECTION_VERSION, StateSection,
    encode_index, to_cbor,
};
use super::reader::read_payloads;
use super::{CapturedState, RawBlock};
use crate::span::Span;

/// The least and the most that a file holds before the next is begun.
const FILE_BYTES: (u64, u64) = if cfg!(test) { (256, 1024) } else { (2 << 20, 16 << 20) };
/// A file this small is always folded into the next.
const TINY_FILE_BYTES: u64 = if cfg!(test) { 200 } else { 64 << 10 };
/// A file that holds one part in this many of the chain is never folded.
const FULL_SHARE: u64 = 128;
/// More than a block takes in the index, beside its state's name.
const INDEX_ROW_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Link {
    pub(super) file: FileHandle,
    /// Where the file counts. After a rescale it may also hold other workers' keys.
    pub(super) span: Span,
    pub(super) blocks: Vec<BlockInfo>,
}

/// The files that hold one worker's state, oldest first, and the blocks that will follow them.
///
/// Invariant: nothing changes until a write has succeeded, so an upload may end at any await.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    pub(super) links: Vec<Link>,
    pub(super) floors: BTreeMap<Arc<str>, Floors>,
    /// Blocks that are in no file yet, with their payloads.
    unwritten: Vec<(BlockInfo, Bytes)>,
    packer: Packer,
    /// What was written since the last part.
    new_bytes: u64,
}

fn is_live(floors: &BTreeMap<Arc<str>, Floors>, block: &BlockInfo, within: Span) -> bool {
    let span = block.span.intersection(within);
    floors
        .get(&block.state)
        .is_some_and(|floors| floors.live(span, block.sequence).next().is_some())
}

impl Chain {
    pub(super) fn add(&mut self, block: RawBlock) {
        let payload = self.packer.pack(&block).into();
        let RawBlock { state, sequence, span, .. } = block;
        self.unwritten
            .push((BlockInfo { state, sequence, span, place: Block::new(0, 0) }, payload));
    }

    /// Takes account of a barrier whose blocks have all been added, and lets go of what it voids.
    pub(super) fn end_barrier(&mut self, sequence: u64, states: &[CapturedState]) {
        self.floors.retain(|name, _| states.iter().any(|state| state.name == *name));
        for state in states {
            self.floors.entry(state.name.clone()).or_default().set(state.rewritten, sequence);
        }
        self.unwritten.retain(|(block, _)| is_live(&self.floors, block, Span::ALL));
        self.links.retain_mut(|link| {
            link.blocks.retain(|block| is_live(&self.floors, block, link.span));
            !link.blocks.is_empty()
        });
    }

    pub(super) fn unwritten_bytes(&self) -> u64 {
        self.unwritten.iter().map(|(_, payload)| payload.len() as u64).sum()
    }

    fn stored_bytes(&self) -> u64 {
        self.links.iter().map(|link| link.file.size_bytes()).sum()
    }

    /// A file is kept until all of it is void, so none may be a large part of the whole.
    pub(super) fn has_full_file(&self) -> bool {
        self.unwritten_bytes() >= (self.stored_bytes() / 4).clamp(FILE_BYTES.0, FILE_BYTES.1)
    }

    /// How many of the newest files the next should take in. As with the digits of a counter, the
    /// number of small files and the times that a byte is copied both grow as a logarithm.
    pub(super) fn foldable_files(&self) -> usize {
        let small_bytes = (self.stored_bytes() / FULL_SHARE).min(FILE_BYTES.1 / 2);
        let mut total_bytes = self.unwritten_bytes();
        let folds = |link: &&Link| {
            let size_bytes = link.file.size_bytes();
            let is_small = size_bytes < TINY_FILE_BYTES.max(small_bytes.min(2 * total_bytes));
            total_bytes += size_bytes;
            let is_all_ours = link.blocks.iter().all(|block| link.span.covers(block.span));
            is_small && is_all_ours && total_bytes <= FILE_BYTES.1
        };
        self.links.iter().rev().take_while(folds).count()
    }

    /// The blocks that still count in the newest `files` files.
    pub(super) async fn read_newest(
        &self,
        storage: &dyn Storage,
        files: usize,
    ) -> Result<Vec<(BlockInfo, Bytes)>, StorageError> {
        let mut blocks = Vec::new();
        for link in &self.links[self.links.len() - files..] {
            let payloads = read_payloads(storage, &link.file, &link.blocks).await?;
            blocks.extend(link.blocks.iter().cloned().zip(payloads));
        }
        Ok(blocks)
    }

    /// Writes `folded`, which replaces the newest `files` files, and all unwritten blocks.
    pub(super) async fn write(
        &mut self,
        storage: &dyn Storage,
        path: String,
        (files, folded): (usize, Vec<(BlockInfo, Bytes)>),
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
        self.links.truncate(self.links.len() - files);
        let span = blocks.iter().fold(Span::default(), |span, block| span.hull(block.span));
        self.links.push(Link { file, span, blocks });
        Ok(())
    }

    /// Describes the state at the barrier that was last ended, once all is written.
    pub(super) fn describe(
        &mut self,
        part: &mut StatePart,
        span: Span,
        sequence: u64,
        states: Vec<CapturedState>,
    ) {
        assert!(self.unwritten.is_empty(), "a part names only what is durable");
        let mut indexes = BTreeMap::new();
        let file = |link: &Link| {
            let index = *indexes.entry(link.file.clone()).or_insert_with(|| {
                part.shared.push(link.file.clone());
                part.shared.len() as u32 - 1
            });
            (index, link.span.start, link.span.end)
        };
        let files = self.links.iter().map(file).collect();
        part.entries = states.iter().map(|state| state.keys).sum();
        let state = |CapturedState { name, kind, version, keys, debt, live_bytes, .. }| {
            let floors = self.floors[&name].clone();
            StateSection { name, kind, version, keys, live_bytes, debt, floors }
        };
        let states = states.into_iter().map(state).collect();
        let section = KeyedSection { version: SECTION_VERSION, span, sequence, states, files };
        part.kind = KEYED.to_owned();
        part.sections.insert(KEYED.to_owned(), Section::Inline(to_cbor(&section)));
        part.new_bytes = std::mem::take(&mut self.new_bytes);
    }
}
