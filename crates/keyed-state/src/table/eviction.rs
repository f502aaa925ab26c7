//! The disk back end's side of a table: memory holds some of the keys, and the disk the rest.
//!
//! A *row* on the disk is the generation in which it was written, then the entry's whole record. A
//! row from after a barrier was in memory after that barrier, and was saved from there. So a
//! capture needs no snapshot of the disk: it takes the older rows of keys that are not in memory.

use std::mem::needs_drop;
use std::sync::Arc;

use super::capture::{self, write_record};
use super::cell::write_head;
use super::shard::{Entry, Extra, flag};
use super::spool::Spool;
use super::{Cell, Place, Table, read_expiry};
use crate::disk::{Disk, Row, row_key, row_position};
use crate::error::Result;
use crate::span::Span;
use crate::{CodecError, Key, key_hash};
use holdpoint_codec::mix;
use holdpoint_codec::{Decoder, Encoder};

/// Records leave their shard for the disk once there are this many bytes of them.
const SPILL_BYTES: usize = if cfg!(test) { 32 } else { 32 << 10 };
/// A log is given up for a rewrite when it is larger than both this and the state.
const LOG_BYTES: u64 = if cfg!(test) { 512 } else { 16 << 20 };
/// About how much of a value is encoded for each write, on average, to learn its size.
const WEIGHED_BYTES: usize = 512;

#[derive(Debug)]
pub(super) struct Cache {
    pub(super) disk: Arc<Disk>,
    table: u16,
    /// The memory that the table's entries are taken to use.
    pub(super) bytes: usize,
    /// The entry that was last handed out for writing. Its new size is not known yet.
    last_written: Option<Place>,
    draws: u64,
    scratch: Vec<u8>,
}

impl Cache {
    pub(super) fn new(disk: Arc<Disk>, table: u16) -> Self {
        Self { disk, table, bytes: 0, last_written: None, draws: 0, scratch: Vec::new() }
    }

    /// A number below `bound`, from a fixed sequence.
    fn draw(&mut self, bound: usize) -> usize {
        self.draws += 1;
        (mix(self.draws) % bound as u64) as usize
    }
}

/// A row that is to be read off the worker's thread.
#[derive(Debug)]
pub(crate) struct Wanted {
    pub(crate) table: usize,
    pub(crate) key: Vec<u8>,
    hash: u64,
    edition: u32,
}

fn split_row(row: &[u8]) -> (u64, &[u8]) {
    row.split_first_chunk().map_or((0, row), |(stamp, record)| (u64::from_le_bytes(*stamp), record))
}

impl<K: Key, C: Cell> Table<K, C> {
    pub(super) const OWNS_HEAP: bool = needs_drop::<K>() || needs_drop::<C>();
    /// Shards are between a quarter and three quarters full.
    pub(super) const SLOT_BYTES: usize = 2
        * (size_of::<Option<Entry<K, C>>>() + if Self::OWNS_HEAP { size_of::<Extra>() } else { 0 });

    #[inline]
    pub(super) fn has_evicted_keys(&self) -> bool {
        self.keys > self.resident_keys
    }

    fn cache(&self) -> &Cache {
        self.cache.as_ref().expect("only a table with a disk evicts")
    }

    #[inline]
    pub(super) fn account(&mut self, before_bytes: usize, after_bytes: usize) {
        if let Some(cache) = &mut self.cache {
            cache.bytes = cache.bytes + after_bytes - before_bytes;
            cache.disk.account(before_bytes, after_bytes);
        }
    }

    pub(super) fn weigh_later(&mut self, place: Place) {
        if let Some(cache) = self.cache.as_mut().filter(|_| Self::OWNS_HEAP) {
            cache.last_written = Some(place);
        }
    }

    /// Comes before entries move, since it goes by place.
    #[inline]
    pub(super) fn weigh_last_written(&mut self) {
        let Some(cache) = self.cache.as_mut().filter(|_| Self::OWNS_HEAP) else { return };
        let Some((shard, slot)) = cache.last_written.take() else { return };
        let shard = &mut self.shards[shard];
        let before_bytes = shard.extras[slot].heap_bytes;
        // Weighing encodes the whole entry, so the larger it is, the fewer of its writes do it.
        let skipped = match shard.entry(slot).cell.items() {
            Some(items) => items.min(before_bytes / 8),
            None => before_bytes / WEIGHED_BYTES,
        };
        if cache.draw(skipped + 1) == 0 {
            cache.scratch.clear();
            cache.scratch.shrink_to(SPILL_BYTES);
            let mut encoder = Encoder::new(&mut cache.scratch, &mut self.shapes);
            let entry = shard.entry(slot);
            // A value that cannot be written is reported when it is saved.
            let _ = encoder.put(&entry.key).and_then(|()| entry.cell.write_whole(&mut encoder));
            let after_bytes = encoder.heap_bytes + entry.cell.own_bytes();
            shard.extras[slot].heap_bytes = after_bytes;
            self.account(before_bytes, after_bytes);
        }
    }

