//! What one process's workers share, from one start of the job to its next stop.

mod assignment;
mod executor;
mod outline;

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

pub use assignment::{Assignment, SetAside, StepOptions};
pub use executor::{Executor, LocalTask};
use futures::FutureExt;
use holdpoint_coordinator::{Command, Report};
use holdpoint_core::Timestamp;
use holdpoint_driver::Plan;
use holdpoint_gauges::RateLimit;
use holdpoint_storage::Storage;
pub use outline::{Feeders, Outline};
use parking_lot::Mutex;

use crate::error::{BoxError, Classify, Error, ErrorKind};

/// A time zone that is mistaken for UTC puts times up to 14 hours ahead. More than a day is no zone.
const FAR_AHEAD: Duration = Duration::from_secs(24 * 3600);

/// One start of one process's workers.
pub struct Run {
    /// What they are to do.
    pub job: Arc<Assignment>,
    /// Where they start from.
    pub plan: Plan,
    /// Where the plan's paths resolve, and state is written.
    pub storage: Arc<dyn Storage>,
    /// Where work goes that must not hold a worker up.
    pub executor: Arc<dyn Executor>,
    /// By source.
    pub(crate) rate_limits: Mutex<BTreeMap<usize, Arc<Mutex<RateLimit>>>>,
    events: Box<dyn Fn(RunEvent) + Send + Sync>,
    halted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    wakers: Vec<Waker>,
    /// How many of this process's workers have started.
    started: usize,
    /// The steps and subjects that have been warned of.
    warned: BTreeSet<(String, String)>,
}

/// What the workers tell whoever runs them.
pub enum RunEvent {
    /// This process's workers have restored their state, and take records.
    Running,
    /// So have those of all processes. Only the process with the first worker is told.
    AllRunning(Commander),
    /// For the coordinator. Only the process with the first worker is told.
    Report(Report),
    /// Something that the user should know.
    Note(String),
    /// The run is halted. Only the first failure is told, since later ones are its echoes.
    Failed(Error),
}

/// Passes the coordinator's commands to all workers. It never blocks.
pub type Commander = Box<dyn Fn(Command) + Send>;

impl Run {
    /// `events` is called on any thread, and must not block.
    pub fn new(
        job: Arc<Assignment>,
        plan: Plan,
        storage: Arc<dyn Storage>,
        executor: Arc<dyn Executor>,
        events: impl Fn(RunEvent) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (rate_limits, halted, state) = Default::default();
        let events = Box::new(events);
        Arc::new(Self { job, plan, storage, executor, rate_limits, events, halted, state })
    }

    pub(crate) fn workers(&self) -> usize {
        self.job.workers.get() as usize
    }

    pub(crate) fn tell(&self, event: RunEvent) {
        (self.events)(event);
    }

    pub(crate) fn worker_started(&self) {
        let mut state = self.state.lock();
        state.started += 1;
        if state.started == self.job.local.len() {
            self.tell(RunEvent::Running);
        }
    }

    /// Logs a warning and adds it to the job's notes, once for each step and subject.
    pub(crate) fn warn(&self, step: &str, subject: &str, warning: impl FnOnce() -> String) {
        if self.state.lock().warned.insert((step.to_owned(), subject.to_owned())) {
            let note = format!("step `{step}`: {}", warning());
            tracing::warn!("{note}");
            self.tell(RunEvent::Note(note));
        }
    }

    /// Warns if a watermark of `step` is so far ahead of the clock that it must be a mistake.
    pub fn check_watermark(&self, step: &str, watermark: Timestamp) {
        let ahead = watermark.since(self.job.clock.now());
        if ahead > FAR_AHEAD && watermark < Timestamp::MAX {
            self.warn(step, "watermark", || {
                format!(
                    "its watermark is {} hours ahead of the clock, so records of today are late; \
                     set a max-ahead bound, and reset the watermarks",
                    ahead.as_secs() / 3600
                )
            });
        }
    }

    pub(crate) fn wake_on_halt(&self, waker: &Waker) {
        let wakers = &mut self.state.lock().wakers;
        if !wakers.last().is_some_and(|last| last.will_wake(waker)) {
            wakers.push(waker.clone());
        }
    }

    /// Has every worker leave its loop. Returns whether this call was the first.
    pub fn halt(&self) -> bool {
        let is_first = !self.halted.swap(true, Ordering::SeqCst);
        let wakers = std::mem::take(&mut self.state.lock().wakers);
        wakers.into_iter().for_each(Waker::wake);
        is_first
    }

    /// Whether the workers are to stop.
    pub fn is_halted(&self) -> bool {
        self.halted.load(Ordering::SeqCst)
    }

    /// Halts the run with `error` as the cause, unless it is halted already.
    pub fn fail(&self, error: Error) {
        if self.halt() {
            self.tell(RunEvent::Failed(error));
        }
    }

    /// Blocks a worker that is restoring until `read` ends, or the run is halted.
    pub fn wait<T>(&self, read: impl Future<Output = T>) -> Result<T, Error> {
        let mut read = pin!(read);
        pollster::block_on(poll_fn(|context| {
            let polled = read.as_mut().poll(context).map(Ok);
            if polled.is_pending() {
                self.wake_on_halt(context.waker());
                if self.is_halted() {
                    let halted = Error::new(ErrorKind::NotRunning, "the run has ended");
                    return Poll::Ready(Err(halted));
                }
            }
            polled
        }))
    }

    /// Runs `work` for `step` off the worker. Its error or panic fails the run.
    pub(crate) fn spawn(
        self: &Arc<Self>,
        step: String,
        work: impl Future<Output = Result<(), BoxError>> + Send + 'static,
    ) {
        self.executor.spawn(Arc::clone(self).supervise(step, work).boxed());
    }

    /// As [`spawn`](Self::spawn), for work that may block.
    pub(crate) fn spawn_thread<F>(
        self: &Arc<Self>,
        name: &str,
        step: String,
        work: impl FnOnce() -> F + Send + 'static,
    ) where
        F: Future<Output = Result<(), BoxError>> + 'static,
    {
        let run = Arc::clone(self);
        let task = Box::new(move || run.supervise(step, work()).boxed_local());
        if let Err(cause) = self.executor.spawn_thread(name, task) {
            self.fail(Error::system("start a thread", &cause));
        }
    }

    async fn supervise(
        self: Arc<Self>,
        step: String,
        work: impl Future<Output = Result<(), BoxError>>,
    ) {
        match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.fail(Error::in_step(&step, error)),
            Err(panic) => self.fail(Error::panicked(&format!("step `{step}`"), &*panic)),
        }
    }
}
