//! An all-to-all channel between the workers, as one timely dataflow.
//!
//! A parcel's timestamp is (barriers passed, batch number). The frontier at the receivers passing a
//! barrier is alignment, and senders stay a bounded number of batches ahead of a probe behind the
//! receivers, which is backpressure. Parcels are untyped, so timely is compiled once, here.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, Probe};
use timely::dataflow::{ProbeHandle, Scope, Stream};
use timely::scheduling::Activator;
use timely::worker::Worker;

use crate::flow::Mark;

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

#[derive(Serialize, Deserialize)]
pub(crate) struct Parcel {
    pub(crate) sender: usize,
    pub(crate) target: usize,
    /// The sender's mark after these records.
    pub(crate) mark: Mark,
    pub(crate) body: Body,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Body {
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

pub(crate) struct Channel {
    ends: Rc<RefCell<Ends>>,
    sender: Activator,
    receiver: Activator,
    probe: ProbeHandle<Time>,
    barriers_delivered: u64,
    announced: u64,
}

impl Channel {
    /// Every worker must open its channels in the same order.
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

    pub(crate) fn has_room(&self) -> bool {
        let (barriers, batch) = self.ends.borrow().sending_at;
        let slowest = self.probe.with_frontier(|frontier| frontier.first().map(unpack));
        match slowest {
            Some((passed, taken)) if passed == barriers => batch < taken + LEAD_BATCHES,
            Some((passed, _)) => passed + 1 == barriers && batch < LEAD_BATCHES,
            None => true,
        }
    }

    /// Whether the next batch should go to every worker, so that idle ones learn how far to follow.
    pub(crate) fn announce(&mut self) -> bool {
        let batch = self.ends.borrow().sending_at.1;
        let due = batch >= self.announced + LEAD_BATCHES / 4;
        if due {
            self.announced = batch;
        }
        due
    }

    /// Sends without taking a batch number.
    pub(crate) fn send(&self, parcels: Vec<Parcel>) {
        let ends = &mut *self.ends.borrow_mut();
        ends.outbox.push((pack(ends.sending_at), parcels));
        self.sender.activate();
    }

    pub(crate) fn send_batch(&self, parcels: Vec<Parcel>) {
        self.send(parcels);
        self.ends.borrow_mut().sending_at.1 += 1;
    }

    pub(crate) fn send_barrier(&mut self) {
        let ends = &mut *self.ends.borrow_mut();
        ends.leader.remove(&ends.sending_at.0);
        ends.sending_at = (ends.sending_at.0 + 1, 0);
        self.announced = 0;
        self.sender.activate();
    }

    /// Gives up the batch numbers that others have passed, so as not to hold them back.
    pub(crate) fn follow(&self) {
        let ends = &mut *self.ends.borrow_mut();
        let (barriers, batch) = &mut ends.sending_at;
        if let Some(&leader) = ends.leader.get(barriers).filter(|leader| **leader > *batch) {
            *batch = leader;
            self.sender.activate();
        }
    }

    /// The next parcel before the next barrier. One sender's parcels keep their order.
    pub(crate) fn receive(&self) -> Option<Parcel> {
        let ends = &mut *self.ends.borrow_mut();
        let (_capability, parcel) = ends.inbox.get_mut(&self.barriers_delivered)?.pop_front()?;
        self.receiver.activate();
        Some(parcel)
    }

    /// Passes the next barrier, if every parcel before it has been taken.
    pub(crate) fn receive_barrier(&mut self) -> bool {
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
