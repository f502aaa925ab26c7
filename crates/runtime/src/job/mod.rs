//! A job as its user holds it: built, run, asked for things, and restarted.

mod attempt;
mod builder;
mod claims;
mod engine;
mod gauges;
mod handle;
mod metrics;
mod monitor;
mod restart;
mod status;
mod summary;
mod watch;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

pub(crate) use builder::Config;
pub use builder::JobBuilder;
pub(crate) use gauges::StepGauges;
pub use handle::JobHandle;
pub(crate) use monitor::Monitor;
pub use restart::RestartPolicy;
pub use status::{Incident, Phase, Status, StepStatus};
pub use summary::{Ending, Summary};

use self::claims::Claims;
use self::handle::Requests;
use crate::cluster::{Mesh, Stopped, mesh_error};
use crate::flow::{Graph, Outline};
use crate::signal::Signal;
use crate::worker::Reactor;
use crate::{Error, Flow};

/// A stream processing job with checkpoints. It resumes from the last one whenever it is run.
#[derive(Debug)]
pub struct Job {
    config: Arc<Config>,
    handle: JobHandle,
}

/// A job whose steps are known.
pub(crate) struct Prepared {
    pub(crate) config: Arc<Config>,
    pub(crate) outline: Outline,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) signal: Signal,
    requests: Arc<Requests>,
    claims: Arc<Claims>,
}

impl Job {
    /// Starts describing a job. Its checkpoints remember `name`, and refuse a job with another.
    pub fn builder(name: impl Into<String>) -> JobBuilder {
        JobBuilder::new(name.into())
    }

    pub(crate) fn new(config: Config) -> Self {
        let handle = JobHandle::new(Monitor::new(&config));
        Self { config: Arc::new(config), handle }
    }

    /// A way to watch, checkpoint and stop the job from other threads.
    pub fn handle(&self) -> JobHandle {
        self.handle.clone()
    }

    /// Runs the job until its input ends and its output is published, or until it is stopped.
    ///
    /// `build` adds the steps. It is called once to check them, and then on each worker at each
    /// start, so it must add the same steps every time and should leave I/O until they open.
    ///
    /// This blocks the calling thread. In an async program, call it from `spawn_blocking`.
    ///
    /// # Errors
    /// The failure that ended the job, once the [`RestartPolicy`] has given up. Nothing is lost:
    /// the next run resumes from the last checkpoint.
    pub fn run(self, build: impl Fn(&Flow) + Sync) -> Result<Summary, Error> {
        let _span = tracing::info_span!("job", name = self.config.name).entered();
        let started = Instant::now();
        let ending = outline(&build).and_then(|outline| self.prepare(outline)?.supervise(&build));
        self.handle.monitor.end(&ending);
        Ok(Summary::new(ending?, &self.handle.status(), started.elapsed()))
    }

    pub(crate) fn prepare(&self, outline: Outline) -> Result<Prepared, Error> {
        outline.check()?;
        let JobHandle { monitor, requests } = self.handle();
        monitor.set_steps(&outline, self.config.local_workers().len());
        let signal = requests.signal.clone();
        let (config, claims) = (Arc::clone(&self.config), Arc::new(Claims::new()));
        Ok(Prepared { config, outline, monitor, signal, requests, claims })
    }
}

/// Builds the steps once, in a tokio context as on a worker, and throws them away unopened.
fn outline(build: &dyn Fn(&Flow)) -> Result<Outline, Error> {
    let reactor = Reactor::new()?;
    let tokio = reactor.handle();
    let _context = tokio.enter();
    catch_unwind(AssertUnwindSafe(|| Graph::build(build).outline))
        .map_err(|panic| Error::panicked("building the job", &*panic))
}

impl Drop for Job {
    fn drop(&mut self) {
        self.handle.requests.close();
    }
}

impl Prepared {
    fn supervise(&self, build: &(dyn Fn(&Flow) + Sync)) -> Result<Ending, Error> {
        let mesh = self.config.processes.clone().map(|processes| {
            Mesh::open(processes.settings, self.facts(), self.signal.waker()).map_err(mesh_error)
        });
        let (mesh, mut failures) = (mesh.transpose()?, 0);
        loop {
            let (started, before) = (Instant::now(), self.monitor.status().checkpoints);
            match attempt::run(self, mesh.as_ref(), build) {
                Stopped::Ended(ending) => return Ok(ending),
                Stopped::PeerLost(cause) => self.monitor.restart(cause),
                Stopped::Failed(error) => {
                    // Time spent waiting for checkpoints that all fail is no sign of health.
                    let after = self.monitor.status().checkpoints;
                    let was_well =
                        after.committed > before.committed || after.failed == before.failed;
                    let well_for = was_well.then(|| started.elapsed());
                    let delay = self.config.restart.after_failure(&mut failures, well_for);
                    let Some(delay) = delay.filter(|_| !error.is_permanent()) else {
                        return Err(error.with_way_back());
                    };
                    self.monitor.restart(error.to_string());
                    match self.requests.pause(delay) {
                        Some(Ending::Canceled) => return Ok(Ending::Canceled),
                        // A stop promises a last checkpoint, and there was none.
                        Some(_) => return Err(error),
                        None => {}
                    }
                }
            }
        }
    }

    /// What must be the same in every process.
    fn facts(&self) -> BTreeMap<String, String> {
        let config = &self.config;
        let processes = config.processes.as_ref().map(|processes| &processes.settings);
        let steps = self.outline.steps.iter().map(|(name, kind)| format!("{kind} {name}"));
        let facts = [
            ("the holdpoint version", env!("CARGO_PKG_VERSION").to_owned()),
            ("the job's name", config.name.clone()),
            ("the list of hosts", processes.map(|all| all.hosts.join(",")).unwrap_or_default()),
            (
                "the peer timeout",
                processes.map(|all| format!("{:?}", all.timeout)).unwrap_or_default(),
            ),
            ("the number of workers", config.workers.to_string()),
            ("the list of steps", steps.collect::<Vec<_>>().join(", ")),
            ("the order of all operations", self.outline.shape.join(", ")),
        ];
        let settings = config.settings.iter();
        let settings = settings.map(|(name, value)| (format!("setting `{name}`"), value.clone()));
        facts.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(settings).collect()
    }
}
