use std::mem::take;

use holdpoint_codec::Span;
use holdpoint_slots::{Entry, Extra, Shard, Slots, flag};
use holdpoint_state_files::RawBlock;

use super::spool::Spool;
use crate::cells::Cell;
use crate::error::Result;
use crate::spec::Key;
use crate::table::cache::Evicted;
use crate::table::records::Records;
use crate::upload_queue::UploadQueue;

/// A block is sent to the upload once it is this large.
pub(super) const BLOCK_BYTES: usize = if cfg!(test) { 128 } else { 256 << 10 };

/// What one barrier saves of one table, as far as it has been gathered into blocks.
#[derive(Debug)]
pub(super) struct Snapshot {
    pub(super) generation: u64,
    /// Where every entry is saved, changed or not.
    pub(super) rewrite: Span,
    /// How many keys the table had at the barrier.
    pub(super) keys: u64,
    /// The sweep has finished all shards before this position.
    pub(super) position: u64,
    /// The last key that the sweep has read from the disk.
    disk_cursor: Vec<u8>,
    pub(super) spool: Spool,
    /// The records of the block that is being filled, and a span that covers them.
    pub(super) block: Vec<u8>,
    pub(super) block_span: Span,
    pub(super) rewritten_bytes: u64,
    pub(super) total_bytes: u64,
}

/// Appends a pending entry's record, and returns its size if it is part of the `rewrite`.
#[inline]
fn encode<K: Key, C: Cell>(
    out: &mut Vec<u8>,
    entry: &mut Entry<K, C>,
    extra: Extra,
    rewrite: Span,
    records: &mut Records,
) -> Result<u64> {
    let (start, whole) = (out.len(), rewrite.contains(entry.hash()));
    records.write(out, entry, extra, whole)?;
    entry.cell.mark_saved();
    entry.raise(flag::CAPTURED);
    Ok(if whole { (out.len() - start) as u64 } else { 0 })
}

impl Snapshot {
    pub(super) fn new(
        generation: u64,
        rewrite: Span,
        keys: u64,
        position: u64,
        spool: Spool,
    ) -> Self {
        Self {
            generation,
            rewrite,
            keys,
            position,
            disk_cursor: Vec::new(),
            spool,
            block: Vec::new(),
            block_span: Span::default(),
            rewritten_bytes: 0,
            total_bytes: 0,
        }
    }

    /// Appends a pending entry's record to `out`, ahead of the sweep.
    #[inline]
    pub(super) fn encode_into<K: Key, C: Cell>(
        &mut self,
        out: &mut Vec<u8>,
        entry: &mut Entry<K, C>,
        extra: Extra,
        records: &mut Records,
    ) -> Result<()> {
        self.rewritten_bytes += encode(out, entry, extra, self.rewrite, records)?;
        Ok(())
    }

    /// Encodes the shard's entries that are pending for this, the oldest snapshot, until the block
    /// has `limit` bytes. It returns whether none is left.
    pub(super) fn encode_shard<K: Key, C: Cell>(
        &mut self,
        shard: &mut Shard<K, C>,
        records: &mut Records,
        limit: usize,
    ) -> Result<bool> {
        let (mut gathered, mut from) = ([0; 64], 0);
        loop {
            let count = shard.pending[0].slots.gather(from, &mut gathered);
            gathered[..count].iter().for_each(|&slot| shard.prefetch_slot(slot));
            for &slot in &gathered[..count] {
                if self.block.len() >= limit {
                    return Ok(false);
                }
                if let Some(entry) = &mut shard.slots[slot] {
                    let extra = shard.extras.get(slot).copied().unwrap_or(Extra::NONE);
                    self.rewritten_bytes +=
                        encode(&mut self.block, entry, extra, self.rewrite, records)?;
                }
                shard.pending[0].slots.put(slot, false);
                from = slot;
            }
            if count < gathered.len() {
                return Ok(true);
            }
        }
    }

    /// Copies the rewrite's next rows in `span` to the block, and returns how many bytes it read.
    pub(super) fn copy_rows<K: Key, C>(
        &mut self,
        evicted: &Evicted,
        slots: &Slots<K, C>,
        span: Span,
        records: &Records,
        bytes: usize,
    ) -> Result<usize> {
        let span = span.intersection(self.rewrite);
        evicted.visit(span, &mut self.disk_cursor, bytes, records, |written, hash, key, record| {
            if written <= self.generation && slots.find(hash, key).is_none() {
                self.block.extend_from_slice(record);
                self.rewritten_bytes += record.len() as u64;
            }
        })
    }

    /// Sends the block to the upload, unless it is empty, and begins the next.
    pub(super) fn send_block(&mut self, records: &Records, queue: &UploadQueue) {
        let (span, block) = (take(&mut self.block_span), take(&mut self.block));
        if !block.is_empty() {
            self.total_bytes += block.len() as u64;
            queue.push_block(RawBlock {
                state: records.name.state.clone(),
                sequence: self.generation,
                span,
                dictionary: records.shapes.dictionary().encoded().to_vec(),
                records: block,
            });
        }
    }
}
