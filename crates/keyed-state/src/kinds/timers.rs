//! Timers. A table holds each key's times and is what checkpoints save; a queue orders them by time
//! and is built again at a restore.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::Timestamp;

use super::map::remove_item;
use super::map_cell::MapCell;
use crate::disk::{Disk, row_key};
use crate::error::{Label, Result};
use crate::span::Span;
use crate::{Key, KeyedState, StateKind, StateSpec, decode, encode};

/// The clock that a timer goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeDomain {
    /// The time in the records, as watermarks advance it.
    Event,
    /// The time of day.
    Processing,
}

impl TimeDomain {
    /// In the order of their tables, which come before all others.
    pub(crate) const ALL: [Self; 2] = [Self::Event, Self::Processing];

    fn state_name(self) -> &'static str {
        match self {
            Self::Event => "event-timers",
            Self::Processing => "processing-timers",
        }
    }
}

/// A timer that is due.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer<K> {
    /// The time that it was set for.
    pub at: Timestamp,
    /// Its key's hash.
    pub hash: u64,
    /// Its key.
    pub key: K,
}

type Times = MapCell<Timestamp, ()>;
/// A time and a hash.
type Rank = (Timestamp, u64);

/// Timers in the order in which they fire. With a disk, only the earliest are in memory.
pub(crate) struct TimerQueue<K> {
    /// The last number tells apart keys with one hash.
    early: BTreeMap<(Rank, u32), K>,
    overflow: Option<Overflow>,
}

/// The timers on the disk. Invariant: if there are any, some earlier ones are in memory.
struct Overflow {
    disk: Arc<Disk>,
    table: u16,
    label: Label,
    /// How many stay in memory.
    limit: usize,
    count: u64,
    /// While there are any, they are exactly the timers of this rank and later.
    from: Rank,
}

impl Overflow {
    fn words((at, hash): Rank) -> [u64; 2] {
        [at.as_millis() as u64 ^ 1 << 63, hash]
    }

    fn holds(&self, rank: Rank) -> bool {
        self.count > 0 && rank >= self.from
    }

    fn row<K: Key>(&self, rank: Rank, key: &K) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut row = Vec::new();
        encode(&(rank, key), &mut row).map_err(|error| self.label.unsavable(error))?;
        Ok((row_key(self.table, &Self::words(rank), &row), row))
    }

    fn put<K: Key>(&mut self, rank: Rank, key: &K) -> Result<()> {
        let (row_key, row) = self.row(rank, key)?;
        self.disk.put(rank.1, &row_key, &row)?;
        self.count += 1;
        Ok(())
    }
}

impl<K: Key> TimerQueue<K> {
    pub(crate) fn new(step: &Arc<str>, domain: TimeDomain, disk: Option<&Arc<Disk>>) -> Self {
        let overflow = disk.map(|disk| Overflow {
            disk: disk.clone(),
            table: u16::MAX - domain as u16,
            label: Label { step: step.clone(), state: domain.state_name().into() },
            limit: (disk.timer_bytes() / (2 * size_of::<((Rank, u32), K)>() + 32)).max(2),
            count: 0,
            from: (Timestamp::MIN, 0),
        });
        Self { early: BTreeMap::new(), overflow }
    }

    fn keep(early: &mut BTreeMap<(Rank, u32), K>, rank: Rank, mut key: K) {
        let mut twin = 0;
        while let Some(displaced) = early.insert((rank, twin), key) {
            (key, twin) = (displaced, twin + 1);
        }
    }

    fn insert(&mut self, rank: Rank, key: &K) -> Result<()> {
        if let Some(overflow) = self.overflow.as_mut().filter(|overflow| overflow.holds(rank)) {
            return overflow.put(rank, key);
        }
        Self::keep(&mut self.early, rank, key.clone());
        let Some(overflow) =
            self.overflow.as_mut().filter(|overflow| self.early.len() > overflow.limit)
        else {
            return Ok(());
        };
        let mut ranks = self.early.keys().map(|&(rank, _)| rank);
        if let (Some(first), Some(last)) = (ranks.next(), ranks.next_back())
            && first < last
        {
            while let Some(timer) = self.early.last_entry().filter(|timer| timer.key().0 == last) {
                overflow.put(last, timer.get())?;
                timer.remove();
            }
            overflow.from = last;
        }
        Ok(())
    }

    fn remove(&mut self, rank: Rank, key: &K) -> Result<()> {
        if let Some(overflow) = self.overflow.as_mut().filter(|overflow| overflow.holds(rank)) {
            overflow.disk.delete(rank.1, &overflow.row(rank, key)?.0)?;
            overflow.count -= 1;
            return Ok(());
        }
        let mut twins = self.early.range((rank, 0)..=(rank, u32::MAX));
        let (&place, _) =
            twins.find(|(_, other)| *other == key).expect("the queue has every timer");
        self.early.remove(&place);
        self.refill()
    }

