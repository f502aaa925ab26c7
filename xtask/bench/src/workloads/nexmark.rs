//! Nexmark's 22 queries, each against the fastest of Flink's ways to run it.

use anyhow::{Context, Result, ensure};

use crate::figure::Better::Higher;
use crate::harness::{Extent, Harness, Report};

/// Each query with its millions of events: enough for Flink to run for several seconds.
#[rustfmt::skip]
const QUERIES: [(u64, u64); 22] = [
    (0, 20), (1, 20), (2, 25), (3, 20), (4, 8), (5, 6), (7, 25), (8, 20), (9, 6), (10, 10), (11, 4),
    (12, 8), (13, 20), (14, 20), (15, 6), (16, 3), (17, 6), (18, 3), (19, 3), (20, 5), (21, 15), (22, 15),
];

/// Flink's ways, as its API and its back end. The first always gets a whole run.
const WAYS: [&str; 4] = ["datastream_hashmap", "sql_hashmap", "datastream_rocksdb", "sql_rocksdb"];

/// The best of the others does too, if its trial reached this share of the first one's speed. It is
/// well below 1 because a trial is short and shares its JVM.
const PROMISING: f64 = 0.6;

/// The events on which each query's SQL is checked.
const CHECK_EVENTS: u64 = 200_000;

pub(super) fn nexmark(harness: &mut Harness) -> Result<()> {
    let is_chosen = |query| harness.queries.is_empty() || harness.queries.contains(query);
    let chosen: Vec<_> = QUERIES.iter().filter(|(query, _)| is_chosen(query)).collect();
    let holds_trials = harness.samples().is_empty() && harness.extent != Extent::Headline;
    let queries: Vec<_> = chosen.iter().map(|(query, _)| *query).collect();
    let trials = holds_trials.then(|| trials(harness, &queries)).transpose()?;

    let mut speeds = Vec::new();
    for &(query, millions) in chosen {
        let events = millions * harness.size(1_000_000, 50_000);
        let work = format!("nexmark --query {query} --events {events}");
        let ours = harness.holdpoint(&work)?;
        let flink = |way: &str| -> Result<f64> {
            let (api, backend) = way.split_once('_').context("a way has two parts")?;
            let flink = harness.flink(&format!("{work} --api {api} --backend {backend}"))?;
            check(query, &ours, &flink, "")?;
            let speed = flink.get("events_per_s")?;
            eprintln!("    {speed} events a second");
            Ok(speed)
        };
        let mut way = harness.fastest.get(&work).copied().unwrap_or(WAYS[0]);
        let mut speed = flink(way)?;
        if let Some((other, _)) = trials
            .as_ref()
            .and_then(|trials| best_trial(trials, query))
            .filter(|(_, trial)| *trial >= PROMISING * speed)
        {
            let other_speed = flink(other)?;
            if other_speed > speed {
                (way, speed) = (other, other_speed);
            }
        }
        harness.fastest.insert(work, way);
        speeds.push((query, way, [ours.get("events_per_s")?, speed]));
    }

    if speeds.len() == QUERIES.len() {
        let mean = |side: usize| {
            let logs: f64 = speeds.iter().map(|(_, _, pair)| pair[side].ln()).sum();
            (logs / speeds.len() as f64).exp()
        };
        harness.against_flink("events_per_s_geometric_mean", Higher, mean(0), mean(1));
    }
    for (query, way, [ours, flink]) in speeds {
        harness.against_flink(&format!("q{query}_events_per_s"), Higher, ours, flink);
        harness.note_setup(&way.replace('_', " on "));
    }
    Ok(())
}

/// Tries Flink's other ways briefly, and checks that its SQL means what holdpoint's queries do.
fn trials(harness: &Harness, queries: &[u64]) -> Result<Report> {
    let list = queries.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let trial_ms = harness.size(3000, 0);
    let trials = harness.flink(&format!(
        "nexmark-trials --queries {list} --check-events {CHECK_EVENTS} --trial-ms {trial_ms}"
    ))?;
    for &query in queries {
        let ours =
            harness.holdpoint(&format!("nexmark --query {query} --events {CHECK_EVENTS}"))?;
        check(query, &ours, &trials, &format!("q{query}_"))?;
    }
    Ok(trials)
}

/// Not every way is tried for every query.
fn best_trial(trials: &Report, query: u64) -> Option<(&'static str, f64)> {
    let tried =
        WAYS.iter().filter_map(|way| Some((*way, trials.get(&format!("q{query}_{way}")).ok()?)));
    tried
        .inspect(|(way, speed)| eprintln!("    {speed} in the trial of {way}"))
        .max_by(|a, b| a.1.total_cmp(&b.1))
}

fn check(query: u64, ours: &Report, flink: &Report, prefix: &str) -> Result<()> {
    for result in ["rows", "checksum"] {
        let (ours, flink) = (ours.get(result)?, flink.get(&format!("{prefix}{result}"))?);
        ensure!(ours == flink, "query {query} gave {result} {ours}, and on Flink {flink}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_query_is_measured() {
        assert!(xtask_nexmark::queries().eq(super::QUERIES.map(|(query, _)| query)));
    }
}
