//! The workloads of keyed state.

use anyhow::Result;

use crate::figure::Better::{Higher, Lower};
use crate::harness::{Extent, Harness};
use crate::run::quantile;

const SPEED: &str = "records_per_s";
const MEMORY: &str = "peak_rss_mib";

/// The options of a steady-state run. The clock starts once every key has been written.
fn steady(harness: &Harness, keys: u32) -> String {
    let (warmup, seconds) = harness.size((5, 10), (3, 5));
    format!("--keys {keys} --warmup {warmup} --seconds {seconds}")
}

pub(super) fn keyed(harness: &mut Harness) -> Result<()> {
    // With all keys in memory the others are several times slower, so only a full run tries them.
    let is_full = harness.extent == Extent::Full;
    let backends = if is_full { &["hashmap", "rocksdb", "forst"][..] } else { &["hashmap"] };
    let million = steady(harness, 1_000_000);
    let ours = harness.holdpoint(&format!("keyed {million}"))?;
    let flink = harness.fastest_flink(&format!("keyed {million}"), backends)?;
    harness.both(SPEED, Higher, [&ours, &flink])?;
    let checkpoint_ms = (ours.get("end_to_end_ms_median")?, flink.get("end_to_end_ms_median")?);
    harness.against_flink("checkpoint_ms", Lower, checkpoint_ms.0, checkpoint_ms.1);

    let speed = ours.get(SPEED)?;
    let floor = harness.holdpoint(&format!("keyed-floor {million}"))?.get(SPEED)?;
    harness.against("records_per_s_against_floor", Higher, speed, ("plain loop", floor));
    if harness.extent == Extent::Quick {
        return Ok(());
    }

    let ten_million = steady(harness, 10_000_000);
    let ours = harness.holdpoint(&format!("keyed {ten_million}"))?;
    // A back end on disk that loses at a million keys takes minutes to load ten.
    let flink = harness.flink(&format!("keyed {ten_million} --backend hashmap"))?;
    let speed = ours.get(SPEED)?;
    harness.against_flink("records_per_s_10m_keys", Higher, speed, flink.get(SPEED)?);
    let floor = harness.holdpoint(&format!("keyed-floor {ten_million}"))?.get(SPEED)?;
    harness.against("records_per_s_10m_keys_against_floor", Higher, speed, ("plain loop", floor));
    harness.alone("memory_bytes_per_key_10m_keys", ours.get(MEMORY)? * 1024.0 * 1024.0 / 1e7);
    Ok(())
}

/// What checkpoints and metrics cost `keyed`. A machine's speed drifts by more than they do, so the
/// runs are short and take turns.
pub(super) fn keyed_overhead(harness: &mut Harness) -> Result<()> {
    let variants = ["", "--interval-ms 0", "--metrics on"];
    let mut speeds = [const { Vec::new() }; 3];
    for first in 0..variants.len() {
        for index in (first..first + variants.len()).map(|index| index % variants.len()) {
            let work = format!("keyed --warmup 0 --seconds 3 {}", variants[index]);
            speeds[index].push(harness.holdpoint(&work)?.get(SPEED)?);
        }
    }
    let [plain, off, watched] = speeds.map(|speeds| quantile(&speeds, 0.5));
    harness.against("records_per_s_with_checkpoints", Higher, plain, ("no checkpoints", off));
    harness.against("records_per_s_with_metrics", Higher, watched, ("no metrics", plain));
    Ok(())
}

