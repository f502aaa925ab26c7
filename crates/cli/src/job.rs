//! The options that any job has, and running one in front of a person.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum};
use holdpoint::{
    Backend, CheckpointId, DiskOptions, Flow, Job, JobBuilder, Processes, RestartPolicy, StartMode,
    Summary, Timestamp,
};

use crate::duration;
use crate::progress::Progress;

/// How often the bar is drawn.
const TICK: Duration = Duration::from_millis(50);

#[derive(Debug, Args)]
#[command(next_help_heading = "Checkpoints and workers")]
pub(crate) struct JobOptions {
    /// Where checkpoints are kept; s3:// takes the usual AWS_* variables [default: DIR/.checkpoints]
    #[arg(long, value_name = "URL|PATH")]
    pub(crate) checkpoints: Option<String>,

    /// How often a checkpoint is taken, and so how often output appears
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration::parse_positive)]
    interval: Duration,

    /// How many checkpoints are kept
    #[arg(long, value_name = "N", default_value = "3")]
    retain: NonZeroUsize,

    /// Worker threads; it may change from run to run [default: the cores]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,

    /// Where the totals are held while the job runs
    #[arg(long, value_enum, default_value_t = State::Memory)]
    state: State,

    /// Where --state disk keeps its local files [default: DIR/.state]
    #[arg(long, value_name = "PATH", requires = "state")]
    state_dir: Option<PathBuf>,

    /// How much of the state of --state disk each worker holds in memory [default: 256 MiB]
    #[arg(long, value_name = "N", requires = "state")]
    state_cache_bytes: Option<NonZeroUsize>,

    /// On the first start only, begin from a savepoint or another job's checkpoint
    #[arg(long, value_name = "URL")]
    from: Option<String>,

    /// Take over the files of --from, and delete them once they are unused
    #[arg(long, requires = "from")]
    claim: bool,

    /// Resume from this older checkpoint; output of the newer ones appears again
    #[arg(long, value_name = "ID")]
    step_back_to: Option<u64>,

    /// Drop saved state that no step of this job takes
    #[arg(long)]
    allow_dropped_state: bool,

    /// Lower every saved watermark to this RFC 3339 time, once, after a row dated far ahead
    #[arg(long, value_name = "WHEN")]
    reset_watermarks: Option<jiff::Timestamp>,

    /// Resuming from this checkpoint, move output that cannot be published to --set-aside-dir
    #[arg(long, value_name = "ID", requires = "set_aside_dir")]
    set_aside: Option<u64>,

    /// The folder that keeps the output that is set aside
    #[arg(long, value_name = "PATH", requires = "set_aside")]
    set_aside_dir: Option<PathBuf>,

    /// At the end of input, stop and do not finish, so that a live job can carry on from here
    #[arg(long)]
    keep_windows_open: bool,

    /// How long a stop may take before it is given up, which loses nothing
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = duration::parse_positive)]
    stop_timeout: Duration,

    /// How many checkpoints in a row may fail before the job does
    #[arg(long, value_name = "N", default_value_t = 3)]
    tolerated_failures: u32,

    /// How many times in a row to start again after a failure that may pass
    #[arg(long, value_name = "N", default_value_t = 0)]
    restarts: u32,

    /// The wait before a restart
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration::parse)]
    restart_delay: Duration,

    /// Double the wait with each restart, up to this
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    max_restart_delay: Option<Duration>,

    /// Every process of the job, in the same order for all; the secret is HOLDPOINT_SECRET
    #[arg(long, value_name = "A:P,B:P", value_delimiter = ',', requires = "process")]
    hosts: Vec<String>,

    /// Which of --hosts this process is, from 0
    #[arg(long, value_name = "I", requires = "hosts")]
    process: Option<usize>,

    /// Listen here and not at this process's entry in --hosts, as behind a port mapping
    #[arg(long, value_name = "HOST:PORT", requires = "hosts")]
    listen: Option<String>,

    /// How long another process may be silent before it counts as lost
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration::parse)]
    #[arg(requires = "hosts")]
    peer_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum State {
    Memory,
    Disk,
}

impl JobOptions {
    pub(crate) fn has_disk_state(&self) -> bool {
        self.state == State::Disk
    }

    /// The folders that the user named for the job's own files.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.checkpoints
            .iter()
            .map(Path::new)
            .chain(self.state_dir.as_deref())
            .chain(self.set_aside_dir.as_deref())
    }

    /// Whether state is on disk, and the user has not said where.
    pub(crate) fn needs_state_dir(&self) -> bool {
        self.state == State::Disk && self.state_dir.is_none()
    }

    /// `state_dir` is used unless the user has named one.
    pub(crate) fn builder(&self, name: &str, checkpoints: &str, state_dir: &Path) -> JobBuilder {
        let longest = self.max_restart_delay.unwrap_or(self.restart_delay);
        let mut builder = Job::builder(name)
            .checkpoints(checkpoints)
            .interval(self.interval)
            .retain(self.retain.get())
            .tolerated_failures(self.tolerated_failures)
            .allow_dropped_state(self.allow_dropped_state)
            .keep_windows_open(self.keep_windows_open)
            .stop_timeout(self.stop_timeout)
            .restart(RestartPolicy::exponential_backoff(
                self.restart_delay,
                longest,
                self.restarts,
            ));
        if let Some(workers) = self.workers {
            builder = builder.workers(workers.get());
        }
        if self.has_disk_state() {
            let folder = self.state_dir.as_deref().unwrap_or(state_dir);
            let cache_bytes = self.state_cache_bytes.map(NonZeroUsize::get);
            let disk =
                cache_bytes.into_iter().fold(DiskOptions::new(folder), DiskOptions::cache_bytes);
            builder = builder.state(Backend::Disk(disk));
        }
        if let Some(from) = &self.from {
            builder = builder
                .start_from(from, if self.claim { StartMode::Claim } else { StartMode::Copy });
        }
        if let Some(checkpoint) = self.step_back_to {
            builder = builder.step_back_to(CheckpointId::new(checkpoint));
        }
        if let Some(time) = self.reset_watermarks {
            builder = builder.reset_watermarks(Timestamp::from_millis(time.as_millisecond()));
        }
        if let Some((checkpoint, folder)) = self.set_aside.zip(self.set_aside_dir.as_ref()) {
            builder = builder.set_aside(CheckpointId::new(checkpoint), folder);
        }
        if let Some(index) = self.process {
            let secret = std::env::var("HOLDPOINT_SECRET").unwrap_or_default();
            let processes = Processes::new(&self.hosts, index).secret(secret);
            let processes = self.listen.iter().fold(processes, Processes::listen_on);
            builder = builder.processes(processes.peer_timeout(self.peer_timeout));
        }
        builder
    }
}

/// Runs `job` with a progress bar, until it ends.
pub(crate) fn run(job: Job, build: impl Fn(&Flow) + Sync) -> anyhow::Result<Summary> {
    let handle = job.handle();
    let (running, ended) = mpsc::channel::<()>();
    let watch = move || {
        let progress = Progress::new();
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if progress.is_shown() {
                progress.show(&handle.status());
            }
        }
    };
    let watcher = std::thread::Builder::new().spawn(watch).context("cannot start a thread")?;
    let outcome = job.run(build);
    drop(running);
    watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(outcome?)
}
