//! Saves a table as it was at a barrier, while records go on changing it.
//!
//! # The idea
//!
//! Copying or encoding the state at the barrier would stop the worker for as long as the state is
//! large. So a barrier does neither. It only ends a *generation*, the time between two barriers,
//! and opens a [`Snapshot`] for it. A snapshot needs the entries that changed in its generation, which
//! each shard marks with a bit. Where much changes, every few snapshots take the *whole* table instead,
//! which is cheaper than merging the old files.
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
//! A shard keeps its records until the sweep has finished it. They are then sorted and written, so a
//! snapshot comes out in the order of positions.
//!
//! # The invariant
//!
//! A pending entry is as it was at its snapshot's barrier. It holds because the table calls
//! [`Capture::encode_pending`] before it changes or removes an entry, [`Capture::catch_up`] before it
//! adds one, and [`Capture::write_out`] before it evicts any.
//!
//! A bit cannot stand for an entry that is gone. So a removal is encoded at once into its shard's
//! *log*, which the snapshot takes before that shard's entries.

use std::collections::VecDeque;
use std::mem::{replace, take};

use holdpoint_codec::Span;
use holdpoint_slots::{Bits, Entry, Extra, Log, Pending, Shard, Slots, flag};
use holdpoint_state_files::Ranks;
use holdpoint_state_store::Captured;

use super::meter::Meter;
use super::records::Records;
use super::writer::Writer;
use crate::cells::Cell;
use crate::error::Result;
use crate::spec::Key;

/// How much one slice of the sweep does, counted in bytes of records.
const SLICE_BYTES: usize = if cfg!(test) { 64 } else { 64 << 10 };
/// What looking at a shard counts as.
const SHARD_VISIT_BYTES: usize = if cfg!(test) { 8 } else { 256 };
/// How many pending entries ahead the sweep fetches into the processor's cache.
const PREFETCH_SLOTS: usize = 24;
/// A shard whose records grow past this is split, since they are sorted and copied in one go.
pub(super) const SHARD_BYTES: usize = if cfg!(test) { 256 } else { 1 << 20 };

/// What one barrier saves of one table.
#[derive(Debug)]
struct Snapshot {
    generation: u64,
    /// Whether it saves every entry, changed or not.
    is_whole: bool,
    /// The sweep has finished all shards before this position.
    position: u64,
    captured: Captured,
}

/// One table's changes since the last barrier, and its snapshots that are not finished.
#[derive(Debug)]
pub(super) struct Capture {
    /// Ends at each barrier.
    generation: u64,
    /// How many keys were written in this generation, and how many saved ones were removed.
    changed_keys: u64,
    removed_keys: u64,
    /// How many keys were replaced since the last whole snapshot, in generations that replaced many.
    unmerged_keys: u64,
    /// Whether the next barrier's checkpoint is to need no earlier file.
    rewrites: bool,
    /// Oldest first, with consecutive generations.
    open: VecDeque<Snapshot>,
    /// The table's positions.
    span: Span,
    pub(super) writer: Writer,
    /// An empty log with room, so that the sweep does not grow a new one for each shard.
    spare: Log,
}

/// Whether the snapshot of `generation`, which is open, is whole.
#[inline]
fn is_whole(open: &VecDeque<Snapshot>, generation: u64) -> bool {
    open[(generation - open[0].generation) as usize].is_whole
}

/// Appends a pending entry's record.
#[inline(always)]
fn encode<K: Key, C: Cell>(
    log: &mut Log,
    entry: &mut Entry<K, C>,
    extra: Extra,
    is_whole: bool,
    records: &mut Records<K>,
) -> Result<()> {
    records.write(log, entry, extra, is_whole)?;
    entry.cell.mark_saved();
    entry.raise(flag::CAPTURED);
    Ok(())
}

/// Encodes the entries that are pending for a shard's oldest snapshot, until its records have `limit`
/// bytes. It returns whether none is left.
fn encode_shard<K: Key, C: Cell>(
    shard: &mut Shard<K, C>,
    is_whole: bool,
    records: &mut Records<K>,
    limit: usize,
) -> Result<bool> {
    let (mut gathered, mut from) = ([0; 256], 0);
    loop {
        let count = shard.pending[0].slots.gather(from, &mut gathered);
        let (slots, mut done) = (&gathered[..count], Ok(true));
        slots.iter().take(PREFETCH_SLOTS).for_each(|&slot| shard.prefetch_slot(slot));
        for (index, &slot) in slots.iter().enumerate() {
            slots.get(index + PREFETCH_SLOTS).inspect(|&&ahead| shard.prefetch_slot(ahead));
            let (extra, log) = (shard.extra(slot), &mut shard.pending[0].records);
            if let Some(entry) = &mut shard.slots[slot] {
                if log.bytes.len() >= limit {
                    done = Ok(false);
                    break;
                } else if let Err(error) = encode(log, entry, extra, is_whole, records) {
                    done = Err(error);
                    break;
                }
            }
            from = slot + 1;
        }
        shard.pending[0].slots.clear_below(from);
        if count < gathered.len() || !matches!(done, Ok(true)) {
            return done;
        }
    }
}