/// Peak memory in `keyed`, against Flink with the smallest heap at which it keeps its speed.
pub(super) fn keyed_memory(harness: &mut Harness) -> Result<()> {
    /// Leaves room for the noise between two runs, which counts in Flink's favour.
    const KEPT: f64 = 0.85;
    let work = format!(
        "keyed {}",
        harness.size(steady(harness, 1_000_000), "--warmup 2 --seconds 3".into())
    );
    let ours = harness.holdpoint(&work)?;
    let roomy = harness.flink(&work)?;
    let mut least = roomy.get(MEMORY)?;
    for &heap_mib in harness.size(&[320, 384, 512, 768, 1024, 1536][..], &[512, 1024]) {
        match harness.flink_with_heap(&work, heap_mib) {
            Ok(report) if report.get(SPEED)? >= KEPT * roomy.get(SPEED)? => {
                least = report.get(MEMORY)?;
                break;
            }
            Ok(_) => {}
            Err(error) => eprintln!("  taken as too small a heap: {error}"),
        }
    }
    harness.against_flink(MEMORY, Lower, ours.get(MEMORY)?, least);
    Ok(())
}

/// State that would take ten times the cache in memory. Flink's block cache and two write buffers add
/// up to the same cache. Its JVM cannot be made as small as the rest of holdpoint, so it gets a
/// heap that does not slow it down, and its whole memory is reported.
pub(super) fn keyed_disk(harness: &mut Harness) -> Result<()> {
    const SKEWED: &str = "records_per_s_skewed";
    let (keys, cache_mib) = harness.size((10_000_000, 32), (5_000_000, 16));
    let work = format!("keyed --keys {keys} --warmup 5 --seconds 20 --skewed-seconds 15");
    let ours =
        harness.holdpoint_on_disk(&format!("{work} --backend disk --cache-mib {cache_mib}"))?;
    let mut peers = Vec::new();
    let backends = [("rocksdb", 512), ("forst", 1024)];
    for &(backend, heap_mib) in &backends[..if harness.extent == Extent::Headline { 1 } else { 2 }]
    {
        let set = format!("--set state.backend.{backend}");
        let (cache, buffer) = (cache_mib / 2, cache_mib / 4);
        let memory = format!("{set}.block.cache-size={cache}mb {set}.writebuffer.size={buffer}mb");
        peers.push((
            backend,
            harness.flink_with_heap(&format!("{work} --backend {backend} {memory}"), heap_mib)?,
        ));
    }
    for (metric, judged_by, better) in
        [(SPEED, SPEED, Higher), (SKEWED, SKEWED, Higher), (MEMORY, SPEED, Lower)]
    {
        let last = peers.len() - 1;
        let is_last_faster = peers[last].1.get(judged_by)? > peers[0].1.get(judged_by)?;
        let faster = if is_last_faster { last } else { 0 };
        harness.both(metric, better, [&ours, &peers[faster].1])?;
        harness.note_setup(peers[faster].0);
    }
    Ok(())
}

/// Many open windows for each key, and one key with a very large map.
pub(super) fn collections(harness: &mut Harness) -> Result<()> {
    let (windows, items) = harness.size((4000, 10_000_000), (400, 1_000_000));
    for (order, suffix) in [("rising", ""), ("shuffled", "_shuffled")] {
        let work = format!("windows --windows {windows} --order {order}");
        let (memory, disk) = (
            harness.holdpoint(&work)?,
            harness.holdpoint_on_disk(&format!("{work} --cache-mib 16"))?,
        );
        harness.against(
            &format!("windows_s{suffix}"),
            Lower,
            disk.get("job_s")?,
            ("in memory", memory.get("job_s")?),
        );
        harness
            .alone(&format!("windows_checkpoint_ms_max{suffix}"), disk.get("checkpoint_ms_max")?);
        let map = harness.holdpoint_on_disk(&format!(
            "large-map --items {items} --order {order} --cache-mib 64"
        ))?;
        harness.alone(&format!("large_map_s{suffix}"), map.get("job_s")?);
        harness.alone(&format!("large_map_peak_rss_mib{suffix}"), map.get(MEMORY)?);
    }
    Ok(())
}

