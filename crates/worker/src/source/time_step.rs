//! Event time for records that are already in the job. Each worker's records are one input.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_core::Timestamp;
use holdpoint_watermarks::{Awaited, Inputs, Reporter, SavedInputs};

use super::EventTime;
use super::node::warn_of;
use super::output::Stamper;
use crate::node::{Next, NodeResult};
use crate::records::{Batch, Mark};
use crate::run::Run;
use crate::step::{Checkpoints, Emitter, Records, StepContext, SyncPhase};

const HIGHEST: &str = "highest";

/// Stamps records anew, and puts its own marks in place of those that it is given.
pub struct TimeStep<T> {
    stamper: Stamper<T>,
    inputs: Inputs,
    reporter: Reporter,
    name: String,
    run: Arc<Run>,
    mark: Mark,
    unsent: Option<Mark>,
    /// Whether records came since the last turn.
    is_busy: bool,
}

impl<T> TimeStep<T> {
    /// What is wrong with `time` for such a step, if anything.
    pub fn mistake(time: &EventTime<T>) -> Option<&'static str> {
        let needs_source = time.rules.max_drift.is_some() || time.rules.follows_clock;
        needs_source.then_some("only a source can `align` or `follow_clock`")
    }

    /// Starts from this worker's saved time, or after a rescale from the slowest worker's.
    pub fn open(
        EventTime { stamper, rules }: EventTime<T>,
        step: &StepContext,
    ) -> NodeResult<Self> {
        let saved = step.saved();
        let mut highest = saved.own_or_all(HIGHEST)?.into_iter().min().unwrap_or(Timestamp::MIN);
        if let Some(to) = saved.reset_watermarks_to() {
            highest = highest.min(to + rules.lateness.unwrap_or_default());
        }
        let own = SavedInputs { highest: vec![(String::new(), highest)], ..SavedInputs::default() };
        let mut inputs = Inputs::new(rules, BTreeMap::from([(0, own)]), Awaited::default());
        let input = inputs.add("");
        inputs.select(input);
        let (name, run) = (step.step().to_owned(), Arc::clone(&step.run));
        let reporter = Reporter::new(step.gauges(), step.worker(), rules, run.job.clock.elapsed());
        let (mark, unsent, is_busy) = (Mark::START, None, true);
        Ok(Self { stamper, inputs, reporter, name, run, mark, unsent, is_busy })
    }
}

impl<T: 'static> Records<T> for TimeStep<T> {
    type Output = T;

    fn push(&mut self, mut batch: Batch<T>, out: &mut Emitter<T>) -> NodeResult<()> {
        self.inputs.before_read(|| self.run.job.clock.now());
        batch.stamps.clear();
        (self.stamper)(&batch.records, &mut self.inputs, &mut batch.stamps);
        warn_of(self.inputs.take_seen(), &self.name, &self.run);
        self.is_busy = true;
        out.reserve(batch.len());
        for (record, stamp) in batch.into_stamped() {
            out.set_stamp(stamp);
            out.emit(record);
        }
        Ok(())
    }

    fn poll(&mut self, _: &mut Emitter<T>) -> NodeResult<Next> {
        if self.mark == Mark::END {
            return Ok(Next::Idle);
        }
        let (now, was_busy) = (self.run.job.clock.elapsed(), std::mem::take(&mut self.is_busy));
        self.unsent = self.mark.advance(self.inputs.after_read(now, !was_busy));
        if was_busy || self.unsent.is_some() {
            self.reporter.note_read();
        }
        let report = self.reporter.poll(&mut self.inputs, self.mark, now);
        let wait = self.inputs.next_idle(now).into_iter().chain(report).min();
        Ok(if was_busy { Next::Again } else { wait.map_or(Next::Idle, Next::After) })
    }

    fn defer_mark(&mut self, mark: Mark) -> bool {
        if mark == Mark::END {
            self.mark = mark;
            self.reporter.note_read();
            self.reporter.poll(&mut self.inputs, mark, self.run.job.clock.elapsed());
        }
        mark != Mark::END
    }

    fn passed_mark(&mut self) -> Option<Mark> {
        self.unsent.take()
    }
}

impl<T> Checkpoints for TimeStep<T> {
    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        let highest = self.inputs.saved().highest.pop().map_or(Timestamp::MIN, |(_, time)| time);
        snapshot.save_section(HIGHEST, &highest)
    }
}