    /// Weighs an entry that has just come from the disk or from a checkpoint.
    pub(super) fn weigh(&mut self, place: Place) {
        self.weigh_later(place);
        self.weigh_last_written();
    }

    fn row_key(&mut self, hash: u64, key: &K) -> Result<Vec<u8>> {
        let mut encoded = Vec::with_capacity(32);
        let written = write_head(&mut Encoder::new(&mut encoded, &mut self.shapes), key, None);
        written.map_err(|error| self.label.unsavable(error))?;
        Ok(row_key(self.cache().table, &[hash & !flag::MASK], &encoded))
    }

    pub(super) fn use_or_load(
        &mut self,
        found: Option<Place>,
        hash: u64,
        key: &K,
    ) -> Result<Option<Place>> {
        self.weigh_last_written();
        if let Some((shard, slot)) = found {
            self.shards[shard].entry_mut(slot).raise(flag::USED);
        } else if self.has_evicted_keys() {
            let row_key = self.row_key(hash, key)?;
            if let Some(row) = self.cache().disk.get(&row_key)? {
                return self.load(&row);
            }
        }
        Ok(found)
    }

    /// Brings a row into memory, unless its key is there.
    fn load(&mut self, row: &[u8]) -> Result<Option<Place>> {
        let (stamp, record) = split_row(row);
        let decoder = &mut Decoder::new(record, self.shapes.dictionary());
        let mut read =
            || Ok((decoder.take::<K>()?, read_expiry(decoder)?, C::read(decoder, None)?));
        let (key, expires_ms, cell) =
            read().map_err(|error: CodecError| self.label.unsavable(error))?;
        let hash = key_hash(&key);
        if self.find(hash, &key).is_some() {
            return Ok(None);
        }
        let entry = Entry::new(hash, flag::CAPTURED | flag::ON_DISK | flag::USED, key, cell);
        let extra = Extra { expires_ms: expires_ms.unwrap_or(i64::MAX), heap_bytes: 0 };
        let place @ (shard, slot) = self.admit(entry, extra)?;
        self.note_expiry(extra.expires_ms);
        self.weigh(place);
        for owed in &mut self.shards[shard].owed {
            let rewrite = capture::of(&mut self.captures, owed.generation).rewrite;
            owed.slots.put(slot, stamp <= owed.generation && rewrite.contains(hash));
        }
        Ok(Some(place))
    }

    pub(super) fn want(&mut self, table: usize, hash: u64, key: &K) -> Result<Option<Wanted>> {
        if !self.has_evicted_keys() || self.find(hash, key).is_some() {
            return Ok(None);
        }
        let edition = self.cache().disk.edition(hash);
        Ok(Some(Wanted { table, key: self.row_key(hash, key)?, hash, edition }))
    }

