use std::marker::PhantomData;

use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_keyed_state::{Key, TimeDomain};
use holdpoint_worker::api::StepContext;
use holdpoint_worker::{
    Batch, Checkpoints, Emitter, Keyed, Next, NodeResult, Progress, Records, Stamp, SyncPhase,
};

use super::{KeyScope, KeyedContext, KeyedOperator, Keys, Timer};

/// How many records ahead state is fetched into the processor's cache.
const PREFETCH_RECORDS: usize = 8;

/// How many timers fire, or records they emit, before the worker turns to something else.
const SLICE: usize = 1024;

/// Runs a [`KeyedOperator`] over its state.
pub(crate) struct KeyedStep<K: 'static, T, O> {
    pub(crate) operator: O,
    pub(crate) keys: Keys<K>,
    /// How many records the last batch gave.
    emitted: usize,
    record: PhantomData<T>,
}

impl<K: Key, T, O: KeyedOperator<K, T>> KeyedStep<K, T, O> {
    pub(crate) fn open(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        Keys::open(step, open).map(|(keys, operator)| Self {
            operator,
            keys,
            emitted: 0,
            record: PhantomData,
        })
    }

    fn fire(&mut self, domain: TimeDomain, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        let Some(first) = self.keys.state.next_timer(domain) else { return Ok(Progress::Done) };
        let (now, watermark) = (self.keys.tick(), self.keys.watermark);
        let event_time = domain == TimeDomain::Event;
        let up_to = if event_time { watermark } else { now };
        if first > up_to {
            return Ok(Progress::Done);
        }
        out.set_times(watermark, now);
        for _ in 0..SLICE {
            let Some(due) = self.keys.state.pop_timer(domain, up_to)? else {
                return Ok(Progress::Done);
            };
            let (timer, stamp) = match event_time {
                true => (Timer::EventTime(due.at), Stamp::at(due.at)),
                false => (Timer::ProcessingTime(due.at), Stamp::NONE),
            };
            out.set_stamp(stamp);
            let (state, hash, key) = (&mut self.keys.state, due.hash, &due.key);
            let mut scope = KeyScope { state, hash, key, watermark, now };
            self.operator.on_timer(timer, &mut scope, out)?;
            settle_timers(&mut scope, out)?;
            if out.waiting() >= SLICE {
                break;
            }
        }
        Ok(Progress::Again)
    }
}

/// Sets and cancels the timers that the operator asked its output for.
#[inline(never)]
fn settle_timers<K: Key, O>(scope: &mut KeyScope<'_, K>, out: &mut Emitter<O>) -> NodeResult<()> {
    for (timer, set) in out.take_timers() {
        if set { scope.set_timer(timer)? } else { scope.cancel_timer(timer)? }
    }
    Ok(())
}

impl<K: Key, T, O: KeyedOperator<K, T>> Records<Keyed<K, T>> for KeyedStep<K, T, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<Keyed<K, T>>, out: &mut Emitter<O::Output>) -> NodeResult<()> {
        let (now, step_watermark) = (self.keys.tick(), self.keys.watermark);
        let (mut records, mut stamps) = (batch.records.into_iter(), batch.stamps.into_iter());
        out.set_times(step_watermark, now);
        // A step that emitted for the last batch tends to go on, so its output is sized once.
        out.reserve(records.len().min(2 * self.emitted));
        while records.len() > 0 {
            if let Some(ahead) = records.as_slice().get(PREFETCH_RECORDS..2 * PREFETCH_RECORDS) {
                let hashes: [u64; PREFETCH_RECORDS] = std::array::from_fn(|i| ahead[i].hash);
                self.keys.state.prefetch(&hashes);
            }
            for Keyed { hash, key, record } in records.by_ref().take(PREFETCH_RECORDS) {
                let stamp = stamps.next().unwrap_or(Stamp::NONE);
                out.set_stamp(stamp);
                let (state, watermark) =
                    (&mut self.keys.state, step_watermark.max(stamp.watermark()));
                let mut scope = KeyScope { state, hash, key: &key, watermark, now };
                self.operator.process(record, &mut scope, out)?;
                if out.has_timers() {
                    settle_timers(&mut scope, out)?;
                }
            }
        }
        self.emitted = out.waiting();
        Ok(())
    }

    fn poll(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Next> {
        for domain in [TimeDomain::Event, TimeDomain::Processing] {
            if self.fire(domain, out)? == Progress::Again {
                return Ok(Next::Again);
            }
        }
        Ok(self.keys.until_next_timer())
    }

    fn advance(&mut self, to: Timestamp, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.keys.advance(to);
        self.fire(TimeDomain::Event, out)
    }

    fn finish(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        if self.fire(TimeDomain::Event, out)? == Progress::Again {
            return Ok(Progress::Again);
        }
        let (now, watermark) = (self.keys.tick(), self.keys.watermark);
        let Some(keys) = self.keys.next_unfinished()? else { return Ok(Progress::Done) };
        out.set_stamp(Stamp::NONE);
        out.set_times(watermark, now);
        for (hash, key) in &keys {
            let mut scope =
                KeyScope { state: &mut self.keys.state, hash: *hash, key, watermark, now };
            self.operator.finish(&mut scope, out)?;
            settle_timers(&mut scope, out)?;
        }
        Ok(Progress::Again)
    }
}

impl<K: Key, T, O: KeyedOperator<K, T>> Checkpoints for KeyedStep<K, T, O> {
    fn maintain(&mut self) -> NodeResult<Next> {
        self.keys.maintain()
    }

    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        self.keys.snapshot(snapshot)?;
        self.operator.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.operator.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.operator.aborted(id);
    }
}
