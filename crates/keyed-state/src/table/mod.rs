//! One state's entries, by key.
//!
//! A [`Table`] is a cache over a tree of the store, which has what checkpoints and evictions have
//! written. On the memory back end it soon holds all of that, and is then *complete*: it never reads.
//!
//! It is put together from parts that each know only those above them in this list:
//!
//! | Part | Its job |
//! |---|---|
//! | [`Slots`] | keeps the entries that are in memory, and finds them by hash |
//! | [`Records`] | encodes an entry |
//! | [`Expiry`] | knows when entries expire, and how far the search for them has come |
//! | [`Meter`] | on the disk back end: counts their memory |
//! | [`Capture`] | saves the entries as they were at each barrier, while they go on changing |
//!
//! The table's own job is the order of the calls. Above all, capture sees an entry before it
//! changes or leaves memory. This file has the accesses, `cache` what moves entries between memory and
//! the store, and `restore` what takes a checkpoint in.

mod any;
mod cache;
mod capture;
mod restore;

use std::sync::Arc;

pub(crate) use any::DynTable;
use capture::Capture;
use expiry::{Expiry, is_over};
use holdpoint_codec::{Decoder, WorkerRange, key_hash};
use holdpoint_core::Timestamp;
use holdpoint_slots::{Entry, Extra, Log, Place, Slots, flag};
use holdpoint_state_cells::{expiry, meter, records, wanted, writer};
use holdpoint_state_files::{ChunkKey, Role, StateKind};
use holdpoint_state_store::Store;
use meter::Meter;
use records::Records;
use restore::Fill;
pub(crate) use wanted::{Answers, Wanted};
use writer::Writer;

use crate::budget::Budget;
use crate::cells::{Cell, ItemReader};
use crate::error::{Result, StateError, StateName};
use crate::spec::{Declaration, Key, SpecFields, StateSpec};

/// A cache has at least this many shards, since one is evicted at a time.
const SHARDS_IN_CACHE: usize = 64;

/// What all tables of one step on one worker have in common.
#[derive(Clone, Debug)]
pub(crate) struct TableContext {
    pub(crate) step: Arc<str>,
    pub(crate) range: WorkerRange,
    pub(crate) store: Store,
    /// Only the disk back end has one.
    pub(crate) budget: Option<Arc<Budget>>,
    /// Stands for the running program.
    pub(crate) program: Option<u64>,
}

/// What a kind of cell needs its table for.
pub(crate) trait Kind<K>: Cell {
    /// The table for the chunks of its cells, if they can have any.
    fn chunk_table(
        _: &TableContext,
        _generation: u64,
        _: StateKind,
        _: SpecFields<Self::Item>,
    ) -> Option<DynTable<ChunkKey>> {
        None
    }

    /// Gives a key the content of a saved record, as ordinary writes would.
    fn replay(
        table: &mut Table<K, Self>,
        key: (u64, &K),
        is_patch: bool,
        content: (&mut Decoder<'_>, &mut ItemReader<'_, Self::Item>),
    ) -> Result<()>;

    /// Whether a cell that another program has saved is in order with its chunks.
    fn is_in_order(&self, _table: &mut Table<K, Self>, _hash: u64) -> Result<bool> {
        Ok(true)
    }
}

pub(crate) struct Table<K, C: Cell> {
    slots: Slots<K, C>,
    capture: Capture,
    expiry: Option<Expiry>,
    meter: Meter,
    records: Records<K>,
    declaration: Declaration<C::Item>,
    /// Stands for the program and this table's types.
    program: Option<u64>,
    /// How many keys it has, in memory or not.
    keys: u64,
    is_complete: bool,
    /// While the store is being read in.
    fill: Option<Fill>,
    /// The position at which eviction goes on, and how often it has run.
    hand: u64,
    evictions: u64,
    /// Above zero while lists are pushed to more than they are read.
    unread_score: i32,
    /// Holds the key that is being looked up.
    probe: Log,
    chunks: Option<DynTable<ChunkKey>>,
    /// In a table of chunks, the number for the next.
    next_chunk: u64,
}

impl<C: Kind<ChunkKey>> Table<ChunkKey, C> {
    /// A table for the chunks of all of a worker's maps in one state.
    pub(crate) fn of_chunks(
        context: &TableContext,
        generation: u64,
        kind: StateKind,
        spec: SpecFields<C::Item>,
    ) -> Self {
        let context =
            TableContext { range: WorkerRange { worker: 0, workers: 1 }, ..context.clone() };
        Self::with_owner(&context, generation, kind, spec, Some(|key| key.0))
    }

    /// A number that no other chunk of the same position has had.
    pub(crate) fn new_chunk_number(&mut self) -> u64 {
        self.next_chunk += 1;
        self.next_chunk - 1
    }
}

