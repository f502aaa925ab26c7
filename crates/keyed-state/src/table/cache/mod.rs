//! The disk back end's side of a table: memory holds some of the keys, and the disk the rest.
//!
//! [`Cache`] counts the memory that entries use, and chooses which one goes. [`Evicted`] keeps those
//! that went, and is all that a table knows of the disk's rows.

mod evicted;

use std::sync::Arc;

pub(crate) use evicted::RowRequest;
pub(super) use evicted::{Evicted, read_row};
use holdpoint_codec::{Encoder, mix};
use holdpoint_slots::{Place, Slots, flag};

use super::records::Records;
use crate::cells::Cell;
use crate::disk::Disk;
use crate::spec::Key;

/// About how much of a value is encoded for each write, on average, to learn its size.
const WEIGHED_BYTES: usize = 512;
/// How much room the buffer for that keeps.
const SCRATCH_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(super) struct Cache {
    pub(super) evicted: Evicted,
    /// Holds the budget that all tables share.
    disk: Arc<Disk>,
    /// The memory that the table's entries are taken to use.
    pub(super) bytes: usize,
    /// The entry that was last handed out for writing. Its new size is not known yet.
    last_written: Option<Place>,
    draws: u64,
    scratch: Vec<u8>,
}

impl Cache {
    pub(super) fn new(disk: Arc<Disk>, table: u16) -> Self {
        let evicted = Evicted::new(disk.clone(), table);
        Self { evicted, disk, bytes: 0, last_written: None, draws: 0, scratch: Vec::new() }
    }

    /// A number below `bound`, from a fixed sequence.
    fn draw(&mut self, bound: usize) -> usize {
        self.draws += 1;
        (mix(self.draws) % bound as u64) as usize
    }

    #[inline]
    pub(super) fn account(&mut self, before_bytes: usize, after_bytes: usize) {
        self.bytes = self.bytes + after_bytes - before_bytes;
        self.disk.account(before_bytes, after_bytes);
    }

    #[inline]
    pub(super) fn weigh_later(&mut self, place: Place) {
        self.last_written = Some(place);
    }

    /// Learns how much heap memory the entry that was last written owns.
    #[inline]
    pub(super) fn weigh_last_written<K: Key, C: Cell>(
        &mut self,
        slots: &mut Slots<K, C>,
        records: &mut Records,
    ) {
        let Some((shard, slot)) = self.last_written.take() else { return };
        let shard = &mut slots[shard];
        let (entry, before_bytes) = (shard.entry(slot), shard.extras[slot].heap_bytes);
        // Weighing encodes the whole entry, so the larger it is, the fewer of its writes do it.
        let skipped = match entry.cell.items() {
            Some(items) => items.min(before_bytes / 8),
            None => before_bytes / WEIGHED_BYTES,
        };
        if self.draw(skipped + 1) == 0 {
            self.scratch.clear();
            self.scratch.shrink_to(SCRATCH_BYTES);
            let mut encoder = Encoder::new(&mut self.scratch, &mut records.shapes);
            // A value that cannot be written is reported when it is saved.
            let _ = encoder.put(&entry.key).and_then(|()| entry.cell.write_whole(&mut encoder));
            let after_bytes = encoder.heap_bytes + entry.cell.own_bytes();
            shard.extras[slot].heap_bytes = after_bytes;
            self.account(before_bytes, after_bytes);
        }
    }

    /// A random entry that was not used lately, of slots that have some.
    ///
    /// A sweep in slot order would leave the slots ahead of it crowded, and probing slow.
    pub(super) fn choose_victim<K: Eq, C>(&mut self, slots: &mut Slots<K, C>) -> Place {
        loop {
            let index = self.draw(slots.shards());
            let shard = &mut slots[index];
            let slot = self.draw(shard.slots.len());
            match &mut shard.slots[slot] {
                Some(entry) if entry.has(flag::USED) => entry.lower(flag::USED),
                Some(_) => return (index, slot),
                None => {}
            }
        }
    }
}
