use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::communication::Allocator;
use timely::worker::Worker;

use crate::channel::Channel;
use crate::control::ControlChannel;

/// One worker's end of all channels. Every worker must open the same channels in the same order.
///
/// Drop it outside any unwinding: timely then poisons its queues, and its network threads panic.
pub struct Endpoint(Worker);

impl Endpoint {
    pub(crate) fn new(allocator: Allocator) -> Self {
        // Without a timer timely never parks. Nothing here asks it to wait for a time.
        Self(Worker::new(Default::default(), allocator, Some(Instant::now())))
    }

    /// The endpoint of a job's only worker.
    pub fn alone() -> Self {
        Self::new(Allocator::Thread(Default::default()))
    }

    /// The worker's index among those of all processes.
    pub fn worker(&self) -> usize {
        self.0.index()
    }

    /// Opens a channel for records.
    pub fn open_channel(&mut self) -> Channel {
        Channel::open(&mut self.0)
    }

    /// Opens a channel for messages that no record may hold up.
    pub fn open_control<M>(&mut self) -> ControlChannel<M>
    where
        M: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        ControlChannel::open(&mut self.0)
    }

    /// Moves what was sent, and returns whether there was anything to do. If there was not, it parks
    /// the thread for up to `wait`, or until something arrives or the thread is unparked.
    pub fn step(&mut self, wait: Option<Duration>) -> bool {
        self.0.step_or_park(wait);
        self.0.activations().borrow().empty_for() == Some(Duration::ZERO)
    }
}
