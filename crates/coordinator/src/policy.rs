use std::num::NonZeroUsize;
use std::time::Duration;

use crate::EndMode;

/// When checkpoints are triggered, and how much may go wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    pub(crate) interval: Option<Duration>,
    pub(crate) min_pause: Duration,
    pub(crate) timeout: Duration,
    pub(crate) at_end_of_input: EndMode,
    pub(crate) max_concurrent: NonZeroUsize,
    pub(crate) tolerated_failures: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            interval: Some(Duration::from_secs(1)),
            min_pause: Duration::ZERO,
            timeout: Duration::from_secs(600),
            at_end_of_input: EndMode::Finish,
            max_concurrent: NonZeroUsize::MIN,
            tolerated_failures: 3,
        }
    }
}

impl Policy {
    /// The time from one trigger to the next; one second by default. With `None`, checkpoints are
    /// taken only on demand and at the end.
    pub fn interval(self, interval: impl Into<Option<Duration>>) -> Self {
        Self { interval: interval.into(), ..self }
    }

    /// The least time from the end of one checkpoint to the next trigger; none by default. With a
    /// pause, periodic checkpoints never overlap. Users' requests and the job's end skip it.
    pub fn min_pause(self, min_pause: Duration) -> Self {
        Self { min_pause, ..self }
    }

    /// The least time from one periodic checkpoint to the next, if there are any.
    #[doc(hidden)]
    pub fn period(&self) -> Option<Duration> {
        self.interval.map(|interval| interval.max(self.min_pause))
    }

    /// How long workers have to acknowledge; ten minutes by default, a millisecond at least.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.max(Duration::from_millis(1)), ..self }
    }

    /// How the job ends once every source has: [`EndMode::Finish`] by default.
    pub fn at_end_of_input(self, at_end_of_input: EndMode) -> Self {
        Self { at_end_of_input, ..self }
    }

    /// How many checkpoints may be between trigger and commit at once; one by default.
    pub fn max_concurrent(self, max_concurrent: NonZeroUsize) -> Self {
        Self { max_concurrent, ..self }
    }

    /// How many checkpoints in a row may fail before the next failure fails the job; three by
    /// default. Declines, timeouts and failed commits all count, and only a commit resets the count.
    pub fn tolerated_failures(self, tolerated_failures: u32) -> Self {
        Self { tolerated_failures, ..self }
    }
}
