use std::ffi::{OsStr, OsString};

use holdpoint_core::CheckpointId;

/// How a job is to stop. By default it takes a last checkpoint, publishes its output and leaves its
/// windows open, so that it can resume.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct StopOptions {
    savepoint: Option<OsString>,
    close_windows: bool,
}

impl StopOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has the job copy its last checkpoint to `location`, a new folder or prefix in a bucket. If
    /// that is not empty, the stop is refused and the job goes on.
    pub fn savepoint(self, location: impl AsRef<OsStr>) -> Self {
        Self { savepoint: Some(location.as_ref().into()), ..self }
    }

    /// Whether the job ends as if its input had: every window closes, and every final total is
    /// emitted. The job has then finished, and does not resume.
    pub fn close_windows(self, close_windows: bool) -> Self {
        Self { close_windows, ..self }
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Option<OsString>, bool) {
        (self.savepoint, self.close_windows)
    }
}

/// How a job that was asked to stop has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stopped {
    /// Its last checkpoint, whose output is all published. There is none if the job was not running
    /// just then, as while it waited for a lost process. It then resumes from an earlier one.
    pub checkpoint: Option<CheckpointId>,
    /// Whether it has finished: its windows were closed, on request or at the end of its input.
    pub finished: bool,
}

impl Stopped {
    #[doc(hidden)]
    pub fn new(checkpoint: Option<CheckpointId>, finished: bool) -> Self {
        Self { checkpoint, finished }
    }
}
