use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use holdpoint_core::{Epoch, HistoryId};
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::async_phase::ATTACHMENTS;
use super::hook::{HookEnd, run_lane};
use super::saved::{STATE_PREFIX, Saved};
use crate::job::StepGauges;
use crate::worker::{Run, Scope};
use crate::{BoxError, Error, ErrorKind, Hook};

/// What a step is told when it opens on a worker: where it runs, and what it saved.
pub struct StepContext {
    pub(crate) run: Arc<Run>,
    pub(crate) gauges: Arc<StepGauges>,
    step: usize,
    worker: usize,
    waker: Waker,
    pub(super) hooks: Vec<HookEnd>,
    taken: BTreeSet<String>,
}

impl StepContext {
    pub(crate) fn new(step: usize, scope: &Scope) -> Self {
        Self {
            run: Arc::clone(&scope.run),
            gauges: scope.run.monitor.gauges(step, scope.local_index()),
            step,
            worker: scope.worker,
            waker: scope.waker.clone(),
            hooks: Vec::new(),
            taken: BTreeSet::new(),
        }
    }

    /// The job's name.
    pub fn job(&self) -> &str {
        &self.run.config.name
    }

    /// The step's name.
    pub fn step(&self) -> &str {
        &self.run.outline.steps[self.step].0
    }

    /// This worker's index among the workers of all processes.
    pub fn worker(&self) -> usize {
        self.worker
    }

    /// How many workers all processes have together.
    pub fn workers(&self) -> usize {
        self.run.workers()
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

    /// This worker's share of the items [saved](crate::StepSnapshot::save) under `name`: its own, or
    /// after a rescale an even share of everyone's.
    ///
    /// # Errors
    /// If they cannot be read, or are not of type `T`.
    pub fn restored<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>, Error> {
        self.taken.insert(name.to_owned());
        self.share(&format!("{STATE_PREFIX}{name}"))
    }

    /// The items that all workers [saved](crate::StepSnapshot::save) under `name`.
    ///
    /// # Errors
    /// If they cannot be read, or are not of type `T`.
    pub fn restored_all<T: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<T>, Error> {
        self.taken.insert(name.to_owned());
        self.saved().items(&format!("{STATE_PREFIX}{name}"))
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
        let parts = self.run.plan.restored.iter().flat_map(|checkpoint| &checkpoint.parts);
        let mut parts: Vec<_> = parts.filter(|part| part.step == self.step()).collect();
        parts.sort_by_key(|part| part.worker);
        Saved { parts, storage: &self.run.storage }
    }

    fn share<T: DeserializeOwned>(&self, section: &str) -> Result<Vec<T>, Error> {
        let workers = self.run.plan.restored.as_ref().map(|checkpoint| checkpoint.workers);
        if workers == Some(self.run.workers.get()) {
            let mut own = self.saved().each(section, |worker| worker as usize == self.worker)?;
            return Ok(own.pop().unwrap_or_default());
        }
        let items = self.saved().items(section)?.into_iter();
        Ok(items.skip(self.worker).step_by(self.workers()).collect())
    }

    /// State that the step did not ask for would be gone after the next checkpoint.
    pub(super) fn check_all_taken(&self) -> Result<(), Error> {
        let saved = self.saved();
        match saved.state_names().into_iter().find(|name| !self.taken.contains(*name)) {
            Some(name) if !self.run.config.allow_dropped_state => Err(Error::new(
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
