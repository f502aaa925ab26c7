use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::task::{Wake, Waker};

/// Wakes a worker from outside, and remembers that it did.
pub(crate) struct Alarm {
    waker: Waker,
    woken: AtomicBool,
    wakes: AtomicU64,
}

impl Alarm {
    pub(crate) fn new(waker: Waker) -> Arc<Self> {
        Arc::new(Self { waker, woken: false.into(), wakes: 0.into() })
    }

    /// Call before looking for work, so that a wake-up during the look is not lost.
    pub(crate) fn reset(&self) {
        self.woken.store(false, SeqCst);
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.woken.load(SeqCst)
    }

    /// How often it has gone off.
    pub(crate) fn wakes(&self) -> u64 {
        self.wakes.load(SeqCst)
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        if !self.woken.swap(true, SeqCst) {
            self.waker.wake_by_ref();
        }
    }
}
