//! Fills a table from saved blocks, oldest first.

use holdpoint_codec::{CodecError, Decoder, UnreadFields, Value, key_hash, saved_key_hash, tag};
use holdpoint_core::Timestamp;
use holdpoint_slots::{Entry, Extra, flag};
use holdpoint_state_files::OpenBlock;
use holdpoint_state_files::record::read_expiry;
use holdpoint_storage::StorageError;

use super::Table;
use crate::cells::{Cell, ItemReader};
use crate::error::Result;
use crate::spec::{Key, Migration};

/// How many records are read, and their slots prefetched, before the first is applied.
const BATCH: usize = 32;

/// A record that has been read: a cell and its expiry, or a removal.
type Change<K, C> = (u64, K, Option<(C, i64)>);

/// Applies blocks to one table. What it applies counts as saved, not as changed.
pub(super) struct Restorer<'a, K, C: Cell> {
    table: &'a mut Table<K, C>,
    now: Timestamp,
    batch: Vec<Change<K, C>>,
}

impl<'a, K: Key, C: Cell> Restorer<'a, K, C> {
    pub(super) fn new(table: &'a mut Table<K, C>, now: Timestamp) -> Self {
        Self { table, now, batch: Vec::with_capacity(BATCH) }
    }

    /// Adds the saved fields that the state's type does not read to `unread`.
    pub(super) fn apply(mut self, block: &OpenBlock<'_>, unread: &mut UnreadFields) -> Result<()> {
        let declaration = &mut self.table.declaration;
        let is_current = block.version == declaration.version;
        // It is taken out for as long as the table is borrowed.
        let migration = declaration.migrations.remove_entry(&block.version);
        let used = migration.as_ref().map(|(_, migration)| migration).filter(|_| !is_current);
        let applied = self.apply_records(block, used, unread);
        self.table.declaration.migrations.extend(migration);
        // Old files would have to be migrated at every restore. And a field that was dropped must
        // not come back from them if a later type has its name again.
        if !is_current || !unread.is_empty() {
            self.table.capture.request_rewrite();
        }
        applied
    }

    fn apply_records(
        &mut self,
        block: &OpenBlock<'_>,
        migration: Option<&Migration<C::Item>>,
        unread: &mut UnreadFields,
    ) -> Result<()> {
        let name = self.table.records.name.clone();
        let bad_key =
            |cause: &dyn std::fmt::Display| name.incompatible(format_args!("its key: {cause}"));
        let misfit = |error: CodecError| name.incompatible(error);
        let decoder = &mut Decoder::new(&block.records, &block.dictionary);
        // The saved hash is found from the bytes alone, so it shows a key type that now hashes otherwise.
        let first_key = Value::read(&mut Decoder::new(&block.records, &block.dictionary));
        let first_key = first_key.map_err(|error| StorageError::damaged(block.file, error))?;
        let mut expected_hash = Some(saved_key_hash(&first_key));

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
                let expires_ms = self.expiry_of(read_expiry(decoder).map_err(misfit)?);
                let items = &mut ItemReader { migration, unread: is_live.then_some(&mut *unread) };
                let cell = if decoder.input.eat(tag::PATCH) {
                    self.flush()?;
                    let base = if is_live { take(self.table, hash, &key)? } else { None };
                    C::read_patch(base, decoder, items)
                } else {
                    C::read(decoder, items)
                };
                Some((cell.map_err(misfit)?, expires_ms))
            };
            if is_live {
                self.table.prefetch(hash);
                self.batch.push((hash, key, content));
                if self.batch.len() == BATCH {
                    self.flush()?;
                }
            }
        }
        self.flush()
    }

    /// When a record that was saved with this time expires, now that the time to live may differ.
    #[inline]
    fn expiry_of(&mut self, saved_ms: Option<i64>) -> i64 {
        if saved_ms.is_some() != self.table.expiry.is_some() {
            self.table.capture.request_rewrite();
        }
        let Some(expiry) = &mut self.table.expiry else { return i64::MAX };
        let expires_ms = saved_ms.unwrap_or_else(|| expiry.renew(self.now));
        expiry.note(expires_ms);
        expires_ms
    }

    fn flush(&mut self) -> Result<()> {
        let table = &mut *self.table;
        for (hash, key, content) in self.batch.drain(..) {
            let Some((cell, expires_ms)) = content else {
                take(table, hash, &key)?;
                continue;
            };
            let place = match table.locate(hash, &key, Timestamp::MIN)? {
                Some(place @ (shard, slot)) => {
                    let entry = table.slots[shard].entry_mut(slot);
                    entry.cell = cell;
                    entry.raise(flag::WRITTEN);
                    if let Some(extra) = table.slots[shard].extras.get_mut(slot) {
                        extra.expires_ms = expires_ms;
                    }
                    place
                }
                None => {
                    let entry = Entry::new(hash, flag::CAPTURED | flag::WRITTEN, key, cell);
                    table.insert(entry, Extra { expires_ms, heap_bytes: 0 })?
                }
            };
            table.weigh(place);
        }
        Ok(())
    }
}

/// Removes a key without recording that as a change.
fn take<K: Key, C: Cell>(table: &mut Table<K, C>, hash: u64, key: &K) -> Result<Option<C>> {
    table.locate(hash, key, Timestamp::MIN)?.map(|place| table.discard(place)).transpose()
}
