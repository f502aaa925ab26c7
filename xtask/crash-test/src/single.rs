//! One process, killed at random moments and in the narrow gaps that those miss.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use nix::sys::signal::Signal;

use crate::job::Job;
use crate::process::{PATIENCE, Process};
use crate::published::visible_names;
use crate::round::Tally;

const POLL: Duration = Duration::from_micros(100);

/// What ends one life: whichever of these comes first.
struct Fate {
    after: Option<Duration>,
    /// How many new manifests. The first of a life is the adoption, in the middle of recovery.
    manifests: Option<usize>,
    at_output: bool,
    /// SIGTERM in place of SIGKILL, after which the process says how much it read.
    is_gentle: bool,
}

impl Fate {
    const NONE: Self = Self { after: None, manifests: None, at_output: false, is_gentle: false };

    fn draw(random: &mut Rng, job: &Job<'_>) -> Self {
        let long = Some(job.setup.job_time.mul_f64(random.f64() / 6.0));
        let manifests = job.setup.s3.is_none().then(|| random.usize(1..6));
        let is_streaming = job.round.updates || job.round.lateness_hours.is_some();
        match random.u8(..10) {
            0 | 1 => {
                Self { after: Some(Duration::from_micros(random.u64(..30_000))), ..Self::NONE }
            }
            2..=4 if manifests.is_some() => Self { manifests, ..Self::NONE },
            5..=7 if is_streaming => Self { at_output: true, ..Self::NONE },
            // Results come only at the end, and waiting for them would leave one kill a job.
            5..=7 => Self { after: long.map(|it| it * 2), at_output: true, ..Self::NONE },
            8 if manifests.is_some() => Self { manifests, is_gentle: true, ..Self::NONE },
            _ => Self { after: long, ..Self::NONE },
        }
    }
}

/// Starts the job until it has finished.
pub(crate) fn run(job: &mut Job<'_>, random: &mut Rng, tally: &mut Tally) -> Result<()> {
    let total = job.setup.flights.rows.len() as u64;
    // A lower bound on the input rows that a committed checkpoint covers.
    let mut committed = 0;
    let mut workers = 2;
    loop {
        if job.round.rescale {
            workers = (workers + random.usize(..4)) % 5 + 1;
        }
        let fate = if tally.is_spent() { Fate::NONE } else { Fate::draw(random, job) };
        let said = live(job, workers, &fate, tally)?;
        let read = said.as_deref().map_or(Ok(0), rows_read)?;
        ensure!(committed + read <= total, "it read {read} rows, though {committed} were done");
        job.published.look()?;
        committed = (committed + read).max(if job.round.updates { job.published.lines } else { 0 });
        if said.is_some_and(|said| said.contains("finished:")) {
            return Ok(());
        }
    }
}

/// What the process said, unless it was killed.
fn live(job: &Job<'_>, workers: usize, fate: &Fate, tally: &mut Tally) -> Result<Option<String>> {
    let (manifests, output) = (job.path("checkpoints/manifests"), &job.published.folder);
    let mut seen = visible_names(&manifests);
    let (old_manifests, old_files) = (seen.len(), visible_names(output).len());
    let mut process = Process::start(&mut job.command(workers), job.path("log"))?;
    let mut is_stopping = false;
    while !process.has_ended()? {
        ensure!(process.started.elapsed() < PATIENCE, "holdpoint hangs: {}", process.said()?);
        let mut has_new_manifests = |count| {
            seen.extend(visible_names(&manifests));
            seen.len() >= old_manifests + count
        };
        let kill = if fate.manifests.is_some_and(&mut has_new_manifests) {
            Some("kills at a manifest")
        } else if fate.at_output && visible_names(output).len() > old_files {
            Some("kills at an output file")
        } else {
            fate.after.filter(|after| process.started.elapsed() > *after).map(|_| "kills at random")
        };
        match kill {
            Some(kill) if !fate.is_gentle => {
                drop(process);
                tally.fault(kill);
                return Ok(None);
            }
            Some(_) if !is_stopping => {
                is_stopping = true;
                process.signal(Signal::SIGTERM)?;
                tally.note("stops");
            }
            _ => sleep(POLL),
        }
    }
    process.said().map(Some)
}

/// From a summary such as `stopped: 1,024 rows in ...`.
pub(crate) fn rows_read(said: &str) -> Result<u64> {
    if said.contains("already finished") {
        return Ok(0);
    }
    let rows = said.lines().find_map(|line| {
        let rest = line.strip_prefix("finished: ").or_else(|| line.strip_prefix("stopped: "))?;
        rest.split(' ').next()?.replace(',', "").parse().ok()
    });
    rows.with_context(|| format!("no summary in {said:?}"))
}
