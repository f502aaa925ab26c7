//! How long checkpoints hold a worker up, and how long records wait: at a given rate, or else at
//! half of full load.

use std::hint::black_box;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::{Flow, JobHandle};

use super::count_sum::{Running, Total, Work, millis};
use super::source::{Generator, Limit, Pace};
use crate::generator;
use crate::run::{Run, quantile};

/// One record in this many is timed. It is odd, so that they come from every reader.
const SAMPLE: u64 = 101;

/// A record's delay runs from when it was due, not from when a busy worker got round to reading it.
#[derive(Default)]
struct Delays {
    pace: OnceLock<Pace>,
    millis: Mutex<Vec<f64>>,
}

impl Delays {
    #[cold]
    fn note(&self, index: u64) {
        if let Some(pace) = self.pace.get().filter(|pace| index >= pace.first) {
            let due_s = (index - pace.first) as f64 / pace.per_second;
            let delay_ms = millis(pace.from.elapsed()) - due_s * 1e3;
            self.millis.lock().unwrap().push(delay_ms);
        }
    }
}

fn flow(flow: &Flow, work: &Work, delays: &Arc<Delays>) {
    let (keys, meter, delays) = (work.keys, work.meter(), delays.clone());
    flow.source(
        "generator",
        Generator::new(&work.gate, move |index| (generator::key(index, keys, false), index)),
    )
    .keyed()
    .process("count-sum", move |index: u64, total: &mut Total, out| {
        meter.count(total.add(generator::value(index)));
        out.emit((*out.key(), *total));
        if index.is_multiple_of(SAMPLE) {
            delays.note(index);
        }
    })
    .for_each(|total| _ = black_box(total));
}

/// For each checkpoint in the next `seconds`, the longest piece of work that any worker did for it.
fn watch_pauses(handle: &JobHandle, seconds: u64) -> Vec<f64> {
    let (start, mut pauses_ms) = (Instant::now(), Vec::new());
    let mut seen = handle.status().checkpoints.committed;
    while start.elapsed().as_secs() < seconds {
        thread::sleep(Duration::from_millis(50));
        let status = handle.status();
        if std::mem::replace(&mut seen, status.checkpoints.committed) != seen {
            pauses_ms.extend(status.steps.iter().map(|step| step.longest_pause).max().map(millis));
        }
    }
    pauses_ms
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 10_000_000)?, false, run.number("workers", 2)?)?;
    let (seconds, interval_ms) = (run.number("seconds", 30)?, run.number("interval-ms", 1000)?);
    let delays = Arc::<Delays>::default();
    let shared = (work.clone(), delays.clone());
    let mut job = Running::start(work.builder(run, interval_ms).build()?, move |root| {
        flow(root, &shared.0, &shared.1)
    });

    work.gate.set(Limit::Before(u64::MAX));
    job.until_processed(&work, work.keys)?;
    thread::sleep(Duration::from_secs(1));
    let per_second = match run.number("rate", 0)? {
        0 => work.speed(3) / 2.0,
        rate => rate as f64,
    };
    let first = job.drain(&work)?.into_iter().max().unwrap_or(0);
    work.gate.set(Limit::Before(first));
    job.until_processed(&work, first)?;
    // A step reports a checkpoint's pause at the next barrier, so those at full load go by first.
    thread::sleep(Duration::from_millis(2 * interval_ms));

    let pace = *delays.pace.get_or_init(|| Pace { from: Instant::now(), first, per_second });
    work.gate.set(Limit::Paced(pace));
    let pauses_ms = watch_pauses(&job.handle, seconds);
    let ends = job.drain(&work)?;
    job.cancel()?;
    run.put_peak_memory();

    run.put("records_per_s", per_second);
    if interval_ms > 0 {
        ensure!(!pauses_ms.is_empty(), "no checkpoint completed while the clock ran");
        run.put("checkpoints", pauses_ms.len() as f64);
        run.put("pause_ms_median", quantile(&pauses_ms, 0.5));
        run.put("pause_ms_p99", quantile(&pauses_ms, 0.99));
    }
    let delays_ms = delays.millis.lock().unwrap();
    run.put_spread("delay_ms", &delays_ms);
    run.put("delay_ms_p999", quantile(&delays_ms, 0.999));
    run.put("delay_ms_p9999", quantile(&delays_ms, 0.9999));
    work.verify(&ends)
}