impl Capture {
    pub(super) fn new(span: Span, generation: u64, writer: Writer) -> Self {
        let (open, spare) = Default::default();
        Self {
            generation,
            changed_keys: 0,
            removed_keys: 0,
            unmerged_keys: 0,
            rewrites: false,
            open,
            span,
            writer,
            spare,
        }
    }

    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    /// The generation of the snapshot that the sweep is at.
    #[inline]
    pub(super) fn oldest(&self) -> Option<u64> {
        self.open.front().map(|snapshot| snapshot.generation)
    }

    /// Makes the next barrier's checkpoint need no earlier file.
    pub(super) fn request_rewrite(&mut self) {
        self.rewrites = true;
    }

    /// Gives up every snapshot of a table that is complete. A barrier must follow at once.
    pub(super) fn abandon(&mut self) {
        self.open.clear();
        self.writer.discard();
        self.rewrites = true;
    }

    /// Ends the generation, and opens its snapshot.
    pub(super) fn barrier<C: Cell>(&mut self, mut captured: Captured) {
        let (changed, removed) = (take(&mut self.changed_keys), take(&mut self.removed_keys));
        let (generation, Writer { store, tree, .. }) = (self.generation, &self.writer);
        let (rewrites, keys) = (take(&mut self.rewrites), captured.summary.keys);
        let replaced = if C::PATCHES { removed } else { changed + removed };
        captured.awaits_whole =
            captured.is_complete && 4 * replaced >= keys && (!C::PATCHES || removed > keys);
        self.unmerged_keys += if captured.awaits_whole { replaced } else { 0 };
        let is_whole = captured.is_complete && (rewrites || 8 * self.unmerged_keys >= 7 * keys);
        if is_whole {
            self.unmerged_keys = 0;
            store.void(*tree, generation, Ranks::END);
        } else if rewrites {
            store.rewrite(*tree, generation);
        }
        captured.removed_keys = removed;
        let is_idle = !is_whole && changed == 0 && removed == 0;
        let position = if is_idle { self.span.end } else { self.span.start };
        self.open.push_back(Snapshot { generation, is_whole, position, captured });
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
        let oldest = self.oldest().unwrap_or(self.generation);
        shard.pending.retain(|pending| pending.generation >= oldest);
        let count = shard.slots.len();
        // Changes of a generation whose snapshot was given up are in the whole one that follows.
        let mut changes =
            Some((replace(&mut shard.changed, Bits::new(count)), take(&mut shard.log)));
        for &Snapshot { generation, is_whole, .. } in
            self.open.iter().filter(|it| it.generation >= shard.generation)
        {
            let changes =
                changes.take().filter(|(slots, log)| !log.is_empty() || !slots.is_clear());
            let pending =
                if is_whole { Some((Bits::full(count), Log::default())) } else { changes };
            shard.pending.extend(pending.map(|(slots, records)| Pending {
                generation,
                slots,
                records,
            }));
        }
        shard.generation = self.generation;
    }

    /// Encodes an entry for every snapshot for which it is pending, so that it is free to change.
    /// Returns whether there was any.
    #[inline]
    pub(super) fn encode_pending<K: Key, C: Cell>(
        &mut self,
        shard: &mut Shard<K, C>,
        slot: usize,
        records: &mut Records<K>,
    ) -> Result<bool> {
        self.catch_up(shard);
        if shard.pending.is_empty() {
            // A write to an entry with an `Extra` must also renew or weigh it.
            if shard.extras.is_empty() {
                shard.fast_generation = self.generation;
            }
            return Ok(false);
        }
        let (extra, mut has_encoded) = (shard.extra(slot), false);
        for pending in shard.pending.iter_mut().filter(|pending| pending.slots.get(slot)) {
            let entry = shard.slots[slot].as_mut().expect("the slot was found to be in use");
            encode(
                &mut pending.records,
                entry,
                extra,
                is_whole(&self.open, pending.generation),
                records,
            )?;
            pending.slots.put(slot, false);
            has_encoded = true;
        }
        Ok(has_encoded)
    }

