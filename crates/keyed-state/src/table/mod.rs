//! One state's entries, by key.
//!
//! A [`Table`] is put together from parts that each know only those above them in this list:
//!
//! | Part | Its job |
//! |---|---|
//! | [`Slots`] | keeps the entries that are in memory, and finds them by hash |
//! | [`Records`] | encodes an entry |
//! | [`Expiry`] | knows when entries expire, and how far the search for them has come |
//! | [`Cache`] | on the disk back end: weighs entries, and keeps those that are evicted |
//! | [`Capture`] | saves the entries as they were at each barrier, while they go on changing |
//!
//! The table's own job is the order of the calls. Above all, capture sees an entry before it
//! changes or leaves memory.

mod any;
mod cache;
mod capture;
mod expiry;
mod records;
mod restore;

use std::sync::Arc;

pub(crate) use any::DynTable;
use cache::Cache;
pub(crate) use cache::RowRequest;
use capture::Capture;
use expiry::{Expiry, is_over};
use holdpoint_codec::{Span, WorkerRange, key_hash};
use holdpoint_core::Timestamp;
use holdpoint_slots::{Entry, Extra, Place, Slots, flag};
use holdpoint_state_files::StateKind;
use records::Records;

use crate::cells::Cell;
use crate::disk::Disk;
use crate::error::{Result, StateError, StateName};
use crate::spec::{Declaration, Key, StateSpec};

/// What all tables of one step on one worker have in common.
#[derive(Clone, Debug)]
pub(crate) struct TableContext {
    pub(crate) step: Arc<str>,
    pub(crate) range: WorkerRange,
    pub(crate) disk: Option<Arc<Disk>>,
}

pub(crate) struct Table<K, C: Cell> {
    slots: Slots<K, C>,
    capture: Capture,
    expiry: Option<Expiry>,
    cache: Option<Cache>,
    records: Records,
    declaration: Declaration<C::Item>,
}

