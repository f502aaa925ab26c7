//! Growth by extendible hashing: a shard is rebuilt or split alone, so no step is large.

use super::capture::write_record;
use super::shard::{Entry, Extent, Shard};
use super::{Cell, Table};
use crate::Key;

/// Past this depth shards only grow, which bounds the directory when hashes collide on purpose.
const MAX_DEPTH: u32 = 20;

/// A shard whose records are larger than this is split before it is rewritten.
const SHARD_RECORD_BYTES: usize = if cfg!(test) { 256 } else { 1 << 20 };

impl<K, C> Shard<K, C> {
    fn can_split(&self) -> bool {
        self.len >= 8 && self.depth < MAX_DEPTH && self.span.len() > 2
    }
}

impl<K: Key, C: Cell> Table<K, C> {
    /// A shard that fills up with more entries than this is split.
    const SHARD_ENTRIES: usize = {
        let fitting = (256 << 10) / size_of::<Option<Entry<K, C>>>();
        if cfg!(test) {
            16
        } else if fitting < 256 {
            256
        } else {
            fitting
        }
    };

    fn empty_shard(&self, first_offset: u64, depth: u32, entries: usize) -> Shard<K, C> {
        let span = self.share.between(first_offset, first_offset + (1 << (32 - depth)));
        Shard::new(Extent { span, first_offset, depth }, entries, self.generation, self.has_extras)
    }

    /// Makes room in a shard that has caught up.
    #[cold]
    pub(super) fn grow(&mut self, shard: usize) {
        let full = &self.shards[shard];
        if full.len > Self::SHARD_ENTRIES && full.can_split() {
            self.split(shard);
        } else {
            self.resize(shard);
        }
    }

    /// Rebuilds a shard that has caught up, at the size that suits its entries.
    #[cold]
    pub(super) fn resize(&mut self, shard: usize) {
        let old = &self.shards[shard];
        let mut heirs = [self.empty_shard(old.first_offset, old.depth, old.len)];
        self.shards[shard].bequeath(&mut heirs);
        [self.shards[shard]] = heirs;
    }

    /// A block spans whole shards. Were a shard many blocks long, none of them could be skipped by
    /// a reader or deleted before the others. This judges by one entry, and returns what it cost.
    pub(super) fn split_if_heavy(&mut self, index: usize) -> usize {
        let (shard, mut record) = (&self.shards[index], Vec::new());
        let Some(sample) = shard.slots.iter().flatten().next().filter(|_| shard.can_split()) else {
            return 0;
        };
        // A value that cannot be written is reported when it is saved.
        let _ = write_record(&mut record, &mut self.shapes, sample, None, true);
        if record.len() * shard.len <= SHARD_RECORD_BYTES {
            return record.len();
        }
        self.split(index);
        usize::MAX
    }

    fn split(&mut self, shard: usize) {
        self.weigh_last_written();
        // Encoded records cannot be divided, so they leave under the span that they were made for.
        let old = &mut self.shards[shard];
        self.spool.hold(old.span, &mut old.log);
        for owed in &mut old.owed {
            super::capture::of(&mut self.captures, owed.generation)
                .hold(old.span, &mut owed.records);
        }

        let old = &self.shards[shard];
        let Extent { first_offset, depth, .. } = old.extent();
        let half = 1 << (31 - depth);
        let middle = first_offset + half;
        let is_low = |entry: &&Entry<K, C>| self.share.offset(entry.hash()) < middle;
        let low = old.slots.iter().flatten().filter(is_low).count();
        let mut heirs = [(first_offset, low), (middle, old.len - low)]
            .map(|(first_offset, entries)| self.empty_shard(first_offset, depth + 1, entries));
        self.shards[shard].bequeath(&mut heirs);

        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&shard| [shard; 2]).collect();
            self.depth += 1;
        }
        let index = |offset: u64| (offset >> (32 - self.depth)) as usize;
        self.directory[index(middle)..index(middle + half)].fill(self.shards.len() as u32);
        let [low, high] = heirs;
        self.shards[shard] = low;
        self.shards.push(high);
    }

    /// Lays an empty table out for `keys`, so that filling it rebuilds nothing.
    pub(super) fn reserve(&mut self, keys: usize) {
        assert_eq!(self.keys, 0, "only an empty table is laid out again");
        let shards = keys.div_ceil(Self::SHARD_ENTRIES).next_power_of_two();
        self.depth = shards.ilog2().min(MAX_DEPTH).min(self.share.span().len().ilog2());
        self.directory = (0..1 << self.depth).collect();
        let shard = |&index: &u32| {
            self.empty_shard(u64::from(index) << (32 - self.depth), self.depth, keys >> self.depth)
        };
        self.shards = self.directory.iter().map(shard).collect();
    }
}
