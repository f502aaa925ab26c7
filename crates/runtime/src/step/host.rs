use std::time::Instant;

use holdpoint_coordinator::{Barrier, Command, EndMode};

use super::upkeep::Upkeep;
use super::{Progress, Shell, Step};
use crate::flow::{Element, Next, Node, NodeResult, Pipe};
use crate::worker::Scope;
use crate::{Output, StepContext};

type Boxed<T, O> = Box<dyn Step<T, Output = O>>;
type Open<T, O> = Box<dyn FnOnce(&mut StepContext) -> NodeResult<Boxed<T, O>>>;

/// Feeds a [`Step`] from a pipe, and passes marks and barriers on once the step lets them.
pub(crate) struct Host<T, O> {
    index: usize,
    unopened: Option<Unopened<T, O>>,
    running: Option<Running<T, O>>,
}

struct Unopened<T, O> {
    open: Open<T, O>,
    input: Pipe<T>,
    output: Pipe<O>,
    timed: bool,
}

struct Running<T, O> {
    step: Boxed<T, O>,
    shell: Shell,
    input: Pipe<T>,
    output: Pipe<O>,
    out: Output<O>,
    /// A mark or a barrier that the step has not let pass yet.
    held: Option<Element<T>>,
    /// The last barrier has passed, so nothing more may be emitted.
    ended: bool,
    full: bool,
    upkeep: Upkeep,
}

impl<T, O> Host<T, O> {
    pub(crate) fn new<S: Step<T, Output = O> + 'static>(
        index: usize,
        open: impl FnOnce(&mut StepContext) -> NodeResult<S> + 'static,
        input: Pipe<T>,
        output: Pipe<O>,
        timed: bool,
    ) -> Self {
        let open: Open<T, O> = Box::new(|context| Ok(Box::new(open(context)?)));
        Self { index, unopened: Some(Unopened { open, input, output, timed }), running: None }
    }

    fn running(&mut self) -> &mut Running<T, O> {
        self.running.as_mut().expect("nodes are opened before they run")
    }
}

impl<T, O: 'static> Node for Host<T, O> {
    fn open(&mut self, scope: &mut Scope, _: &mut timely::worker::Worker) -> NodeResult<()> {
        let Unopened { open, input, output, timed } =
            self.unopened.take().expect("a node is opened once");
        let (shell, step) = Shell::open(self.index, scope, open)?;
        let (out, ended) = (Output::new(timed), scope.run.plan.finished);
        self.running = Some(Running {
            step,
            shell,
            input,
            output,
            out,
            held: None,
            ended,
            full: false,
            upkeep: Upkeep::default(),
        });
        Ok(())
    }

    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        self.running().run(scope)
    }

    fn command(&mut self, command: &Command, scope: &mut Scope) -> NodeResult<()> {
        let Running { step, shell, .. } = self.running();
        if let Some(receipt) = &scope.receipt {
            step.publish(receipt);
        }
        match (shell.notice(command), *command) {
            (true, Command::Committed(id)) => step.committed(id)?,
            (true, Command::Aborted(id)) => step.aborted(id),
            _ => {}
        }
        Ok(())
    }
}

impl<T, O: 'static> Running<T, O> {
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let started = Instant::now();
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
            self.shell.gauges.reached(mark.watermark);
            self.output.push(Element::Mark(mark));
            next = Next::Again;
        }
        if self.step.is_full() != self.full {
            self.full = !self.full;
            scope.hold_sources(self.full);
        }
        self.shell.gauges.worked(started, !self.output.has_room());
        Ok(next)
    }

    fn maintain(&mut self, started: Instant, scope: &mut Scope) -> NodeResult<Next> {
        // This clock stands still during upkeep, or several steps would lengthen each other's turns.
        let at = started - scope.upkeep_time;
        let turn = self.upkeep.begin(at);
        loop {
            let (next, now) = (self.step.maintain()?, Instant::now());
            if next != Next::Again || now - started >= turn {
                self.upkeep.end(at, next == Next::Again);
                scope.upkeep_time += now - started;
                self.shell.gauges.paused(now - started);
                return Ok(next);
            }
        }
    }

    fn handle(&mut self, element: Element<T>, scope: &Scope) -> NodeResult<Progress> {
        let (progress, passing) = match element {
            Element::Records(batch) => {
                self.shell.gauges.took(batch.len());
                self.step.push(batch, &mut self.out)?;
                self.flush();
                return Ok(Progress::Done);
            }
            Element::Mark(_) if self.ended => return Ok(Progress::Done),
            Element::Mark(mark) if self.step.defer_mark(mark) => return Ok(Progress::Done),
            Element::Mark(mark) => {
                self.shell.gauges.reached(mark.watermark);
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
        self.shell.checkpoint(barrier, scope, &mut |snapshot| self.step.snapshot(snapshot))?;
        Ok(Progress::Done)
    }

    fn flush(&mut self) -> bool {
        let batch = self.out.take();
        let emitted = batch.len();
        self.shell.gauges.emitted(emitted);
        self.output.push(Element::Records(batch));
        emitted > 0
    }
}
