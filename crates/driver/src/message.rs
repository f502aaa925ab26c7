//! What goes into a running driver, and what comes out.

use std::fmt;

use holdpoint_coordinator::{CheckpointStats, Command, Refusal, Report};
use holdpoint_core::CheckpointId;

use crate::RequestError;

/// From the workers and the user to the driver.
#[derive(Debug)]
#[non_exhaustive]
pub enum Input {
    /// A worker's report.
    Report(Report),
    /// Take a checkpoint now. The reply comes when it is committed.
    Checkpoint(Reply),
    /// Take a checkpoint, and copy it to this empty location once its output is published. The
    /// reply comes when the copy is complete.
    Savepoint(String, Reply),
    /// Take a last checkpoint and publish it, with a savepoint if there is a location. The reply
    /// comes when the job has ended; if the location is of no use, at once, and the job goes on.
    Stop(Option<String>, Reply),
    /// As `Stop`, but steps flush as at the end of input. The job ends as [`Ending::Stopped`] all
    /// the same if a stop comes before the barrier.
    Finish(Option<String>, Reply),
    /// End without a last checkpoint. A commit and savepoints that are under way are completed.
    Cancel,
}

/// From the driver to the workers and to whoever watches the job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// For every worker.
    Command(Command),
    /// A checkpoint was triggered or has ended.
    Checkpoint(CheckpointStats),
    /// The cleaner's counts have changed.
    #[non_exhaustive]
    Cleaner {
        /// How many files wait to be deleted.
        backlog: usize,
        /// How many were given up.
        failures: u64,
    },
    /// Whether any savepoint is being copied, which takes as long as the state is large.
    Copying(bool),
}

/// How a job ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// All input was read, and all output up to this checkpoint is published.
    Finished(CheckpointId),
    /// The job stopped at this checkpoint, and all output up to it is published.
    Stopped(CheckpointId),
    /// The job was canceled.
    Canceled,
}

type Answer = Result<CheckpointId, RequestError>;

/// Takes the answer to a request, exactly once: dropping it answers that the job is ending.
pub struct Reply(Option<Box<dyn FnOnce(Answer) + Send>>);

impl Reply {
    /// Calls `answer`, which must not block, with the request's checkpoint.
    pub fn new(answer: impl FnOnce(Result<CheckpointId, RequestError>) + Send + 'static) -> Self {
        Self(Some(Box::new(answer)))
    }

    /// For a request whose answer nobody waits for.
    pub fn ignore() -> Self {
        Self(None)
    }

    pub(crate) fn send(mut self, answer: Answer) {
        if let Some(call) = self.0.take() {
            call(answer);
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(call) = self.0.take() {
            call(Err(Refusal::Ending.into()));
        }
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reply")
    }
}
