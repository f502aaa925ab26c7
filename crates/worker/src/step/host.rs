use std::sync::Arc;
use std::time::Duration;

use holdpoint_coordinator::{Barrier, EndMode};
use holdpoint_gauges::StepGauges;

use super::upkeep::Upkeep;
use super::{Checkpointer, Checkpoints, Emitter, Progress, Records, StepContext};
use crate::node::{Next, Node, NodeResult, Notice, Unopened};
use crate::records::{Element, Pipe};
use crate::scope::Scope;

/// A node that feeds the step that `open` makes from a pipe, and passes marks and barriers on once
/// the step lets them. `index` is the step's place in the outline.
pub fn host<T: 'static, S: Records<T> + Checkpoints + 'static>(
    index: usize,
    open: impl FnOnce(&mut StepContext) -> NodeResult<S> + 'static,
    (input, output): (Pipe<T>, Pipe<S::Output>),
    timed: bool,
) -> Unopened {
    Unopened::new(move |scope, _| {
        let (checkpointer, step) = Checkpointer::open(index, scope, open)?;
        Ok(Host {
            step: Box::new(step),
            checkpointer,
            gauges: scope.run.job.gauges.of(index, scope.local_index()),
            input,
            output,
            out: Emitter::new(timed),
            held: None,
            ended: scope.run.plan.finished,
            full: false,
            upkeep: Upkeep::default(),
        })
    })
}

/// Both halves behind one pointer, so that a host is compiled once for each pair of record types.
trait Step<T>: Records<T> + Checkpoints {}

impl<T, S: Records<T> + Checkpoints> Step<T> for S {}

struct Host<T, O> {
    step: Box<dyn Step<T, Output = O>>,
    checkpointer: Checkpointer,
    gauges: Arc<StepGauges>,
    input: Pipe<T>,
    output: Pipe<O>,
    out: Emitter<O>,
    /// A mark or a barrier that the step has not let pass yet.
    held: Option<Element<T>>,
    /// The last barrier has passed, so nothing more may be emitted.
    ended: bool,
    full: bool,
    upkeep: Upkeep,
}

impl<T, O: 'static> Node for Host<T, O> {
    fn notice(&mut self, notice: Notice<'_>) -> NodeResult<()> {
        self.checkpointer.notice(&mut *self.step, notice)
    }

    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let started = scope.now();
        let mut next = self.maintain(started, scope)?;

        while self.output.has_room() {
            let held = self.held.take();
            let Some(element) = held.or_else(|| self.input.pop(self.step.has_room())) else {
                break;
            };
            let progress = self.handle(element, scope)?;
            if progress != Progress::Waiting {
                next = Next::Again;
            }
            if progress != Progress::Done {
                break;
            }
        }
        if self.output.has_room() && !self.ended {
            next = next.min(self.step.poll(&mut self.out)?);
        }
        if self.flush() {
            next = Next::Again;
        }
        if let Some(mark) = self.step.passed_mark() {
            self.gauges.reached(mark.watermark);
            self.output.push(Element::Mark(mark));
            next = Next::Again;
        }
        if self.step.is_full() != self.full {
            self.full = !self.full;
            scope.hold_sources(self.full);
        }
        self.gauges.set_counts(self.step.counts());
        self.gauges.worked(started..scope.now(), !self.output.has_room());
        Ok(next)
    }
}

impl<T, O: 'static> Host<T, O> {
    fn maintain(&mut self, started: Duration, scope: &mut Scope) -> NodeResult<Next> {
        // This clock stands still during upkeep, or several steps would lengthen each other's turns.
        let at = started - scope.upkeep_time;
        let turn = self.upkeep.begin(at);
        loop {
            let (next, now) = (self.step.maintain()?, scope.now());
            if next != Next::Again || now - started >= turn {
                self.upkeep.end(at, next == Next::Again);
                scope.upkeep_time += now - started;
                self.gauges.paused(now - started);
                return Ok(next);
            }
        }
    }

    fn handle(&mut self, element: Element<T>, scope: &mut Scope) -> NodeResult<Progress> {
        let (progress, passing) = match element {
            Element::Records(batch) => {
                self.gauges.took(batch.len());
                scope.timed(batch.len(), || self.step.push(batch, &mut self.out))?;
                self.flush();
                return Ok(Progress::Done);
            }
            Element::Mark(_) if self.ended => return Ok(Progress::Done),
            Element::Mark(mark) if self.step.defer_mark(mark) => return Ok(Progress::Done),
            Element::Mark(mark) => {
                self.gauges.reached(mark.watermark);
                (self.step.advance(mark.watermark, &mut self.out)?, Element::Mark(mark))
            }
            Element::Barrier(barrier) => (self.barrier(barrier, scope)?, Element::Barrier(barrier)),
        };
        if progress == Progress::Done {
            self.flush();
            self.output.push(passing);
        } else {
            self.held = Some(element);
        }
        Ok(progress)
    }

    fn barrier(&mut self, barrier: Barrier, scope: &Scope) -> NodeResult<Progress> {
        if !self.ended {
            let mut progress = self.step.drain(&mut self.out)?;
            if progress == Progress::Done && barrier.ending == Some(EndMode::Finish) {
                progress = self.step.finish(&mut self.out)?;
            }
            if progress != Progress::Done {
                return Ok(progress);
            }
            self.ended = barrier.ending.is_some();
        }
        // The totals must have the late records that the drain has found.
        self.flush();
        self.checkpointer.checkpoint(&mut *self.step, barrier, scope)?;
        Ok(Progress::Done)
    }

    fn flush(&mut self) -> bool {
        let (batch, late) = self.out.take();
        let emitted = batch.len();
        self.gauges.emitted(emitted);
        self.gauges.late(late);
        self.output.push(Element::Records(batch));
        emitted > 0
    }
}
