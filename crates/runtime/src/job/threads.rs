//! The threads on which a run's work goes on when it is off the workers.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use holdpoint_worker::{Executor, LocalTask};
use parking_lot::{Condvar, Mutex};
use pollster::block_on;

/// How long background work keeps a core before it offers it to others.
const TURN: Duration = Duration::from_micros(500);

/// A small tokio pool for I/O, and a thread for each hook. All are inside the pool's context, so
/// users' tokio-based clients work in them.
pub(super) struct Threads {
    pool: Mutex<Option<tokio::runtime::Runtime>>,
    handle: tokio::runtime::Handle,
    running: Arc<(Mutex<usize>, Condvar)>,
}

impl Threads {
    /// How long a run that has ended waits for a hook or an upload that has not.
    const GRACE: Duration = Duration::from_secs(2);

    pub(super) fn start(workers: usize) -> io::Result<Self> {
        let pool = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(workers.clamp(2, 16))
            .thread_name("holdpoint-io")
            .enable_all()
            .build()?;
        let handle = pool.handle().clone();
        Ok(Self { pool: Mutex::new(Some(pool)), handle, running: Arc::default() })
    }

    pub(super) fn enter(&self) -> tokio::runtime::EnterGuard<'_> {
        self.handle.enter()
    }

    /// What is still running afterwards is like a process that was replaced, and as harmless.
    pub(super) fn shut_down(&self) {
        let (running, ended) = &*self.running;
        ended.wait_while_for(&mut running.lock(), |running| *running > 0, Self::GRACE);
        if let Some(pool) = self.pool.lock().take() {
            pool.shutdown_timeout(Self::GRACE);
        }
    }
}

/// Does a piece of background work, and offers the core to a worker after each [`TURN`] of such work.
/// The scheduler by itself would wait for its next tick, which is 4 ms on many systems.
fn giving_way<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static WORKED: Cell<Duration> = Cell::default());
    let (started, result) = (Instant::now(), work());
    let worked = WORKED.take() + started.elapsed();
    if worked < TURN {
        WORKED.set(worked)
    } else {
        thread::yield_now()
    }
    result
}

impl Executor for Threads {
    fn spawn(&self, mut task: BoxFuture<'static, ()>) {
        self.handle.spawn(poll_fn(move |context| giving_way(|| task.as_mut().poll(context))));
    }

    fn spawn_blocking(&self, call: Box<dyn FnOnce() + Send>) {
        self.handle.spawn_blocking(call);
    }

    fn spawn_thread(&self, name: &str, task: LocalTask) -> io::Result<()> {
        let (handle, running) = (self.handle.clone(), Arc::clone(&self.running));
        let span = tracing::Span::current();
        let mut count = self.running.0.lock();
        thread::Builder::new().name(format!("holdpoint-{name}")).spawn(move || {
            let _context = (handle.enter(), span.enter());
            block_on(task());
            *running.0.lock() -= 1;
            running.1.notify_all();
        })?;
        *count += 1;
        Ok(())
    }
}
