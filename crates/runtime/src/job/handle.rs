use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use holdpoint_control::{StopOptions, Stopped};
use holdpoint_coordinator::Refusal;
use holdpoint_core::CheckpointId;
use holdpoint_driver::{Input, Reply, RequestError};
use holdpoint_keyed_state::{Data, Key};
use holdpoint_lookups::Lookups;
use holdpoint_supervisor::{Ending, Requests};
use holdpoint_worker::api::{Error, ErrorKind};
use holdpoint_worker::{Classify, describe};

use super::Status;
use super::config::{Config, location_text};
use super::lookup::Lookup;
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
    pub(super) lookups: Arc<Lookups>,
    /// The job's result. It is canceled if the job is dropped without having run.
    pub(super) ended: Shared<oneshot::Receiver<Result<Ending, Error>>>,
    pub(super) stop_timeout: Duration,
}

impl JobHandle {
    pub(super) fn new(config: &Config, ended: oneshot::Receiver<Result<Ending, Error>>) -> Self {
        Self {
            monitor: Arc::new(Monitor::new(config)),
            requests: Arc::default(),
            lookups: Arc::clone(&config.steps.lookups),
            ended: ended.shared(),
            stop_timeout: config.stop_timeout,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.ended.clone().now_or_never().is_some()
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

    /// A way to read the current values of the keyed step named `step`, whose keys are of type `K`
    /// and whose values are of type `V`. It works in every process of the job.
    pub fn lookup<K: Key, V: Data>(&self, step: impl Into<String>) -> Lookup<K, V> {
        Lookup::new(Arc::clone(&self.lookups), step.into())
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
        pollster::block_on(self.ask(Input::Checkpoint))
    }

    /// Takes a checkpoint and copies it to `location`, a new folder or `s3://` prefix that is then
    /// the user's to move or delete. Waits until it is complete. The job goes on.
    ///
    /// # Errors
    /// If the checkpoint or the copy fails, or the job ends first.
    pub fn savepoint(&self, location: impl AsRef<OsStr>) -> Result<CheckpointId, Error> {
        let location = location_text("savepoint", location.as_ref())?;
        pollster::block_on(self.ask(|reply| Input::Savepoint(location, reply)))
    }

    /// Stops the job with a [savepoint](Self::savepoint) of its last checkpoint, and waits for both.
    /// [`stop_with`](Self::stop_with) does the same, and can also close windows.
    ///
    /// # Errors
    /// If either fails. When the savepoint is complete all the same, the error says so.
    pub fn stop_with_savepoint(&self, location: impl AsRef<OsStr>) -> Result<CheckpointId, Error> {
        let location = location_text("savepoint", location.as_ref())?;
        pollster::block_on(self.ask(|reply| Input::Stop(Some(location), reply)))
    }

    /// Stops the job as `options` say, and waits until it has ended.
    ///
    /// # Errors
    /// If the stop or its savepoint fails, the job has ended already, or windows that were to be
    /// closed stay open because another stop came first.
    pub fn stop_with(&self, options: StopOptions) -> Result<Stopped, Error> {
        pollster::block_on(self.stopped(options))
    }

    pub(super) async fn stopped(&self, options: StopOptions) -> Result<Stopped, Error> {
        let (savepoint, close_windows) = options.into_parts();
        let savepoint = savepoint.map(|it| location_text("savepoint", &it)).transpose()?;
        let last = match (savepoint, close_windows) {
            _ if self.has_ended() => return Err(not_running()),
            // Unlike a request to the coordinator, this holds in any phase and outlasts a failure.
            (None, false) => {
                self.stop();
                None
            }
            (savepoint, false) => Some(self.ask(|reply| Input::Stop(savepoint, reply)).await?),
            (savepoint, true) => Some(self.ask(|reply| Input::Finish(savepoint, reply)).await?),
        };
        let ending = self.ended.clone().await.map_err(|_| not_running())??;
        let finished = matches!(ending, Ending::Finished | Ending::AlreadyFinished);
        if close_windows && !finished {
            let message = "another stop came first, so the job has stopped with its windows open";
            return Err(Error::new(ErrorKind::NotRunning, message));
        }
        let seen = self.status().checkpoints.last_committed.filter(|stats| stats.is_last());
        let seen = seen.filter(|_| ending != Ending::Canceled).map(|stats| stats.id);
        Ok(Stopped::new(last.or(seen), finished))
    }

    pub(super) async fn ask(
        &self,
        request: impl FnOnce(Reply) -> Input,
    ) -> Result<CheckpointId, Error> {
        let (answer, answered) = oneshot::channel();
        let request = request(Reply::new(move |result| drop(answer.send(result))));
        if !self.requests.ask(request) {
            return Err(not_running());
        }
        let result = answered.await.map_err(|_| not_running())?;
        result.map_err(|error| match &error {
            RequestError::Failed(error) => Error::driver(error),
            RequestError::Refused(Refusal::Ending | Refusal::CutShort) => {
                Error::new(ErrorKind::NotRunning, describe(&error))
            }
            _ => Error::new(ErrorKind::Checkpoint, describe(&error)),
        })
    }
}

fn not_running() -> Error {
    Error::new(ErrorKind::NotRunning, "the job is not running, or this is not its process 0")
}
