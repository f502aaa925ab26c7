//! A job as its user holds it: built, run, asked for things, and restarted.

mod builder;
mod config;
mod handle;
mod host;
mod links;
mod lookup;
mod metrics;
mod monitor;
mod outside;
mod overdue;
mod processes;
mod program;
mod shares;
mod signals;
mod status;
mod summary;
mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

pub use builder::JobBuilder;
use futures::channel::oneshot;
pub use handle::JobHandle;
use holdpoint_mesh::Mesh;
use holdpoint_streams::Flow;
use holdpoint_supervisor::{Ending, supervise};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Classify, Outline};
pub use lookup::Lookup;
use parking_lot::Mutex;
pub use processes::Processes;
pub use signals::Interruption;
pub use status::{Incident, ProcessStatus, Status};
pub use summary::Summary;

use self::config::Config;
use self::host::{Build, ThisProcess};
use self::links::Links;
use self::outside::Listener;
use self::processes::mesh_error;
use crate::channel::{self, ChannelSender, ChannelSource, Close};
use crate::reactor::Reactor;

/// A stream processing job with checkpoints. It resumes from the last one whenever it is run.
#[derive(Debug)]
pub struct Job {
    config: Config,
    handle: JobHandle,
    ended: Option<oneshot::Sender<Result<Ending, Error>>>,
    channels: Mutex<Vec<Arc<dyn Close>>>,
}

impl Job {
    /// Starts describing a job. Its checkpoints remember `name`, and refuse a job with another.
    pub fn builder(name: impl Into<String>) -> JobBuilder {
        JobBuilder::new(name.into())
    }

    fn new(config: Config) -> Self {
        let (ended, result) = oneshot::channel();
        let handle = JobHandle::new(&config, result);
        Self { config, handle, ended: Some(ended), channels: Mutex::default() }
    }

    /// A way to watch, checkpoint and stop the job from other threads.
    pub fn handle(&self) -> JobHandle {
        self.handle.clone()
    }

    /// A source that this program sends records to, and the way to send them.
    ///
    /// The channel holds each record until a checkpoint has made it durable, and at most `capacity`
    /// of them, which is at least 1. Senders wait for room. A record counts exactly once through
    /// the job's own restarts. A crash of this process loses those whose
    /// [`Receipt`](crate::Receipt) has not resolved, or some of them.
    ///
    /// In a job of several processes, each has a channel of its own under the same step's name.
    pub fn channel<T: Clone + Send + 'static>(
        &self,
        capacity: usize,
    ) -> (ChannelSender<T>, ChannelSource<T>) {
        let (sender, source, channel) = channel::channel(capacity);
        self.channels.lock().push(channel);
        (sender, source)
    }

    /// Runs the job until its input ends and its output is published, or until it is stopped.
    ///
    /// `build` adds the steps. It is called once to check them, and then on each worker at each
    /// start, so it must add the same steps every time and should leave I/O until they open.
    ///
    /// This blocks the calling thread. An async program calls [`run_async`](Self::run_async).
    ///
    /// # Errors
    /// The failure that ended the job, once the [`RestartPolicy`](crate::RestartPolicy) has given up. Nothing is lost:
    /// the next run resumes from the last checkpoint.
    pub fn run(mut self, build: impl Fn(&Flow) + Sync) -> Result<Summary, Error> {
        let _span = tracing::info_span!("job", name = self.config.steps.job).entered();
        let started = Instant::now();
        let mut listener = None;
        let ending = outline(&build).and_then(|outline| {
            listener = self.listen()?;
            self.supervise(&outline, &build)
        });
        self.handle.monitor.end(&ending);
        self.close();
        self.ended.take().into_iter().for_each(|ended| _ = ended.send(ending.clone()));
        listener.into_iter().for_each(Listener::finish);
        Ok(Summary::new(ending?, &self.handle.status(), started.elapsed()))
    }

    /// As [`run`](Self::run), as a future for any executor. The job starts when that is first
    /// polled, on threads of its own.
    ///
    /// Dropping the future [cancels](JobHandle::cancel) the job, and does not wait for it. For a
    /// last checkpoint, call [`stop`](JobHandle::stop) and go on awaiting.
    ///
    /// # Errors
    /// As for `run`.
    pub async fn run_async(
        self,
        build: impl Fn(&Flow) + Send + Sync + 'static,
    ) -> Result<Summary, Error> {
        struct CancelOnDrop(JobHandle);
        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel();
            }
        }
        let (_running, span) = (CancelOnDrop(self.handle()), tracing::Span::current());
        let ((done, result), thread) = (oneshot::channel(), thread::Builder::new());
        let run = move || span.in_scope(|| catch_unwind(AssertUnwindSafe(|| self.run(build))));
        let spawned = thread.name("holdpoint-run".into()).spawn(move || _ = done.send(run()));
        spawned.map_err(|cause| Error::system("start a thread", &cause))?;
        let result = result.await.expect("the thread answers, even after a panic");
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn listen(&self) -> Result<Option<Listener>, Error> {
        let listens = self.config.remote_requests && self.config.process() == 0;
        let location = self.config.location.clone().filter(|_| listens);
        location.map(|location| Listener::start(location, self.handle())).transpose()
    }

    /// Fails all that still waits for the job.
    fn close(&self) {
        self.handle.requests.close();
        self.handle.lookups.close();
        self.channels.lock().drain(..).for_each(|channel| channel.close());
    }

    /// On a thread of its own, because the caller's may belong to an async runtime.
    fn supervise(&self, outline: &Outline, build: Build<'_>) -> Result<Ending, Error> {
        outline.check()?;
        let (config, JobHandle { monitor, requests, .. }) = (&self.config, &self.handle);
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
        self.close();
    }
}
