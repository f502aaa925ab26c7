use std::cell::Cell;
use std::time::Duration;

use holdpoint::Timestamp;

use crate::duration;

/// The bound of `--max-ahead`.
pub(super) struct MaxAhead {
    bound: Duration,
    /// The latest time that was allowed when the clock was last read, which few rows need.
    latest: Cell<Timestamp>,
}

impl MaxAhead {
    pub(super) fn new(bound: Duration) -> Self {
        Self { bound, latest: Cell::new(Timestamp::MIN) }
    }

    /// Why a row of this time is bad, if it is.
    pub(super) fn refusal(&self, time: Timestamp) -> Option<String> {
        if time > self.latest.get() {
            self.latest
                .set(Timestamp::from_millis(jiff::Timestamp::now().as_millisecond()) + self.bound);
        }
        let bound = self.bound;
        (time > self.latest.get()).then(|| {
            format!(
                "it is ahead of the clock by more than --max-ahead {}",
                duration::display(bound)
            )
        })
    }
}
