use std::fmt;
use std::sync::Arc;

use crate::backlog::Backlog;
use crate::{CleanerBuilder, CleanerStats, CleanerTask, Delete};

/// Takes files to delete. It never blocks and does no I/O; clones share one backlog.
///
/// If its task is dropped, nothing more is deleted, as in a crash. Those files count as
/// [failed](CleanerStats::failed_files), all waits end, and [`try_idle`](Self::try_idle) fails.
#[derive(Clone)]
pub struct Cleaner(Arc<Handle>);

/// A cleaner's task was dropped before it had done all that it was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the cleaner's task was dropped with work left; files that were not deleted: {failed_files}"
)]
#[non_exhaustive]
pub struct TaskDropped {
    /// How many files the cleaner has given up in all.
    pub failed_files: u64,
}

struct Handle(Arc<Backlog>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.state.lock().handles_gone = true;
        self.0.task.wake();
    }
}

impl CleanerBuilder {
    /// The cleaner, and the task that must be polled for it to delete anything.
    pub fn build(self) -> (Cleaner, CleanerTask) {
        let backlog = Arc::new(Backlog::new(self.max_backlog));
        (Cleaner::new(backlog.clone()), CleanerTask::new(self, backlog))
    }
}

impl Cleaner {
    /// Starts to build a cleaner that deletes from `storage`.
    pub fn builder(storage: impl Delete) -> CleanerBuilder {
        CleanerBuilder::new(Arc::new(storage))
    }

    fn new(backlog: Arc<Backlog>) -> Self {
        Self(Arc::new(Handle(backlog)))
    }

    /// Has the files deleted.
    ///
    /// It accepts them even when behind, as refusing would leak them. The backlog stays within its
    /// limit, plus what the checkpoints in flight discard, if no checkpoint starts while behind.
    pub fn discard(&self, paths: impl IntoIterator<Item = impl Into<String>>) {
        self.discard_then(paths, || {});
    }

    /// Like [`discard`](Self::discard), and runs `after` on the task once each of the files is
    /// deleted or given up.
    pub fn discard_then(
        &self,
        paths: impl IntoIterator<Item = impl Into<String>>,
        after: impl FnOnce() + Send + 'static,
    ) {
        self.backlog().push(paths.into_iter().map(Into::into).collect(), Box::new(after));
    }

    /// Discards what crashes have left: each of the `listed` files that `is_orphan`. Returns how
    /// many that is.
    ///
    /// List first and decide afterwards, from the file's name and the checkpoints: a file is an
    /// orphan only if no retained checkpoint names it and none in flight can. Its age proves
    /// nothing, since an upload may wait any time for its checkpoint.
    pub fn sweep(
        &self,
        listed: impl IntoIterator<Item = impl AsRef<str>>,
        mut is_orphan: impl FnMut(&str) -> bool,
    ) -> usize {
        let orphans = listed.into_iter().filter(|path| is_orphan(path.as_ref()));
        let orphans: Vec<_> = orphans.map(|path| path.as_ref().to_owned()).collect();
        let count = orphans.len();
        self.discard(orphans);
        count
    }

    /// Whether the backlog has reached its limit, so that no new checkpoint should start.
    pub fn is_behind(&self) -> bool {
        self.backlog().state.lock().stats.backlog_files >= self.backlog().limit_files
    }

    /// Waits until the cleaner is not behind.
    pub async fn caught_up(&self) {
        let limit_files = self.backlog().limit_files;
        self.backlog().until(|state| state.stats.backlog_files < limit_files).await;
    }

    /// Waits until every file is deleted or given up, and every action has run.
    ///
    /// If the task was dropped before that, this returns with a warning in the log.
    pub async fn idle(&self) {
        if let Err(dropped) = self.try_idle().await {
            tracing::warn!("{dropped}");
        }
    }

    /// Like [`idle`](Self::idle), for a caller that acts on the difference.
    ///
    /// # Errors
    /// If the task was dropped with work left, or has been given work since.
    pub async fn try_idle(&self) -> Result<(), TaskDropped> {
        self.backlog().until(|state| state.open_groups == 0).await;
        let state = self.backlog().state.lock();
        if state.lost_work {
            Err(TaskDropped { failed_files: state.stats.failed_files })
        } else {
            Ok(())
        }
    }

    /// The counts so far.
    pub fn stats(&self) -> CleanerStats {
        self.backlog().state.lock().stats.clone()
    }

    fn backlog(&self) -> &Backlog {
        &self.0.0
    }
}

impl fmt::Debug for Cleaner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cleaner").field(&self.stats()).finish()
    }
}
