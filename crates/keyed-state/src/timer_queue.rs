//! Orders timers by time. It is in no checkpoint, and is built again at a restore.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_codec::{decode, encode};
use holdpoint_core::Timestamp;

use crate::disk::{Disk, row_key};
use crate::error::{Result, StateName};
use crate::spec::Key;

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

    pub(crate) fn state_name(self) -> &'static str {
        match self {
            Self::Event => "event-timers",
            Self::Processing => "processing-timers",
        }
    }
}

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
    name: StateName,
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
        encode(&(rank, key), &mut row).map_err(|error| self.name.unsavable(error))?;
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
            name: StateName { step: step.clone(), state: domain.state_name().into() },
            limit: (disk.timer_bytes() / (2 * size_of::<((Rank, u32), K)>() + 32)).max(2),
            count: 0,
            from: (Timestamp::MIN, 0),
        });
        Self { early: BTreeMap::new(), overflow }
    }

    fn keep(early: &mut BTreeMap<(Rank, u32), K>, rank: Rank, mut key: K) {
        let mut number = 0;
        while let Some(displaced) = early.insert((rank, number), key) {
            (key, number) = (displaced, number + 1);
        }
    }

    pub(crate) fn insert(&mut self, rank: Rank, key: &K) -> Result<()> {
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

    pub(crate) fn remove(&mut self, rank: Rank, key: &K) -> Result<()> {
        if let Some(overflow) = self.overflow.as_mut().filter(|overflow| overflow.holds(rank)) {
            overflow.disk.delete(rank.1, &overflow.row(rank, key)?.0)?;
            overflow.count -= 1;
            return Ok(());
        }
        let mut same_rank = self.early.range((rank, 0)..=(rank, u32::MAX));
        let (&place, _) =
            same_rank.find(|(_, other)| *other == key).expect("the queue has every timer");
        self.early.remove(&place);
        self.refill()
    }

    #[inline]
    pub(crate) fn earliest(&self) -> Option<Timestamp> {
        self.early.keys().next().map(|&((at, _), _)| at)
    }

    /// Takes the earliest timer, if it is set for `up_to` or before.
    pub(crate) fn pop(&mut self, up_to: Timestamp) -> Result<Option<(Rank, K)>> {
        let Some(first) = self.early.first_entry().filter(|first| first.key().0.0 <= up_to) else {
            return Ok(None);
        };
        let ((rank, _), key) = first.remove_entry();
        self.refill().map(|()| Some((rank, key)))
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
                    decode(&row).map_err(|error| overflow.name.unsavable(error))?;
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
