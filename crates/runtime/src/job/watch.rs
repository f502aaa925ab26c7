//! The supervisor's part while workers run: it connects the user, the peers and the coordinator.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread::{self, Scope};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use holdpoint_coordinator::{CheckpointStats, Report};
use holdpoint_driver::{Driver, Input, Output, Reply};
use pollster::block_on;

use super::attempt::{Attempt, TICK};
use crate::cluster::{Message, Peers, Stopped};
use crate::worker::{Leader, Run};
use crate::{Ending, Error, Phase};

impl Attempt<'_> {
    /// Passes on requests and news until the run is over.
    pub(super) fn watch<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        run: &Run,
        peers: &Peers,
        mut unstarted: Option<(Box<Driver>, UnboundedReceiver<Input>)>,
        inputs: &UnboundedSender<Input>,
    ) -> Stopped {
        let send = |input| drop(inputs.unbounded_send(input));
        let (mut driving, mut stop_sent) = (None, false);
        let mut cause = None;
        loop {
            if cause.is_none() {
                cause = self.poll(run, peers, &mut stop_sent, &send).err();
                match &cause {
                    Some(Stopped::Ended(_)) => send(Input::Cancel),
                    Some(Stopped::Failed(error)) => send(failed(run, error.to_string())),
                    Some(Stopped::PeerLost(lost)) => send(failed(run, lost.clone())),
                    None => {}
                }
            }
            // After a failure the coordinator still runs, to learn whether we were replaced.
            let leader = run.take_leader();
            if (leader.is_some() || cause.is_some())
                && let Some((driver, received)) = unstarted.take()
            {
                driving = Some(self.drive(scope, driver, received, leader));
            }
            if cause.is_some() {
                run.halt();
            } else if run.is_running() {
                self.job.monitor.set_phase(Phase::Running);
            }
            let Some(news) = &driving else {
                match cause {
                    Some(cause) => return cause,
                    None => self.job.signal.wait(TICK),
                }
                continue;
            };
            for news in news.try_iter() {
                match news {
                    News::Checkpoint(stats) => {
                        peers.broadcast(|| Message::Checkpoint(stats.clone()));
                        self.job.monitor.checkpoint(*stats);
                    }
                    News::Ended(result) => return verdict(result, cause),
                }
            }
            self.job.signal.wait(TICK);
        }
    }

    fn poll(
        &self,
        run: &Run,
        peers: &Peers,
        stop_sent: &mut bool,
        send: &dyn Fn(Input),
    ) -> Result<(), Stopped> {
        while let Some(message) = peers.receive()? {
            match message {
                Message::Stop => send(Input::Stop(None, Reply::ignore())),
                Message::Checkpoint(stats) => self.job.monitor.checkpoint(*stats),
                _ => return Err(Stopped::PeerLost("a peer is in another run".to_owned())),
            }
        }
        run.failure().map_or(Ok(()), Err)?;
        self.job.requests.take().into_iter().for_each(send);
        match self.job.requests.ending() {
            Some(Ending::Canceled) => return Err(Stopped::Ended(Ending::Canceled)),
            Some(_) if std::mem::replace(stop_sent, true) => {}
            Some(_) if peers.is_leader() => send(Input::Stop(None, Reply::ignore())),
            Some(_) => peers.tell_leader(&Message::Stop),
            None => {}
        }
        Ok(())
    }

    /// Runs the coordinator on a thread that nothing else can hold up.
    fn drive<'s>(
        &'s self,
        scope: &'s Scope<'s, '_>,
        driver: Box<Driver>,
        inputs: UnboundedReceiver<Input>,
        leader: Option<Leader>,
    ) -> mpsc::Receiver<News> {
        let ((sender, news), span) = (mpsc::channel(), tracing::info_span!("coordinator"));
        let tell = move |news| {
            let _ = sender.send(news);
            self.job.signal.raise();
        };
        let unstarted = tell.clone();
        let thread = thread::Builder::new().name("holdpoint-coordinator".into());
        let spawned = thread.spawn_scoped(scope, move || {
            let _context = (self.threads.enter(), span.enter());
            let outputs = |output| match output {
                Output::Command(command) => {
                    leader.iter().for_each(|leader| leader.command(command))
                }
                Output::Checkpoint(stats) => tell(News::Checkpoint(Box::new(stats))),
                Output::Cleaner { backlog, failures, .. } => {
                    self.job.monitor.cleaner(backlog, failures)
                }
                _ => {}
            };
            let ended = catch_unwind(AssertUnwindSafe(|| block_on(driver.run(inputs, outputs))));
            tell(News::Ended(ended.map_err(|panic| Error::panicked("the coordinator", &*panic))));
        });
        if let Err(cause) = spawned {
            unstarted(News::Ended(Err(Error::system("start the coordinator", &cause))));
        }
        news
    }
}

enum News {
    Checkpoint(Box<CheckpointStats>),
    Ended(Result<Result<holdpoint_driver::Ending, holdpoint_driver::Error>, Error>),
}

fn failed(run: &Run, cause: String) -> Input {
    Input::Report(Report::Failed { worker: run.local.start as u32, cause })
}

/// Weighs how the coordinator ended against the `cause`, if any, for which it was told to.
fn verdict(
    result: Result<Result<holdpoint_driver::Ending, holdpoint_driver::Error>, Error>,
    cause: Option<Stopped>,
) -> Stopped {
    match (result, cause) {
        (Err(error), _) => error.into(),
        (Ok(Ok(holdpoint_driver::Ending::Finished(_))), _) => Stopped::Ended(Ending::Finished),
        (Ok(Ok(holdpoint_driver::Ending::Stopped(_))), _) => Stopped::Ended(Ending::Stopped),
        (Ok(Ok(_)), cause) => cause.unwrap_or(Stopped::Ended(Ending::Canceled)),
        // The worker's own error says more, unless it is only the echo of being replaced.
        (Ok(Err(error)), Some(cause)) if !error.is_fenced() && error.savepoint().is_none() => cause,
        (Ok(Err(error)), _) => Error::driver(&error).into(),
    }
}
