//! A table as its step sees it, without the type of its cells.

use std::any::TypeId;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::task::Waker;

use holdpoint_codec::{Span, key_hash};
use holdpoint_core::Timestamp;
use holdpoint_state_files::record::Change;
use holdpoint_state_files::{Group, Rank, Role, SavedState, SavedTree, TreeSummary};
use holdpoint_state_store::Captured;

use super::expiry::{Expiry, is_over};
use super::wanted::{Answers, Wanted};
use super::{Kind, Table};
use crate::cells::Check;
use crate::error::{Result, StateName};
use crate::spec::Key;

/// A table of any cell type. It knows which, so getting that back takes no dynamic call.
pub(crate) struct DynTable<K> {
    /// Invariant: this is the type behind `table`.
    kind: TypeId,
    table: Box<dyn AnyTable<K>>,
}

#[allow(unsafe_code, reason = "the dynamic call of `dyn Any` takes 3% of `bench keyed`")]
impl<K: Key> DynTable<K> {
    pub(crate) fn new<C: Kind<K>>(table: Table<K, C>) -> Self {
        Self { kind: TypeId::of::<Table<K, C>>(), table: Box::new(table) }
    }

    #[inline(always)]
    pub(crate) fn typed<C: Kind<K>>(&self) -> Option<&Table<K, C>> {
        // SAFETY: `kind` is the type that `new` boxed, and the box is never replaced.
        (self.kind == TypeId::of::<Table<K, C>>())
            .then(|| unsafe { &*ptr::from_ref(&*self.table).cast() })
    }

