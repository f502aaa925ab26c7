//! One run of a job, from recovery to the moment that it ends, fails or loses a peer.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use futures::channel::mpsc::unbounded;
use holdpoint_core::Epoch;
use holdpoint_driver::{Driver, Host, Options, Plan, Recovery};
use holdpoint_storage::{Mounted, Storage};
use pollster::block_on;

use super::builder::Location;
use super::{Prepared, engine};
use crate::cluster::{Mesh, Peers, Stopped, mesh_error};
use crate::flow::Graph;
use crate::worker::{Executor, Run, Threads, Worker};
use crate::{Ending, Error, ErrorKind, Flow, Phase};

/// How often the supervisor looks round when nothing wakes it.
pub(super) const TICK: Duration = Duration::from_secs(1);

/// Users' types may recurse when they are encoded, and their closures hold what they like.
const WORKER_STACK_BYTES: usize = 8 << 20;

type Build<'a> = &'a (dyn Fn(&Flow) + Sync);

pub(super) fn run(job: &Prepared, mesh: Option<&Mesh>, build: Build<'_>) -> Stopped {
    // A thread of its own, because the caller's may belong to an async runtime that forbids blocking.
    let span = tracing::Span::current();
    thread::scope(|scope| {
        let supervisor =
            thread::Builder::new().name("holdpoint".into()).spawn_scoped(scope, || {
                let _span = span.enter();
                let threads = Threads::start(job.config.workers);
                let threads =
                    Arc::new(threads.map_err(|cause| Error::system("start I/O threads", &cause))?);
                let stopped =
                    Attempt::new(job, &threads).and_then(|attempt| attempt.run(mesh, build));
                threads.shut_down();
                stopped
            });
        match supervisor.map(|supervisor| supervisor.join()) {
            Ok(Ok(Ok(stopped) | Err(stopped))) => stopped,
            Ok(Err(panic)) => Error::panicked("the supervisor", &*panic).into(),
            Err(cause) => Error::system("start a thread", &cause).into(),
        }
    })
}

pub(super) struct Attempt<'a> {
    pub(super) job: &'a Prepared,
    pub(super) threads: &'a Arc<Threads>,
    storage: Arc<dyn Storage>,
    options: Options,
}

impl<'a> Attempt<'a> {
    fn new(job: &'a Prepared, threads: &'a Arc<Threads>) -> Result<Self, Stopped> {
        let config = &*job.config;
        let storage = match config.location.as_ref().expect("checked when the job was built") {
            Location::Named(name) => holdpoint_storage::open(&name.to_string_lossy())
                .map_err(|error| Error::storage(&error))?,
            Location::Opened(storage) => Arc::clone(storage),
        };
        let at_least_one = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        let policy = config.policy.clone().interval(config.interval).timeout(config.timeout);
        let (spawner, claims) = (Arc::clone(threads), Arc::clone(&job.claims));
        let host = Host::new(move |task| spawner.spawn(task)).nonce(move || claims.draw_nonce());
        let mut options =
            Options::new(&config.name, Arc::clone(&storage), config.total_workers(), host)
                .policy(policy.max_concurrent(at_least_one(config.concurrent)))
                .max_retained(at_least_one(config.retain))
                .settings(config.settings.clone())
                .allow_dropped_state(config.allow_dropped_state);
        for (name, kind) in &job.outline.steps {
            options = options.step(name, kind.name());
        }
        if let Some((location, mode)) = &config.start_from {
            options = options.start_from(location.to_string_lossy(), *mode);
        }
        if let Some(checkpoint) = config.step_back_to {
            options = options.step_back_to(checkpoint);
        }
        Ok(Self { job, threads, storage, options })
    }

    fn run(&self, mesh: Option<&Mesh>, build: Build<'_>) -> Result<Stopped, Stopped> {
        let _context = self.threads.enter();
        if self.job.config.process() > 0 {
            self.job.requests.close();
        }
        let links = mesh.map(|mesh| self.gather(mesh)).transpose()?.unwrap_or_default();
        let mut peers = Peers::new(links, self.job.config.process(), self.job.signal.clone());
        self.job.monitor.set_phase(Phase::Starting);
        let (mut driver, mut network) = (None, None);
        let plan = peers.agree(|| self.recover(&mut driver), || self.interrupted());
        let (Ok(stopped) | Err(stopped)) = plan.and_then(|plan| {
            if !peers.is_leader() {
                self.check_location_is_shared(plan.epoch)?;
            }
            self.job.monitor.start(&plan);
            let storage = self.view(plan.claimed.as_deref())?;
            let (inputs, received) = unbounded();
            let run = Run::new(self.job, plan, storage, self.threads.clone(), inputs.clone());
            let connects;
            (connects, network) = engine::start(&self.job.config, peers.engine_streams())?;
            Ok(thread::scope(|scope| {
                self.start_workers(scope, &run, connects, build);
                let driver = driver.take().map(|driver| (driver, received));
                let stopped = self.watch(scope, &run, &peers, driver, &inputs);
                run.halt();
                stopped
            }))
        });
        peers.leave(&stopped);
        drop(network);
        Ok(stopped)
    }

