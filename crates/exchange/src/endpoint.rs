use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::communication::Allocator;
use timely::worker::Worker;

use crate::channel::Channel;
use crate::control::ControlChannel;

const LONGEST_GATHERING: Duration = Duration::from_millis(100);

/// One worker's end of all channels. Every worker must open the same channels in the same order.
///
/// Drop it outside any unwinding: timely then poisons its queues, and its network threads panic.
pub struct Endpoint {
    worker: Worker,
    /// How long it sleeps before it waits for a message.
    gathering: Duration,
}

impl Endpoint {
    pub(crate) fn new(allocator: Allocator) -> Self {
        // Without a timer timely never parks. Nothing here asks it to wait for a time.
        let worker = Worker::new(Default::default(), allocator, Some(Instant::now()));
        Self { worker, gathering: Duration::ZERO }
    }

    /// The endpoint of a job's only worker.
    pub fn alone() -> Self {
        Self::new(Allocator::Thread(Default::default()))
    }

    /// Tells it that so many workers take turns on one core.
    ///
    /// timely tells every worker of what each has received. Workers that woke for each single parcel
    /// would send messages by the cube of their number, so in a crowd an idle one lets some gather first.
    #[must_use]
    pub fn sharing_a_core_among(self, workers: u32) -> Self {
        let gathering = Duration::from_micros(2) * workers * self.worker.peers() as u32;
        let is_crowd = workers > 1 && gathering >= Duration::from_millis(1);
        if is_crowd { Self { gathering: gathering.min(LONGEST_GATHERING), ..self } } else { self }
    }

    /// The worker's index among those of all processes.
    pub fn worker(&self) -> usize {
        self.worker.index()
    }

    /// Opens a channel for records.
    pub fn open_channel(&mut self) -> Channel {
        Channel::open(&mut self.worker)
    }

    /// Opens a channel for messages that no record may hold up.
    pub fn open_control<M>(&mut self) -> ControlChannel<M>
    where
        M: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        ControlChannel::open(&mut self.worker)
    }

    /// Moves what was sent, and returns whether there was anything to do. If there was not, it parks
    /// the thread for up to `wait`, or until something arrives or the thread is unparked.
    pub fn step(&mut self, wait: Option<Duration>) -> bool {
        let gathering = wait.map_or(self.gathering, |wait| wait.min(self.gathering));
        if !gathering.is_zero() {
            std::thread::sleep(gathering);
        }
        self.worker.step_or_park(wait.map(|wait| wait - gathering));
        self.worker.activations().borrow().empty_for() == Some(Duration::ZERO)
    }
}
