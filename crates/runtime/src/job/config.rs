//! A job's options, and the share of them that each lower layer is given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use holdpoint_coordinator::Policy;
use holdpoint_core::{CheckpointId, SystemClock};
use holdpoint_driver::{Host, Options, StartMode};
use holdpoint_storage::Storage;
use holdpoint_supervisor::{RestartPolicy, Settings};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Assignment, Classify, Outline, StepOptions};

use super::Processes;

/// An upload outlasts a checkpoint that timed out, and the next builds on it. So a short timeout for
/// checkpoints must not cut calls to storage short.
const LEAST_STORAGE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(super) enum Location {
    Named(OsString),
    Opened(Arc<dyn Storage>),
}

impl Location {
    pub(super) fn open(&self) -> Result<Arc<dyn Storage>, Error> {
        match self {
            Self::Named(name) => holdpoint_storage::open(&name.to_string_lossy())
                .map_err(|error| Error::storage(&error)),
            Self::Opened(storage) => Ok(Arc::clone(storage)),
        }
    }
}

#[derive(Debug)]
pub(super) struct Config {
    pub(super) steps: StepOptions,
    pub(super) location: Option<Location>,
    pub(super) interval: Option<Duration>,
    pub(super) timeout: Duration,
    pub(super) policy: Policy,
    pub(super) concurrent: usize,
    pub(super) retain: usize,
    /// In each process.
    pub(super) workers: usize,
    pub(super) settings: BTreeMap<String, String>,
    pub(super) start_from: Option<(OsString, StartMode)>,
    pub(super) step_back_to: Option<CheckpointId>,
    pub(super) must_resume: Option<String>,
    pub(super) stop_timeout: Duration,
    pub(super) remote_requests: bool,
    pub(super) restart: RestartPolicy,
    pub(super) processes: Option<Processes>,
}

impl Config {
    pub(super) fn process(&self) -> usize {
        self.processes.as_ref().map_or(0, |processes| processes.settings.index)
    }

    fn process_count(&self) -> usize {
        self.processes.as_ref().map_or(1, |processes| processes.settings.hosts.len())
    }

    fn total_workers(&self) -> NonZeroU32 {
        let total = (self.workers * self.process_count()) as u32;
        NonZeroU32::new(total).expect("checked when the job was built")
    }

    pub(super) fn assignment(&self, outline: Outline) -> Arc<Assignment> {
        let local = self.process() * self.workers..(self.process() + 1) * self.workers;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Assignment::new(
            outline,
            StepOptions { workers_per_core: (self.workers / cores) as u32, ..self.steps.clone() },
            self.total_workers(),
            local,
            Arc::new(SystemClock),
        )
    }

    pub(super) fn supervisor_settings(&self) -> Settings {
        Settings {
            process: self.process(),
            processes: self.process_count(),
            restart: self.restart.clone(),
            stop_timeout: self.stop_timeout,
            storage_timeout: self.timeout.max(LEAST_STORAGE_TIMEOUT),
            first_nonce: RandomState::new().hash_one(std::process::id()),
        }
    }

    pub(super) fn driver_options(
        &self,
        outline: &Outline,
        storage: Arc<dyn Storage>,
        host: Host,
    ) -> Options {
        let at_least_one = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        let policy = self.policy.clone().interval(self.interval).timeout(self.timeout);
        let mut options = Options::new(&self.steps.job, storage, self.total_workers(), host)
            .policy(policy.max_concurrent(at_least_one(self.concurrent)))
            .max_retained(at_least_one(self.retain))
            .settings(self.settings.clone())
            .allow_dropped_state(self.steps.allow_dropped_state);
        for (name, kind) in &outline.steps {
            options = options.step(name, kind.to_string());
        }
        if let Some((location, mode)) = &self.start_from {
            options = options.start_from(location.to_string_lossy(), *mode);
        }
        options = self.must_resume.iter().fold(options, Options::must_resume);
        self.step_back_to.into_iter().fold(options, Options::step_back_to)
    }

    /// What must be the same in every process.
    pub(super) fn facts(&self, outline: &Outline) -> BTreeMap<String, String> {
        let processes = self.processes.as_ref().map(|processes| &processes.settings);
        let steps = outline.steps.iter().map(|(name, kind)| format!("{kind} {name}"));
        let facts = [
            ("the holdpoint version", env!("CARGO_PKG_VERSION").to_owned()),
            ("the job's name", self.steps.job.clone()),
            ("the list of hosts", processes.map(|all| all.hosts.join(",")).unwrap_or_default()),
            (
                "the peer timeout",
                processes.map(|all| format!("{:?}", all.timeout)).unwrap_or_default(),
            ),
            ("the number of workers", self.workers.to_string()),
            ("the list of steps", steps.collect::<Vec<_>>().join(", ")),
            ("the order of all operations", outline.shape.join(", ")),
        ];
        let reset = self.steps.reset_watermarks.map(|time| format!("{} ms", time.as_millis()));
        let facts = facts.into_iter().chain(reset.map(|time| ("the reset of watermarks", time)));
        let at_end = ("the end of input", "keeps windows open".to_owned());
        let facts = facts.chain(self.steps.keep_windows_open.then_some(at_end));
        let settings = self.settings.iter();
        let settings = settings.map(|(name, value)| (format!("setting `{name}`"), value.clone()));
        facts.map(|(name, value)| (name.to_owned(), value)).chain(settings).collect()
    }
}

/// A location is a path or a URL that this build can open, and is kept in checkpoints as text.
pub(super) fn location_text(of: &str, location: &OsStr) -> Result<String, Error> {
    let wrong = |how: String| Err(Error::usage(format!("the {of} location {how}")));
    match location.to_str() {
        Some("") => wrong("is empty".to_owned()),
        Some(text) => match holdpoint_storage::open(text) {
            Ok(_) => Ok(text.to_owned()),
            Err(error) => wrong(format!("is wrong: {error}")),
        },
        None => wrong(format!("{location:?} is not UTF-8")),
    }
}
