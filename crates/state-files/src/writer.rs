//! Lays groups out as the segments of one file.

use std::sync::{Arc, OnceLock};

use holdpoint_codec::Span;
use holdpoint_storage::{Block, BlockEncoder, Bytes};

use crate::file::{FILE_FORMAT, StateFile};
use crate::group::Group;
use crate::page::Packer;
use crate::rank::Ranks;
use crate::run::{Piece, Source};
use crate::segment::{GroupPlace, Index, IndexBudget, Root, Segment};

/// Builds a file in memory.
#[derive(Debug)]
pub struct FileWriter {
    encoder: BlockEncoder,
    packer: Option<Packer>,
    /// The segment that is being written.
    open: Option<Written>,
}

/// A segment whose file is not stored yet.
#[derive(Debug)]
pub struct Written {
    root: Root,
    place: Block,
    ranks: Ranks,
    records: u64,
}

impl FileWriter {
    /// Starts a file, with room for about so many bytes. Growing the buffer would copy megabytes.
    pub fn new(room_bytes: u64, compresses: bool) -> Self {
        // Filters and indexes come on top. With few sizes, the allocator uses the same memory again.
        let capacity = (room_bytes + room_bytes / 4).next_power_of_two();
        let encoder = BlockEncoder::with_capacity(FILE_FORMAT, 0, capacity as usize);
        Self { encoder, packer: compresses.then(Packer::default), open: None }
    }

    /// The size of the file so far.
    pub fn size_bytes(&self) -> u64 {
        self.encoder.size_bytes()
    }

    /// Adds a group to the open segment, or begins one with it. Its ranks follow those before it, and
    /// its dictionary agrees with theirs.
    pub fn push(&mut self, group: &Group) {
        let mut page = |payload| match &mut self.packer {
            Some(packer) => self.encoder.push(packer.pack(payload)),
            None => self.encoder.push(payload),
        };
        let pages: Vec<_> =
            group.payloads().map(|(first, payload)| (first, page(payload))).collect();
        let index = self.encoder.push(&Index::encode(&pages, group.filter.as_ref()));
        let Written { root, ranks, records, .. } = self.open.get_or_insert_with(|| Written {
            root: Root { dictionary: Arc::default(), groups: Vec::new() },
            place: index,
            ranks: group.ranks(),
            records: 0,
        });
        if group.dictionary.encoded().len() > root.dictionary.encoded().len() {
            root.dictionary.clone_from(&group.dictionary);
        }
        let (first, offset) = (pages[0].0, pages[0].1.offset());
        root.groups.push(GroupPlace { first, offset, index, cached: OnceLock::new() });
        (ranks.end, *records) = (group.ranks().end, *records + group.records);
    }

    /// Ends the open segment, if there is one.
    pub fn end_segment(&mut self) -> Option<Written> {
        let written = self.open.take()?;
        self.packer = self.packer.take().map(|_| Packer::default());
        Some(Written { place: self.encoder.push(&written.root.encode()), ..written })
    }

    /// Ends the file.
    pub fn finish(self) -> Bytes {
        assert!(self.open.is_none(), "a segment ends before its file");
        self.encoder.finish()
    }
}

impl Written {
    /// All of the segment, now that it is in `file`.
    pub fn into_piece(self, file: &Arc<StateFile>, budget: &Arc<IndexBudget>) -> Piece {
        let Self { root, place, ranks, records } = self;
        let bytes = place.range().end - root.groups[0].offset;
        let segment = Segment::new(file.clone(), place, budget.clone());
        segment.keep_root(root);
        Piece { source: Source::Stored(Arc::new(segment)), ranks, owned: Span::ALL, bytes, records }
    }
}
