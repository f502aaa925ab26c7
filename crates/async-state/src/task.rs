use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::BoxError;

pub(crate) type LocalFuture<T> = Pin<Box<dyn Future<Output = Result<T, BoxError>>>>;

/// What the task that is being polled has asked for. The scheduler empties it after each poll.
///
/// Invariant: a task only borrows its [`Task`], so all that is here belongs to that one task.
pub(crate) struct Outbox<Q, A> {
    pub(crate) requests: Vec<(Q, Rc<AnswerCell<A>>)>,
    pub(crate) follow_ups: VecDeque<LocalFuture<()>>,
}

/// A running task's link to its [`Controller`](crate::Controller).
pub struct Task<K, Q, A> {
    pub(crate) key: Rc<K>,
    pub(crate) outbox: Rc<RefCell<Outbox<Q, A>>>,
}

impl<K: 'static, Q: 'static, A: 'static> Task<K, Q, A> {
    /// The key that this task holds.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Puts `request` into the next batch, whether or not its answer is awaited.
    ///
    /// The task holds its key until all its requests are answered, so a write need not be awaited
    /// for the key's next record to see it. Two requests of one task may travel in different
    /// batches: await the first if their order matters.
    pub fn request(&self, request: Q) -> Answer<A> {
        let cell = Rc::new(AnswerCell { answer: Cell::new(None), waker: Cell::new(None) });
        self.outbox.borrow_mut().requests.push((request, Rc::clone(&cell)));
        Answer(cell)
    }

    /// Queues more work on this key. It starts once this task and earlier follow-ups have ended,
    /// ahead of the key's queued records, and never waits for room.
    pub fn follow_up(&self, work: impl AsyncFnOnce(&Self) -> Result<(), BoxError> + 'static) {
        let task = Self { key: Rc::clone(&self.key), outbox: Rc::clone(&self.outbox) };
        self.outbox.borrow_mut().follow_ups.push_back(task.into_future(work));
    }

    pub(crate) fn into_future(
        self,
        work: impl AsyncFnOnce(&Self) -> Result<(), BoxError> + 'static,
    ) -> LocalFuture<()> {
        Box::pin(async move { work(&self).await })
    }
}

impl<K: fmt::Debug, Q, A> fmt::Debug for Task<K, Q, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").field("key", &self.key).finish_non_exhaustive()
    }
}

pub(crate) struct AnswerCell<A> {
    answer: Cell<Option<A>>,
    waker: Cell<Option<Waker>>,
}

impl<A> AnswerCell<A> {
    pub(crate) fn fill(&self, answer: A) {
        self.answer.set(Some(answer));
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// The back end's answer to one request. If the back end fails, the controller stops instead.
pub struct Answer<A>(Rc<AnswerCell<A>>);

impl<A> Future for Answer<A> {
    type Output = A;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<A> {
        match self.0.answer.take() {
            Some(answer) => Poll::Ready(answer),
            None => {
                self.0.waker.set(Some(cx.waker().clone()));
                Poll::Pending
            }
        }
    }
}

impl<A> fmt::Debug for Answer<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").finish_non_exhaustive()
    }
}
