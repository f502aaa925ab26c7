//! One state's entries: where they are, which have changed, and what each barrier is still owed.
//!
//! A barrier only ends a *generation*. A shard learns of it when it is next touched, and then owes
//! that barrier its changed entries, and all those in the range that is being rewritten. An owed
//! entry is encoded by the capture's sweep, or just before it changes, whichever comes first.

mod bits;
mod capture;
mod cell;
mod erased;
mod eviction;
mod expiry;
mod growth;
mod restore;
mod rotation;
mod shard;
mod spool;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use capture::Capture;
pub(crate) use cell::{Cell, Items, expect, read_expiry, read_item};
pub(crate) use erased::Erased;
pub(crate) use eviction::Wanted;
use expiry::Expiry;
use holdpoint_core::Timestamp;
use rotation::Rotation;
use shard::{Entry, Extent, Extra, Shard, flag};
use spool::Spool;

use crate::disk::Disk;
use crate::error::{Label, Result};
use crate::span::Share;
use crate::spec::Migration;
use crate::{Key, StateError, StateKind, StateSpec, key_hash};
use holdpoint_codec::{Encoder, Shapes, tag};

/// What all tables of one step on one worker have in common.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub(crate) step: Arc<str>,
    pub(crate) share: Share,
    pub(crate) disk: Option<Arc<Disk>>,
}

/// A shard and a slot in it. It holds until an entry is added or removed.
type Place = (usize, usize);

pub(crate) struct Table<K, C: Cell> {
    shards: Vec<Shard<K, C>>,
    /// The shard for each value of an offset's highest `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    share: Share,
    /// Ends at each barrier. It is also the sequence number of the blocks that the barrier saves.
    generation: u64,
    /// How many keys were written in this generation.
    changed_keys: u64,
    removed_keys: u64,
    keys: u64,
    resident_keys: u64,
    /// Whether the next barrier saves everything, so that no change needs to be logged.
    rewrite_all: bool,
    /// Logs of this generation that left their shards.
    spool: Spool,
    /// Oldest first.
    captures: VecDeque<Capture>,
    rotation: Rotation,
    expiry: Option<Expiry>,
    shapes: Shapes,
    label: Label,
    kind: StateKind,
    version: u32,
    migrations: BTreeMap<u32, Migration<C::Item>>,
    cache: Option<eviction::Cache>,
    /// Whether entries have an [`Extra`].
    has_extras: bool,
}

impl<K: Key, C: Cell> Table<K, C> {
    /// `number` tells its entries from other tables' on the disk.
    pub(crate) fn new(
        site: &Site,
        number: u16,
        generation: u64,
        kind: StateKind,
        spec: StateSpec<C::Item>,
    ) -> Self {
        let has_extras = spec.time_to_live.is_some() || (site.disk.is_some() && Self::OWNS_HEAP);
        let extent = Extent { span: site.share.span(), first_offset: 0, depth: 0 };
        Self {
            shards: vec![Shard::new(extent, 0, generation, has_extras)],
            directory: vec![0],
            depth: 0,
            share: site.share,
            generation,
            changed_keys: 0,
            removed_keys: 0,
            keys: 0,
            resident_keys: 0,
            rewrite_all: true,
            spool: Spool::default(),
            captures: VecDeque::new(),
            rotation: Rotation::new(extent.span),
            expiry: spec.time_to_live.map(Expiry::new),
            shapes: Shapes::default(),
            label: Label { step: site.step.clone(), state: spec.name.into() },
            kind,
            version: spec.version,
            migrations: spec.migrations,
            cache: site.disk.clone().map(|disk| eviction::Cache::new(disk, number)),
            has_extras,
        }
    }

    #[inline(always)]
    fn shard_of(&self, hash: u64) -> usize {
        self.directory[(self.share.offset(hash) >> (32 - self.depth)) as usize] as usize
    }

    #[inline]
    fn shard_at(&self, position: u64) -> usize {
        self.shard_of(position << 32)
    }

