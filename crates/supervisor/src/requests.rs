use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};

use futures::task::AtomicWaker;
use holdpoint_core::Epoch;
use holdpoint_driver::Input;
use parking_lot::Mutex;

use crate::claims::Claims;

/// What users have asked of a job, until its supervisor takes it. Any thread may add to it.
pub struct Requests {
    supervisor: Arc<Supervisor>,
    state: Mutex<State>,
}

#[derive(Default)]
struct Supervisor(AtomicWaker);

impl Wake for Supervisor {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

struct State {
    /// `None` once nobody will answer. Each entry has a caller who waits, which bounds it.
    queue: Option<Vec<Input>>,
    wish: Option<Wish>,
    /// Those of the supervisor, once there is one.
    claims: Option<Arc<Claims>>,
}

/// How the user wants the job to end. The later overrides the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wish {
    Stop,
    Cancel,
}

impl Default for Requests {
    fn default() -> Self {
        let state = Mutex::new(State { queue: Some(Vec::new()), wish: None, claims: None });
        Self { supervisor: Arc::default(), state }
    }
}

impl Requests {
    /// Asks for a last checkpoint, and then the end.
    pub fn stop(&self) {
        self.change(|state| state.wish = state.wish.max(Some(Wish::Stop)));
    }

    /// Asks for the end without a last checkpoint.
    pub fn cancel(&self) {
        self.change(|state| state.wish = Some(Wish::Cancel));
    }

    /// Queues `request` until a coordinator runs. Returns whether one still may.
    pub fn ask(&self, request: Input) -> bool {
        self.change(|state| state.queue.as_mut().map(|queue| queue.push(request))).is_some()
    }

    /// Fails every request, now and later.
    pub fn close(&self) {
        let unanswered = self.state.lock().queue.take();
        drop(unanswered);
    }

    /// Has the supervisor look at its [`Process`](crate::Process) again.
    pub fn waker(&self) -> Waker {
        Arc::clone(&self.supervisor).into()
    }

    /// The epoch that this process claimed last. A request from outside names the run that it is for.
    pub fn epoch(&self) -> Option<Epoch> {
        self.state.lock().claims.as_ref()?.epoch()
    }

    /// Whether a claim with this nonce is this process's.
    pub fn has_claimed(&self, nonce: u64) -> bool {
        self.state.lock().claims.as_ref().is_some_and(|claims| claims.has_drawn(nonce))
    }

    pub(crate) fn start_claims(&self, first_nonce: u64) -> Arc<Claims> {
        Arc::clone(self.state.lock().claims.insert(Arc::new(Claims::new(first_nonce))))
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.supervisor.0.wake();
        result
    }

    pub(crate) fn register(&self, supervisor: &Waker) {
        self.supervisor.0.register(supervisor);
    }

    pub(crate) fn take_wish(&self) -> Option<Wish> {
        self.state.lock().wish.take()
    }

    pub(crate) fn take(&self) -> Vec<Input> {
        self.state.lock().queue.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests").finish_non_exhaustive()
    }
}
