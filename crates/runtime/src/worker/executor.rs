//! Where work runs when it is off the worker.

use std::io;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures::future::{BoxFuture, LocalBoxFuture};
use parking_lot::{Condvar, Mutex};
use pollster::block_on;

/// Makes a future on the thread that will run it.
pub(crate) type LocalTask = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

pub(crate) trait Executor: Send + Sync {
    /// For work that does not block.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// For work that may block, and so must hold up nothing else.
    fn spawn_thread(&self, name: &str, task: LocalTask) -> io::Result<()>;
}

/// A small tokio pool for I/O, and a thread for each hook. All are inside the pool's context, so
/// users' tokio-based clients work in them.
pub(crate) struct Threads {
    pool: Mutex<Option<tokio::runtime::Runtime>>,
    handle: tokio::runtime::Handle,
    running: Arc<(Mutex<usize>, Condvar)>,
}

impl Threads {
    /// How long a run that has ended waits for a hook or an upload that has not.
    const GRACE: Duration = Duration::from_secs(2);

    pub(crate) fn start(workers: usize) -> io::Result<Self> {
        let pool = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(workers.clamp(2, 16))
            .thread_name("holdpoint-io")
            .enable_all()
            .build()?;
        let handle = pool.handle().clone();
        Ok(Self { pool: Mutex::new(Some(pool)), handle, running: Arc::default() })
    }

    pub(crate) fn enter(&self) -> tokio::runtime::EnterGuard<'_> {
        self.handle.enter()
    }

    /// What is still running afterwards is like a process that was replaced, and as harmless.
    pub(crate) fn shut_down(&self) {
        let (running, ended) = &*self.running;
        ended.wait_while_for(&mut running.lock(), |running| *running > 0, Self::GRACE);
        if let Some(pool) = self.pool.lock().take() {
            pool.shutdown_timeout(Self::GRACE);
        }
    }
}

impl Executor for Threads {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.handle.spawn(task);
    }

    fn spawn_thread(&self, name: &str, task: LocalTask) -> io::Result<()> {
        let (handle, running) = (self.handle.clone(), Arc::clone(&self.running));
        let mut count = self.running.0.lock();
        thread::Builder::new().name(format!("holdpoint-{name}")).spawn(move || {
            let _context = handle.enter();
            block_on(task());
            *running.0.lock() -= 1;
            running.1.notify_all();
        })?;
        *count += 1;
        Ok(())
    }
}
