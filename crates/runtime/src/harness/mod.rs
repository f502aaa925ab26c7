//! Runs steps in a test, on the test's own thread.

mod feed;
mod inline;

use std::cell::RefCell;
use std::fmt;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::time::{Duration, Instant};

use holdpoint_coordinator::{Barrier, Command, EndMode, Report};
use holdpoint_core::{
    Checkpoint, CheckpointId, Clock, Epoch, HistoryId, ManualClock, StatePart, Timestamp,
};
use holdpoint_driver::Plan;
use holdpoint_exchange::Endpoint;
use holdpoint_keyed_state::Backend;
use holdpoint_storage::{MemoryStorage, Storage};
use holdpoint_streams::Stream;
use holdpoint_worker::api::{Error, ErrorKind};
use holdpoint_worker::{
    Assignment, Batch, Classify, Commander, Element, EndpointChannels, Mark, Next, Outline, Run,
    RunEvent, Stamp, StepOptions, Worker,
};

use self::feed::Feed;
use self::inline::Inline;
use crate::reactor::Reactor;

/// Feeds steps records and time, and checkpoints, crashes and restores them, with no threads,
/// files or waiting. It runs them as one worker of a real job does.
///
/// Each call returns once the steps have nothing left to do, with their error if they failed.
/// Steps are in a tokio context, whose timers and sockets move only during
/// [`wait_for_output`](Self::wait_for_output).
///
/// ```
/// use holdpoint_runtime::{Harness, Stream};
///
/// let mut test = Harness::new(|words: Stream<String>| {
///     words.key_by(String::clone).process("count", |_, count: &mut u32, out| {
///         *count += 1;
///         out.emit(*count);
///     })
/// })?;
/// test.push("a".to_owned())?;
/// test.checkpoint()?;
/// test.push("a".to_owned())?;
/// assert_eq!(test.take_output(), [1, 2]);
///
/// test.crash_and_restore()?;
/// test.push("a".to_owned())?;
/// assert_eq!(test.take_output(), [2]);
/// # Ok::<(), holdpoint_runtime::Error>(())
/// ```
pub struct Harness<I, O> {
    build: Box<dyn Fn(Stream<I>) -> Stream<O>>,
    backend: Backend,
    clock: ManualClock,
    storage: Arc<dyn Storage>,
    output: Rc<RefCell<Vec<O>>>,
    epoch: Epoch,
    last_id: CheckpointId,
    committed: Option<Checkpoint>,
    running: Option<Running<I>>,
    reactor: Reactor,
}

struct Running<I> {
    worker: Worker,
    feed: Feed<I>,
    run: Arc<Run>,
    tasks: Inline,
    events: mpsc::Receiver<RunEvent>,
    reports: Vec<Report>,
    commander: Option<Commander>,
    failure: Option<Error>,
    tokio: tokio::runtime::Handle,
    input_has_ended: bool,
}

#[allow(clippy::missing_errors_doc, reason = "said once, for the type")]
impl<I: 'static, O: 'static> Harness<I, O> {
    /// Starts the steps that `build` puts between the harness's input and its output. The clock
    /// starts at the beginning of 1970.
    pub fn new(build: impl Fn(Stream<I>) -> Stream<O> + 'static) -> Result<Self, Error> {
        Self::with_backend(Backend::Memory, build)
    }

    /// Like [`new`](Self::new), with keyed state in `backend`.
    pub fn with_backend(
        backend: Backend,
        build: impl Fn(Stream<I>) -> Stream<O> + 'static,
    ) -> Result<Self, Error> {
        let mut harness = Self {
            build: Box::new(build),
            backend,
            clock: ManualClock::default(),
            storage: Arc::new(MemoryStorage::default()),
            output: Rc::default(),
            epoch: Epoch::new(0),
            last_id: CheckpointId::new(0),
            committed: None,
            running: None,
            reactor: Reactor::new()?,
        };
        harness.crash_and_restore().map(|()| harness)
    }

