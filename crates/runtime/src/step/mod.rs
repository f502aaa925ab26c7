//! A named step between two streams: what it must offer, and the node that runs it.

mod async_phase;
mod context;
mod hook;
mod host;
mod operator;
mod output;
mod saved;
mod section;
mod shell;
mod snapshot;
mod upkeep;

use holdpoint_core::{CheckpointId, Timestamp};

pub use context::StepContext;
pub use hook::Hook;
pub(crate) use host::Host;
pub use operator::Operator;
pub(crate) use operator::OperatorStep;
pub use output::Output;
pub(crate) use section::encode_section;
pub(crate) use shell::Shell;
pub use snapshot::StepSnapshot;

use crate::flow::{Batch, Mark, Next, NodeResult};
use crate::worker::Receipt;

/// Whether a step lets a watermark or a barrier pass. It gets no records until it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    /// It did a slice of the work. Ask again when its output has room.
    Again,
    /// It waits for something outside, and will wake the worker.
    Waiting,
}

/// What a [`Host`] runs. No call does more than a bounded amount of work.
pub(crate) trait Step<T> {
    type Output: 'static;

    fn push(&mut self, batch: Batch<T>, out: &mut Output<Self::Output>) -> NodeResult<()>;

    /// Whether it takes another batch now.
    fn has_room(&self) -> bool {
        true
    }

    /// Whether sources should pause until the next checkpoint.
    fn is_full(&self) -> bool {
        false
    }

    /// Work of its own that emits, such as timers. Called on each turn in which its output has room.
    fn poll(&mut self, _out: &mut Output<Self::Output>) -> NodeResult<Next> {
        Ok(Next::Idle)
    }

    /// Work of its own that does not emit, such as capturing state. Called on every turn.
    fn maintain(&mut self) -> NodeResult<Next> {
        Ok(Next::Idle)
    }

    /// Emits all that must come before `watermark`.
    fn advance(&mut self, _to: Timestamp, _out: &mut Output<Self::Output>) -> NodeResult<Progress> {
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

    /// Emits all that must come before a barrier.
    fn drain(&mut self, _out: &mut Output<Self::Output>) -> NodeResult<Progress> {
        Ok(Progress::Done)
    }

    /// Emits what it holds when all input has ended, after [`drain`](Self::drain).
    fn finish(&mut self, _out: &mut Output<Self::Output>) -> NodeResult<Progress> {
        Ok(Progress::Done)
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> NodeResult<()>;

    /// The worker counts as having published once every [`Receipt::hold`] has been settled.
    fn publish(&mut self, _receipt: &Receipt) {}

    fn committed(&mut self, _id: CheckpointId) -> NodeResult<()> {
        Ok(())
    }

    fn aborted(&mut self, _id: CheckpointId) {}
}
