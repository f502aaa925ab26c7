//! The job of the peer's `CountSum.java`: generator, key, running count and sum, discard.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use holdpoint::{Flow, Job, JobBuilder, JobHandle, Stream, Summary};
use serde::{Deserialize, Serialize};

use super::source::{Gate, Generator, Limit};
use crate::generator;
use crate::run::Run;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Total {
    pub(super) count: u64,
    pub(super) sum: u64,
}

impl Total {
    /// Adds a value, and returns how much `count * sum` has grown. These differences add up to the
    /// sum of that product over all keys, in any order.
    #[inline]
    pub(super) fn add(&mut self, value: u64) -> u64 {
        let before = self.count.wrapping_mul(self.sum);
        (self.count, self.sum) = (self.count + 1, self.sum + value);
        self.count.wrapping_mul(self.sum).wrapping_sub(before)
    }
}

/// What one worker's step has done. Only that worker writes it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Meter {
    processed: AtomicU64,
    checksum: AtomicU64,
    first_record: OnceLock<Instant>,
}

impl Meter {
    #[inline]
    pub(super) fn count(&self, growth: u64) {
        let processed = self.processed.load(Relaxed);
        if processed == 0 {
            self.first_record.get_or_init(Instant::now);
        }
        self.checksum.store(self.checksum.load(Relaxed).wrapping_add(growth), Relaxed);
        self.processed.store(processed + 1, std::sync::atomic::Ordering::Release);
    }
}

/// The records of one benchmark, and the meters of all jobs that it runs.
pub(super) struct Work {
    pub(super) keys: u64,
    distinct: bool,
    /// From this index on, keys are skewed. It is set only while the readers wait.
    pub(super) skewed_from: Arc<AtomicU64>,
    pub(super) workers: usize,
    pub(super) gate: Arc<Gate>,
    meters: Mutex<Vec<Arc<Meter>>>,
}

impl Work {
    pub(super) fn new(keys: u64, distinct: bool, workers: u64) -> Result<Arc<Self>> {
        ensure!((1..1 << 32).contains(&keys), "--keys must be from 1 to 2^32 - 1");
        let (workers, meters) = (usize::try_from(workers)?, Mutex::default());
        Ok(Arc::new(Self {
            keys,
            distinct,
            skewed_from: Arc::new(u64::MAX.into()),
            workers,
            gate: Gate::new(workers, Limit::Before(0)),
            meters,
        }))
    }

    /// A job that checkpoints to the run's folder, by itself unless `interval_ms` is 0.
    pub(super) fn builder(&self, run: &Run, interval_ms: u64) -> JobBuilder {
        let location = run.scratch().join("checkpoints").display().to_string();
        let builder = Job::builder("count-sum").checkpoints(location).workers(self.workers);
        match interval_ms {
            0 => builder.manual_checkpoints(),
            _ => builder.interval(Duration::from_millis(interval_ms)),
        }
    }

    pub(super) fn meter(&self) -> Arc<Meter> {
        let meter = Arc::<Meter>::default();
        self.meters.lock().unwrap().push(meter.clone());
        meter
    }

    fn key_of(&self) -> impl Fn(u64) -> u64 + use<> {
        let (keys, distinct, skewed_from) = (self.keys, self.distinct, self.skewed_from.clone());
        move |index| match index < skewed_from.load(Relaxed) {
            true => generator::key(index, keys, distinct),
            false => generator::skewed_key(index, keys),
        }
    }

    pub(super) fn flow(&self, flow: &Flow) {
        self.totals(flow).for_each(|total| _ = black_box(total));
    }

    pub(super) fn totals(&self, flow: &Flow) -> Stream<(u64, Total)> {
        let (key, meter) = (self.key_of(), self.meter());
        let record = move |index| (key(index), generator::value(index));
        flow.source("generator", Generator::new(&self.gate, record)).keyed().process(
            "count-sum",
            move |value, total: &mut Total, out| {
                meter.count(total.add(value));
                out.emit((*out.key(), *total));
            },
        )
    }

