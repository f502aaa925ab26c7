//! A small job at a low rate: how soon it resumes, and how soon its output can be read.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use holdpoint::file::FileSink;
use holdpoint::{BoxError, Job, ReadStatus, Source, SourceContext, SourceOutput, SourceReader};

use crate::run::{Run, quantile};

const KEYS: u64 = 1000;
const WORKERS: usize = 2;

/// The numbers from where the job left off, each as soon as it is due, read by worker 0.
#[derive(Clone, Copy)]
struct Ticks {
    began: Instant,
    period: Duration,
    next: u64,
    end: u64,
}

impl Ticks {
    fn due(&self, tick: u64) -> Instant {
        self.began + self.period.mul_f64(tick as f64)
    }
}

impl Source for Ticks {
    type Record = u64;
    type Position = u64;
    type Reader = Self;

    fn open(self, context: &mut SourceContext<'_>, saved: Vec<u64>) -> Result<Self, BoxError> {
        let next = saved.into_iter().max().unwrap_or(0);
        Ok(if context.owns(0) { Self { next, ..self } } else { Self { end: 0, ..self } })
    }
}

impl SourceReader for Ticks {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus, BoxError> {
        let now = Instant::now();
        while self.next < self.end && out.wanted() > 0 {
            if self.due(self.next) > now {
                return Ok(ReadStatus::Wait(self.due(self.next) - now));
            }
            out.push(self.next);
            self.next += 1;
        }
        Ok(if self.next < self.end { ReadStatus::More } else { ReadStatus::End })
    }

    fn positions(&mut self) -> Vec<u64> {
        vec![self.next]
    }
}

/// Resumes the job in `--checkpoints`, reports when its first record met its state, and stops it.
pub(crate) fn start(run: &mut Run) -> Result<()> {
    let job = Job::builder("start").checkpoints(run.path("checkpoints")?);
    let job = job.workers(WORKERS).build()?;
    let (handle, first) = (job.handle(), Arc::new(OnceLock::new()));
    let ticks = Ticks { began: Instant::now(), period: Duration::ZERO, next: 0, end: u64::MAX };
    job.run(|flow| {
        let (handle, first, mut seen) = (handle.clone(), Arc::clone(&first), 0);
        let by_key = flow.source("ticks", ticks).key_by(|tick| tick % KEYS);
        let counted = by_key.process("counts", move |tick, count: &mut u64, out| {
            first.get_or_init(SystemTime::now);
            if *count != tick / KEYS {
                out.fail(format!("tick {tick} met the count {count}"));
            }
            *count += 1;
            seen += 1;
            if seen == KEYS {
                handle.stop();
            }
        });
        counted.for_each(|()| {});
    })?;
    let first = first.get().context("no record was read")?;
    run.put("first_record_at_us", first.duration_since(UNIX_EPOCH)?.as_micros() as f64);
    Ok(())
}

/// The time from when each record was due to when a reader of the output folder has it.
pub(crate) fn delay(run: &mut Run) -> Result<()> {
    const PER_SECOND: u32 = 10_000;
    let interval = Duration::from_millis(run.number("interval-ms", 50)?);
    let end = run.number("seconds", 10)? * u64::from(PER_SECOND);
    let (output, checkpoints) = (run.scratch().join("output"), run.scratch().join("checkpoints"));
    fs::create_dir(&output)?;
    let job = Job::builder("delay").checkpoints(&checkpoints);
    let job = job.interval(interval).workers(WORKERS).build()?;
    // The first tick is due once the job has had time to start, which `start` measures.
    let began = Instant::now() + Duration::from_millis(500);
    let ticks = Ticks { began, period: Duration::from_secs(1) / PER_SECOND, next: 0, end };

    let mut arrivals = thread::scope(|scope| {
        let running = scope.spawn(|| {
            job.run(|flow| {
                let by_key = flow.source("ticks", ticks).key_by(|tick| tick % KEYS);
                let counted = by_key.process("counts", |tick, count: &mut u64, out| {
                    *count += 1;
                    out.emit(tick);
                });
                counted.sink("out", FileSink::json_lines(&output));
            })
        });
        let arrivals = watch(&output, || running.is_finished());
        running.join().map_err(|_| anyhow!("the job panicked"))??;
        arrivals
    })?;
    arrivals.sort_unstable();
    ensure!(arrivals.iter().map(|(tick, _)| *tick).eq(0..end), "ticks were lost or repeated");
    let delay_ms =
        |(tick, arrived): &(u64, Instant)| (*arrived - ticks.due(*tick)).as_secs_f64() * 1e3;
    let delays: Vec<f64> = arrivals.iter().map(delay_ms).collect();
    run.put_spread("output_delay_ms", &delays);
    run.put("output_delay_ms_p99", quantile(&delays, 0.99));
    Ok(())
}

/// Reads each file that appears in `folder`, looking every millisecond.
fn watch(folder: &Path, has_ended: impl Fn() -> bool) -> Result<Vec<(u64, Instant)>> {
    let (mut known, mut arrivals) = (HashSet::new(), Vec::new());
    loop {
        let is_last_look = has_ended();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            if !name.as_encoded_bytes().starts_with(b".") && known.insert(name.clone()) {
                let (text, now) = (fs::read_to_string(folder.join(name))?, Instant::now());
                for line in text.lines() {
                    arrivals.push((line.parse()?, now));
                }
            }
        }
        if is_last_look {
            return Ok(arrivals);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
