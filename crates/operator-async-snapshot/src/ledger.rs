use std::collections::BTreeMap;
use std::task::{Context, Poll};

use futures::channel::oneshot;
use futures::task::AtomicWaker;
use holdpoint_core::CheckpointId;
use parking_lot::Mutex;

use crate::context::CancelOnDrop;
use crate::{Barrier, Cancellation, HookContext, HookError, Notices, SnapshotError};

/// What a hook that succeeded leaves for its checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct HookReport {
    /// The bytes that it attached. The engine stores them, and gives them back on a restore.
    pub attachment: Option<Vec<u8>>,
}

pub(crate) type Verdict = Result<HookReport, SnapshotError>;

/// The checkpoints whose async phase is open, shared by a handle, its lane and its outcomes.
///
/// Invariant: neither a hook nor a waker runs under the lock, so no caller waits for one. Entries
/// are therefore taken out under it and dropped after.
#[derive(Default)]
pub(crate) struct Ledger {
    state: Mutex<State>,
    lane: AtomicWaker,
}

#[derive(Default)]
struct State {
    open: BTreeMap<CheckpointId, Open>,
    notices: Notices,
    begun: Option<CheckpointId>,
    started: Option<CheckpointId>,
    failure: Option<SnapshotError>,
    handle_dropped: bool,
}

/// Dropping it is what aborts a checkpoint.
struct Open {
    barrier: Barrier,
    cancellation: Cancellation,
    verdict: Option<oneshot::Sender<Verdict>>,
    _cancel: CancelOnDrop,
}

impl Ledger {
    pub(crate) fn begin(
        &self,
        barrier: Barrier,
        max_open: usize,
    ) -> Result<(oneshot::Receiver<Verdict>, Cancellation), SnapshotError> {
        let checkpoint = barrier.id;
        let mut state = self.state.lock();
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        if let Some(begun) = state.begun.filter(|&begun| begun >= checkpoint) {
            let cause = format!("it began after checkpoint {begun}, but ids must rise");
            return Err(HookError::fatal(cause).at(checkpoint));
        }
        state.begun = Some(checkpoint);
        if state.notices.has_ended(checkpoint) {
            return Err(SnapshotError::Aborted { checkpoint });
        }
        let (sender, receiver) = oneshot::channel();
        let (_cancel, cancellation) = Cancellation::new();
        let verdict = Some(sender);
        let open = Open { barrier, cancellation: cancellation.clone(), verdict, _cancel };
        state.open.insert(checkpoint, open);
        let _oldest = (state.open.len() > max_open).then(|| state.open.pop_first());
        drop(state);
        self.lane.wake();
        Ok((receiver, cancellation))
    }

    /// The next call of the hook, or `None` once there can be no more.
    pub(crate) fn poll_start(&self, cx: &Context<'_>) -> Poll<Option<HookContext>> {
        self.lane.register(cx.waker());
        let mut state = self.state.lock();
        if state.handle_dropped {
            return Poll::Ready(None);
        }
        let next = state.open.values().find(|open| Some(open.barrier.id) > state.started);
        let Some(next) = next else { return Poll::Pending };
        let committed = state.notices.last_committed();
        let context = HookContext::new(next.barrier, committed, next.cancellation.clone());
        state.started = Some(context.checkpoint());
        Poll::Ready(Some(context))
    }

    /// The checkpoint stays open, so that an abort still reaches an upload joined to it.
    pub(crate) fn finish(&self, checkpoint: CheckpointId, verdict: Verdict) {
        let sender = self.state.lock().open.get_mut(&checkpoint).and_then(|o| o.verdict.take());
        if let Some(sender) = sender {
            // Nobody listens if the outcome was dropped just now.
            let _ = sender.send(verdict);
        }
    }

    pub(crate) fn forget(&self, checkpoint: CheckpointId) {
        let _open = self.state.lock().open.remove(&checkpoint);
    }

    pub(crate) fn abort(&self, checkpoint: CheckpointId) -> bool {
        let is_news = self.state.lock().notices.abort(checkpoint);
        self.forget(checkpoint);
        is_news
    }

    pub(crate) fn commit(&self, checkpoint: CheckpointId) -> bool {
        let mut state = self.state.lock();
        let is_news = state.notices.commit(checkpoint);
        let later = state.open.split_off(&checkpoint);
        let _overtaken = std::mem::replace(&mut state.open, later);
        drop(state);
        is_news
    }

    /// Ends the checkpoints that still wait for the hook. One whose hook has succeeded stays good.
    pub(crate) fn fail(&self, failure: SnapshotError) {
        let mut state = self.state.lock();
        let failure = state.failure.get_or_insert(failure).clone();
        let waiting: Vec<_> = state.open.values_mut().filter_map(|o| o.verdict.take()).collect();
        drop(state);
        for sender in waiting {
            let _ = sender.send(Err(failure.clone()));
        }
    }

    pub(crate) fn failure(&self) -> Option<SnapshotError> {
        self.state.lock().failure.clone()
    }

    pub(crate) fn last_started(&self) -> CheckpointId {
        self.state.lock().started.unwrap_or(CheckpointId::new(0))
    }

    pub(crate) fn drop_lane(&self) {
        if !self.state.lock().handle_dropped {
            self.fail(HookError::fatal("the hook's lane was dropped").at(self.last_started()));
        }
    }

    pub(crate) fn drop_handle(&self) {
        let mut state = self.state.lock();
        state.handle_dropped = true;
        let _open = std::mem::take(&mut state.open);
        drop(state);
        self.lane.wake();
    }
}
