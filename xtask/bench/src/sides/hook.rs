//! A job whose operator flushes for 200 ms at every 500 ms checkpoint: in its hook, in its sync
//! phase, or not at all.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::{
    BoxError, Hook, Job, Operator, Output, ReadStatus, Source, SourceContext, SourceOutput,
    SourceReader, StepSnapshot,
};

use crate::generator::mix;
use crate::run::Run;

const FLUSH: Duration = Duration::from_millis(200);
const INTERVAL: Duration = Duration::from_millis(500);
const KEYS: u64 = 10_000;

/// Reading the clock for each record would be most of the work, so gaps are those between groups.
const RECORDS_PER_READING: u64 = 64;

#[derive(Default)]
struct Totals {
    flushed_records: AtomicU64,
    longest_gap_us: AtomicU64,
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let place = run.choice("flush", &["hook", "sync", "none"])?;
    let time = Duration::from_secs(run.number("seconds", 10)?);
    let job = Job::builder("hook").checkpoints(run.scratch());
    let totals = Arc::new(Totals::default());
    let summary = job.workers(2).interval(INTERVAL).build()?.run(|flow| {
        let totals = Arc::clone(&totals);
        flow.source("numbers", NumbersFor(time))
            .key_by(|number| mix(*number) % KEYS)
            .process("count", |_, count: &mut u64, out| {
                *count += 1;
                out.emit(*count);
            })
            .operator("flush", move |context| {
                let in_hook = Arc::clone(&totals);
                let hook = (place == "hook").then(|| {
                    context.hook(async move |records: &mut Vec<u64>, _| {
                        sleep(FLUSH);
                        in_hook.flushed_records.fetch_add(records.iter().sum(), Relaxed);
                        Ok(())
                    })
                });
                Ok(Flusher {
                    hook,
                    is_sync: place == "sync",
                    records: 0,
                    last_reading: None,
                    totals,
                })
            })
            .for_each(drop);
    })?;

    ensure!(totals.flushed_records.load(Relaxed) == summary.records_read, "records were lost");
    let due = time.div_duration_f64(INTERVAL);
    ensure!(summary.checkpoints as f64 >= 0.9 * due, "only {} checkpoints", summary.checkpoints);
    run.put("records_per_s", summary.records_read as f64 / time.as_secs_f64());
    run.put("longest_gap_ms", totals.longest_gap_us.load(Relaxed) as f64 / 1e3);
    Ok(())
}

struct Flusher {
    hook: Option<Hook<u64>>,
    is_sync: bool,
    /// Since the last checkpoint.
    records: u64,
    last_reading: Option<Instant>,
    totals: Arc<Totals>,
}

impl Operator<u64> for Flusher {
    type Output = ();

    fn process(&mut self, _: u64, _: &mut Output<()>) -> Result<(), BoxError> {
        if self.records.is_multiple_of(RECORDS_PER_READING) {
            let now = Instant::now();
            let gap =
                self.last_reading.replace(now).map_or(0, |last| (now - last).as_micros() as u64);
            if gap > self.totals.longest_gap_us.load(Relaxed) {
                self.totals.longest_gap_us.fetch_max(gap, Relaxed);
            }
        }
        self.records += 1;
        Ok(())
    }

    fn snapshot(&mut self, _: &mut StepSnapshot) -> Result<(), BoxError> {
        let records = std::mem::take(&mut self.records);
        if let Some(hook) = &self.hook {
            return hook.hand_over(records);
        }
        if self.is_sync {
            sleep(FLUSH);
        }
        self.totals.flushed_records.fetch_add(records, Relaxed);
        Ok(())
    }
}

/// Counts up as fast as the job takes it, for this long.
struct NumbersFor(Duration);

struct Numbers {
    next: u64,
    until: Instant,
}

impl Source for NumbersFor {
    type Record = u64;
    type Position = u64;
    type Reader = Numbers;

    fn open(self, _: &mut SourceContext<'_>, _: Vec<u64>) -> Result<Numbers, BoxError> {
        Ok(Numbers { next: 0, until: Instant::now() + self.0 })
    }
}

impl SourceReader for Numbers {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus, BoxError> {
        if Instant::now() >= self.until {
            return Ok(ReadStatus::End);
        }
        let first = self.next;
        self.next += out.wanted() as u64;
        (first..self.next).for_each(|number| out.push(number));
        Ok(ReadStatus::More)
    }

    fn positions(&mut self) -> Vec<u64> {
        vec![self.next]
    }
}
