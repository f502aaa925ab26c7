//! The tasks of one run: recovery, the coordinator, and the ways between them and the workers.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::{AbortHandle, Abortable, Either};
use futures::{FutureExt, StreamExt};
use holdpoint_coordinator::Report;
use holdpoint_core::{Clock, Epoch};
use holdpoint_driver::{self as driver, Driver, Host, Input, Options, Output, Plan, Recovery};
use holdpoint_storage::{Mounted, Storage};
use holdpoint_worker::api::{Error, ErrorKind};
use holdpoint_worker::{Assignment, Classify, Commander, Executor, Run, RunEvent};
use tracing::Instrument;

use crate::claims::{self, Claims};
use crate::deadline::Deadlines;
use crate::machine::Event;
use crate::outcome::{Ending, Outcome};
use crate::process::{News, Opener, Process};

/// All that lives for one run. Dropping it halts the workers and abandons the tasks.
pub(crate) struct RunParts {
    executor: Arc<dyn Executor>,
    storage: Arc<dyn Storage>,
    opener: Opener,
    options: Options,
    /// Each run has its own, so nothing that an earlier run still says is heard.
    inbox: (UnboundedSender<Inbound>, UnboundedReceiver<Inbound>),
    tasks: Vec<AbortHandle>,
    workers: Option<Arc<Run>>,
    /// The way to the coordinator. What is sent before that starts waits for it.
    inputs: UnboundedSender<Input>,
    unstarted: Unstarted,
}

/// The pieces of the coordinator, as they come.
#[derive(Default)]
struct Unstarted {
    driver: Option<Box<Driver>>,
    inputs: Option<UnboundedReceiver<Input>>,
    commander: Option<Commander>,
}

