//! The five carriers with the most flights in each hour: early while the hour is open, on time when it
//! closes, and again when flights come late. Each ranking replaces the ones before it.
//!
//!     cargo run -p holdpoint --example carriers crates/cli/samples/flights.csv out/carriers
//!
//! Kill it and run it again as often as you like: each hour's on-time and last rankings are the same.

use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use holdpoint::file::{FileSink, FileSource};
use holdpoint::operators::WindowedStreamExt;
use holdpoint::{EventTime, Flow, Job, SourceOptions, Stream, Timestamp, Windowed};
use serde::{Deserialize, Serialize};

const HOUR: Duration = Duration::from_secs(3600);
/// Slow enough to be killed halfway.
const ROWS_PER_SECOND: NonZeroU64 = NonZeroU64::new(1500).unwrap();

type Ranking = Windowed<(), Vec<(String, u64)>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Flight {
    carrier: String,
    time_hour: jiff::Timestamp,
}

/// Each hour's top five with their counts, and the flights that came too late to count.
pub(crate) fn rank(flow: &Flow, flights: &Path) -> (Stream<Ranking>, Stream<Flight>) {
    let time = |flight: &Flight| Timestamp::from_millis(flight.time_hour.as_millisecond());
    let options = SourceOptions::from(EventTime::new(time).lateness(HOUR));

    let (counts, too_late) = flow
        .source_with("flights", FileSource::csv(flights), options.rate(ROWS_PER_SECOND))
        .key_by(|flight| flight.carrier.clone())
        .tumbling(HOUR)
        .allowed_lateness(24 * HOUR)
        .early_every(Duration::from_millis(10))
        .fold("counts", |count: &mut u64, _flight| *count += 1);

    (counts.top_keys("top five", 5, |count| *count), too_late.map(|(_, flight)| flight))
}

pub(crate) fn run(flights: &Path, folder: &Path, workers: usize) -> anyhow::Result<()> {
    let job = Job::builder("carriers").checkpoints(folder.join("checkpoints")).workers(workers);
    let summary = job.interval(Duration::from_millis(50)).build()?.run(|flow| {
        let (top, too_late) = rank(flow, flights);
        top.sink("top", FileSink::json_lines(folder.join("top")));
        too_late.sink("late", FileSink::json_lines(folder.join("late")));
    })?;
    println!("read {} rows", summary.records_read);
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [flights, folder] = &arguments[..] else { anyhow::bail!("usage: carriers FLIGHTS FOLDER") };
    run(Path::new(flights), Path::new(folder), 2)
}
