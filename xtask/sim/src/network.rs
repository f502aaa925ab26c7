//! The links between the processes of one launch, in place of the mesh.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use holdpoint_core::Clock;
use holdpoint_supervisor::Message;

use crate::executor::spawn;
use crate::world::{Hazard, World};

/// What is on its way to one end of a link, each with the time at which it arrives.
struct Inbox {
    process: usize,
    supervisor: Waker,
    /// `None` is the loss of the link, after which nothing is read.
    queue: VecDeque<(Duration, Option<Message>)>,
}

/// One end of a link. Dropping it closes the link.
struct Link {
    world: Arc<World>,
    own: Rc<RefCell<Inbox>>,
    other: Rc<RefCell<Inbox>>,
}

impl Link {
    fn post(&self, to: &RefCell<Inbox>, message: Option<Message>) {
        let (world, inbox) = (&self.world, &mut *to.borrow_mut());
        let delay = world.dice.millis(..if world.strikes(Hazard::SlowMessage) { 100 } else { 3 });
        inbox.queue.push_back((world.clock.elapsed() + delay, message));
        let (arrival, supervisor) = (world.clock.sleep(delay), inbox.supervisor.clone());
        spawn(inbox.process, async move {
            arrival.await;
            supervisor.wake();
        });
    }

    fn cut(&self) {
        self.post(&self.own, None);
        self.post(&self.other, None);
    }

    fn receive(&self) -> Option<Option<Message>> {
        let (now, queue) = (self.world.clock.elapsed(), &mut self.own.borrow_mut().queue);
        queue.front().filter(|(at, _)| *at <= now)?;
        queue.pop_front().map(|(_, message)| message)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.post(&self.other, None);
    }
}

/// A process that can be dialled.
struct Listener {
    process: usize,
    supervisor: Waker,
    /// Links that its supervisor has yet to take, by peer.
    accepted: BTreeMap<usize, Link>,
}

/// The listeners of one launch, by their index in it.
#[derive(Clone, Default)]
pub(crate) struct Network(Rc<RefCell<BTreeMap<usize, Listener>>>);

/// One process's links.
pub(crate) struct Links {
    world: Arc<World>,
    network: Network,
    index: usize,
    by_peer: BTreeMap<usize, Link>,
}

impl Network {
    /// Has the simulation's `process` listen as the one with this `index`.
    pub(crate) fn join(
        &self,
        world: Arc<World>,
        index: usize,
        process: usize,
        supervisor: Waker,
    ) -> Links {
        let listeners = &mut *self.0.borrow_mut();
        listeners.values().for_each(|listener| listener.supervisor.wake_by_ref());
        listeners.insert(index, Listener { process, supervisor, accepted: BTreeMap::new() });
        Links { world, network: self.clone(), index, by_peer: BTreeMap::new() }
    }
}

impl Links {
    /// As in the mesh, a process dials those with a lower index.
    pub(crate) fn next(&mut self, missing: &[usize]) -> Option<usize> {
        let listeners = &mut *self.network.0.borrow_mut();
        let (peer, link) = listeners.get_mut(&self.index)?.accepted.pop_first().or_else(|| {
            let peer =
                *missing.iter().find(|it| **it < self.index && listeners.contains_key(it))?;
            let [own, other] = [self.index, peer].map(|index| {
                let Listener { process, supervisor, .. } = &listeners[&index];
                let (process, supervisor) = (*process, supervisor.clone());
                Rc::new(RefCell::new(Inbox { process, supervisor, queue: VecDeque::new() }))
            });
            let far = Link { world: self.world.clone(), own: other.clone(), other: own.clone() };
            let listener = listeners.get_mut(&peer)?;
            listener.accepted.insert(self.index, far);
            listener.supervisor.wake_by_ref();
            Some((peer, Link { world: self.world.clone(), own, other }))
        })?;
        self.by_peer.insert(peer, link);
        Some(peer)
    }

    pub(crate) fn send(&self, peer: usize, message: &Message) {
        let Some(link) = self.by_peer.get(&peer) else { return };
        if self.world.strikes(Hazard::CutLink) {
            self.world.count("cut links");
            link.cut();
        }
        link.post(&link.other, Some(message.clone()));
    }

    pub(crate) fn receive(&mut self) -> Option<(usize, Result<Message, String>)> {
        let (peer, heard) =
            self.by_peer.iter().find_map(|(peer, it)| Some((*peer, it.receive()?)))?;
        if heard.is_none() {
            self.by_peer.remove(&peer);
        }
        Some((peer, heard.ok_or_else(|| "the link has closed".to_owned())))
    }

    pub(crate) fn close(&mut self) {
        self.by_peer.clear();
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.network.0.borrow_mut().remove(&self.index);
    }
}
