//! Saves a table as it was at a barrier, while records go on changing it.
//!
//! # The idea
//!
//! Copying or encoding the state at the barrier would stop the worker for as long as the state is
//! large. So a barrier does neither. It only ends a *generation*, the time between two barriers,
//! and opens a [`Snapshot`] for it. A snapshot needs two sets of entries:
//!
//! - those that changed in its generation, which each shard marks with a bit;
//! - all those in one span of keys, which it *rewrites* so that old files can go. The
//!   [schedule](RewriteSchedule) chooses that span.
//!
//! Those entries are *pending*. Each is encoded once, by whichever comes first: the *sweep*, which
//! goes through the shards in short slices between batches of records, or a write to that entry,
//! which encodes it just before it changes.
//!
//! ```text
//!   generation 7        barrier        generation 8
//!   write a, write b       |    write a         sweep         write b
//!                          |      |               |             |
//!   changed: a b           |    encodes the     encodes b;    b is no longer
//!                          |    old a, then     a is done     pending, and
//!                          |    changes it                    just changes
//!   pending for 7:         a b    b               -             -
//! ```
//!
//! Even the marks are lazy. A barrier touches no shard: a shard *catches up* when it is next written
//! or swept, and only then turns its changed bits into pending ones. Several snapshots may be open
//! at once, each with pending bits of its own. The sweep finishes the oldest first.
//!
//! # The invariant
//!
//! A pending entry is as it was at its snapshot's barrier. It holds because the table calls
//! [`Capture::encode_pending`] before it changes, removes or evicts an entry, and
//! [`Capture::catch_up`] before it adds one.
//!
//! # Entries that leave memory
//!
//! A bit cannot stand for an entry that is gone. So a removal, or the eviction of a changed entry,
//! is encoded at once into its shard's *log*, and the snapshot takes the log before that shard's
//! entries. Records that cannot stay with their shard, because they are many or the shard splits,
//! wait in a [`Spool`], which the snapshot takes before any shard.
//!
//! A rewrite also needs the evicted entries of its span, and needs no snapshot of the disk for
//! that. A row that was written after the barrier was in memory after the barrier, and was encoded
//! from there. So the sweep copies only the older rows, of keys that are not in memory. An older row
//! that is loaded before the sweep has finished its shard becomes pending.

mod schedule;
mod snapshot;
mod spool;

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::Arc;

use holdpoint_codec::Span;
use holdpoint_slots::{Bits, Entry, Extra, Pending, Shard, Slots, flag};
use holdpoint_state_files::{CapturedState, ResumedState, StateKind};
use schedule::RewriteSchedule;
use snapshot::{BLOCK_BYTES, Snapshot};
use spool::Spool;

use super::cache::Evicted;
use super::records::Records;
use crate::cells::Cell;
use crate::disk::Disk;
use crate::error::Result;
use crate::spec::Key;
use crate::upload_queue::UploadQueue;

/// How much one slice of the sweep does, counted in bytes of records.
const SLICE_BYTES: usize = if cfg!(test) { 64 } else { 64 << 10 };
/// A byte from the disk counts as this many.
const DISK_COST: usize = 4;
/// What looking at a shard counts as.
const SHARD_VISIT_BYTES: usize = if cfg!(test) { 8 } else { 256 };
/// A shard whose records are larger than this is split before it is rewritten.
const SHARD_RECORD_BYTES: usize = if cfg!(test) { 256 } else { 1 << 20 };
/// Records leave their shard for the disk, if there is one, once there are this many bytes of them.
const SPILL_BYTES: usize = if cfg!(test) { 32 } else { 32 << 10 };
/// A log is given up for a rewrite when it is larger than both this and the state.
const LOG_BYTES: u64 = if cfg!(test) { 512 } else { 16 << 20 };

/// One table's changes since the last barrier, and its snapshots that are not finished.
#[derive(Debug)]
pub(super) struct Capture {
    /// Ends at each barrier. It is also the sequence number of the blocks that the barrier saves.
    generation: u64,
    /// How many keys were written in this generation, and how many saved ones were removed.
    changed_keys: u64,
    removed_keys: u64,
    /// Whether the next barrier saves everything, so that no change needs to be logged.
    rewrite_all: bool,
    /// Logs of this generation that left their shards.
    spool: Spool,
    /// Oldest first, with consecutive generations.
    open: VecDeque<Snapshot>,
    schedule: RewriteSchedule,
    /// The worker's range.
    span: Span,
    /// Where spools keep their records.
    disk: Option<Arc<Disk>>,
}