    /// Feeds a record that has no event time.
    pub fn push(&mut self, record: I) -> Result<(), Error> {
        self.push_stamped(record, Stamp::NONE)
    }

    /// Feeds a record with its event time.
    pub fn push_at(&mut self, time: Timestamp, record: I) -> Result<(), Error> {
        self.push_stamped(record, Stamp::at(time))
    }

    /// Moves event time, which fires event-time timers and closes windows.
    pub fn advance_watermark(&mut self, watermark: Timestamp) -> Result<(), Error> {
        self.feed(Element::Mark(Mark { watermark, idle: false }))
    }

    /// Moves the clock, which fires processing-time timers and expires state.
    pub fn advance_clock(&mut self, by: Duration) -> Result<(), Error> {
        self.clock.advance(by);
        self.running()?.settle()
    }

    /// Takes and commits a checkpoint, running hooks and publishing to sinks.
    ///
    /// If a hook declines it, or waits for something outside, the checkpoint is aborted and the
    /// error is of the kind [`Checkpoint`](ErrorKind::Checkpoint). The steps live on.
    pub fn checkpoint(&mut self) -> Result<CheckpointId, Error> {
        self.take_checkpoint(None)
    }

    /// Ends the input and takes the last checkpoint.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.running()?.input_has_ended = true;
        self.feed(Element::Mark(Mark::END))?;
        self.take_checkpoint(Some(EndMode::Finish)).map(drop)
    }

    /// All that the steps have emitted since the last call, committed or not.
    pub fn take_output(&mut self) -> Vec<O> {
        self.output.take()
    }

    /// Like [`take_output`](Self::take_output), for async steps that call something outside. It
    /// first waits, in real time, until there are that many `records` or `timeout` has passed.
    pub fn wait_for_output(&mut self, records: usize, timeout: Duration) -> Result<Vec<O>, Error> {
        let started = Instant::now();
        while self.output.borrow().len() < records && started.elapsed() < timeout {
            self.reactor.run_for(Duration::from_millis(1));
            self.running()?.settle()?;
        }
        Ok(self.take_output())
    }

    /// Throws the steps away, and builds them again from the last checkpoint, if there is one.
    pub fn crash_and_restore(&mut self) -> Result<(), Error> {
        let tokio = self.reactor.handle();
        let _context = tokio.enter();
        self.running = None;
        self.epoch = self.epoch.next();
        let (feed, output) = (Feed::default(), Rc::clone(&self.output));
        let graph = holdpoint_streams::build(|flow| {
            (self.build)(feed.attach(flow))
                .for_each(move |record| output.borrow_mut().push(record));
        });
        let mut plan = Plan::new(self.epoch, HistoryId::new(0));
        plan.restored = self.committed.clone();

        let (tasks, (tell, events)) = (Inline::default(), mpsc::channel());
        let (job, storage) = (self.assignment(&graph.outline)?, Arc::clone(&self.storage));
        let run = Run::new(job, plan, storage, tasks.executor(), move |event| _ = tell.send(event));
        let channels = Box::new(EndpointChannels::new(Endpoint::alone()));
        let worker = Worker::open(Arc::clone(&run), graph, channels, Waker::noop().clone())?;
        let running = Running {
            worker,
            feed,
            run,
            tasks,
            events,
            reports: Vec::new(),
            commander: None,
            failure: None,
            tokio: tokio.clone(),
            input_has_ended: false,
        };
        self.running.insert(running).settle()
    }

    /// Like [`crash_and_restore`](Self::crash_and_restore) into other steps, to test an upgrade.
    pub fn upgrade<P: 'static>(
        self,
        build: impl Fn(Stream<I>) -> Stream<P> + 'static,
    ) -> Result<Harness<I, P>, Error> {
        let Self { backend, clock, storage, epoch, last_id, committed, reactor, .. } = self;
        let (build, output, running) = (Box::new(build), Rc::default(), None);
        let mut next = Harness {
            build,
            backend,
            clock,
            storage,
            output,
            epoch,
            last_id,
            committed,
            running,
            reactor,
        };
        next.crash_and_restore().map(|()| next)
    }

    fn assignment(&self, outline: &Outline) -> Result<Arc<Assignment>, Error> {
        outline.check()?;
        let mut parts = self.committed.iter().flat_map(|checkpoint| &checkpoint.parts);
        let is_taken = |part: &StatePart| {
            outline
                .steps
                .iter()
                .any(|(name, kind)| *name == part.step && kind.to_string() == part.kind)
        };
        if let Some(part) = parts.find(|part| !part.sections.is_empty() && !is_taken(part)) {
            let message =
                format!("no step takes the state of the {} step `{}`", part.kind, part.step);
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let (job, backend) = ("harness".to_owned(), self.backend.clone());
        let options = StepOptions { job, backend, ..StepOptions::default() };
        let clock = Arc::new(self.clock.clone());
        Ok(Assignment::new(outline.clone(), options, NonZeroU32::MIN, 0..1, clock))
    }

    fn running(&mut self) -> Result<&mut Running<I>, Error> {
        let failed = || Error::new(ErrorKind::NotRunning, "the steps could not be restored");
        self.running.as_mut().ok_or_else(failed)
    }

    fn push_stamped(&mut self, record: I, stamp: Stamp) -> Result<(), Error> {
        if self.running()?.input_has_ended {
            return Err(Error::usage("a record was pushed after `finish`"));
        }
        self.feed(Element::Records(Batch { records: vec![record], stamps: vec![stamp] }))
    }

    fn feed(&mut self, element: Element<I>) -> Result<(), Error> {
        let running = self.running()?;
        running.feed.push(element);
        running.settle()
    }

    fn take_checkpoint(&mut self, ending: Option<EndMode>) -> Result<CheckpointId, Error> {
        self.last_id = self.last_id.next();
        let (id, time) = (self.last_id, self.clock.now());
        let running = self.running()?;
        let mut barrier = Barrier::new(id, time);
        barrier.ending = ending;
        running.command(Command::Trigger(barrier))?;
        let mut cause = "a step is waiting for something outside".to_owned();
        for report in std::mem::take(&mut running.reports) {
            match report {
                Report::Acknowledged { id: of, parts, .. } if of == id => {
                    let mut checkpoint = Checkpoint::new(id, time);
                    checkpoint.parts = parts;
                    self.committed = Some(checkpoint);
                    return self.running()?.command(Command::Committed(id)).map(|()| id);
                }
                Report::Declined { id: of, step, cause: why, .. } if of == id => {
                    cause = format!("step `{step}` declined: {why}");
                    break;
                }
                _ => {}
            }
        }
        running.command(Command::Aborted(id))?;
        Err(Error::new(ErrorKind::Checkpoint, format!("checkpoint {id} failed: {cause}")))
    }
}

impl<I> Running<I> {
    fn command(&mut self, command: Command) -> Result<(), Error> {
        self.commander.iter().for_each(|send| send(command));
        self.settle()
    }

    /// Gives the worker and its tasks turns until neither has anything left to do.
    fn settle(&mut self) -> Result<(), Error> {
        let _context = self.tokio.enter();
        loop {
            self.tasks.run_until_stalled();
            let next = self.worker.poll().unwrap_or_else(|error| {
                self.run.fail(error);
                Next::Idle
            });
            for event in self.events.try_iter() {
                match event {
                    RunEvent::AllRunning(commander) => self.commander = Some(commander),
                    RunEvent::Report(report) => self.reports.push(report),
                    RunEvent::Failed(error) => self.failure = Some(error),
                    RunEvent::Running | RunEvent::Note(_) => {}
                }
            }
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            if next != Next::Again && !self.tasks.has_work() {
                return Ok(());
            }
        }
    }
}

impl<I, O> fmt::Debug for Harness<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}
