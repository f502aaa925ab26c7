//! A named step between two streams: what it must offer, and the node that runs it.

mod async_phase;
mod checkpointer;
mod context;
mod hook;
mod host;
mod operator;
mod output;
mod saved;
mod section;
mod snapshot;
mod timer;
mod upkeep;

pub use checkpointer::Checkpointer;
pub use context::StepContext;
use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_gauges::Counts;
pub use hook::Hook;
pub use host::host;
pub use operator::Operator;
pub use output::{Emitter, Output};
pub use saved::Saved;
pub(crate) use saved::WATERMARKS_RESET;
pub(crate) use section::encode_section;
pub use snapshot::{StepSnapshot, SyncPhase};
pub use timer::Timer;

use crate::node::{Next, NodeResult};
use crate::records::{Batch, Mark};
use crate::scope::Receipt;

/// Whether a step lets a watermark or a barrier pass. It gets no records until it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It may pass.
    Done,
    /// It did a slice of the work. Ask again when its output has room.
    Again,
    /// It waits for something outside, and will wake the worker.
    Waiting,
}

/// The half of a step that takes records and emits. No call does more than a bounded amount of work.
pub trait Records<T> {
    /// What it emits.
    type Output: 'static;

    /// Takes a batch.
    fn push(&mut self, batch: Batch<T>, out: &mut Emitter<Self::Output>) -> NodeResult<()>;

    /// Whether it takes another batch now.
    fn has_room(&self) -> bool {
        true
    }

    /// Whether sources should pause until the next checkpoint.
    fn is_full(&self) -> bool {
        false
    }

    /// Work of its own that emits, such as timers. Called on each turn in which its output has room.
    fn poll(&mut self, _out: &mut Emitter<Self::Output>) -> NodeResult<Next> {
        Ok(Next::Idle)
    }

    /// Emits all that must come before `watermark`.
    fn advance(
        &mut self,
        _to: Timestamp,
        _out: &mut Emitter<Self::Output>,
    ) -> NodeResult<Progress> {
        Ok(Progress::Done)
    }

    /// Takes `mark` in place of [`advance`](Self::advance), if it wants records to go on meanwhile.
    /// It must then give the mark, or a later one, to [`passed_mark`](Self::passed_mark) before it
    /// has [drained](Self::drain).
    fn defer_mark(&mut self, _mark: Mark) -> bool {
        false
    }

    /// The deferred mark that may follow what the last [`poll`](Self::poll) emitted.
    fn passed_mark(&mut self) -> Option<Mark> {
        None
    }

    /// What only the step can count.
    fn counts(&self) -> Counts {
        Counts::default()
    }

    /// Emits all that must come before a barrier.
    fn drain(&mut self, _out: &mut Emitter<Self::Output>) -> NodeResult<Progress> {
        Ok(Progress::Done)
    }

    /// Emits what it holds when all input has ended, after [`drain`](Self::drain).
    fn finish(&mut self, _out: &mut Emitter<Self::Output>) -> NodeResult<Progress> {
        Ok(Progress::Done)
    }
}

/// The half of a step that takes part in checkpoints. It never emits.
pub trait Checkpoints {
    /// Called once before any record, when every worker has restored.
    fn start(&mut self) -> NodeResult<()> {
        Ok(())
    }

    /// The sync phase.
    fn snapshot(&mut self, snapshot: &mut SyncPhase) -> NodeResult<()>;

    /// A slice of capturing or expiring state. Called on every turn.
    fn maintain(&mut self) -> NodeResult<Next> {
        Ok(Next::Idle)
    }

    /// Called for every notice of a commit, even a repeated one. The worker counts as having
    /// published once every copy of the receipt has been settled.
    fn publish(&mut self, _receipt: &Receipt) {}

    /// Checkpoint `id` is durable, and no later one was told of before.
    fn committed(&mut self, _id: CheckpointId) -> NodeResult<()> {
        Ok(())
    }

    /// Checkpoint `id` was given up.
    fn aborted(&mut self, _id: CheckpointId) {}
}
