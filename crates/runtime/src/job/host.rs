//! A real process, as a supervisor sees it: threads, sockets and a monitor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Scope, ScopedJoinHandle, Thread};

use holdpoint_driver::{Host, Options};
use holdpoint_exchange::{Connector, Network};
use holdpoint_storage::Storage;
use holdpoint_streams::Flow;
use holdpoint_supervisor::{Message, News, Opener, Process};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Classify, EndpointChannels, Executor, Outline, Run, Worker};

use super::config::Config;
use super::links::Links;
use super::monitor::Monitor;
use super::threads::Threads;

/// Users' types may recurse when they are encoded, and their closures hold what they like.
const WORKER_STACK_BYTES: usize = 8 << 20;

/// Adds the job's steps to a worker's flow.
pub(super) type Build<'a> = &'a (dyn Fn(&Flow) + Sync);

pub(super) struct ThisProcess<'scope, 'env> {
    pub(super) config: &'env Config,
    pub(super) outline: &'env Outline,
    pub(super) monitor: &'env Monitor,
    pub(super) build: Build<'env>,
    pub(super) scope: &'scope Scope<'scope, 'env>,
    pub(super) links: Links,
    pub(super) run: Option<RunThreads<'scope>>,
}

/// The threads of one run.
pub(super) struct RunThreads<'scope> {
    background: Arc<Threads>,
    workers: Vec<ScopedJoinHandle<'scope, ()>>,
    network: Network,
}

impl Process for ThisProcess<'_, '_> {
    fn storage(&mut self) -> Result<Arc<dyn Storage>, Error> {
        self.config.location.as_ref().expect("checked when the job was built").open()
    }

    fn begin_run(&mut self) -> Result<Arc<dyn Executor>, Error> {
        let background = Threads::start(self.config.workers);
        let background =
            Arc::new(background.map_err(|cause| Error::system("start I/O threads", &cause))?);
        let (workers, network) = Default::default();
        self.run = Some(RunThreads { background: Arc::clone(&background), workers, network });
        Ok(background)
    }

    fn opener(&self) -> Opener {
        Arc::new(holdpoint_storage::open)
    }

    fn driver_options(&self, storage: Arc<dyn Storage>, host: Host) -> Options {
        self.config.driver_options(self.outline, storage, host)
    }

    fn start_workers(&mut self, run: &Arc<Run>) -> Result<(), Error> {
        let threads = self.run.as_mut().expect("workers start in a run that has begun");
        let (config, build, wires) = (self.config, self.build, self.links.wires());
        let connectors;
        (connectors, threads.network) =
            holdpoint_exchange::connect(config.workers, config.process(), wires)
                .map_err(|cause| Error::system("start the network threads", &cause))?;
        for (index, connector) in run.job.local.clone().zip(connectors) {
            let (run, background) = (Arc::clone(run), Arc::clone(&threads.background));
            let span = tracing::info_span!("worker", index);
            let thread = thread::Builder::new().name(format!("holdpoint-{index}"));
            let spawned =
                thread.stack_size(WORKER_STACK_BYTES).spawn_scoped(self.scope, move || {
                    let _context = (background.enter(), span.enter());
                    caught(|| work(&run, connector, build)).unwrap_or_else(|error| run.fail(error));
                });
            threads.workers.push(spawned.map_err(|cause| Error::system("start a worker", &cause))?);
        }
        Ok(())
    }

    async fn end_run(&mut self) {
        let mut run = self.run.take();
        // A worker's panic has failed the run already.
        run.iter_mut().flat_map(|run| run.workers.drain(..)).for_each(|worker| _ = worker.join());
        self.links.close();
        if let Some(RunThreads { background, network, .. }) = run {
            drop(network);
            background.shut_down();
        }
    }

    fn next_link(&mut self, missing: &[usize]) -> Result<Option<usize>, Error> {
        self.links.next(missing)
    }

    fn receive(&mut self) -> Option<(usize, Result<Message, String>)> {
        loop {
            match self.links.receive()? {
                (peer, Ok(Message::Share(share))) => self.monitor.hear(peer, *share),
                heard => return Some(heard),
            }
        }
    }

    fn send(&mut self, peer: usize, message: &Message) {
        self.links.send(peer, message);
    }

    fn observe(&mut self, news: News<'_>) {
        self.monitor.observe(news);
        if let Some(share) = self.monitor.share_if_due() {
            self.links.send_to_all(&Message::Share(Box::new(share)));
        }
    }
}

/// One worker's whole life. Its channels outlive any panic, since unwinding would poison them.
fn work(run: &Arc<Run>, connector: Connector, build: Build<'_>) -> Result<(), Error> {
    let endpoint = connector.connect().sharing_a_core_among(run.job.options.workers_per_core);
    let channels = Box::new(EndpointChannels::new(endpoint));
    let graph = caught(|| Ok(holdpoint_streams::build(build)))?;
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut worker = Worker::open(Arc::clone(run), graph, channels, waker)?;
    // Before the worker is dropped, which may take a while and fail the others first.
    caught(|| worker.run()).inspect_err(|error| run.fail(error.clone()))
}

fn caught<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| Error::panicked("a worker", &*panic))?
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
