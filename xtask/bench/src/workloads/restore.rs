//! How soon a job with large state takes records again.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};
use holdpoint::storage::{self, FileStorage, Storage};
use xtask_services::{Minio, S3};

use crate::distance;
use crate::figure::Better::Lower;
use crate::harness::{Extent, Harness, Report};

const DELAY: Duration = Duration::from_millis(20);
/// Each with its number of keys, which have a KiB each.
const SIZES: [(&str, u64); 3] = [("1gb", 1_000_000), ("100mb", 100_000), ("10gb", 10_000_000)];
/// Flink takes minutes to build more, four times a round. Larger state is set against its times for this.
const FLINK_MOST_KEYS: u64 = 1_000_000;
/// Together with the heap, this gives Flink about the memory that the disk back end takes.
const FLINK_CACHE: [(&str, &str); 2] = [("block.cache-size", "64mb"), ("writebuffer.size", "32mb")];

/// Each of Flink's back ends with its figures, by the place of the checkpoint and the number of keys.
type Peers = BTreeMap<(&'static str, u64), Vec<(&'static str, Report)>>;

pub(super) fn restore(harness: &mut Harness) -> Result<()> {
    let (folder, mut peers) = (harness.scratch().join("checkpoints"), Peers::new());
    for (size, keys) in SIZES
        .into_iter()
        .filter(|(_, keys)| *keys <= harness.size(u64::MAX, 1_000_000))
        .collect::<Vec<_>>()
    {
        let mut speeds = BTreeMap::new();
        harness.holdpoint_on_disk(&format!("restore-save --keys {keys} --location checkpoints"))?;
        compare(harness, (size, keys), None, (&mut peers, &mut speeds))?;
        if harness.extent == Extent::Headline {
            break;
        }

        let minio = Minio::start()?;
        let server = minio.s3().endpoint.trim_start_matches("http://").parse()?;
        let far = S3 {
            endpoint: format!("http://{}", distance::forward(server, DELAY)?),
            ..minio.s3().clone()
        };
        upload(&FileStorage::new(&folder)?, minio.s3())?;
        fs::remove_dir_all(&folder)?;
        compare(harness, (size, keys), Some(&far), (&mut peers, &mut speeds))?;
    }
    Ok(())
}

fn upload(from: &dyn Storage, s3: &S3) -> Result<()> {
    let variables = s3.aws_variables().map(|(name, value)| (name.to_owned(), value));
    let to = storage::open_with(&format!("s3://{}/holdpoint", s3.bucket), variables)?;
    let files = block_on(from.list(""))?;
    let copies =
        files.iter().map(async |file| to.put(file.path(), from.get(file.path()).await?).await);
    Ok(block_on(stream::iter(copies).buffer_unordered(4).try_for_each(async |_| Ok(())))?)
}

/// Restores the saved checkpoint in each way, from the folder and then from a bucket. `speeds` keeps
/// what each back end reached.
fn compare(
    harness: &mut Harness,
    (size, keys): (&str, u64),
    bucket: Option<&S3>,
    (peers, speeds): (&mut Peers, &mut BTreeMap<&str, f64>),
) -> Result<()> {
    harness.variables = bucket.iter().flat_map(|s3| s3.aws_variables()).collect();
    let place = if bucket.is_some() { "bucket" } else { "folder" };
    let peers = peers.entry((place, keys.min(FLINK_MOST_KEYS))).or_default();
    // The peer has not been seen to finish with ForSt on a bucket.
    let has_forst = bucket.is_none() && harness.extent != Extent::Headline;
    let backends = if has_forst { &["rocksdb", "forst"][..] } else { &["rocksdb"] };
    for &backend in backends.iter().filter(|_| keys <= FLINK_MOST_KEYS) {
        let mut work = format!("restore --keys {keys} --backend {backend}");
        FLINK_CACHE.iter().for_each(|(key, value)| {
            work += &format!(" --set state.backend.{backend}.{key}={value}")
        });
        bucket.inspect(|s3| {
            work += &format!(" --set execution.checkpointing.dir=s3://{}/{backend}", s3.bucket)
        });
        // With a million keys, ForSt hangs in the smaller heap.
        let heap_mib = if backend == "forst" { 1024 } else { 256 };
        peers.push((backend, harness.flink_with_heap(&work, heap_mib)?));
    }
    let location =
        bucket.map_or("checkpoints".to_owned(), |s3| format!("s3://{}/holdpoint", s3.bucket));
    let note = if keys > FLINK_MOST_KEYS { " at 1 GB" } else { "" };
    for backend in ["disk", "memory"] {
        let work = format!("restore --keys {keys} --location {location} --backend {backend}");
        let side = if backend == "disk" { Harness::holdpoint_on_disk } else { Harness::holdpoint };
        let length = match speeds.get(backend) {
            Some(on_folder) => format!("--awaited-speed {:.0} --seconds 4", on_folder / 2.0),
            // Long enough for all of the state to have been read.
            None if backend == "disk" => format!("--seconds {}", 4 + keys / 1_000_000 * 3),
            None => format!("--seconds {}", 4 + keys / 1_000_000 * 7),
        };
        // A restart syncs a few files, which would wait for all that earlier runs have written.
        ensure!(Command::new("sync").status()?.success(), "cannot sync the disks");
        let rescaled = side(harness, &format!("{work} --workers 3"))?;
        let same = side(harness, &format!("{work} {length}"))?;
        speeds.insert(backend, same.get("records_per_s")?);
        for (ours, metric, suffix) in
            [(&same, "first_record_ms", ""), (&rescaled, "rescaled_first_record_ms", "_rescaled")]
        {
            let times = peers
                .iter()
                .map(|(name, report)| Ok((report.get(metric)?, *name)))
                .collect::<Result<Vec<_>>>()?;
            let (flink_ms, setup) =
                times.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).context("no peer ran")?;
            let name = format!("first_record_ms_{size}_{place}_{backend}{suffix}");
            harness.against_flink(&name, Lower, ours.get("first_record_ms")?, flink_ms);
            harness.note_setup(&format!("{setup}{note}"));
        }
        harness.alone(&format!("full_speed_s_{size}_{place}_{backend}"), same.get("full_speed_s")?);
        if backend == "disk" && keys > FLINK_MOST_KEYS {
            harness.alone(&format!("peak_rss_mib_{size}_{place}"), same.get("peak_rss_mib")?);
        } else if backend == "disk" {
            let least = peers
                .iter()
                .map(|(_, report)| report.get("peak_rss_mib"))
                .collect::<Result<Vec<_>>>()?;
            let least = least.into_iter().fold(f64::INFINITY, f64::min);
            harness.against_flink(
                &format!("peak_rss_mib_{size}_{place}"),
                Lower,
                same.get("peak_rss_mib")?,
                least,
            );
        }
    }
    harness.variables.clear();
    Ok(())
}
