//! An all-to-all channel between the workers, as one timely dataflow.
//!
//! A parcel's timestamp is (barriers passed, batch number). The frontier at the receivers passing a
//! barrier is alignment, and senders stay a bounded number of batches ahead of a probe behind the
//! receivers, which is backpressure. Parcels are untyped, so timely is compiled once, here.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, Probe};
use timely::dataflow::{ProbeHandle, Scope, Stream};
use timely::scheduling::Activator;
use timely::worker::Worker;

/// How many batches a sender may be ahead of the slowest receiver.
const LEAD_BATCHES: u64 = 8;

/// Barriers passed, then the batch number, packed: timely takes no pair as a dataflow's timestamp.
type Time = u128;

fn pack((barriers, batch): (u64, u64)) -> Time {
    Time::from(barriers) << 64 | Time::from(batch)
}

fn unpack(time: &Time) -> (u64, u64) {
    ((time >> 64) as u64, *time as u64)
}

/// What one worker sends to another: some records, and how far event time has come after them.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    /// The sending worker.
    pub sender: usize,
    /// The receiving worker.
    pub target: usize,
    /// The sender's watermark.
    pub watermark: Timestamp,
    /// Whether the sender's inputs are idle.
    pub idle: bool,
    /// The records.
    pub body: Body,
}

/// The records of a [`Parcel`].
#[derive(Serialize, Deserialize)]
pub enum Body {
    /// There are none.
    Empty,
    /// For a worker of another process.
    Encoded(#[serde(with = "serde_bytes")] Vec<u8>),
    /// For a worker of this process, to which timely hands values as they are.
    #[serde(skip)]
    Local(Box<dyn Any + Send>),
}

/// What the two timely operators share with their [`Channel`].
#[derive(Default)]
struct Ends {
    outbox: Vec<(Time, Vec<Parcel>)>,
    sending_at: (u64, u64),
    /// By barriers passed. A parcel holds the probe back until it is taken.
    inbox: BTreeMap<u64, VecDeque<(Capability<Time>, Parcel)>>,
    /// By barriers passed, the highest batch number that has come in.
    leader: BTreeMap<u64, u64>,
    /// How many barriers all senders have passed, with nothing before them still on its way.
    aligned: u64,
}

/// One worker's sending and receiving end of a channel for records.
pub struct Channel {
    ends: Rc<RefCell<Ends>>,
    sender: Activator,
    receiver: Activator,
    probe: ProbeHandle<Time>,
    barriers_delivered: u64,
    announced: u64,
}

impl Channel {
    pub(crate) fn open(worker: &mut Worker) -> Self {
        let ends = Rc::<RefCell<Ends>>::default();
        let probe = ProbeHandle::new();
        let (sender, receiver) = worker.dataflow::<Time, _, _>(|scope| {
            let (parcels, sender) = send(scope, Rc::clone(&ends));
            let (taken, receiver) = receive(parcels, Rc::clone(&ends));
            taken.probe_with(&probe);
            (sender, receiver)
        });
        Self { ends, sender, receiver, probe, barriers_delivered: 0, announced: 0 }
    }

    /// Whether another batch may be sent.
    pub fn has_room(&self) -> bool {
        let (barriers, batch) = self.ends.borrow().sending_at;
        let slowest = self.probe.with_frontier(|frontier| frontier.first().map(unpack));
        match slowest {
            Some((passed, taken)) if passed == barriers => batch < taken + LEAD_BATCHES,
            Some((passed, _)) => passed + 1 == barriers && batch < LEAD_BATCHES,
            None => true,
        }
    }

    /// Whether the next batch should go to every worker, so that idle ones learn how far to follow.
    pub fn announce(&mut self) -> bool {
        let batch = self.ends.borrow().sending_at.1;
        let due = batch >= self.announced + LEAD_BATCHES / 4;
        if due {
            self.announced = batch;
        }
        due
    }

    /// Sends without taking a batch number.
    pub fn send(&self, parcels: Vec<Parcel>) {
        let ends = &mut *self.ends.borrow_mut();
        ends.outbox.push((pack(ends.sending_at), parcels));
        self.sender.activate();
    }

    /// Sends the parcels of one batch.
    pub fn send_batch(&self, parcels: Vec<Parcel>) {
        self.send(parcels);
        self.ends.borrow_mut().sending_at.1 += 1;
    }

    /// Sends a barrier to every worker, behind all that was sent so far.
    pub fn send_barrier(&mut self) {
        let ends = &mut *self.ends.borrow_mut();
        ends.leader.remove(&ends.sending_at.0);
        ends.sending_at = (ends.sending_at.0 + 1, 0);
        self.announced = 0;
        self.sender.activate();
    }

    /// Gives up the batch numbers that others have passed, so as not to hold them back.
    pub fn follow(&self) {
        let ends = &mut *self.ends.borrow_mut();
        let (barriers, batch) = &mut ends.sending_at;
        if let Some(&leader) = ends.leader.get(barriers).filter(|leader| **leader > *batch) {
            *batch = leader;
            self.sender.activate();
        }
    }

