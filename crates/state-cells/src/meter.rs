//! On the disk back end, counts the memory of a table against its step's budget.

use std::sync::Arc;

use holdpoint_codec::{Encoder, Shapes, mix};
use holdpoint_slots::{Place, Shard, Slots};

use crate::budget::Budget;
use crate::cells::Cell;
use crate::spec::Key;

/// About how much of a value is encoded for each write, on average, to learn its size.
const WEIGHED_BYTES: usize = 512;
/// How much room the buffer for that keeps.
const SCRATCH_BYTES: usize = 32 << 10;

/// Without a budget it does nothing.
#[derive(Debug)]
pub struct Meter {
    pub budget: Option<Arc<Budget>>,
    /// The memory that the table's shards are taken to use.
    pub bytes: usize,
    /// The entry that was last handed out for writing. Its new size is not known yet.
    last_written: Option<Place>,
    draws: u64,
    /// About the most that one write has lately added to an entry.
    growth_bytes: usize,
    scratch: Vec<u8>,
}

impl Meter {
    pub fn new(budget: Option<Arc<Budget>>) -> Self {
        Self {
            budget,
            bytes: 0,
            last_written: None,
            draws: 0,
            growth_bytes: 0,
            scratch: Vec::new(),
        }
    }

    /// Counts a shard anew, after it may have changed its size.
    #[inline]
    pub fn count<K: Eq, C>(&mut self, shard: &mut Shard<K, C>) {
        if let Some(budget) = &self.budget {
            let bytes = shard.memory_bytes();
            let before_bytes = std::mem::replace(&mut shard.counted_bytes, bytes);
            self.bytes = self.bytes + bytes - before_bytes;
            budget.account(before_bytes, bytes);
        }
    }

    /// Takes note that all shards are gone.
    pub fn clear(&mut self) {
        self.budget.iter().for_each(|budget| budget.account(self.bytes, 0));
        (self.bytes, self.last_written) = (0, None);
    }

    /// Takes note of an entry that can own heap memory, and may be about to change.
    #[inline]
    pub fn weigh_later(&mut self, place: Place) {
        self.last_written = self.budget.is_some().then_some(place);
    }

    /// Learns how much heap memory the entry that was last written owns. It comes before entries move.
    #[inline]
    pub fn weigh_last_written<K: Key, C: Cell>(
        &mut self,
        slots: &mut Slots<K, C>,
        shapes: &mut Shapes,
    ) {
        if let Some((shard, slot)) = self.last_written.take() {
            self.weigh(&mut slots[shard], slot, shapes);
        }
    }

    fn weigh<K: Key, C: Cell>(
        &mut self,
        shard: &mut Shard<K, C>,
        slot: usize,
        shapes: &mut Shapes,
    ) {
        let (entry, before_bytes) = (shard.entry(slot), shard.extras[slot].heap_bytes);
        // Weighing encodes the whole entry, so the larger it is, the fewer of its writes do it.
        let skipped = match entry.cell.items() {
            // A write may add a large item, or a little to one of a few large items.
            Some(items) => (items / 2)
                .min(before_bytes / 8)
                .max(before_bytes / (2 * self.growth_bytes).max(WEIGHED_BYTES)),
            None => before_bytes / WEIGHED_BYTES,
        };
        self.draws += 1;
        if (u128::from(mix(self.draws)) * (skipped as u128 + 1)) >> 64 == 0 {
            self.scratch.clear();
            self.scratch.shrink_to(SCRATCH_BYTES);
            let mut encoder = Encoder::new(&mut self.scratch, shapes);
            // A value that cannot be written is reported when it is saved.
            let _ = encoder.put(&entry.key).and_then(|()| entry.cell.write(&mut encoder, false));
            let after_bytes = encoder.heap_bytes + entry.cell.own_bytes();
            let growth_bytes = after_bytes.saturating_sub(before_bytes) / (skipped + 1);
            self.growth_bytes = growth_bytes.max(self.growth_bytes - self.growth_bytes / 16);
            shard.extras[slot].heap_bytes = after_bytes;
            shard.heap_bytes = shard.heap_bytes + after_bytes - before_bytes;
            self.count(shard);
        }
    }
}
