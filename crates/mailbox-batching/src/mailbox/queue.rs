use std::collections::VecDeque;
use std::sync::PoisonError;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use smallbox::space::S4;
use smallbox::{SmallBox, smallbox};

use crate::sync::{AtomicUsize, Condvar, Mutex, MutexGuard, linger};
use crate::{MailError, Mailbox, Refused};

pub(crate) type WakeHook = Box<dyn Fn() + Send + Sync>;

/// A closure of up to four words is stored in place, which spares an allocation for each callback.
pub(crate) type Callback<C> =
    SmallBox<dyn FnMut(&mut C, &Mailbox<C>) -> Result<(), MailError> + Send, S4>;

#[inline]
pub(crate) fn callback<C>(
    closure: impl FnOnce(&mut C, &Mailbox<C>) -> Result<(), MailError> + Send + 'static,
) -> Callback<C> {
    let mut closure = Some(closure);
    smallbox!(move |context: &mut C, mailbox: &Mailbox<C>| {
        closure.take().expect("a callback runs once")(context, mailbox)
    })
}

pub(crate) enum Mail<C> {
    Single(Callback<C>),
    /// Stands for whichever callbacks wait when it starts.
    Batch,
}

/// The part of a mailbox that all threads share.
///
/// Invariant: a callback and its mail are queued under one lock, so no interleaving can leave a
/// callback without a mail, or queue two. No closure runs or is dropped under that lock.
pub(crate) struct Queue<C> {
    state: Mutex<State<C>>,
    arrived: Condvar,
    waiting: Waiting,
    capacity: usize,
    wake: Option<WakeHook>,
}

/// The task polls this, so it has a cache line apart from the lock's.
#[repr(align(128))]
struct Waiting {
    /// Mirrors `state.mails.len()`.
    mails: AtomicUsize,
    /// 1 while the task has taken callbacks that it has not started, and otherwise 0.
    taken: AtomicUsize,
}

struct State<C> {
    mails: VecDeque<Mail<C>>,
    callbacks: VecDeque<Callback<C>>,
    /// How many callbacks the task has taken beyond the batch that it runs.
    held_back: usize,
    batch_queued: bool,
    parked: bool,
    closed: bool,
}

impl<C> Queue<C> {
    pub(crate) fn new(capacity: usize, wake: Option<WakeHook>) -> Self {
        let state = Mutex::new(State {
            mails: VecDeque::new(),
            callbacks: VecDeque::new(),
            held_back: 0,
            batch_queued: false,
            parked: false,
            closed: false,
        });
        let waiting = Waiting { mails: AtomicUsize::new(0), taken: AtomicUsize::new(0) };
        Self { state, arrived: Condvar::new(), waiting, capacity, wake }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, State<C>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.mails() > 0
    }

    /// Also counts the rest of the batch that runs. A batch is noted as taken before its mail leaves
    /// the count, so reading in this order misses neither.
    #[inline]
    pub(crate) fn has_unstarted(&self) -> bool {
        self.has_mail() || self.waiting.taken.load(Ordering::Acquire) > 0
    }

    /// Says that the task has started the last callback that it took.
    pub(crate) fn started_all_taken(&self) {
        self.waiting.taken.store(0, Ordering::Release);
    }

    #[inline]
    pub(crate) fn mails(&self) -> usize {
        self.waiting.mails.load(Ordering::Acquire)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.lock().closed
    }

    #[inline]
    pub(crate) fn post<F>(
        &self,
        closure: F,
        erase: impl FnOnce(F) -> Callback<C>,
    ) -> Result<(), Refused<F>> {
        let state = self.lock();
        let closure = self.admit(&state, state.mails.len(), closure)?;
        self.push(state, Mail::Single(erase(closure)));
        Ok(())
    }

    #[inline]
    pub(crate) fn submit<F>(
        &self,
        closure: F,
        erase: impl FnOnce(F) -> Callback<C>,
    ) -> Result<(), Refused<F>> {
        let mut state = self.lock();
        let closure = self.admit(&state, state.callbacks.len() + state.held_back, closure)?;
        state.callbacks.push_back(erase(closure));
        self.ensure_batch(state);
        Ok(())
    }

    #[inline]
    fn admit<F>(&self, state: &State<C>, waiting: usize, closure: F) -> Result<F, Refused<F>> {
        if state.closed {
            Err(Refused::Closed(closure))
        } else if waiting >= self.capacity {
            Err(Refused::Full(closure))
        } else {
            Ok(closure)
        }
    }

    /// Queues a mail for callbacks that the task has taken and not run. Works after closing too.
    pub(crate) fn requeue_batch(&self) {
        self.ensure_batch(self.lock());
    }

    #[inline]
    fn ensure_batch(&self, mut state: MutexGuard<'_, State<C>>) {
        if !state.batch_queued {
            state.batch_queued = true;
            self.push(state, Mail::Batch);
        }
    }

    fn push(&self, mut state: MutexGuard<'_, State<C>>, mail: Mail<C>) {
        state.mails.push_back(mail);
        self.waiting.mails.store(state.mails.len(), Ordering::Release);
        if state.mails.len() == 1 {
            self.notify(state);
        }
    }

    fn notify(&self, mut state: MutexGuard<'_, State<C>>) {
        let parked = std::mem::take(&mut state.parked);
        drop(state);
        if parked {
            self.arrived.notify_one();
        }
        self.call_wake_hook();
    }

    pub(crate) fn call_wake_hook(&self) {
        if let Some(wake) = &self.wake {
            wake();
        }
    }

    /// Takes the oldest mail. For a batch, all waiting callbacks move to the end of `taken`.
    pub(crate) fn take(
        &self,
        taken: &mut VecDeque<Callback<C>>,
        batch_size: usize,
    ) -> Option<Mail<C>> {
        let mut state = self.lock();
        let mail = state.mails.pop_front()?;
        if matches!(mail, Mail::Batch) {
            state.batch_queued = false;
            if taken.is_empty() {
                std::mem::swap(taken, &mut state.callbacks);
            } else {
                taken.append(&mut state.callbacks);
            }
            state.held_back = taken.len().saturating_sub(batch_size);
            self.waiting.taken.store(taken.len().min(1), Ordering::Release);
        }
        self.waiting.mails.store(state.mails.len(), Ordering::Release);
        Some(mail)
    }

    /// Parks until there is mail, the mailbox closes or the time is up. Returns whether there is mail.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> bool {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if timeout != Some(Duration::ZERO) {
            linger();
            if self.has_mail() {
                return true;
            }
        }
        let mut state = self.lock();
        while state.mails.is_empty() && !state.closed {
            state.parked = true;
            state = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                None => self.arrived.wait(state).unwrap_or_else(PoisonError::into_inner),
                Some(Duration::ZERO) => break,
                Some(left) => {
                    self.arrived.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
        state.parked = false;
        !state.mails.is_empty()
    }

    pub(crate) fn close(&self) {
        let mut state = self.lock();
        if !std::mem::replace(&mut state.closed, true) {
            self.notify(state);
        }
    }

    /// Closes, and drops what waits: a closure that holds a sender would keep the queue alive.
    pub(crate) fn abandon(&self) {
        let mut state = self.lock();
        state.closed = true;
        self.waiting.mails.store(0, Ordering::Release);
        self.waiting.taken.store(0, Ordering::Release);
        let _unrun = (std::mem::take(&mut state.mails), std::mem::take(&mut state.callbacks));
        drop(state);
    }
}
