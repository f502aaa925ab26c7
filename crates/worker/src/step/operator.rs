use std::marker::PhantomData;

use holdpoint_core::CheckpointId;

use super::{Checkpoints, Emitter, Output, Progress, Records, StepSnapshot, SyncPhase};
use crate::error::BoxError;
use crate::node::NodeResult;
use crate::records::Batch;

/// A step that sees one worker's records and takes part in checkpoints, with state that has no key.
///
/// An error from any method fails the job. See `Stream::operator`, and `KeyedOperator` for
/// state by key.
#[allow(clippy::missing_errors_doc, reason = "said once, above")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Operator` for records of type `{T}`",
    note = "a `KeyedOperator` needs `key_by` before `operator`"
)]
pub trait Operator<T>: 'static {
    /// What it emits.
    type Output: 'static;

    /// Takes one record.
    fn process(&mut self, record: T, out: &mut Output<Self::Output>) -> Result<(), BoxError>;

    /// Called once when all input has ended, before the last checkpoint.
    fn finish(&mut self, out: &mut Output<Self::Output>) -> Result<(), BoxError> {
        let _ = out;
        Ok(())
    }

    /// The sync phase of a checkpoint. Records wait while it runs, so it should only save small
    /// state and hand slow work to a [`Hook`](super::Hook).
    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        let _ = snapshot;
        Ok(())
    }

    /// Checkpoint `id` is durable. A notice can be lost, so one for `id` stands for all before it.
    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        let _ = id;
        Ok(())
    }

    /// Checkpoint `id` was given up, perhaps before its sync phase. A later one covers its records.
    fn aborted(&mut self, id: CheckpointId) {
        let _ = id;
    }
}

/// Runs an [`Operator`].
pub struct OperatorStep<T, O>(O, PhantomData<T>);

impl<T, O> OperatorStep<T, O> {
    /// Wraps `operator`.
    pub fn new(operator: O) -> Self {
        Self(operator, PhantomData)
    }
}

impl<T, O: Operator<T>> Records<T> for OperatorStep<T, O> {
    type Output = O::Output;

    fn push(&mut self, batch: Batch<T>, out: &mut Emitter<O::Output>) -> NodeResult<()> {
        batch.into_stamped().try_for_each(|(record, stamp)| {
            out.set_stamp(stamp);
            self.0.process(record, out)
        })
    }

    fn finish(&mut self, out: &mut Emitter<O::Output>) -> NodeResult<Progress> {
        self.0.finish(out).map(|()| Progress::Done)
    }
}

impl<T, O: Operator<T>> Checkpoints for OperatorStep<T, O> {
    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()> {
        self.0.snapshot(snapshot)
    }

    fn committed(&mut self, id: CheckpointId) -> NodeResult<()> {
        self.0.committed(id)
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.0.aborted(id);
    }
}
