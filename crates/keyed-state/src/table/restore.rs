//! Takes saved state into a table.

use std::any::TypeId;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::task::{Context, Poll, Waker};

use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use holdpoint_codec::{Decoder, EncodedKey, key_hash};
use holdpoint_core::Timestamp;
use holdpoint_slots::{Entry, Extra};
use holdpoint_state_files::record::Change;
use holdpoint_state_files::{Error, Group, Rank, Ranks, SavedTree};

use super::records::read_body;
use super::{Kind, Table};
use crate::cells::{Check, ItemReader};
use crate::error::{Result, from_files};
use crate::spec::Key;

/// How many groups the background reads ahead of the worker.
const GROUPS_AHEAD: usize = 16;

/// The next records, and the rank below which there are no more.
type Step = Result<(Option<Group>, Rank), Error>;

/// Reads the store in, in the order of positions, while records are handled.
#[derive(Debug)]
pub(super) struct Fill {
    /// The shards before this position are complete, and those before that have room for their keys.
    complete: u64,
    roomy: u64,
    steps: Option<mpsc::Receiver<Step>>,
}

/// Joins what stands for a program with one of its types.
pub(super) fn with_type<T: 'static>(program: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (program, TypeId::of::<T>()).hash(&mut hasher);
    hasher.finish()
}

impl<K: Key, C: Kind<K>> Table<K, C> {
    /// Drops all that it has, and becomes a cache of the `saved` trees. If it `fills`, all of them are
    /// to come into memory.
    pub(super) fn adopt(&mut self, saved: &[&SavedTree], fills: bool) {
        let (writer, start) = (&self.capture.writer, self.slots.span().start);
        writer.store.adopt(writer.tree, saved);
        let summaries = || saved.iter().map(|tree| &tree.summary);
        self.keys = summaries().map(|it| it.keys).sum();
        self.next_chunk = summaries().filter_map(|it| it.next_chunk).max().unwrap_or(0);
        self.note_expiry(summaries().filter_map(|it| it.next_expiry).min().unwrap_or(i64::MAX));
        // The count sizes the table, and must not size it past what the files can hold.
        let most_keys = saved.iter().flat_map(|tree| &tree.runs).map(|run| run.bytes()).sum();
        self.is_complete = most_keys == 0 && saved.iter().all(|tree| tree.runs.is_empty());
        self.keys = self.keys.min(u64::saturating_mul(most_keys, 8));
        self.fill = (fills && !self.is_complete).then_some(Fill {
            complete: start,
            roomy: start,
            steps: None,
        });
        self.meter.clear();
        self.slots.lay_out(if fills { self.keys as usize } else { 0 }, self.capture.generation());
        (0..self.slots.shards())
            .for_each(|shard| self.slots[shard].elsewhere.may_have_state = !self.is_complete);
    }

    /// Reads a saved key. Its position shows whether its type now hashes otherwise.
    #[inline]
    fn saved_key(&self, saved: EncodedKey<'_>, position: u64) -> Result<(u64, K)> {
        let misfit = |cause: &dyn std::fmt::Display| {
            self.records.name.incompatible(format_args!("its key: {cause}"))
        };
        let key: K = Decoder::new(saved.0, saved.1).take().map_err(|error| misfit(&error))?;
        match key_hash(&key) {
            hash if hash >> 32 == position => Ok((hash, key)),
            _ => Err(misfit(&"the type has changed, and keys would no longer be found")),
        }
    }

    /// Reads the store's next records, which are all that it has below `end`, and returns how many they
    /// are. It keeps them if it is being filled.
    pub(super) fn take_saved(
        &mut self,
        group: Option<&Group>,
        end: Rank,
        mut check: Option<&mut Check>,
    ) -> Result<u64> {
        self.weigh_last_written();
        let (order, mut count) = (self.records.order, 0);
        self.make_room(order.position(end));
        for (record, dictionary) in
            group.iter().flat_map(|it| it.records().map(|record| (record, &*it.dictionary)))
        {
            let saved = EncodedKey(record.key(), dictionary);
            let (hash, key) = self.saved_key(saved, order.position(record.rank))?;
            count += 1;
            let is_kept = self.fill.is_some()
                && self.slots.find(hash, &key).is_none()
                && self.is_unknown(hash, &key);
            if !is_kept && check.is_none() {
                continue;
            }
            let items = &mut ItemReader { migration: None, check: check.as_deref_mut() };
            let read = read_body::<C>(record.body(), dictionary, items);
            let (cell, extra): (C, Extra) =
                read.map_err(|error| self.records.name.incompatible(error))?;
            if let Some(check) = &mut check {
                check.compare(&key, saved);
                check.needs_replay = check.needs_replay || !cell.is_in_order(self, hash)?;
            }
            if is_kept {
                self.take_cell(Entry::new(hash, 0, key, cell), extra)?;
            }
        }
        self.complete_below(order.position(end));
        Ok(count)
    }