impl<K: Key, C: Kind<K>> Table<K, C> {
    pub(crate) fn new(
        context: &TableContext,
        generation: u64,
        kind: StateKind,
        spec: SpecFields<C::Item>,
    ) -> Self {
        let of_chunks = SpecFields::of(StateSpec::new(&*spec.name).version(spec.version));
        let table = Self::with_owner(context, generation, kind, spec, None);
        Self { chunks: C::chunk_table(context, generation, kind, of_chunks), ..table }
    }

    fn with_owner(
        context: &TableContext,
        generation: u64,
        kind: StateKind,
        spec: SpecFields<C::Item>,
        owner: Option<fn(&K) -> u32>,
    ) -> Self {
        let TableContext { step, range, store, budget, program } = context.clone();
        let expires = spec.time_to_live.is_some();
        let has_extras = expires || (budget.is_some() && Entry::<K, C>::OWNS_HEAP);
        let shard_bytes =
            budget.as_ref().map_or(usize::MAX, |it| it.cache_bytes() / SHARDS_IN_CACHE);
        let shard_entries =
            if cfg!(test) { 0 } else { shard_bytes / (2 * size_of::<Entry<K, C>>()) };
        let tree = store.add_tree(if owner.is_some() { Role::Chunks } else { Role::Keys });
        Self {
            slots: Slots::new(range, generation, has_extras)
                .with_shard_entries(shard_entries.max(16)),
            capture: Capture::new(range.span(), generation, Writer::new(store, tree)),
            expiry: spec.time_to_live.map(Expiry::new),
            meter: Meter::new(budget),
            records: Records::new(StateName { step, state: spec.name.into() }, expires, owner),
            declaration: Declaration { kind, version: spec.version, migrations: spec.migrations },
            program: program.map(restore::with_type::<Self>),
            keys: 0,
            is_complete: true,
            fill: None,
            hand: range.span().start,
            evictions: 0,
            unread_score: 0,
            probe: Log::default(),
            chunks: None,
            next_chunk: 0,
        }
    }

    pub(crate) fn name(&self) -> &StateName {
        &self.records.name
    }

    /// Whether all of its keys are in memory.
    #[inline]
    pub(crate) fn has_all(&self) -> bool {
        self.is_complete
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64) {
        match self.capture.oldest() {
            Some(_) => self.slots.prefetch_pending(hash),
            None => self.slots.prefetch(hash),
        }
    }

    /// The cell of a key that is in memory.
    #[inline]
    pub(crate) fn peek(&self, hash: u64, key: &K) -> Option<&C> {
        self.slots.find(hash, key).map(|place| self.cell(place))
    }

