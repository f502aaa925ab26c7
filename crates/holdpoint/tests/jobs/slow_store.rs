//! The `slow_store` example as a real process, under its store's timeouts and `kill -9`.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/slow_store.rs"]
mod example;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use example::{ROWS, Store};

use crate::support::PATIENCE;

/// Set for the copy of this test that is the job.
const FOLDER: &str = "HOLDPOINT_TEST_SLOW_STORE";
const NAME: &str = "slow_store::no_row_is_lost_to_retriable_errors_or_kills";

#[test]
fn no_row_is_lost_to_retriable_errors_or_kills() {
    if let Some(folder) = std::env::var_os(FOLDER) {
        return example::run(Path::new(&folder)).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let store = Store(folder.path().join("store"));
    let mut job = Command::new(std::env::current_exe().unwrap());
    job.args([NAME, "--exact", "--nocapture"]).env(FOLDER, folder.path());

    // Each kill comes as the store takes a request, when some rows are always under way.
    for kill in 1..=12 {
        let (mut process, started) = (job.stdout(Stdio::null()).spawn().unwrap(), Instant::now());
        while store.rows().map_or(0, |rows| rows.len() as u64) < kill * ROWS / 16 {
            let ended = process.try_wait().unwrap();
            if ended.is_some() || started.elapsed() > PATIENCE {
                break;
            }
            std::thread::park_timeout(Duration::from_millis(5));
        }
        process.kill().unwrap();
        assert!(process.wait().unwrap().code().is_none_or(|code| code == 0), "the job failed");
    }

    let last = job.stdout(Stdio::piped()).output().unwrap();
    assert!(last.status.success(), "{last:?}");
    assert!(store.rows().unwrap().into_iter().eq((0..ROWS).map(|id| (id, id * 7))));
    let report = String::from_utf8(last.stdout).unwrap();
    assert!(report.contains("read ") && !report.contains(&format!("read {ROWS} ")), "{report}");
}