    /// Brings the next timers in from the disk once memory has none.
    fn refill(&mut self) -> Result<()> {
        let Some(overflow) = self.overflow.as_mut().filter(|_| self.early.is_empty()) else {
            return Ok(());
        };
        let last = row_key(overflow.table, &[u64::MAX; 2], &[]);
        let mut cursor = row_key(overflow.table, &Overflow::words(overflow.from), &[]);
        while overflow.count > 0 {
            let rows = overflow.disk.scan(&cursor, &last, 16 << 10)?;
            if rows.is_empty() {
                return Err(overflow.disk.error("some timers are missing"));
            }
            for (row_key, row) in rows {
                let (rank, key): (Rank, K) =
                    decode(&row).map_err(|error| overflow.label.unsavable(error))?;
                if rank > overflow.from && self.early.len() >= (overflow.limit / 2).min(256) {
                    overflow.from = rank;
                    return Ok(());
                }
                overflow.disk.delete(rank.1, &row_key)?;
                (overflow.count, overflow.from, cursor) = (overflow.count - 1, rank, row_key);
                Self::keep(&mut self.early, rank, key);
            }
        }
        Ok(())
    }
}

#[allow(clippy::missing_errors_doc, reason = "every access has the errors that `KeyedState` lists")]
impl<K: Key> KeyedState<K> {
    /// Sets a timer, and returns whether it is new. A key has at most one for each time.
    #[inline]
    pub fn set_timer(
        &mut self,
        domain: TimeDomain,
        hash: u64,
        key: &K,
        at: Timestamp,
    ) -> Result<bool> {
        let (table, now) = self.table::<Times>(domain as usize)?;
        if table.get(hash, key, now)?.is_some_and(|times| times.get(&at).is_some()) {
            return Ok(false);
        }
        table.get_or_insert_with(hash, key, now, Times::new)?.insert(at, ());
        self.timers[domain as usize].insert((at, hash), key).map(|()| true)
    }

    /// Removes a timer, and returns whether it was set.
    pub fn cancel_timer(
        &mut self,
        domain: TimeDomain,
        hash: u64,
        key: &K,
        at: Timestamp,
    ) -> Result<bool> {
        match remove_item(self.table::<Times>(domain as usize)?, hash, key, &at)? {
            Some(()) => self.timers[domain as usize].remove((at, hash), key).map(|()| true),
            None => Ok(false),
        }
    }

    /// The time of the earliest timer.
    #[inline]
    pub fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.timers[domain as usize].early.keys().next().map(|&((at, _), _)| at)
    }

    /// Removes the earliest timer, if it is set for `up_to` or before. Timers of one time come in
    /// the order of their hashes.
    pub fn pop_timer(&mut self, domain: TimeDomain, up_to: Timestamp) -> Result<Option<Timer<K>>> {
        let queue = &mut self.timers[domain as usize];
        let Some(first) = queue.early.first_entry().filter(|first| first.key().0.0 <= up_to) else {
            return Ok(None);
        };
        let (((at, hash), _), key) = first.remove_entry();
        queue.refill()?;
        remove_item(self.table::<Times>(domain as usize)?, hash, &key, &at)?;
        Ok(Some(Timer { at, hash, key }))
    }

    pub(crate) fn declare_timers(&mut self) -> Result<()> {
        let mut declare = |domain: TimeDomain| {
            self.declare::<Times>(StateKind::Timers, StateSpec::new(domain.state_name()))
        };
        TimeDomain::ALL.into_iter().try_for_each(|domain| declare(domain).map(drop))
    }

    /// Queues the timers that a restore has put in their tables.
    pub(crate) fn queue_restored_timers(&mut self) -> Result<()> {
        let (span, mut keys) = (self.site.share.span(), Vec::new());
        for index in TimeDomain::ALL.map(|domain| domain as usize) {
            let mut start = span.start;
            while start < span.end {
                let end = self.tables[index].end_of_slice(start)?;
                self.tables[index].collect_keys(Span { start, end }, Timestamp::MIN, &mut keys)?;
                for (hash, key) in keys.drain(..) {
                    let (table, now) = self.table::<Times>(index)?;
                    let times = table.get(hash, &key, now)?.into_iter().flat_map(Times::iter);
                    for at in times.map(|(&at, ())| at).collect::<Vec<_>>() {
                        self.timers[index].insert((at, hash), &key)?;
                    }
                }
                start = end;
            }
        }
        Ok(())
    }
}