    #[inline]
    pub(crate) fn get(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<&C>> {
        Ok(self.locate(hash, key, now)?.map(|place| self.cell(place)))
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
        let place = self.locate_for_write(hash, key, now, make)?;
        Ok(self.mark_written(place))
    }

    pub(crate) fn remove(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<C>> {
        self.locate(hash, key, now)?.map(|place| self.remove_at(place)).transpose()
    }

    /// Finds a key that has not expired, bringing it into memory if need be.
    #[inline]
    pub(crate) fn locate(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<Place>> {
        self.confirm(self.slots.find(hash, key), hash, key, now)
    }

    /// Finds or adds a key, and makes it ready to be [marked as written](Self::mark_written).
    #[inline(always)]
    pub(crate) fn locate_for_write(
        &mut self,
        hash: u64,
        key: &K,
        now: Timestamp,
        make: impl FnOnce() -> C,
    ) -> Result<Place> {
        match self.slots.find(hash, key) {
            Some(place) if self.capture.allows_fast_write(&self.slots[place.0]) => Ok(place),
            found => self.open_for_write(found, hash, key, now, make),
        }
    }

    #[inline(always)]
    pub(crate) fn cell(&self, place: Place) -> &C {
        &self.slots.entry(place).cell
    }

    /// The cell at a place that was [located](Self::locate), counted as changed.
    #[inline]
    pub(crate) fn cell_mut(&mut self, place: Place, now: Timestamp) -> Result<&mut C> {
        self.prepare_write(place, now)?;
        Ok(self.mark_written(place))
    }

    #[inline(always)]
    pub(crate) fn mark_written(&mut self, (shard, slot): Place) -> &mut C {
        let shard = &mut self.slots[shard];
        self.capture.mark_changed(shard, slot);
        let entry = shard.entry_mut(slot);
        entry.raise(flag::USED);
        &mut entry.cell
    }

    /// A cell beside the table of its chunks. It may be changed only if it was marked as written.
    #[inline]
    pub(crate) fn with_chunks<D: Kind<ChunkKey>>(
        &mut self,
        (shard, slot): Place,
    ) -> (&mut C, &mut Table<ChunkKey, D>) {
        let chunks =
            self.chunks.as_mut().and_then(DynTable::typed_mut).expect("its kind has chunks");
        (&mut self.slots[shard].entry_mut(slot).cell, chunks)
    }

    pub(crate) fn chunks<D: Kind<ChunkKey>>(&mut self) -> &mut Table<ChunkKey, D> {
        self.chunks.as_mut().and_then(DynTable::typed_mut).expect("its kind has chunks")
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
                let place = self.insert(Entry::new(hash, 0, key.clone(), make()), Extra::NONE)?;
                self.keys += 1;
                place
            }
        };
        self.prepare_write(place, now)?;
        Ok(place)
    }

    /// The rest of [`locate`](Self::locate), given what was `found` in memory.
    #[inline(always)]
    fn confirm(
        &mut self,
        mut found: Option<Place>,
        hash: u64,
        key: &K,
        now: Timestamp,
    ) -> Result<Option<Place>> {
        if self.meter.budget.is_some() || !self.is_complete {
            found = self.use_or_read(found, hash, key)?;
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
        if self.capture.encode_pending(&mut self.slots[shard], slot, &mut self.records)? {
            self.meter.count(&mut self.slots[shard]);
        }
        if let Some(expiry) = &mut self.expiry {
            self.slots[shard].extras[slot].expires_ms = expiry.renew(now);
        }
        if Entry::<K, C>::OWNS_HEAP {
            self.meter.weigh_later(place);
        }
        Ok(())
    }

    /// Brings an entry into memory, as not yet changed.
    #[inline]
    fn insert(&mut self, entry: Entry<K, C>, extra: Extra) -> Result<Place> {
        let mut shard = self.slots.shard_of(entry.hash());
        if !self.slots[shard].span.contains(entry.hash()) {
            return Err(StateError::invalid(
                &self.records.name.step,
                "another worker owns this key",
            ));
        }
        self.weigh_last_written();
        self.capture.catch_up(&mut self.slots[shard]);
        if self.slots[shard].is_full() {
            self.grow(shard);
            shard = self.slots.shard_of(entry.hash());
        }
        let place = self.slots.insert(shard, entry, extra);
        if self.slots[shard].len == 1 {
            self.meter.count(&mut self.slots[shard]);
        }
        Ok(place)
    }

    #[cold]
    fn grow(&mut self, shard: usize) {
        if self.slots.is_due_to_split(shard) {
            self.split(shard);
        } else {
            self.slots.resize(shard);
            self.meter.count(&mut self.slots[shard]);
        }
    }

    /// Splits a shard that has caught up.
    fn split(&mut self, shard: usize) {
        self.slots.split(shard);
        [shard, self.slots.shards() - 1]
            .into_iter()
            .for_each(|half| self.meter.count(&mut self.slots[half]));
    }

    /// Removes an entry, and its chunks.
    pub(crate) fn remove_at(&mut self, place @ (shard, slot): Place) -> Result<C> {
        self.weigh_last_written();
        self.capture.encode_pending(&mut self.slots[shard], slot, &mut self.records)?;
        self.capture.log_removal(&mut self.slots[shard], slot, &mut self.records)?;
        let entry = self.slots.take(place);
        let hash = entry.hash();
        self.keys = self.keys.saturating_sub(1);
        self.slots[shard].elsewhere.note_absent(hash, entry.key);
        self.meter.count(&mut self.slots[shard]);
        if let Some(chunks) = &mut self.chunks {
            entry
                .cell
                .chunks()
                .try_for_each(|number| chunks.remove_unread(&((hash >> 32) as u32, number)))?;
        }
        Ok(entry.cell)
    }

    /// Removes a key that is known to be there, without reading it.
    fn remove_unread(&mut self, key: &K) -> Result<()> {
        let hash = key_hash(key);
        if let Some(place) = self.slots.find(hash, key) {
            return self.remove_at(place).map(drop);
        }
        let shard = self.slots.shard_of(hash);
        let shard = &mut self.slots[shard];
        self.capture.catch_up(shard);
        self.capture.log_saved_removal(&mut shard.log, (hash, key), &mut self.records)?;
        shard.elsewhere.note_absent(hash, key.clone());
        self.keys = self.keys.saturating_sub(1);
        self.meter.count(shard);
        Ok(())
    }

    /// Comes before entries move, since the meter knows that entry by its place.
    #[inline]
    fn weigh_last_written(&mut self) {
        if Entry::<K, C>::OWNS_HEAP {
            self.meter.weigh_last_written(&mut self.slots, &mut self.records.shapes);
        }
    }

    fn note_expiry(&mut self, expires_ms: i64) {
        if let Some(expiry) = &mut self.expiry {
            expiry.note(expires_ms);
        }
    }
}
