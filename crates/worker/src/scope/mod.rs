//! What the nodes of one worker share, and what its mail works on.

mod acknowledger;
mod receipt;
mod wake;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use acknowledger::Acknowledger;
pub(crate) use acknowledger::StepResult;
use holdpoint_coordinator::{Command, Report};
use holdpoint_lookups::Router;
use holdpoint_mailbox_batching::BatchRunner;
use holdpoint_storage::FileNames;
pub use receipt::Receipt;
pub(crate) use wake::Alarm;

use crate::channels::Control;
use crate::records::Work;
use crate::run::Run;

/// One worker's place in the run, and its account of checkpoints and full sinks.
pub struct Scope {
    pub(crate) run: Arc<Run>,
    pub(crate) worker: usize,
    pub(crate) alarm: Arc<Alarm>,
    pub(crate) runner: BatchRunner<Self>,
    pub(crate) names: FileNames,
    pub(crate) router: Router,
    pub(crate) checkpoints: Acknowledger,
    /// The time that all steps have spent on capture and expiry.
    pub(crate) upkeep_time: Duration,
    /// What they have done with batches of records.
    pub(crate) work: Work,
    /// Sent at the end of the turn.
    pub(crate) outbox: Vec<Control>,
    open_sources: usize,
    /// How many sinks, on any worker, are full.
    holds: usize,
    /// How many of those are on this worker.
    own_holds: usize,
}

impl Scope {
    pub(crate) fn new(
        run: Arc<Run>,
        worker: usize,
        alarm: Arc<Alarm>,
        runner: BatchRunner<Self>,
    ) -> Self {
        let steps = run.job.outline.steps.iter().map(|(name, _)| name.clone()).collect();
        let callers = (Arc::clone(&run.job.options.lookups), Arc::clone(&alarm).into());
        let callers = (worker == run.job.local.start).then_some(callers);
        Self {
            router: Router::new(worker, run.job.workers.get(), callers),
            worker,
            alarm,
            runner,
            names: FileNames::new(run.plan.epoch, worker as u32),
            checkpoints: Acknowledger::new(worker as u32, steps),
            upkeep_time: Duration::ZERO,
            work: Work::default(),
            outbox: Vec::new(),
            open_sources: run.job.outline.sources(),
            holds: 0,
            own_holds: 0,
            run,
        }
    }

    /// This worker's index within its process.
    pub(crate) fn local_index(&self) -> usize {
        self.worker - self.run.job.local.start
    }

    /// Counts as the input of the step with this index `records` that a node has handled for it.
    pub fn count_input(&self, step: usize, records: usize) {
        self.run.job.gauges.of(step, self.local_index()).took(records);
    }

    pub(crate) fn waker(&self) -> Waker {
        Arc::clone(&self.alarm).into()
    }

    /// The steady clock's reading.
    pub(crate) fn now(&self) -> Duration {
        self.run.job.clock.elapsed()
    }

    /// Does a step's work on a batch of so many `records`, and counts its time.
    pub(crate) fn timed<T>(&mut self, records: usize, work: impl FnOnce() -> T) -> T {
        let (started, result) = (self.now(), work());
        self.work.add(records, self.now() - started);
        result
    }

    pub(crate) fn report(&mut self, report: Report) {
        self.outbox.push(Control::Report(report));
    }

    /// Keeps the account of checkpoints, before the nodes are told of `command`.
    pub(crate) fn note(&mut self, command: Command) {
        match command {
            Command::Trigger(barrier) => self.checkpoints.trigger(barrier.id, self.now()),
            Command::Committed(_) => {}
            Command::Aborted(id) => {
                self.outbox.extend(self.checkpoints.abort(id).map(Control::Report));
            }
            other => unreachable!("the runtime asks for nothing that brings {other:?}"),
        }
        // A sink that is still full when a checkpoint has ended needs another.
        if self.own_holds > 0 && !matches!(command, Command::Trigger(_)) {
            self.report(Report::CheckpointWanted);
        }
    }

    pub(crate) fn step_ended(&mut self, result: StepResult) {
        self.outbox.extend(self.checkpoints.step_ended(result).map(Control::Report));
    }

    pub(crate) fn source_ended(&mut self) {
        self.open_sources -= 1;
        if self.open_sources == 0 {
            self.report(Report::SourcesEnded { worker: self.worker as u32 });
        }
    }

    /// Pauses every worker's sources, since any of them may feed the sink that is full.
    pub(crate) fn hold_sources(&mut self, hold: bool) {
        self.own_holds = if hold { self.own_holds + 1 } else { self.own_holds - 1 };
        self.outbox.push(Control::Hold(hold));
        if hold {
            self.report(Report::CheckpointWanted);
        }
    }

    pub(crate) fn held(&mut self, hold: bool) {
        self.holds = if hold { self.holds + 1 } else { self.holds - 1 };
    }

    pub(crate) fn is_held(&self) -> bool {
        self.holds > 0
    }
}
