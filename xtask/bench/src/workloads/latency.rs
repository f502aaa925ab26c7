//! How long a user waits: for a job to resume, and for a record to come out.

use std::time::UNIX_EPOCH;

use anyhow::Result;

use crate::harness::Harness;
use crate::run::quantile;

/// From the start of a process to the first record through its restored state.
pub(super) fn start(harness: &mut Harness) -> Result<()> {
    let launch = || -> Result<f64> {
        let launched_us = UNIX_EPOCH.elapsed()?.as_micros() as f64;
        let report = harness.holdpoint("start --checkpoints checkpoints")?;
        Ok((report.get("first_record_at_us")? - launched_us) / 1e3)
    };
    // The first run leaves the state that the others restore.
    launch()?;
    let waits = (0..11).map(|_| launch()).collect::<Result<Vec<_>>>()?;
    harness.alone("first_record_ms_median", quantile(&waits, 0.5));
    harness.alone("first_record_ms_max", quantile(&waits, 1.0));
    Ok(())
}

pub(super) fn delay(harness: &mut Harness) -> Result<()> {
    let ours =
        harness.holdpoint(&format!("delay --interval-ms 50 --seconds {}", harness.size(20, 5)))?;
    for metric in ["output_delay_ms_p99", "output_delay_ms_median", "output_delay_ms_max"] {
        harness.alone(metric, ours.get(metric)?);
    }
    Ok(())
}

/// From a new file to its published row, in a folder of many that come and go.
pub(super) fn follow(harness: &mut Harness) -> Result<()> {
    let ours = harness.holdpoint(&format!("follow --seconds {}", harness.size(120, 20)))?;
    for metric in ["delay_s_max", "delay_s_median", "peak_rss_mib_half_way", "peak_rss_mib"] {
        harness.alone(metric, ours.get(metric)?);
    }
    Ok(())
}
