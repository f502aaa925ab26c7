//! Gives real workers their turns, and loses and delays what they can do without.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use futures::{future, pending};
use holdpoint_coordinator::{Command, Report};
use holdpoint_core::Clock;
use holdpoint_exchange::{Channel, Endpoint, connect_on_this_thread};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Channels, Control, EndpointChannels, Next, Run, Worker};

use crate::executor::spawn;
use crate::job;
use crate::machine::Machine;
use crate::world::Hazard;

/// The workers of one run, in all its processes.
pub(crate) struct Workers {
    /// Those that no worker has taken yet.
    endpoints: RefCell<BTreeMap<usize, Endpoint>>,
    wakers: RefCell<Vec<Waker>>,
}

impl Workers {
    pub(crate) fn new(count: usize) -> Self {
        let endpoints = RefCell::new((0..).zip(connect_on_this_thread(count)).collect());
        Self { endpoints, wakers: RefCell::default() }
    }

    /// One worker's whole life.
    pub(crate) async fn work(
        self: Rc<Self>,
        index: usize,
        machine: Machine,
        run: Arc<Run>,
    ) -> Result<(), Error> {
        let world = &machine.world;
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        self.wakers.borrow_mut().push(waker.clone());
        world.clock.sleep(world.dice.millis(..20)).await;

        let endpoint = self.endpoints.borrow_mut().remove(&index).expect("a plan starts it once");
        let channels = Box::new(Unreliable {
            inner: EndpointChannels::new(endpoint),
            machine: machine.clone(),
            waker: waker.clone(),
            late_reports: Vec::new(),
            late_notices: Vec::new(),
        });
        let graph = holdpoint_streams::build(|flow| job::steps(flow, &machine));
        let mut worker = machine.blocking(|| Worker::open(run.clone(), graph, channels, waker))?;
        while !run.is_halted() {
            match machine.blocking(|| worker.poll())? {
                Next::Again => {
                    // It may have sent something to any of them.
                    self.wakers.borrow().iter().for_each(Waker::wake_by_ref);
                    if world.dice.chance(0.1) { world.pause().await } else { pending!() }
                }
                Next::After(wait) => {
                    future::select(world.clock.sleep(wait), pin!(async { pending!() })).await;
                }
                Next::Idle => pending!(),
            }
        }
        Ok(())
    }
}

/// Messages that are held back, each with the time at which it goes on.
type Late = Vec<(Duration, Control)>;

/// Real channels neither lose nor reorder, but the protocol is not to rest on that.
struct Unreliable {
    inner: EndpointChannels,
    machine: Machine,
    waker: Waker,
    late_reports: Late,
    late_notices: Late,
}

impl Unreliable {
    /// Gives `message` back unless it is lost, or added to `late`.
    fn risk(&mut self, message: Control, late: fn(&mut Self) -> &mut Late) -> Option<Control> {
        let world = self.machine.world.clone();
        if world.strikes(Hazard::LostMessage) {
            world.count("lost notices and reports");
            return None;
        }
        if !world.strikes(Hazard::SlowMessage) {
            return Some(message);
        }
        world.count("late notices and reports");
        let delay = world.dice.millis(1..200);
        late(self).push((world.clock.elapsed() + delay, message));
        let (due, waker) = (world.clock.sleep(delay), self.waker.clone());
        spawn(self.machine.index, async move {
            due.await;
            waker.wake();
        });
        None
    }
}

fn take_due(late: &mut Late, machine: &Machine) -> Option<Control> {
    let due = late.iter().position(|(at, _)| *at <= machine.world.clock.elapsed())?;
    Some(late.remove(due).1)
}

impl Channels for Unreliable {
    fn worker(&self) -> usize {
        self.inner.worker()
    }

    fn open(&mut self) -> Channel {
        self.inner.open()
    }

    fn send(&mut self, message: Control) {
        use Report::{Acknowledged, Declined, Published};
        let message = match &message {
            Control::Command(command) => {
                self.machine.note(format_args!("{command:?}"));
                if let Command::Committed(id) = command {
                    let announced = &mut self.machine.world.evidence.lock().announced;
                    *announced = (*announced).max(Some(*id));
                }
                Some(message)
            }
            Control::Report(Acknowledged { .. } | Declined { .. } | Published { .. }) => {
                self.risk(message, |it| &mut it.late_reports)
            }
            _ => Some(message),
        };
        message.into_iter().for_each(|message| self.inner.send(message));
    }

    fn receive(&mut self) -> Option<Control> {
        let mut next = take_due(&mut self.late_notices, &self.machine);
        while next.is_none() {
            next = match self.inner.receive()? {
                notice @ Control::Command(Command::Committed(_) | Command::Aborted(_)) => {
                    self.risk(notice, |it| &mut it.late_notices)
                }
                other => Some(other),
            };
        }
        next
    }

    fn step(&mut self, wait: Option<Duration>) -> bool {
        let report = take_due(&mut self.late_reports, &self.machine);
        report.map(|report| self.inner.send(report)).is_some() | self.inner.step(wait)
    }
}
