//! A table as its step sees it, without the type of its cells.

use std::any::TypeId;
use std::ops::{Deref, DerefMut};
use std::ptr;

use holdpoint_codec::{Span, UnreadFields, key_hash};
use holdpoint_core::Timestamp;
use holdpoint_state_files::{CapturedState, OpenBlock, ResumedState, StateSection};

use super::Table;
use super::cache::RowRequest;
use super::expiry::{Expiry, is_over};
use super::restore::Restorer;
use crate::cells::Cell;
use crate::error::{Result, StateName};
use crate::spec::Key;
use crate::upload_queue::UploadQueue;

/// A table of any cell type. It knows which, so getting that back takes no dynamic call.
pub(crate) struct DynTable<K> {
    /// Invariant: this is the type behind `table`.
    kind: TypeId,
    table: Box<dyn AnyTable<K>>,
}

#[allow(unsafe_code, reason = "the dynamic call of `dyn Any` takes 3% of `bench keyed`")]
impl<K: Key> DynTable<K> {
    pub(crate) fn new<C: Cell>(table: Table<K, C>) -> Self {
        Self { kind: TypeId::of::<Table<K, C>>(), table: Box::new(table) }
    }

    #[inline(always)]
    pub(crate) fn typed<C: Cell>(&self) -> Option<&Table<K, C>> {
        // SAFETY: `kind` is the type that `new` boxed, and the box is never replaced.
        (self.kind == TypeId::of::<Table<K, C>>())
            .then(|| unsafe { &*ptr::from_ref(&*self.table).cast() })
    }

    #[inline(always)]
    pub(crate) fn typed_mut<C: Cell>(&mut self) -> Option<&mut Table<K, C>> {
        // SAFETY: as in `typed`.
        (self.kind == TypeId::of::<Table<K, C>>())
            .then(|| unsafe { &mut *ptr::from_mut(&mut *self.table).cast() })
    }
}

impl<K> Deref for DynTable<K> {
    type Target = dyn AnyTable<K>;

    fn deref(&self) -> &Self::Target {
        &*self.table
    }
}

impl<K> DerefMut for DynTable<K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.table
    }
}

/// What can be done with a table whose cell type is not known.
pub(crate) trait AnyTable<K>: Send {
    fn name(&self) -> &StateName;
    fn keys(&self) -> u64;
    fn prefetch_all(&self, hashes: &[u64]);

    fn barrier(&mut self);
    /// Does one slice of the oldest snapshot, and returns its summary if that was the last.
    fn capture(&mut self, queue: &UploadQueue) -> Result<Option<CapturedState>>;
    fn request_rewrite(&mut self);
    /// Gives up every snapshot. A barrier must follow at once.
    fn abandon_snapshots(&mut self);

    fn next_expiry(&self) -> Option<Timestamp>;
    /// Does one slice of expiry if any is due, and returns whether it did.
    fn expire_some(&mut self, now: Timestamp) -> Result<bool>;

    /// Where a slice of keys that starts at `start` must end, to be of bounded size.
    fn end_of_slice(&self, start: u64) -> Result<u64>;
    /// Appends the keys in such a slice that have not expired.
    fn collect_keys(&self, span: Span, now: Timestamp, out: &mut Vec<(u64, K)>) -> Result<()>;

    fn accepts(&self, saved: &StateSection) -> Result<()>;
    /// Prepares an empty table for the blocks of a checkpoint.
    fn begin_restore(&mut self, generation: u64, saved: Option<ResumedState>);
    fn restore_block(
        &mut self,
        block: &OpenBlock<'_>,
        now: Timestamp,
        unread: &mut UnreadFields,
    ) -> Result<()>;

    fn cached_bytes(&self) -> usize;
    fn evict(&mut self) -> Result<()>;
    fn is_resident(&self, hash: u64, key: &K) -> bool;
    fn request_row(&mut self, hash: u64, key: &K) -> Result<Option<RowRequest>>;
    fn install_row(&mut self, request: &RowRequest, row: &[u8]) -> Result<()>;
}

impl<K: Key, C: Cell> AnyTable<K> for Table<K, C> {
    fn name(&self) -> &StateName {
        &self.records.name
    }

    fn keys(&self) -> u64 {
        Self::keys(self)
    }

