use holdpoint_worker::api::Error;
use serde::{Deserialize, Serialize};

/// How a job ended, when it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// All input was read, or a stop closed the windows, and all output is published.
    Finished,
    /// An earlier run had finished, so this one wrote nothing.
    AlreadyFinished,
    /// It was stopped at a last checkpoint, whose output is published. Windows are left open.
    Stopped,
    /// It was canceled, or stopped before it had started, and took no last checkpoint.
    Canceled,
}

/// What a job is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Reading its checkpoints and restoring state.
    #[default]
    Starting,
    /// Waiting for the processes with these indexes.
    WaitingForPeers(Vec<usize>),
    /// Processing records.
    Running,
    /// Waiting to start again after a failure.
    Restarting,
    /// Over.
    Ended(Ending),
    /// Over, for the reason in the last incident.
    Failed,
}

/// How one run ended.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    /// So has the job.
    Ended(Ending),
    /// The restart policy decides what follows.
    Failed(Error),
    /// Another process has gone. The job waits for it, whatever the restart policy.
    PeerLost(String),
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