/// State of ten times the memory limit, through a kill and a full disk.
pub(super) fn beyond_memory(harness: &mut Harness) -> Result<()> {
    let limit_mib: u32 = harness.size(256, 32);
    let ours = harness.holdpoint_on_disk(&format!("beyond-memory --memory-mib {limit_mib}"))?;
    let limit = ("cache and 64 MiB a worker", f64::from(limit_mib + 2 * 64));
    harness.against(MEMORY, Lower, ours.get(MEMORY)?, limit);
    for metric in ["state_mib", "until_kill_s", "resumed_s", "checkpoint_s_max"] {
        harness.alone(metric, ours.get(metric)?);
    }
    Ok(())
}

pub(super) fn delta(harness: &mut Harness) -> Result<()> {
    // Both sides do the same rounds, and enough of them that rewriting old files counts.
    let work = format!("delta --keys 5000000 --rounds {}", harness.size(200, 10));
    let ours = harness.holdpoint(&work)?;
    let flink = harness.flink(&format!("{work} --backend rocksdb"))?;
    for metric in ["complete_ms_median", "restore_all_ms", "bytes_mean", "first_bytes"] {
        harness.both(metric, Lower, [&ours, &flink])?;
    }
    let full = ours.get("first_bytes")?;
    harness.alone("bytes_mean_percent_of_full", 100.0 * ours.get("bytes_mean")? / full);
    harness.alone("stored_over_live_bytes", ours.get("stored_bytes_max")? / full);
    Ok(())
}

pub(super) fn pause(harness: &mut Harness) -> Result<()> {
    let work = format!("pause --keys 10000000 --seconds {}", harness.size(20, 5));
    let on = harness.holdpoint(&format!("{work} --interval-ms 1000"))?;
    let off = harness.holdpoint(&format!("{work} --interval-ms 0"))?;
    // A pause is wall time, so without a spare core it includes the turns of the upload threads.
    let alone = harness.holdpoint(&format!("{work} --workers 1"))?;
    for metric in ["pause_ms_p99", "pause_ms_median"] {
        harness.alone(metric, on.get(metric)?);
        harness.alone(&format!("{metric}_one_worker"), alone.get(metric)?);
    }
    for metric in ["delay_ms_median", "delay_ms_p999", "delay_ms_max"] {
        harness.against(metric, Lower, on.get(metric)?, ("no checkpoints", off.get(metric)?));
    }
    Ok(())
}

/// A record's delay at a million a second, with one of the two cores spare.
pub(super) fn record_delay(harness: &mut Harness) -> Result<()> {
    let seconds = harness.size(20, 5);
    let work = format!("pause --keys 10000000 --workers 1 --rate 1000000 --seconds {seconds}");
    let on = harness.holdpoint(&format!("{work} --interval-ms 1000"))?;
    let off = harness.holdpoint(&format!("{work} --interval-ms 0"))?;
    for metric in ["delay_ms_p9999", "delay_ms_median"] {
        harness.against(metric, Lower, on.get(metric)?, ("no checkpoints", off.get(metric)?));
    }
    Ok(())
}

/// Checkpoints behind a sink that takes 10,000 records a second, a hundredth of what Flink sends.
pub(super) fn slow_sink(harness: &mut Harness) -> Result<()> {
    let work = format!("--keys 1000 --sink-micros 200 --seconds {}", harness.size(15, 5));
    let ours = harness.holdpoint(&format!("slow-sink {work}"))?;
    let unaligned = "--set execution.checkpointing.unaligned.enabled=true";
    let flink = harness.flink(&format!("keyed {work} {unaligned}"))?;
    for metric in ["end_to_end_ms_median", "end_to_end_ms_max"] {
        harness.both(metric, Lower, [&ours, &flink])?;
        harness.note_setup("unaligned");
    }
    Ok(())
}

pub(super) fn workers(harness: &mut Harness) -> Result<()> {
    let work = format!("keyed {}", steady(harness, 1_000_000));
    let speed = |workers| harness.holdpoint(&format!("{work} --workers {workers}"))?.get(SPEED);
    let (two, one) = (speed(2)?, speed(1)?);
    harness.against("keyed_records_per_s", Higher, two, ("one worker", one));
    Ok(())
}
