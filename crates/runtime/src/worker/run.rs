use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use futures::FutureExt;
use futures::channel::mpsc::UnboundedSender;
use holdpoint_coordinator::{Command, Report};
use holdpoint_core::Clock;
use holdpoint_driver::{Input, Plan};
use holdpoint_mailbox_batching::MailSender;
use holdpoint_storage::Storage;
use parking_lot::Mutex;

use super::control::Control;
use super::{Executor, Scope};
use crate::flow::Outline;
use crate::job::{Config, Monitor};
use crate::signal::Signal;
use crate::source::RateLimit;
use crate::{BoxError, Error};

/// What one process's workers share from one start of the job to its next stop.
pub(crate) struct Run {
    pub(crate) config: Arc<Config>,
    pub(crate) outline: Outline,
    pub(crate) plan: Plan,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) monitor: Arc<Monitor>,
    /// In all processes.
    pub(crate) workers: NonZeroU32,
    /// The indexes of this process's workers.
    pub(crate) local: Range<usize>,
    pub(crate) rate_limits: Mutex<BTreeMap<usize, Arc<Mutex<RateLimit>>>>,
    executor: Arc<dyn Executor>,
    reports: UnboundedSender<Input>,
    signal: Signal,
    halted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    wakers: Vec<Waker>,
    /// How many of this process's workers have restored their state.
    restored: usize,
    leader: Option<Leader>,
    failure: Option<Error>,
}

/// The coordinator's way into the engine: the first worker's mailbox.
pub(crate) struct Leader(pub(super) MailSender<Scope>);

impl Leader {
    pub(crate) fn command(&self, command: Command) {
        // A closed mailbox means that the worker has stopped.
        let _ = self.0.post(move |scope: &mut Scope| scope.outbox.push(Control::Command(command)));
    }
}

impl Run {
    pub(crate) fn new(
        job: &crate::job::Prepared,
        plan: Plan,
        storage: Arc<dyn Storage>,
        executor: Arc<dyn Executor>,
        reports: UnboundedSender<Input>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config: Arc::clone(&job.config),
            outline: job.outline.clone(),
            plan,
            storage,
            clock: Arc::clone(&job.config.clock),
            monitor: Arc::clone(&job.monitor),
            workers: job.config.total_workers(),
            local: job.config.local_workers(),
            rate_limits: Mutex::default(),
            executor,
            reports,
            signal: job.signal.clone(),
            halted: false.into(),
            state: Mutex::default(),
        })
    }

    pub(crate) fn workers(&self) -> usize {
        self.workers.get() as usize
    }

    pub(super) fn report(&self, report: Report) {
        // The coordinator may have ended already.
        let _ = self.reports.unbounded_send(Input::Report(report));
    }

    pub(super) fn restored(&self) {
        self.state.lock().restored += 1;
        self.signal.raise();
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state.lock().restored == self.local.len()
    }

    pub(super) fn opened(&self, leader: Leader) {
        self.state.lock().leader = Some(leader);
        self.signal.raise();
    }

    /// There once every worker of the job has restored its state.
    pub(crate) fn take_leader(&self) -> Option<Leader> {
        self.state.lock().leader.take()
    }

    pub(super) fn wake_on_halt(&self, waker: Waker) {
        self.state.lock().wakers.push(waker);
    }

    pub(crate) fn halt(&self) {
        self.halted.store(true, Ordering::SeqCst);
        self.state.lock().wakers.iter().for_each(Waker::wake_by_ref);
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::SeqCst)
    }

    /// Halts the run. The first failure is the cause, and later ones are its echoes.
    pub(crate) fn fail(&self, error: Error) {
        self.state.lock().failure.get_or_insert(error);
        self.halt();
        self.signal.raise();
    }

    pub(crate) fn failure(&self) -> Option<Error> {
        self.state.lock().failure.clone()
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
