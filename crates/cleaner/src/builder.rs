use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Clock, SystemClock};

use crate::{Delete, Failure};

/// The settings of a [`Cleaner`](crate::Cleaner).
#[must_use]
pub struct CleanerBuilder {
    pub(crate) storage: Arc<dyn Delete>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) parallel_requests: usize,
    pub(crate) attempts: u32,
    pub(crate) on_failure: Box<dyn FnMut(&Failure) + Send>,
    pub(crate) max_backlog: usize,
    first_backoff: Duration,
    longest_backoff: Duration,
}

impl CleanerBuilder {
    pub(crate) fn new(storage: Arc<dyn Delete>) -> Self {
        Self {
            storage,
            clock: Arc::new(SystemClock),
            parallel_requests: 8,
            attempts: 6,
            on_failure: Box::new(|_| {}),
            max_backlog: 10_000,
            first_backoff: Duration::from_millis(100),
            longest_backoff: Duration::from_secs(10),
        }
    }

    /// The clock that times retries. The default is the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// How many requests may be on their way at once. The default is 8.
    pub fn parallel_requests(self, requests: NonZeroUsize) -> Self {
        Self { parallel_requests: requests.get(), ..self }
    }

    /// With how many files waiting the cleaner is behind. The default is 10,000.
    pub fn max_backlog(self, files: NonZeroUsize) -> Self {
        Self { max_backlog: files.get(), ..self }
    }

    /// How often a file is tried before it is reported and given up. The default is 6.
    pub fn attempts(self, attempts: NonZeroU32) -> Self {
        Self { attempts: attempts.get(), ..self }
    }

    /// The wait before a retry, which doubles from `first` to `longest`: by default from 100 ms to
    /// 10 s.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { first_backoff: first, longest_backoff: longest, ..self }
    }

    /// What to call, on the task, for each file that is given up. It is also logged and counted.
    pub fn on_failure(self, report: impl FnMut(&Failure) + Send + 'static) -> Self {
        Self { on_failure: Box::new(report), ..self }
    }

    pub(crate) fn backoff_after(&self, attempts: u32) -> Duration {
        let factor = 2_u32.saturating_pow(attempts.saturating_sub(1));
        self.first_backoff.saturating_mul(factor).min(self.longest_backoff)
    }
}

impl fmt::Debug for CleanerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CleanerBuilder")
            .field("parallel_requests", &self.parallel_requests)
            .field("max_backlog", &self.max_backlog)
            .field("attempts", &self.attempts)
            .finish_non_exhaustive()
    }
}
