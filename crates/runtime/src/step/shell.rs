use std::sync::Arc;
use std::time::Instant;

use holdpoint_coordinator::{Barrier, Command, StepTiming};
use holdpoint_core::StatePart;
use holdpoint_operator_async_snapshot::{self as hooks, Notices};

use super::async_phase::{AsyncPhase, Failure};
use super::hook::HookEnd;
use crate::flow::NodeResult;
use crate::job::StepGauges;
use crate::worker::{Scope, StepResult};
use crate::{StepContext, StepSnapshot};

/// What every named step has around it: its hooks, its gauges, and its part in each checkpoint.
pub(crate) struct Shell {
    step: usize,
    hooks: Vec<HookEnd>,
    notices: Notices,
    pub(crate) gauges: Arc<StepGauges>,
}

impl Shell {
    pub(crate) fn open<S>(
        step: usize,
        scope: &Scope,
        open: impl FnOnce(&mut StepContext) -> NodeResult<S>,
    ) -> NodeResult<(Self, S)> {
        let mut context = StepContext::new(step, scope);
        let opened = open(&mut context)?;
        context.check_all_taken()?;
        let StepContext { hooks, gauges, .. } = context;
        Ok((Self { step, hooks, notices: Notices::default(), gauges }, opened))
    }

    /// Runs the sync phase and starts the async one, unless the checkpoint is aborted already.
    pub(crate) fn checkpoint(
        &self,
        barrier: Barrier,
        scope: &Scope,
        sync_phase: &mut dyn FnMut(&mut StepSnapshot) -> NodeResult<()>,
    ) -> NodeResult<()> {
        let Some(triggered) = scope.checkpoints.triggered_at(barrier.id) else { return Ok(()) };
        let aligned = Instant::now();
        let mut snapshot = StepSnapshot::new(barrier);
        sync_phase(&mut snapshot)?;
        let at = hooks::Barrier::new(barrier.id, barrier.triggered_at)
            .kind(barrier.kind)
            .worker(scope.worker);
        let async_phase = AsyncPhase {
            id: barrier.id,
            sections: snapshot.sections,
            upload: snapshot.upload,
            hooks: self.hooks.iter().map(|hook| (hook.section, (hook.begin)(at))).collect(),
            storage: Arc::clone(&scope.run.storage),
            names: scope.names.clone(),
        };
        let (name, kind) = &scope.run.outline.steps[self.step];
        let mut part = StatePart::new(name, scope.worker as u32);
        part.kind = kind.name().to_owned();
        part.entries = snapshot.entries;

        let (synced, runner) = (Instant::now(), scope.runner.clone());
        self.gauges.start_checkpoint(synced - aligned);
        scope.run.spawn(name.clone(), async move {
            let declined = match async_phase.run(&mut part).await {
                Ok(()) => None,
                Err(Failure::Declined(cause)) => Some(cause),
                Err(Failure::Fatal(error)) => return Err(error),
            };
            let mut timing = StepTiming::new(&part.step);
            (timing.alignment, timing.sync_phase) = (aligned - triggered, synced - aligned);
            timing.async_phase = synced.elapsed();
            let result = StepResult { id: barrier.id, part, timing, declined };
            // A closed mailbox means that the worker has stopped.
            let _ = runner.submit(move |scope: &mut Scope| scope.step_ended(result));
            Ok(())
        });
        Ok(())
    }

    /// Passes a commit or an abort on to the hooks, and returns whether it is news to the step.
    pub(crate) fn notice(&mut self, command: &Command) -> bool {
        let notifiers = self.hooks.iter().map(|hook| &hook.notifier);
        match *command {
            Command::Committed(id) => {
                notifiers.for_each(|notifier| _ = notifier.commit(id));
                self.notices.commit(id)
            }
            Command::Aborted(id) => {
                notifiers.for_each(|notifier| _ = notifier.abort(id));
                self.notices.abort(id)
            }
            _ => true,
        }
    }
}
