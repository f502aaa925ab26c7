//! Runs an operator without keys, with its timers.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{CheckpointId, Clock, Timestamp};
use holdpoint_worker::api::{Operator, StepContext, Timer};
use holdpoint_worker::{
    Batch, Checkpoints, Emitter, Next, NodeResult, Progress, Records, Saved, Stamp, SyncPhase,
};

const TIMERS: &str = "timers";

/// How many timers fire before the worker turns to something else.
const SLICE: usize = 1024;

/// The clock can jump, so a long wait for it is checked now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Runs an [`Operator`].
pub(super) struct OperatorStep<T, O> {
    operator: O,
    clock: Arc<dyn Clock>,
    watermark: Timestamp,
    /// The last watermark of which the operator was told.
    told: Timestamp,
    event_timers: BTreeSet<Timestamp>,
    clock_timers: BTreeSet<Timestamp>,
    record: PhantomData<T>,
}

impl<T, O: Operator<T>> OperatorStep<T, O> {
    /// Restores the step's timers, and has `open` make the operator.
    pub(super) fn open(
        step: &mut StepContext,
        open: impl FnOnce(&mut StepContext) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        let (saved, mut event_timers, mut clock_timers) =
            (Saved::of(step), BTreeSet::new(), BTreeSet::new());

        for (event, clock) in saved.own_or_all::<(Vec<Timestamp>, Vec<Timestamp>)>(TIMERS)? {
            event_timers.extend(event);
            clock_timers.extend(clock);
        }
        Ok(Self {
            clock: Arc::clone(&saved.run.job.clock),
            operator: open(step)?,
            watermark: Timestamp::MIN,
            told: Timestamp::MIN,
            event_timers,
            clock_timers,
            record: PhantomData,
        })
    }

    fn note_timers(&mut self, out: &mut Emitter<O::Output>) {
        for (timer, set) in out.take_timers() {
            let timers = match timer {
                Timer::EventTime(_) => &mut self.event_timers,
                _ => &mut self.clock_timers,
            };
            _ = if set { timers.insert(timer.time()) } else { timers.remove(&timer.time()) };
        }
    }

    /// Fires a slice of the due event-time timers, and with `by_clock` of the others too.
    fn fire(&mut self, by_clock: bool, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        out.set_times(self.watermark, self.clock.now());
        let pop = |timers: &mut BTreeSet<Timestamp>, up_to| {
            timers.first().is_some_and(|at| *at <= up_to).then(|| timers.pop_first())?
        };
        for _ in 0..SLICE {
            let (timer, stamp) = if let Some(at) = pop(&mut self.event_timers, self.watermark) {
                (Timer::EventTime(at), Stamp::at(at))
            } else if by_clock && let Some(at) = pop(&mut self.clock_timers, out.now()) {
                (Timer::ProcessingTime(at), Stamp::NONE)
            } else {
                return Ok(Progress::Done);
            };
            out.set_stamp(stamp);
            self.operator.on_timer(timer, out)?;
            self.note_timers(out);
        }
        Ok(Progress::Again)
    }
}

impl<T, O: Operator<T>> Records<T> for OperatorStep<T, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<T>, out: &mut Emitter<O::Output>) -> NodeResult<()> {
        out.set_times(self.watermark, self.clock.now());
        batch.into_stamped().try_for_each(|(record, stamp)| {
            out.set_stamp(stamp);
            self.operator.process(record, out)
        })?;
        self.note_timers(out);
        Ok(())
    }

    fn poll(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Next> {
        let has_timers = !self.event_timers.is_empty() || !self.clock_timers.is_empty();
        if has_timers && self.fire(true, out)? == Progress::Again {
            return Ok(Next::Again);
        }
        let wait = |at: &Timestamp| Next::After(at.since(out.now()).min(LONGEST_WAIT));
        Ok(self.clock_timers.first().map_or(Next::Idle, wait))
    }

    fn advance(&mut self, to: Timestamp, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.watermark = self.watermark.max(to);
        let progress = self.fire(false, out)?;
        if progress == Progress::Again || self.told == self.watermark {
            return Ok(progress);
        }
        self.told = self.watermark;
        out.set_stamp(Stamp::at(self.watermark - Duration::from_millis(1)));
        self.operator.on_watermark(self.watermark, out)?;
        self.note_timers(out);
        self.fire(false, out)
    }

    fn finish(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        if self.fire(false, out)? == Progress::Again {
            return Ok(Progress::Again);
        }
        out.set_stamp(Stamp::NONE);
        self.operator.finish(out)?;
        self.note_timers(out);
        Ok(Progress::Done)
    }
}

impl<T, O: Operator<T>> Checkpoints for OperatorStep<T, O> {
    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        if !self.event_timers.is_empty() || !self.clock_timers.is_empty() {
            snapshot.save_section(TIMERS, &(&self.event_timers, &self.clock_timers))?;
        }
        self.operator.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.operator.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.operator.aborted(id);
    }
}
