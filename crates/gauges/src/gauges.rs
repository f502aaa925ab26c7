use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use holdpoint_core::{CheckpointId, Timestamp, Totals};
use parking_lot::Mutex;

use crate::account::Account;
use crate::inputs::{InputReport, known};
use crate::status::{StepKind, StepStatus};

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
    /// All at zero. Each of `steps` is a name, a kind and the names of the steps that feed it.
    pub fn new<'a>(
        steps: impl IntoIterator<Item = (&'a str, StepKind, Vec<String>)>,
        workers: usize,
    ) -> Self {
        let steps = steps.into_iter().map(|(name, kind, fed_by)| {
            let status =
                StepStatus { name: name.to_owned(), kind, fed_by, ..StepStatus::default() };
            (status, (0..workers).map(|_| Arc::new(StepGauges::new(kind))).collect())
        });
        Self { steps: steps.collect(), mail: (0..workers).map(|_| Default::default()).collect() }
    }

    /// The figures of the step with this index on one worker.
    pub fn of(&self, step: usize, local_worker: usize) -> Arc<StepGauges> {
        Arc::clone(&self.steps[step].1[local_worker])
    }

    /// Notes what a worker's own mailbox has run.
    pub fn set_mail(&self, local_worker: usize, mails: u64, callbacks: u64) {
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
            workers.iter().for_each(|gauges| status.merge(&gauges.status(now)));
            status
        };
        self.steps.iter().map(add_up).collect()
    }

    /// For each step that gives records their time, its inputs on all workers.
    pub fn inputs(&self, now: Duration) -> Vec<Option<InputReport>> {
        let add_up = |(_, workers): &(_, Vec<Arc<StepGauges>>)| {
            let reports = workers.iter().filter_map(|gauges| gauges.inputs.lock().clone());
            reports.map(|(it, at)| it.aged(now.saturating_sub(at))).reduce(InputReport::merge)
        };
        self.steps.iter().map(add_up).collect()
    }

    /// Whether every source has been read on every worker.
    pub fn has_read(&self) -> bool {
        let mut all = self.steps.iter().flat_map(|(_, workers)| workers);
        all.all(|gauges| gauges.kind != StepKind::Source || gauges.has_read.load(Relaxed))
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
pub struct StepGauges {
    kind: StepKind,
    has_read: AtomicBool,
    rejected_records: AtomicU64,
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
    account: Mutex<Account>,
    /// With the time of the report.
    inputs: Mutex<Option<(InputReport, Duration)>>,
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// With one writer, this needs no locked instruction.
fn add(gauge: &AtomicU64, amount: u64) {
    gauge.store(gauge.load(Relaxed) + amount, Relaxed);
}

impl StepGauges {
    fn new(kind: StepKind) -> Self {
        let zero = AtomicU64::default;
        Self {
            kind,
            has_read: false.into(),
            rejected_records: zero(),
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
            account: Mutex::default(),
            inputs: Mutex::default(),
        }
    }

    /// Counts records that the step took.
    pub fn took(&self, records: usize) {
        add(&self.records_in, records as u64);
    }

    /// Counts records that it emitted.
    pub fn emitted(&self, records: usize) {
        add(&self.records_out, records as u64);
    }

    /// Counts a source's read of so many `records`, of which some were `rejected`.
    pub fn read(&self, records: usize, rejected: u64) {
        self.emitted(records);
        add(&self.rejected_records, rejected);
        self.has_read.store(true, Relaxed);
    }

    /// Counts records that came too late.
    pub fn late(&self, records: u64) {
        add(&self.late_records, records);
    }

    /// Notes what the step counts for itself.
    pub fn set_counts(&self, it: Counts) {
        let counts = [it.mails, it.callbacks, it.cache_hits, it.cache_misses, it.reads_in_flight];
        self.mail
            .iter()
            .chain(&self.cache)
            .zip(counts)
            .for_each(|(gauge, n)| gauge.store(n, Relaxed));
    }

    /// Notes its watermark.
    pub fn reached(&self, watermark: Timestamp) {
        self.watermark.store(watermark.as_millis(), Relaxed);
    }

    /// Notes how much of a source's input is read.
    pub fn progressed(&self, done: u64, total: u64) {
        self.done.store(done, Relaxed);
        self.total.store(total, Relaxed);
    }

    /// Ends a turn, after which the step may be `blocked` by its output.
    pub fn worked(&self, turn: Range<Duration>, blocked: bool) {
        let (started, now) = (nanos(turn.start), nanos(turn.end));
        add(&self.busy_nanos, now - started);
        let blocked_at = self.blocked_at_nanos.load(Relaxed);
        self.blocked_at_nanos.store(if blocked { now.max(1) } else { 0 }, Relaxed);
        if blocked_at > 0 {
            add(&self.blocked_nanos, started.saturating_sub(blocked_at));
        }
    }

    /// Notes a piece of checkpoint or expiry work.
    pub fn paused(&self, pause: Duration) {
        self.pause_nanos.store(self.pause_nanos.load(Relaxed).max(nanos(pause)), Relaxed);
    }

    /// Notes a sync phase, with which the search for the longest pause starts anew.
    pub fn start_checkpoint(&self, sync_phase: Duration) {
        self.last_pause_nanos.store(self.pause_nanos.swap(nanos(sync_phase), Relaxed), Relaxed);
    }

    /// Notes that a run begins at the checkpoint `restored`. One worker `carries` its totals.
    pub fn begin(&self, restored: Option<CheckpointId>, carries: Totals) {
        self.account.lock().begin(restored, carries, self.counts());
        self.reached(Timestamp::MIN);
    }

    /// This worker's share of the step's totals, at the barrier of checkpoint `id`.
    pub fn totals(&self, id: CheckpointId) -> Totals {
        self.account.lock().at_barrier(id, self.counts())
    }

    /// Notes that no restart goes back further than checkpoint `id`.
    pub fn committed(&self, id: CheckpointId) {
        self.account.lock().committed(id);
    }

    /// Notes how the step's inputs stand at `now`.
    pub fn report_inputs(&self, report: InputReport, now: Duration) {
        *self.inputs.lock() = Some((report, now));
    }

    fn counts(&self) -> Totals {
        let mut counts = Totals::default();
        match self.kind {
            StepKind::Source => counts.read = self.records_out.load(Relaxed),
            StepKind::Sink => counts.written = self.records_in.load(Relaxed),
            StepKind::Operator | StepKind::Keyed => {}
        }
        counts.rejected = self.rejected_records.load(Relaxed);
        counts.late = self.late_records.load(Relaxed);
        counts
    }

    fn status(&self, now: Duration) -> StepStatus {
        let duration = |gauge: &AtomicU64| Duration::from_nanos(gauge.load(Relaxed));
        let blocked_at = Some(duration(&self.blocked_at_nanos)).filter(|at| !at.is_zero());
        let blocked = blocked_at.map_or(Duration::ZERO, |at| now.saturating_sub(at));
        let total = self.total.load(Relaxed);
        // The counts are read under the lock, so that they are not from before a restart.
        let account = self.account.lock();
        StepStatus {
            records_in: self.records_in.load(Relaxed),
            records_out: self.records_out.load(Relaxed),
            late_records: account.late(self.counts()),
            busy: duration(&self.busy_nanos),
            backpressured: duration(&self.blocked_nanos) + blocked,
            watermark: known(Timestamp::from_millis(self.watermark.load(Relaxed))),
            progress: (total > 0).then(|| (self.done.load(Relaxed), total)),
            longest_pause: duration(&self.last_pause_nanos),
            cache_hits: self.cache[0].load(Relaxed),
            cache_misses: self.cache[1].load(Relaxed),
            reads_in_flight: self.cache[2].load(Relaxed),
            ..StepStatus::default()
        }
    }
}