    /// Sizes the shards up to this position for their keys, so that filling them rebuilds nothing.
    fn make_room(&mut self, position: u64) {
        let (span, Some(fill)) = (self.slots.span(), &mut self.fill) else { return };
        while fill.roomy <= position.min(span.end - 1) {
            let index = self.slots.shard_at(fill.roomy);
            let shard_span = self.slots[index].span;
            self.capture.catch_up(&mut self.slots[index]);
            self.slots.make_room(
                index,
                (self.keys as f64 * shard_span.len() as f64 / span.len() as f64) as usize,
            );
            self.meter.count(&mut self.slots[index]);
            fill.roomy = shard_span.end;
        }
    }

    fn complete_below(&mut self, position: u64) {
        let (span, Some(fill)) = (self.slots.span(), &mut self.fill) else { return };
        while fill.complete < span.end {
            let index = self.slots.shard_at(fill.complete);
            let shard = &mut self.slots[index];
            if shard.span.end > position {
                return;
            }
            shard.elsewhere.may_have_state = false;
            shard.elsewhere.forget();
            fill.complete = shard.span.end;
            self.meter.count(shard);
        }
        (self.fill, self.is_complete, self.keys) = (None, true, self.slots.len());
    }

    /// Starts the reading for a fill that is not done.
    pub(super) fn fill_in_background(&mut self) {
        let (store, tree) = (&self.capture.writer.store, self.capture.writer.tree);
        let fill = self.fill.as_mut().filter(|fill| fill.steps.is_none());
        let (Some(fill), Some(spawn)) = (fill, &store.settings().spawn) else { return };
        let ((mut sender, steps), mut scan) =
            (mpsc::channel(GROUPS_AHEAD), store.scan(tree, Ranks::ALL, false));
        fill.steps = Some(steps);
        spawn(Box::pin(async move {
            loop {
                let step = scan.next(usize::MAX).await.map(|group| (group, scan.position()));
                let is_last = step.as_ref().map_or(true, |(_, end)| *end == Ranks::END);
                if sender.send(step).await.is_err() || is_last {
                    return;
                }
            }
        }));
    }

    /// Takes in the next records that the background has read, and returns whether there were any.
    pub(super) fn fill_some(&mut self, waker: &Waker) -> Result<bool> {
        let Some(steps) = self.fill.as_mut().and_then(|fill| fill.steps.as_mut()) else {
            return Ok(false);
        };
        let Poll::Ready(Some(step)) = steps.poll_next_unpin(&mut Context::from_waker(waker)) else {
            return Ok(false);
        };
        let (group, end) = step.map_err(from_files)?;
        self.take_saved(group.as_ref(), end, None).map(|_| true)
    }

    /// Makes a saved change of this `version` as a new write.
    pub(super) fn replay(
        &mut self,
        change: Change<'_>,
        version: u32,
        now: Timestamp,
        check: &mut Check,
    ) -> Result<()> {
        let (hash, key) = self.saved_key(change.key, change.position)?;
        // Nothing expires until the replay is done.
        let Some(head) = change.head else {
            return self.remove(hash, &key, Timestamp::MIN).map(drop);
        };
        let is_current = version == self.declaration.version;
        // It is taken out for as long as the table is borrowed.
        let migration = self.declaration.migrations.remove_entry(&version);
        let used = migration.as_ref().map(|(_, migration)| migration).filter(|_| !is_current);
        let items = &mut ItemReader { migration: used, check: Some(check) };
        let decoder = &mut Decoder::new(change.content, change.dictionary);
        let replayed = C::replay(self, (hash, &key), head.is_patch, (decoder, items));
        self.declaration.migrations.extend(migration);
        if let (Some(expiry), Some((shard, slot))) = (&mut self.expiry, self.slots.find(hash, &key))
        {
            // A time to live that is new starts now.
            let expires_ms = head.expires_ms.unwrap_or_else(|| expiry.renew(now));
            self.slots[shard].extras[slot].expires_ms = expires_ms;
        }
        replayed
    }
}
