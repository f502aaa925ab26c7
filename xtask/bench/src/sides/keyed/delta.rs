//! The cost of checkpointing a 1% change, and of restoring it, as in the peer's `Delta.java`.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::count_sum::{Running, Work, mean, millis};
use super::source::Limit;
use crate::run::Run;

/// The size of the files below `path`. The cleaner may remove some meanwhile.
fn stored_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| stored_bytes(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 5_000_000)?, true, 2)?;
    let rounds = run.number("rounds", 10)?;
    ensure!(work.keys >= 10_000 && rounds > 0, "it takes 10,000 keys and one round at least");
    let limit = |round| work.keys + round * (work.keys / 100);
    let start = |run: &Run| -> Result<_> {
        let shared = work.clone();
        Ok(Running::start(work.builder(run, 0).build()?, move |flow| shared.flow(flow)))
    };

    let mut job = start(run)?;
    let (mut complete_ms, mut bytes, mut most_stored_bytes) = (Vec::new(), Vec::new(), 0);
    for round in 0..=rounds {
        work.gate.set(Limit::Before(limit(round)));
        job.until_processed(&work, limit(round))?;
        let triggered = Instant::now();
        let id = job.handle.checkpoint()?;
        complete_ms.push(millis(triggered.elapsed()));
        most_stored_bytes = most_stored_bytes.max(stored_bytes(run.scratch()));
        let handle = job.handle.clone();
        let stats =
            job.until(|| handle.status().checkpoints.last_committed.filter(|last| last.id == id))?;
        bytes.push(stats.new_bytes as f64);
        // The peer rests between rounds too.
        thread::sleep(Duration::from_millis(20));
    }
    job.cancel()?;
    run.put("first_bytes", bytes[0]);
    run.put("first_end_to_end_ms", complete_ms[0]);
    run.put("bytes_mean", mean(&bytes[1..]));
    run.put_spread("bytes", &bytes[1..]);
    run.put_spread("complete_ms", &complete_ms[1..]);
    run.put("stored_bytes_max", most_stored_bytes as f64);

    work.gate.set(Limit::Before(limit(rounds + 1)));
    let submitted = Instant::now();
    let mut job = start(run)?;
    job.until_processed(&work, limit(rounds + 1))?;
    let first_records = work.first_records(submitted);
    ensure!(first_records.len() == work.workers, "a worker saw no record after the restore");
    run.put(
        "restore_all_ms",
        millis(first_records.into_iter().max().context("no worker")? - submitted),
    );
    job.cancel()?;
    run.put_peak_memory();
    work.verify(&vec![limit(rounds + 1); work.workers])
}
