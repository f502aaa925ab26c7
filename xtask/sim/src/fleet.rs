//! Starts and restarts the job's processes, as a service manager and its user would.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use holdpoint_core::Clock;
use holdpoint_supervisor::{Ending, Requests};
use holdpoint_worker::api::Error;

use crate::executor::spawn;
use crate::machine::{Launch, Machine};
use crate::process::{self, Cluster};
use crate::world::{Hazard, World};

pub(crate) struct Process {
    pub(crate) machine: Machine,
    /// Its index in its launch.
    pub(crate) index: usize,
    pub(crate) requests: Rc<Requests>,
    /// How it has ended by itself, until that is judged.
    pub(crate) exit: Rc<Cell<Option<Result<Ending, Error>>>>,
    pub(crate) is_gone: bool,
}

impl Process {
    pub(crate) fn wakes_at(&self) -> Duration {
        self.machine.condition.lock().stalled_until
    }

    /// A job that is asked to end need not restart.
    pub(crate) fn will_end(&self) -> &Requests {
        self.machine.launch.may_give_up.store(true, Ordering::Relaxed);
        &self.requests
    }
}

/// A launch of which some process runs.
struct Running {
    launch: Arc<Launch>,
    cluster: Cluster,
    /// Places in the list of all processes.
    members: Vec<usize>,
    /// When its missing processes are replaced, or else the rest are stopped.
    repair_at: Option<Duration>,
}

pub(crate) struct Fleet {
    world: Arc<World>,
    /// All that were ever started.
    pub(crate) processes: Vec<Process>,
    launches: Vec<Running>,
    next_launch: Option<Duration>,
}

impl Fleet {
    pub(crate) fn new(world: Arc<World>) -> Self {
        Self { world, processes: Vec::new(), launches: Vec::new(), next_launch: None }
    }

    pub(crate) fn running(&self) -> impl Iterator<Item = &Process> {
        let members = self.launches.iter().flat_map(|it| &it.members);
        members.map(|member| &self.processes[*member]).filter(|process| !process.is_gone)
    }

    /// The moments at which something is due.
    pub(crate) fn times(&self) -> impl Iterator<Item = Duration> {
        let repairs = self.launches.iter().filter_map(|it| it.repair_at);
        self.running().map(Process::wakes_at).chain(repairs).chain(self.next_launch)
    }

    /// Launches the job when no process answers, and now and then by mistake.
    pub(crate) fn keep_running(&mut self) {
        let (world, now) = (&self.world, self.world.clock.elapsed());
        if self.running().any(|process| process.wakes_at() <= now) {
            self.next_launch = None;
            if world.strikes(Hazard::SecondStart) {
                world.count("second starts beside a running job");
                self.launch();
            }
        } else if *self.next_launch.get_or_insert_with(|| now + world.dice.millis(..150)) <= now {
            self.launch();
        }
    }

    /// Each launch draws its own numbers of processes and workers.
    pub(crate) fn launch(&mut self) {
        let world = self.world.clone();
        let shapes = [(1, 1), (1, 1), (1, 2), (1, 2), (1, 3), (2, 1), (2, 1), (2, 2), (3, 1)];
        let &(processes, workers) = world.dice.pick(&shapes).expect("there are shapes");
        let (restarts, is_unmounted) = (world.dice.chance(0.5), world.strikes(Hazard::Unmounted));
        let may_give_up = false.into();
        let launch = Arc::new(Launch { processes, workers, restarts, is_unmounted, may_give_up });
        let repair_at = is_unmounted.then(|| {
            world.count("starts without the output volume");
            world.clock.elapsed() + world.dice.millis(50..300)
        });
        let cluster = Cluster::default();
        let members = (0..processes).map(|index| self.start(&launch, &cluster, index)).collect();
        self.launches.push(Running { launch, cluster, members, repair_at });
        self.next_launch = None;
    }

    /// Deals with launches that lack a process or their volume. It replaces no process unless it
    /// `may_start` one, and then gives the others all the time that they need to end by themselves.
    pub(crate) fn repair(&mut self, may_start: bool) {
        let (world, now) = (self.world.clone(), self.world.clock.elapsed());
        let mut launches = std::mem::take(&mut self.launches);
        launches.retain(|it| it.members.iter().any(|member| !self.processes[*member].is_gone));
        for Running { launch, cluster, members, repair_at } in &mut launches {
            if repair_at.is_none() && members.iter().any(|it| self.processes[*it].is_gone) {
                *repair_at =
                    Some(now + world.dice.millis(if may_start { 0..200 } else { 5000..5001 }));
            }
            if repair_at.take_if(|at| *at <= now).is_none() {
                continue;
            }
            let replaces = may_start && !launch.is_unmounted && world.dice.chance(0.7);
            for (index, member) in members.iter_mut().enumerate() {
                match &self.processes[*member] {
                    process if !replaces => process.will_end().stop(),
                    process if process.is_gone => {
                        world.count("processes that join a waiting job");
                        *member = self.start(launch, cluster, index);
                    }
                    _ => {}
                }
            }
        }
        self.launches = launches;
    }

    fn start(&mut self, launch: &Arc<Launch>, cluster: &Cluster, index: usize) -> usize {
        let number = self.processes.len();
        let machine = Machine::new(number, self.world.clone(), launch.clone());
        machine.note(format_args!("starts as index {index} of {launch:?}"));
        let (requests, exit): (Rc<Requests>, Rc<Cell<_>>) = Default::default();
        let run = process::run(machine.clone(), index, cluster.clone(), requests.clone());
        let slot = exit.clone();
        spawn(number, async move { slot.set(Some(run.await)) });
        self.processes.push(Process { machine, index, requests, exit, is_gone: false });
        number
    }
}
