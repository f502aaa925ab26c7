use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_coordinator::{Barrier, EndMode, Report};
use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_gauges::{RateLimit, StepGauges};
use holdpoint_watermarks::{
    Awaited, Inputs, OpenInputs, Peers, Reporter, SavedInputs, Seen, TICK, TimeRules,
};
use parking_lot::Mutex;

use super::{ReadStatus, Source, SourceContext, SourceOptions, SourceOutput, SourceReader};
use crate::channels::Control;
use crate::error::Error;
use crate::node::{Next, Node, NodeResult, Notice, Unopened};
use crate::records::{Batch, BatchSize, Element, Mark, Pipe};
use crate::run::Run;
use crate::scope::Scope;
use crate::step::{Checkpointer, Checkpoints, StepContext, SyncPhase, WATERMARKS_RESET};

const POSITIONS: &str = "positions";
const INPUTS: &str = "inputs";
const OPEN_INPUTS: &str = "open_inputs";

/// How long a restored input may go undeclared before the job says that it holds time back.
const AWAIT_SILENTLY: Duration = Duration::from_secs(30);

/// Reads a source while the job has room, and starts each barrier on its way.
pub struct SourceNode<S: Source> {
    index: usize,
    reading: Reading<S>,
    checkpointer: Checkpointer,
    gauges: Arc<StepGauges>,
    output: Pipe<S::Record>,
    mark: Mark,
    /// The last mark that went down the stream. It lags if the job keeps its windows open.
    sent: Mark,
    peers: Option<Peers>,
    /// Only a source with event time has one.
    reporter: Option<Reporter>,
    size: BatchSize,
    rate: Option<Arc<Mutex<RateLimit>>>,
    state: State,
    /// When to look for a restored input that still holds time back.
    warn_at: Option<Duration>,
}

/// The part of a source that is saved.
struct Reading<S: Source> {
    reader: S::Reader,
    out: SourceOutput<S::Record>,
    watermarks_reset: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Reading,
    /// Until this time, or until the worker's count of outside wake-ups is no longer this.
    Waiting(Duration, u64),
    Over,
}

impl<S: Source> SourceNode<S> {
    /// Whether a source with these options stamps its records.
    pub fn is_timed(options: &SourceOptions<S::Record>) -> bool {
        options.event_time.is_some()
    }

