use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::Bincode;
use timely::communication::{Pull, Push};
use timely::worker::Worker;

/// Messages between workers, outside any dataflow. Those from one worker to another keep their order.
pub struct ControlChannel<M> {
    senders: Vec<Box<dyn Push<Bincode<M>>>>,
    receiver: Box<dyn Pull<Bincode<M>>>,
}

impl<M: Clone + Serialize + DeserializeOwned + Send + 'static> ControlChannel<M> {
    pub(crate) fn open(worker: &mut Worker) -> Self {
        // The address is no dataflow's: a message only keeps the worker from parking.
        let (senders, receiver) = worker.allocate(worker.new_identifier(), [usize::MAX].into());
        Self { senders, receiver }
    }

    /// Sends to one worker.
    pub fn send(&mut self, worker: usize, message: M) {
        self.senders[worker].send(message.into());
        self.senders[worker].done();
    }

    /// Sends to every worker, this one included.
    pub fn broadcast(&mut self, message: &M) {
        (0..self.senders.len()).for_each(|worker| self.send(worker, message.clone()));
    }

    /// The next message from any worker.
    pub fn receive(&mut self) -> Option<M> {
        self.receiver.recv().map(|message| message.payload)
    }
}
