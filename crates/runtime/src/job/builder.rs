use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_coordinator::{EndMode, Policy};
use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_driver::StartMode;
use holdpoint_keyed_state::Backend;
use holdpoint_storage::Storage;
use holdpoint_supervisor::RestartPolicy;
use holdpoint_worker::api::Error;
use holdpoint_worker::{Classify, SetAside, StepOptions};

use super::config::{Config, Location, location_text};
use super::{Job, Processes};

const MAX_WORKERS: usize = 1024;

/// Describes a [`Job`]. Only [`checkpoints`](Self::checkpoints) has no default.
#[derive(Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct JobBuilder(Config);

impl JobBuilder {
    pub(super) fn new(name: String) -> Self {
        let host = holdpoint_keyed_state::Host {
            program: super::program::fingerprint(),
            ..Default::default()
        };
        Self(Config {
            steps: StepOptions { job: name, host, ..StepOptions::default() },
            location: None,
            interval: Some(Duration::from_secs(1)),
            timeout: Duration::from_secs(600),
            policy: Policy::default().tolerated_failures(3),
            concurrent: 1,
            retain: 3,
            workers: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            settings: BTreeMap::new(),
            start_from: None,
            step_back_to: None,
            must_resume: None,
            stop_timeout: Duration::from_secs(600),
            remote_requests: true,
            restart: RestartPolicy::none(),
            processes: None,
        })
    }

    /// Where checkpoints are kept: a folder, or a URL such as `s3://bucket/prefix`. It belongs to
    /// this job alone. Starting the job a second time on it replaces the first run.
    pub fn checkpoints(self, location: impl AsRef<OsStr>) -> Self {
        Self(Config { location: Some(Location::Named(location.as_ref().into())), ..self.0 })
    }

    /// Keeps checkpoints in a storage of your own, in place of a named location.
    pub fn checkpoint_storage(self, storage: Arc<dyn Storage>) -> Self {
        Self(Config { location: Some(Location::Opened(storage)), ..self.0 })
    }

    /// How often a checkpoint is triggered, and so how often output appears: 1 second by default.
    pub fn interval(self, interval: Duration) -> Self {
        Self(Config { interval: Some(interval), ..self.0 })
    }

    /// Takes checkpoints only when a [handle](crate::JobHandle), a channel or a full sink asks, and at
    /// the end.
    pub fn manual_checkpoints(self) -> Self {
        Self(Config { interval: None, ..self.0 })
    }

    /// The least time from the end of one checkpoint to the start of the next: none by default.
    pub fn min_pause(self, pause: Duration) -> Self {
        Self(Config { policy: self.0.policy.min_pause(pause), ..self.0 })
    }

    /// How long a checkpoint may take before it fails: 10 minutes by default. It is also how long
    /// any one call to storage may take, though that is never limited to less than a minute.
    pub fn checkpoint_timeout(self, timeout: Duration) -> Self {
        Self(Config { timeout, ..self.0 })
    }

    /// How many checkpoints may be under way at once: 1 by default, and at most 64.
    pub fn concurrent_checkpoints(self, concurrent: usize) -> Self {
        Self(Config { concurrent, ..self.0 })
    }

    /// How many checkpoints in a row may fail before the job does: 3 by default.
    pub fn tolerated_failures(self, failures: u32) -> Self {
        Self(Config { policy: self.0.policy.tolerated_failures(failures), ..self.0 })
    }

    /// How many checkpoints are kept: 3 by default. They are kept however the job ends.
    pub fn retain(self, retain: usize) -> Self {
        Self(Config { retain, ..self.0 })
    }

    /// How many worker threads this process runs: one for each core by default, and at most 1,024.
    /// It may change from run to run, but is the same in all processes of one.
    pub fn workers(self, workers: usize) -> Self {
        Self(Config { workers, ..self.0 })
    }

