//! Turns what happens into events for the machine, and its actions into I/O.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::Either;
use holdpoint_core::Sleep;
use holdpoint_driver::{Input, Reply};
use holdpoint_worker::Assignment;
use holdpoint_worker::api::Error;

use crate::claims::Claims;
use crate::machine::{Action, Event, Machine};
use crate::outcome::{Ending, Phase};
use crate::process::{News, Process, Settings};
use crate::requests::Requests;
use crate::run::RunParts;

/// How often the phase is repeated, which keeps the metrics fresh.
const TICK: Duration = Duration::from_secs(1);

/// Runs `job` on `process` until it ends, or fails in a way that the restart policy does not cover.
pub async fn supervise(
    process: &mut impl Process,
    job: Arc<Assignment>,
    settings: Settings,
    requests: &Requests,
) -> Result<Ending, Error> {
    if settings.process > 0 {
        requests.close();
    }
    let mut supervisor = Supervisor {
        process,
        machine: Machine::new(job.clock.elapsed(), settings.clone()),
        claims: requests.start_claims(settings.first_nonce),
        storage_timeout: settings.storage_timeout,
        requests,
        run: None,
        phase: Phase::default(),
        timer: None,
        job,
    };
    loop {
        while let Some(action) = supervisor.machine.poll_action() {
            let event = match action {
                Action::End(result) => return result,
                Action::Close => {
                    supervisor.run = None;
                    supervisor.process.end_run().await;
                    Some(Event::Closed)
                }
                action => supervisor.act(action).err().map(|error| Event::Halted(error.into())),
            };
            event.into_iter().for_each(|event| supervisor.handle(event));
        }
        let event = poll_fn(|context| supervisor.poll_event(context)).await;
        supervisor.handle(event);
    }
}

struct Supervisor<'a, P> {
    process: &'a mut P,
    job: Arc<Assignment>,
    machine: Machine,
    claims: Arc<Claims>,
    storage_timeout: Duration,
    requests: &'a Requests,
    run: Option<RunParts>,
    phase: Phase,
    timer: Option<(Duration, Sleep)>,
}

impl<P: Process> Supervisor<'_, P> {
    fn handle(&mut self, event: Event) {
        self.machine.handle(self.job.clock.elapsed(), event);
    }

    /// A fixed order keeps a simulation repeatable.
    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Event> {
        self.requests.register(context.waker());
        // Before any wish, so that a savepoint that was asked for before a stop is still taken.
        if let Some(run) = self.run.as_ref().filter(|_| self.machine.takes_requests()) {
            self.requests.take().into_iter().for_each(|input| run.tell(input));
        }
        if let Some(wish) = self.requests.take_wish() {
            return Poll::Ready(Event::Wish(wish));
        }
        // Before the links, since a worker's own failure says more than a peer's echo of it.
        while let Some(run) = &mut self.run
            && let Poll::Ready(told) = run.poll(context)
        {
            match told {
                Either::Left(event) => return Poll::Ready(event),
                Either::Right(news) => self.process.observe(news),
            }
        }
        if let Some((peer, heard)) = self.process.receive() {
            return Poll::Ready(Event::Heard(peer, heard));
        }
        match self.machine.missing().map(|missing| self.process.next_link(&missing)) {
            Some(Ok(Some(peer))) => return Poll::Ready(Event::Linked(peer)),
            Some(Err(refusal)) => return Poll::Ready(Event::Halted(refusal.into())),
            Some(Ok(None)) | None => {}
        }
        self.poll_timer(context).map(|()| Event::Timeout)
    }

    fn poll_timer(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let now = self.job.clock.elapsed();
        let due = self.machine.poll_timeout().unwrap_or(Duration::MAX).min(now + TICK);
        self.timer.take_if(|(at, _)| *at > due);
        let new = || (due, self.job.clock.sleep(due.saturating_sub(now)));
        std::task::ready!(self.timer.get_or_insert_with(new).1.poll_unpin(context));
        self.timer = None;
        self.process.observe(News::Phase(self.phase.clone()));
        Poll::Ready(())
    }

    /// Actions that were queued behind one that failed find no run, and do nothing.
    fn act(&mut self, action: Action) -> Result<(), Error> {
        match (action, &mut self.run) {
            (Action::Begin, _) => {
                let (clock, claims) = (&self.job.clock, &self.claims);
                self.run =
                    Some(RunParts::begin(self.process, clock, claims, self.storage_timeout)?);
            }
            (Action::Send(peer, message), _) => self.process.send(peer, &message),
            (Action::Show(phase), _) => {
                self.phase = phase.clone();
                self.process.observe(News::Phase(phase));
            }
            (Action::Record(stats), _) => self.process.observe(News::Checkpoint(*stats)),
            (Action::Restarting(cause), _) => {
                self.phase = Phase::Restarting;
                self.process.observe(News::Restarting(cause));
            }
            (Action::LookForEnd, Some(run)) => run.look_for_end()?,
            (Action::Recover, Some(run)) => run.recover(Arc::clone(&self.claims))?,
            (Action::CheckLocation(plan), Some(run)) => run.check_location(plan)?,
            (Action::StartWorkers(plan), Some(run)) => {
                self.process.observe(News::Starting(&plan));
                self.process.start_workers(&run.workers(Arc::clone(&self.job), *plan)?)?;
            }
            (Action::StartCoordinator, Some(run)) => run.coordinate(),
            (Action::Stop, Some(run)) => run.tell(Input::Stop(None, Reply::ignore())),
            (Action::Halt(cause), Some(run)) => run.halt(cause),
            _ => {}
        }
        Ok(())
    }
}
