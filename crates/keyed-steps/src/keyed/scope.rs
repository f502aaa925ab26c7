use std::fmt;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Key, KeyedState, StateError};

use super::{Timer, timer_parts};

/// The key at hand: the way to its state and its timers.
///
/// While state is borrowed from it, use the step's [`Output`](holdpoint_worker::api::Output), which
/// also has the watermark, the clock and timers.
pub struct KeyScope<'a, K: 'static> {
    pub(crate) state: &'a mut KeyedState<K>,
    pub(crate) hash: u64,
    pub(crate) key: &'a K,
    pub(crate) watermark: Timestamp,
    pub(crate) now: Timestamp,
}

impl<'a, K: Key> KeyScope<'a, K> {
    /// The key.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// How far event time has come. For a record, this is at least its own input's watermark, so a
    /// record with an earlier time is late on every run, however the workers were scheduled.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// The processing time, read once for each batch.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Asks for [`on_timer`](crate::KeyedOperator::on_timer) to be called for this key.
    ///
    /// # Errors
    /// If the disk back end fails.
    pub fn set_timer(&mut self, timer: Timer) -> Result<(), StateError> {
        let (domain, at) = timer_parts(timer);
        self.state.set_timer(domain, self.hash, self.key, at).map(drop)
    }

    /// Whether a timer of this key is set.
    ///
    /// # Errors
    /// If the disk back end fails.
    pub fn has_timer(&mut self, timer: Timer) -> Result<bool, StateError> {
        let (domain, at) = timer_parts(timer);
        self.state.has_timer(domain, self.hash, self.key, at)
    }

    /// Cancels a timer of this key, if it is set.
    ///
    /// # Errors
    /// If the disk back end fails.
    pub fn cancel_timer(&mut self, timer: Timer) -> Result<(), StateError> {
        let (domain, at) = timer_parts(timer);
        self.state.cancel_timer(domain, self.hash, self.key, at).map(drop)
    }
}

impl<K> fmt::Debug for KeyScope<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyScope").field("watermark", &self.watermark).finish_non_exhaustive()
    }
}
