//! Nexmark's events and queries, written with holdpoint's public API, for `cargo xtask bench nexmark`.
//!
//! Invariant: `xtask/peers/flink/nexmark` makes the same events and reduces each result to the same
//! count and checksum, so a change to either side needs its twin.

mod event;
#[cfg(test)]
mod model;
mod queries;
mod row;
mod site;
mod source;
mod tally;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdpoint::{EventTime, Job};
use parking_lot::Mutex;

use crate::event::Event;
use crate::queries::Query;
use crate::site::{ROUND, Site};
use crate::source::Events;
use crate::tally::{Tally, Totals};

const LATENESS: Duration = Duration::from_secs(4);

/// What a query gave, and how long it took.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// The rows of the final result.
    pub rows: u64,
    /// 52 bits of the sum of their digests, which any JSON reader keeps.
    pub checksum: u64,
    /// From the job's start until its last row was counted or, in files, published.
    pub elapsed: Duration,
}

/// The numbers of the queries.
pub fn queries() -> impl Iterator<Item = u64> {
    queries::ALL.iter().map(|(number, _)| *number)
}

/// Runs a query on the first `events` events, with a checkpoint a second into the folder `scratch`.
///
/// # Errors
/// If there is no such query, the events do not make whole rounds, or the job fails.
pub fn answer(query: u64, events: u64, workers: usize, scratch: &Path) -> Result<Answer> {
    ensure!(events.is_multiple_of(ROUND), "the number of events must be a multiple of {ROUND}");
    run(query, Events { site: Site::STANDARD, count: events }, workers, scratch)
}

fn run(number: u64, events: Events, workers: usize, scratch: &Path) -> Result<Answer> {
    let found = queries::ALL.iter().find(|(known, _)| *known == number);
    let (_, query) = found.with_context(|| format!("there is no query {number}"))?;
    let (totals, output) = (Arc::new(Mutex::new(Totals::default())), scratch.join("output"));
    let job = Job::builder("nexmark").checkpoints(scratch.join("checkpoints"));
    let job = job.interval(Duration::from_secs(1)).workers(workers).build()?;

    let started = Instant::now();
    job.run(|flow| {
        let time = EventTime::new(Event::time).lateness(LATENESS);
        let (events, totals) = (flow.source_with("events", events, time), Arc::clone(&totals));
        match query {
            Query::Rows(rows) => drop(rows(events).operator("tally", |_| Ok(Tally::new(totals)))),
            Query::Files(write) => write(events, &output),
        }
    })?;
    let mut totals = totals.lock();
    let elapsed = totals.finished.unwrap_or_else(Instant::now) - started;
    if let Query::Files(_) = query {
        totals.add_lines(&output)?;
    }
    Ok(Answer { rows: totals.rows, checksum: totals.sum >> 12, elapsed })
}
