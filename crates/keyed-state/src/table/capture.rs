//! Turns what a barrier is owed into blocks of records.

use std::collections::VecDeque;
use std::mem::{replace, take};

use super::bits::Bits;
use super::cell::write_head;
use super::shard::{Entry, Owed, Shard, flag};
use super::spool::Spool;
use super::{Cell, Place, Table};
use crate::error::Result;
use crate::saved::{CapturedState, Outbox, RawBlock};
use crate::span::Span;
use crate::{CodecError, Key, StateError};
use holdpoint_codec::{Encoder, Shapes};

/// A block is handed over once it is this large.
const BLOCK_BYTES: usize = if cfg!(test) { 128 } else { 256 << 10 };
/// Half of what a block can hold.
const MAX_RECORD_BYTES: usize = 512 << 20;
/// How much one slice does, counted in bytes of records.
const SLICE_BYTES: usize = if cfg!(test) { 64 } else { 64 << 10 };
/// A byte from the disk counts as this many.
const DISK_COST: usize = 4;
/// What looking at a shard counts as.
const SHARD_VISIT_BYTES: usize = if cfg!(test) { 8 } else { 256 };

/// One barrier's capture of one table.
#[derive(Debug)]
pub(super) struct Capture {
    pub(super) generation: u64,
    /// Where every entry is saved, changed or not.
    pub(super) rewrite: Span,
    keys: u64,
    /// The sweep has finished all shards before this position.
    next: u64,
    /// The last key that the sweep has read from the disk.
    pub(super) disk_cursor: Vec<u8>,
    pub(super) spool: Spool,
    pub(super) block: Vec<u8>,
    block_span: Span,
    pub(super) rewritten_bytes: u64,
    total_bytes: u64,
}

impl Capture {
    pub(super) fn hold(&mut self, span: Span, records: &mut Vec<u8>) {
        self.spool.hold(span, records);
    }
}

/// The capture of `generation`, which a shard that has caught up owes something.
#[inline]
pub(super) fn of(captures: &mut VecDeque<Capture>, generation: u64) -> &mut Capture {
    let oldest = captures[0].generation;
    &mut captures[(generation - oldest) as usize]
}

/// Appends an entry's record, or nothing at all.
#[inline]
pub(super) fn write_record<K: Key, C: Cell>(
    out: &mut Vec<u8>,
    shapes: &mut Shapes,
    entry: &Entry<K, C>,
    expires_ms: Option<i64>,
    whole: bool,
) -> Result<(), CodecError> {
    let start = out.len();
    let encoder = &mut Encoder::new(out, shapes);
    let written = write_head(encoder, &entry.key, expires_ms).and_then(|()| {
        if whole || !C::PATCHES {
            entry.cell.write_whole(encoder)
        } else {
            entry.cell.write_changes(encoder)
        }
    });
    let written = written.and_then(|()| match out.len() - start {
        ..=MAX_RECORD_BYTES => Ok(()),
        _ => Err(CodecError::new("one key's state is over the limit of 512 MiB")),
    });
    written.inspect_err(|_| out.truncate(start))
}

/// Appends an entry's record for a capture, and returns its size if it is part of the rewrite.
#[inline]
fn save<K: Key, C: Cell>(
    out: &mut Vec<u8>,
    shapes: &mut Shapes,
    entry: &mut Entry<K, C>,
    expires_ms: Option<i64>,
    rewrite: Span,
) -> Result<u64, CodecError> {
    let (start, whole) = (out.len(), rewrite.contains(entry.hash()));
    write_record(out, shapes, entry, expires_ms, whole)?;
    entry.cell.mark_saved();
    entry.raise(flag::CAPTURED);
    Ok(if whole { (out.len() - start) as u64 } else { 0 })
}

