//! One seed's history: a storm of faults, a calm in which the job must finish, and the last checks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use futures::channel::mpsc::{self, UnboundedSender};
use holdpoint_coordinator::Report;
use holdpoint_core::Clock;
use holdpoint_driver::{Ending, Error, Input, Reply};
use holdpoint_storage::testing::FaultyStorage;
use parking_lot::Mutex;

use crate::checks::Checks;
use crate::executor::Executor;
use crate::machine::{Life, Machine};
use crate::process::{self, Exit};
use crate::world::{Counts, Hazard, World};

/// Several times what the longest input needs. A job that takes more has hung.
const CALM_STEPS: u64 = 50_000;

struct Process {
    machine: Machine,
    storage: FaultyStorage,
    inputs: UnboundedSender<Input>,
    exit: Arc<Mutex<Option<Exit>>>,
    is_gone: bool,
}

struct Simulation {
    world: Arc<World>,
    executor: Executor,
    processes: Vec<Process>,
    checks: Checks,
    /// When the supervisor starts the job again.
    next_start: Option<Duration>,
    savepoints: u32,
    /// How the process that ended last did.
    last_exit: Option<Exit>,
}

/// Runs one seed. Returns a digest of its history, and what happened how often.
pub(crate) fn simulate(seed: u64, print: bool) -> Result<(u64, Counts)> {
    let world = World::new(seed, print);
    let mut simulation = Simulation {
        world: world.clone(),
        executor: Executor::default(),
        processes: Vec::new(),
        checks: Checks::new(world.clone()),
        next_start: None,
        savepoints: 0,
        last_exit: None,
    };
    let result = simulation.storm().and_then(|()| simulation.calm());
    (0..simulation.processes.len()).for_each(|index| simulation.remove(index));
    result?;
    let counts = std::mem::take(&mut world.evidence.lock().counts);
    Ok((world.trace.digest(), counts))
}

impl Simulation {
    fn storm(&mut self) -> Result<()> {
        for _ in 0..self.world.storm_steps {
            if matches!(self.last_exit, Some(Exit::AlreadyFinished)) {
                break;
            }
            self.supervise();
            self.step()?;
            if self.world.strikes(Hazard::UserRequest) {
                self.request();
            }
            if self.world.dice.chance(0.02) {
                self.land_late_writes(
                    self.world.dice.number(..self.processes.len() as u64 + 1) as usize
                )?;
            }
        }
        Ok(())
    }

    fn calm(&mut self) -> Result<()> {
        self.world.trace.note(format_args!("the faults stop"));
        self.world.calm_down();
        self.next_start = None;
        for index in 0..self.processes.len() {
            self.processes[index].machine.end_outage();
            self.land_late_writes(index)?;
        }
        // What is running may still fail of the storm. What starts now has no excuse.
        self.run_out()?;
        self.start();
        self.run_out()?;
        if matches!(self.last_exit, Some(Exit::Ended(Ending::Finished(_)))) {
            self.checks.at_the_end()?;
            self.start();
            self.run_out()?;
        }
        match &self.last_exit {
            Some(Exit::AlreadyFinished) => self.checks.at_the_end(),
            other => bail!("without faults, a run ended with {other:?}"),
        }
    }

    fn run_out(&mut self) -> Result<()> {
        for _ in 0..CALM_STEPS {
            if self.running().next().is_none() {
                return Ok(());
            }
            self.step()?;
        }
        bail!("without faults, the job does not end");
    }

