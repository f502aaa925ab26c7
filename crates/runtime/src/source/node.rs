use std::sync::Arc;
use std::time::{Duration, Instant};

use holdpoint_coordinator::{Barrier, Command};
use holdpoint_core::Timestamp;
use parking_lot::Mutex;

use super::inputs::Inputs;
use super::pace::{BatchSize, RateLimit};
use super::{ReadStatus, Source, SourceContext, SourceOptions, SourceOutput, SourceReader};
use crate::flow::{Batch, Element, Mark, Next, Node, NodeResult, Pipe};
use crate::step::Shell;
use crate::worker::Scope;

const POSITIONS: &str = "positions";
const INPUTS: &str = "inputs";

/// Reads a source while the job has room, and starts each barrier on its way.
pub(crate) struct SourceNode<S: Source> {
    index: usize,
    unopened: Option<(S, SourceOptions<S::Record>)>,
    output: Pipe<S::Record>,
    running: Option<Running<S>>,
}

struct Running<S: Source> {
    reader: S::Reader,
    shell: Shell,
    out: SourceOutput<S::Record>,
    mark: Mark,
    size: BatchSize,
    rate: Option<Arc<Mutex<RateLimit>>>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// Until this time, or until the worker's count of outside wake-ups is no longer this.
    Waiting(Duration, u64),
    Over,
}

impl<S: Source> SourceNode<S> {
    pub(crate) fn new(
        index: usize,
        source: S,
        options: SourceOptions<S::Record>,
        output: Pipe<S::Record>,
    ) -> Self {
        Self { index, unopened: Some((source, options)), output, running: None }
    }
}

impl<S: Source> Node for SourceNode<S> {
    fn open(&mut self, scope: &mut Scope, _: &mut timely::worker::Worker) -> NodeResult<()> {
        let (source, options) = self.unopened.take().expect("a node is opened once");
        let time = options.event_time.as_ref();
        let (lateness, idle_after) = time.map_or((None, None), |t| (t.lateness, t.idle_after));
        let (shell, (reader, highest)) = Shell::open(self.index, scope, |step| {
            let positions = step.saved().items(POSITIONS)?;
            let highest = step.saved().items::<(String, Timestamp)>(INPUTS)?;
            let mut context = SourceContext { step, in_order: lateness.is_some() };
            Ok((source.open(&mut context, positions)?, highest))
        })?;
        let run = &scope.run;
        let rate = options.rate.map(|rate| {
            let share = rate.get() as f64 * run.local.len() as f64 / run.workers() as f64;
            let new = || Arc::new(Mutex::new(RateLimit::new(share, run.clock.elapsed())));
            Arc::clone(run.rate_limits.lock().entry(self.index).or_insert_with(new))
        });
        let out = SourceOutput {
            batch: Batch::default(),
            limit: 0,
            inputs: Inputs::new(lateness, idle_after, highest),
            stamper: options.event_time.map(|time| time.stamper),
            progress: None,
        };
        let state = if run.plan.finished { State::Over } else { State::Reading };
        let (mark, size) = (Mark::START, BatchSize::new());
        self.running = Some(Running { reader, shell, out, mark, size, rate, state });
        if state == State::Over {
            scope.source_ended();
        }
        Ok(())
    }

    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let running = self.running.as_mut().expect("nodes are opened before they run");
        let started = Instant::now();
        let blocked = running.state != State::Over && (!self.output.has_room() || scope.is_held());
        let next = if blocked { Next::Idle } else { running.read(&self.output, scope)? };
        running.shell.gauges.worked(started, blocked);
        Ok(next)
    }

    fn command(&mut self, command: &Command, scope: &mut Scope) -> NodeResult<()> {
        let running = self.running.as_mut().expect("nodes are opened before they run");
        match (running.shell.notice(command), *command) {
            (_, Command::Trigger(barrier)) => {
                running.checkpoint(barrier, scope)?;
                self.output.push(Element::Barrier(barrier));
            }
            (true, Command::Committed(id)) => running.reader.committed(id)?,
            (true, Command::Aborted(id)) => running.reader.aborted(id),
            _ => {}
        }
        Ok(())
    }
}

impl<S: Source> Running<S> {
    fn read(&mut self, output: &Pipe<S::Record>, scope: &mut Scope) -> NodeResult<Next> {
        let (now, wakes) = (scope.run.clock.elapsed(), scope.wakes());
        match self.state {
            State::Over => return Ok(Next::Idle),
            State::Waiting(until, seen) if now < until && seen == wakes => {
                return Ok(Next::After(until - now));
            }
            _ => {}
        }
        let wanted = self.size.next(now);
        self.out.limit = match self.rate.as_ref().map(|rate| rate.lock().take(wanted, now)) {
            Some(Err(wait)) => return Ok(Next::After(wait)),
            Some(Ok(allowed)) => allowed,
            None => wanted,
        };
        self.out.batch = Batch::with_capacity(self.out.limit, self.out.stamper.is_some());
        let status = self.reader.read(&mut self.out)?;

        let batch = self.out.take_batch();
        if let Some(rate) = &self.rate {
            rate.lock().settle(self.out.limit, batch.len());
        }
        self.size.read(batch.len(), now);
        self.shell.gauges.emitted(batch.len());
        if let Some((done, total)) = self.out.progress.take() {
            self.shell.gauges.progressed(done, total);
        }
        output.push(Element::Records(batch));

        let mut mark = self.out.inputs.after_read(now, matches!(status, ReadStatus::Wait(_)));
        self.state = match status {
            ReadStatus::More => State::Reading,
            ReadStatus::Wait(wait) => {
                let wait = self.out.inputs.next_idle(now).map_or(wait, |idle| idle.min(wait));
                State::Waiting(now.saturating_add(wait), wakes)
            }
            ReadStatus::Blocked(wait) => State::Waiting(now.saturating_add(wait), wakes),
            ReadStatus::End => {
                mark = Mark::END;
                scope.source_ended();
                State::Over
            }
        };
        if let Some(mark) = self.mark.advance(mark) {
            self.shell.gauges.reached(mark.watermark);
            output.push(Element::Mark(mark));
        }
        Ok(Next::Again)
    }

    fn checkpoint(&mut self, barrier: Barrier, scope: &Scope) -> NodeResult<()> {
        if barrier.ending.is_some() {
            self.state = State::Over;
        }
        self.shell.checkpoint(barrier, scope, &mut |snapshot| {
            let positions = self.reader.positions();
            snapshot.entries += positions.len() as u64;
            snapshot.section(POSITIONS, &positions)?;
            let highest = self.out.inputs.highest_times();
            if !highest.is_empty() {
                snapshot.section(INPUTS, &highest)?;
            }
            self.reader.snapshot(snapshot)
        })
    }
}
