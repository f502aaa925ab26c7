//! When the next checkpoint may be triggered.

use std::time::Duration;

use crate::Policy;

/// The wait after one failure. It doubles with each further one in a row.
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// Who wants the next checkpoint, which decides what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Demand {
    /// Nobody: it waits for the interval, the pause and the cleaner.
    Periodic,
    /// A sink: it waits for the pause and the cleaner.
    Wanted,
    /// A user: it waits for the cleaner.
    Requested,
    /// The job's end. Deletes that hang must not keep the last output unpublished.
    Ending,
}

#[derive(Debug)]
pub(crate) struct Schedule {
    last_trigger: Duration,
    last_end: Option<Duration>,
    backoff_until: Duration,
    pub(crate) cleaner_behind: bool,
}

impl Schedule {
    pub(crate) fn new(now: Duration) -> Self {
        Self { last_trigger: now, last_end: None, backoff_until: now, cleaner_behind: false }
    }

    pub(crate) fn triggered(&mut self, now: Duration) {
        self.last_trigger = now;
    }

    pub(crate) fn committed(&mut self, now: Duration) {
        self.last_end = Some(now);
        self.backoff_until = now;
    }

    pub(crate) fn failed(&mut self, now: Duration, failures_in_a_row: u32) {
        let factor = 2u32.saturating_pow(failures_in_a_row.saturating_sub(1));
        self.last_end = Some(now);
        self.backoff_until =
            now.saturating_add(FIRST_BACKOFF.saturating_mul(factor).min(MAX_BACKOFF));
    }

    /// The earliest time for a trigger, or `None` if time alone will not allow one.
    pub(crate) fn due(
        &self,
        policy: &Policy,
        demand: Demand,
        in_flight: usize,
    ) -> Option<Duration> {
        if in_flight >= policy.max_concurrent.get()
            || (self.cleaner_behind && demand != Demand::Ending)
        {
            return None;
        }
        let mut due = self.backoff_until;
        if matches!(demand, Demand::Periodic | Demand::Wanted) && !policy.min_pause.is_zero() {
            if in_flight > 0 {
                return None;
            }
            if let Some(end) = self.last_end {
                due = due.max(end.saturating_add(policy.min_pause));
            }
        }
        if demand == Demand::Periodic {
            due = due.max(self.last_trigger.saturating_add(policy.interval?));
        }
        Some(due)
    }
}
