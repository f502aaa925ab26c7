//! Runs one Nexmark query. Its rows go into a count and a checksum, which must equal Flink's.

mod events;
mod queries;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use holdpoint::{EventTime, Job, Stream, Timestamp};

use self::events::{Event, Events, ROUND};
use crate::generator::mix;
use crate::run::Run;

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let query = run.choice("query", &["3", "5", "8", "11"])?;
    let (count, workers) = (run.number("events", 20_000_000)?, run.number("workers", 2)?);
    ensure!(count.is_multiple_of(ROUND), "--events must be a multiple of {ROUND}");
    let started = Instant::now();
    let (rows, checksum) = answer(query, count, workers as usize, run.scratch())?;
    run.put("events_per_s", count as f64 / started.elapsed().as_secs_f64());
    run.put_exact("rows", rows);
    run.put_exact("checksum", checksum);
    Ok(())
}

/// The number of rows, and 52 bits of the sum of their digests.
fn answer(query: &str, count: u64, workers: usize, checkpoints: &Path) -> Result<(u64, u64)> {
    let job = Job::builder("nexmark").checkpoints(checkpoints);
    let totals = Arc::new([AtomicU64::new(0), AtomicU64::new(0)]);
    job.interval(Duration::from_secs(1)).workers(workers).build()?.run(|flow| {
        let time = EventTime::new(|event: &Event| event.time).lateness(Duration::ZERO);
        let totals = Arc::clone(&totals);
        digests(query, flow.source_with("events", Events { count }, time)).for_each(
            move |digest| {
                totals[0].fetch_add(1, Relaxed);
                totals[1].fetch_add(digest, Relaxed);
            },
        );
    })?;
    Ok((totals[0].load(Relaxed), totals[1].load(Relaxed) >> 12))
}

fn digests(query: &str, events: Stream<Event>) -> Stream<u64> {
    let time = |time: Timestamp| time.as_millis() as u64;
    match query {
        "3" => queries::local_items(events).map(|row| {
            digest([
                text(&row.seller.name),
                text(&row.seller.city),
                text(&row.seller.state),
                row.auction,
            ])
        }),
        "5" => queries::hot_items(events)
            .map(move |row| digest([time(row.until), row.auction, row.bids])),
        "8" => queries::new_sellers(events)
            .map(move |row| digest([row.id, text(&row.name), time(row.window)])),
        _ => queries::sessions(events)
            .map(move |row| digest([row.key, row.value, time(row.start), time(row.end)])),
    }
}

fn digest<const N: usize>(fields: [u64; N]) -> u64 {
    fields.into_iter().fold(0, |digest, field| mix(digest ^ field))
}

/// Java's `hashCode` of ASCII text.
fn text(text: &str) -> u64 {
    text.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `xtask/peers/flink/run nexmark --query QUERY --events 200000`.
    const FLINKS_ANSWERS: [(&str, (u64, u64)); 4] = [
        ("3", (1299, 3_896_569_035_403_929)),
        ("5", (15, 281_669_565_579_429)),
        ("8", (1767, 2_967_708_103_117_925)),
        ("11", (3923, 2_706_730_428_189_234)),
    ];

    #[test]
    fn every_query_gives_flinks_answer() {
        for (query, expected) in FLINKS_ANSWERS {
            let checkpoints = tempfile::tempdir().unwrap();
            assert_eq!(
                answer(query, 200_000, 3, checkpoints.path()).unwrap(),
                expected,
                "query {query}"
            );
        }
    }
}
