//! The loom models compile this crate's other modules against a `sync` of their own.

pub(crate) use std::sync::atomic::AtomicUsize;
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// Less than it takes to park a thread and wake it.
const LINGER: Duration = Duration::from_micros(4);

/// Passes a moment before the task parks, touching nothing that senders use.
///
/// Mail that comes meanwhile runs sooner than if the task had parked, and its sender makes no
/// system call.
pub(crate) fn linger() {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        std::hint::spin_loop();
    }
}
