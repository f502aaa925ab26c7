//! Where records come from.

mod event_time;
mod node;
mod output;
mod time_step;

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use holdpoint_core::CheckpointId;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use event_time::{EventTime, SourceOptions};
pub use holdpoint_watermarks::InputId;
pub use node::SourceNode;
pub use output::SourceOutput;
pub use time_step::TimeStep;

use crate::error::BoxError;
use crate::step::{StepContext, StepSnapshot};

/// Input that can be read again from a saved position.
///
/// Each worker opens the source once and reads its own share. The share must be a function of the
/// data alone, such as [`StepContext::owns`] of a partition number, so that every record has exactly
/// one reader whatever the number of workers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "use a connector's, such as `FileSource`, or implement `Source`; in a test, push records into a `Harness`"
)]
pub trait Source: 'static {
    /// What it reads.
    type Record: 'static;
    /// How far one piece of the input, such as a file or a partition, has been read.
    type Position: Serialize + DeserializeOwned;
    /// One worker's reader.
    type Reader: SourceReader<Record = Self::Record, Position = Self::Position>;

    /// Opens this worker's reader.
    ///
    /// `saved` holds the positions of *all* workers at the restored checkpoint, and is empty on a
    /// first start. The reader takes those that are now its own and ignores the rest.
    ///
    /// # Errors
    /// Any error fails the job.
    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<Self::Position>,
    ) -> Result<Self::Reader, BoxError>;
}

/// One worker's share of a [`Source`]. It runs on the worker's thread, so it must not block for long.
pub trait SourceReader: 'static {
    /// What it reads.
    type Record;
    /// See [`Source::Position`].
    type Position;

    /// Pushes the next records, no more than [`SourceOutput::wanted`], and says when to come back.
    ///
    /// # Errors
    /// Any error fails the job.
    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus, BoxError>;

    /// The position after the last record pushed, for each piece that this reader owns, ended
    /// pieces included. It can be called before the first read and after the last.
    fn positions(&mut self) -> Vec<Self::Position>;

    /// The sync phase of a checkpoint, right after [`positions`](Self::positions).
    ///
    /// # Errors
    /// Any error fails the job.
    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        let _ = snapshot;
        Ok(())
    }

    /// Checkpoint `id` is durable. A notice can be lost, so one for `id` stands for all before it.
    ///
    /// # Errors
    /// Any error fails the job.
    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        let _ = id;
        Ok(())
    }

    /// Checkpoint `id` was given up. A later one covers its records.
    fn aborted(&mut self, id: CheckpointId) {
        let _ = id;
    }
}

/// When a [`SourceReader`] wants to be read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// As soon as the job has room.
    More,
    /// No input has anything waiting. Come back after this long, or when [`StepContext::waker`]
    /// is woken.
    Wait(Duration),
    /// Like `Wait`, but records may be waiting out of reach, as during an outage, so the time does
    /// not make inputs idle.
    Blocked(Duration),
    /// Never: this worker's share has ended.
    End,
}

/// What a [`Source`] is told when it opens. It is also a [`StepContext`].
#[derive(Debug)]
pub struct SourceContext<'a> {
    step: &'a mut StepContext,
    in_order: bool,
}

impl SourceContext<'_> {
    /// Whether the order within an input decides which records are late. If so, one worker must
    /// read all of an input, in order, or results would depend on the number of workers.
    pub fn in_order(&self) -> bool {
        self.in_order
    }
}

impl Deref for SourceContext<'_> {
    type Target = StepContext;

    fn deref(&self) -> &StepContext {
        self.step
    }
}

impl DerefMut for SourceContext<'_> {
    fn deref_mut(&mut self) -> &mut StepContext {
        self.step
    }
}
