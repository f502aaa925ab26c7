use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures::StreamExt;
use futures::future::{BoxFuture, LocalBoxFuture};
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;

use holdpoint_worker::{Executor, LocalTask};

/// Runs on the calling thread what a job would run on others. It is no `LocalPool`, inside which a
/// publisher could not call `block_on`.
#[derive(Default)]
pub(super) struct Inline {
    tasks: FuturesUnordered<LocalBoxFuture<'static, ()>>,
    spawned: Arc<Spawned>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Spawned(Mutex<Vec<LocalTask>>);

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl Inline {
    pub(super) fn executor(&self) -> Arc<dyn Executor> {
        self.spawned.clone()
    }

    pub(super) fn has_work(&self) -> bool {
        self.woken.0.load(SeqCst) || !self.spawned.0.lock().is_empty()
    }

    pub(super) fn run_until_stalled(&mut self) {
        let spawned = std::mem::take(&mut *self.spawned.0.lock());
        self.tasks.extend(spawned.into_iter().map(|task| task()));
        self.woken.0.store(true, SeqCst);
        let waker = Waker::from(Arc::clone(&self.woken));
        let context = &mut Context::from_waker(&waker);
        while self.woken.0.swap(false, SeqCst) {
            while self.tasks.poll_next_unpin(context) == Poll::Ready(Some(())) {}
        }
    }
}

/// Tasks hold the run, which holds the executor.
impl Drop for Inline {
    fn drop(&mut self) {
        drop(std::mem::take(&mut *self.spawned.0.lock()));
    }
}

impl Executor for Spawned {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.lock().push(Box::new(|| task));
    }

    fn spawn_thread(&self, _: &str, task: LocalTask) -> io::Result<()> {
        self.0.lock().push(task);
        Ok(())
    }
}
