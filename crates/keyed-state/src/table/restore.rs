//! Fills a table from saved blocks, oldest first.

use holdpoint_core::Timestamp;
use holdpoint_storage::StorageError;

use super::shard::{Entry, Extra, flag};
use super::{Cell, Table, read_expiry};
use crate::error::Result;
use crate::saved::{OpenBlock, Resumed};
use crate::{CodecError, Key, StateKind, Value, key_hash};
use holdpoint_codec::saved_key_hash;
use holdpoint_codec::{Decoder, tag};

/// How many records are read, and their slots prefetched, before the first is applied.
const BATCH: usize = 32;

/// A record that has been read: a cell and its expiry, or a removal.
type Change<K, C> = (u64, K, Option<(C, i64)>);

impl<K: Key, C: Cell> Table<K, C> {
    pub(super) fn check_saved(&self, kind: StateKind, version: u32) -> Result<()> {
        if kind != self.kind {
            let cause = format!("it was saved as {kind} state, not as {} state", self.kind);
            return Err(self.label.incompatible(cause));
        }
        if version != self.version && !self.migrations.contains_key(&version) {
            return Err(self.label.incompatible(format_args!(
                "it was saved at version {version}, and version {} has no migration from that",
                self.version
            )));
        }
        Ok(())
    }

    /// Prepares an empty table for the blocks of a checkpoint.
    pub(super) fn resume(&mut self, generation: u64, resumed: Option<Resumed>) {
        self.generation = generation;
        // With a disk most keys may never be in memory at once.
        let keys = resumed.as_ref().filter(|_| self.cache.is_none()).map_or(0, |saved| saved.keys);
        self.reserve(usize::try_from(keys).unwrap_or(0));
        if let Some(resumed) = resumed {
            self.rewrite_all = !resumed.is_complete;
            self.rotation.next = resumed.stalest_position;
            self.rotation.debt = resumed.debt;
            self.rotation.live_bytes = resumed.live_bytes;
        }
    }

    pub(super) fn apply_block(&mut self, block: &OpenBlock<'_>, now: Timestamp) -> Result<()> {
        let migration = self.migrations.remove(&block.version);
        let is_current = block.version == self.version;
        let applied = self.apply_records(block, migration.as_ref().filter(|_| !is_current), now);
        self.migrations.extend(migration.map(|migration| (block.version, migration)));
        // Old files would have to be read in the old way at every restore.
        self.rewrite_all |= !is_current;
        applied
    }

    fn apply_records(
        &mut self,
        block: &OpenBlock<'_>,
        items: super::Items<'_, C::Item>,
        now: Timestamp,
    ) -> Result<()> {
        let label = self.label.clone();
        let bad_key =
            |cause: &dyn std::fmt::Display| label.incompatible(format_args!("its key: {cause}"));
        let misfit = |error: CodecError| label.incompatible(error);
        let decoder = &mut Decoder::new(&block.records, &block.dictionary);
        // The saved hash is found from the bytes alone, so it shows a key type that now hashes otherwise.
        let first_key = Value::read(&mut Decoder::new(&block.records, &block.dictionary));
        let first_key = first_key.map_err(|error| StorageError::damaged(block.file, error))?;
        let mut expected_hash = Some(saved_key_hash(&first_key));
        let mut batch = Vec::with_capacity(BATCH);

        while !decoder.input.is_empty() {
            let key: K = decoder.take().map_err(|error| bad_key(&error))?;
            let hash = key_hash(&key);
            if expected_hash.take().is_some_and(|saved| saved != hash) || !block.span.contains(hash)
            {
                return Err(bad_key(&"the type has changed, and keys would no longer be found"));
            }
            let is_live = block.is_live(hash);
            let content = if decoder.input.eat(tag::REMOVED) {
                None
            } else {
                let expires_ms = self.restored_expiry(read_expiry(decoder).map_err(misfit)?, now);
                let cell = if decoder.input.eat(tag::PATCH) {
                    self.apply(&mut batch)?;
                    let base = if is_live { self.forget(hash, &key)? } else { None };
                    C::read_patch(base, decoder, items)
                } else {
                    C::read(decoder, items)
                };
                Some((cell.map_err(misfit)?, expires_ms))
            };
            if is_live {
                self.prefetch(hash);
                batch.push((hash, key, content));
                if batch.len() == BATCH {
                    self.apply(&mut batch)?;
                }
            }
        }
        // A dropped field must not come back from old files if a later type has its name again.
        self.rewrite_all |= decoder.has_skipped();
        self.apply(&mut batch)
    }

    #[inline]
    fn restored_expiry(&mut self, saved_ms: Option<i64>, now: Timestamp) -> i64 {
        self.rewrite_all |= saved_ms.is_some() != self.expiry.is_some();
        let Some(expiry) = &mut self.expiry else { return i64::MAX };
        let expires_ms = saved_ms.unwrap_or_else(|| expiry.deadline_ms(now));
        expiry.note(expires_ms);
        expires_ms
    }

    fn apply(&mut self, batch: &mut Vec<Change<K, C>>) -> Result<()> {
        for (hash, key, content) in batch.drain(..) {
            let Some((cell, expires_ms)) = content else {
                self.forget(hash, &key)?;
                continue;
            };
            let place = match self.locate(hash, &key, Timestamp::MIN)? {
                Some(place @ (shard, slot)) => {
                    let entry = self.shards[shard].entry_mut(slot);
                    entry.cell = cell;
                    entry.raise(flag::WRITTEN);
                    if let Some(extra) = self.shards[shard].extras.get_mut(slot) {
                        extra.expires_ms = expires_ms;
                    }
                    place
                }
                None => {
                    let entry = Entry::new(hash, flag::CAPTURED | flag::WRITTEN, key, cell);
                    self.insert(entry, Extra { expires_ms, heap_bytes: 0 })?
                }
            };
            self.weigh(place);
        }
        Ok(())
    }

    /// Removes a key without recording that as a change.
    fn forget(&mut self, hash: u64, key: &K) -> Result<Option<C>> {
        let Some(place) = self.locate(hash, key, Timestamp::MIN)? else { return Ok(None) };
        self.erase_from_disk(place)?;
        self.keys -= 1;
        Ok(Some(self.release(place).cell))
    }
}
