use std::any::TypeId;
use std::ops::{Deref, DerefMut};
use std::ptr;

use holdpoint_core::Timestamp;

use super::expiry::Expiry;
use super::{Cell, Table, Wanted};
use crate::error::Result;
use crate::saved::{CapturedState, OpenBlock, Outbox, Resumed};
use crate::span::Span;
use crate::{Key, StateKind};

/// A table of any cell type. It knows which, so getting that back takes no dynamic call.
pub(crate) struct Erased<K> {
    /// Invariant: this is the type behind `table`.
    kind: TypeId,
    table: Box<dyn AnyTable<K>>,
}

#[allow(unsafe_code, reason = "the dynamic call of `dyn Any` takes 3% of `bench keyed`")]
impl<K: Key> Erased<K> {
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

impl<K> Deref for Erased<K> {
    type Target = dyn AnyTable<K>;

    fn deref(&self) -> &Self::Target {
        &*self.table
    }
}

impl<K> DerefMut for Erased<K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.table
    }
}

/// What can be done with a table whose cell type is not known.
pub(crate) trait AnyTable<K>: Send {
    fn name(&self) -> &str;
    fn keys(&self) -> u64;
    fn prefetch_all(&self, hashes: &[u64]);

    fn barrier(&mut self);
    /// Does one slice of the oldest capture, and returns its summary if that was the last.
    fn capture(&mut self, outbox: &Outbox) -> Result<Option<CapturedState>>;
    fn request_rewrite(&mut self);
    /// Gives up every capture. A barrier must follow at once.
    fn abandon_captures(&mut self);

    fn next_expiry(&self) -> Option<Timestamp>;
    /// Does one slice of expiry if any is due, and returns whether it did.
    fn expire_some(&mut self, now: Timestamp) -> Result<bool>;

    /// Where a slice of keys that starts at `start` must end, to be of bounded size.
    fn end_of_slice(&self, start: u64) -> Result<u64>;
    fn collect_keys(&self, span: Span, now: Timestamp, out: &mut Vec<(u64, K)>) -> Result<()>;

    fn accepts(&self, kind: StateKind, version: u32) -> Result<()>;
    fn begin_restore(&mut self, generation: u64, resumed: Option<Resumed>);
    fn restore_block(&mut self, block: &OpenBlock<'_>, now: Timestamp) -> Result<()>;

    fn cached_bytes(&self) -> usize;
    fn evict(&mut self) -> Result<()>;
    fn is_resident(&self, hash: u64, key: &K) -> bool;
    fn wanted(&mut self, table: usize, hash: u64, key: &K) -> Result<Option<Wanted>>;
    fn install(&mut self, wanted: &Wanted, row: &[u8]) -> Result<()>;
}

impl<K: Key, C: Cell> AnyTable<K> for Table<K, C> {
    fn name(&self) -> &str {
        &self.label.state
    }

    fn keys(&self) -> u64 {
        self.keys
    }

    fn prefetch_all(&self, hashes: &[u64]) {
        // A table of one shard is small enough to stay in the processor's cache.
        if self.shards.len() > 1 {
            hashes.iter().for_each(|&hash| self.prefetch(hash));
        }
    }

    fn barrier(&mut self) {
        self.end_generation();
    }

    fn capture(&mut self, outbox: &Outbox) -> Result<Option<CapturedState>> {
        self.sweep(outbox)
    }

    fn request_rewrite(&mut self) {
        self.rewrite_all = true;
    }

    fn abandon_captures(&mut self) {
        self.captures.clear();
        self.rewrite_all = true;
    }

    fn next_expiry(&self) -> Option<Timestamp> {
        self.expiry.as_ref().and_then(Expiry::due)
    }

    fn expire_some(&mut self, now: Timestamp) -> Result<bool> {
        self.expire(now)
    }

    fn end_of_slice(&self, start: u64) -> Result<u64> {
        self.slice_end(start)
    }

    fn collect_keys(&self, span: Span, now: Timestamp, out: &mut Vec<(u64, K)>) -> Result<()> {
        self.keys_in(span, now.as_millis(), out)
    }

    fn accepts(&self, kind: StateKind, version: u32) -> Result<()> {
        self.check_saved(kind, version)
    }

    fn begin_restore(&mut self, generation: u64, resumed: Option<Resumed>) {
        self.resume(generation, resumed);
    }

    fn restore_block(&mut self, block: &OpenBlock<'_>, now: Timestamp) -> Result<()> {
        self.apply_block(block, now)
    }

    fn cached_bytes(&self) -> usize {
        self.cache.as_ref().map_or(0, |cache| cache.bytes)
    }

    fn evict(&mut self) -> Result<()> {
        self.evict_one()
    }

    fn is_resident(&self, hash: u64, key: &K) -> bool {
        !self.has_evicted_keys() || self.find(hash, key).is_some()
    }

    fn wanted(&mut self, table: usize, hash: u64, key: &K) -> Result<Option<Wanted>> {
        self.want(table, hash, key)
    }

    fn install(&mut self, wanted: &Wanted, row: &[u8]) -> Result<()> {
        self.install_row(wanted, row)
    }
}
