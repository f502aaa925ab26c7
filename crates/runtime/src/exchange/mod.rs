//! Sends each record to the worker that owns its key.

mod channel;

use std::collections::VecDeque;

use holdpoint_coordinator::Barrier;
use holdpoint_keyed_state::{decode, encode, key_hash, owner};
use serde::{Deserialize, Serialize};

use self::channel::{Body, Channel, Parcel};
use crate::flow::{Batch, Element, Mark, Marks, Next, Node, NodeResult, Pipe};
use crate::worker::Scope;
use crate::{Data, Key, Permanent};

/// A record with its key, which is hashed once, by the sender.
#[derive(Serialize, Deserialize)]
pub(crate) struct Keyed<K, T> {
    pub(crate) hash: u64,
    pub(crate) key: K,
    pub(crate) record: T,
}

impl<K: Key, T> Keyed<K, T> {
    #[inline]
    pub(crate) fn new(key: K, record: T) -> Self {
        Self { hash: key_hash(&key), key, record }
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Keyed<K, U> {
        Keyed { hash: self.hash, key: self.key, record: change(self.record) }
    }
}

/// Both halves of the exchange on one worker.
pub(crate) struct Exchange<I, K, T, F> {
    input: Pipe<I>,
    output: Pipe<Keyed<K, T>>,
    key: F,
    channel: Option<Channel>,
    sent: Mark,
    received: Marks,
    /// Sent, and not yet aligned. No barrier can align before this worker has sent it too.
    barriers: VecDeque<Barrier>,
}

impl<I, K: Key, T: Data, F: FnMut(I) -> Keyed<K, T>> Exchange<I, K, T, F> {
    pub(crate) fn new(input: Pipe<I>, output: Pipe<Keyed<K, T>>, key: F) -> Self {
        let (sent, received) = (Mark::START, Marks::new(0));
        Self { input, output, key, channel: None, sent, received, barriers: VecDeque::new() }
    }

    fn route(&mut self, batch: Batch<I>, workers: u32) -> Vec<Batch<Keyed<K, T>>> {
        let (share, timed) = (batch.len() / workers as usize, batch.is_timed());
        let capacity = (share + share / 8 + 8).min(batch.len());
        let mut routed: Vec<_> =
            (0..workers).map(|_| Batch::with_capacity(capacity, timed)).collect();
        let mut stamps = batch.stamps.into_iter();
        for record in batch.records {
            let keyed = (self.key)(record);
            let target = &mut routed[owner(keyed.hash, workers) as usize];
            target.records.push(keyed);
            if let Some(stamp) = stamps.next() {
                target.stamps.push(stamp);
            }
        }
        routed
    }

    fn send(&mut self, channel: &mut Channel, scope: &Scope) -> NodeResult<bool> {
        let Some(element) = self.input.pop(channel.has_room()) else { return Ok(false) };
        let parcel = |target, mark, body| Parcel { sender: scope.worker, target, mark, body };
        match element {
            Element::Records(batch) => {
                let moved = self.input.pop_mark().and_then(|mark| self.sent.advance(mark));
                let to_all = channel.announce() || moved.is_some();
                let mut parcels = Vec::new();
                for (target, batch) in (0..).zip(self.route(batch, scope.run.workers.get())) {
                    if to_all || !batch.is_empty() {
                        let body = pack(batch, scope.run.local.contains(&target))?;
                        parcels.push(parcel(target, self.sent, body));
                    }
                }
                channel.send_batch(parcels);
            }
            Element::Mark(mark) => {
                if let Some(mark) = self.sent.advance(mark) {
                    let targets = 0..scope.run.workers();
                    channel.send(targets.map(|target| parcel(target, mark, Body::Empty)).collect());
                }
            }
            Element::Barrier(barrier) => {
                self.barriers.push_back(barrier);
                channel.send_barrier();
            }
        }
        Ok(true)
    }

    fn receive(&mut self, channel: &mut Channel) -> NodeResult<bool> {
        if channel.receive_barrier() {
            let barrier = self.barriers.pop_front().expect("only sent barriers align");
            self.output.push(Element::Barrier(barrier));
            return Ok(true);
        }
        let Some(parcel) = self.output.has_room().then(|| channel.receive()).flatten() else {
            return Ok(false);
        };
        self.output.push(Element::Records(unpack(parcel.body)?));
        if let Some(mark) = self.received.update(parcel.sender, parcel.mark) {
            self.output.push(Element::Mark(mark));
        }
        Ok(true)
    }
}

impl<I, K: Key, T: Data, F: FnMut(I) -> Keyed<K, T>> Node for Exchange<I, K, T, F> {
    fn open(&mut self, scope: &mut Scope, engine: &mut timely::worker::Worker) -> NodeResult<()> {
        self.received = Marks::new(scope.run.workers());
        self.channel = Some(Channel::open(engine));
        Ok(())
    }

    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let mut channel = self.channel.take().expect("nodes are opened before they run");
        let mut next = Next::Idle;
        while self.send(&mut channel, scope)? | self.receive(&mut channel)? {
            next = Next::Again;
        }
        channel.follow();
        self.channel = Some(channel);
        Ok(next)
    }
}

fn pack<T: Data>(batch: Batch<T>, local: bool) -> NodeResult<Body> {
    Ok(if batch.is_empty() {
        Body::Empty
    } else if local {
        Body::Local(Box::new(batch))
    } else {
        let mut bytes = Vec::new();
        encode(&batch, &mut bytes).map_err(Permanent::new)?;
        Body::Encoded(bytes)
    })
}

fn unpack<T: Data>(body: Body) -> NodeResult<Batch<T>> {
    Ok(match body {
        Body::Empty => Batch::default(),
        Body::Encoded(bytes) => decode(&bytes).map_err(Permanent::new)?,
        Body::Local(batch) => *batch.downcast().map_err(|_| "the workers built different jobs")?,
    })
}
