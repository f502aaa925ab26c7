use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use holdpoint_core::CheckpointId;

use crate::lane::Backlog;
use crate::ledger::Ledger;
use crate::{BacklogFull, Barrier, HookContext, HookError, Lane, Outcome, SnapshotError};

/// Splits a hook into the operator's end and the end that runs it, with the default limits.
///
/// The hook is called once for each checkpoint that is not aborted first, even with no work. It
/// gets all that was handed over before that barrier and is not covered yet, oldest first.
///
/// Take an item out of the `Vec` only once it is safely written: the hook may be canceled at any
/// `await`, and only what is still in the `Vec` is offered again.
pub fn hook<W, H>(hook: H) -> (HookHandle<W>, Lane)
where
    W: Send + 'static,
    H: AsyncFnMut(&mut Vec<W>, &HookContext) -> Result<(), HookError> + Send + 'static,
{
    HookBuilder::default().build(hook)
}

/// The limits of a [`hook`].
#[derive(Clone, Copy, Debug)]
pub struct HookBuilder {
    max_backlog: usize,
    max_open_checkpoints: usize,
}

impl Default for HookBuilder {
    fn default() -> Self {
        Self { max_backlog: 1 << 24, max_open_checkpoints: 64 }
    }
}

impl HookBuilder {
    /// How many items may be handed over and not yet covered. The default is 16,777,216.
    #[must_use]
    pub fn max_backlog(self, items: NonZeroUsize) -> Self {
        Self { max_backlog: items.get(), ..self }
    }

    /// How many checkpoints may be in their async phase. One more aborts the oldest, so lost abort
    /// notices cannot pile them up. The default is 64.
    #[must_use]
    pub fn max_open_checkpoints(self, checkpoints: NonZeroUsize) -> Self {
        Self { max_open_checkpoints: checkpoints.get(), ..self }
    }

    /// As [`hook`], with these limits.
    pub fn build<W, H>(self, hook: H) -> (HookHandle<W>, Lane)
    where
        W: Send + 'static,
        H: AsyncFnMut(&mut Vec<W>, &HookContext) -> Result<(), HookError> + Send + 'static,
    {
        let (ledger, backlog) = (Arc::new(Ledger::default()), Arc::new(Backlog::new()));
        let lane = Lane::new(hook, Arc::clone(&ledger), Arc::clone(&backlog));
        (
            HookHandle { work: Vec::new(), backlog, notifier: Notifier { ledger }, limits: self },
            lane,
        )
    }
}

/// The operator's end of a hook. None of its methods waits for the hook or does I/O.
///
/// Dropping it aborts every open checkpoint and ends the [`Lane`].
pub struct HookHandle<W> {
    work: Vec<W>,
    backlog: Arc<Backlog<W>>,
    notifier: Notifier,
    limits: HookBuilder,
}

impl<W> HookHandle<W> {
    /// Adds work for the next checkpoint, in its sync phase or at any time before.
    ///
    /// # Errors
    ///
    /// Hands the work back if [`HookBuilder::max_backlog`] items are already waiting.
    pub fn hand_over(&mut self, work: W) -> Result<(), BacklogFull<W>> {
        let limit = self.limits.max_backlog;
        if self.backlog() >= limit {
            return Err(BacklogFull { work, limit });
        }
        self.work.push(work);
        Ok(())
    }

    /// How many items were handed over and are not covered yet.
    pub fn backlog(&self) -> usize {
        self.work.len() + self.backlog.len()
    }

    /// Ends the sync phase and queues the hook. What is handed over later is for a later checkpoint.
    ///
    /// Ids must rise from call to call, or the outcome is a fatal error.
    pub fn begin(&mut self, barrier: Barrier) -> Outcome {
        // Sealed first: the lane may start the moment that the ledger knows the checkpoint.
        self.backlog.seal(barrier.id, std::mem::take(&mut self.work));
        let ledger = &self.notifier.ledger;
        let begun = ledger.begin(barrier, self.limits.max_open_checkpoints);
        Outcome::new(barrier.id, begun, Arc::clone(ledger))
    }

    /// See [`Notifier::abort`].
    pub fn abort(&self, checkpoint: CheckpointId) -> bool {
        self.notifier.abort(checkpoint)
    }

    /// See [`Notifier::commit`].
    pub fn commit(&self, checkpoint: CheckpointId) -> bool {
        self.notifier.commit(checkpoint)
    }

    /// A way to pass notices on from any thread, without knowing the type of the work.
    pub fn notifier(&self) -> Notifier {
        self.notifier.clone()
    }
}

impl<W> Drop for HookHandle<W> {
    fn drop(&mut self) {
        self.notifier.ledger.drop_handle();
    }
}

impl<W> fmt::Debug for HookHandle<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HookHandle").field("backlog", &self.backlog()).finish_non_exhaustive()
    }
}

/// Tells a hook how checkpoints ended. Notices may be late, lost, repeated or reordered.
#[derive(Clone)]
pub struct Notifier {
    ledger: Arc<Ledger>,
}

impl Notifier {
    /// Cancels the checkpoint's hook if it runs, skips it if it is queued or has not begun, and
    /// discards its attachment. Its work goes to the next checkpoint.
    ///
    /// Returns whether the operator should hear of it, as [`Notices::abort`](crate::Notices::abort).
    pub fn abort(&self, checkpoint: CheckpointId) -> bool {
        self.ledger.abort(checkpoint)
    }

    /// Notes a commit, and aborts every earlier checkpoint that is still open.
    ///
    /// Returns whether the operator should hear of it, as [`Notices::commit`](crate::Notices::commit).
    pub fn commit(&self, checkpoint: CheckpointId) -> bool {
        self.ledger.commit(checkpoint)
    }

    /// The fatal error that ended the lane, if one has.
    pub fn failure(&self) -> Option<SnapshotError> {
        self.ledger.failure()
    }
}

impl fmt::Debug for Notifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notifier").finish_non_exhaustive()
    }
}