/// From a run's tasks and workers.
enum Inbound {
    Event(Event),
    Recovered(Box<Plan>, Box<Driver>),
    AllRunning(Commander),
    /// A worker of this epoch has found a file missing or damaged.
    Damage(Epoch, Error),
    News(News<'static>),
}

impl Drop for RunParts {
    fn drop(&mut self) {
        self.workers.iter().for_each(|workers| _ = workers.halt());
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

impl RunParts {
    pub(crate) fn begin(
        process: &mut impl Process,
        time: &Arc<dyn Clock>,
        claims: &Arc<Claims>,
        storage_timeout: Duration,
    ) -> Result<Self, Error> {
        let (storage, executor) = (process.storage()?, process.begin_run()?);
        let (clock, limit) = (Arc::clone(time), storage_timeout);
        let bound = move |storage| -> Arc<dyn Storage> {
            Arc::new(Deadlines { storage, clock: Arc::clone(&clock), limit })
        };
        let (storage, open) = (bound(storage), process.opener());
        let opener: Opener = Arc::new(move |location| open(location).map(&bound));
        let (spawner, claims, open) =
            (Arc::clone(&executor), Arc::clone(claims), Arc::clone(&opener));
        let host = Host::new(move |task| spawner.spawn(task))
            .clock(Arc::clone(time))
            .nonce(move || claims.draw_nonce())
            .opener(move |location| open(location));
        let options = process.driver_options(Arc::clone(&storage), host);
        let (inputs, received) = unbounded();
        let unstarted = Unstarted { inputs: Some(received), ..Unstarted::default() };
        let (inbox, tasks, workers) = (unbounded(), Vec::new(), None);
        Ok(Self { executor, storage, opener, options, inbox, tasks, workers, inputs, unstarted })
    }

    /// The next thing that a task or a worker has to tell.
    pub(crate) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Either<Event, News<'static>>> {
        let Poll::Ready(Some(inbound)) = self.inbox.1.poll_next_unpin(context) else {
            return Poll::Pending;
        };
        Poll::Ready(match inbound {
            Inbound::Event(event) => Either::Left(event),
            Inbound::Recovered(plan, driver) => {
                self.unstarted.driver = Some(driver);
                Either::Left(Event::Planned(plan))
            }
            Inbound::AllRunning(commander) => {
                self.unstarted.commander = Some(commander);
                Either::Left(Event::AllRunning)
            }
            Inbound::Damage(epoch, error) => {
                let judged = claims::explain_damage(Arc::clone(&self.storage), epoch, error);
                match self.start("recovery", judged.map(halted).map(Inbound::Event), halted) {
                    Ok(()) => return self.poll(context),
                    Err(error) => Either::Left(halted(error)),
                }
            }
            Inbound::News(news) => Either::Right(news),
        })
    }

    /// Runs `task` where nothing else can hold it up. If it panics, `failed` says what that means.
    fn start(
        &mut self,
        name: &'static str,
        task: impl Future<Output = Inbound> + Send + 'static,
        failed: fn(Error) -> Event,
    ) -> Result<(), Error> {
        let ((abort, aborted), inbox) = (AbortHandle::new_pair(), self.inbox.0.clone());
        self.tasks.push(abort);
        let task =
            Abortable::new(AssertUnwindSafe(task).catch_unwind(), aborted).map(move |ended| {
                let panicked =
                    |panic: Box<_>| failed(Error::panicked(&format!("the {name}"), &*panic));
                if let Ok(result) = ended {
                    let _ = inbox
                        .unbounded_send(result.unwrap_or_else(|it| Inbound::Event(panicked(it))));
                }
            });
        let spawned = self.executor.spawn_thread(name, Box::new(|| task.boxed_local()));
        spawned.map_err(|cause| Error::system(&format!("start the {name}"), &cause))
    }

    pub(crate) fn look_for_end(&mut self) -> Result<(), Error> {
        // Only earlier looks can be here, and they have ended.
        self.tasks.clear();
        let options = self.options.clone();
        let look = async move {
            let last = driver::has_finished(&options).await.map_err(|error| Error::driver(&error));
            Inbound::Event(Event::Looked(last.map(|last| last.is_some())))
        };
        self.start("recovery", look, halted)
    }

    pub(crate) fn recover(&mut self, claims: Arc<Claims>) -> Result<(), Error> {
        let (storage, options) = (Arc::clone(&self.storage), self.options.clone());
        let recover = async move {
            match claims.recover(&*storage, options).await {
                Ok(Recovery::Ready(plan, driver)) => Inbound::Recovered(Box::new(plan), driver),
                Ok(Recovery::AlreadyFinished(_)) => {
                    Inbound::Event(Event::Halted(Outcome::Ended(Ending::AlreadyFinished)))
                }
                Err(error) => Inbound::Event(halted(Error::driver(&error))),
            }
        };
        self.start("recovery", recover, halted)
    }

    /// State that went to a folder of this machine's own would be missed only when it was needed.
    pub(crate) fn check_location(&mut self, plan: Box<Plan>) -> Result<(), Error> {
        let storage = Arc::clone(&self.storage);
        let check = async move {
            Inbound::Event(match driver::latest_epoch(&*storage).await {
                Ok(latest) if latest >= Some(plan.epoch) => Event::Planned(plan),
                Ok(_) => halted(Error::usage(format!(
                    "{} is not where process 0 keeps the checkpoints; all processes must share one \
                     location",
                    storage.location()
                ))),
                Err(error) => halted(Error::driver(&error)),
            })
        };
        self.start("recovery", check, halted)
    }

    pub(crate) fn workers(&mut self, job: Arc<Assignment>, plan: Plan) -> Result<Arc<Run>, Error> {
        let mut storage = Arc::clone(&self.storage);
        if let Some(claimed) = &plan.claimed {
            let claimed = (self.opener)(claimed).map_err(|error| Error::storage(&error))?;
            storage = Arc::new(Mounted::new(storage, claimed));
        }
        let (inbox, inputs, epoch) = (self.inbox.0.clone(), self.inputs.clone(), plan.epoch);
        // Either may have closed, once the run is over.
        let run = Run::new(job, plan, storage, Arc::clone(&self.executor), move |event| {
            let _ = inbox.unbounded_send(match event {
                RunEvent::Report(report) => {
                    return drop(inputs.unbounded_send(Input::Report(report)));
                }
                RunEvent::Running => Inbound::Event(Event::Running),
                RunEvent::AllRunning(commander) => Inbound::AllRunning(commander),
                RunEvent::Note(note) => Inbound::News(News::Note(note)),
                RunEvent::Failed(error) if error.kind() == ErrorKind::Damaged => {
                    Inbound::Damage(epoch, error)
                }
                RunEvent::Failed(error) => Inbound::Event(halted(error)),
            });
        });
        Ok(Arc::clone(self.workers.insert(run)))
    }

    pub(crate) fn coordinate(&mut self) {
        let Unstarted { driver: Some(driver), inputs: Some(inputs), commander } =
            std::mem::take(&mut self.unstarted)
        else {
            unreachable!("the coordinator starts once, in the process that recovered")
        };
        let inbox = self.inbox.0.clone();
        let outputs = move |output| {
            let _ = inbox.unbounded_send(match output {
                Output::Command(command) => return commander.iter().for_each(|send| send(command)),
                Output::Checkpoint(stats) => Inbound::Event(Event::Checkpoint(Box::new(stats))),
                Output::Cleaner { backlog, failures, .. } => {
                    Inbound::News(News::Cleaner(backlog, failures))
                }
                Output::Copying(is_copying) => Inbound::Event(Event::Copying(is_copying)),
                _ => return,
            });
        };
        let task =
            driver.run(inputs, outputs).map(|result| Inbound::Event(coordinator_ended(result)));
        let failed =
            |error: Error| Event::CoordinatorEnded { outcome: error.into(), is_decisive: true };
        let task = task.instrument(tracing::info_span!("coordinator"));
        if let Err(error) = self.start("coordinator", task, failed) {
            let _ = self.inbox.0.unbounded_send(Inbound::Event(failed(error)));
        }
    }

    pub(crate) fn tell(&self, input: Input) {
        // The coordinator may have ended already.
        let _ = self.inputs.unbounded_send(input);
    }

    pub(crate) fn halt(&self, cause: Outcome) {
        let failed = |cause| Input::Report(Report::Failed { worker: 0, cause });
        self.tell(match cause {
            Outcome::Ended(_) => Input::Cancel,
            Outcome::Failed(error) => failed(error.to_string()),
            Outcome::PeerLost(cause) => failed(cause),
        });
        self.workers.iter().for_each(|workers| _ = workers.halt());
    }
}

fn halted(error: Error) -> Event {
    Event::Halted(error.into())
}

fn coordinator_ended(result: Result<driver::Ending, driver::Error>) -> Event {
    let (outcome, is_decisive) = match result {
        Ok(driver::Ending::Finished(_)) => (Outcome::Ended(Ending::Finished), true),
        Ok(driver::Ending::Stopped(_)) => (Outcome::Ended(Ending::Stopped), true),
        Ok(_) => (Outcome::Ended(Ending::Canceled), false),
        // A worker's own error says more, unless it is only the echo of being replaced.
        Err(error) => {
            (Error::driver(&error).into(), error.is_fenced() || error.savepoint().is_some())
        }
    };
    Event::CoordinatorEnded { outcome, is_decisive }
}
