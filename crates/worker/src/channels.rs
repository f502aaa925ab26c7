//! How a worker reaches the others.

use std::time::Duration;

use holdpoint_coordinator::{Command, Report};
use holdpoint_exchange::{Channel, ControlChannel, Endpoint};
use holdpoint_watermarks::Reached;
use serde::{Deserialize, Serialize};

/// What workers say to each other beside their records, where no record can hold it up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Control {
    /// To the first worker: the sender has restored its state, and published its restored output.
    Opened,
    /// To every worker: all have opened, so sinks may discard stale output and records may flow.
    Start,
    /// To the first worker: the sender has started.
    Started,
    /// To every worker, from the coordinator.
    Command(Command),
    /// To the first worker, which is next to the coordinator.
    Report(Report),
    /// To every worker: a sink has become full, or is no longer.
    Hold(bool),
    /// To every worker: the sender reads these of a source's restored inputs.
    Declared {
        /// The source's place in the outline.
        step: usize,
        /// `None` stands for the one input of a reader that declares none.
        inputs: Vec<Option<String>>,
    },
    /// To every worker: a reader whose source is aligned or follows the clock has a new mark.
    Reached(Reached),
    /// To the worker that it names: a lookup of a key, or its answer.
    Lookup(holdpoint_lookups::Message),
}

/// A worker's way to the others. The simulation wraps it, to delay and lose messages.
pub trait Channels {
    /// This worker's index among those of all processes.
    fn worker(&self) -> usize;

    /// Opens the channel of one `key_by`. Every worker opens them in the same order.
    fn open(&mut self) -> Channel;

    /// Sends `message` to whom it is for.
    fn send(&mut self, message: Control);

    /// The next message for this worker.
    fn receive(&mut self) -> Option<Control>;

    /// As [`Endpoint::step`].
    fn step(&mut self, wait: Option<Duration>) -> bool;
}

/// The channels of an [`Endpoint`].
pub struct EndpointChannels {
    control: ControlChannel<Control>,
    endpoint: Endpoint,
}

impl EndpointChannels {
    /// Opens the control channel.
    pub fn new(mut endpoint: Endpoint) -> Self {
        Self { control: endpoint.open_control(), endpoint }
    }
}

impl Channels for EndpointChannels {
    fn worker(&self) -> usize {
        self.endpoint.worker()
    }

    fn open(&mut self) -> Channel {
        self.endpoint.open_channel()
    }

    fn send(&mut self, message: Control) {
        match message {
            Control::Opened | Control::Started | Control::Report(_) => {
                self.control.send(0, message)
            }
            Control::Lookup(ref lookup) => self.control.send(lookup.to, message),
            _ => self.control.broadcast(&message),
        }
    }

    fn receive(&mut self) -> Option<Control> {
        self.control.receive()
    }

    fn step(&mut self, wait: Option<Duration>) -> bool {
        self.endpoint.step(wait)
    }
}
