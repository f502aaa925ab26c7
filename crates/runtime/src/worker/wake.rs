use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::Wake;
use std::thread::{self, Thread};

/// Wakes a worker that the engine has parked.
pub(super) struct Parker {
    thread: Thread,
    woken: AtomicBool,
    wakes: AtomicU64,
}

impl Parker {
    pub(super) fn for_this_thread() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), woken: false.into(), wakes: 0.into() })
    }

    /// Call before looking for work, so that a wake-up during the look is not lost.
    pub(super) fn reset(&self) {
        self.woken.store(false, SeqCst);
    }

    pub(super) fn is_woken(&self) -> bool {
        self.woken.load(SeqCst)
    }

    pub(super) fn wakes(&self) -> u64 {
        self.wakes.load(SeqCst)
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        if !self.woken.swap(true, SeqCst) {
            self.thread.unpark();
        }
    }
}
