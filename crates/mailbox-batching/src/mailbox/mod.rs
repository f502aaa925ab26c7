//! The mailbox and its senders. They belong together, since mail is handed the mailbox that runs it.

mod builder;
pub(crate) mod queue;
mod sender;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use self::builder::MailboxBuilder;
use self::queue::{Callback, Mail, Queue};
pub use self::sender::{BatchRunner, MailSender};
use crate::MailError;

/// The task's end: it runs mail and callbacks, giving each `&mut C`.
///
/// It can move to another thread, but only one thread can use it. Dropping it closes it and drops
/// what has not run.
pub struct Mailbox<C> {
    queue: Arc<Queue<C>>,
    /// Callbacks that have left the queue, oldest first. They are kept here and not in a stack
    /// frame, so that a yield, an error or a panic cannot strand them.
    taken: RefCell<VecDeque<Callback<C>>>,
    /// How many of `taken` the mail that is running may still run.
    budget: Cell<usize>,
    depth: Cell<usize>,
    stats: Cell<MailboxStats>,
    batch_size: usize,
    max_depth: usize,
}

/// What a mailbox has started to run so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MailboxStats {
    /// Mails, batches included.
    pub mails: u64,
    /// Mails that carried callbacks.
    pub batches: u64,
    /// Callbacks in those batches.
    pub callbacks: u64,
}

impl<C> Mailbox<C> {
    /// A mailbox with the defaults of [`MailboxBuilder`], and no wake-up hook.
    pub fn new() -> Self {
        MailboxBuilder::default().build()
    }

    pub(crate) fn with_queue(queue: Queue<C>, batch_size: usize, max_depth: usize) -> Self {
        Self {
            queue: Arc::new(queue),
            taken: RefCell::default(),
            budget: Cell::new(0),
            depth: Cell::new(0),
            stats: Cell::default(),
            batch_size,
            max_depth,
        }
    }

    /// An end that posts one mail for each closure.
    pub fn sender(&self) -> MailSender<C> {
        MailSender(Arc::clone(&self.queue))
    }

    /// An end that submits callbacks, to be run in batches.
    pub fn runner(&self) -> BatchRunner<C> {
        BatchRunner(Arc::clone(&self.queue))
    }

    /// Whether a yield would find something to run. It takes no lock.
    #[inline]
    pub fn has_mail(&self) -> bool {
        !self.taken.borrow().is_empty() || self.queue.has_mail()
    }

    /// Runs the mails that are queued now, and returns how many. It never waits, and leaves later
    /// mail for the next call, so busy senders cannot keep the task here.
    ///
    /// # Errors
    ///
    /// As [`try_yield`](Self::try_yield).
    #[inline]
    pub fn drain(&self, context: &mut C) -> Result<usize, MailError> {
        if !self.has_mail() {
            return Ok(0);
        }
        let _wake = WakeIfMailIsLeft(self);
        let queued = self.queue.mails().max(1);
        let mut ran = 0;
        while ran < queued && self.try_yield(context)? {
            ran += 1;
        }
        Ok(ran)
    }

    /// Runs the next mail if there is one, and returns whether there was.
    ///
    /// From inside a mail it runs just one callback of a batch, so that the caller can return as
    /// soon as what it waits for has run, and the stack stays shallow.
    ///
    /// # Errors
    ///
    /// [`MailError::Failed`] from the first closure that fails, or [`MailError::TooDeep`]. After an
    /// error, as after a closure's panic, the rest stays queued and the mailbox can be used on.
    pub fn try_yield(&self, context: &mut C) -> Result<bool, MailError> {
        let depth = self.depth.get();
        if depth >= self.max_depth {
            return Err(MailError::TooDeep { limit: self.max_depth });
        }
        let _running = Running::enter(self);
        if self.budget.get() == 0 {
            match self.start_mail() {
                None => return Ok(false),
                Some(Mail::Single(mut mail)) => return mail(context, self).map(|()| true),
                Some(Mail::Batch) => {}
            }
        }
        for _ in 0..if depth == 0 { self.budget.get() } else { 1 } {
            let Some(mut callback) = self.next_callback() else { break };
            callback(context, self)?;
        }
        Ok(true)
    }

    /// As [`try_yield`](Self::try_yield), but parks the thread until there is something to run.
    ///
    /// # Errors
    ///
    /// Also [`MailError::Closed`] if nothing can come any more.
    pub fn yield_now(&self, context: &mut C) -> Result<(), MailError> {
        while !self.try_yield(context)? {
            if !self.wait(None) {
                return Err(MailError::Closed);
            }
        }
        Ok(())
    }

    /// Parks the thread until there is mail, the mailbox is closed, or `timeout` has passed.
    /// Returns whether there is mail.
    pub fn wait(&self, timeout: Option<Duration>) -> bool {
        self.has_mail() || self.queue.wait(timeout)
    }

    /// Refuses all further mail and callbacks. Those that were taken can still be run.
    pub fn close(&self) {
        self.queue.close();
    }

    /// Whether it was closed.
    pub fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }

    /// What it has run so far.
    pub fn stats(&self) -> MailboxStats {
        let mut stats = self.stats.get();
        stats.callbacks -= self.budget.get() as u64;
        stats
    }

    fn start_mail(&self) -> Option<Mail<C>> {
        self.end_batch();
        let mut taken = self.taken.borrow_mut();
        let mail = self.queue.take(&mut taken, self.batch_size)?;
        let mut stats = self.stats.get();
        stats.mails += 1;
        if matches!(mail, Mail::Batch) {
            self.budget.set(taken.len().min(self.batch_size));
            stats.batches += 1;
            stats.callbacks += self.budget.get() as u64;
        }
        self.stats.set(stats);
        Some(mail)
    }

    #[inline]
    fn next_callback(&self) -> Option<Callback<C>> {
        self.budget.set(self.budget.get().checked_sub(1)?);
        let mut taken = self.taken.borrow_mut();
        if taken.len() == 1 {
            self.queue.started_all_taken();
        }
        taken.pop_front()
    }

    /// The callbacks that are left get a new mail, behind the mail that has come meanwhile.
    fn end_batch(&self) {
        self.stats.set(self.stats());
        self.budget.set(0);
        if !self.taken.borrow().is_empty() {
            self.queue.requeue_batch();
        }
    }
}

/// Ends the batch when the outermost mail returns, fails or panics.
struct Running<'a, C>(&'a Mailbox<C>);

impl<'a, C> Running<'a, C> {
    fn enter(mailbox: &'a Mailbox<C>) -> Self {
        mailbox.depth.update(|depth| depth + 1);
        Self(mailbox)
    }
}

impl<C> Drop for Running<'_, C> {
    fn drop(&mut self) {
        self.0.depth.update(|depth| depth - 1);
        if self.0.depth.get() == 0 {
            self.0.end_batch();
        }
    }
}

/// Mail that joined a queue which was not empty has woken nobody.
struct WakeIfMailIsLeft<'a, C>(&'a Mailbox<C>);

impl<C> Drop for WakeIfMailIsLeft<'_, C> {
    fn drop(&mut self) {
        if self.0.has_mail() {
            self.0.queue.call_wake_hook();
        }
    }
}

impl<C> Default for Mailbox<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> Drop for Mailbox<C> {
    fn drop(&mut self) {
        self.queue.abandon();
    }
}

impl<C> fmt::Debug for Mailbox<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mailbox").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
