//! One run of the job: the real driver, and a source and workers that stand in for the engine.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures::future::{self, Either};
use holdpoint_coordinator::{AbortCause, Barrier, CheckpointStatus, Command, Policy, Report};
use holdpoint_core::Clock;
use holdpoint_driver::{Ending, Error, Host, Input, Options, Output, Plan, Recovery, recover};
use holdpoint_keyed_state::{key_hash, owner};
use holdpoint_storage::Storage;

use crate::executor::Spawner;
use crate::machine::Machine;
use crate::parts::{self, ACCOUNTS, SINK, SOURCE};
use crate::worker::{self, Message};
use crate::world::Hazard;

/// How a process ended by itself.
#[derive(Clone, Debug)]
pub(crate) enum Exit {
    AlreadyFinished,
    Ended(Ending),
    Failed(Error),
}

/// What the tasks of one run share.
pub(crate) struct Run {
    pub(crate) machine: Machine,
    pub(crate) spawner: Spawner,
    pub(crate) plan: Plan,
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) workers: Vec<UnboundedSender<Message>>,
    inputs: UnboundedSender<Input>,
}

impl Run {
    /// Sends a report that cannot get lost.
    pub(crate) fn report(&self, report: Report) {
        let _ = self.inputs.unbounded_send(Input::Report(report));
    }

    pub(crate) fn report_unreliably(&self, report: Report) {
        self.post(self.inputs.clone(), Input::Report(report));
    }

    /// Messages that go this way get lost, and overtake each other.
    fn post<T: Send + 'static>(&self, to: UnboundedSender<T>, message: T) {
        let world = &self.machine.world;
        if world.strikes(Hazard::LostMessage) {
            world.count("lost notices and reports");
        } else if world.strikes(Hazard::SlowMessage) {
            world.count("late notices and reports");
            let delay = world.clock.sleep(world.dice.millis(1..200));
            self.spawner.spawn(async move {
                delay.await;
                let _ = to.unbounded_send(message);
            });
        } else {
            let _ = to.unbounded_send(message);
        }
    }

    fn take(&self, output: Output, barriers: &UnboundedSender<Barrier>) {
        let world = &self.machine.world;
        match output {
            Output::Command(command) => {
                self.machine.note(format_args!("{command:?}"));
                match command {
                    Command::Trigger(barrier) => drop(barriers.unbounded_send(barrier)),
                    Command::Aborted(id) => self.notify(|| Message::Aborted(id)),
                    Command::Committed(id) => {
                        let announced = world.evidence.lock().announced.max(Some(id));
                        world.evidence.lock().announced = announced;
                        self.notify(|| Message::Committed(id));
                    }
                    other => world.violate(format!("the simulation does not know {other:?}")),
                }
            }
            Output::Checkpoint(stats) => match &stats.status {
                CheckpointStatus::Committed => world.count("checkpoints committed"),
                CheckpointStatus::Aborted(AbortCause::Overtaken(_)) => {
                    world.count("checkpoints overtaken");
                }
                CheckpointStatus::Aborted(AbortCause::Commit(cause))
                    if cause.contains("is refused") =>
                {
                    world.violate(format!("the store and the workers disagree: {cause}"));
                }
                CheckpointStatus::Aborted(cause) => {
                    self.machine.note(format_args!("{} is aborted: {cause}", stats.id));
                    world.count("checkpoints aborted");
                }
                _ => {}
            },
            _ => {}
        }
    }

    fn notify(&self, notice: impl Fn() -> Message) {
        self.workers.iter().for_each(|worker| self.post(worker.clone(), notice()));
    }
}

