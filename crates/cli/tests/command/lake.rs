//! Parquet in hourly partitions on MinIO, read back by DuckDB and by pyarrow.

use std::time::Duration;
use std::{env, fs, thread};

use futures::executor::block_on;
use nix::sys::signal::SIGKILL;
use xtask_services::{S3, lake_peer};

use crate::buckets::on_s3;
use crate::scene::{FLIGHTS, wait_until};

/// `HOLDPOINT_TEST_FLIGHTS` can name the whole table, and `HOLDPOINT_TEST_KILLS` a longer run.
#[test]
#[ignore = "needs MinIO and Python; run cargo xtask services"]
fn f33_flights_reach_hourly_partitions_exactly_while_the_job_is_killed() {
    let kills: usize = env::var("HOLDPOINT_TEST_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let text = fs::read_to_string(env::var("HOLDPOINT_TEST_FLIGHTS").unwrap_or(FLIGHTS.to_owned()))
        .unwrap();
    let ((scene, url, storage), rows) = (on_s3(), text.lines().count() - 1);
    // Delays become hundredths, which no float holds exactly.
    let place =
        text.lines().next().unwrap().split(',').position(|name| name == "dep_delay").unwrap();
    let in_hundredths = |line: &str| {
        let mut cells: Vec<_> = line.split(',').map(str::to_owned).collect();
        if cells[place].parse::<i64>().is_ok() {
            cells[place] += "e-2";
        }
        cells.join(",") + "\n"
    };
    scene.write("flights.csv", text.lines().map(in_hundredths).collect::<String>());

    let job = format!(
        "aggregate --input flights.csv --key carrier --sum dep_delay --time time_hour --window 1h --emit updates \
         --output {url} --output-format parquet --partition-by --roll-time 1h --roll-size 3KiB \
         --checkpoints checkpoints --interval 30ms --workers 2"
    );
    let newest = || {
        scene.path("checkpoints/manifests").read_dir().ok()?.map(|it| it.unwrap().file_name()).max()
    };
    let mut dice = fastrand::Rng::with_seed(1);
    for _ in 0..kills {
        // With `--follow` it never ends, and it is slow enough that rows last for every kill.
        let running = scene.start(&format!("{job} --follow --rate {}", rows / kills * 2));
        for _ in 0..4 {
            let before = newest();
            wait_until(|| newest() != before);
        }
        // The moment of the fault, not a wait for anything.
        thread::sleep(Duration::from_millis(dice.u64(..100)));
        let ended = running.signal(SIGKILL).wait();
        assert_eq!(ended.code, None, "it ended by itself: {}", ended.said);
    }
    // Last, it dies while it publishes all the open files.
    let published = || {
        block_on(storage.list(""))
            .unwrap()
            .iter()
            .filter(|it| it.path().starts_with("date="))
            .count()
    };
    let (before, running) = (published(), scene.start(&job));
    wait_until(|| published() > before + 20);
    drop(running);
    scene.run(&job).assert_done();

    let files = block_on(storage.list("")).unwrap();
    let (parts, hidden): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.path().ends_with(".parquet"));
    assert!(
        hidden.iter().all(|file| file.path().contains("/done/") && file.size_bytes() == 0),
        "{hidden:?}"
    );
    let hours = std::collections::BTreeSet::from_iter(
        parts.iter().map(|file| file.path().rsplit_once('/').unwrap().0),
    );
    // A row has under 40 bytes. Beside the full files, each worker has one for each hour.
    assert!(
        parts.len() <= 2 * hours.len() + rows * 40 / 3072,
        "{} files for {} hours",
        parts.len(),
        hours.len()
    );

    let mut peer = lake_peer().unwrap();
    peer.args(["check-flights", &url])
        .arg(scene.path("flights.csv"))
        .envs(S3::shared().unwrap().aws_variables());
    let checked = peer.output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    assert_eq!(
        String::from_utf8_lossy(&checked.stdout),
        format!("pyarrow {rows}\nduckdb {rows}\n")
    );
    eprintln!("{rows} rows in {} files of {} hours, after {kills} kills", parts.len(), hours.len());
}
