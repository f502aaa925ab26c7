//! One worker: a thread that takes turns between its mailbox, the engine and its nodes.

mod acknowledger;
mod control;
mod executor;
mod reactor;
mod receipt;
mod run;
mod scope;
mod wake;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use holdpoint_coordinator::Command;
use holdpoint_mailbox_batching::{Mailbox, MailboxBuilder};
use timely::communication::Allocator;

pub(crate) use self::acknowledger::StepResult;
use self::control::{Control, ControlChannel};
pub(crate) use self::executor::{Executor, LocalTask, Threads};
pub(crate) use self::reactor::Reactor;
pub(crate) use self::receipt::Receipt;
pub(crate) use self::run::{Leader, Run};
pub(crate) use self::scope::Scope;
use self::wake::Parker;
use crate::flow::{Graph, Next, Node, NodeResult};
use crate::{Error, ErrorKind};

pub(crate) struct Worker {
    nodes: Vec<(String, Box<dyn Node>)>,
    scope: Scope,
    mailbox: Mailbox<Scope>,
    control: ControlChannel,
    engine: timely::worker::Worker,
    parker: Arc<Parker>,
    /// On the first worker, how many have restored their state.
    opened: usize,
}

impl Worker {
    /// A worker for the calling thread.
    pub(crate) fn new(run: Arc<Run>, allocator: Allocator) -> Self {
        let mut engine =
            timely::worker::Worker::new(Default::default(), allocator, Some(Instant::now()));
        let parker = Parker::for_this_thread();
        let waker = Waker::from(Arc::clone(&parker));
        run.wake_on_halt(waker.clone());
        let mailbox = MailboxBuilder::default().waker(waker).build();
        let scope = Scope::new(run, engine.index(), Arc::clone(&parker), mailbox.runner());
        let control = ControlChannel::open(&mut engine);
        Self { nodes: Vec::new(), scope, mailbox, control, engine, parker, opened: 0 }
    }

    /// Works until the run is halted.
    pub(crate) fn run(&mut self, graph: Graph) -> Result<(), Error> {
        self.open(graph)?;
        while !self.scope.run.is_halted() {
            match self.turn()? {
                Next::Again => self.step(Some(Duration::ZERO)),
                Next::After(wait) => self.step(Some(wait)),
                Next::Idle => self.step(None),
            }
        }
        Ok(())
    }

    pub(crate) fn open(&mut self, graph: Graph) -> Result<(), Error> {
        if graph.outline != self.scope.run.outline {
            return Err(Error::usage("the job's steps must be the same each time they are built"));
        }
        self.nodes = graph.nodes;
        for (name, node) in &mut self.nodes {
            guarded(name, || node.open(&mut self.scope, &mut self.engine))?;
        }
        self.scope.run.restored();
        self.scope.outbox.push(Control::Opened);
        Ok(())
    }

    /// Lets the engine move parcels, or parks for up to `wait` if nothing needs doing.
    pub(crate) fn step(&mut self, wait: Option<Duration>) {
        // A step that blocked during the turn may have used up the thread's wake-up token.
        self.engine.step_or_park(if self.is_woken() { Some(Duration::ZERO) } else { wait });
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.parker.is_woken()
    }

    pub(crate) fn turn(&mut self) -> Result<Next, Error> {
        self.parker.reset();
        if self.scope.run.is_halted() {
            return Ok(Next::Again);
        }
        let mails = self.mailbox.drain(&mut self.scope);
        if mails.map_err(|error| Error::new(ErrorKind::Step, error.to_string()))? > 0 {
            self.scope.run.monitor.set_mail(self.scope.local_index(), self.mailbox.stats());
        }
        while let Some(message) = self.control.receive() {
            self.handle(message)?;
        }
        let mut next = Next::Idle;
        for (name, node) in &mut self.nodes {
            next = next.min(guarded(name, || node.run(&mut self.scope))?);
        }
        for message in self.scope.outbox.drain(..) {
            self.control.send(message);
            // The engine flushes its sockets in a step, but only after it has parked.
            next = Next::Again;
        }
        Ok(next)
    }

    fn handle(&mut self, message: Control) -> Result<(), Error> {
        match message {
            Control::Command(command) => return self.obey(command),
            Control::Hold(hold) => self.scope.held(hold),
            Control::Report(report) => self.scope.run.report(report),
            Control::Opened => {
                self.opened += 1;
                if self.opened == self.scope.run.workers() {
                    self.scope.run.opened(Leader(self.mailbox.sender()));
                }
            }
        }
        Ok(())
    }

    fn obey(&mut self, command: Command) -> Result<(), Error> {
        self.scope.before(command);
        for (name, node) in &mut self.nodes {
            guarded(name, || node.command(&command, &mut self.scope))?;
        }
        if let Some(receipt) = self.scope.receipt.take() {
            receipt.settle();
        }
        Ok(())
    }
}

/// Users' code runs only in here, so that a panic never unwinds through the engine.
fn guarded<T>(name: &str, work: impl FnOnce() -> NodeResult<T>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| Error::in_step(name, error)),
        Err(panic) => Err(Error::panicked(&format!("step `{name}`"), &*panic)),
    }
}