    /// Records an option that gives the state its meaning, such as which field is the key. A run
    /// with other settings is refused, with the difference named. It is stored as plain text.
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.settings.insert(name.into(), value.into());
        self
    }

    /// Where keyed state lives while the job runs: in memory by default. It may change from run to
    /// run.
    pub fn state(mut self, backend: Backend) -> Self {
        self.0.steps.backend = backend;
        self
    }

    /// On the first start, begins from a savepoint or another job's newest checkpoint. Once the job
    /// has checkpoints of its own it resumes from those.
    pub fn start_from(self, location: impl AsRef<OsStr>, mode: StartMode) -> Self {
        Self(Config { start_from: Some((location.as_ref().into(), mode)), ..self.0 })
    }

    /// Resumes from an older retained checkpoint, once, and gives the newer ones up. Output that
    /// they published will appear again.
    pub fn step_back_to(self, checkpoint: CheckpointId) -> Self {
        Self(Config { step_back_to: Some(checkpoint), ..self.0 })
    }

    /// Whether saved state that no step takes is dropped. By default it is an error.
    ///
    /// A sink's state is output that is yet to be published, so stop a job cleanly before you remove
    /// or rename a sink.
    pub fn allow_dropped_state(mut self, allow_dropped_state: bool) -> Self {
        self.0.steps.allow_dropped_state = allow_dropped_state;
        self
    }

    /// Whether a saved field that its type no longer reads, as after a rename, is an error. By
    /// default the job restores without the field, and warns.
    pub fn strict_state(mut self, strict_state: bool) -> Self {
        self.0.steps.strict_state = strict_state;
        self
    }

    /// Refuses to start if the location has no checkpoint, as when its volume is not mounted. The
    /// error says "it has no checkpoint, but" and then `reason`. A start from a savepoint is allowed.
    pub fn must_resume(self, reason: impl Into<String>) -> Self {
        Self(Config { must_resume: Some(reason.into()), ..self.0 })
    }

    /// Lowers every saved watermark to `time`, to recover from a record that was dated far ahead.
    /// It does so once: later starts with the same `time` change nothing.
    ///
    /// A window that ends after `time` and has closed already can open again, and then gives a
    /// second result for the records that come afterwards.
    pub fn reset_watermarks(mut self, time: Timestamp) -> Self {
        self.0.steps.reset_watermarks = Some(time);
        self
    }

    /// Gets past output that an outside system refuses for good, such as a row against a constraint.
    ///
    /// If the job resumes from `checkpoint`, which [the error](Error::unpublished_checkpoint) names,
    /// each commit in it that its sink fails to publish is written to a file in `folder` instead.
    /// That is all that one worker wrote between two barriers, good rows too. Output of other
    /// checkpoints is never set aside, so the option is harmless afterwards.
    pub fn set_aside(mut self, checkpoint: CheckpointId, folder: impl Into<PathBuf>) -> Self {
        self.0.steps.set_aside = Some(SetAside { checkpoint, folder: folder.into() });
        self
    }

    /// How long a stop may take before the job gives it up and fails, which loses nothing: 10
    /// minutes by default. The time in which a savepoint is copied does not count. The job can end
    /// only once no step's own code blocks a worker.
    pub fn stop_timeout(self, stop_timeout: Duration) -> Self {
        Self(Config { stop_timeout, ..self.0 })
    }

    /// Whether the end of input stops the job and does not finish it. Its windows then stay open and
    /// its final totals are not emitted, so a job over live input can resume from its checkpoints.
    ///
    /// An input that has ended goes on holding the watermark back, since the live job may read more
    /// of it.
    pub fn keep_windows_open(mut self, keep_windows_open: bool) -> Self {
        self.0.steps.keep_windows_open = keep_windows_open;
        let ending = if keep_windows_open { EndMode::Stop } else { EndMode::Finish };
        Self(Config { policy: self.0.policy.at_end_of_input(ending), ..self.0 })
    }

    /// Whether the job takes a [`RemoteJob`](crate::RemoteJob)'s requests, as it does by default.
    /// Looking for them costs one read of the checkpoint location a second.
    pub fn remote_requests(self, remote_requests: bool) -> Self {
        Self(Config { remote_requests, ..self.0 })
    }

    /// Whether the job starts again by itself after a failure. By default it does not.
    pub fn restart(self, restart: RestartPolicy) -> Self {
        Self(Config { restart, ..self.0 })
    }

    /// Runs the job as one of several processes, which must all reach the checkpoint location.
    pub fn processes(self, processes: Processes) -> Self {
        Self(Config { processes: Some(processes), ..self.0 })
    }

    /// Checks the options. Nothing is read or written until the job runs.
    ///
    /// # Errors
    /// Of the kind [`Usage`](crate::ErrorKind::Usage), naming the option that is missing or wrong.
    pub fn build(self) -> Result<Job, Error> {
        let config = self.0;
        let require =
            |holds: bool, message: &str| if holds { Ok(()) } else { Err(Error::usage(message)) };
        require(!config.steps.job.is_empty(), "the job's name is empty")?;
        match &config.location {
            None => require(false, "the job has no checkpoint location")?,
            Some(Location::Named(name)) => drop(location_text("checkpoint", name)?),
            Some(Location::Opened(_)) => {}
        }
        if let Some((location, _)) = &config.start_from {
            location_text("savepoint", location)?;
        }
        require(
            config.interval != Some(Duration::ZERO),
            "the checkpoint interval must be above 0",
        )?;
        require(!config.timeout.is_zero(), "the checkpoint timeout must be above 0")?;
        require(!config.stop_timeout.is_zero(), "the stop timeout must be above 0")?;
        require((1..=64).contains(&config.concurrent), "concurrent checkpoints must be 1 to 64")?;
        require(config.retain > 0, "at least 1 checkpoint must be retained")?;
        require((1..=MAX_WORKERS).contains(&config.workers), "workers must be 1 to 1024")?;
        config.processes.iter().try_for_each(Processes::check)?;
        Ok(Job::new(config))
    }
}