/// Each start draws its own options, the number of workers among them.
fn options(
    machine: &Machine,
    spawner: &Spawner,
    storage: Arc<dyn Storage>,
    workers: u32,
) -> Options {
    let dice = &machine.world.dice;
    let count = |highest| NonZeroUsize::MIN.saturating_add(dice.number(..highest) as usize);
    let policy = Policy::default()
        .interval(dice.chance(0.95).then(|| dice.millis(5..80)))
        .min_pause(if dice.chance(0.2) { dice.millis(..40) } else { dice.millis(..1) })
        .timeout(dice.millis(250..600))
        .max_concurrent(count(3))
        .tolerated_failures(dice.number(..8) as u32);
    let (spawner, nonces, opener) = (spawner.clone(), dice.clone(), machine.clone());
    let host = Host::new(move |task| spawner.spawn(task))
        .clock(Arc::new(machine.world.clock.clone()))
        .nonce(move || nonces.number(..))
        .opener(move |location| Ok(Arc::new(opener.folder(location))));
    let workers = NonZeroU32::new(workers).expect("there is a worker");
    let options = Options::new("sim", storage, workers, host).policy(policy).max_retained(count(3));
    let options = options.max_cleaner_backlog(count(30));
    [SOURCE, ACCOUNTS, SINK].into_iter().fold(options, |options, step| options.step(step, step))
}

pub(crate) async fn run(
    machine: Machine,
    spawner: Spawner,
    storage: Arc<dyn Storage>,
    (inputs, received): (UnboundedSender<Input>, UnboundedReceiver<Input>),
) -> Exit {
    let world = machine.world.clone();
    let workers = world.dice.number(1..=3) as u32;
    let (plan, driver) = match recover(options(&machine, &spawner, storage, workers)).await {
        Ok(Recovery::Ready(plan, driver)) => (plan, driver),
        Ok(Recovery::AlreadyFinished(_)) => return Exit::AlreadyFinished,
        Err(error) => return Exit::Failed(error),
    };
    let restored = plan.restored.as_ref();
    let from = restored.map(|checkpoint| checkpoint.id);
    machine.note(format_args!("has epoch {} and {workers} workers, from {from:?}", plan.epoch));
    if restored.is_some_and(|checkpoint| checkpoint.workers != workers) {
        world.count("rescales");
    }
    {
        let mut evidence = world.evidence.lock();
        if evidence.leader.is_none_or(|(epoch, _)| epoch < plan.epoch) {
            (evidence.leader, evidence.staged_by_replaced) =
                (Some((plan.epoch, machine.index)), false);
        }
    }

    let (workers, mailboxes): (Vec<_>, Vec<_>) = (0..workers).map(|_| mpsc::unbounded()).unzip();
    let run = Arc::new(Run { machine, spawner, plan, storage: driver.storage(), workers, inputs });
    for (index, mailbox) in (0..).zip(mailboxes) {
        run.spawner.spawn(worker::run(run.clone(), index, mailbox));
    }
    let (barriers, triggers) = mpsc::unbounded();
    run.spawner.spawn(read(run.clone(), triggers));
    let ended = driver.run(received, |output| run.take(output, &barriers)).await;
    ended.map_or_else(Exit::Failed, Exit::Ended)
}

/// The source. It alone cuts the stream, and each worker gets records and barriers in order.
async fn read(run: Arc<Run>, mut triggers: UnboundedReceiver<Barrier>) {
    let (world, workers) = (&run.machine.world, run.workers.len() as u32);
    let mut position = match &run.plan.restored {
        None => 0,
        Some(checkpoint) => match parts::position(&*run.storage, checkpoint).await {
            Ok(position) => position,
            Err(error) => {
                return run.report(Report::Failed { worker: 0, cause: error.to_string() });
            }
        },
    };
    let mut reading = !run.plan.finished;
    loop {
        let due = match reading {
            true => world.clock.sleep(world.dice.millis(..25)),
            false => Box::pin(future::pending()),
        };
        match future::select(triggers.next(), due).await {
            Either::Left((None, _)) => return,
            Either::Left((Some(barrier), _)) => {
                reading &= barrier.ending.is_none();
                for worker in &run.workers {
                    let _ = worker.unbounded_send(Message::Barrier(barrier, position));
                }
            }
            Either::Right(_) => match world.workload.records.get(position) {
                Some(record) => {
                    let worker = &run.workers[owner(key_hash(&record.key), workers) as usize];
                    let _ = worker.unbounded_send(Message::Record(record.clone()));
                    position += 1;
                }
                None => {
                    reading = false;
                    (0..workers).for_each(|worker| run.report(Report::SourcesEnded { worker }));
                }
            },
        }
    }
}
