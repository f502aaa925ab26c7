use holdpoint_coordinator::CheckpointStats;
use holdpoint_core::Epoch;
use holdpoint_driver::Plan;
use holdpoint_worker::Share;
use holdpoint_worker::api::ErrorKind;
use serde::{Deserialize, Serialize};

use crate::outcome::Ending;

/// What supervisors say to each other. Records, commands and reports go between the workers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// To process 0: the sender has a link to every other process.
    Ready,
    /// From process 0, once it has claimed an epoch.
    Plan(Box<Plan>),
    /// Between the others, so that none mixes the workers of two runs.
    Running(Epoch),
    /// To all: the user asked the sender to stop. Each keeps the wish even if the run then fails.
    Stop,
    /// From process 0, for status pages and summaries.
    Checkpoint(Box<CheckpointStats>),
    /// To all, for status pages. The supervisor itself does nothing with it.
    Share(Box<Share>),
    /// From process 0: whether a savepoint is being copied, for which a stop waits.
    Copying(bool),
    /// The job is over.
    Ended(Ending),
    /// No restart can help, so nobody should wait for the sender.
    Failed(ErrorKind, String),
}
