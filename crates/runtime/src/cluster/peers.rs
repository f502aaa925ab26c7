use holdpoint_driver::Plan;

use super::{EngineStream, Link, Message};
use crate::signal::Signal;
use crate::{Ending, Error, cbor};

/// Why a run is over.
#[derive(Clone, Debug)]
pub(crate) enum Stopped {
    Ended(Ending),
    Failed(Error),
    /// Another process has gone. The job waits for it, whatever the restart policy.
    PeerLost(String),
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// One run's links to all other processes, in order. A job in one process has none.
pub(crate) struct Peers {
    links: Vec<Link>,
    index: usize,
    signal: Signal,
}

impl Peers {
    pub(crate) fn new(links: Vec<Link>, index: usize, signal: Signal) -> Self {
        Self { links, index, signal }
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.index == 0
    }

    /// Brings every process to one plan, which process 0 makes with `recover` once all are there.
    /// `interrupted` is asked whenever the signal is raised during a wait.
    pub(crate) fn agree(
        &self,
        recover: impl FnOnce() -> Result<Plan, Stopped>,
        interrupted: impl Fn() -> Result<(), Stopped>,
    ) -> Result<Plan, Stopped> {
        let out_of_turn =
            |link: &Link| Stopped::PeerLost(format!("process {} is in another run", link.peer()));
        let next = |link: &Link| loop {
            if let Some(message) = receive(link)? {
                return Ok::<_, Stopped>(message);
            }
            // The awaited peer may itself wait for a lost one's successor, which waits for us.
            for lost in self.links.iter().filter(|link| link.is_lost()) {
                while receive(lost)?.is_some() {}
            }
            interrupted()?;
            self.signal.wait(std::time::Duration::from_secs(1));
        };
        if self.is_leader() {
            for link in &self.links {
                let Message::Ready = next(link)? else { return Err(out_of_turn(link)) };
            }
            let plan = recover()?;
            self.broadcast(|| Message::Plan(Box::new(plan.clone())));
            return Ok(plan);
        }
        let (leader, others) = (&self.links[0], &self.links[1..]);
        send(leader, &Message::Ready);
        let Message::Plan(plan) = next(leader)? else { return Err(out_of_turn(leader)) };
        others.iter().for_each(|link| send(link, &Message::Running(plan.epoch)));
        for link in others {
            if !matches!(next(link)?, Message::Running(epoch) if epoch == plan.epoch) {
                return Err(out_of_turn(link));
            }
        }
        Ok(*plan)
    }

    /// A stream for each process, with none for this one. Empty if there are no others.
    pub(crate) fn engine_streams(&mut self) -> Vec<Option<EngineStream>> {
        let mut streams: Vec<_> =
            self.links.iter_mut().map(|link| Some(EngineStream::new(link))).collect();
        if !streams.is_empty() {
            streams.insert(self.index, None);
        }
        streams
    }

    /// The next message from any peer.
    pub(crate) fn receive(&self) -> Result<Option<Message>, Stopped> {
        self.links.iter().find_map(|link| receive(link).transpose()).transpose()
    }

    pub(crate) fn tell_leader(&self, message: &Message) {
        send(&self.links[0], message);
    }

    pub(crate) fn broadcast(&self, message: impl FnOnce() -> Message) {
        if !self.links.is_empty() {
            let message = message();
            self.links.iter().for_each(|link| send(link, &message));
        }
    }

    /// Closes the links. Every process passes the end on, since a peer may see this link close
    /// before it hears from process 0. Any other stop looks to the peers as if this one had died.
    pub(crate) fn leave(self, stopped: &Stopped) {
        match stopped {
            Stopped::Ended(ending) => self.broadcast(|| Message::Ended(*ending)),
            Stopped::Failed(error) if error.is_permanent() => {
                self.broadcast(|| Message::Failed(error.kind(), error.to_string()));
            }
            Stopped::Failed(_) | Stopped::PeerLost(_) => {}
        }
        self.links.iter().for_each(Link::close);
    }
}

fn send(link: &Link, message: &Message) {
    link.send(&cbor::encode(message).expect("messages are plain data"));
}

fn receive(link: &Link) -> Result<Option<Message>, Stopped> {
    let decode = |bytes: Vec<u8>| cbor::decode(&bytes).map_err(|cause| cause.to_string());
    match link.receive().and_then(|bytes| bytes.map(decode).transpose()) {
        Err(cause) => Err(Stopped::PeerLost(format!("lost process {}: {cause}", link.peer()))),
        Ok(Some(Message::Ended(ending))) => Err(Stopped::Ended(ending)),
        Ok(Some(Message::Failed(kind, message))) => {
            let error = Error::new(kind, message).permanent_if(true);
            Err(error.within(&format!("process {}", link.peer())).into())
        }
        Ok(message) => Ok(message),
    }
}
