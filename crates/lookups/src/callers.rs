use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use futures::channel::oneshot;
use parking_lot::Mutex;

use crate::{Answer, Question};

/// How many of one process's questions may be with the workers. It bounds all their queues, also
/// when callers give up and ask anew.
pub(crate) const MAX_IN_FLIGHT: usize = 1024;

/// The lookups that one process's callers wait for. It outlasts the job's runs.
#[derive(Default)]
pub struct Lookups(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each has a caller who waits, which bounds it.
    waiting: BTreeMap<u64, (Question, oneshot::Sender<Answer>)>,
    next_id: u64,
    /// Those with lower ids have been sent in this run.
    unsent: u64,
    in_flight: usize,
    sender: Option<Waker>,
    is_closed: bool,
}

/// Takes a lookup back when its caller has gone.
struct Caller(Arc<Lookups>, u64);

impl Drop for Caller {
    fn drop(&mut self) {
        self.0.0.lock().waiting.remove(&self.1);
    }
}

impl Lookups {
    /// Resolves to `None` if the job ends first.
    pub fn ask(
        self: &Arc<Self>,
        question: Question,
    ) -> impl Future<Output = Option<Answer>> + use<> {
        let ((answer, answered), state) = (oneshot::channel(), &mut *self.0.lock());
        let caller = Caller(Arc::clone(self), state.next_id);
        state.next_id += 1;
        if !state.is_closed {
            state.waiting.insert(caller.1, (question, answer));
            state.sender.iter().for_each(Waker::wake_by_ref);
        }
        async move {
            let _caller = caller;
            answered.await.ok()
        }
    }

    /// Fails every lookup, now and later.
    pub fn close(&self) {
        let state = &mut *self.0.lock();
        (state.is_closed, state.sender) = (true, None);
        state.waiting.clear();
    }

    /// A new run begins, in which `sender` wakes the worker that sends questions.
    pub(crate) fn start(&self, sender: Waker) {
        let state = &mut *self.0.lock();
        (state.unsent, state.in_flight, state.sender) = (0, 0, Some(sender));
    }

    pub(crate) fn take_unsent(&self) -> Vec<(u64, Question)> {
        let state = &mut *self.0.lock();
        let unsent = state.waiting.range(state.unsent..).take(MAX_IN_FLIGHT - state.in_flight);
        let unsent = Vec::from_iter(unsent.map(|(id, (question, _))| (*id, question.clone())));
        state.unsent = unsent.last().map_or(state.unsent, |(id, _)| id + 1);
        state.in_flight += unsent.len();
        unsent
    }

    pub(crate) fn answer(&self, id: u64, answer: Answer) {
        let state = &mut *self.0.lock();
        state.in_flight -= 1;
        if let Some((_, caller)) = state.waiting.remove(&id) {
            let _ = caller.send(answer);
        }
    }
}

/// Leaves users' keys out.
impl fmt::Debug for Lookups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookups").finish_non_exhaustive()
    }
}
