use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use holdpoint_core::Timestamp;

use crate::StepStatus;

/// The figures of one step on one worker. Only that worker writes them, a few times a batch.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct StepGauges {
    origin: Instant,
    records_in: AtomicU64,
    records_out: AtomicU64,
    late_records: AtomicU64,
    busy_nanos: AtomicU64,
    blocked_nanos: AtomicU64,
    /// Since `origin`, or zero while the step is not blocked.
    blocked_at_nanos: AtomicU64,
    watermark: AtomicI64,
    done: AtomicU64,
    total: AtomicU64,
    pause_nanos: AtomicU64,
    last_pause_nanos: AtomicU64,
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// With one writer, this needs no locked instruction.
fn add(gauge: &AtomicU64, amount: u64) {
    gauge.store(gauge.load(Relaxed) + amount, Relaxed);
}

impl StepGauges {
    pub(super) fn new() -> Self {
        let zero = AtomicU64::default;
        Self {
            origin: Instant::now(),
            records_in: zero(),
            records_out: zero(),
            late_records: zero(),
            busy_nanos: zero(),
            blocked_nanos: zero(),
            blocked_at_nanos: zero(),
            watermark: i64::MIN.into(),
            done: zero(),
            total: zero(),
            pause_nanos: zero(),
            last_pause_nanos: zero(),
        }
    }

    pub(crate) fn took(&self, records: usize) {
        add(&self.records_in, records as u64);
    }

    pub(crate) fn emitted(&self, records: usize) {
        add(&self.records_out, records as u64);
    }

    pub(crate) fn late(&self) {
        add(&self.late_records, 1);
    }

    pub(crate) fn reached(&self, watermark: Timestamp) {
        self.watermark.store(watermark.as_millis(), Relaxed);
    }

    pub(crate) fn progressed(&self, done: u64, total: u64) {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// Ends a turn that began at `started`, after which the step may be `blocked` by its output.
    pub(crate) fn worked(&self, started: Instant, blocked: bool) {
        let (started, now) = (nanos(started - self.origin), nanos(self.origin.elapsed()));
        add(&self.busy_nanos, now - started);
        let blocked_at = self.blocked_at_nanos.load(Relaxed);
        self.blocked_at_nanos.store(if blocked { now.max(1) } else { 0 }, Relaxed);
        if blocked_at > 0 {
            add(&self.blocked_nanos, started.saturating_sub(blocked_at));
        }
    }

    /// Ends any wait for room, when the workers have stopped.
    pub(super) fn stop(&self) {
        self.worked(Instant::now(), false);
    }

    pub(crate) fn paused(&self, pause: Duration) {
        self.pause_nanos.store(self.pause_nanos.load(Relaxed).max(nanos(pause)), Relaxed);
    }

    pub(crate) fn start_checkpoint(&self, sync_phase: Duration) {
        self.last_pause_nanos.store(self.pause_nanos.swap(nanos(sync_phase), Relaxed), Relaxed);
    }

    pub(super) fn add_to(&self, status: &mut StepStatus) {
        let duration = |gauge: &AtomicU64| Duration::from_nanos(gauge.load(Relaxed));
        status.records_in += self.records_in.load(Relaxed);
        status.records_out += self.records_out.load(Relaxed);
        status.late_records += self.late_records.load(Relaxed);
        status.busy += duration(&self.busy_nanos);
        status.backpressured += duration(&self.blocked_nanos);
        if let blocked_at @ 1.. = self.blocked_at_nanos.load(Relaxed) {
            status.backpressured +=
                self.origin.elapsed().saturating_sub(Duration::from_nanos(blocked_at));
        }
        status.longest_pause = status.longest_pause.max(duration(&self.last_pause_nanos));
        let watermark = self.watermark.load(Relaxed);
        if watermark != i64::MIN && watermark != i64::MAX {
            let watermark = Timestamp::from_millis(watermark);
            status.watermark = Some(status.watermark.map_or(watermark, |low| low.min(watermark)));
        }
        if let total @ 1.. = self.total.load(Relaxed) {
            let (all_done, all) = status.progress.get_or_insert_default();
            (*all_done, *all) = (*all_done + self.done.load(Relaxed), *all + total);
        }
    }
}
