//! One process's links to the others, as its supervisor uses them.

use std::collections::BTreeMap;

use holdpoint_exchange::Wire;
use holdpoint_mesh::{Link, Mesh};
use holdpoint_supervisor::Message;
use holdpoint_worker::api::Error;

use super::processes::mesh_error;

/// A job in one process has no mesh.
pub(super) struct Links {
    by_peer: BTreeMap<usize, Link>,
    mesh: Option<Mesh>,
}

impl Links {
    pub(super) fn new(mesh: Option<Mesh>) -> Self {
        Self { by_peer: BTreeMap::new(), mesh }
    }

    pub(super) fn next(&mut self, missing: &[usize]) -> Result<Option<usize>, Error> {
        let Some(mesh) = &self.mesh else { return Ok(None) };
        mesh.dial(missing);
        let Some(link) = mesh.take_link().map_err(mesh_error)? else { return Ok(None) };
        let peer = link.peer();
        if missing == [peer] {
            mesh.met();
        }
        self.by_peer.insert(peer, link);
        Ok(Some(peer))
    }

    /// All messages come before any loss: the news that the job has ended may be among them, and
    /// then the other links close for that reason.
    pub(super) fn receive(&mut self) -> Option<(usize, Result<Message, String>)> {
        let mut lost = None;
        for (&peer, link) in &self.by_peer {
            match link.receive().map(|bytes| bytes.map(|bytes| ciborium::from_reader(&bytes[..]))) {
                Ok(None) => {}
                Ok(Some(Ok(message))) => return Some((peer, Ok(message))),
                Ok(Some(Err(cause))) => {
                    lost = Some((peer, format!("its message cannot be read: {cause}")));
                    break;
                }
                Err(cause) => lost = lost.or(Some((peer, cause))),
            }
        }
        let (peer, cause) = lost?;
        self.by_peer.remove(&peer);
        Some((peer, Err(cause)))
    }

    pub(super) fn send(&self, peer: usize, message: &Message) {
        let mut bytes = Vec::new();
        ciborium::into_writer(message, &mut bytes).expect("messages are plain data");
        self.by_peer.get(&peer).into_iter().for_each(|link| link.send(&bytes));
    }

    pub(super) fn send_to_all(&self, message: &Message) {
        self.by_peer.keys().for_each(|&peer| self.send(peer, message));
    }

    /// The workers' way to each other process, in order.
    pub(super) fn wires(&mut self) -> Vec<Wire> {
        let wire = |link: &mut Link| {
            let (sender, frames) = link.data_ends().expect("a link serves one run");
            Wire::new(move |bytes| sender.send(bytes), frames)
        };
        self.by_peer.values_mut().map(wire).collect()
    }

    /// All at once, since dropping each waits a moment for its peer to do the same.
    pub(super) fn close(&mut self) {
        self.by_peer.values().for_each(Link::close);
        self.by_peer.clear();
    }
}
