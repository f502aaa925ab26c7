//! Moves a table's entries between memory and the store.
//!
//! Eviction goes round the shards like the hand of a clock. In each it drops the entries that were not
//! used since it last came by, and writes those of them that have changed. Shards come in the order of
//! their positions, so one round makes one sorted run.
//!
//! Invariant: the store is up to date for every key that is neither in its shard nor noted as absent
//! there. So a shard writes out its records whenever it forgets keys.

use holdpoint_codec::{Decoder, Dictionary, EncodedKey, Span, key_hash};
use holdpoint_core::Timestamp;
use holdpoint_slots::{Entry, Extra, Log, Place, flag};
use holdpoint_state_files::record::Head;
use holdpoint_state_files::{Found, Group, Probe, Record};

use super::capture::SHARD_BYTES;
use super::expiry::is_over;
use super::records::{extra_of, read_body};
use super::wanted::{Answers, Wanted};
use super::{Kind, Table};
use crate::cells::ItemReader;
use crate::error::{Result, from_files};
use crate::spec::Key;

/// A longer list stays unread when it is only pushed to.
const SHORT_LIST_BYTES: usize = if cfg!(test) { 12 } else { 1024 };
/// A chunk that was read from more records is saved whole at its next write, since each costs a page.
const MOST_RECORDS: usize = 2;
const REMOVALS_PER_SLICE: usize = if cfg!(test) { 4 } else { 512 };
/// How many keys ahead a slot is fetched into the processor's cache.
const PREFETCH_KEYS: usize = 12;

impl<K: Key, C: Kind<K>> Table<K, C> {
    /// Whether a key that is not in memory must be asked of the store.
    #[inline]
    pub(super) fn is_unknown(&self, hash: u64, key: &K) -> bool {
        self.slots[self.slots.shard_of(hash)].elsewhere.is_unknown(hash, key)
    }

    /// Whether a key's newest record will do. A table that is being filled needs whole cells, since it
    /// may later save them whole.
    fn reads_shallowly(&self) -> bool {
        self.meter.budget.is_some()
            && self.fill.is_none()
            && self.unread_score >= 0
            && C::unread(1).is_some()
    }

    #[inline]
    pub(super) fn use_or_read(
        &mut self,
        found: Option<Place>,
        hash: u64,
        key: &K,
    ) -> Result<Option<Place>> {
        self.weigh_last_written();
        match found {
            Some((shard, slot)) => self.slots[shard].entry_mut(slot).raise(flag::USED),
            None if self.is_unknown(hash, key) => return self.read(hash, key),
            None => {}
        }
        Ok(found)
    }

    /// Waits for the store's answer.
    fn find(&mut self, hash: u64, key: &K, is_shallow: bool) -> Result<Option<Found>> {
        self.probe.clear();
        let record = self.records.write_with(&mut self.probe, (hash, key), |_| Ok(()))?;
        let key = EncodedKey(&self.probe.bytes, self.records.shapes.dictionary());
        let (probe, writer) = (
            Probe { rank: self.records.order.rank(&record), key, is_shallow },
            &self.capture.writer,
        );
        pollster::block_on(writer.store.find(writer.tree, probe)).map_err(from_files)
    }

    #[inline(never)]
    fn read(&mut self, hash: u64, key: &K) -> Result<Option<Place>> {
        let is_shallow = self.reads_shallowly();
        let found = self.find(hash, key, is_shallow)?;
        let body = found.as_ref().map(|found| (&*found.body, &*found.dictionary));
        let place = self.take_answer(hash, key.clone(), body, is_shallow)?;
        if let Some((shard, slot)) = place
            && self.meter.budget.is_some()
            && found.is_some_and(|found| found.records > MOST_RECORDS)
        {
            self.slots[shard].entry_mut(slot).cell.prefer_whole();
        }
        Ok(place)
    }

    /// Has `join` complete the cell at `place`, which has unread items, with what the store has.
    pub(crate) fn read_rest(
        &mut self,
        place @ (shard, slot): Place,
        join: impl FnOnce(&mut C, C) -> bool,
    ) -> Result<()> {
        let (hash, key) = (self.slots.entry(place).hash(), self.slots.entry(place).key.clone());
        let found = self.find(hash, &key, false)?;
        let stored = found
            .map(|it| read_body(&it.body, &it.dictionary, &mut ItemReader::default()))
            .transpose();
        let stored = stored.map_err(|error| self.records.name.unsavable(error))?;
        if !stored
            .is_some_and(|(stored, _)| join(&mut self.slots[shard].entry_mut(slot).cell, stored))
        {
            return Err(self.records.name.damaged("the start of a list is missing"));
        }
        self.unread_score = (self.unread_score - 8).max(-64);
        // It has grown by far more than a write makes it, so it is weighed as a new one is.
        self.slots[shard].heap_bytes -=
            std::mem::take(&mut self.slots[shard].extras[slot].heap_bytes);
        self.meter.weigh_later(place);
        Ok(())
    }

