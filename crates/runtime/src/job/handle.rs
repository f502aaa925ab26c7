use std::ffi::OsStr;
use std::sync::{Arc, mpsc};

use holdpoint_coordinator::Refusal;
use holdpoint_core::CheckpointId;
use holdpoint_driver::{Input, Reply, RequestError};
use holdpoint_supervisor::Requests;
use holdpoint_worker::api::{Error, ErrorKind};
use holdpoint_worker::{Classify, describe};

use super::Status;
use super::config::location_text;
use super::monitor::Monitor;

/// Watches and steers a [`Job`](crate::Job) from any thread.
///
/// A request made before the job runs waits for it. In a job of several processes, checkpoints and
/// savepoints are asked of process 0, and a stop or a cancel in any process ends them all.
///
/// A step may call the methods that return at once. Those that wait for a checkpoint would wait
/// for the step itself.
#[derive(Clone, Debug)]
pub struct JobHandle {
    pub(super) monitor: Arc<Monitor>,
    pub(super) requests: Arc<Requests>,
}

impl JobHandle {
    pub(super) fn new(monitor: Monitor) -> Self {
        Self { monitor: Arc::new(monitor), requests: Arc::default() }
    }

    /// What the job is doing now.
    pub fn status(&self) -> Status {
        self.monitor.status()
    }

    /// The job's metrics now, in Prometheus's text format. They need no recorder, and a recorder of
    /// the `metrics` crate gets the same series about once a second.
    pub fn metrics(&self) -> String {
        self.monitor.metrics()
    }

    /// Asks the job to take a last checkpoint, publish its output and end, within the
    /// [stop timeout](crate::JobBuilder::stop_timeout). Returns at once.
    pub fn stop(&self) {
        self.requests.stop();
    }

    /// Asks the job to end without a last checkpoint. Returns at once.
    pub fn cancel(&self) {
        self.requests.cancel();
    }

    /// Takes a checkpoint now, and waits until it is committed.
    ///
    /// # Errors
    /// If that checkpoint fails, or the job ends first.
    pub fn checkpoint(&self) -> Result<CheckpointId, Error> {
        self.ask(Input::Checkpoint)
    }

    /// Takes a checkpoint and copies it to `location`, a new folder or `s3://` prefix that is then
    /// the user's to move or delete. Waits until it is complete. The job goes on.
    ///
    /// # Errors
    /// If the checkpoint or the copy fails, or the job ends first.
    pub fn savepoint(&self, location: impl AsRef<OsStr>) -> Result<CheckpointId, Error> {
        let location = location_text("savepoint", location.as_ref())?;
        self.ask(|reply| Input::Savepoint(location, reply))
    }

    /// Stops the job with a [savepoint](Self::savepoint) of its last checkpoint, and waits for both.
    ///
    /// # Errors
    /// If either fails. When the savepoint is complete all the same, the error says so.
    pub fn stop_with_savepoint(&self, location: impl AsRef<OsStr>) -> Result<CheckpointId, Error> {
        let location = location_text("savepoint", location.as_ref())?;
        self.ask(|reply| Input::Stop(Some(location), reply))
    }

    fn ask(&self, request: impl FnOnce(Reply) -> Input) -> Result<CheckpointId, Error> {
        let not_running = || {
            Error::new(
                ErrorKind::NotRunning,
                "the job is not running, or this is not its process 0",
            )
        };
        let (answer, answered) = mpsc::channel();
        let request = request(Reply::new(move |result| drop(answer.send(result))));
        if !self.requests.ask(request) {
            return Err(not_running());
        }
        let result = answered.recv().map_err(|_| not_running())?;
        result.map_err(|error| match &error {
            RequestError::Failed(error) => Error::driver(error),
            RequestError::Refused(Refusal::Ending | Refusal::CutShort) => {
                Error::new(ErrorKind::NotRunning, describe(&error))
            }
            _ => Error::new(ErrorKind::Checkpoint, describe(&error)),
        })
    }
}