/// The snapshot of `generation`, for which a shard that has caught up has something pending.
#[inline]
fn snapshot_of(open: &mut VecDeque<Snapshot>, generation: u64) -> &mut Snapshot {
    let oldest = open[0].generation;
    &mut open[(generation - oldest) as usize]
}

impl Capture {
    pub(super) fn new(span: Span, generation: u64, disk: Option<Arc<Disk>>) -> Self {
        Self {
            generation,
            changed_keys: 0,
            removed_keys: 0,
            rewrite_all: true,
            spool: Spool::default(),
            open: VecDeque::new(),
            schedule: RewriteSchedule::new(span),
            span,
            disk,
        }
    }

    /// Carries on in `generation` from a checkpoint, which may have had this state.
    pub(super) fn resume(&mut self, generation: u64, saved: Option<&ResumedState>) {
        self.generation = generation;
        if let Some(saved) = saved {
            self.rewrite_all = !saved.is_complete;
            self.schedule.resume(saved);
        }
    }

    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    /// Makes the next barrier save everything.
    #[inline]
    pub(super) fn request_rewrite(&mut self) {
        self.rewrite_all = true;
    }

    /// Gives up every snapshot. A barrier must follow at once.
    pub(super) fn abandon(&mut self) {
        self.open.clear();
        self.rewrite_all = true;
    }

    /// Ends the generation of a table that has this many `keys`, and opens its snapshot.
    pub(super) fn barrier<C: Cell>(&mut self, keys: u64) {
        let (changed, removed) = (take(&mut self.changed_keys), take(&mut self.removed_keys));
        self.schedule.note_removals(removed, keys);
        let mostly_new = !C::PATCHES && changed * 2 > keys;
        let all = take(&mut self.rewrite_all) || mostly_new || keys == 0;
        // An idle table puts off even the rewriting that is due, and so writes nothing.
        let is_idle = !all && changed == 0 && removed == 0;
        let rewrite = if is_idle { Span::default() } else { self.schedule.take(all) };
        let spool = Some(take(&mut self.spool)).filter(|_| rewrite != self.span);
        let start = if is_idle { self.span.end } else { self.span.start };
        let snapshot =
            Snapshot::new(self.generation, rewrite, keys, start, spool.unwrap_or_default());
        self.open.push_back(snapshot);
        self.generation += 1;
    }

    /// Whether a write to this shard has nothing to do but [mark](Self::mark_changed) its slot.
    #[inline(always)]
    pub(super) fn allows_fast_write<K, C>(&self, shard: &Shard<K, C>) -> bool {
        shard.fast_generation == self.generation
    }

    #[inline(always)]
    pub(super) fn mark_changed<K, C>(&mut self, shard: &mut Shard<K, C>, slot: usize) {
        self.changed_keys += u64::from(shard.changed.insert(slot));
    }

    /// Tells a shard of the barriers that it has missed. It comes before any change to the shard.
    #[inline]
    pub(super) fn catch_up<K, C>(&self, shard: &mut Shard<K, C>) {
        if shard.generation != self.generation {
            self.mark_pending(shard);
        }
    }

    #[cold]
    fn mark_pending<K, C>(&self, shard: &mut Shard<K, C>) {
        let oldest = self.open.front().map_or(self.generation, |snapshot| snapshot.generation);
        shard.pending.retain(|pending| pending.generation >= oldest);
        let count = shard.slots.len();
        let mut changes =
            Some((replace(&mut shard.changed, Bits::new(count)), take(&mut shard.log)));
        for &Snapshot { generation, rewrite, .. } in &self.open {
            if generation < shard.generation {
                continue;
            }
            // Changes of a generation whose snapshot was given up are in the rewrite that follows.
            let (mut slots, mut records) =
                changes.take().unwrap_or_else(|| (Bits::new(count), Vec::new()));
            // A log goes as a whole or not at all: the spool may have a write that it undoes.
            if rewrite == self.span {
                records = Vec::new();
            }
            if rewrite.covers(shard.span) {
                slots = Bits::full(count);
            } else if rewrite.overlaps(shard.span) {
                for (slot, entry) in shard.slots.iter().enumerate() {
                    if entry.as_ref().is_some_and(|entry| rewrite.contains(entry.hash())) {
                        slots.insert(slot);
                    }
                }
            } else if records.is_empty() && slots.is_clear() {
                continue;
            }
            shard.pending.push(Pending { generation, slots, records, is_begun: false });
        }
        shard.generation = self.generation;
    }

