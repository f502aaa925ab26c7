use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_keyed_state::TimeDomain;

use super::keys::Keys;
use super::lookahead::Lookahead;
use crate::exchange::Keyed;
use crate::flow::{Batch, Next, NodeResult, Stamp};
use crate::step::{Progress, Step};
use crate::{Key, KeyScope, KeyedContext, KeyedOperator, Output, Snapshot, StepContext, Timer};

/// How many timers fire, or records they emit, before the worker turns to something else.
const SLICE: usize = 1024;

/// Runs a [`KeyedOperator`] over its state.
pub(super) struct KeyedStep<K: 'static, O, L> {
    operator: O,
    lookahead: L,
    keys: Keys<K>,
    /// How many records the last batch gave.
    emitted: usize,
}

impl<K: Key, O, L> KeyedStep<K, O, L> {
    pub(super) fn open(
        step: &mut StepContext,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> NodeResult<(O, L)>,
    ) -> NodeResult<Self> {
        Keys::open(step, open).map(|(keys, (operator, lookahead))| Self {
            operator,
            lookahead,
            keys,
            emitted: 0,
        })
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

impl<K: Key, T, O: KeyedOperator<K, T>, L: Lookahead> Step<Keyed<K, T>> for KeyedStep<K, O, L> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<Keyed<K, T>>, out: &mut Output<O::Output>) -> NodeResult<()> {
        let (now, step_watermark, lookahead) =
            (self.keys.tick(), self.keys.watermark, self.lookahead);
        let (mut records, mut stamps) = (batch.records.into_iter(), batch.stamps.into_iter());
        // A step that emitted for the last batch tends to go on, so its output is sized once.
        out.reserve(records.len().min(2 * self.emitted));
        while let Some(Keyed { hash, key, record }) = records.next() {
            let state = &mut self.keys.state;
            lookahead.prefetch(state, records.as_slice());
            out.stamp = stamps.next().unwrap_or(Stamp::NONE);
            let watermark = step_watermark.max(out.stamp.watermark());
            let mut scope = KeyScope { state, hash, key: &key, watermark, now };
            self.operator.process(record, &mut scope, out)?;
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

    fn snapshot(&mut self, snapshot: &mut Snapshot) -> NodeResult<()> {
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
