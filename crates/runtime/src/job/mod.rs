//! A job as its user holds it: built, run, asked for things, and restarted.

mod builder;
mod config;
mod handle;
mod host;
mod links;
mod metrics;
mod monitor;
mod processes;
mod program;
mod status;
mod summary;
mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

pub use builder::JobBuilder;
pub use handle::JobHandle;
use holdpoint_mesh::Mesh;
use holdpoint_streams::Flow;
use holdpoint_supervisor::{Ending, supervise};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Classify, Outline};
pub use processes::Processes;
pub use status::{Incident, Status};
pub use summary::Summary;

use self::config::Config;
use self::host::{Build, ThisProcess};
use self::links::Links;
use self::monitor::Monitor;
use self::processes::mesh_error;
use crate::reactor::Reactor;

/// A stream processing job with checkpoints. It resumes from the last one whenever it is run.
#[derive(Debug)]
pub struct Job {
    config: Config,
    handle: JobHandle,
}

impl Job {
    /// Starts describing a job. Its checkpoints remember `name`, and refuse a job with another.
    pub fn builder(name: impl Into<String>) -> JobBuilder {
        JobBuilder::new(name.into())
    }

    fn new(config: Config) -> Self {
        let handle = JobHandle::new(Monitor::new(&config));
        Self { config, handle }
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
    /// The failure that ended the job, once the [`RestartPolicy`](crate::RestartPolicy) has given up. Nothing is lost:
    /// the next run resumes from the last checkpoint.
    pub fn run(self, build: impl Fn(&Flow) + Sync) -> Result<Summary, Error> {
        let _span = tracing::info_span!("job", name = self.config.steps.job).entered();
        let started = Instant::now();
        let ending = outline(&build).and_then(|outline| self.supervise(&outline, &build));
        self.handle.monitor.end(&ending);
        Ok(Summary::new(ending?, &self.handle.status(), started.elapsed()))
    }

    /// On a thread of its own, because the caller's may belong to an async runtime.
    fn supervise(&self, outline: &Outline, build: Build<'_>) -> Result<Ending, Error> {
        outline.check()?;
        let (config, JobHandle { monitor, requests }) = (&self.config, &self.handle);
        let job = config.assignment(outline.clone());
        monitor.watch(Arc::clone(&job.gauges));
        let open = |it: Processes| Mesh::open(it.settings, config.facts(outline), requests.waker());
        let mesh = config.processes.clone().map(open).transpose().map_err(mesh_error)?;
        let span = tracing::Span::current();
        thread::scope(|scope| {
            let supervisor =
                thread::Builder::new().name("holdpoint".into()).spawn_scoped(scope, move || {
                    let (_span, links) = (span.enter(), Links::new(mesh));
                    let mut process =
                        ThisProcess { config, outline, monitor, build, scope, links, run: None };
                    pollster::block_on(supervise(
                        &mut process,
                        job,
                        config.supervisor_settings(),
                        requests,
                    ))
                });
            let ended = supervisor.map_err(|cause| Error::system("start a thread", &cause))?.join();
            ended.map_err(|panic| Error::panicked("the supervisor", &*panic))?
        })
    }
}

/// Builds the steps once, in a tokio context as on a worker, and throws them away unopened.
fn outline(build: &dyn Fn(&Flow)) -> Result<Outline, Error> {
    let reactor = Reactor::new()?;
    let tokio = reactor.handle();
    let _context = tokio.enter();
    catch_unwind(AssertUnwindSafe(|| holdpoint_streams::build(build).outline))
        .map_err(|panic| Error::panicked("building the job", &*panic))
}

impl Drop for Job {
    fn drop(&mut self) {
        self.handle.requests.close();
    }
}
