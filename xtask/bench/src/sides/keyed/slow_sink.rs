//! How long a checkpoint takes behind a sink that is far too slow, as in the peer's `Keyed.java`.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::CheckpointStatus;

use super::count_sum::{Running, Work, millis};
use super::source::Limit;
use crate::run::Run;

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let work = Work::new(run.number("keys", 1000)?, false, 2)?;
    let (warmup, seconds) = (run.number("warmup", 3)?, run.number("seconds", 15)?);
    let each = Duration::from_micros(run.number("sink-micros", 200)?);
    let (job, shared) = (work.builder(run, 1000).build()?, work.clone());
    work.gate.set(Limit::Before(u64::MAX));
    let mut job = Running::start(job, move |flow| {
        // A sink that waits for each record. Sleeps overshoot, so it carries the difference over.
        let (mut owed, mut slept) = (Duration::ZERO, Duration::ZERO);
        shared.totals(flow).for_each(move |_| {
            owed += each;
            if owed > slept {
                let started = Instant::now();
                thread::sleep(owed - slept);
                slept += started.elapsed();
            }
        });
    });
    thread::sleep(Duration::from_secs(warmup));

    let earlier = job.handle.status().checkpoints.last_committed.map(|last| last.id);
    run.put("records_per_s", work.speed(seconds));
    let history = job.handle.status().checkpoints.history.into_iter();
    let timed =
        history.filter(|it| Some(it.id) > earlier && it.status == CheckpointStatus::Committed);
    let times_ms = Vec::from_iter(timed.map(|it| millis(it.duration)));
    ensure!(!times_ms.is_empty(), "no checkpoint completed while the clock ran");
    run.put_spread("end_to_end_ms", &times_ms);
    let ends = job.drain(&work)?;
    job.cancel()?;
    work.verify(&ends)
}