    pub(super) fn install_row(&mut self, wanted: &Wanted, row: &[u8]) -> Result<()> {
        self.weigh_last_written();
        if self.cache().disk.edition(wanted.hash) == wanted.edition {
            self.load(row)?;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn erase_from_disk(&mut self, (shard, slot): Place) -> Result<()> {
        let entry = self.shards[shard].entry(slot);
        if entry.has(flag::ON_DISK) {
            let (hash, key) = (entry.hash(), entry.key.clone());
            let row_key = self.row_key(hash, &key)?;
            self.cache().disk.delete(hash, &row_key)?;
        }
        Ok(())
    }

    /// Evicts one entry of a table that has some in memory: a random one that was not used lately.
    ///
    /// A sweep in slot order would leave the slots ahead of it crowded, and probing slow.
    pub(super) fn evict_one(&mut self) -> Result<()> {
        self.weigh_last_written();
        let cache = self.cache.as_mut().expect("only a table with a disk evicts");
        let place = loop {
            let index = cache.draw(self.shards.len());
            let shard = &mut self.shards[index];
            let slot = cache.draw(shard.slots.len());
            match &mut shard.slots[slot] {
                Some(entry) if entry.has(flag::USED) => entry.lower(flag::USED),
                Some(_) => break (index, slot),
                None => {}
            }
        };
        self.evict(place)
    }

    fn evict(&mut self, place @ (index, slot): Place) -> Result<()> {
        self.pay(place)?;
        let expires_ms = self.expiry.as_ref().map(|_| self.shards[index].extras[slot].expires_ms);
        let entry = self.shards[index].entry(slot);
        if entry.has(flag::WRITTEN) {
            let (hash, key) = (entry.hash(), entry.key.clone());
            let mut row = Vec::with_capacity(128);
            row.extend_from_slice(&self.generation.to_le_bytes());
            write_record(&mut row, &mut self.shapes, entry, expires_ms, true)
                .map_err(|error| self.label.unsavable(error))?;
            let row_key = self.row_key(hash, &key)?;
            self.cache().disk.put(hash, &row_key, &row)?;
        }
        let shard = &mut self.shards[index];
        if shard.changed.get(slot) {
            if !self.rewrite_all {
                let entry = shard.slots[slot].as_ref().expect("the slot was found to be in use");
                write_record(&mut shard.log, &mut self.shapes, entry, expires_ms, false)
                    .map_err(|error| self.label.unsavable(error))?;
            }
            // The change outlives the entry, whose release takes it off the count.
            self.changed_keys += 1;
        }
        // A pass of expiry that has read the disk would not meet the entry again.
        self.note_expiry(expires_ms.unwrap_or(i64::MAX));
        self.release(place);
        self.spill(index)
    }

    /// Moves a shard's records to the disk if there are many.
    pub(super) fn spill(&mut self, shard: usize) -> Result<()> {
        let (Some(cache), shard) = (&self.cache, &mut self.shards[shard]) else { return Ok(()) };
        for owed in shard.owed.iter_mut().filter(|owed| owed.records.len() >= SPILL_BYTES) {
            let spool = &mut capture::of(&mut self.captures, owed.generation).spool;
            spool.write(&cache.disk, shard.span, &mut owed.records)?;
        }
        if shard.log.len() >= SPILL_BYTES {
            self.spool.write(&cache.disk, shard.span, &mut shard.log)?;
            if self.spool.file_bytes > LOG_BYTES.max(self.rotation.live_bytes) {
                (self.rewrite_all, self.spool) = (true, Spool::default());
            }
        }
        Ok(())
    }

    /// The next rows in `span` that come after the key `cursor`, which moves on to the last.
    pub(super) fn read_rows(
        &self,
        span: Span,
        cursor: &mut Vec<u8>,
        bytes: usize,
    ) -> Result<Vec<Row>> {
        if !self.has_evicted_keys() || span.is_empty() {
            return Ok(Vec::new());
        }
        let Cache { disk, table, .. } = self.cache();
        // No row's key is a bare prefix, so one serves as a bound that leaves nothing out.
        let first = row_key(*table, &[span.start << 32], &[]);
        let last = row_key(*table, &[(span.end << 32).wrapping_sub(1)], &[]);
        let rows = disk.scan(first.as_slice().max(cursor), &last, bytes)?;
        if let Some((key, _)) = rows.last() {
            cursor.clone_from(key);
        }
        Ok(rows)
    }

    /// A row's hash, key and time of expiry.
    pub(super) fn read_row_head(&self, row: &[u8]) -> Result<(u64, K, i64)> {
        let decoder = &mut Decoder::new(split_row(row).1, self.shapes.dictionary());
        let head = decoder.take::<K>().and_then(|key| Ok((key, read_expiry(decoder)?)));
        let (key, expires_ms) = head.map_err(|error| self.label.unsavable(error))?;
        Ok((key_hash(&key), key, expires_ms.unwrap_or(i64::MAX)))
    }

    /// Copies the oldest capture's next rows in `span` to its block, and returns the bytes read.
    pub(super) fn rewrite_from_disk(&mut self, span: Span, bytes: usize) -> Result<usize> {
        let span = span.intersection(self.captures[0].rewrite);
        let mut cursor = self.captures[0].disk_cursor.clone();
        let mut read_bytes = 0;
        for (row_key, row) in self.read_rows(span, &mut cursor, bytes)? {
            let ((hash, key, _), (stamp, record)) = (self.read_row_head(&row)?, split_row(&row));
            let is_resident = self.find(hash, &key).is_some();
            let capture = &mut self.captures[0];
            if stamp <= capture.generation && !is_resident {
                capture.block.extend_from_slice(record);
                capture.rewritten_bytes += record.len() as u64;
            }
            read_bytes += row_key.len() + row.len();
            capture.disk_cursor = row_key;
        }
        Ok(read_bytes)
    }

    /// Where a slice of keys that starts at `start` must end, to be of bounded size.
    pub(super) fn slice_end(&self, start: u64) -> Result<u64> {
        let span = Span { start, end: self.shards[self.shard_at(start)].span.end };
        let mut cursor = Vec::new();
        let rows = self.read_rows(span, &mut cursor, 256 << 10)?;
        let has_more =
            !rows.is_empty() && !self.read_rows(span, &mut cursor.clone(), 1)?.is_empty();
        Ok(if has_more { row_position(&cursor) + 1 } else { span.end })
    }

    /// Appends the keys in `span`, which lies in one shard, that have not expired at `now_ms`.
    pub(super) fn keys_in(&self, span: Span, now_ms: i64, out: &mut Vec<(u64, K)>) -> Result<()> {
        let is_live = |expires_ms| expires_ms > now_ms || expires_ms == i64::MAX;
        let shard = &self.shards[self.shard_at(span.start)];
        for (slot, entry) in shard.slots.iter().enumerate() {
            let Some(entry) = entry else { continue };
            if span.contains(entry.hash()) && is_live(shard.extra(slot).expires_ms) {
                out.push((key_hash(&entry.key), entry.key.clone()));
            }
        }
        for (_, row) in self.read_rows(span, &mut Vec::new(), usize::MAX)? {
            let (hash, key, expires_ms) = self.read_row_head(&row)?;
            if is_live(expires_ms) && self.find(hash, &key).is_none() {
                out.push((hash, key));
            }
        }
        Ok(())
    }
}
