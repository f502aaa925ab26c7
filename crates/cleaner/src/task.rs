use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};

use crate::backlog::{Backlog, Item};
use crate::{CleanerBuilder, DeleteError, Failure};

type Results = Vec<Result<(), DeleteError>>;

/// After this many rounds in one poll the task yields, in case storage never makes it wait.
const ROUNDS_A_POLL: usize = 16;

/// The future that deletes. It ends when every [`Cleaner`](crate::Cleaner) handle has been dropped
/// and the backlog is empty. A panic in storage or in a callback is logged, and it carries on.
#[must_use = "nothing is deleted unless the task is polled"]
pub struct CleanerTask {
    settings: CleanerBuilder,
    backlog: Arc<Backlog>,
    requests: FuturesUnordered<BoxFuture<'static, (Vec<Item>, Results)>>,
    /// Kept apart from the requests, so that files that keep failing take no turn from others.
    backoffs: FuturesUnordered<BoxFuture<'static, Vec<Item>>>,
}

impl CleanerTask {
    pub(crate) fn new(settings: CleanerBuilder, backlog: Arc<Backlog>) -> Self {
        let (requests, backoffs) = Default::default();
        Self { settings, backlog, requests, backoffs }
    }

    fn start_requests(&mut self) {
        let batch_size = self.settings.storage.batch_size().max(1);
        let queue = &mut self.backlog.state.lock().queue;
        while self.requests.len() < self.settings.parallel_requests && !queue.is_empty() {
            let items: Vec<_> = queue.drain(..batch_size.min(queue.len())).collect();
            let storage = self.settings.storage.clone();
            self.requests.push(Box::pin(async move {
                let paths: Vec<_> = items.iter().map(|item| item.path.clone()).collect();
                let request = AssertUnwindSafe(async { storage.delete(&paths).await });
                (items, request.catch_unwind().await.unwrap_or_default())
            }));
        }
    }

    fn finish_request(&mut self, items: Vec<Item>, results: Results) {
        let missing = || Err(DeleteError::Permanent("storage gave no result, or panicked".into()));
        let results = results.into_iter().chain(std::iter::repeat_with(missing));
        let (mut again, mut failures) = (Vec::new(), Vec::new());
        let mut state = self.backlog.state.lock();
        for (mut item, result) in items.into_iter().zip(results) {
            item.attempts += 1;
            match result {
                Ok(()) | Err(DeleteError::AlreadyGone) => {
                    state.stats.deleted_files += 1;
                    state.settle(item.group);
                }
                Err(DeleteError::Retriable(_)) if item.attempts < self.settings.attempts => {
                    state.stats.retries += 1;
                    again.push(item);
                }
                Err(error) => {
                    let failure = Failure { path: item.path, attempts: item.attempts, error };
                    state.stats.failed_files += 1;
                    state.stats.last_failure = Some(failure.clone());
                    state.settle(item.group);
                    failures.push(failure);
                }
            }
        }
        drop(state);
        for failure in &failures {
            tracing::warn!(%failure, "a file stays until the next sweep");
            call_guarded(|| (self.settings.on_failure)(failure));
        }
        if let Some(attempts) = again.iter().map(|item| item.attempts).max() {
            let wait = self.settings.clock.sleep(self.settings.backoff_after(attempts));
            self.backoffs.push(wait.map(|()| again).boxed());
        }
    }

    /// Returns whether anything happened.
    fn round(&mut self, context: &mut Context<'_>) -> bool {
        let mut progressed = false;
        while let Poll::Ready(Some(items)) = self.backoffs.poll_next_unpin(context) {
            self.backlog.state.lock().queue.extend(items);
        }
        self.start_requests();
        while let Poll::Ready(Some((items, results))) = self.requests.poll_next_unpin(context) {
            self.finish_request(items, results);
            progressed = true;
        }
        let due = std::mem::take(&mut self.backlog.state.lock().due);
        for action in due {
            call_guarded(action);
            self.backlog.state.lock().open_groups -= 1;
            progressed = true;
        }
        progressed
    }
}

fn call_guarded(callback: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(callback)).is_err() {
        tracing::error!("a callback of the cleaner panicked");
    }
}

impl Future for CleanerTask {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.backlog.task.register(context.waker());
        for _ in 0..ROUNDS_A_POLL {
            if !self.round(context) {
                let state = self.backlog.state.lock();
                let done = state.handles_gone && state.open_groups == 0;
                return if done { Poll::Ready(()) } else { Poll::Pending };
            }
            self.backlog.wake_waiters();
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

impl Drop for CleanerTask {
    fn drop(&mut self) {
        self.backlog.abandon();
    }
}

impl fmt::Debug for CleanerTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CleanerTask").field("settings", &self.settings).finish_non_exhaustive()
    }
}