    /// Takes in what the store has for a key that was unknown.
    #[inline]
    fn take_answer(
        &mut self,
        hash: u64,
        key: K,
        body: Option<(&[u8], &Dictionary)>,
        is_shallow: bool,
    ) -> Result<Option<Place>> {
        let Some((body, dictionary)) = body else {
            let shard = self.slots.shard_of(hash);
            self.slots[shard].elsewhere.note_absent(hash, key);
            self.meter.count(&mut self.slots[shard]);
            return Ok(None);
        };
        self.unread_score = (self.unread_score + 1).min(64);
        let head =
            is_shallow.then(|| Head::read(&mut Decoder::new(body, dictionary)).ok()).flatten();
        let long = head.filter(|head| head.is_patch || body.len() > SHORT_LIST_BYTES);
        let (cell, extra) =
            match long.and_then(|head| Some((C::unread(head.length?)?, extra_of(head)))) {
                Some(unread) => unread,
                None => read_body(body, dictionary, &mut ItemReader::default())
                    .map_err(|it| self.records.name.unsavable(it))?,
            };
        self.take_cell(Entry::new(hash, flag::USED, key, cell), extra).map(Some)
    }

    /// Adds an entry that the store has.
    #[inline]
    pub(super) fn take_cell(&mut self, mut entry: Entry<K, C>, extra: Extra) -> Result<Place> {
        entry.raise(flag::CAPTURED);
        let place = self.insert(entry, extra)?;
        self.note_expiry(extra.expires_ms);
        if Entry::<K, C>::OWNS_HEAP {
            self.meter.weigh_later(place);
            self.weigh_last_written();
        }
        Ok(place)
    }

    /// What must be read for these keys, if anything.
    pub(super) fn want(&mut self, keys: &[(u64, &K)]) -> Result<Option<Wanted>> {
        if self.is_complete {
            return Ok(None);
        }
        let (mut log, mut count, span) = (Log::default(), 0, self.slots.span());
        for (index, &(hash, key)) in keys.iter().enumerate() {
            keys.get(index + PREFETCH_KEYS).inspect(|ahead| self.slots.prefetch(ahead.0));
            match self.slots.find(hash, key) {
                // It should still be here when its record's turn comes.
                Some((shard, slot)) => self.slots[shard].entry_mut(slot).raise(flag::USED),
                None if span.contains(hash) && self.is_unknown(hash, key) => {
                    self.records.write_with(&mut log, (hash, key), |_| Ok(()))?;
                    count += 1;
                }
                None => {}
            }
        }
        Ok((count > 0).then(|| Wanted {
            tree: self.capture.writer.tree,
            keys: count,
            log,
            dictionary: self.records.shapes.dictionary().clone(),
            span,
            order: self.records.order,
            is_shallow: self.reads_shallowly(),
            evictions: self.evictions,
        }))
    }

    pub(super) fn install(&mut self, answers: &Answers) -> Result<()> {
        self.weigh_last_written();
        let Wanted { dictionary, is_shallow, evictions, .. } = &answers.wanted;
        for (key, body) in answers.iter() {
            let key: K = Decoder::new(key, dictionary)
                .take()
                .map_err(|error| self.records.name.unsavable(error))?;
            let hash = key_hash(&key);
            let is_fresh = self.slots[self.slots.shard_of(hash)].elsewhere.written_at <= *evictions;
            if is_fresh && self.slots.find(hash, &key).is_none() && self.is_unknown(hash, &key) {
                self.take_answer(hash, key, body, *is_shallow)?;
            }
        }
        Ok(())
    }

    /// Moves the hand over one shard.
    pub(super) fn evict(&mut self) -> Result<()> {
        let (end, all) = (self.evict_at(self.hand, false)?, self.slots.span());
        self.hand = if end < all.end { end } else { all.start };
        Ok(())
    }

    /// Evicts from the table of chunks, for work that goes through one large map in one go.
    pub(crate) fn evict_chunks(&mut self) -> Result<()> {
        let is_due = self.meter.budget.as_ref().is_some_and(|budget| budget.is_exceeded());
        self.chunks.as_mut().filter(|_| is_due).map_or(Ok(()), |chunks| chunks.evict())
    }

    /// Evicts the unused entries of one shard, or `all` of them, and returns the position after it.
    fn evict_at(&mut self, position: u64, all: bool) -> Result<u64> {
        self.weigh_last_written();
        let mut index = self.slots.shard_at(position);
        self.capture.catch_up(&mut self.slots[index]);
        let most_bytes = self
            .meter
            .budget
            .as_ref()
            .map_or(0, |it| it.cache_bytes() / 16)
            .clamp(SHARD_BYTES / 16, SHARD_BYTES);
        while self.slots[index].counted_bytes > most_bytes && self.slots.can_split(index) {
            self.split(index);
            index = self.slots.shard_at(position);
        }
        (self.is_complete, self.fill, self.evictions) = (false, None, self.evictions + 1);
        let (shard, leaves) =
            (&mut self.slots[index], |entry: &Entry<K, C>| all || !entry.has(flag::USED));
        self.capture.write_out(shard, leaves, &mut self.records)?;
        (shard.elsewhere.may_have_state, shard.elsewhere.written_at) = (true, self.evictions);
        shard.elsewhere.forget();
        // A pass of expiry that has read the store would not meet these entries again.
        let earliest = shard.extras.iter().map(|extra| extra.expires_ms).min();
        self.note_expiry(earliest.unwrap_or(i64::MAX));
        self.slots.retain(index, |entry| {
            let stays = !leaves(entry);
            entry.lower(flag::USED);
            stays
        });
        self.meter.count(&mut self.slots[index]);
        Ok(self.slots[index].span.end)
    }

