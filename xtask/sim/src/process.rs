//! One process of the job, as its real supervisor sees it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::join_all;
use holdpoint_coordinator::{AbortCause, CheckpointStats, CheckpointStatus, Policy};
use holdpoint_core::{Clock, Epoch};
use holdpoint_driver::{Host, Options, Plan};
use holdpoint_keyed_state::{Backend, DiskOptions, Sizes};
use holdpoint_storage::Storage;
use holdpoint_supervisor::{
    Ending, Message, News, Opener, Process, Requests, RestartPolicy, Settings, supervise,
};
use holdpoint_worker::api::Error;
use holdpoint_worker::{Assignment, Executor, Run, StepOptions};

use crate::executor::{Background, spawn};
use crate::job;
use crate::machine::{Launch, Machine};
use crate::network::{Links, Network};
use crate::workers::Workers;

const JOB: &str = "sim";

/// What joins the processes of one launch.
#[derive(Clone, Default)]
pub(crate) struct Cluster {
    network: Network,
    runs: Rc<RefCell<BTreeMap<Epoch, Rc<Workers>>>>,
}

struct Simulated {
    machine: Machine,
    index: usize,
    job: Arc<Assignment>,
    cluster: Cluster,
    links: Links,
    background: Option<Arc<Background>>,
    /// Each is closed when its worker has ended.
    workers: Vec<oneshot::Receiver<()>>,
}

/// The whole life of the process with this `index` in its launch.
pub(crate) async fn run(
    machine: Machine,
    index: usize,
    cluster: Cluster,
    requests: Rc<Requests>,
) -> Result<Ending, Error> {
    let (world, Launch { processes, workers, restarts, .. }) =
        (machine.world.clone(), &*machine.launch);
    let dice = &world.dice;
    let settings = Settings {
        process: index,
        processes: *processes,
        restart: RestartPolicy::fixed_delay(dice.millis(1..200), u32::from(*restarts) * u32::MAX),
        stop_timeout: dice.millis(1000..4000),
        storage_timeout: dice.millis(700..2000),
        first_nonce: dice.number(..),
    };
    // With tiny sizes, these few keys are evicted, merged and restored lazily as millions are.
    let sizes = if dice.chance(0.8) { Sizes::TINY } else { Sizes::REAL };
    let host =
        holdpoint_keyed_state::Host { spawn: None, program: Some(dice.chance(0.1).into()), sizes };
    let disk = DiskOptions::new(std::env::temp_dir()).cache_bytes(dice.number(..20_000) as usize);
    let backend = if dice.chance(0.4) { Backend::Disk(disk) } else { Backend::Memory };
    let job = Assignment::new(
        holdpoint_streams::build(|flow| job::steps(flow, &machine)).outline,
        StepOptions { job: JOB.to_owned(), backend, host, ..StepOptions::default() },
        NonZeroU32::new((processes * workers) as u32).expect("there is a worker"),
        index * workers..(index + 1) * workers,
        Arc::new(world.clock.clone()),
    );
    let links = cluster.network.join(world.clone(), index, machine.index, requests.waker());
    let (background, workers) = Default::default();
    let mut process =
        Simulated { machine, index, job: job.clone(), cluster, links, background, workers };
    supervise(&mut process, job, settings, &requests).await
}

impl Simulated {
    fn starting(&self, plan: &Plan) {
        let (machine, workers) = (&self.machine, self.job.workers.get());
        let from = plan.restored.as_ref().map(|checkpoint| checkpoint.id);
        machine.note(format_args!("has epoch {} and {workers} workers, from {from:?}", plan.epoch));
        machine.condition.lock().has_run = true;
        if self.index == 0 && plan.restored.as_ref().is_some_and(|it| it.workers != workers) {
            machine.world.count("rescales");
        }
        let evidence = &mut *machine.world.evidence.lock();
        if evidence.epoch < Some(plan.epoch) {
            evidence.epoch = Some(plan.epoch);
            evidence.may_leave_staged = machine.launch.is_unmounted;
        }
        if self.index == 0 && evidence.checkpoints_lead_to.is_some() && from.is_none() {
            let violation = "a run starts from nothing where its checkpoints were moved away";
            evidence.violation = evidence.announced.map(|_| violation.to_owned());
        }
    }

