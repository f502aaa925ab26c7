use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use holdpoint_coordinator::{Command, Report};
use holdpoint_mailbox_batching::BatchRunner;
use holdpoint_storage::FileNames;

use super::acknowledger::{Acknowledger, StepResult};
use super::control::Control;
use super::wake::Parker;
use super::{Receipt, Run};

/// What the nodes of one worker share, and what its mail works on.
pub(crate) struct Scope {
    pub(crate) run: Arc<Run>,
    pub(crate) worker: usize,
    pub(crate) waker: Waker,
    pub(crate) runner: BatchRunner<Self>,
    pub(crate) names: FileNames,
    pub(crate) checkpoints: Acknowledger,
    /// There while nodes are told of a commit.
    pub(crate) receipt: Option<Receipt>,
    /// The time that all steps have spent on capture and expiry.
    pub(crate) upkeep_time: Duration,
    pub(super) outbox: Vec<Control>,
    parker: Arc<Parker>,
    open_sources: usize,
    /// How many sinks, on any worker, are full.
    holds: usize,
    /// How many of those are on this worker.
    own_holds: usize,
}

impl Scope {
    pub(super) fn new(
        run: Arc<Run>,
        worker: usize,
        parker: Arc<Parker>,
        runner: BatchRunner<Self>,
    ) -> Self {
        let steps = run.outline.steps.iter().map(|(name, _)| name.clone()).collect();
        Self {
            worker,
            waker: Arc::clone(&parker).into(),
            runner,
            names: FileNames::new(run.plan.epoch, worker as u32),
            checkpoints: Acknowledger::new(worker as u32, steps),
            receipt: None,
            upkeep_time: Duration::ZERO,
            outbox: Vec::new(),
            parker,
            open_sources: run.outline.sources(),
            holds: 0,
            own_holds: 0,
            run,
        }
    }

    /// This worker's index within its process.
    pub(crate) fn local_index(&self) -> usize {
        self.worker - self.run.local.start
    }

    /// How often the worker's waker has been woken.
    pub(crate) fn wakes(&self) -> u64 {
        self.parker.wakes()
    }

    pub(super) fn report(&mut self, report: Report) {
        self.outbox.push(Control::Report(report));
    }

    pub(super) fn before(&mut self, command: Command) {
        match command {
            Command::Trigger(barrier) => self.checkpoints.trigger(barrier.id),
            Command::Committed(id) => self.receipt = Some(Receipt::new(id, self.runner.clone())),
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

    pub(super) fn held(&mut self, hold: bool) {
        self.holds = if hold { self.holds + 1 } else { self.holds - 1 };
    }

    pub(crate) fn is_held(&self) -> bool {
        self.holds > 0
    }
}