impl<K: Key, C: Cell> Table<K, C> {
    /// `number` tells its entries from other tables' on the disk.
    pub(crate) fn new(
        context: &TableContext,
        number: u16,
        generation: u64,
        kind: StateKind,
        spec: StateSpec<C::Item>,
    ) -> Self {
        let expires = spec.time_to_live.is_some();
        let has_extras = expires || (context.disk.is_some() && Entry::<K, C>::OWNS_HEAP);
        let slots = Slots::new(context.range, generation, has_extras);
        let name = StateName { step: context.step.clone(), state: spec.name.into() };
        Self {
            slots: if cfg!(test) { slots.with_tiny_shards() } else { slots },
            capture: Capture::new(context.range.span(), generation, context.disk.clone()),
            expiry: spec.time_to_live.map(Expiry::new),
            cache: context.disk.clone().map(|disk| Cache::new(disk, number)),
            records: Records::new(name, expires),
            declaration: Declaration { kind, version: spec.version, migrations: spec.migrations },
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64) {
        self.slots.prefetch(hash);
    }

    #[inline]
    pub(crate) fn get(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<&C>> {
        let place = self.locate(hash, key, now)?;
        Ok(place.map(|place| &self.slots.entry(place).cell))
    }

    /// The cell, counted as changed, if there is one and it is `wanted`.
    #[inline]
    pub(crate) fn get_mut_if(
        &mut self,
        hash: u64,
        key: &K,
        now: Timestamp,
        wanted: impl FnOnce(&C) -> bool,
    ) -> Result<Option<&mut C>> {
        match self.locate(hash, key, now)? {
            Some(place) if wanted(&self.slots.entry(place).cell) => {
                self.prepare_write(place, now)?;
                Ok(Some(self.mark_written(place)))
            }
            _ => Ok(None),
        }
    }

    /// The cell, counted as changed. This is the path that most records take.
    #[inline(always)]
    pub(crate) fn get_or_insert_with(
        &mut self,
        hash: u64,
        key: &K,
        now: Timestamp,
        make: impl FnOnce() -> C,
    ) -> Result<&mut C> {
        let place = match self.slots.find(hash, key) {
            Some(place) if self.capture.allows_fast_write(&self.slots[place.0]) => place,
            found => self.open_for_write(found, hash, key, now, make)?,
        };
        Ok(self.mark_written(place))
    }

    pub(crate) fn remove(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<C>> {
        self.locate(hash, key, now)?.map(|place| self.remove_at(place)).transpose()
    }

    #[cold]
    #[inline(never)]
    fn open_for_write(
        &mut self,
        found: Option<Place>,
        hash: u64,
        key: &K,
        now: Timestamp,
        make: impl FnOnce() -> C,
    ) -> Result<Place> {
        let place = match self.confirm(found, hash, key, now)? {
            Some(place) => place,
            None => {
                debug_assert_eq!(hash, key_hash(key), "the hash must be `key_hash(key)`");
                self.insert(Entry::new(hash, 0, key.clone(), make()), Extra::NONE)?
            }
        };
        self.prepare_write(place, now)?;
        Ok(place)
    }

    /// Finds a key that has not expired, bringing it in from the disk if need be.
    #[inline]
    fn locate(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<Place>> {
        self.confirm(self.slots.find(hash, key), hash, key, now)
    }

    /// The rest of [`locate`](Self::locate), given what was `found` in memory.
    #[inline]
    fn confirm(
        &mut self,
        mut found: Option<Place>,
        hash: u64,
        key: &K,
        now: Timestamp,
    ) -> Result<Option<Place>> {
        if self.cache.is_some() {
            found = self.use_or_load(found, hash, key)?;
        }
        match found {
            Some(place @ (shard, slot))
                if self.expiry.is_some()
                    && is_over(self.slots[shard].extras[slot].expires_ms, now) =>
            {
                self.remove_at(place).map(|_| None)
            }
            found => Ok(found),
        }
    }

    #[inline]
    fn prepare_write(&mut self, place @ (shard, slot): Place, now: Timestamp) -> Result<()> {
        self.capture.encode_pending(&mut self.slots[shard], slot, &mut self.records)?;
        if let Some(expiry) = &mut self.expiry {
            self.slots[shard].extras[slot].expires_ms = expiry.renew(now);
        }
        if let Some(cache) = self.cache.as_mut().filter(|_| Entry::<K, C>::OWNS_HEAP) {
            cache.weigh_later(place);
        }
        Ok(())
    }

    #[inline(always)]
    fn mark_written(&mut self, (shard, slot): Place) -> &mut C {
        let shard = &mut self.slots[shard];
        self.capture.mark_changed(shard, slot);
        let entry = shard.entry_mut(slot);
        entry.raise(flag::USED | flag::WRITTEN);
        &mut entry.cell
    }

    /// Brings an entry into memory, as not yet changed.
    #[inline]
    fn insert(&mut self, entry: Entry<K, C>, extra: Extra) -> Result<Place> {
        let mut shard = self.slots.shard_of(entry.hash());
        if !self.slots[shard].span.contains(entry.hash()) {
            let step = &self.records.name.step;
            return Err(StateError::invalid(step, "another worker owns this key"));
        }
        self.capture.catch_up(&mut self.slots[shard]);
        if self.slots[shard].is_full() {
            self.grow(shard);
            shard = self.slots.shard_of(entry.hash());
        }
        if let Some(cache) = &mut self.cache {
            cache.account(0, Entry::<K, C>::cached_bytes(extra));
        }
        Ok(self.slots.insert(shard, entry, extra))
    }

    #[cold]
    fn grow(&mut self, shard: usize) {
        self.weigh_last_written();
        if self.slots.is_due_to_split(shard) {
            self.capture.split(&mut self.slots, shard);
        } else {
            self.slots.resize(shard);
        }
    }

    fn remove_at(&mut self, place @ (shard, slot): Place) -> Result<C> {
        self.capture.encode_pending(&mut self.slots[shard], slot, &mut self.records)?;
        self.capture.log_removal(&mut self.slots[shard], slot, &mut self.records)?;
        let cell = self.discard(place)?;
        self.capture.spill(&mut self.slots[shard])?;
        Ok(cell)
    }

    /// Takes an entry that is not pending out of memory and off the disk. No checkpoint is told.
    fn discard(&mut self, place: Place) -> Result<C> {
        if let Some(cache) = &self.cache {
            cache.evicted.erase(self.slots.entry(place), &mut self.records)?;
        }
        Ok(self.release(place).cell)
    }

    /// Takes an entry that is not pending out of memory.
    fn release(&mut self, place @ (shard, slot): Place) -> Entry<K, C> {
        self.weigh_last_written();
        if let Some(cache) = &mut self.cache {
            cache.account(Entry::<K, C>::cached_bytes(self.slots[shard].extra(slot)), 0);
        }
        self.slots.take(place)
    }

    /// How many keys it has, in memory or not.
    fn keys(&self) -> u64 {
        self.slots.len() + self.cache.as_ref().map_or(0, |cache| cache.evicted.keys)
    }

    /// Comes before entries move, since the cache knows that entry by its place.
    #[inline]
    fn weigh_last_written(&mut self) {
        if let Some(cache) = self.cache.as_mut().filter(|_| Entry::<K, C>::OWNS_HEAP) {
            cache.weigh_last_written(&mut self.slots, &mut self.records);
        }
    }

    /// Weighs an entry that has just come from the disk or from a checkpoint.
    #[inline]
    fn weigh(&mut self, place: Place) {
        if let Some(cache) = self.cache.as_mut().filter(|_| Entry::<K, C>::OWNS_HEAP) {
            cache.weigh_later(place);
            cache.weigh_last_written(&mut self.slots, &mut self.records);
        }
    }

    fn note_expiry(&mut self, expires_ms: i64) {
        if let Some(expiry) = &mut self.expiry {
            expiry.note(expires_ms);
        }
    }

    fn use_or_load(&mut self, found: Option<Place>, hash: u64, key: &K) -> Result<Option<Place>> {
        self.weigh_last_written();
        if let Some((shard, slot)) = found {
            self.slots[shard].entry_mut(slot).raise(flag::USED);
        } else if let Some(cache) = &self.cache
            && let Some(row) = cache.evicted.get(hash, key, &mut self.records)?
        {
            return self.load(&row);
        }
        Ok(found)
    }

    /// Brings a row from the disk into memory, unless its key is there.
    fn load(&mut self, row: &[u8]) -> Result<Option<Place>> {
        let (generation, entry, extra) = cache::read_row(row, &self.records)?;
        if self.slots.find(entry.hash(), &entry.key).is_some() {
            return Ok(None);
        }
        let place @ (shard, slot) = self.insert(entry, extra)?;
        self.cache.as_mut().expect("only a table with a cache has rows").evicted.keys -= 1;
        self.note_expiry(extra.expires_ms);
        self.weigh(place);
        self.capture.mark_loaded(&mut self.slots[shard], slot, generation);
        Ok(Some(place))
    }

    /// Moves one entry, of a table that has some in memory, to the disk.
    fn evict(&mut self) -> Result<()> {
        self.weigh_last_written();
        let cache = self.cache.as_mut().expect("only a table with a cache evicts");
        let place @ (index, slot) = cache.choose_victim(&mut self.slots);
        let shard = &mut self.slots[index];
        self.capture.encode_pending(shard, slot, &mut self.records)?;
        let (entry, extra) = (shard.entry(slot), shard.extra(slot));
        cache.evicted.put(entry, extra, self.capture.generation(), &mut self.records)?;
        self.capture.log_eviction(shard, slot, &mut self.records)?;
        // A pass of expiry that has read the disk would not meet the entry again.
        self.note_expiry(extra.expires_ms);
        self.release(place);
        self.capture.spill(&mut self.slots[index])
    }

    /// Does one slice of a pass of expiry if one is due, and returns whether it did.
    fn expire_some(&mut self, now: Timestamp) -> Result<bool> {
        let span = self.slots.span();
        let Some(mut pass) = self.expiry.as_mut().and_then(|it| it.take_pass(span, now)) else {
            return Ok(false);
        };
        let shard = self.slots.shard_at(pass.position);
        let shard_span = self.slots[shard].span;
        if !self.expire_evicted(shard_span, &mut pass.disk_cursor, now)?
            && !self.expire_in_memory(shard, now)?
        {
            pass.position = shard_span.end;
        }
        if let Some(expiry) = self.expiry.as_mut().filter(|_| pass.position < span.end) {
            expiry.keep_pass(pass);
        }
        Ok(true)
    }

    /// Returns whether it removed any. If so entries have moved, and the shard needs another look.
    fn expire_in_memory(&mut self, shard: usize, now: Timestamp) -> Result<bool> {
        let (mut slot, mut removed) = (0, 0);
        while let Some(expiry) = &mut self.expiry
            && let Some(found) = expiry.next_expired(&self.slots[shard].extras, slot, now)
            && removed < expiry::REMOVALS_PER_SLICE
        {
            self.remove_at((shard, found))?;
            (slot, removed) = (found, removed + 1);
        }
        Ok(removed > 0)
    }

    /// Returns whether there was anything left to read.
    fn expire_evicted(&mut self, span: Span, cursor: &mut Vec<u8>, now: Timestamp) -> Result<bool> {
        let Some(cache) = &self.cache else { return Ok(false) };
        let heads = cache.evicted.heads(span, cursor, 16 << 10, &self.records)?;
        for (hash, key, expires_ms) in &heads {
            if is_over(*expires_ms, now) {
                self.locate(*hash, key, now)?;
            } else {
                self.note_expiry(*expires_ms);
            }
        }
        Ok(!heads.is_empty())
    }
}