    /// What is wrong with these options, if anything.
    pub fn mistake(options: &SourceOptions<S::Record>) -> Option<&'static str> {
        let rules = options.event_time.as_ref()?.rules;
        if rules.follows_clock && (rules.lateness.is_none() || rules.idle_after.is_none()) {
            return Some("`follow_clock` needs `lateness` and `idle_after`");
        }
        (rules.max_drift.is_some() && rules.lateness.is_none())
            .then_some("`align` needs `lateness`")
    }

    /// The node of the source with the index `index` in the outline.
    pub fn unopened(
        index: usize,
        source: S,
        options: SourceOptions<S::Record>,
        output: Pipe<S::Record>,
    ) -> Unopened {
        Unopened::new(move |scope, _| Self::open(index, source, options, output, scope))
    }

    fn open(
        index: usize,
        source: S,
        SourceOptions { event_time, rate }: SourceOptions<S::Record>,
        output: Pipe<S::Record>,
        scope: &mut Scope,
    ) -> NodeResult<Self> {
        let rules = event_time.as_ref().map(|time| time.rules).unwrap_or_default();
        let (checkpointer, (reader, inputs)) = Checkpointer::open(index, scope, |step| {
            let positions = step.saved().each::<Vec<_>>(POSITIONS, |_| true)?;
            let positions = positions.into_iter().flat_map(|(_, positions)| positions).collect();
            let inputs = restore_inputs(step, rules)?;
            let mut context = SourceContext { step, in_order: rules.lateness.is_some() };
            Ok((source.open(&mut context, positions)?, inputs))
        })?;
        let (run, now) = (Arc::clone(&scope.run), scope.now());
        let rate = rate.map(|rate| {
            let share = rate.get() as f64 * run.job.local.len() as f64 / run.workers() as f64;
            let new = || Arc::new(Mutex::new(RateLimit::new(share, now)));
            Arc::clone(run.rate_limits.lock().entry(index).or_insert_with(new))
        });
        if run.plan.finished {
            scope.source_ended();
        }
        let mut peers = Peers::new(rules, (index, scope.worker));
        scope
            .outbox
            .extend(peers.as_mut().map(|peers| Control::Reached(peers.reached(Mark::START))));
        let warn_at = inputs.held_by().map(|_| now + AWAIT_SILENTLY);
        let mut size = BatchSize::new(run.job.options.workers_per_core);
        if std::mem::needs_drop::<S::Record>() && run.job.local.len() == run.workers() {
            size.keep_in_cache(run.workers());
        }
        let stamper = event_time.map(|time| time.stamper);
        let gauges = run.job.gauges.of(index, scope.local_index());
        let reporter =
            stamper.is_some().then(|| Reporter::new(Arc::clone(&gauges), scope.worker, rules, now));
        let (batch, limit, progress, rejected, wants_checkpoint) = Default::default();
        let out =
            SourceOutput { batch, limit, inputs, stamper, progress, rejected, wants_checkpoint };
        Ok(Self {
            index,
            reading: Reading { reader, out, watermarks_reset: run.job.options.reset_watermarks },
            checkpointer,
            gauges,
            output,
            mark: Mark::START,
            sent: if run.plan.finished { Mark::END } else { Mark::START },
            peers,
            reporter,
            size,
            rate,
            state: if run.plan.finished { State::Over } else { State::Reading },
            warn_at,
        })
    }

    fn read(&mut self, now: Duration, scope: &mut Scope) -> NodeResult<Next> {
        let wakes = scope.alarm.wakes();
        let Reading { reader, out, .. } = &mut self.reading;
        let furthest = self.peers.as_ref().map_or(Timestamp::MAX, Peers::furthest);
        let has_more_room = std::mem::replace(&mut out.inputs.furthest, furthest) < furthest;
        match self.state {
            State::Over => return Ok(Next::Idle),
            State::Waiting(until, seen) if now < until && seen == wakes && !has_more_room => {
                return Ok(Next::After(until - now));
            }
            _ => self.state = State::Reading,
        }
        if !self.mark.idle && self.mark.watermark > out.inputs.furthest {
            // News from the slowest reader gives the worker another turn.
            self.size.pause();
            return Ok(Next::Idle);
        }
        let wanted = self.size.next(now, scope.work);
        out.limit = match self.rate.as_ref().map(|rate| rate.lock().take(wanted, now)) {
            Some(Err(wait)) => return Ok(Next::After(wait)),
            Some(Ok(allowed)) => allowed,
            None => wanted,
        };
        out.batch = Batch::with_capacity(out.limit, out.stamper.is_some());
        out.inputs.before_read(|| scope.run.job.clock.now());
        let status = reader.read(out)?;

        let batch = out.take_batch();
        if let Some(rate) = &self.rate {
            rate.lock().settle(out.limit, batch.len());
        }
        self.size.read(batch.len(), now);
        if let Some((done, total)) = out.progress.take() {
            self.gauges.progressed(done, total);
        }
        self.gauges.read(batch.len(), std::mem::take(&mut out.rejected));
        self.reporter.iter_mut().for_each(Reporter::note_read);
        self.output.push(Element::Records(batch));
        if std::mem::take(&mut out.wants_checkpoint) {
            scope.report(Report::CheckpointWanted);
        }

        let inputs = out.inputs.take_declared();
        if !inputs.is_empty() {
            scope.outbox.push(Control::Declared { step: self.index, inputs });
        }
        let mut mark = out.inputs.after_read(now, matches!(status, ReadStatus::Wait(_)));
        let mut tick = Duration::MAX;
        if let Some(peers) = self.peers.as_mut().filter(|peers| peers.follows_clock()) {
            let is_idle = mark.idle && matches!(status, ReadStatus::Wait(_));
            mark.watermark = mark.watermark.max(peers.follow_clock(now, is_idle));
            tick = if is_idle { TICK } else { tick };
        }
        self.state = match status {
            ReadStatus::More => State::Reading,
            ReadStatus::Wait(wait) => {
                let wait = out.inputs.next_idle(now).map_or(wait, |idle| idle.min(wait));
                let until = now.saturating_add(wait.min(tick));
                State::Waiting(self.warn_at.map_or(until, |at| at.min(until)), wakes)
            }
            ReadStatus::Blocked(wait) => State::Waiting(now.saturating_add(wait), wakes),
            ReadStatus::End => {
                mark = Mark::END;
                scope.source_ended();
                State::Over
            }
        };
        if let Some(mark) = self.mark.advance(mark) {
            scope.outbox.extend(self.peers.as_mut().map(|it| Control::Reached(it.reached(mark))));
        }
        // Only the stream waits for inputs that have ended. Aligned readers would wait for ever.
        if scope.run.job.options.keep_windows_open {
            mark = out.inputs.as_if_open(mark);
        }
        self.send(mark);
        self.warn_of_time(now, scope);
        Ok(Next::Again)
    }

    fn send(&mut self, mark: Mark) {
        if let Some(mark) = self.sent.advance(mark) {
            self.gauges.reached(mark.watermark);
            self.output.push(Element::Mark(mark));
        }
    }

    fn warn_of_time(&mut self, now: Duration, Scope { run, .. }: &Scope) {
        let (step, inputs) = (&run.job.outline.steps[self.index].0, &mut self.reading.out.inputs);
        warn_of(inputs.take_seen(), step, run);
        if self.warn_at.take_if(|at| *at <= now).is_some()
            && let Some(input) = inputs.held_by()
        {
            let input = input.map_or("an input".to_owned(), |name| format!("the input `{name}`"));
            run.warn(step, "awaited", || {
                format!(
                    "{input} was open at the checkpoint and has not been read since, so it holds \
                     the watermark back; if it has gone, reset the watermarks"
                )
            });
        }
    }
}