    /// Encodes an entry for every snapshot for which it is pending, so that it is free to change.
    #[inline]
    pub(super) fn encode_pending<K: Key, C: Cell>(
        &mut self,
        shard: &mut Shard<K, C>,
        slot: usize,
        records: &mut Records,
    ) -> Result<()> {
        self.catch_up(shard);
        if shard.pending.is_empty() {
            // A write to an entry with an `Extra` must also renew or weigh it.
            if shard.extras.is_empty() {
                shard.fast_generation = self.generation;
            }
            return Ok(());
        }
        let (extra, mut has_encoded) = (shard.extra(slot), false);
        for pending in shard.pending.iter_mut().filter(|pending| pending.slots.get(slot)) {
            let snapshot = snapshot_of(&mut self.open, pending.generation);
            let entry = shard.slots[slot].as_mut().expect("the slot was found to be in use");
            snapshot.encode_into(&mut pending.records, entry, extra, records)?;
            pending.slots.put(slot, false);
            if self.disk.is_none() && pending.records.len() >= BLOCK_BYTES {
                snapshot.spool.hold(shard.span, &mut pending.records);
            }
            has_encoded = true;
        }
        if has_encoded { self.spill(shard) } else { Ok(()) }
    }

    /// Takes note that an entry that is not pending is about to be removed.
    pub(super) fn log_removal<K: Key, C>(
        &mut self,
        shard: &mut Shard<K, C>,
        slot: usize,
        records: &mut Records,
    ) -> Result<()> {
        self.changed_keys -= u64::from(shard.changed.get(slot));
        if let Some(entry) = shard.slots[slot].as_ref().filter(|entry| entry.has(flag::CAPTURED)) {
            self.removed_keys += 1;
            if !self.rewrite_all {
                records.write_removal(&mut shard.log, &entry.key)?;
            }
        }
        Ok(())
    }

    /// Takes note that an entry that is not pending is about to be evicted.
    pub(super) fn log_eviction<K: Key, C: Cell>(
        &self,
        shard: &mut Shard<K, C>,
        slot: usize,
        records: &mut Records,
    ) -> Result<()> {
        if shard.changed.get(slot) && !self.rewrite_all {
            let extra = shard.extra(slot);
            let entry = shard.slots[slot].as_ref().expect("the slot was found to be in use");
            records.write(&mut shard.log, entry, extra, false)?;
        }
        Ok(())
    }

    /// Makes an entry that was loaded from a row of the generation `written` pending, for each
    /// snapshot whose sweep would have copied that row.
    pub(super) fn mark_loaded<K: Eq, C>(
        &mut self,
        shard: &mut Shard<K, C>,
        slot: usize,
        written: u64,
    ) {
        let hash = shard.entry(slot).hash();
        for pending in &mut shard.pending {
            let rewrite = snapshot_of(&mut self.open, pending.generation).rewrite;
            pending.slots.put(slot, written <= pending.generation && rewrite.contains(hash));
        }
    }

    /// Moves a shard's records to the disk, if there is one and they are many.
    #[inline]
    pub(super) fn spill<K, C>(&mut self, shard: &mut Shard<K, C>) -> Result<()> {
        let Some(disk) = &self.disk else { return Ok(()) };
        for pending in shard.pending.iter_mut().filter(|it| it.records.len() >= SPILL_BYTES) {
            let spool = &mut snapshot_of(&mut self.open, pending.generation).spool;
            spool.write(disk, shard.span, &mut pending.records)?;
        }
        if shard.log.len() >= SPILL_BYTES {
            self.spool.write(disk, shard.span, &mut shard.log)?;
            if self.spool.file_bytes > LOG_BYTES.max(self.schedule.live_bytes) {
                (self.rewrite_all, self.spool) = (true, Spool::default());
            }
        }
        Ok(())
    }

    /// Splits a shard that has caught up. Encoded records cannot be divided, so they leave under the
    /// span that they were made for.
    pub(super) fn split<K: Eq, C>(&mut self, slots: &mut Slots<K, C>, index: usize) {
        let shard = &mut slots[index];
        self.spool.hold(shard.span, &mut shard.log);
        for pending in &mut shard.pending {
            let snapshot = snapshot_of(&mut self.open, pending.generation);
            snapshot.spool.hold(shard.span, &mut pending.records);
        }
        slots.split(index);
    }