    /// Takes note that an entry that is not pending is about to be removed.
    pub(super) fn log_removal<K: Key, C>(
        &mut self,
        shard: &mut Shard<K, C>,
        slot: usize,
        records: &mut Records<K>,
    ) -> Result<()> {
        self.changed_keys -= u64::from(shard.changed.get(slot));
        match shard.slots[slot].as_ref().filter(|entry| entry.has(flag::CAPTURED)) {
            Some(entry) => {
                self.log_saved_removal(&mut shard.log, (entry.hash(), &entry.key), records)
            }
            None => Ok(()),
        }
    }

    /// Takes note, in the log of a shard that has caught up, that a saved key is removed.
    pub(super) fn log_saved_removal<K: Key>(
        &mut self,
        log: &mut Log,
        (hash, key): (u64, &K),
        records: &mut Records<K>,
    ) -> Result<()> {
        self.removed_keys += 1;
        records.write_removal(log, hash, key)
    }

    /// Gives the store all that a shard owes it, so that the entries that `leave` can be dropped: what
    /// is pending, the log, and those of them that have changed.
    pub(super) fn write_out<K: Key, C: Cell>(
        &mut self,
        shard: &mut Shard<K, C>,
        leaves: impl Fn(&Entry<K, C>) -> bool,
        records: &mut Records<K>,
    ) -> Result<()> {
        self.catch_up(shard);
        while let Some(generation) = shard.pending.first().map(|pending| pending.generation) {
            encode_shard(shard, is_whole(&self.open, generation), records, usize::MAX)?;
            self.writer.append(
                generation,
                &shard.pending.remove(0).records,
                shard.span,
                records,
            )?;
        }
        let mut log =
            if shard.log.is_empty() { take(&mut self.spare) } else { take(&mut shard.log) };
        for (slot, entry) in shard.slots.iter().enumerate() {
            if let Some(entry) =
                entry.as_ref().filter(|entry| leaves(entry) && shard.changed.get(slot))
            {
                records.write(&mut log, entry, shard.extra(slot), false)?;
            }
        }
        self.writer.append(self.generation, &log, shard.span, records)?;
        self.keep_spare(log);
        self.writer.flush(records)
    }

    fn keep_spare(&mut self, mut log: Log) {
        if (self.spare.memory_bytes()..SHARD_BYTES).contains(&log.memory_bytes()) {
            log.clear();
            self.spare = log;
        }
    }

    /// Does one slice of the oldest snapshot, and sums it up if that was the last.
    pub(super) fn sweep<K: Key, C: Cell>(
        &mut self,
        slots: &mut Slots<K, C>,
        records: &mut Records<K>,
        meter: &mut Meter,
    ) -> Result<Option<Captured>> {
        let mut budget = SLICE_BYTES;
        while self.open[0].position < self.span.end {
            if budget == 0 {
                return Ok(None);
            }
            let index = slots.shard_at(self.open[0].position);
            budget = budget.saturating_sub(
                SHARD_VISIT_BYTES + self.sweep_shard(&mut slots[index], records, budget)?,
            );
            let is_heavy =
                slots[index].pending.first().is_some_and(|it| it.records.bytes.len() > SHARD_BYTES);
            if is_heavy && slots.can_split(index) {
                slots.split(index);
                let upper = slots.shards() - 1;
                meter.count(&mut slots[upper]);
                budget = 0;
            }
            meter.count(&mut slots[index]);
        }
        self.writer.flush(records)?;
        self.spare = Log::default();
        Ok(self.open.pop_front().map(|snapshot| snapshot.captured))
    }

    /// Works on the sweep's current shard, and returns how much of the budget that took.
    fn sweep_shard<K: Key, C: Cell>(
        &mut self,
        shard: &mut Shard<K, C>,
        records: &mut Records<K>,
        budget: usize,
    ) -> Result<usize> {
        self.catch_up(shard);
        let Snapshot { generation, is_whole, .. } = self.open[0];
        let Some(pending) =
            shard.pending.first_mut().filter(|pending| pending.generation == generation)
        else {
            self.open[0].position = shard.span.end;
            return Ok(0);
        };
        if pending.records.memory_bytes() < self.spare.memory_bytes() {
            pending.records.move_into(take(&mut self.spare));
        }
        let start = pending.records.bytes.len();
        if !encode_shard(shard, is_whole, records, start + budget)? {
            return Ok(budget);
        }
        let log = shard.pending.remove(0).records;
        self.writer.append(generation, &log, shard.span, records)?;
        self.open[0].position = shard.span.end;
        let bytes = log.bytes.len();
        self.keep_spare(log);
        Ok(bytes - start / 2)
    }
}
