use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, select};
use holdpoint_core::CheckpointId;
use parking_lot::Mutex;

use crate::ledger::Ledger;
use crate::{HookContext, HookError, HookReport, SnapshotError};

/// Work that has passed a barrier and that no call of the hook has covered yet.
pub(crate) struct Backlog<W> {
    sealed: Mutex<VecDeque<(CheckpointId, Vec<W>)>>,
    /// Also counts what the lane has taken out and still holds.
    items: AtomicUsize,
}

impl<W> Backlog<W> {
    pub(crate) fn new() -> Self {
        Self { sealed: Mutex::default(), items: AtomicUsize::new(0) }
    }

    pub(crate) fn len(&self) -> usize {
        self.items.load(Ordering::Relaxed)
    }

    pub(crate) fn seal(&self, checkpoint: CheckpointId, work: Vec<W>) {
        if !work.is_empty() {
            self.items.fetch_add(work.len(), Ordering::Relaxed);
            self.sealed.lock().push_back((checkpoint, work));
        }
    }

    fn take_up_to(&self, checkpoint: CheckpointId, work: &mut Vec<W>) {
        let due: Vec<_> = {
            let mut sealed = self.sealed.lock();
            let due = sealed.iter().take_while(|(id, _)| *id <= checkpoint).count();
            sealed.drain(..due).collect()
        };
        for (_, mut more) in due {
            if work.is_empty() {
                *work = more;
            } else {
                work.append(&mut more);
            }
        }
    }

    /// A hook may also put work into its `Vec`, so `left` can be the larger.
    fn settle(&self, offered: usize, left: usize) {
        self.items.fetch_add(left.wrapping_sub(offered), Ordering::Relaxed);
    }
}

/// Runs one operator's hook: one call at a time, in checkpoint order.
///
/// A lane is `Send` but its future is not, so a hook may hold anything across an `await`. Give
/// each lane a thread of its own, and a hook that blocks delays only itself.
#[must_use = "no hook runs until the lane is run"]
pub struct Lane {
    start: Box<dyn FnOnce() -> LocalBoxFuture<'static, Result<(), SnapshotError>> + Send>,
    running: Running,
}

/// Fails the waiting checkpoints if the lane goes away under them.
struct Running(Arc<Ledger>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.drop_lane();
    }
}

impl Lane {
    pub(crate) fn new<W, H>(hook: H, ledger: Arc<Ledger>, backlog: Arc<Backlog<W>>) -> Self
    where
        W: Send + 'static,
        H: AsyncFnMut(&mut Vec<W>, &HookContext) -> Result<(), HookError> + Send + 'static,
    {
        let running = Running(Arc::clone(&ledger));
        Self { start: Box::new(|| call_in_order(hook, ledger, backlog).boxed_local()), running }
    }

    /// Calls the hook for each checkpoint, until the [`HookHandle`](crate::HookHandle) is dropped.
    ///
    /// # Errors
    ///
    /// [`SnapshotError::Fatal`] if the hook returned a fatal error or panicked. Fail the task on
    /// it: if that checkpoint had been aborted, only later outcomes would tell.
    pub async fn run(self) -> Result<(), SnapshotError> {
        let Self { start, running } = self;
        let ledger = &running.0;
        // After a panic the hook and its work are dropped, never looked at again.
        let ended = AssertUnwindSafe(start()).catch_unwind().await.unwrap_or_else(|panic| {
            let cause = format!("the hook panicked: {}", panic_message(&*panic));
            Err(HookError::fatal(cause).at(ledger.last_started()))
        });
        ended.inspect_err(|failure| ledger.fail(failure.clone()))
    }
}

impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lane").finish_non_exhaustive()
    }
}

async fn call_in_order<W>(
    mut hook: impl AsyncFnMut(&mut Vec<W>, &HookContext) -> Result<(), HookError>,
    ledger: Arc<Ledger>,
    backlog: Arc<Backlog<W>>,
) -> Result<(), SnapshotError> {
    let mut work = Vec::new();
    while let Some(context) = poll_fn(|cx| ledger.poll_start(cx)).await {
        let checkpoint = context.checkpoint();
        backlog.take_up_to(checkpoint, &mut work);
        let offered = work.len();
        let canceled = context.cancellation().canceled();
        let result = match select(canceled, pin!(hook(&mut work, &context))).await {
            Either::Left(_) => Err(SnapshotError::Aborted { checkpoint }),
            Either::Right((result, _)) => result.map_err(|error| error.at(checkpoint)),
        };
        match result {
            Ok(()) => work.clear(),
            Err(fatal @ SnapshotError::Fatal { .. }) => return Err(fatal),
            Err(_) => {}
        }
        backlog.settle(offered, work.len());
        let attachment = context.into_attachment();
        ledger.finish(checkpoint, result.map(|()| HookReport { attachment }));
    }
    Ok(())
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("(no message)")
}
