//! Where work runs when it is off the worker.

use std::io;

use futures::future::{BoxFuture, LocalBoxFuture};

/// Makes a future on the thread that will run it.
pub type LocalTask = Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>;

/// Runs one run's work in the background. What is left when the run has ended may be dropped.
pub trait Executor: Send + Sync {
    /// For work that does not block.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// For long-lived work that may block, and so must hold up nothing else.
    fn spawn_thread(&self, name: &str, task: LocalTask) -> io::Result<()>;

    /// For one short call that blocks.
    fn spawn_blocking(&self, call: Box<dyn FnOnce() + Send>) {
        self.spawn(Box::pin(async move { call() }));
    }
}
