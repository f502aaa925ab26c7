//! The workloads of the stand-alone crates.

use anyhow::Result;

use crate::figure::Better::{Higher, Lower};
use crate::harness::{Harness, Report};

pub(super) fn mailbox(harness: &mut Harness) -> Result<()> {
    let (callbacks, samples) = harness.size((20_000_000, 10_000), (5_000_000, 2000));
    let work = format!("mailbox --callbacks {callbacks} --window 6000 --samples {samples}");
    let (ours, flink) = (harness.holdpoint(&work)?, harness.flink(&work)?);
    let speed = ours.get("callbacks_per_s_median")?;
    harness.against_flink("callbacks_per_s", Higher, speed, flink.get("callbacks_per_s_median")?);
    harness.both("idle_latency_us_median", Lower, [&ours, &flink])?;
    harness.both("idle_latency_us_p99", Lower, [&ours, &flink])?;
    let unbatched = ("one mail each", ours.get("unbatched_callbacks_per_s_median")?);
    harness.against("batched_callbacks_per_s", Higher, speed, unbatched);
    Ok(())
}

pub(super) fn registry(harness: &mut Harness) -> Result<()> {
    let round_ms = |report: &Report| -> Result<f64> {
        Ok(report.get("register_ms_median")? + report.get("complete_ms_median")?)
    };
    let work = "registry --files 100000 --rounds 15";
    let (ours, flink) = (harness.holdpoint(work)?, harness.flink(work)?);
    harness.against_flink("register_and_complete_ms", Lower, round_ms(&ours)?, round_ms(&flink)?);
    harness.both("register_ms_median", Lower, [&ours, &flink])?;
    harness.both("complete_ms_median", Lower, [&ours, &flink])?;
    let large = harness.holdpoint("registry --files 1000000 --rounds 15")?;
    let linear = ("linear growth", 10.0 * round_ms(&ours)?);
    harness.against("register_and_complete_ms_1m_files", Lower, round_ms(&large)?, linear);
    Ok(())
}

pub(super) fn async_state(harness: &mut Harness) -> Result<()> {
    let ours = harness.holdpoint(&format!("async-state --seconds {}", harness.size(5, 2)))?;
    let sequential = ("one record at a time", ours.get("sequential_records_per_s")?);
    harness.against("records_per_s", Higher, ours.get("records_per_s")?, sequential);
    Ok(())
}

pub(super) fn hook(harness: &mut Harness) -> Result<()> {
    let seconds = harness.size(10, 4);
    let flush = |place| harness.holdpoint(&format!("hook --flush {place} --seconds {seconds}"));
    let (hook, none, sync) = (flush("hook")?, flush("none")?, flush("sync")?);
    for (metric, better) in [("records_per_s", Higher), ("longest_gap_ms", Lower)] {
        let ours = hook.get(metric)?;
        harness.against(metric, better, ours, ("no flush", none.get(metric)?));
        let in_sync_phase = ("flush in the sync phase", sync.get(metric)?);
        harness.against(&format!("{metric}_against_sync"), better, ours, in_sync_phase);
    }
    Ok(())
}
