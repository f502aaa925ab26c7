//! Nexmark's queries 3, 5, 8 and 11.

use anyhow::{Result, ensure};

use crate::figure::Better::Higher;
use crate::harness::Harness;

/// Each query with its millions of events: enough for Flink to run for several seconds.
const QUERIES: [(u32, u64); 4] = [(3, 100), (5, 20), (8, 60), (11, 10)];

pub(super) fn nexmark(harness: &mut Harness) -> Result<()> {
    let mut speeds = Vec::new();
    for (query, millions) in QUERIES {
        let events = millions * harness.size(1_000_000, 200_000);
        let work = format!("nexmark --query {query} --events {events}");
        let (ours, flink) = (harness.holdpoint(&work)?, harness.flink(&work)?);
        for result in ["rows", "checksum"] {
            let (ours, flink) = (ours.get(result)?, flink.get(result)?);
            ensure!(ours == flink, "query {query} gave {result} {ours}, and on Flink {flink}");
        }
        speeds.push((query, [ours.get("events_per_s")?, flink.get("events_per_s")?]));
    }
    let mean = |side: usize| {
        let product: f64 = speeds.iter().map(|(_, pair)| pair[side]).product();
        product.powf(1.0 / speeds.len() as f64)
    };
    harness.against_flink("events_per_s_geometric_mean", Higher, mean(0), mean(1));
    for (query, [ours, flink]) in speeds {
        harness.against_flink(&format!("q{query}_events_per_s"), Higher, ours, flink);
    }
    Ok(())
}