impl<K: Key, C: Cell> Table<K, C> {
    pub(super) fn end_generation(&mut self) {
        let span = self.share.span();
        let (changed, removed) = (take(&mut self.changed_keys), take(&mut self.removed_keys));
        self.rotation.note_removals(removed, self.keys);
        let mostly_new = !C::PATCHES && changed * 2 > self.keys;
        let all = take(&mut self.rewrite_all) || mostly_new || self.keys == 0;
        // An idle table puts off even the rewriting that is due, and so writes nothing.
        let is_idle = !all && changed == 0 && removed == 0;
        let rewrite = if is_idle { Span::default() } else { self.rotation.take(all) };
        let spool = take(&mut self.spool);
        self.captures.push_back(Capture {
            generation: self.generation,
            rewrite,
            keys: self.keys,
            next: if is_idle { span.end } else { span.start },
            disk_cursor: Vec::new(),
            spool: if rewrite == span { Spool::default() } else { spool },
            block: Vec::new(),
            block_span: Span::default(),
            rewritten_bytes: 0,
            total_bytes: 0,
        });
        self.generation += 1;
    }

    /// Tells a shard of the barriers that it has missed. It comes before any change to the shard.
    #[inline]
    pub(super) fn catch_up(&mut self, shard: usize) {
        if self.shards[shard].generation != self.generation {
            self.incur_debts(shard);
        }
    }

    #[cold]
    fn incur_debts(&mut self, shard: usize) {
        let shard = &mut self.shards[shard];
        let oldest = self.captures.front().map_or(self.generation, |capture| capture.generation);
        shard.owed.retain(|owed| owed.generation >= oldest);
        let slots = shard.slots.len();
        let mut changes =
            Some((replace(&mut shard.changed, Bits::new(slots)), take(&mut shard.log)));
        for capture in self.captures.iter().filter(|capture| capture.generation >= shard.generation)
        {
            // Changes of a generation whose capture was given up are in the rewrite that follows.
            let (mut owed, mut records) =
                changes.take().unwrap_or_else(|| (Bits::new(slots), Vec::new()));
            // A log goes as a whole or not at all: the spool may have a write that it undoes.
            if capture.rewrite == self.share.span() {
                records = Vec::new();
            }
            if capture.rewrite.covers(shard.span) {
                owed = Bits::full(slots);
            } else if capture.rewrite.overlaps(shard.span) {
                for (slot, entry) in shard.slots.iter().enumerate() {
                    if entry.as_ref().is_some_and(|entry| capture.rewrite.contains(entry.hash())) {
                        owed.insert(slot);
                    }
                }
            } else if records.is_empty() && owed.is_clear() {
                continue;
            }
            shard.owed.push(Owed {
                generation: capture.generation,
                slots: owed,
                records,
                is_begun: false,
            });
        }
        shard.generation = self.generation;
    }

    /// Saves an entry for every barrier that it is owed to, so that it is free to change.
    #[inline]
    pub(super) fn pay(&mut self, (index, slot): Place) -> Result<()> {
        self.catch_up(index);
        let Shard { slots, extras, owed: debts, quick_generation, span, .. } =
            &mut self.shards[index];
        if debts.is_empty() && !self.has_extras {
            *quick_generation = self.generation;
        }
        let mut paid = false;
        for owed in debts.iter_mut().filter(|owed| owed.slots.get(slot)) {
            let capture = of(&mut self.captures, owed.generation);
            let entry = slots[slot].as_mut().expect("the slot was found to be in use");
            let expires_ms = self.expiry.as_ref().map(|_| extras[slot].expires_ms);
            capture.rewritten_bytes +=
                save(&mut owed.records, &mut self.shapes, entry, expires_ms, capture.rewrite)
                    .map_err(|error| self.label.unsavable(error))?;
            owed.slots.put(slot, false);
            if self.cache.is_none() && owed.records.len() >= BLOCK_BYTES {
                capture.hold(*span, &mut owed.records);
            }
            paid = true;
        }
        if paid && self.cache.is_some() { self.spill(index) } else { Ok(()) }
    }

    /// Does one slice of the oldest capture, and returns its summary if that was the last.
    pub(super) fn sweep(&mut self, outbox: &Outbox) -> Result<Option<CapturedState>> {
        let mut budget = SLICE_BYTES;
        while budget > 0 {
            let spooled = self.captures[0].spool.pop().map_err(|error| self.spool_error(error))?;
            let spent = if let Some((span, records)) = spooled {
                self.hand_over(outbox);
                let length = records.len();
                (self.captures[0].block_span, self.captures[0].block) = (span, records);
                self.hand_over(outbox);
                length
            } else if self.captures[0].next < self.share.span().end {
                self.sweep_shard(budget)?
            } else {
                self.hand_over(outbox);
                return Ok(Some(self.finish_capture()));
            };
            budget = budget.saturating_sub(spent);
            if self.captures[0].block.len() >= BLOCK_BYTES {
                self.hand_over(outbox);
            }
        }
        Ok(None)
    }

