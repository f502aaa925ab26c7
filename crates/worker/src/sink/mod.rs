//! Where records go, exactly once.

mod restored;
mod step;

use std::path::Path;

use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_operator_async_snapshot::{HookContext, HookError};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use step::SinkStep;

use crate::error::BoxError;
use crate::step::{StepContext, StepSnapshot};

/// Output that becomes visible when its checkpoint commits, and so appears exactly once.
///
/// Output takes four steps. On the worker, a [`SinkWriter`] *writes* records where no reader sees
/// them, and *seals* them at each barrier. On a thread of its own, a [`Publisher`] *prepares* what
/// was sealed, so that it outlives a crash, and *publishes* it once the checkpoint has committed.
///
/// Output that may repeat after a crash needs none of this: use an [`Operator`](crate::api::Operator).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for records of type `{T}`",
    note = "`map` the stream to the type that the sink takes; for a closure, use `for_each`"
)]
pub trait Sink<T>: 'static {
    /// The half on the worker.
    type Writer: SinkWriter<T>;
    /// The half off the worker.
    type Publisher: Publisher<Sealed = <Self::Writer as SinkWriter<T>>::Sealed>;

    /// Opens this worker's two halves. Names that hold the context's history, epoch, step and
    /// worker never collide with those of another run or sink.
    ///
    /// # Errors
    /// Any error fails the job.
    fn open(self, context: &mut StepContext) -> Result<(Self::Writer, Self::Publisher), BoxError>;
}

/// The half of a [`Sink`] that runs on the worker.
pub trait SinkWriter<T>: 'static {
    /// The output between two barriers.
    type Sealed: Send + 'static;

    /// Takes a batch of records.
    ///
    /// # Errors
    /// Any error fails the job.
    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError>;

    /// Takes a batch of records in place of [`write`](Self::write), with the event time of each.
    ///
    /// # Errors
    /// Any error fails the job.
    fn write_timed(
        &mut self,
        records: Vec<T>,
        times: &mut dyn Iterator<Item = Option<Timestamp>>,
    ) -> Result<(), BoxError> {
        let _ = times;
        self.write(records)
    }

    /// This worker's watermark has risen. At the end of input it is [`Timestamp::MAX`].
    fn on_watermark(&mut self, watermark: Timestamp) {
        let _ = watermark;
    }

    /// The sync phase, right before [`seal`](Self::seal). A sink whose output stays pending over
    /// several checkpoints saves here what it has staged, and gets that back from
    /// [`StepContext::restored`]. Such output is not stale.
    ///
    /// # Errors
    /// Any error fails the job.
    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        let _ = snapshot;
        Ok(())
    }

    /// The sync phase: gives up all that was written since the last call, or `None` if nothing was.
    ///
    /// # Errors
    /// Any error fails the job.
    fn seal(&mut self, id: CheckpointId) -> Result<Option<Self::Sealed>, BoxError>;

    /// Whether it holds as much as it should. If so, sources pause and a checkpoint is asked for.
    /// Records that are already on their way still arrive.
    fn is_full(&self) -> bool {
        false
    }
}

/// The half of a [`Sink`] that runs off the worker. Its methods may block.
pub trait Publisher: Send + 'static {
    /// See [`SinkWriter::Sealed`].
    type Sealed: Send + 'static;
    /// All that is needed to publish, even for another process after a crash. It is kept in every
    /// checkpoint until it has been published.
    type Commit: Serialize + DeserializeOwned + Send + 'static;

    /// The async phase: makes sealed output durable, without showing it.
    ///
    /// # Errors
    /// A retriable error fails this checkpoint, and the next one offers `sealed` again. A fatal
    /// one fails the job.
    fn prepare(
        &mut self,
        sealed: &mut Self::Sealed,
        context: &HookContext,
    ) -> Result<Self::Commit, HookError>;

    /// Shows the output. Commits come in order. Recovery repeats those that may not have been
    /// published, so a second call with the same commit must change nothing, even while a
    /// run that has failed or was replaced is still in the first.
    ///
    /// After a rescale, the commits of old worker `w` go to the worker that
    /// [owns](StepContext::owns) `w`.
    ///
    /// # Errors
    /// Any error fails the job, and the next start publishes again.
    fn publish(&mut self, commit: &Self::Commit) -> Result<(), BoxError>;

    /// Called once at the start, when *every* worker has published its restored commits, and before
    /// this one writes. Whatever lower epochs of this history left staged is then in no checkpoint,
    /// and can go. Other workers may be writing already, so leave this epoch's output alone.
    ///
    /// # Errors
    /// Any error fails the job.
    fn discard_stale(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// Called in place of publishing `commit`, when that has failed at a start and the user has
    /// chosen to set it aside. The commit itself is already kept in `folder`, as JSON.
    ///
    /// A sink whose commits only name output that is staged elsewhere copies that output into
    /// `folder` here, since it is about to count as stale. One that notes how far it has published
    /// steps over the commit. Like [`publish`](Self::publish), this can be repeated.
    ///
    /// # Errors
    /// Any error fails the job, and the commit stays in its checkpoint.
    fn set_aside(&mut self, commit: &Self::Commit, folder: &Path) -> Result<(), BoxError> {
        let _ = (commit, folder);
        Ok(())
    }
}
