use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use holdpoint_core::{Epoch, HistoryId};
use holdpoint_gauges::StepGauges;
use holdpoint_lookups::{Questions, Router};
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::async_phase::ATTACHMENTS;
use super::hook::{HookEnd, run_lane};
use super::saved::{STATE_PREFIX, Saved};
use super::{Hook, encode_section};
use crate::error::{BoxError, Classify, Error, ErrorKind};
use crate::run::Run;
use crate::scope::Scope;

/// What a step is told when it opens on a worker: where it runs, and what it saved.
pub struct StepContext {
    pub(crate) run: Arc<Run>,
    step: usize,
    worker: usize,
    waker: Waker,
    router: Router,
    pub(super) hooks: Vec<HookEnd>,
    /// The sections that go into every checkpoint as they are.
    pub(super) settings: BTreeMap<String, Vec<u8>>,
    taken: BTreeSet<String>,
}

impl StepContext {
    pub(super) fn new(step: usize, scope: &Scope) -> Self {
        let (hooks, settings, taken) = Default::default();
        let (run, worker, waker) = (Arc::clone(&scope.run), scope.worker, scope.waker());
        Self { run, step, worker, waker, router: scope.router.clone(), hooks, settings, taken }
    }

    pub(crate) fn gauges(&self) -> Arc<StepGauges> {
        self.run.job.gauges.of(self.step, self.worker - self.run.job.local.start)
    }

    /// The job's name.
    pub fn job(&self) -> &str {
        &self.run.job.options.job
    }

    /// The step's name.
    pub fn step(&self) -> &str {
        &self.run.job.outline.steps[self.step].0
    }

    /// This worker's index among the workers of all processes.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// How many workers all processes have together.
    pub fn workers(&self) -> usize {
        self.run.workers()
    }

    /// The indexes of this process's workers.
    pub fn local_workers(&self) -> Range<usize> {
        self.run.job.local.clone()
    }

    /// Says that this step answers lookups.
    #[doc(hidden)]
    pub fn serve_lookups(&self) -> Questions {
        self.router.serve(self.step())
    }

    /// Whether the thing numbered `number` falls to this worker. Each falls to exactly one.
    pub fn owns(&self, number: u64) -> bool {
        number % self.workers() as u64 == self.worker as u64
    }

    /// Stays the same across restarts, and is new for a fresh start or one from a savepoint.
    pub fn history(&self) -> HistoryId {
        self.run.plan.history
    }

    /// Rises with every start within one history.
    pub fn epoch(&self) -> Epoch {
        self.run.plan.epoch
    }

    /// Whether the job resumed from a checkpoint that knows this step.
    pub fn is_restored(&self) -> bool {
        !self.saved().parts.is_empty()
    }

    /// Wakes this worker from any thread, so that it reads its sources again.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// This worker's share of the items [saved](super::StepSnapshot::save) under `name`: its own, or
    /// after a rescale an even share of everyone's.
    ///
    /// # Errors
    /// If they cannot be read, or are not of type `T`.
    pub fn restored<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>, Error> {
        self.taken.insert(name.to_owned());
        self.share(&format!("{STATE_PREFIX}{name}"))
    }

    /// The items that all workers [saved](super::StepSnapshot::save) under `name`.
    ///
    /// # Errors
    /// If they cannot be read, or are not of type `T`.
    pub fn restored_all<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>, Error> {
        self.taken.insert(name.to_owned());
        self.saved().items(&format!("{STATE_PREFIX}{name}"), |_| true)
    }

    /// Records a value that gives this step's state its meaning, such as the size of its windows.
    /// It is saved with every checkpoint under `name`, which the step's other state must not use.
    ///
    /// # Errors
    /// If the restored checkpoint was saved with another value. The message shows both.
    pub fn setting<T>(&mut self, name: &str, value: T) -> Result<(), Error>
    where
        T: Serialize + DeserializeOwned + PartialEq + fmt::Display,
    {
        if let Some(saved) = self.restored_all::<T>(name)?.into_iter().find(|it| *it != value) {
            let message = format!("it was saved with {saved}, and now has {value}");
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let bytes = encode_section(&[value])
            .map_err(|cause| Error::usage(format!("cannot save `{name}`: {cause}")))?;
        self.settings.insert(format!("{STATE_PREFIX}{name}"), bytes);
        Ok(())
    }

    /// What this step's hooks [attached](HookContext::attach) to the restored checkpoint, shared
    /// out as [`restored`](Self::restored) does.
    ///
    /// # Errors
    /// If they cannot be read.
    pub fn attachments(&self) -> Result<Vec<Vec<u8>>, Error> {
        Ok(self.share::<ByteBuf>(ATTACHMENTS)?.into_iter().map(ByteBuf::into_vec).collect())
    }

    /// Runs `hook` in the async phase of every checkpoint, on a thread of its own, while records
    /// flow. It gets all the work that was [handed over](Hook::hand_over) and is not yet covered.
    ///
    /// A retriable error, an abort or a timeout fails only that checkpoint: what is still in the
    /// `Vec` is offered again at the next. A fatal error or a panic fails the job.
    pub fn hook<W, H>(&mut self, hook: H) -> Hook<W>
    where
        W: Send + 'static,
        H: AsyncFnMut(&mut Vec<W>, &HookContext) -> Result<(), HookError> + Send + 'static,
    {
        self.hook_into(None, hook)
    }

    pub(crate) fn hook_into<W, H>(&mut self, section: Option<&'static str>, hook: H) -> Hook<W>
    where
        W: Send + 'static,
        H: AsyncFnMut(&mut Vec<W>, &HookContext) -> Result<(), HookError> + Send + 'static,
    {
        let (handle, lane) = holdpoint_operator_async_snapshot::hook(hook);
        let (hook, end) = Hook::new(handle, section);
        self.hooks.push(end);
        self.spawn_thread("hook", move || run_lane(lane));
        hook
    }

    /// Runs work that may block. Its error or panic fails the job in this step's name.
    pub(crate) fn spawn_thread<F>(&self, name: &str, work: impl FnOnce() -> F + Send + 'static)
    where
        F: Future<Output = Result<(), BoxError>> + 'static,
    {
        self.run.spawn_thread(name, self.step().to_owned(), work);
    }

    pub(crate) fn saved(&self) -> Saved<'_> {
        Saved::of(self)
    }

    fn share<T: DeserializeOwned>(&self, section: &str) -> Result<Vec<T>, Error> {
        let saved = self.saved();
        if saved.has_same_workers() {
            return saved.items(section, |worker| worker as usize == self.worker);
        }
        let items = saved.items(section, |_| true)?.into_iter();
        Ok(items.skip(self.worker).step_by(self.workers()).collect())
    }

    /// State that the step did not ask for would be gone after the next checkpoint.
    pub(super) fn check_all_taken(&self) -> Result<(), Error> {
        let saved = self.saved();
        match saved.state_names().into_iter().find(|name| !self.taken.contains(*name)) {
            Some(name) if !self.run.job.options.allow_dropped_state => Err(Error::new(
                ErrorKind::Incompatible,
                format!("it does not restore its saved `{name}`; allow dropped state to go on"),
            )),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for StepContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepContext")
            .field("step", &self.step())
            .field("worker", &self.worker)
            .finish_non_exhaustive()
    }
}