    /// The store's first records in `span`, and the position up to which that is all of them.
    fn scan(&mut self, span: Span) -> Result<(Option<Group>, u64)> {
        self.weigh_last_written();
        let (writer, order) = (&self.capture.writer, self.records.order);
        let mut scan = writer.store.scan(writer.tree, order.ranks(span), true);
        let group =
            pollster::block_on(scan.next(self.slots.shard_entries() / 2)).map_err(from_files)?;
        Ok((group, order.position(scan.position())))
    }

    /// The place of a record's key, which is brought into memory unless it is noted as absent.
    fn take_record(
        &mut self,
        record: Record<'_>,
        dictionary: &Dictionary,
    ) -> Result<Option<Place>> {
        let key: K = Decoder::new(record.key(), dictionary)
            .take()
            .map_err(|error| self.records.name.unsavable(error))?;
        let hash = key_hash(&key);
        match self.slots.find(hash, &key) {
            None if self.is_unknown(hash, &key) => {
                self.take_answer(hash, key, Some((record.body(), dictionary)), false)
            }
            found => Ok(found),
        }
    }

    /// Brings all keys of a short stretch at the start of `span` into memory, and returns its end.
    pub(super) fn read_slice(&mut self, span: Span) -> Result<u64> {
        let shard = &self.slots[self.slots.shard_at(span.start)];
        let span = span.intersection(shard.span);
        if !shard.elsewhere.may_have_state {
            return Ok(span.end);
        }
        // The slice before has been used. If it stayed, the shards would split all along the way.
        if self.meter.budget.is_some() && self.fill.is_none() && shard.span.start < span.start {
            self.evict_at(span.start, true)?;
        }
        let (group, end) = self.scan(span)?;
        if let Some(group) = group {
            group
                .records()
                .try_for_each(|record| self.take_record(record, &group.dictionary).map(drop))?;
        }
        Ok(end)
    }

    /// Whether expiry may read the store. Until then a read could go to a bucket.
    pub(super) fn can_expire(&self) -> bool {
        self.is_complete || self.fill.is_none() && self.capture.writer.store.is_scrubbed()
    }

    /// Does one slice of a pass of expiry if one is due, and returns whether it did.
    pub(super) fn expire_some(&mut self, now: Timestamp) -> Result<bool> {
        let span = self.slots.span();
        if self.expiry.is_none() || !self.can_expire() {
            return Ok(false);
        }
        let Some(mut pass) = self.expiry.as_mut().and_then(|it| it.take_pass(span, now)) else {
            return Ok(false);
        };
        let index = self.slots.shard_at(pass.position);
        let stored =
            Span { start: pass.stored.max(pass.position), end: self.slots[index].span.end };
        if self.slots[index].elsewhere.may_have_state && !stored.is_empty() {
            pass.stored = self.expire_stored(stored, now)?;
        } else if !self.expire_in_memory(index, now)? {
            pass.position = stored.end;
        }
        if let Some(expiry) = self.expiry.as_mut().filter(|_| pass.position < span.end) {
            expiry.keep_pass(pass);
        }
        Ok(true)
    }

    /// Returns whether it removed any. If so entries have moved, and the shard needs another look.
    fn expire_in_memory(&mut self, shard: usize, now: Timestamp) -> Result<bool> {
        let (mut slot, mut removed) = (0, 0);
        while let Some(expiry) = &mut self.expiry
            && let Some(found) = expiry.next_expired(&self.slots[shard].extras, slot, now)
            && removed < REMOVALS_PER_SLICE
        {
            self.remove_at((shard, found))?;
            (slot, removed) = (found, removed + 1);
        }
        Ok(removed > 0)
    }

    /// Returns the position that it has come to.
    fn expire_stored(&mut self, span: Span, now: Timestamp) -> Result<u64> {
        let (group, end) = self.scan(span)?;
        let Some(group) = group else { return Ok(end) };
        for record in group.records() {
            let head = Head::read(&mut Decoder::new(record.body(), &group.dictionary));
            let Extra { expires_ms, .. } =
                extra_of(head.map_err(|error| self.records.name.damaged(error))?);
            if !is_over(expires_ms, now) {
                self.note_expiry(expires_ms);
            } else if let Some(place @ (shard, slot)) =
                self.take_record(record, &group.dictionary)?
                && is_over(self.slots[shard].extras[slot].expires_ms, now)
            {
                self.remove_at(place)?;
            }
        }
        Ok(end)
    }
}
