use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{CheckpointId, Clock, Timestamp};
use holdpoint_keyed_state::{KeyCursor, KeyedState, TimeDomain};

use crate::exchange::Keyed;
use crate::flow::{Batch, Next, NodeResult, Stamp};
use crate::step::{Progress, Step};
use crate::{Key, KeyScope, KeyedContext, KeyedOperator, Output, Snapshot, StepContext, Timer};

const WATERMARK: &str = "watermark";

/// How many records ahead state is fetched into the processor's cache.
const PREFETCH_RECORDS: usize = 16;

/// How many timers fire, or records they emit, before the worker turns to something else.
const SLICE: usize = 1024;

/// The clock can jump, so a long wait for it is checked now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Runs a [`KeyedOperator`] over its state.
pub(super) struct KeyedStep<K: 'static, O> {
    operator: O,
    state: KeyedState<K>,
    clock: Arc<dyn Clock>,
    watermark: Timestamp,
    /// The watermark before the input ended.
    last_finite: Timestamp,
    /// The keys that have yet to be finished at the end of input.
    unfinished: Option<KeyCursor>,
}

impl<K: Key, O> KeyedStep<K, O> {
    pub(super) fn open(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        // The highest, so that no window that one old worker has closed is opened again.
        let saved = step.saved().each(WATERMARK, |_| true)?;
        let watermark = saved.into_iter().max().unwrap_or(Timestamp::MIN);
        let last_finite = if watermark == Timestamp::MAX { Timestamp::MIN } else { watermark };
        let clock = Arc::clone(&step.run.clock);
        let mut context = KeyedContext::new(step)?;
        let operator = open(&mut context)?;
        let unfinished = context.finishes_keys.then(KeyCursor::default);
        Ok(Self { operator, state: context.restore()?, clock, watermark, last_finite, unfinished })
    }

    fn tick(&mut self) -> Timestamp {
        let now = self.clock.now();
        self.state.set_time(now);
        now
    }

    fn fire<T>(&mut self, domain: TimeDomain, out: &mut Output<O::Output>) -> NodeResult<Progress>
    where
        O: KeyedOperator<K, T>,
    {
        let Some(first) = self.state.next_timer(domain) else { return Ok(Progress::Done) };
        let (now, watermark) = (self.tick(), self.watermark);
        let event_time = domain == TimeDomain::Event;
        let up_to = if event_time { watermark } else { now };
        if first > up_to {
            return Ok(Progress::Done);
        }
        for _ in 0..SLICE {
            let Some(due) = self.state.pop_timer(domain, up_to)? else { return Ok(Progress::Done) };
            let timer;
            (timer, out.stamp) = match event_time {
                true => (Timer::EventTime(due.at), Stamp::at(due.at)),
                false => (Timer::ProcessingTime(due.at), Stamp::NONE),
            };
            let (state, hash, key) = (&mut self.state, due.hash, &due.key);
            self.operator.on_timer(
                timer,
                &mut KeyScope { state, hash, key, watermark, now },
                out,
            )?;
            if out.len() >= SLICE {
                break;
            }
        }
        Ok(Progress::Again)
    }
}

impl<K: Key, T, O: KeyedOperator<K, T>> Step<Keyed<K, T>> for KeyedStep<K, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<Keyed<K, T>>, out: &mut Output<O::Output>) -> NodeResult<()> {
        let now = self.tick();
        let (mut records, mut stamps) = (batch.records.into_iter(), batch.stamps.into_iter());
        while records.len() > 0 {
            if let Some(ahead) = records.as_slice().get(PREFETCH_RECORDS..2 * PREFETCH_RECORDS) {
                let hashes: [u64; PREFETCH_RECORDS] = std::array::from_fn(|i| ahead[i].hash);
                self.state.prefetch(&hashes);
            }
            for Keyed { hash, key, record } in records.by_ref().take(PREFETCH_RECORDS) {
                out.stamp = stamps.next().unwrap_or(Stamp::NONE);
                let (state, watermark) =
                    (&mut self.state, self.watermark.max(out.stamp.watermark()));
                let mut scope = KeyScope { state, hash, key: &key, watermark, now };
                self.operator.process(record, &mut scope, out)?;
            }
            // A step that has begun to emit tends to go on, so its batch is sized once.
            if out.len() == PREFETCH_RECORDS {
                out.reserve(records.len());
            }
        }
        Ok(())
    }

    fn poll(&mut self, out: &mut Output<O::Output>) -> NodeResult<Next> {
        for domain in [TimeDomain::Event, TimeDomain::Processing] {
            if self.fire(domain, out)? == Progress::Again {
                return Ok(Next::Again);
            }
        }
        let timers =
            [(TimeDomain::Event, self.watermark), (TimeDomain::Processing, Timestamp::MAX)];
        Ok(
            match timers
                .map(|(domain, up_to)| self.state.next_timer(domain).filter(|at| *at <= up_to))
            {
                [Some(_), _] => Next::Again,
                [None, Some(at)] => Next::After(at.since(self.clock.now()).min(LONGEST_WAIT)),
                [None, None] => Next::Idle,
            },
        )
    }

    fn maintain(&mut self) -> NodeResult<Next> {
        let now = self.tick();
        Ok(match (self.state.work()?, self.state.next_expiry()) {
            (true, _) => Next::Again,
            (false, Some(at)) => Next::After(at.since(now).min(LONGEST_WAIT)),
            (false, None) => Next::Idle,
        })
    }

    fn advance(&mut self, to: Timestamp, out: &mut Output<O::Output>) -> NodeResult<Progress> {
        self.watermark = self.watermark.max(to);
        if self.watermark < Timestamp::MAX {
            self.last_finite = self.watermark;
        }
        self.fire(TimeDomain::Event, out)
    }

    fn finish(&mut self, out: &mut Output<O::Output>) -> NodeResult<Progress> {
        if self.fire(TimeDomain::Event, out)? == Progress::Again {
            return Ok(Progress::Again);
        }
        let (now, watermark) = (self.tick(), self.watermark);
        let Some(cursor) = &mut self.unfinished else { return Ok(Progress::Done) };
        let mut keys = Vec::new();
        if !self.state.next_keys(cursor, &mut keys)? {
            self.unfinished = None;
        }
        out.stamp = Stamp::NONE;
        for (hash, key) in &keys {
            let mut scope = KeyScope { state: &mut self.state, hash: *hash, key, watermark, now };
            self.operator.finish(&mut scope, out)?;
        }
        Ok(Progress::Again)
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> NodeResult<()> {
        // A job that starts from a finished one's state has more input, so time has not ended for it.
        let watermark = if snapshot.finishes_job() { self.last_finite } else { self.watermark };
        snapshot.section(WATERMARK, &watermark)?;
        snapshot.upload = Some(self.state.barrier(snapshot.id()));
        self.operator.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.operator.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.operator.aborted(id);
    }
}