    #[inline(always)]
    pub(crate) fn typed_mut<C: Kind<K>>(&mut self) -> Option<&mut Table<K, C>> {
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

/// What can be done with a table whose cell type is not known. It all includes the table's chunks.
pub(crate) trait AnyTable<K>: Send {
    fn name(&self) -> &StateName;
    fn keys(&self) -> u64;
    fn prefetch_all(&self, hashes: &[u64]);
    fn remove_unread(&mut self, key: &K) -> Result<()>;

    fn barrier(&mut self);
    /// The generation of the oldest snapshot that is open.
    fn oldest_snapshot(&self) -> Option<u64>;
    /// Does one slice of that snapshot, and returns whether it was the last. Each tree that is done is
    /// summed up in `done`, with its index.
    fn capture(&mut self, done: &mut Vec<(usize, Captured)>) -> Result<bool>;
    fn request_rewrite(&mut self);
    /// Gives up every snapshot, and names the `trees`. A barrier must follow at once.
    fn abandon_snapshots(&mut self, trees: &mut Vec<usize>);

    fn next_expiry(&self) -> Option<Timestamp>;
    /// Does one slice of expiry if any is due, and returns whether it did.
    fn expire_some(&mut self, now: Timestamp) -> Result<bool>;

    /// Brings all keys of a short stretch at the start of `span` into memory, and returns its end.
    fn read_slice(&mut self, span: Span) -> Result<u64>;
    /// Appends the keys in such a stretch that have not expired.
    fn collect_keys(&self, span: Span, now: Timestamp, out: &mut Vec<(u64, K)>);

    fn accepts(&self, saved: SavedState<'_>) -> Result<()>;
    /// Whether it would write records like those of a saved tree.
    fn writes_as(&self, saved: &TreeSummary) -> bool;
    /// Whether this very program has written or checked all of that tree.
    fn is_own(&self, saved: &TreeSummary) -> bool;
    fn adopt(&mut self, keys: &[&SavedTree], chunks: &[&SavedTree], fills: bool);
    /// The indexes of its trees, that of chunks first.
    fn trees(&self) -> Vec<(Role, usize)>;
    /// Checks the next records of one of those, which reach to `end`, and returns how many they are.
    fn check(
        &mut self,
        role: Role,
        group: Option<&Group>,
        end: Rank,
        check: &mut Check,
    ) -> Result<u64>;
    fn set_keys(&mut self, role: Role, keys: u64);
    fn replay(
        &mut self,
        change: Change<'_>,
        version: u32,
        now: Timestamp,
        check: &mut Check,
    ) -> Result<()>;
    fn fill_in_background(&mut self);
    /// Takes in some of what the background has read, and returns whether there was any.
    fn fill_some(&mut self, waker: &Waker) -> Result<bool>;

    fn is_complete(&self) -> bool;
    fn cached_bytes(&self) -> usize;
    fn evict(&mut self) -> Result<()>;
    fn is_resident(&self, hash: u64, key: &K) -> bool;
    fn want(&mut self, keys: &[(u64, &K)]) -> Result<Option<Wanted>>;
    fn install(&mut self, answers: &Answers) -> Result<()>;
}

impl<K: Key, C: Kind<K>> AnyTable<K> for Table<K, C> {
    fn name(&self) -> &StateName {
        Self::name(self)
    }

    fn keys(&self) -> u64 {
        self.keys
    }

    fn prefetch_all(&self, hashes: &[u64]) {
        // A table of one shard is small enough to stay in the processor's cache.
        if self.slots.shards() > 1 {
            hashes.iter().for_each(|&hash| self.prefetch(hash));
        }
    }

    fn remove_unread(&mut self, key: &K) -> Result<()> {
        Self::remove_unread(self, key)
    }

    fn barrier(&mut self) {
        self.chunks.iter_mut().for_each(|chunks| chunks.barrier());
        let role = self.records.order.role();
        let summary = TreeSummary {
            state: self.records.name.state.clone(),
            role,
            kind: self.declaration.kind,
            version: self.declaration.version,
            keys: self.keys,
            expires: self.records.expires,
            next_expiry: self.expiry.as_ref().and_then(Expiry::due).map(Timestamp::as_millis),
            program: self.program.filter(|_| role == Role::Keys),
            next_chunk: (role == Role::Chunks).then_some(self.next_chunk),
        };
        self.capture.barrier::<C>(Captured {
            awaits_whole: false,
            summary,
            removed_keys: 0,
            is_complete: self.is_complete,
        });
    }

    fn oldest_snapshot(&self) -> Option<u64> {
        self.capture.oldest()
    }

    fn capture(&mut self, done: &mut Vec<(usize, Captured)>) -> Result<bool> {
        if let Some(chunks) =
            self.chunks.as_mut().filter(|it| it.oldest_snapshot() == self.capture.oldest())
        {
            return chunks.capture(done).map(|_| false);
        }
        // The sweep may split a shard, which moves its entries.
        self.weigh_last_written();
        let captured = self.capture.sweep(&mut self.slots, &mut self.records, &mut self.meter)?;
        Ok(captured.map(|captured| done.push((self.capture.writer.tree, captured))).is_some())
    }

    fn request_rewrite(&mut self) {
        self.chunks.iter_mut().for_each(|chunks| chunks.request_rewrite());
        self.capture.request_rewrite();
    }

    fn abandon_snapshots(&mut self, trees: &mut Vec<usize>) {
        self.chunks.iter_mut().for_each(|chunks| chunks.abandon_snapshots(trees));
        self.capture.abandon();
        trees.push(self.capture.writer.tree);
    }

    fn next_expiry(&self) -> Option<Timestamp> {
        self.expiry.as_ref().and_then(Expiry::due).filter(|_| self.can_expire())
    }

    fn expire_some(&mut self, now: Timestamp) -> Result<bool> {
        Self::expire_some(self, now)
    }

    fn read_slice(&mut self, span: Span) -> Result<u64> {
        Self::read_slice(self, span)
    }

    fn collect_keys(&self, mut span: Span, now: Timestamp, out: &mut Vec<(u64, K)>) {
        while !span.is_empty() {
            let shard = &self.slots[self.slots.shard_at(span.start)];
            for (slot, entry) in shard.slots.iter().enumerate() {
                let Some(entry) = entry else { continue };
                if span.contains(entry.hash()) && !is_over(shard.extra(slot).expires_ms, now) {
                    out.push((key_hash(&entry.key), entry.key.clone()));
                }
            }
            span.start = shard.span.end;
        }
    }

    fn accepts(&self, saved: SavedState<'_>) -> Result<()> {
        self.declaration.accepts(saved).map_err(|cause| self.records.name.incompatible(cause))
    }

    fn writes_as(&self, saved: &TreeSummary) -> bool {
        saved.version == self.declaration.version && saved.expires == self.records.expires
    }

    fn is_own(&self, saved: &TreeSummary) -> bool {
        self.program.is_some() && saved.program == self.program
    }

    fn adopt(&mut self, keys: &[&SavedTree], chunks: &[&SavedTree], fills: bool) {
        self.chunks.iter_mut().for_each(|table| table.adopt(chunks, &[], fills));
        Self::adopt(self, keys, fills);
    }

    fn trees(&self) -> Vec<(Role, usize)> {
        let chunks = self.chunks.iter().flat_map(|chunks| chunks.trees());
        chunks.chain([(self.records.order.role(), self.capture.writer.tree)]).collect()
    }

    fn check(
        &mut self,
        role: Role,
        group: Option<&Group>,
        end: Rank,
        check: &mut Check,
    ) -> Result<u64> {
        match self.chunks.as_mut().filter(|_| role == Role::Chunks) {
            Some(chunks) => chunks.check(role, group, end, check),
            None => self.take_saved(group, end, Some(check)),
        }
    }

    fn set_keys(&mut self, role: Role, keys: u64) {
        match self.chunks.as_mut().filter(|_| role == Role::Chunks) {
            Some(chunks) => chunks.set_keys(role, keys),
            None => self.keys = keys,
        }
    }

    fn replay(
        &mut self,
        change: Change<'_>,
        version: u32,
        now: Timestamp,
        check: &mut Check,
    ) -> Result<()> {
        Self::replay(self, change, version, now, check)
    }

    fn fill_in_background(&mut self) {
        self.chunks.iter_mut().for_each(|chunks| chunks.fill_in_background());
        Self::fill_in_background(self);
    }

    fn fill_some(&mut self, waker: &Waker) -> Result<bool> {
        Ok(Self::fill_some(self, waker)?
            || self.chunks.as_mut().map_or(Ok(false), |it| it.fill_some(waker))?)
    }

    fn is_complete(&self) -> bool {
        self.is_complete && self.chunks.as_ref().is_none_or(|chunks| chunks.is_complete())
    }

    fn cached_bytes(&self) -> usize {
        self.meter.bytes.max(self.chunks.as_ref().map_or(0, |chunks| chunks.cached_bytes()))
    }

    fn evict(&mut self) -> Result<()> {
        match self.chunks.as_mut().filter(|chunks| chunks.cached_bytes() > self.meter.bytes) {
            Some(chunks) => chunks.evict(),
            None => Self::evict(self),
        }
    }

    fn is_resident(&self, hash: u64, key: &K) -> bool {
        self.is_complete || self.slots.find(hash, key).is_some() || !self.is_unknown(hash, key)
    }

    fn want(&mut self, keys: &[(u64, &K)]) -> Result<Option<Wanted>> {
        Self::want(self, keys)
    }

    fn install(&mut self, answers: &Answers) -> Result<()> {
        Self::install(self, answers)
    }
}
