use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

use holdpoint_mailbox_batching::{BatchRunner, MailError};

use crate::Error;

/// Is told, on the controller's thread, that the job in a slot can go on.
pub(crate) trait Resume: Sized + 'static {
    fn resume(&mut self, slot: usize) -> Result<(), Error>;
}

/// The jobs that have started, each with a waker that any thread may call.
///
/// A slot keeps its waker from job to job. A wake-up meant for an earlier job is only a spare poll.
pub(crate) struct Slots<J, R> {
    slots: Vec<Slot<J, R>>,
    free: Vec<usize>,
    runner: BatchRunner<R>,
}

struct Slot<J, R> {
    job: Option<J>,
    alarm: Arc<Alarm<R>>,
    waker: Waker,
}

struct Alarm<R> {
    slot: usize,
    ringing: AtomicBool,
    runner: BatchRunner<R>,
}

impl<R: Resume> Wake for Alarm<R> {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.ringing.swap(true, Ordering::AcqRel) {
            let slot = self.slot;
            // Refused only when the controller is gone, and the job with it.
            let _ = self.runner.submit_with(move |r, _| r.resume(slot).map_err(MailError::failed));
        }
    }
}

impl<J, R: Resume> Slots<J, R> {
    pub(crate) fn new(runner: BatchRunner<R>) -> Self {
        Self { slots: Vec::new(), free: Vec::new(), runner }
    }

    pub(crate) fn insert(&mut self, job: J) -> usize {
        let slot = self.free.pop().unwrap_or_else(|| {
            let (slot, runner) = (self.slots.len(), self.runner.clone());
            let alarm = Arc::new(Alarm { slot, ringing: AtomicBool::new(false), runner });
            self.slots.push(Slot { job: None, waker: Arc::clone(&alarm).into(), alarm });
            slot
        });
        self.slots[slot].job = Some(job);
        slot
    }

    pub(crate) fn get(&mut self, slot: usize) -> Option<(&mut J, &Waker)> {
        let Slot { job, waker, .. } = &mut self.slots[slot];
        Some((job.as_mut()?, waker))
    }

    pub(crate) fn remove(&mut self, slot: usize) -> J {
        self.free.push(slot);
        self.slots[slot].job.take().expect("a job is removed once")
    }

    /// Must come before the poll, or a wake-up during it would be lost.
    pub(crate) fn rearm(&self, slot: usize) {
        self.slots[slot].alarm.ringing.swap(false, Ordering::AcqRel);
    }
}