    /// Waits for the other processes. They may never come if they saw the job finish.
    fn gather(&self, mesh: &Mesh) -> Result<Vec<crate::cluster::Link>, Stopped> {
        let mut looked: Option<Instant> = None;
        let (config, mut links) = (&self.job.config, BTreeMap::new());
        let count = config.processes.as_ref().map_or(1, |processes| processes.settings.hosts.len());
        loop {
            while let Some(link) = mesh.take_link().map_err(mesh_error)? {
                links.insert(link.peer(), link);
            }
            links.retain(|_, link| !link.is_lost());
            let peers = (0..count).filter(|&peer| peer != config.process());
            let missing: Vec<_> = peers.filter(|peer| !links.contains_key(peer)).collect();
            mesh.dial(&missing);
            if missing.is_empty() {
                mesh.met();
                return Ok(links.into_values().collect());
            }
            self.job.monitor.set_phase(Phase::WaitingForPeers(missing));
            self.interrupted()?;
            if looked.is_none_or(|looked| looked.elapsed() >= TICK) {
                match block_on(holdpoint_driver::has_finished(&self.options)) {
                    Ok(Some(_)) => return Err(Stopped::Ended(Ending::AlreadyFinished)),
                    Err(error) if !error.is_retriable() => return Err(Error::driver(&error).into()),
                    Ok(None) | Err(_) => looked = Some(Instant::now()),
                }
            }
            self.job.signal.wait(TICK);
        }
    }

    /// Before workers run there is nothing to save, so a stop is a cancel.
    fn interrupted(&self) -> Result<(), Stopped> {
        self.job.requests.ending().map_or(Ok(()), |_| Err(Stopped::Ended(Ending::Canceled)))
    }

    fn recover(&self, driver: &mut Option<Box<Driver>>) -> Result<Plan, Stopped> {
        // A restart claims a new epoch, which would replace a run that has taken over meanwhile.
        let is_replaced = block_on(self.job.claims.is_replaced(&*self.storage));
        if is_replaced.map_err(|error| Error::driver(&error))? {
            let message = "this run was replaced by a newer one on the same checkpoints";
            return Err(Error::new(ErrorKind::Replaced, message).into());
        }
        match block_on(holdpoint_driver::recover(self.options.clone())) {
            Ok(Recovery::Ready(plan, recovered)) => {
                self.job.claims.hold(plan.epoch);
                *driver = Some(recovered);
                Ok(plan)
            }
            Ok(Recovery::AlreadyFinished(_)) => Err(Stopped::Ended(Ending::AlreadyFinished)),
            Err(error) => Err(Error::driver(&error).into()),
        }
    }

    /// State that went to a folder of this machine's own would be missed only when it was needed.
    fn check_location_is_shared(&self, epoch: Epoch) -> Result<(), Error> {
        let latest = block_on(holdpoint_driver::latest_epoch(&*self.storage));
        if latest.map_err(|error| Error::driver(&error))? >= Some(epoch) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{} is not where process 0 keeps the checkpoints; all processes must share one location",
            self.storage.location()
        )))
    }

    /// The job's storage, with the snapshot that it has claimed showing in it.
    fn view(&self, claimed: Option<&str>) -> Result<Arc<dyn Storage>, Error> {
        let own = Arc::clone(&self.storage);
        let Some(claimed) = claimed else { return Ok(own) };
        let claimed = holdpoint_storage::open(claimed).map_err(|error| Error::storage(&error))?;
        Ok(Arc::new(Mounted::new(own, claimed)))
    }

    fn start_workers<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        run: &Arc<Run>,
        connects: Vec<engine::Connect>,
        build: Build<'s>,
    ) {
        for (index, connect) in run.local.clone().zip(connects) {
            let (own, span) = (Arc::clone(run), tracing::info_span!("worker", index));
            let thread = thread::Builder::new().name(format!("holdpoint-{index}"));
            let spawned = thread.stack_size(WORKER_STACK_BYTES).spawn_scoped(scope, move || {
                let _context = (self.threads.enter(), span.enter());
                let panicked = |panic: Box<_>| own.fail(Error::panicked("a worker", &*panic));
                let worked = catch_unwind(AssertUnwindSafe(|| {
                    let mut worker = Worker::new(Arc::clone(&own), connect());
                    // The worker outlives a panic, since timely poisons queues that unwinding drops.
                    match catch_unwind(AssertUnwindSafe(|| worker.run(Graph::build(build)))) {
                        Ok(result) => result.unwrap_or_else(|error| own.fail(error)),
                        Err(panic) => panicked(panic),
                    }
                }));
                worked.unwrap_or_else(panicked);
            });
            if let Err(cause) = spawned {
                return run.fail(Error::system("start a worker", &cause));
            }
        }
    }
}
