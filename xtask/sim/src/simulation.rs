//! One seed's history: a storm of faults, a calm in which the job must finish, and the last checks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use holdpoint_coordinator::Report;
use holdpoint_core::Clock;
use holdpoint_driver::{Input, Reply};
use holdpoint_supervisor::Ending;
use holdpoint_worker::api::{Error, ErrorKind};

use crate::checks::Checks;
use crate::executor::Executor;
use crate::fleet::{Fleet, Process};
use crate::machine::Life;
use crate::world::{Counts, Hazard, World};

/// Several times what the longest input needs. A job that takes more has hung.
const CALM_STEPS: u64 = 200_000;

/// Most steps are a worker's and change nothing outside, so only some are a chance to die.
const DEADLY_STEPS: f64 = 0.15;

struct Simulation {
    world: Arc<World>,
    executor: Executor,
    fleet: Fleet,
    checks: Checks,
    savepoints: u32,
    /// While the checkpoints are moved away, when the user stops what still runs.
    moved_until: Option<Duration>,
    /// How processes have ended by themselves.
    exits: Vec<Result<Ending, Error>>,
}

/// Runs one seed. Returns a digest of its history, and what happened how often.
pub(crate) fn simulate(seed: u64, print: bool) -> Result<(u64, Counts)> {
    let world = World::new(seed, print);
    let mut simulation = Simulation {
        world: world.clone(),
        executor: Executor::default(),
        fleet: Fleet::new(world.clone()),
        checks: Checks::new(world.clone()),
        savepoints: 0,
        moved_until: None,
        exits: Vec::new(),
    };
    let result = simulation.storm().and_then(|()| simulation.calm());
    for index in 0..simulation.fleet.processes.len() {
        simulation.remove(index);
        // Each holds the machine in turn.
        let storages = &mut simulation.fleet.processes[index].machine.condition.lock().storages;
        storages.clear();
    }
    (0..simulation.fleet.processes.len()).for_each(|index| simulation.executor.kill(index));
    result?;
    let counts = std::mem::take(&mut world.evidence.lock().counts);
    Ok((world.trace.digest(), counts))
}

impl Simulation {
    fn storm(&mut self) -> Result<()> {
        let world = self.world.clone();
        for _ in 0..world.storm_steps {
            if matches!(self.exits.last(), Some(Ok(Ending::AlreadyFinished))) {
                break;
            }
            self.put_checkpoints_back();
            // A first start cannot know that there were checkpoints.
            self.fleet.repair(self.moved_until.is_none());
            if self.moved_until.is_none() {
                self.fleet.keep_running();
            }
            self.step()?;
            if world.strikes(Hazard::UserRequest) {
                self.request();
            }
            if world.strikes(Hazard::OutputTaken) {
                self.checks.take_a_file()?;
            }
            if world.strikes(Hazard::CheckpointsMoved) {
                self.move_checkpoints();
            }
            if world.dice.chance(0.005) {
                let processes = self.fleet.processes.len() as u64;
                self.land_late_writes(world.dice.number(..=processes) as usize)?;
            }
        }
        Ok(())
    }

    fn calm(&mut self) -> Result<()> {
        self.world.trace.note(format_args!("the faults stop"));
        self.world.calm_down();
        for index in 0..self.fleet.processes.len() {
            self.fleet.processes[index].machine.end_outage();
            self.land_late_writes(index)?;
        }
        // What is running may still fail of the storm. What starts now has no excuse.
        self.run_out()?;
        for allowed in
            [&[Ending::Finished, Ending::AlreadyFinished][..], &[Ending::AlreadyFinished]]
        {
            self.exits.clear();
            self.fleet.launch();
            self.run_out()?;
            let is_allowed =
                |exit: &Result<_, _>| exit.as_ref().is_ok_and(|it| allowed.contains(it));
            let exits = &self.exits;
            ensure!(exits.iter().all(is_allowed), "without faults, a job ended with {exits:?}");
            self.checks.at_the_end()?;
            // Any of several processes can find the job finished, and end the rest before they tidy.
            if exits.len() == 1 || exits.iter().any(|it| matches!(it, Ok(Ending::Finished))) {
                self.checks.no_file_is_left()?;
            }
        }
        Ok(())
    }

    fn run_out(&mut self) -> Result<()> {
        for _ in 0..CALM_STEPS {
            self.put_checkpoints_back();
            self.fleet.repair(false);
            if self.fleet.running().next().is_none() {
                return Ok(());
            }
            self.step()?;
        }
        bail!("without faults, the job does not end");
    }

    /// Polls one task, or else moves the clock to the next moment at which something happens.
    fn step(&mut self) -> Result<()> {
        let (world, now) = (self.world.clone(), self.world.clock.elapsed());
        let is_awake = |index: usize| self.fleet.processes[index].wakes_at() <= now;
        let Some(index) = self.executor.step(&world.dice, is_awake) else {
            let times = self.fleet.times().chain(self.moved_until);
            let waits = times.filter(|&at| at > now).map(|at| at - now);
            let wait = waits.chain(world.clock.until_next_deadline()).min();
            world.clock.advance(wait.context("the job hangs: nothing is due, ever")?);
            return Ok(());
        };
        *world.evidence.lock().counts.entry("steps of tasks").or_default() += 1;
        // First, since a reader may have seen what a power cut is about to take back.
        self.checks.after_step()?;
        let Process { machine, exit, is_gone: false, .. } = &self.fleet.processes[index] else {
            return Ok(());
        };
        if world.dice.chance(DEADLY_STEPS) {
            machine.risk_life();
        }
        let life = machine.condition.lock().life;
        match (life, exit.take()) {
            (Life::LostPower, _) => return self.cut_power(),
            (Life::Crashed, _) => world.count("crashes"),
            (_, Some(exit)) => self.judge(index, exit)?,
            (_, None) => return Ok(()),
        }
        self.remove(index);
        self.checks.after_step()
    }

