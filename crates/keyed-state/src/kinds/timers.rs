//! Timers. A table holds each key's times, and a queue orders them by time.

use std::ops::Bound::Unbounded;

use holdpoint_core::Timestamp;

use super::items::Items;
use crate::error::Result;
use crate::spec::Key;
use crate::state::KeyedState;
use crate::timer_queue::TimeDomain;

/// How many timers' state is fetched into the processor's cache together.
const PREFETCH_TIMERS: usize = 8;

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

type Times<'s, 'k, K> = Items<'s, 'k, K, Timestamp, ()>;

/// The times of a key's timers in one of the tables of timers.
pub(crate) fn times_of<K: Key>(
    state: &mut KeyedState<K>,
    table: usize,
    hash: u64,
    key: &K,
) -> Result<Vec<Timestamp>> {
    Ok(Times::of(state, table, hash, key)?
        .range((Unbounded, Unbounded))?
        .map(|(at, ())| *at)
        .collect())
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
        if self.has_timer(domain, hash, key, at)? {
            return Ok(false);
        }
        Times::of(self, domain as usize, hash, key)?.insert(at, ())?;
        self.timers[domain as usize].insert((at, hash), key).map(|()| true)
    }

    /// Whether a timer is set.
    #[inline]
    pub fn has_timer(
        &mut self,
        domain: TimeDomain,
        hash: u64,
        key: &K,
        at: Timestamp,
    ) -> Result<bool> {
        Ok(Times::of(self, domain as usize, hash, key)?.get(&at)?.is_some())
    }

    /// Removes a timer, and returns whether it was set.
    pub fn cancel_timer(
        &mut self,
        domain: TimeDomain,
        hash: u64,
        key: &K,
        at: Timestamp,
    ) -> Result<bool> {
        match Times::of(self, domain as usize, hash, key)?.remove(&at)? {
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
        let mut hashes = [0; PREFETCH_TIMERS];
        let count = self.timers[domain as usize].upcoming(&mut hashes);
        if count > 0 {
            self.prefetch(&hashes[..count]);
        }
        Times::of(self, domain as usize, hash, &key)?.remove(&at)?;
        Ok(Some(Timer { at, hash, key }))
    }

    /// The keys of some of the timers that are to be popped next, at most `most` of them.
    #[doc(hidden)]
    pub fn due_keys(
        &mut self,
        domain: TimeDomain,
        up_to: Timestamp,
        most: usize,
    ) -> Result<Vec<(u64, K)>> {
        self.timers[domain as usize].due_keys(up_to, most)
    }
}
