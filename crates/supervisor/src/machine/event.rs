//! What goes into the machine, and what comes out.

use holdpoint_coordinator::CheckpointStats;
use holdpoint_driver::Plan;
use holdpoint_worker::api::Error;

use crate::message::Message;
use crate::outcome::{Ending, Outcome, Phase};
use crate::requests::Wish;

pub(crate) enum Event {
    Wish(Wish),
    Timeout,
    /// There is a new link to this peer.
    Linked(usize),
    /// A peer's message, or why its link was lost.
    Heard(usize, Result<Message, String>),
    /// The answer to [`Action::LookForEnd`].
    Looked(Result<bool, Error>),
    /// The answer to [`Action::Recover`] or [`Action::CheckLocation`].
    Planned(Box<Plan>),
    /// This process's workers take records.
    Running,
    /// So do those of all processes.
    AllRunning,
    Checkpoint(Box<CheckpointStats>),
    /// Whether a savepoint is being copied.
    Copying(bool),
    /// Something other than the coordinator cannot go on, or has found the job finished.
    Halted(Outcome),
    /// `is_decisive` if this outcome says more than whatever the coordinator was told to end for.
    CoordinatorEnded {
        outcome: Outcome,
        is_decisive: bool,
    },
    /// The answer to [`Action::Close`].
    Closed,
}

#[derive(Debug)]
pub(crate) enum Action {
    /// Make the executor and open the storage of a new run.
    Begin,
    Send(usize, Message),
    /// Look, without writing, whether the job has finished.
    LookForEnd,
    /// Claim an epoch, and make the plan.
    Recover,
    /// See that this process has the same checkpoint location as the one that made the plan.
    CheckLocation(Box<Plan>),
    StartWorkers(Box<Plan>),
    StartCoordinator,
    /// Ask the coordinator for a last checkpoint.
    Stop,
    /// Halt the workers, and have the coordinator, if this process has it, end for this reason.
    Halt(Outcome),
    /// Drop all that is left of the run, without waiting for the coordinator.
    Close,
    Show(Phase),
    Record(Box<CheckpointStats>),
    Restarting(String),
    End(Result<Ending, Error>),
}