    fn judge(&mut self, index: usize, exit: Result<Ending, Error>) -> Result<()> {
        let (world, Process { machine, index, .. }) = (&self.world, &self.fleet.processes[index]);
        machine.note(format_args!("ends: {exit:?}"));
        let may_give_up =
            !machine.launch.restarts || machine.launch.may_give_up.load(Ordering::Relaxed);
        match &exit {
            Ok(Ending::Finished | Ending::AlreadyFinished) => self.checks.all_is_published()?,
            Ok(Ending::Stopped) if *index == 0 => {
                world.count("stops");
                let last = machine.condition.lock().last_committed;
                self.checks.is_published(last.context("a job stopped without a checkpoint")?)?;
            }
            Ok(_) => {}
            Err(error) if error.to_string().contains("panicked") => bail!("{error}"),
            Err(_) if self.moved_until.is_some() => world.count("ends for moved checkpoints"),
            Err(error) => match error.kind() {
                ErrorKind::Replaced => world.count("runs replaced"),
                ErrorKind::Checkpoint | ErrorKind::Step if may_give_up => {
                    world.count("runs failed")
                }
                _ => bail!("passing faults ended the job: {error:?}"),
            },
        }
        self.exits.push(exit);
        Ok(())
    }

    /// A live process tidies up as its tasks are dropped; a dead one's calls fail.
    fn remove(&mut self, index: usize) {
        self.executor.kill(index);
        let process = &mut self.fleet.processes[index];
        let life = std::mem::replace(&mut process.machine.condition.lock().life, Life::Crashed);
        process.is_gone = true;
        if life == Life::LostPower {
            self.world.count("power cuts");
            self.world.disk.cut_power_randomly(self.world.dice.number(..));
        }
    }

    fn cut_power(&mut self) -> Result<()> {
        for process in &self.fleet.processes {
            let life = &mut process.machine.condition.lock().life;
            *life = if *life == Life::LostPower { *life } else { Life::Crashed };
        }
        (0..self.fleet.processes.len()).for_each(|index| self.remove(index));
        self.checks.after_power_cut()
    }

    fn land_late_writes(&mut self, index: usize) -> Result<()> {
        let Some(Process { machine, .. }) = self.fleet.processes.get(index) else { return Ok(()) };
        let life = std::mem::replace(&mut machine.condition.lock().life, Life::Haunting);
        let storages = machine.condition.lock().storages.clone();
        for storage in storages {
            storage.land_late_requests().now_or_never().expect("the disk never waits");
        }
        machine.condition.lock().life = life;
        self.checks.after_step()
    }

    /// Only under processes that know the folder, since any other would rightly start a new job.
    fn move_checkpoints(&mut self) {
        let (world, now) = (&self.world, self.world.clock.elapsed());
        let has_run = |process: &Process| process.machine.condition.lock().has_run;
        if self.moved_until.is_none() && self.fleet.running().all(has_run) {
            world.count("moves of the checkpoint folder");
            let elsewhere = format!("/job-{}", world.dice.number(..));
            world.evidence.lock().checkpoints_lead_to = Some(elsewhere.into());
            self.moved_until = Some(now + world.dice.millis(..1000));
        }
    }

    /// The user stops the job, and puts the folder back once it has ended.
    fn put_checkpoints_back(&mut self) {
        let Some(until) = &mut self.moved_until else { return };
        if self.fleet.running().next().is_none() {
            self.world.trace.note(format_args!("the checkpoint folder is back"));
            (self.moved_until, self.world.evidence.lock().checkpoints_lead_to) = (None, None);
        } else if *until <= self.world.clock.elapsed() {
            *until += Duration::from_secs(10);
            self.fleet.running().for_each(|process| process.will_end().stop());
        }
    }

    fn request(&mut self) {
        let running: Vec<_> = self.fleet.running().collect();
        let Some(process) = self.world.dice.pick(&running) else { return };
        self.savepoints += 1;
        let (world, location) = (self.world.clone(), format!("/saved/{}", self.savepoints));
        let (evidence, at) = (world.clone(), location.clone());
        let check = Reply::new(move |result| {
            if result.is_ok() {
                evidence.count("savepoints");
                evidence.evidence.lock().new_savepoints.push(at);
            }
        });
        let choice = world.dice.number(..10);
        process.machine.note(format_args!("is asked for request {choice}"));
        match choice {
            0 => process.will_end().cancel(),
            1 => process.will_end().stop(),
            2 => _ = process.will_end().ask(Input::Stop(Some(location), check)),
            3 | 4 => _ = process.requests.ask(Input::Checkpoint(Reply::ignore())),
            5 | 6 => _ = process.requests.ask(Input::Report(Report::CheckpointWanted)),
            _ => _ = process.requests.ask(Input::Savepoint(location, check)),
        }
    }
}
