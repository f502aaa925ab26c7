use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_keyed_state::Key;
use holdpoint_worker::api::{BoxError, Output, Permanent};
use holdpoint_worker::{
    Batch, Checkpoints, Counts, Emitter, Keyed, Next, NodeResult, Progress, Records, SyncPhase,
};

use crate::flow::Either;
use crate::keyed::{KeyedOperator, KeyedStep};

/// A [`KeyedOperator`] that also takes updates of type `U`, which every worker gets in one order.
///
/// To save what they build only once, [save](holdpoint_worker::api::StepSnapshot::save) it on worker 0
/// alone, and read it with [`restored_all`](holdpoint_worker::api::StepContext::restored_all).
#[allow(clippy::missing_errors_doc, reason = "as for any operator, an error fails the job")]
pub trait BroadcastOperator<K, T, U>: KeyedOperator<K, T> {
    /// Takes one update, on every worker. There is no key at hand, so it cannot set timers.
    fn on_broadcast(&mut self, update: U, out: &mut Output<Self::Output>) -> Result<(), BoxError>;

    /// Called when the watermark has risen, after the timers that it made due.
    fn on_watermark(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        let _ = watermark;
        Ok(())
    }
}

/// Runs a [`BroadcastOperator`].
pub(super) struct BroadcastStep<K: 'static, T, O> {
    keyed: KeyedStep<K, T, O>,
    /// The last watermark of which the operator was told.
    told: Timestamp,
}

impl<K, T, O> BroadcastStep<K, T, O> {
    pub(super) fn new(keyed: KeyedStep<K, T, O>) -> Self {
        Self { keyed, told: Timestamp::MIN }
    }
}

impl<K: Key, T, U, O> Records<Either<Keyed<K, T>, U>> for BroadcastStep<K, T, O>
where
    O: BroadcastOperator<K, T, U>,
{
    type Output = O::Output;

    fn push(
        &mut self,
        batch: Batch<Either<Keyed<K, T>, U>>,
        out: &mut Emitter<O::Output>,
    ) -> NodeResult<()> {
        const UNMIXED: &str = "a merge keeps the batches of its two streams apart";
        if let Some(Either::Left(_)) = batch.records.first() {
            let records = batch.map(|either| match either {
                Either::Left(record) => record,
                Either::Right(_) => unreachable!("{UNMIXED}"),
            });
            return self.keyed.push(records, out);
        }
        out.set_times(self.keyed.watermark(), self.keyed.tick());
        for (either, stamp) in batch.into_stamped() {
            let Either::Right(update) = either else { unreachable!("{UNMIXED}") };
            out.set_stamp(stamp);
            self.keyed.operator.on_broadcast(update, out)?;
        }
        if out.has_timers() {
            return Err(Permanent::new("`on_broadcast` has no key for which to set a timer").into());
        }
        Ok(())
    }

    /// An update must not overtake records that wait for their state.
    fn has_room(&self) -> bool {
        !self.keyed.is_waiting()
    }

    fn counts(&self) -> Counts {
        self.keyed.counts()
    }

    fn drain(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.keyed.drain(out)
    }

    fn poll(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Next> {
        self.keyed.poll(out)
    }

    fn advance(&mut self, to: Timestamp, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        if self.keyed.is_waiting() {
            return Ok(Progress::Waiting);
        }
        let progress = self.keyed.advance(to, out)?;
        if progress == Progress::Done && self.told < self.keyed.watermark() {
            self.told = self.keyed.watermark();
            self.keyed.operator.on_watermark(self.told)?;
        }
        Ok(progress)
    }

    fn finish(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.keyed.finish(out)
    }
}

impl<K: Key, T, O: KeyedOperator<K, T>> Checkpoints for BroadcastStep<K, T, O> {
    fn maintain(&mut self) -> NodeResult<Next> {
        self.keyed.maintain()
    }

    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        self.keyed.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.keyed.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.keyed.aborted(id);
    }
}
