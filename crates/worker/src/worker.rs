//! One worker takes turns between its mailbox, its channels and its nodes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use holdpoint_coordinator::Command;
use holdpoint_mailbox_batching::{Mailbox, MailboxBuilder};

use crate::channels::{Channels, Control};
use crate::error::{Classify, Error, ErrorKind};
use crate::node::{Graph, Next, Node, NodeResult, Notice};
use crate::run::{Commander, Run, RunEvent};
use crate::scope::{Alarm, Receipt, Scope};

/// One instance of each of a job's nodes, opened.
pub struct Worker {
    nodes: Vec<(String, Box<dyn Node>)>,
    scope: Scope,
    mailbox: Mailbox<Scope>,
    channels: Box<dyn Channels>,
    /// No node runs until every worker has opened.
    has_started: bool,
    /// On the first worker, how many have said that they opened, and that they started.
    heard: (usize, usize),
}

impl Worker {
    /// Restores `graph` from the run's plan. `waker` is woken when the worker needs a turn for any
    /// reason but its channels.
    pub fn open(
        run: Arc<Run>,
        graph: Graph,
        mut channels: Box<dyn Channels>,
        waker: Waker,
    ) -> Result<Self, Error> {
        if graph.outline != run.job.outline {
            return Err(Error::usage("the job's steps must be the same each time they are built"));
        }
        let alarm = Alarm::new(waker);
        let waker = Waker::from(Arc::clone(&alarm));
        run.wake_on_halt(&waker);
        let mailbox = MailboxBuilder::default().waker(waker).build();
        let mut scope = Scope::new(run, channels.worker(), alarm, mailbox.runner());
        let mut nodes = Vec::new();
        for (name, node) in graph.nodes {
            let node = guarded(&name, || node.open(&mut scope, &mut *channels))?;
            nodes.push((name, node));
        }
        scope.outbox.push(Control::Opened);
        Ok(Self { nodes, scope, mailbox, channels, has_started: false, heard: (0, 0) })
    }

    /// Works until the run is halted, on a thread that the waker unparks.
    pub fn run(&mut self) -> Result<(), Error> {
        while !self.scope.run.is_halted() {
            let wait = match self.turn()? {
                Next::Again => Some(Duration::ZERO),
                Next::After(wait) => Some(wait),
                Next::Idle => None,
            };
            // A step that blocked during the turn may have used up the thread's wake-up token.
            self.channels.step(if self.scope.alarm.is_woken() {
                Some(Duration::ZERO)
            } else {
                wait
            });
        }
        Ok(())
    }

    /// One round of [`run`](Self::run) that never waits, for a caller with a scheduler of its own.
    pub fn poll(&mut self) -> Result<Next, Error> {
        let next = self.turn()?;
        let has_moved = self.channels.step(Some(Duration::ZERO));
        Ok(if has_moved || self.scope.alarm.is_woken() { Next::Again } else { next })
    }

    fn turn(&mut self) -> Result<Next, Error> {
        self.scope.alarm.reset();
        if self.scope.run.is_halted() {
            return Ok(Next::Again);
        }
        let mails = self.mailbox.drain(&mut self.scope);
        if mails.map_err(|error| Error::new(ErrorKind::Step, error.to_string()))? > 0 {
            let (stats, worker) = (self.mailbox.stats(), self.scope.local_index());
            self.scope.run.job.gauges.set_mail(worker, stats.batches, stats.callbacks);
        }
        while let Some(message) = self.channels.receive() {
            self.handle(message)?;
        }
        let mut next = Next::Idle;
        if self.has_started {
            for (name, node) in &mut self.nodes {
                next = next.min(guarded(name, || node.run(&mut self.scope))?);
            }
            let lookups = self.scope.router.outgoing();
            self.scope.outbox.extend(lookups.into_iter().map(Control::Lookup));
        }
        for message in self.scope.outbox.drain(..) {
            self.channels.send(message);
            // The channels flush their sockets in a step, but only after they have parked.
            next = Next::Again;
        }
        Ok(next)
    }

    fn handle(&mut self, message: Control) -> Result<(), Error> {
        let workers = self.scope.run.workers();
        match message {
            Control::Opened => {
                self.heard.0 += 1;
                self.scope.outbox.extend((self.heard.0 == workers).then_some(Control::Start));
            }
            Control::Start => {
                self.tell_nodes(Notice::Start)?;
                self.has_started = true;
                self.scope.run.worker_started();
                self.scope.outbox.push(Control::Started);
            }
            Control::Started => {
                self.heard.1 += 1;
                if self.heard.1 == workers {
                    self.scope.run.tell(RunEvent::AllRunning(self.commander()));
                }
            }
            Control::Command(command) => self.obey(command)?,
            Control::Report(report) => self.scope.run.tell(RunEvent::Report(report)),
            Control::Lookup(message) => self.scope.router.receive(message),
            Control::Hold(hold) => self.scope.held(hold),
            Control::Reached(reached) => self.tell_nodes(Notice::Reached(reached))?,
            Control::Declared { step, inputs } => {
                self.tell_nodes(Notice::Declared(step, &inputs))?
            }
        }
        Ok(())
    }

    fn commander(&self) -> Commander {
        let mailbox = self.mailbox.sender();
        Box::new(move |command| {
            // A closed mailbox means that the worker has stopped.
            let _ = mailbox.post(move |it: &mut Scope| it.outbox.push(Control::Command(command)));
        })
    }

    fn obey(&mut self, command: Command) -> Result<(), Error> {
        self.scope.note(command);
        match command {
            Command::Trigger(barrier) => {
                for (name, node) in &mut self.nodes {
                    guarded(name, || node.trigger(barrier, &self.scope))?;
                }
            }
            Command::Committed(id) => {
                let receipt = Receipt::new(id, self.scope.runner.clone());
                self.tell_nodes(Notice::Committed(&receipt))?;
                receipt.settle();
            }
            Command::Aborted(id) => self.tell_nodes(Notice::Aborted(id))?,
            _ => {}
        }
        Ok(())
    }

    fn tell_nodes(&mut self, notice: Notice<'_>) -> Result<(), Error> {
        self.nodes.iter_mut().try_for_each(|(name, node)| guarded(name, || node.notice(notice)))
    }
}

/// Users' code runs only in here, so that a panic never unwinds through the channels.
fn guarded<T>(name: &str, work: impl FnOnce() -> NodeResult<T>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| Error::in_step(name, error)),
        Err(panic) => Err(Error::panicked(&format!("step `{name}`"), &*panic)),
    }
}
