use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_keyed_state::TimeDomain;

use super::keys::Keys;
use crate::exchange::Keyed;
use crate::flow::{Batch, Next, NodeResult, Stamp};
use crate::step::{Progress, Step};
use crate::{Key, KeyScope, KeyedContext, KeyedOperator, Output, StepContext, StepSnapshot, Timer};

/// How many records ahead state is fetched into the processor's cache.
const PREFETCH_RECORDS: usize = 8;

/// How many timers fire, or records they emit, before the worker turns to something else.
const SLICE: usize = 1024;

/// Runs a [`KeyedOperator`] over its state.
pub(super) struct KeyedStep<K: 'static, O> {
    operator: O,
    keys: Keys<K>,
    /// How many records the last batch gave.
    emitted: usize,
}

impl<K: Key, O> KeyedStep<K, O> {
    pub(super) fn open(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<O>,
    ) -> NodeResult<Self> {
        Keys::open(step, open).map(|(keys, operator)| Self { operator, keys, emitted: 0 })
    }

    fn fire<T>(&mut self, domain: TimeDomain, out: &mut Output<O::Output>) -> NodeResult<Progress>
    where
        O: KeyedOperator<K, T>,
    {
        let Some(first) = self.keys.state.next_timer(domain) else { return Ok(Progress::Done) };
        let (now, watermark) = (self.keys.tick(), self.keys.watermark);
        let event_time = domain == TimeDomain::Event;
        let up_to = if event_time { watermark } else { now };
        if first > up_to {
            return Ok(Progress::Done);
        }
        for _ in 0..SLICE {
            let Some(due) = self.keys.state.pop_timer(domain, up_to)? else {
                return Ok(Progress::Done);
            };
            let timer;
            (timer, out.stamp) = match event_time {
                true => (Timer::EventTime(due.at), Stamp::at(due.at)),
                false => (Timer::ProcessingTime(due.at), Stamp::NONE),
            };
            let (state, hash, key) = (&mut self.keys.state, due.hash, &due.key);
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
        let (now, step_watermark) = (self.keys.tick(), self.keys.watermark);
        let (mut records, mut stamps) = (batch.records.into_iter(), batch.stamps.into_iter());
        // A step that emitted for the last batch tends to go on, so its output is sized once.
        out.reserve(records.len().min(2 * self.emitted));
        while records.len() > 0 {
            if let Some(ahead) = records.as_slice().get(PREFETCH_RECORDS..2 * PREFETCH_RECORDS) {
                let hashes: [u64; PREFETCH_RECORDS] = std::array::from_fn(|i| ahead[i].hash);
                self.keys.state.prefetch(&hashes);
            }
            for Keyed { hash, key, record } in records.by_ref().take(PREFETCH_RECORDS) {
                out.stamp = stamps.next().unwrap_or(Stamp::NONE);
                let (state, watermark) =
                    (&mut self.keys.state, step_watermark.max(out.stamp.watermark()));
                let mut scope = KeyScope { state, hash, key: &key, watermark, now };
                self.operator.process(record, &mut scope, out)?;
            }
        }
        self.emitted = out.len();
        Ok(())
    }

    fn poll(&mut self, out: &mut Output<O::Output>) -> NodeResult<Next> {
        for domain in [TimeDomain::Event, TimeDomain::Processing] {
            if self.fire(domain, out)? == Progress::Again {
                return Ok(Next::Again);
            }
        }
        Ok(self.keys.until_next_timer())
    }

    fn maintain(&mut self) -> NodeResult<Next> {
        self.keys.maintain()
    }

    fn advance(&mut self, to: Timestamp, out: &mut Output<O::Output>) -> NodeResult<Progress> {
        self.keys.advance(to);
        self.fire(TimeDomain::Event, out)
    }

    fn finish(&mut self, out: &mut Output<O::Output>) -> NodeResult<Progress> {
        if self.fire(TimeDomain::Event, out)? == Progress::Again {
            return Ok(Progress::Again);
        }
        let (now, watermark) = (self.keys.tick(), self.keys.watermark);
        let Some(keys) = self.keys.next_unfinished()? else { return Ok(Progress::Done) };
        out.stamp = Stamp::NONE;
        for (hash, key) in &keys {
            let mut scope =
                KeyScope { state: &mut self.keys.state, hash: *hash, key, watermark, now };
            self.operator.finish(&mut scope, out)?;
        }
        Ok(Progress::Again)
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> NodeResult<()> {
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