    fn prefetch_all(&self, hashes: &[u64]) {
        // A table of one shard is small enough to stay in the processor's cache.
        if self.slots.shards() > 1 {
            hashes.iter().for_each(|&hash| self.prefetch(hash));
        }
    }

    fn barrier(&mut self) {
        self.capture.barrier::<C>(Self::keys(self));
    }

    fn capture(&mut self, queue: &UploadQueue) -> Result<Option<CapturedState>> {
        // The sweep may split a shard, which moves its entries.
        self.weigh_last_written();
        let Self { slots, capture, cache, records, declaration, .. } = self;
        let evicted = cache.as_ref().map(|cache| &cache.evicted);
        let is_whole = capture.sweep(slots, evicted, records, queue)?;
        let (name, kind, version) = (&records.name.state, declaration.kind, declaration.version);
        Ok(is_whole.then(|| capture.finish(name.clone(), kind, version)))
    }

    fn request_rewrite(&mut self) {
        self.capture.request_rewrite();
    }

    fn abandon_snapshots(&mut self) {
        self.capture.abandon();
    }

    fn next_expiry(&self) -> Option<Timestamp> {
        self.expiry.as_ref().and_then(Expiry::due)
    }

    fn expire_some(&mut self, now: Timestamp) -> Result<bool> {
        Self::expire_some(self, now)
    }

    fn end_of_slice(&self, start: u64) -> Result<u64> {
        let span = Span { start, end: self.slots[self.slots.shard_at(start)].span.end };
        self.cache.as_ref().map_or(Ok(span.end), |cache| cache.evicted.end_of_slice(span))
    }

    fn collect_keys(&self, span: Span, now: Timestamp, out: &mut Vec<(u64, K)>) -> Result<()> {
        let shard = &self.slots[self.slots.shard_at(span.start)];
        for (slot, entry) in shard.slots.iter().enumerate() {
            let Some(entry) = entry else { continue };
            if span.contains(entry.hash()) && !is_over(shard.extra(slot).expires_ms, now) {
                out.push((key_hash(&entry.key), entry.key.clone()));
            }
        }
        let Some(cache) = &self.cache else { return Ok(()) };
        for (hash, key, expires_ms) in
            cache.evicted.heads(span, &mut Vec::new(), usize::MAX, &self.records)?
        {
            if !is_over(expires_ms, now) && self.slots.find(hash, &key).is_none() {
                out.push((hash, key));
            }
        }
        Ok(())
    }

    fn accepts(&self, saved: &StateSection) -> Result<()> {
        self.declaration.accepts(saved).map_err(|cause| self.records.name.incompatible(cause))
    }

    fn begin_restore(&mut self, generation: u64, saved: Option<ResumedState>) {
        // With a disk most keys may never be in memory at once.
        let keys = saved.as_ref().filter(|_| self.cache.is_none()).map_or(0, |saved| saved.keys);
        self.slots.reserve(usize::try_from(keys).unwrap_or(0), generation);
        self.capture.resume(generation, saved.as_ref());
    }

    fn restore_block(
        &mut self,
        block: &OpenBlock<'_>,
        now: Timestamp,
        unread: &mut UnreadFields,
    ) -> Result<()> {
        Restorer::new(self, now).apply(block, unread)
    }

    fn cached_bytes(&self) -> usize {
        self.cache.as_ref().map_or(0, |cache| cache.bytes)
    }

    fn evict(&mut self) -> Result<()> {
        Self::evict(self)
    }

    fn is_resident(&self, hash: u64, key: &K) -> bool {
        self.cache.as_ref().is_none_or(|cache| cache.evicted.keys == 0)
            || self.slots.find(hash, key).is_some()
    }

    fn request_row(&mut self, hash: u64, key: &K) -> Result<Option<RowRequest>> {
        let cache = self.cache.as_ref().filter(|_| !self.is_resident(hash, key));
        cache.map(|cache| cache.evicted.request(hash, key, &mut self.records)).transpose()
    }

    fn install_row(&mut self, request: &RowRequest, row: &[u8]) -> Result<()> {
        self.weigh_last_written();
        if self.cache.as_ref().is_some_and(|cache| cache.evicted.is_unchanged(request)) {
            self.load(row)?;
        }
        Ok(())
    }
}
