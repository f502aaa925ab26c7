use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use holdpoint_core::Timestamp;

use super::{Outline, StepStatus};

/// The figures of one process's workers. They run on across restarts. Times are readings of
/// [`Clock::elapsed`](holdpoint_core::Clock::elapsed).
#[derive(Debug, Default)]
pub struct Gauges {
    /// Each step's name and kind, with its figures on each worker.
    steps: Vec<(StepStatus, Vec<Arc<StepGauges>>)>,
    /// For each worker, how many mails it has run and how many callbacks they held.
    mail: Vec<[AtomicU64; 2]>,
}

impl Gauges {
    /// All at zero.
    pub fn new(outline: &Outline, workers: usize) -> Self {
        let steps = outline.steps.iter().map(|(name, kind)| {
            let status = StepStatus { name: name.clone(), kind: *kind, ..StepStatus::default() };
            (status, (0..workers).map(|_| Arc::new(StepGauges::new())).collect())
        });
        Self { steps: steps.collect(), mail: (0..workers).map(|_| Default::default()).collect() }
    }

    pub(crate) fn of(&self, step: usize, local_worker: usize) -> Arc<StepGauges> {
        Arc::clone(&self.steps[step].1[local_worker])
    }

    pub(crate) fn set_mail(&self, local_worker: usize, mails: u64, callbacks: u64) {
        self.mail[local_worker][0].store(mails, Relaxed);
        self.mail[local_worker][1].store(callbacks, Relaxed);
    }

    /// How many mails the mailboxes of all workers and steps have run, and how many callbacks those held.
    pub fn mail(&self) -> [u64; 2] {
        let of_steps = self.steps.iter().flat_map(|(_, workers)| workers).map(|step| &step.mail);
        let all = self.mail.iter().chain(of_steps);
        [0, 1].map(|which| all.clone().map(|mail| mail[which].load(Relaxed)).sum())
    }

    /// Each step over all workers.
    pub fn steps(&self, now: Duration) -> Vec<StepStatus> {
        let add_up = |(status, workers): &(StepStatus, Vec<Arc<StepGauges>>)| {
            let mut status = status.clone();
            workers.iter().for_each(|gauges| gauges.add_to(&mut status, now));
            status
        };
        self.steps.iter().map(add_up).collect()
    }

    /// Ends every wait for room, when the workers have stopped.
    pub fn stop(&self, now: Duration) {
        let all = self.steps.iter().flat_map(|(_, workers)| workers);
        all.for_each(|gauges| gauges.worked(now..now, false));
    }
}

/// What a step counts for itself. [`StepStatus`] describes the last three.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "see above")]
pub struct Counts {
    /// How many mails a mailbox of its own has run, and how many callbacks they held.
    pub mails: u64,
    pub callbacks: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub reads_in_flight: u64,
}

/// The figures of one step on one worker. Only that worker writes them, a few times a batch.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct StepGauges {
    records_in: AtomicU64,
    records_out: AtomicU64,
    late_records: AtomicU64,
    busy_nanos: AtomicU64,
    blocked_nanos: AtomicU64,
    /// Zero while the step is not blocked.
    blocked_at_nanos: AtomicU64,
    watermark: AtomicI64,
    done: AtomicU64,
    total: AtomicU64,
    pause_nanos: AtomicU64,
    last_pause_nanos: AtomicU64,
    mail: [AtomicU64; 2],
    cache: [AtomicU64; 3],
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// With one writer, this needs no locked instruction.
fn add(gauge: &AtomicU64, amount: u64) {
    gauge.store(gauge.load(Relaxed) + amount, Relaxed);
}

impl StepGauges {
    fn new() -> Self {
        let zero = AtomicU64::default;
        Self {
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
            mail: [zero(), zero()],
            cache: [zero(), zero(), zero()],
        }
    }

    pub(crate) fn took(&self, records: usize) {
        add(&self.records_in, records as u64);
    }

    pub(crate) fn emitted(&self, records: usize) {
        add(&self.records_out, records as u64);
    }

    pub(crate) fn late(&self, records: u64) {
        add(&self.late_records, records);
    }

    pub(crate) fn set_counts(&self, it: Counts) {
        let counts = [it.mails, it.callbacks, it.cache_hits, it.cache_misses, it.reads_in_flight];
        self.mail
            .iter()
            .chain(&self.cache)
            .zip(counts)
            .for_each(|(gauge, n)| gauge.store(n, Relaxed));
    }

    pub(crate) fn reached(&self, watermark: Timestamp) {
        self.watermark.store(watermark.as_millis(), Relaxed);
    }

    pub(crate) fn progressed(&self, done: u64, total: u64) {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// Ends a turn, after which the step may be `blocked` by its output.
    pub(crate) fn worked(&self, turn: Range<Duration>, blocked: bool) {
        let (started, now) = (nanos(turn.start), nanos(turn.end));
        add(&self.busy_nanos, now - started);
        let blocked_at = self.blocked_at_nanos.load(Relaxed);
        self.blocked_at_nanos.store(if blocked { now.max(1) } else { 0 }, Relaxed);
        if blocked_at > 0 {
            add(&self.blocked_nanos, started.saturating_sub(blocked_at));
        }
    }

    pub(crate) fn paused(&self, pause: Duration) {
        self.pause_nanos.store(self.pause_nanos.load(Relaxed).max(nanos(pause)), Relaxed);
    }

    pub(crate) fn start_checkpoint(&self, sync_phase: Duration) {
        self.last_pause_nanos.store(self.pause_nanos.swap(nanos(sync_phase), Relaxed), Relaxed);
    }

    fn add_to(&self, status: &mut StepStatus, now: Duration) {
        let duration = |gauge: &AtomicU64| Duration::from_nanos(gauge.load(Relaxed));
        status.records_in += self.records_in.load(Relaxed);
        status.records_out += self.records_out.load(Relaxed);
        status.late_records += self.late_records.load(Relaxed);
        status.cache_hits += self.cache[0].load(Relaxed);
        status.cache_misses += self.cache[1].load(Relaxed);
        status.reads_in_flight += self.cache[2].load(Relaxed);
        status.busy += duration(&self.busy_nanos);
        status.backpressured += duration(&self.blocked_nanos);
        if let blocked_at @ 1.. = self.blocked_at_nanos.load(Relaxed) {
            status.backpressured += now.saturating_sub(Duration::from_nanos(blocked_at));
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