pub(super) fn warn_of(Seen { watermark, too_far_ahead }: Seen, step: &str, run: &Run) {
    if let Some(watermark) = watermark {
        run.check_watermark(step, watermark);
    }
    if let Some(time) = too_far_ahead {
        run.warn(step, "max ahead", || {
            let ahead = time.since(run.job.clock.now()).as_secs();
            format!("a record is {ahead} s ahead of the clock, so it moved no watermark")
        });
    }
}

fn restore_inputs(step: &StepContext, rules: TimeRules) -> Result<Inputs, Error> {
    let (saved, mut inputs) = (step.saved(), BTreeMap::<u32, SavedInputs>::new());
    let Some(lateness) = rules.lateness else {
        return Ok(Inputs::new(rules, inputs, Awaited::default()));
    };
    for (worker, highest) in saved.each(INPUTS, |_| true)? {
        inputs.entry(worker).or_default().highest = highest;
    }
    let times = inputs.values_mut().flat_map(|inputs| &mut inputs.highest).map(|(_, time)| time);
    if let Some(to) = saved.reset_watermarks_to() {
        // Nothing is awaited then, which is also the way past an input that has gone.
        times.for_each(|time| *time = (*time).min(to + lateness));
        step.run.warn(step.step(), "reset", || "its saved watermarks were reset".to_owned());
    } else {
        times.for_each(|time| step.run.check_watermark(step.step(), *time - lateness));
        for (worker, open) in saved.each(OPEN_INPUTS, |_| true)? {
            inputs.entry(worker).or_default().open = open;
        }
    }
    let own = saved.has_same_workers().then_some(step.worker() as u32);
    let awaited = Awaited::new(&inputs, own, step.workers());
    Ok(Inputs::new(rules, inputs, awaited))
}

impl<S: Source> Node for SourceNode<S> {
    fn run(&mut self, scope: &mut Scope) -> NodeResult<Next> {
        let started = scope.now();
        let blocked = self.state != State::Over && (!self.output.has_room() || scope.is_held());
        let next = if blocked { Next::Idle } else { self.read(started, scope)? };
        let inputs = &mut self.reading.out.inputs;
        let report = self.reporter.as_mut().and_then(|it| it.poll(inputs, self.mark, started));
        self.gauges.worked(started..scope.now(), blocked);
        Ok(next.min(report.map_or(Next::Idle, Next::After)))
    }

    fn trigger(&mut self, barrier: Barrier, scope: &Scope) -> NodeResult<()> {
        if barrier.ending.is_some() {
            self.state = State::Over;
        }
        // The job may have been asked to finish before its input has ended.
        if barrier.ending == Some(EndMode::Finish) {
            self.send(Mark::END);
        }
        self.checkpointer.checkpoint(&mut self.reading, barrier, scope)?;
        self.output.push(Element::Barrier(barrier));
        Ok(())
    }

    fn notice(&mut self, notice: Notice<'_>) -> NodeResult<()> {
        if let Notice::Declared(step, inputs) = notice
            && step == self.index
        {
            let was_held = self.reading.out.inputs.held_by().is_some();
            self.reading.out.inputs.heard_of(inputs);
            // The mark moves only with a read.
            if was_held && matches!(self.state, State::Waiting(..)) {
                self.state = State::Reading;
            }
        }
        if let (Notice::Reached(reached), Some(peers)) = (notice, &mut self.peers) {
            peers.heard_of(reached);
        }
        self.checkpointer.notice(&mut self.reading, notice)
    }
}

impl<S: Source> Checkpoints for Reading<S> {
    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        let positions = self.reader.positions();
        snapshot.count_entries(positions.len());
        snapshot.save_section(POSITIONS, &positions)?;
        let SavedInputs { highest, open } = self.out.inputs.saved();
        if !highest.is_empty() {
            snapshot.save_section(INPUTS, &highest)?;
        }
        if open != OpenInputs::default() {
            snapshot.save_section(OPEN_INPUTS, &open)?;
        }
        if let Some(to) = self.watermarks_reset {
            snapshot.save_section(WATERMARKS_RESET, &to)?;
        }
        self.reader.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.reader.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.reader.aborted(id);
    }
}
