//! Sorts the records of shards, and hands them to the store.

use std::sync::Arc;

use holdpoint_codec::{Dictionary, Span};
use holdpoint_slots::Log;
use holdpoint_state_files::{GroupBuilder, Record};
use holdpoint_state_store::Store;

use crate::error::{Result, from_files};
use crate::records::{Order, Records};

/// Shards that come in the order of their positions share groups.
#[derive(Debug)]
pub struct Writer {
    pub store: Store,
    pub tree: usize,
    builder: GroupBuilder,
    /// The generation of the records in the builder, and the position after them.
    next: (u64, u64),
    order: Vec<u64>,
}

impl Writer {
    pub fn new(store: Store, tree: usize) -> Self {
        let builder = GroupBuilder::new(store.settings().sizes, true);
        Self { store, tree, builder, next: (0, 0), order: Vec::new() }
    }

    /// Adds the records of a shard with this `span`. Reads see them only after a [flush](Self::flush).
    pub fn append<K>(
        &mut self,
        generation: u64,
        log: &Log,
        span: Span,
        records: &Records<K>,
    ) -> Result<()> {
        if self.next.0 != generation || self.next.1 > span.start {
            self.flush(records)?;
        }
        self.next = (generation, span.end);
        self.push_all(log, span, records.order, records.shapes.dictionary())
    }

    /// It knows no key's type, and so is compiled once.
    fn push_all(
        &mut self,
        log: &Log,
        span: Span,
        order: Order,
        dictionary: &Arc<Dictionary>,
    ) -> Result<()> {
        for (logged, bytes) in log.sorted(span, &mut self.order) {
            let rank = order.rank(logged);
            if self.builder.is_full(rank) {
                let group = self.builder.finish(dictionary).expect("a full group has records");
                self.store.add(self.tree, self.next.0, group).map_err(from_files)?;
            }
            self.builder.push(Record { rank, bytes, key_bytes: logged.key_bytes as usize });
        }
        Ok(())
    }

    pub fn flush<K>(&mut self, records: &Records<K>) -> Result<()> {
        let Some(group) = self.builder.finish(records.shapes.dictionary()) else { return Ok(()) };
        self.store.add(self.tree, self.next.0, group).map_err(from_files)
    }

    /// Drops what has not been flushed.
    pub fn discard(&mut self) {
        *self = Self::new(self.store.clone(), self.tree);
    }
}