    fn spool_error(&self, error: std::io::Error) -> StateError {
        self.cache.as_ref().expect("only a spool on a disk fails").disk.error(error)
    }

    /// Works on the sweep's current shard, and returns how much of the budget that took.
    fn sweep_shard(&mut self, budget: usize) -> Result<usize> {
        let index = self.shard_at(self.captures[0].next);
        self.catch_up(index);
        let (shard, capture) = (&mut self.shards[index], &mut self.captures[0]);
        let (span, start) = (shard.span, capture.block.len());
        let Some(owed) =
            shard.owed.first_mut().filter(|owed| owed.generation == capture.generation)
        else {
            capture.next = span.end;
            return Ok(SHARD_VISIT_BYTES);
        };
        if Self::OWNS_HEAP && !replace(&mut owed.is_begun, true) && capture.rewrite.overlaps(span) {
            return Ok(self.split_if_heavy(index));
        }
        capture.block_span = capture.block_span.hull(span);
        // The log comes first: a key that was removed may have been written again.
        capture.block.extend_from_slice(&take(&mut owed.records));

        // The disk comes before memory: until the shard is done, what is loaded is owed.
        let read_bytes = DISK_COST * self.rewrite_from_disk(span, budget / DISK_COST)?;
        if read_bytes == 0 && self.sweep_slots(index, start + budget)? {
            self.shards[index].owed.remove(0);
            self.captures[0].next = span.end;
        }
        Ok(SHARD_VISIT_BYTES + read_bytes.max(self.captures[0].block.len() - start))
    }

    /// Saves owed entries until the block has `limit` bytes, and returns whether none is left.
    fn sweep_slots(&mut self, index: usize, limit: usize) -> Result<bool> {
        let (shard, capture) = (&mut self.shards[index], &mut self.captures[0]);
        let (mut gathered, mut from) = ([0; 64], 0);
        loop {
            let count = shard.owed[0].slots.gather(from, &mut gathered);
            gathered[..count].iter().for_each(|&slot| shard.prefetch_slot(slot));
            for &slot in &gathered[..count] {
                if capture.block.len() >= limit {
                    return Ok(false);
                }
                if let Some(entry) = &mut shard.slots[slot] {
                    let expires_ms = self.expiry.as_ref().map(|_| shard.extras[slot].expires_ms);
                    capture.rewritten_bytes += save(
                        &mut capture.block,
                        &mut self.shapes,
                        entry,
                        expires_ms,
                        capture.rewrite,
                    )
                    .map_err(|error| self.label.unsavable(error))?;
                }
                shard.owed[0].slots.put(slot, false);
                from = slot;
            }
            if count < gathered.len() {
                return Ok(true);
            }
        }
    }

    fn hand_over(&mut self, outbox: &Outbox) {
        let capture = &mut self.captures[0];
        let (span, records) = (take(&mut capture.block_span), take(&mut capture.block));
        if !records.is_empty() {
            capture.total_bytes += records.len() as u64;
            outbox.push_block(RawBlock {
                state: self.label.state.clone(),
                sequence: capture.generation,
                span,
                dictionary: self.shapes.dictionary().encoded().to_vec(),
                records,
            });
        }
    }

    fn finish_capture(&mut self) -> CapturedState {
        let capture = self.captures.pop_front().expect("a sweep has a capture");
        let change_bytes = capture.total_bytes - capture.rewritten_bytes;
        self.rotation.note_capture(capture.rewrite, capture.rewritten_bytes, change_bytes);
        CapturedState {
            name: self.label.state.clone(),
            kind: self.kind,
            version: self.version,
            keys: capture.keys,
            rewritten: capture.rewrite,
            debt: self.rotation.debt,
            live_bytes: self.rotation.live_bytes,
        }
    }
}
