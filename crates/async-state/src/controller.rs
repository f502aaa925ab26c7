use std::fmt;
use std::hash::Hash;
use std::num::NonZeroUsize;

use holdpoint_mailbox_batching::{MailError, Mailbox, MailboxBuilder};

use crate::scheduler::Scheduler;
use crate::{BoxError, ControllerBuilder, ControllerStats, Error, Task};

/// Runs a task for each record with a key `K`, and batches their requests `Q` for answers `A`.
///
/// A thread of its own needs only [`submit`](Self::submit), [`flush`](Self::flush) and
/// [`drain`](Self::drain), which park when they must. An event loop that must not park gives a
/// [waker](ControllerBuilder::waker), submits while [`has_room`](Self::has_room), calls
/// [`run_ready`](Self::run_ready) when woken and `flush` when it has no input, and holds barriers
/// back until [`in_flight`](Self::in_flight) is zero.
///
/// A task's panic passes through the call that ran it, and stops the controller.
pub struct Controller<K, Q, A> {
    mailbox: Mailbox<Scheduler<K, Q, A>>,
    scheduler: Scheduler<K, Q, A>,
    stopped: bool,
}

impl ControllerBuilder {
    /// As [`Controller::new`], with these limits.
    pub fn build<K, Q, A, T>(
        mut self,
        mut backend: impl FnMut(Vec<Q>) -> T + 'static,
    ) -> Controller<K, Q, A>
    where
        K: Hash + Eq + 'static,
        Q: 'static,
        A: 'static,
        T: Future<Output = Result<Vec<A>, BoxError>> + 'static,
    {
        // Each slot has at most one callback waiting, so the controller's limits bound the mailbox.
        let mut mailbox = MailboxBuilder::default().capacity(NonZeroUsize::MAX);
        if let Some(waker) = self.waker.take() {
            mailbox = mailbox.waker(waker);
        }
        let mailbox = mailbox.build();
        let scheduler =
            Scheduler::new(self, mailbox.runner(), Box::new(move |batch| Box::pin(backend(batch))));
        Controller { mailbox, scheduler, stopped: false }
    }
}

impl<K: Hash + Eq + 'static, Q: 'static, A: 'static> Controller<K, Q, A> {
    /// A controller with the defaults of [`ControllerBuilder`].
    ///
    /// `backend` starts a trip: a future of one answer for each request, in the same order. Several
    /// trips may be under way, and may end in any order. They are polled on the controller's
    /// thread, so they should leave blocking work to another.
    pub fn new<T>(backend: impl FnMut(Vec<Q>) -> T + 'static) -> Self
    where
        T: Future<Output = Result<Vec<A>, BoxError>> + 'static,
    {
        ControllerBuilder::default().build(backend)
    }

    /// Starts a record's task, or queues it behind the earlier ones of its key. At the limit of
    /// records in flight, it first works or parks until one has ended.
    ///
    /// # Errors
    ///
    /// The first failure of any task or trip that runs during the call.
    pub fn submit(
        &mut self,
        key: K,
        work: impl AsyncFnOnce(&Task<K, Q, A>) -> Result<(), BoxError> + 'static,
    ) -> Result<(), Error> {
        self.stop_on_failure(|this| {
            this.work_until(Scheduler::has_room)?;
            this.scheduler.admit(key, work)?;
            this.scheduler.send_if_overdue()
        })
    }

    /// Runs the tasks that can go on, and sends a batch that is full or overdue. It never parks.
    ///
    /// # Errors
    ///
    /// The first failure of a task or a trip.
    pub fn run_ready(&mut self) -> Result<(), Error> {
        self.stop_on_failure(Self::run_callbacks)
    }

    /// Sends the waiting requests now. Call it whenever the thread would otherwise idle.
    ///
    /// # Errors
    ///
    /// [`Error::Backend`] if the trip fails at once.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.stop_on_failure(|this| this.scheduler.send())
    }

    /// Works or parks until every record has ended, with all its requests and follow-ups.
    ///
    /// # Errors
    ///
    /// The first failure of a task or a trip.
    pub fn drain(&mut self) -> Result<(), Error> {
        self.stop_on_failure(|this| this.work_until(|scheduler| scheduler.in_flight() == 0))
    }

    /// Whether [`submit`](Self::submit) would take a record without waiting.
    pub fn has_room(&self) -> bool {
        self.scheduler.has_room()
    }

    /// Whether [`run_ready`](Self::run_ready) has tasks to run. It takes no lock.
    pub fn has_mail(&self) -> bool {
        self.mailbox.has_mail()
    }

    /// How many records have not ended, counting their requests and follow-ups as part of them.
    pub fn in_flight(&self) -> usize {
        self.scheduler.in_flight()
    }

    /// What it has done so far.
    pub fn stats(&self) -> ControllerStats {
        let mail = self.mailbox.stats();
        ControllerStats { mails: mail.batches, callbacks: mail.callbacks, ..self.scheduler.stats }
    }

    /// Callbacks come first, since they free room and fill the batch. Each turn runs something,
    /// sends something or parks, so this never spins.
    fn work_until(&mut self, done: impl Fn(&Scheduler<K, Q, A>) -> bool) -> Result<(), Error> {
        while !done(&self.scheduler) {
            if self.mailbox.has_mail() {
                self.run_callbacks()?;
            } else if self.scheduler.has_unsent_requests() {
                self.scheduler.send()?;
            } else {
                self.scheduler.stats.parks += 1;
                self.mailbox.wait(None);
            }
        }
        Ok(())
    }

    fn run_callbacks(&mut self) -> Result<(), Error> {
        match self.mailbox.drain(&mut self.scheduler) {
            Ok(_) => self.scheduler.send_if_overdue(),
            Err(MailError::Failed(cause)) => Err(cause.downcast().map_or_else(Error::Task, |e| *e)),
            Err(other) => unreachable!("no callback of the controller yields: {other}"),
        }
    }

    /// The flag is set first, so that a panic leaves it set too.
    fn stop_on_failure(
        &mut self,
        call: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if std::mem::replace(&mut self.stopped, true) {
            return Err(Error::Stopped);
        }
        call(self)?;
        self.stopped = false;
        Ok(())
    }
}

impl<K, Q, A> fmt::Debug for Controller<K, Q, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("stats", &self.scheduler.stats).finish_non_exhaustive()
    }
}
