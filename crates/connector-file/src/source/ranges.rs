//! Which bytes of a file are done, and which are whose.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Sorted ranges of offsets that do not touch. Every row that starts in one has been read.
///
/// Invariant: each range ends where a row starts, so reading can begin there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Done(Vec<(u64, u64)>);

impl Done {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        let first = self.0.partition_point(|range| range.1 < start);
        let after = self.0.partition_point(|range| range.0 <= end).max(first);
        for range in &self.0[first..after] {
            (start, end) = (start.min(range.0), end.max(range.1));
        }
        self.0.splice(first..after, [(start, end)]);
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|range| self.add(range.0..range.1));
    }

    /// The first offsets from `from` on that are not done.
    pub(super) fn gap(&self, from: u64) -> Range<u64> {
        let next = self.0.partition_point(|range| range.0 <= from);
        let end = self.0.get(next).map_or(u64::MAX, |range| range.0);
        self.0[..next].last().map_or(from, |range| range.1.max(from))..end
    }

    /// The last offset up to `offset` at which a row is known to start.
    pub(super) fn row_start_up_to(&self, offset: u64) -> u64 {
        self.0[..self.0.partition_point(|range| range.1 <= offset)].last().map_or(0, |it| it.1)
    }
}

/// One worker's part of a file.
///
/// The file is cut into blocks, which are dealt out in turn. Their bounds do not depend on the
/// file's size, so workers that look at different moments agree. Blocks grow with the offset,
/// which keeps their number, and so a position, small: about 500 for a terabyte.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    /// The first block that is this worker's.
    first: u64,
    workers: u64,
    /// The size of the smallest blocks.
    block_bytes: u64,
}

/// How many blocks there are of each size, after twice as many of the smallest.
const BLOCKS_A_SIZE: u64 = 32;

impl Share {
    pub(super) const WHOLE: Self = Self { first: 0, workers: 1, block_bytes: 1 };

    pub(super) fn new(input: &str, worker: usize, workers: usize, block_bytes: u64) -> Self {
        let (workers, turn) = (workers as u64, u64::from(crc32fast::hash(input.as_bytes())));
        Self { first: (worker as u64 + turn) % workers, workers, block_bytes }
    }

    /// Whether this worker reads the file when it cannot be shared.
    pub(super) fn is_first(self) -> bool {
        self.first == 0
    }

    pub(super) fn is_whole(self) -> bool {
        self.workers == 1
    }

    /// Whether any of a file of this size is this worker's.
    pub(super) fn has_any(self, size: u64) -> bool {
        self.is_first() || self.start_of(self.first) < size
    }

    /// The rows that are this worker's and not done, of a file of this size with these row `groups`.
    /// The groups are dealt out in turn among the workers that have any of the file.
    #[cfg(feature = "parquet")]
    pub(super) fn rows_left(
        self,
        groups: &[Range<u64>],
        done: &Done,
        size: u64,
    ) -> Vec<Range<u64>> {
        let takers = self.workers.min(self.block_at(size.saturating_sub(1)).saturating_add(1));
        let own = groups.iter().skip(self.first as usize).step_by(takers as usize);
        own.map(|group| done.gap(group.start).start..group.end)
            .filter(|rows| !rows.is_empty())
            .collect()
    }

    /// The first offsets from `from` on that are this worker's and not done.
    pub(super) fn next(self, done: &Done, mut from: u64) -> Range<u64> {
        loop {
            let gap = done.gap(from);
            if self.is_whole() || gap.start == u64::MAX {
                return gap;
            }
            let block = self.block_at(gap.start);
            let own = block + (self.first + self.workers - block % self.workers) % self.workers;
            if own == block {
                return gap.start..gap.end.min(self.start_of(own + 1));
            }
            from = self.start_of(own);
        }
    }

    /// How many of the first `size` bytes are this worker's and not done.
    pub(super) fn bytes_left(self, done: &Done, size: u64) -> u64 {
        let first = Some(self.next(done, 0));
        std::iter::successors(first, |range| Some(self.next(done, range.end)))
            .take_while(|range| range.start < size)
            .map(|range| range.end.min(size) - range.start)
            .sum()
    }

    fn block_at(self, offset: u64) -> u64 {
        let small = offset / self.block_bytes;
        let doublings = (small / BLOCKS_A_SIZE).max(1).ilog2();
        u64::from(doublings) * BLOCKS_A_SIZE + (small >> doublings)
    }

    fn start_of(self, block: u64) -> u64 {
        let doublings = (block / BLOCKS_A_SIZE).saturating_sub(1);
        let size = 2_u64.saturating_pow(doublings.try_into().unwrap_or(u32::MAX));
        (block - doublings * BLOCKS_A_SIZE).saturating_mul(size).saturating_mul(self.block_bytes)
    }
}
