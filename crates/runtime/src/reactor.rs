use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use holdpoint_worker::Classify;
use holdpoint_worker::api::Error;

/// A tokio context for steps that are built off a job's workers: to be checked, or in a test. It
/// stands still until it is [run](Self::run_for), so nothing in it depends on timing.
pub(crate) struct Reactor(Option<Runtime>);

impl Reactor {
    pub(crate) fn new() -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        Ok(Self(Some(runtime.map_err(|cause| Error::system("start tokio", &cause))?)))
    }

    pub(crate) fn handle(&self) -> Handle {
        self.runtime().handle().clone()
    }

    /// On a thread of its own, since the test's may belong to another runtime.
    pub(crate) fn run_for(&self, time: Duration) {
        thread::scope(|scope| {
            scope.spawn(|| self.runtime().block_on(async { tokio::time::sleep(time).await }));
        });
    }

    fn runtime(&self) -> &Runtime {
        self.0.as_ref().expect("it is taken only when this is dropped")
    }
}

/// Dropping a runtime in the usual way panics inside an async test.
impl Drop for Reactor {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
