use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use holdpoint_core::{CheckpointId, CheckpointKind, Timestamp};
use parking_lot::Mutex;

/// What an engine knows about a checkpoint when its barrier reaches an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    pub(crate) id: CheckpointId,
    triggered_at: Timestamp,
    kind: CheckpointKind,
    worker: usize,
}

impl Barrier {
    /// The barrier of an ordinary checkpoint, on worker 0.
    pub fn new(id: CheckpointId, triggered_at: Timestamp) -> Self {
        Self { id, triggered_at, kind: CheckpointKind::Checkpoint, worker: 0 }
    }

    /// Sets why the checkpoint is taken.
    #[must_use]
    pub fn kind(self, kind: CheckpointKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets the index of the operator's worker.
    #[must_use]
    pub fn worker(self, worker: usize) -> Self {
        Self { worker, ..self }
    }
}

/// What a hook knows about the checkpoint that it runs for.
#[derive(Debug)]
pub struct HookContext {
    barrier: Barrier,
    last_committed: Option<CheckpointId>,
    cancellation: Cancellation,
    attachment: Mutex<Option<Vec<u8>>>,
}

impl HookContext {
    pub(crate) fn new(
        barrier: Barrier,
        last_committed: Option<CheckpointId>,
        cancellation: Cancellation,
    ) -> Self {
        Self { barrier, last_committed, cancellation, attachment: Mutex::new(None) }
    }

    pub(crate) fn into_attachment(self) -> Option<Vec<u8>> {
        self.attachment.into_inner()
    }

    /// The checkpoint's id.
    pub fn checkpoint(&self) -> CheckpointId {
        self.barrier.id
    }

    /// When the checkpoint was triggered.
    pub fn triggered_at(&self) -> Timestamp {
        self.barrier.triggered_at
    }

    /// Why the checkpoint is taken.
    pub fn kind(&self) -> CheckpointKind {
        self.barrier.kind
    }

    /// The index of the operator's worker.
    pub fn worker(&self) -> usize {
        self.barrier.worker
    }

    /// The newest checkpoint that was known to be committed when this call began.
    pub fn last_committed(&self) -> Option<CheckpointId> {
        self.last_committed
    }

    /// Whether the checkpoint was aborted. A hook that blocks its thread should ask now and then,
    /// and return a retriable error if so. One that awaits need not: its future is dropped.
    pub fn is_canceled(&self) -> bool {
        self.cancellation.is_canceled()
    }

    /// The same signal as a value, for threads and tasks that the hook starts.
    pub fn cancellation(&self) -> Cancellation {
        self.cancellation.clone()
    }

    /// Stores `bytes` in this checkpoint, in place of any that this call attached before. They
    /// come back when the job is restored from it.
    ///
    /// They belong to this checkpoint alone, which can still be aborted after the hook has
    /// succeeded. So attach all that a restore needs in every call, not only what is new.
    pub fn attach(&self, bytes: impl Into<Vec<u8>>) {
        *self.attachment.lock() = Some(bytes.into());
    }
}

/// Tells that a checkpoint no longer waits for its hook: it was aborted, or its outcome was taken.
#[derive(Clone, Debug)]
pub struct Cancellation {
    flag: Arc<AtomicBool>,
    signal: Shared<oneshot::Receiver<()>>,
}

impl Cancellation {
    pub(crate) fn new() -> (CancelOnDrop, Self) {
        let flag = Arc::new(AtomicBool::new(false));
        let (sender, receiver) = oneshot::channel();
        let guard = CancelOnDrop { flag: Arc::clone(&flag), _signal: sender };
        (guard, Self { flag, signal: receiver.shared() })
    }

    /// Whether it has happened.
    pub fn is_canceled(&self) -> bool {
        self.flag.load(Ordering::Acquire)
    }

    /// Ends when it happens.
    pub fn canceled(&self) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.signal.clone().map(drop)
    }
}

pub(crate) struct CancelOnDrop {
    flag: Arc<AtomicBool>,
    _signal: oneshot::Sender<()>,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.flag.store(true, Ordering::Release);
    }
}