    fn running(&self) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(|process| !process.is_gone)
    }

    /// Starts the job again when no process answers, and now and then by mistake.
    fn supervise(&mut self) {
        let (world, now) = (&self.world, self.world.clock.elapsed());
        let is_awake = |process: &Process| process.machine.condition.lock().stalled_until <= now;
        if self.running().any(is_awake) {
            self.next_start = None;
            if world.strikes(Hazard::SecondStart) {
                world.count("second starts beside a running job");
                self.start();
            }
        } else if *self.next_start.get_or_insert_with(|| now + world.dice.millis(..150)) <= now {
            self.next_start = None;
            self.start();
        }
    }

    fn start(&mut self) {
        let index = self.processes.len();
        let (machine, spawner) =
            (Machine::new(index, self.world.clone()), self.executor.spawner(index));
        machine.note(format_args!("starts"));
        let (storage, (inputs, received)) = (machine.storage(), mpsc::unbounded());
        let channel = (inputs.clone(), received);
        let run =
            process::run(machine.clone(), spawner.clone(), Arc::new(storage.clone()), channel);
        let exit = Arc::new(Mutex::new(None));
        let slot = exit.clone();
        spawner.spawn(run.map(move |exit| *slot.lock() = Some(exit)));
        self.processes.push(Process { machine, storage, inputs, exit, is_gone: false });
    }

    /// Polls one task, or else moves the clock to the next moment at which something happens.
    fn step(&mut self) -> Result<()> {
        let now = self.world.clock.elapsed();
        let wakes_at = |index: usize| self.processes[index].machine.condition.lock().stalled_until;
        let Some(index) = self.executor.step(&self.world.dice, |index| wakes_at(index) <= now)
        else {
            let wakings = self.running().map(|process| wakes_at(process.machine.index));
            let waits = wakings.chain(self.next_start).filter(|&at| at > now).map(|at| at - now);
            let wait = waits.chain(self.world.clock.until_next_deadline()).min();
            self.world.clock.advance(wait.context("the job hangs: nothing is due, ever")?);
            return Ok(());
        };
        // First, since a reader may have seen what a power cut is about to take back.
        self.checks.after_step()?;
        let process = &self.processes[index];
        let exit = process.exit.lock().take();
        match (process.machine.risk_life(), exit) {
            (Life::LostPower, _) => return self.cut_power(),
            (Life::Crashed, _) => self.world.count("crashes"),
            (_, Some(exit)) => self.judge(index, exit)?,
            (_, None) => return Ok(()),
        }
        self.remove(index);
        self.checks.after_step()
    }

    fn judge(&mut self, index: usize, exit: Exit) -> Result<()> {
        self.processes[index].machine.note(format_args!("ends: {exit:?}"));
        match &exit {
            Exit::Failed(error) if error.is_replaced() => self.world.count("runs replaced"),
            Exit::Failed(error @ Error::Stop { .. }) if !error.is_damaged() => {}
            Exit::Failed(error) if error.is_retriable() => self.world.count("runs failed"),
            Exit::Failed(error) => {
                bail!("passing faults gave an error that does not pass: {error}")
            }
            Exit::Ended(Ending::Stopped(_)) => self.world.count("stops"),
            Exit::Ended(_) | Exit::AlreadyFinished => {}
        }
        self.last_exit = Some(exit);
        Ok(())
    }

    /// A live process tidies up as its tasks are dropped; a dead one's calls fail.
    fn remove(&mut self, index: usize) {
        self.executor.kill(index);
        let process = &mut self.processes[index];
        let life = std::mem::replace(&mut process.machine.condition.lock().life, Life::Crashed);
        process.is_gone = true;
        if life == Life::LostPower {
            self.world.count("power cuts");
            self.world.disk.cut_power_randomly(self.world.dice.number(..));
        }
    }

    fn cut_power(&mut self) -> Result<()> {
        for process in &self.processes {
            let life = &mut process.machine.condition.lock().life;
            *life = if *life == Life::LostPower { *life } else { Life::Crashed };
        }
        (0..self.processes.len()).for_each(|index| self.remove(index));
        self.checks.after_power_cut()
    }

    fn land_late_writes(&mut self, index: usize) -> Result<()> {
        let Some(Process { machine, storage, .. }) = self.processes.get(index) else {
            return Ok(());
        };
        let life = std::mem::replace(&mut machine.condition.lock().life, Life::Haunting);
        storage.land_late_requests().now_or_never().expect("the disk never waits");
        machine.condition.lock().life = life;
        self.checks.after_step()
    }

    fn request(&mut self) {
        self.savepoints += 1;
        let (world, location) = (self.world.clone(), format!("/saved/{}", self.savepoints));
        let (evidence, at) = (world.clone(), location.clone());
        let check = Reply::new(move |result| {
            if result.is_ok() {
                evidence.count("savepoints");
                evidence.evidence.lock().new_savepoints.push(at);
            }
        });
        let input = match world.dice.number(..10) {
            0 => Input::Cancel,
            1 => Input::Stop(None, Reply::ignore()),
            2 => Input::Stop(Some(location), check),
            3 | 4 => Input::Checkpoint(Reply::ignore()),
            5 | 6 => Input::Report(Report::CheckpointWanted),
            _ => Input::Savepoint(location, check),
        };
        if let Some(process) = self.running().last() {
            process.machine.note(format_args!("is asked: {input:?}"));
            let _ = process.inputs.unbounded_send(input);
        }
    }
}
