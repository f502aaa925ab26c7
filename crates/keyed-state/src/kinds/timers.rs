//! Timers. A table holds each key's times and is what checkpoints save; a queue orders them by time.

use holdpoint_core::Timestamp;

use super::map::remove_item;
use crate::cells::TimersCell;
use crate::error::Result;
use crate::spec::Key;
use crate::state::KeyedState;
use crate::timer_queue::TimeDomain;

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
        let (table, now) = self.table::<TimersCell>(domain as usize)?;
        if table.get(hash, key, now)?.is_some_and(|times| times.get(&at).is_some()) {
            return Ok(false);
        }
        table.get_or_insert_with(hash, key, now, TimersCell::new)?.insert(at, ());
        self.timers[domain as usize].insert((at, hash), key).map(|()| true)
    }

    /// Whether a timer is set.
    pub fn has_timer(
        &mut self,
        domain: TimeDomain,
        hash: u64,
        key: &K,
        at: Timestamp,
    ) -> Result<bool> {
        let (table, now) = self.table::<TimersCell>(domain as usize)?;
        Ok(table.get(hash, key, now)?.is_some_and(|times| times.get(&at).is_some()))
    }

    /// Removes a timer, and returns whether it was set.
    pub fn cancel_timer(
        &mut self,
        domain: TimeDomain,
        hash: u64,
        key: &K,
        at: Timestamp,
    ) -> Result<bool> {
        match remove_item(self.table::<TimersCell>(domain as usize)?, hash, key, &at)? {
            Some(()) => self.timers[domain as usize].remove((at, hash), key).map(|()| true),
            None => Ok(false),
        }
    }

    /// The time of the earliest timer.
    #[inline]
    pub fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        self.timers[domain as usize].earliest()
    }

    /// Removes the earliest timer, if it is set for `up_to` or before. Timers of one time come in
    /// the order of their hashes.
    pub fn pop_timer(&mut self, domain: TimeDomain, up_to: Timestamp) -> Result<Option<Timer<K>>> {
        let Some(((at, hash), key)) = self.timers[domain as usize].pop(up_to)? else {
            return Ok(None);
        };
        remove_item(self.table::<TimersCell>(domain as usize)?, hash, &key, &at)?;
        Ok(Some(Timer { at, hash, key }))
    }
}
