//! Steady throughput of keyed state under periodic checkpoints, as in the peer's `Keyed.java`.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::{Backend, CheckpointStatus, DiskOptions};

use super::count_sum::{Running, Work, mean, millis};
use super::source::Limit;
use crate::run::Run;
use crate::watch::Watch;

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 1_000_000)?, false, run.number("workers", 2)?)?;
    let interval_ms = run.number("interval-ms", 1000)?;
    let (warmup, seconds) = (run.number("warmup", 5)?, run.number("seconds", 15)?);
    let backend = match run.choice("backend", &["memory", "disk"])? {
        "memory" => Backend::Memory,
        _ => {
            let cache_bytes = usize::try_from(run.number("cache-mib", 1024)? << 20)?;
            Backend::Disk(DiskOptions::new(run.scratch().join("state")).cache_bytes(cache_bytes))
        }
    };
    let job = work.builder(run, interval_ms).state(backend).build()?;
    let watch = Watch::start(run, job.handle())?;

    work.gate.set(Limit::Before(u64::MAX));
    let (started, shared) = (Instant::now(), work.clone());
    let mut job = Running::start(job, move |flow| shared.flow(flow));
    job.until_processed(&work, work.keys)?;
    run.put("load_s", started.elapsed().as_secs_f64());
    thread::sleep(Duration::from_secs(warmup));

    let earlier = job.handle.status().checkpoints.last_committed.map(|last| last.id);
    run.put("records_per_s", work.speed(seconds));
    let mut checkpoints = job.handle.status().checkpoints.history;
    checkpoints.retain(|one| Some(one.id) > earlier && one.status == CheckpointStatus::Committed);
    watch.map(Watch::finish).transpose()?;
    let mut ends = job.drain(&work)?;
    if let seconds @ 1.. = run.number("skewed-seconds", 0)? {
        work.skewed_from.store(ends.iter().copied().max().unwrap_or(0), Relaxed);
        work.gate.set(Limit::Before(u64::MAX));
        thread::sleep(Duration::from_secs(warmup));
        run.put("records_per_s_skewed", work.speed(seconds));
        ends = job.drain(&work)?;
    }
    job.cancel()?;
    run.put_peak_memory();

    if interval_ms > 0 {
        ensure!(!checkpoints.is_empty(), "no checkpoint completed while the clock ran");
        run.put("checkpoints", checkpoints.len() as f64);
        run.put_spread(
            "end_to_end_ms",
            &Vec::from_iter(checkpoints.iter().map(|one| millis(one.duration))),
        );
        run.put(
            "bytes_mean",
            mean(&Vec::from_iter(checkpoints.iter().map(|one| one.new_bytes as f64))),
        );
    }
    work.verify(&ends)
}
