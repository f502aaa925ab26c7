//! Sends records between workers: above all, each to the worker that owns its key.

use std::collections::VecDeque;

use holdpoint_codec::{decode, encode, key_hash, owner};
use holdpoint_coordinator::Barrier;
use holdpoint_exchange::{Body, Channel, Parcel};
use holdpoint_keyed_state::{Data, Key};
use serde::{Deserialize, Serialize};

use crate::error::Permanent;
use crate::node::{Next, Node, NodeResult, Unopened};
use crate::records::{Batch, Element, Mark, Marks, Pipe};
use crate::scope::Scope;

/// A record with its key, which is hashed once, by the sender.
#[derive(Serialize, Deserialize)]
pub struct Keyed<K, T> {
    /// The key's stable hash.
    pub hash: u64,
    /// The key.
    pub key: K,
    /// The record.
    pub record: T,
}

impl<K: Key, T> Keyed<K, T> {
    /// Hashes `key`.
    #[inline]
    pub fn new(key: K, record: T) -> Self {
        Self { hash: key_hash(&key), key, record }
    }

    /// Changes the record, and keeps the key.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Keyed<K, U> {
        Keyed { hash: self.hash, key: self.key, record: change(self.record) }
    }
}

/// A node that sends each record to the owner of its `key`, and takes in what it owns itself.
pub fn key_by<I: 'static, K: Key, T: Data>(
    input: Pipe<I>,
    output: Pipe<Keyed<K, T>>,
    mut key: impl FnMut(I) -> Keyed<K, T> + 'static,
) -> Unopened {
    exchange(input, output, move |batch, workers| {
        let (share, timed) = (batch.len() / workers as usize, batch.is_timed());
        let capacity = (share + share / 8 + 8).min(batch.len());
        let mut routed: Vec<_> =
            (0..workers).map(|_| Batch::with_capacity(capacity, timed)).collect();
        let mut stamps = batch.stamps.into_iter();
        for record in batch.records {
            let keyed = key(record);
            let target = &mut routed[owner(keyed.hash, workers) as usize];
            target.records.push(keyed);
            if let Some(stamp) = stamps.next() {
                target.stamps.push(stamp);
            }
        }
        routed
    })
}

/// A node that sends records to other workers, and takes in what they send. `route` is given a
/// batch and the number of workers, and returns a batch for each.
pub fn exchange<I: 'static, O: Data>(
    input: Pipe<I>,
    output: Pipe<O>,
    route: impl FnMut(Batch<I>, u32) -> Vec<Batch<O>> + 'static,
) -> Unopened {
    Unopened::new(|scope, channels| {
        let (channel, received) = (channels.open(), Marks::new(scope.run.workers()));
        let (sent, barriers) = (Mark::START, VecDeque::new());
        Ok(Exchange { input, output, route, channel, sent, received, barriers })
    })
}

struct Exchange<I, O, F> {
    input: Pipe<I>,
    output: Pipe<O>,
    route: F,
    channel: Channel,
    sent: Mark,
    received: Marks,
    /// Sent, and not yet aligned. No barrier can align before this worker has sent it too.
    barriers: VecDeque<Barrier>,
}

impl<I, O: Data, F: FnMut(Batch<I>, u32) -> Vec<Batch<O>>> Exchange<I, O, F> {
    fn send(&mut self, scope: &Scope) -> NodeResult<bool> {
        let Some(element) = self.input.pop(self.channel.has_room()) else { return Ok(false) };
        let parcel = |target, Mark { watermark, idle }, body| Parcel {
            sender: scope.worker,
            target,
            watermark,
            idle,
            body,
        };
        match element {
            Element::Records(batch) => {
                let moved = self.input.pop_mark().and_then(|mark| self.sent.advance(mark));
                let to_all = self.channel.announce() || moved.is_some();
                let mut parcels = Vec::new();
                for (target, batch) in (0..).zip((self.route)(batch, scope.run.job.workers.get())) {
                    if to_all || !batch.is_empty() {
                        let body = pack(batch, scope.run.job.local.contains(&target))?;
                        parcels.push(parcel(target, self.sent, body));
                    }
                }
                self.channel.send_batch(parcels);
            }
            Element::Mark(mark) => {
                if let Some(mark) = self.sent.advance(mark) {
                    let targets = 0..scope.run.workers();
                    self.channel
                        .send(targets.map(|target| parcel(target, mark, Body::Empty)).collect());
                }
            }
            Element::Barrier(barrier) => {
                self.barriers.push_back(barrier);
                self.channel.send_barrier();
            }
        }
        Ok(true)
    }

    fn receive(&mut self) -> NodeResult<bool> {
        if self.channel.receive_barrier() {
            let barrier = self.barriers.pop_front().expect("only sent barriers align");
            self.output.push(Element::Barrier(barrier));
            return Ok(true);
        }
        let Some(parcel) = self.output.has_room().then(|| self.channel.receive()).flatten() else {
            return Ok(false);
        };
        self.output.push(Element::Records(unpack(parcel.body)?));
        let mark = Mark { watermark: parcel.watermark, idle: parcel.idle };
        if let Some(mark) = self.received.update(parcel.sender, mark) {
            self.output.push(Element::Mark(mark));
        }
        Ok(true)
    }
}

impl<I, O: Data, F: FnMut(Batch<I>, u32) -> Vec<Batch<O>>> Node for Exchange<I, O, F> {
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let mut next = Next::Idle;
        while self.send(scope)? | self.receive()? {
            next = Next::Again;
        }
        self.channel.follow();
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