    /// Does one slice of the oldest snapshot, and returns whether it is now whole.
    pub(super) fn sweep<K: Key, C: Cell>(
        &mut self,
        slots: &mut Slots<K, C>,
        evicted: Option<&Evicted>,
        records: &mut Records,
        queue: &UploadQueue,
    ) -> Result<bool> {
        let mut budget = SLICE_BYTES;
        while budget > 0 {
            let snapshot = &mut self.open[0];
            let spent = if let Some((span, spooled)) = snapshot.spool.pop()? {
                let length = spooled.len();
                snapshot.send_block(records, queue);
                (snapshot.block_span, snapshot.block) = (span, spooled);
                snapshot.send_block(records, queue);
                length
            } else if snapshot.position < self.span.end {
                self.sweep_shard(slots, evicted, records, budget)?
            } else {
                snapshot.send_block(records, queue);
                return Ok(true);
            };
            budget = budget.saturating_sub(spent);
            if self.open[0].block.len() >= BLOCK_BYTES {
                self.open[0].send_block(records, queue);
            }
        }
        Ok(false)
    }

    /// Works on the sweep's current shard, and returns how much of the budget that took.
    fn sweep_shard<K: Key, C: Cell>(
        &mut self,
        slots: &mut Slots<K, C>,
        evicted: Option<&Evicted>,
        records: &mut Records,
        budget: usize,
    ) -> Result<usize> {
        let index = slots.shard_at(self.open[0].position);
        self.catch_up(&mut slots[index]);
        let (shard, snapshot) = (&mut slots[index], &mut self.open[0]);
        let (span, start) = (shard.span, snapshot.block.len());
        let Some(pending) =
            shard.pending.first_mut().filter(|pending| pending.generation == snapshot.generation)
        else {
            snapshot.position = span.end;
            return Ok(SHARD_VISIT_BYTES);
        };
        if Entry::<K, C>::OWNS_HEAP
            && !replace(&mut pending.is_begun, true)
            && snapshot.rewrite.overlaps(span)
        {
            return Ok(self.split_if_heavy(slots, index, records));
        }
        snapshot.block_span = snapshot.block_span.hull(span);
        // The log comes first: a key that was removed may have been written again.
        snapshot.block.extend_from_slice(&take(&mut pending.records));

        // The disk comes before memory: until the shard is done, what is loaded becomes pending.
        let read_bytes = match evicted {
            Some(evicted) => {
                snapshot.copy_rows(evicted, slots, span, records, budget / DISK_COST)?
            }
            None => 0,
        };
        if read_bytes == 0 && snapshot.encode_shard(&mut slots[index], records, start + budget)? {
            slots[index].pending.remove(0);
            snapshot.position = span.end;
        }
        Ok(SHARD_VISIT_BYTES + (DISK_COST * read_bytes).max(snapshot.block.len() - start))
    }

    /// A block spans whole shards. Were a shard many blocks long, none of them could be skipped by
    /// a reader or deleted before the others. This judges by one entry, and returns what it cost.
    fn split_if_heavy<K: Key, C: Cell>(
        &mut self,
        slots: &mut Slots<K, C>,
        index: usize,
        records: &mut Records,
    ) -> usize {
        let (shard, mut record) = (&slots[index], Vec::new());
        let Some(sample) = shard.slots.iter().flatten().next().filter(|_| slots.can_split(index))
        else {
            return 0;
        };
        // A value that cannot be written is reported when it is saved.
        let _ = records.write(&mut record, sample, Extra::NONE, true);
        if record.len() * shard.len <= SHARD_RECORD_BYTES {
            return record.len();
        }
        self.split(slots, index);
        usize::MAX
    }

    /// Closes the oldest snapshot, which the sweep has made whole, and sums it up.
    pub(super) fn finish(
        &mut self,
        name: Arc<str>,
        kind: StateKind,
        version: u32,
    ) -> CapturedState {
        let snapshot = self.open.pop_front().expect("a sweep has a snapshot");
        let change_bytes = snapshot.total_bytes - snapshot.rewritten_bytes;
        self.schedule.note_snapshot(snapshot.rewrite, snapshot.rewritten_bytes, change_bytes);
        CapturedState {
            name,
            kind,
            version,
            keys: snapshot.keys,
            rewritten: snapshot.rewrite,
            rewrite_due: self.schedule.due,
            live_bytes: self.schedule.live_bytes,
        }
    }
}
