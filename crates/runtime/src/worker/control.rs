//! Commands and reports, on a channel of the engine's own, where no record can hold them up.

use holdpoint_coordinator::{Command, Report};
use serde::{Deserialize, Serialize};
use timely::Bincode;
use timely::communication::{Pull, Push};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Control {
    /// To every worker.
    Command(Command),
    /// To every worker: a sink has become full, or is no longer.
    Hold(bool),
    /// To the first worker, which is next to the coordinator.
    Report(Report),
    /// To the first worker: the sender has restored its state.
    Opened,
}

pub(super) struct ControlChannel {
    senders: Vec<Box<dyn Push<Bincode<Control>>>>,
    receiver: Box<dyn Pull<Bincode<Control>>>,
}

impl ControlChannel {
    pub(super) fn open(engine: &mut timely::worker::Worker) -> Self {
        // The address is no dataflow's: a message only keeps the worker from parking.
        let (senders, receiver) = engine.allocate(engine.new_identifier(), [usize::MAX].into());
        Self { senders, receiver }
    }

    pub(super) fn send(&mut self, message: Control) {
        let to_all = matches!(message, Control::Command(_) | Control::Hold(_));
        let targets = if to_all { self.senders.len() } else { 1 };
        for (sender, message) in self.senders.iter_mut().zip(std::iter::repeat_n(message, targets))
        {
            sender.send(message.into());
            sender.done();
        }
    }

    pub(super) fn receive(&mut self) -> Option<Control> {
        self.receiver.recv().map(|message| message.payload)
    }
}
