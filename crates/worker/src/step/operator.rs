use holdpoint_core::{CheckpointId, Timestamp};

use super::{Output, StepSnapshot, Timer};
use crate::error::BoxError;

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

    /// Called when a timer that was [set](Output::set_timer) is due, earliest first.
    ///
    /// Timers are in every checkpoint. After a rescale each worker has those of all the old ones.
    /// When the input has ended every event-time timer is due, so one that sets itself again must
    /// check [`Output::watermark`] or it never stops.
    fn on_timer(&mut self, timer: Timer, out: &mut Output<Self::Output>) -> Result<(), BoxError> {
        let _ = (timer, out);
        Ok(())
    }

    /// Called when this worker's watermark has risen, after the timers that it made due. What it
    /// emits has the time just before `watermark`. After a restore the watermark rises anew.
    fn on_watermark(
        &mut self,
        watermark: Timestamp,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let _ = (watermark, out);
        Ok(())
    }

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