    fn checkpoint(&self, stats: &CheckpointStats) {
        let (machine, world) = (&self.machine, &self.machine.world);
        match &stats.status {
            CheckpointStatus::Committed => {
                machine.condition.lock().last_committed = Some(stats.id);
                world.count(match machine.launch.processes {
                    1 => "checkpoints committed by one process",
                    _ => "checkpoints committed by several processes",
                });
            }
            CheckpointStatus::Aborted(AbortCause::Overtaken(_)) => {
                world.count("checkpoints overtaken");
            }
            CheckpointStatus::Aborted(AbortCause::Commit(cause))
                if cause.contains("is refused") =>
            {
                world.violate(format!("the store and the workers disagree: {cause}"));
            }
            CheckpointStatus::Aborted(cause) => {
                machine.note(format_args!("{} is aborted: {cause}", stats.id));
                world.count("checkpoints aborted");
            }
            _ => {}
        }
    }
}

impl Process for Simulated {
    fn storage(&mut self) -> Result<Arc<dyn Storage>, Error> {
        Ok(Arc::new(self.machine.storage()))
    }

    fn begin_run(&mut self) -> Result<Arc<dyn Executor>, Error> {
        Ok(self.background.insert(Arc::new(Background::new(self.machine.index))).clone())
    }

    fn opener(&self) -> Opener {
        let machine = self.machine.clone();
        Arc::new(move |location| Ok(Arc::new(machine.folder(location))))
    }

    /// Each run draws its own.
    fn driver_options(&self, storage: Arc<dyn Storage>, host: Host) -> Options {
        let dice = &self.machine.world.dice;
        let count = |highest| NonZeroUsize::MIN.saturating_add(dice.number(..highest) as usize);
        let policy = Policy::default()
            .interval(dice.chance(0.95).then(|| dice.millis(5..80)))
            .min_pause(if dice.chance(0.2) { dice.millis(..40) } else { dice.millis(..1) })
            .timeout(dice.millis(250..600))
            .max_concurrent(count(3))
            .tolerated_failures(dice.number(..8) as u32);
        let options = Options::new(JOB, storage, self.job.workers, host).policy(policy);
        let options = options.max_retained(count(3)).max_cleaner_backlog(count(30));
        let steps = self.job.outline.steps.iter();
        steps.fold(options, |options, (name, kind)| options.step(name, kind.to_string()))
    }

    fn start_workers(&mut self, run: &Arc<Run>) -> Result<(), Error> {
        let new = || Rc::new(Workers::new(run.job.workers.get() as usize));
        let all = self.cluster.runs.borrow_mut().entry(run.plan.epoch).or_insert_with(new).clone();
        for index in run.job.local.clone() {
            let (work, run) =
                (all.clone().work(index, self.machine.clone(), run.clone()), run.clone());
            let (ending, ended) = oneshot::channel();
            self.workers.push(ended);
            spawn(self.machine.index, async move {
                work.await.unwrap_or_else(|error| run.fail(error));
                drop(ending);
            });
        }
        Ok(())
    }

    async fn end_run(&mut self) {
        join_all(self.workers.drain(..)).await;
        self.links.close();
        let world = &self.machine.world;
        let grace = if world.dice.chance(0.5) { world.dice.millis(..30) } else { Duration::ZERO };
        world.clock.sleep(grace).await;
        self.background.take().inspect(|background| background.shut_down());
    }

    fn next_link(&mut self, missing: &[usize]) -> Result<Option<usize>, Error> {
        Ok(self.links.next(missing))
    }

    fn receive(&mut self) -> Option<(usize, Result<Message, String>)> {
        self.links.receive()
    }

    fn send(&mut self, peer: usize, message: &Message) {
        self.links.send(peer, message);
    }

    fn observe(&mut self, news: News<'_>) {
        let world = &self.machine.world;
        match news {
            News::Starting(plan) => self.starting(plan),
            News::Checkpoint(stats) if self.index == 0 => self.checkpoint(&stats),
            News::Restarting(cause) if cause.contains("panicked") => world.violate(cause),
            News::Restarting(cause) => {
                self.machine.note(format_args!("restarts: {cause}"));
                world.count("restarts within a process");
            }
            _ => {}
        }
    }
}