    pub(super) fn processed(&self) -> u64 {
        let meters = self.meters.lock().unwrap();
        meters.iter().map(|meter| meter.processed.load(std::sync::atomic::Ordering::Acquire)).sum()
    }

    /// When each step that began after `since` finished its first record.
    pub(super) fn first_records(&self, since: Instant) -> Vec<Instant> {
        let meters = self.meters.lock().unwrap();
        meters
            .iter()
            .filter_map(|meter| meter.first_record.get().copied())
            .filter(|&at| at > since)
            .collect()
    }

    /// Waits for `seconds`, and returns the records a second in that time.
    pub(super) fn speed(&self, seconds: u64) -> f64 {
        let (start, before) = (Instant::now(), self.processed());
        thread::sleep(Duration::from_secs(seconds));
        (self.processed() - before) as f64 / start.elapsed().as_secs_f64()
    }

    /// Replays each lane up to its end in a plain array, and compares with what the jobs computed.
    pub(super) fn verify(&self, ends: &[u64]) -> Result<()> {
        let (mut totals, mut records) = (vec![Total::default(); self.keys as usize], 0);
        let key = self.key_of();
        for (lane, &end) in (0..).zip(ends) {
            for index in (lane..end).step_by(self.workers) {
                let total = &mut totals[key(index) as usize];
                (total.count, total.sum) = (total.count + 1, total.sum + generator::value(index));
                records += 1;
            }
        }
        ensure!(
            records == self.processed(),
            "{records} records emitted, {} processed",
            self.processed()
        );
        let expected = totals
            .iter()
            .map(|total| total.count.wrapping_mul(total.sum))
            .fold(0, u64::wrapping_add);
        let meters = self.meters.lock().unwrap();
        let found =
            meters.iter().map(|meter| meter.checksum.load(Relaxed)).fold(0, u64::wrapping_add);
        ensure!(found == expected, "state differs from a plain replay");
        Ok(())
    }
}

/// A job on a thread of its own.
pub(super) struct Running {
    pub(super) handle: JobHandle,
    thread: Option<JoinHandle<Result<Summary, holdpoint::Error>>>,
}

impl Running {
    pub(super) fn start(job: Job, build: impl Fn(&Flow) + Send + Sync + 'static) -> Self {
        Self { handle: job.handle(), thread: Some(thread::spawn(move || job.run(build))) }
    }

    fn join(&mut self) -> Result<()> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        thread.join().map_err(|_| anyhow!("the job panicked"))??;
        Ok(())
    }

    /// Waits until `ready` gives a value, unless the job ends first.
    pub(super) fn until<T>(&mut self, mut ready: impl FnMut() -> Option<T>) -> Result<T> {
        loop {
            if let Some(value) = ready() {
                return Ok(value);
            }
            if self.thread.as_ref().is_none_or(JoinHandle::is_finished) {
                self.join()?;
                bail!("the job ended early");
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    pub(super) fn until_processed(&mut self, work: &Work, records: u64) -> Result<()> {
        self.until(|| (work.processed() >= records).then_some(()))
    }

    /// Stops the sources, waits for all that they emitted, and returns each one's next index.
    pub(super) fn drain(&mut self, work: &Work) -> Result<Vec<u64>> {
        work.gate.set(Limit::Before(0));
        let ends = self.until(|| work.gate.ends())?;
        self.until_processed(work, ends.iter().map(|end| end / work.workers as u64).sum())?;
        Ok(ends)
    }

    pub(super) fn cancel(mut self) -> Result<()> {
        let status = self.handle.status();
        self.handle.cancel();
        self.join()?;
        ensure!(
            status.checkpoints.failed + status.restarts == 0,
            "a checkpoint failed, or the job restarted"
        );
        Ok(())
    }
}

pub(super) fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

pub(super) fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}
