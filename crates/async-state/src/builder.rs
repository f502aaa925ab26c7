use std::num::NonZeroUsize;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use holdpoint_core::{Clock, SystemClock};

/// The limits of a [`Controller`](crate::Controller).
#[derive(Clone, Debug)]
pub struct ControllerBuilder {
    pub(crate) batch_size: usize,
    pub(crate) batch_timeout: Duration,
    pub(crate) max_in_flight: usize,
    pub(crate) max_follow_ups: usize,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) waker: Option<Waker>,
}

impl Default for ControllerBuilder {
    fn default() -> Self {
        Self {
            batch_size: 1000,
            batch_timeout: Duration::from_millis(10),
            max_in_flight: 6000,
            max_follow_ups: 1 << 20,
            clock: Arc::new(SystemClock),
            waker: None,
        }
    }
}

impl ControllerBuilder {
    /// The most requests in one trip to the back end. The default is 1,000.
    #[must_use]
    pub fn batch_size(self, requests: NonZeroUsize) -> Self {
        Self { batch_size: requests.get(), ..self }
    }

    /// How long a request may wait for its batch to fill while the thread is busy. The first call
    /// to the controller after that sends it. The default is 10 ms.
    #[must_use]
    pub fn batch_timeout(self, batch_timeout: Duration) -> Self {
        Self { batch_timeout, ..self }
    }

    /// How many records may be running or waiting for their key. The default is 6,000.
    #[must_use]
    pub fn max_in_flight(self, records: NonZeroUsize) -> Self {
        Self { max_in_flight: records.get(), ..self }
    }

    /// How many follow-up tasks may wait. They never wait for room, so one more is an error. The
    /// default is 1,048,576.
    #[must_use]
    pub fn max_follow_ups(self, tasks: NonZeroUsize) -> Self {
        Self { max_follow_ups: tasks.get(), ..self }
    }

    /// The clock for the batch timeout. The default is the system's.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Wakes a foreign event loop when a task can go on. The loop should then call
    /// [`Controller::run_ready`](crate::Controller::run_ready).
    #[must_use]
    pub fn waker(self, waker: Waker) -> Self {
        Self { waker: Some(waker), ..self }
    }
}
