use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::{Clock, Sleep, Timestamp};

/// A clock for tests, which starts at 1970 and moves only when told to. Clones share one time.
///
/// ```
/// # use std::time::Duration;
/// # use holdpoint_core::{Clock, ManualClock};
/// let clock = ManualClock::default();
/// let _sleep = clock.sleep(Duration::from_secs(60));
/// assert!(clock.advance_to_next_deadline());
/// assert_eq!(clock.now().as_millis(), 60_000);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Mutex<Time>>);

/// A sleeper's deadline, then its serial: sleepers wake in one order on every run.
type Key = (Duration, u64);

#[derive(Debug, Default)]
struct Time {
    elapsed: Duration,
    serial: u64,
    sleepers: BTreeMap<Key, Option<Waker>>,
}

impl ManualClock {
    /// Moves time on, and wakes the sleepers whose time is up, the earliest first.
    pub fn advance(&self, duration: Duration) {
        let due = {
            let mut time = self.time();
            time.elapsed = time.elapsed.saturating_add(duration);
            let first_later = (time.elapsed, u64::MAX);
            let later = time.sleepers.split_off(&first_later);
            std::mem::replace(&mut time.sleepers, later)
        };
        due.into_values().flatten().for_each(Waker::wake);
    }

    /// How long the earliest sleeper has yet to wait, if there is one.
    pub fn until_next_deadline(&self) -> Option<Duration> {
        let time = self.time();
        time.sleepers.keys().next().map(|(deadline, _)| deadline.saturating_sub(time.elapsed))
    }

    /// Moves time to the earliest sleeper's deadline. Returns whether there was a sleeper.
    pub fn advance_to_next_deadline(&self) -> bool {
        self.until_next_deadline().map(|wait| self.advance(wait)).is_some()
    }

    fn time(&self) -> MutexGuard<'_, Time> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        Timestamp::default() + self.time().elapsed
    }

    fn elapsed(&self) -> Duration {
        self.time().elapsed
    }

    fn sleep(&self, duration: Duration) -> Sleep {
        let mut time = self.time();
        time.serial += 1;
        let key = (time.elapsed.saturating_add(duration), time.serial);
        if key.0 > time.elapsed {
            time.sleepers.insert(key, None);
        }
        Box::pin(Sleeper { clock: self.clone(), key })
    }
}

struct Sleeper {
    clock: ManualClock,
    key: Key,
}

impl Future for Sleeper {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        // A waker is dropped outside the lock, since that can drop a task with its sleepers.
        let _replaced = match self.clock.time().sleepers.get_mut(&self.key) {
            Some(waker) => waker.replace(context.waker().clone()),
            None => return Poll::Ready(()),
        };
        Poll::Pending
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        let _waker = self.clock.time().sleepers.remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sleep_ends_at_its_deadline_and_a_dropped_one_is_forgotten() {
        let clock = ManualClock::default();
        let context = &mut Context::from_waker(Waker::noop());
        drop(clock.sleep(Duration::from_secs(1)));
        let mut sleep = clock.sleep(Duration::from_secs(5));
        clock.advance(Duration::from_millis(500));
        assert!(sleep.as_mut().poll(context).is_pending());
        assert_eq!(clock.until_next_deadline(), Some(Duration::from_millis(4500)));
        assert!(clock.advance_to_next_deadline());
        assert!(sleep.as_mut().poll(context).is_ready());
        assert!(!clock.advance_to_next_deadline());
    }
}