    #[inline(always)]
    fn find(&self, hash: u64, key: &K) -> Option<Place> {
        let shard = self.shard_of(hash);
        self.shards[shard].find(hash, key).map(|slot| (shard, slot))
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u64) {
        self.shards[self.shard_of(hash)].prefetch(hash);
    }

    #[inline]
    pub(crate) fn get(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<&C>> {
        let place = self.locate(hash, key, now)?;
        Ok(place.map(|(shard, slot)| &self.shards[shard].entry(slot).cell))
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
            Some(place) if wanted(&self.shards[place.0].entry(place.1).cell) => {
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
        let place = match self.find(hash, key) {
            Some(place) if self.shards[place.0].quick_generation == self.generation => place,
            found => self.open_for_write(found, hash, key, now, make)?,
        };
        Ok(self.mark_written(place))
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

    pub(crate) fn remove(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<C>> {
        self.locate(hash, key, now)?.map(|place| self.remove_at(place)).transpose()
    }

    /// Finds a key that has not expired, bringing it in from the disk if need be.
    #[inline]
    fn locate(&mut self, hash: u64, key: &K, now: Timestamp) -> Result<Option<Place>> {
        self.confirm(self.find(hash, key), hash, key, now)
    }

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
            Some(place) if self.has_expired(place, now) => self.remove_at(place).map(|_| None),
            found => Ok(found),
        }
    }

    #[inline]
    fn prepare_write(&mut self, place: Place, now: Timestamp) -> Result<()> {
        self.pay(place)?;
        if self.has_extras {
            self.renew(place, now);
            self.weigh_later(place);
        }
        Ok(())
    }

    #[inline(always)]
    fn mark_written(&mut self, (shard, slot): Place) -> &mut C {
        let shard = &mut self.shards[shard];
        self.changed_keys += u64::from(shard.changed.insert(slot));
        let entry = shard.entry_mut(slot);
        entry.raise(flag::USED | flag::WRITTEN);
        &mut entry.cell
    }

    /// Adds a new key, as not yet changed.
    #[inline]
    fn insert(&mut self, entry: Entry<K, C>, extra: Extra) -> Result<Place> {
        let place = self.admit(entry, extra)?;
        self.keys += 1;
        Ok(place)
    }

    /// Brings an entry into memory.
    #[inline]
    fn admit(&mut self, entry: Entry<K, C>, extra: Extra) -> Result<Place> {
        let mut shard = self.shard_of(entry.hash());
        if !self.shards[shard].span.contains(entry.hash()) {
            return Err(StateError::invalid(&self.label.step, "another worker owns this key"));
        }
        self.catch_up(shard);
        if self.shards[shard].is_full() {
            self.grow(shard);
            shard = self.shard_of(entry.hash());
        }
        self.resident_keys += 1;
        self.account(0, Self::SLOT_BYTES + extra.heap_bytes);
        Ok((shard, self.shards[shard].place(entry, extra)))
    }

    fn remove_at(&mut self, place @ (shard, slot): Place) -> Result<C> {
        self.pay(place)?;
        self.erase_from_disk(place)?;
        let Shard { slots, log, .. } = &mut self.shards[shard];
        if let Some(entry) = slots[slot].as_ref().filter(|entry| entry.has(flag::CAPTURED)) {
            self.removed_keys += 1;
            if !self.rewrite_all {
                let start = log.len();
                if let Err(error) = Encoder::new(log, &mut self.shapes).put(&entry.key) {
                    log.truncate(start);
                    return Err(self.label.unsavable(error));
                }
                log.push(tag::REMOVED);
            }
        }
        self.keys -= 1;
        let cell = self.release(place).cell;
        self.spill(shard)?;
        Ok(cell)
    }

    /// Takes an entry that is not owed out of memory.
    fn release(&mut self, (shard, slot): Place) -> Entry<K, C> {
        self.weigh_last_written();
        self.account(Self::SLOT_BYTES + self.shards[shard].extra(slot).heap_bytes, 0);
        self.resident_keys -= 1;
        self.changed_keys -= u64::from(self.shards[shard].changed.get(slot));
        let entry = self.shards[shard].take(slot);
        if self.shards[shard].is_sparse() {
            self.resize(shard);
        }
        entry
    }
}
