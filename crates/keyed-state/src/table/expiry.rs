//! Time to live. A key that has expired is removed when it is met, or by a pass over the table.

use std::time::Duration;

use holdpoint_core::Timestamp;

use super::{Cell, Place, Table};
use crate::Key;
use crate::error::Result;

/// Passes start at most this many times in one time to live. Every key was written within that
/// time, so the passes cost a constant for each write.
const PASSES: u32 = 4;
const REMOVALS_PER_SLICE: usize = if cfg!(test) { 4 } else { 512 };

#[derive(Debug)]
pub(super) struct Expiry {
    time_to_live: Duration,
    /// No key expires before this, except those that the current pass has yet to see.
    earliest: Timestamp,
    next_pass: Timestamp,
    /// The position that the current pass has reached.
    pass: Option<u64>,
    /// The last key that the pass has read from the disk.
    disk_cursor: Vec<u8>,
}

impl Expiry {
    pub(super) fn new(time_to_live: Duration) -> Self {
        let (earliest, next_pass) = (Timestamp::MAX, Timestamp::MIN);
        Self { time_to_live, earliest, next_pass, pass: None, disk_cursor: Vec::new() }
    }

    /// When a key that is written `now` expires.
    pub(super) fn deadline_ms(&self, now: Timestamp) -> i64 {
        (now + self.time_to_live).as_millis()
    }

    pub(super) fn note(&mut self, expires_ms: i64) {
        self.earliest = self.earliest.min(Timestamp::from_millis(expires_ms));
    }

    /// When there is next something to do.
    pub(super) fn due(&self) -> Option<Timestamp> {
        match self.pass {
            Some(_) => Some(self.next_pass - self.time_to_live),
            None => (self.earliest < Timestamp::MAX).then(|| self.earliest.max(self.next_pass)),
        }
    }
}

fn is_over(expires_ms: i64, now: Timestamp) -> bool {
    expires_ms <= now.as_millis() && expires_ms < i64::MAX
}

impl<K: Key, C: Cell> Table<K, C> {
    #[inline]
    pub(super) fn has_expired(&self, (shard, slot): Place, now: Timestamp) -> bool {
        self.has_extras && is_over(self.shards[shard].extras[slot].expires_ms, now)
    }

    pub(super) fn renew(&mut self, (shard, slot): Place, now: Timestamp) {
        if let Some(expiry) = &mut self.expiry {
            let expires_ms = expiry.deadline_ms(now);
            self.shards[shard].extras[slot].expires_ms = expires_ms;
            expiry.note(expires_ms);
        }
    }

    pub(super) fn note_expiry(&mut self, expires_ms: i64) {
        if let Some(expiry) = &mut self.expiry {
            expiry.note(expires_ms);
        }
    }

    /// Does one slice of a pass if one is due, and returns whether it did.
    pub(super) fn expire(&mut self, now: Timestamp) -> Result<bool> {
        let span = self.share.span();
        let Some(expiry) = &mut self.expiry else { return Ok(false) };
        if expiry.pass.is_none() {
            if expiry.due().is_none_or(|due| due > now) {
                return Ok(false);
            }
            expiry.earliest = Timestamp::MAX;
            expiry.next_pass = now + expiry.time_to_live / PASSES;
            expiry.disk_cursor.clear();
        }
        let position = *expiry.pass.get_or_insert(span.start);
        let mut cursor = std::mem::take(&mut expiry.disk_cursor);

        let shard = self.shard_at(position);
        let end = self.shards[shard].span.end;
        let done = !self.expire_on_disk(shard, &mut cursor, now)? && !self.expire_in(shard, now)?;

        let expiry = self.expiry.as_mut().expect("the table has a time to live");
        expiry.disk_cursor = cursor;
        if done {
            expiry.pass = (end < span.end).then_some(end);
        }
        Ok(true)
    }

    /// Returns whether it removed any. If so entries have moved, and the shard needs another look.
    fn expire_in(&mut self, shard: usize, now: Timestamp) -> Result<bool> {
        let (mut slot, mut removed, mut earliest_ms) = (0, 0, i64::MAX);
        while let Some(extra) = self.shards[shard].extras.get(slot) {
            if !is_over(extra.expires_ms, now) {
                earliest_ms = earliest_ms.min(extra.expires_ms);
                slot += 1;
            } else if removed < REMOVALS_PER_SLICE {
                self.remove_at((shard, slot))?;
                removed += 1;
            } else {
                break;
            }
        }
        self.note_expiry(earliest_ms);
        Ok(removed > 0)
    }

    /// Returns whether there was anything left to read.
    fn expire_on_disk(
        &mut self,
        shard: usize,
        cursor: &mut Vec<u8>,
        now: Timestamp,
    ) -> Result<bool> {
        let rows = self.read_rows(self.shards[shard].span, cursor, 16 << 10)?;
        for (_, row) in &rows {
            let (hash, key, expires_ms) = self.read_row_head(row)?;
            if is_over(expires_ms, now) {
                self.locate(hash, &key, now)?;
            } else {
                self.note_expiry(expires_ms);
            }
        }
        Ok(!rows.is_empty())
    }
}
