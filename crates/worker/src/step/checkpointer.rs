use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::channel::oneshot;
use holdpoint_coordinator::{Barrier, StepTiming};
use holdpoint_core::StatePart;
use holdpoint_gauges::StepGauges;
use holdpoint_operator_async_snapshot::{self as hooks, Notices};

use super::async_phase::{AsyncPhase, Failure, Relay, Stored};
use super::hook::HookEnd;
use super::{Checkpoints, StepContext, SyncPhase};
use crate::node::{NodeResult, Notice};
use crate::scope::{Scope, StepResult};

/// Takes one named step on one worker through each checkpoint, with its hooks.
pub struct Checkpointer {
    step: usize,
    hooks: Vec<HookEnd>,
    settings: BTreeMap<String, Vec<u8>>,
    notices: Notices,
    gauges: Arc<StepGauges>,
    /// What the last async phase hands on.
    stored: Cell<Option<oneshot::Receiver<Stored>>>,
}

impl Checkpointer {
    /// Has `open` restore the step with the index `step`.
    pub fn open<S>(
        step: usize,
        scope: &Scope,
        open: impl FnOnce(&mut StepContext) -> NodeResult<S>,
    ) -> NodeResult<(Self, S)> {
        let mut context = StepContext::new(step, scope);
        let (gauges, restored) = (context.gauges(), scope.run.plan.restored.as_ref());
        let carried = restored.filter(|_| scope.worker == 0).map(|it| it.totals_of(context.step()));
        gauges.begin(restored.map(|it| it.id), carried.unwrap_or_default());
        let opened = open(&mut context)?;
        context.check_all_taken()?;
        let StepContext { hooks, settings, .. } = context;
        let (notices, stored) = Default::default();
        Ok((Self { step, hooks, settings, notices, gauges, stored }, opened))
    }

    /// Runs the sync phase and starts the async one, unless the checkpoint is aborted already.
    pub fn checkpoint(
        &self,
        step: &mut dyn Checkpoints,
        barrier: Barrier,
        scope: &Scope,
    ) -> NodeResult<()> {
        let Some(triggered) = scope.checkpoints.triggered_at(barrier.id) else { return Ok(()) };
        let aligned = scope.now();
        let mut snapshot = SyncPhase::new(barrier, self.settings.clone());
        step.snapshot(&mut snapshot)?;
        let (sections, entries, upload) = snapshot.into_parts();
        let at = hooks::Barrier::new(barrier.id, barrier.triggered_at)
            .kind(barrier.kind)
            .worker(scope.worker);
        let (name, kind) = &scope.run.job.outline.steps[self.step];
        let mut part = StatePart::new(name, scope.worker as u32);
        part.kind = kind.to_string();
        part.entries = entries;
        // Of a source's many positions, few move between two checkpoints.
        let relay = (part.kind == "source").then(|| {
            let (to, next) = oneshot::channel();
            Relay { from: self.stored.replace(Some(next)), to }
        });
        let async_phase = AsyncPhase {
            id: barrier.id,
            sections,
            upload,
            hooks: self.hooks.iter().map(|hook| (hook.section, (hook.begin)(at))).collect(),
            storage: Arc::clone(&scope.run.storage),
            names: scope.names.clone(),
            relay,
        };

        let (synced, runner) = (scope.now(), scope.runner.clone());
        let clock = Arc::clone(&scope.run.job.clock);
        self.gauges.start_checkpoint(synced - aligned);
        let totals = self.gauges.totals(barrier.id);
        scope.run.spawn(name.clone(), async move {
            let declined = match async_phase.run(&mut part).await {
                Ok(()) => None,
                Err(Failure::Declined(cause)) => Some(cause),
                Err(Failure::Fatal(error)) => return Err(error),
            };
            let mut timing = StepTiming::new(&part.step);
            (timing.alignment, timing.sync_phase) = (aligned - triggered, synced - aligned);
            (timing.async_phase, timing.totals) = (clock.elapsed() - synced, Some(totals));
            let result = StepResult { id: barrier.id, part, timing, declined };
            // A closed mailbox means that the worker has stopped.
            let _ = runner.submit(move |scope: &mut Scope| scope.step_ended(result));
            Ok(())
        });
        Ok(())
    }

    /// Passes `notice` on to the hooks and the step, which hears of each commit and abort only once.
    pub fn notice(&mut self, step: &mut dyn Checkpoints, notice: Notice<'_>) -> NodeResult<()> {
        let notifiers = self.hooks.iter().map(|hook| &hook.notifier);
        match notice {
            Notice::Start => step.start()?,
            Notice::Committed(receipt) => {
                self.gauges.committed(receipt.id());
                step.publish(receipt);
                notifiers.for_each(|notifier| _ = notifier.commit(receipt.id()));
                if self.notices.commit(receipt.id()) {
                    step.committed(receipt.id())?;
                }
            }
            Notice::Aborted(id) => {
                notifiers.for_each(|notifier| _ = notifier.abort(id));
                if self.notices.abort(id) {
                    step.aborted(id);
                }
            }
            Notice::Declared(..) | Notice::Reached(_) => {}
        }
        Ok(())
    }
}
