use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Wakes the thread that supervises a job, which then looks at everything that it waits for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signal(Arc<(Mutex<bool>, Condvar)>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

impl Signal {
    pub(crate) fn waker(&self) -> Waker {
        Arc::new(self.clone()).into()
    }

    pub(crate) fn raise(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_one();
    }

    /// Returns once the signal has been raised since the last wait, or after `timeout`.
    pub(crate) fn wait(&self, timeout: Duration) {
        let mut raised = self.0.0.lock();
        self.0.1.wait_while_for(&mut raised, |raised| !*raised, timeout);
        *raised = false;
    }
}