    /// The next parcel before the next barrier. One sender's parcels keep their order.
    pub fn receive(&self) -> Option<Parcel> {
        let ends = &mut *self.ends.borrow_mut();
        let (_capability, parcel) = ends.inbox.get_mut(&self.barriers_delivered)?.pop_front()?;
        self.receiver.activate();
        Some(parcel)
    }

    /// Passes the next barrier, if every parcel before it has been taken.
    pub fn receive_barrier(&mut self) -> bool {
        let ends = &mut *self.ends.borrow_mut();
        let next = self.barriers_delivered;
        let passes = next < ends.aligned && ends.inbox.get(&next).is_none_or(VecDeque::is_empty);
        if passes {
            ends.inbox.remove(&next);
            self.barriers_delivered += 1;
        }
        passes
    }
}

fn send(
    scope: Scope<'_, Time>,
    ends: Rc<RefCell<Ends>>,
) -> (Stream<'_, Time, Vec<Parcel>>, Activator) {
    let mut operator = OperatorBuilder::new("send".to_owned(), scope);
    let activator = scope.activator_for(operator.operator_info().address);
    let (mut output, parcels) = operator.new_output::<Vec<Parcel>>();
    operator.build(|mut capabilities| {
        let mut capability = capabilities.remove(0);
        move |_| {
            let ends = &mut *ends.borrow_mut();
            let mut output = output.activate();
            for (time, mut parcels) in ends.outbox.drain(..) {
                capability.downgrade(&time);
                output.give(&capability, &mut parcels);
            }
            capability.downgrade(&pack(ends.sending_at));
        }
    });
    (parcels, activator)
}

fn receive(
    parcels: Stream<'_, Time, Vec<Parcel>>,
    ends: Rc<RefCell<Ends>>,
) -> (Stream<'_, Time, Vec<()>>, Activator) {
    let scope = parcels.scope();
    let mut operator = OperatorBuilder::new("receive".to_owned(), scope);
    let activator = scope.activator_for(operator.operator_info().address);
    let mut input = operator.new_input(parcels, Exchange::new(|p: &Parcel| p.target as u64));
    let (_, taken) = operator.new_output::<Vec<()>>();
    operator.build(|_| {
        move |frontiers| {
            let ends = &mut *ends.borrow_mut();
            input.for_each(|stamp, parcels: &mut Vec<Parcel>| {
                let capability = stamp.retain_least(0).expect("parcels are sent at a time");
                let (barriers, batch) = unpack(capability.time());
                if barriers >= ends.sending_at.0 {
                    let leader = ends.leader.entry(barriers).or_default();
                    *leader = batch.max(*leader);
                }
                let held = parcels.drain(..).map(|parcel| (capability.clone(), parcel));
                ends.inbox.entry(barriers).or_default().extend(held);
            });
            if let Some((barriers, _)) = frontiers[0].frontier().first().map(unpack) {
                ends.aligned = barriers;
            }
        }
    });
    (taken, activator)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::connect_on_this_thread;

    const BARRIERS: u64 = 3;

    /// Workers send, step and receive in a random order. Each parcel says, in its watermark, how
    /// many barriers its sender had passed and how many parcels it had sent to that target.
    #[test]
    fn parcels_keep_their_order_and_their_side_of_each_barrier() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let workers = random.usize(1..=4);
            let mut endpoints = connect_on_this_thread(workers);
            let mut channels: Vec<_> = endpoints.iter_mut().map(|it| it.open_channel()).collect();
            let (mut sent, mut received) = (BTreeMap::new(), BTreeMap::new());
            let (mut sent_barriers, mut passed) = (vec![0; workers], vec![0; workers]);
            for _ in 0..100_000 {
                let (at, target) = (random.usize(..workers), random.usize(..workers));
                let (channel, is_sending) = (&mut channels[at], sent_barriers[at] < BARRIERS);
                match random.u32(..40) {
                    0 if is_sending => {
                        channel.send_barrier();
                        sent_barriers[at] += 1;
                    }
                    1..15 if is_sending && channel.has_room() => {
                        let count: &mut u64 = sent.entry((at, target)).or_default();
                        *count += 1;
                        let number = (*count * BARRIERS + sent_barriers[at]) as i64;
                        let (watermark, body) = (Timestamp::from_millis(number), Body::Empty);
                        let parcel = Parcel { sender: at, target, watermark, idle: false, body };
                        channel.send_batch(vec![parcel]);
                    }
                    15..25 => drop(endpoints[at].step(Some(Duration::ZERO))),
                    25..28 => channel.follow(),
                    _ if channel.receive_barrier() => passed[at] += 1,
                    _ => {
                        let Some(parcel) = channel.receive() else { continue };
                        let count: &mut u64 = received.entry((parcel.sender, at)).or_default();
                        *count += 1;
                        let expected = *count * BARRIERS + passed[at];
                        assert_eq!(parcel.watermark.as_millis() as u64, expected, "seed {seed}");
                    }
                }
                if passed.iter().all(|&passed| passed == BARRIERS) {
                    break;
                }
            }
            assert_eq!((passed, received), (vec![BARRIERS; workers], sent), "seed {seed}");
        }
    }
}
