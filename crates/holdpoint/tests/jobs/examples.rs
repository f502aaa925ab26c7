//! The examples that write to outside stores, as real processes under `kill -9`.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/slow_store.rs"]
mod slow_store;
#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/sqlite.rs"]
mod sqlite;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::PATIENCE;

/// Set for the copy of a test that is the job.
const FOLDER: &str = "HOLDPOINT_TEST_EXAMPLE";

fn folder_of_job() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(PathBuf::from)
}

/// Runs `test` as the job, kills it each time that `stored` passes another sixteenth of `rows`, and
/// after twelve kills lets it finish. A kill then comes just as the store has taken a request.
fn run_with_kills(test: &str, folder: &Path, rows: u64, stored: impl Fn() -> u64) {
    let mut job = Command::new(std::env::current_exe().unwrap());
    job.args([&format!("examples::{test}"), "--exact", "--nocapture"]).env(FOLDER, folder);
    for kill in 1..=12 {
        let (mut process, started) = (job.stdout(Stdio::null()).spawn().unwrap(), Instant::now());
        while stored() < kill * rows / 16 {
            if process.try_wait().unwrap().is_some() || started.elapsed() > PATIENCE {
                break;
            }
            std::thread::park_timeout(Duration::from_millis(5));
        }
        process.kill().unwrap();
        assert!(process.wait().unwrap().code().is_none_or(|code| code == 0), "the job failed");
    }
    let last = job.stdout(Stdio::piped()).output().unwrap();
    assert!(last.status.success(), "{last:?}");
    let report = String::from_utf8(last.stdout).unwrap();
    assert!(report.contains("read ") && !report.contains(&format!("read {rows} ")), "{report}");
}

#[test]
fn the_slow_store_loses_no_row_to_retriable_errors_or_kills() {
    use slow_store::{ROWS, Store};

    if let Some(folder) = folder_of_job() {
        return slow_store::run(&folder).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let store = Store(folder.path().join("store"));
    let test = "the_slow_store_loses_no_row_to_retriable_errors_or_kills";
    run_with_kills(test, folder.path(), ROWS, || store.rows().map_or(0, |rows| rows.len() as u64));
    assert!(store.rows().unwrap().into_iter().eq((0..ROWS).map(|id| (id, id * 7))));
}

#[test]
fn sqlite_gets_each_row_once_through_kills_and_rescales() {
    use sqlite::{CUSTOMERS, ORDERS};

    if let Some(folder) = folder_of_job() {
        let starts =
            std::fs::read_dir(folder.join("checkpoints/epochs")).map_or(0, Iterator::count);
        return sqlite::run(&folder, 1 + starts % 3).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let totals = sqlite::connect(&sqlite::set_up(folder.path()).unwrap().1).unwrap();
    let rows = || -> Vec<(i64, i64)> {
        let mut all = totals.prepare_cached("SELECT * FROM totals ORDER BY 1, 2").unwrap();
        all.query_map((), |row| row.try_into()).unwrap().map(Result::unwrap).collect()
    };
    let test = "sqlite_gets_each_row_once_through_kills_and_rescales";
    run_with_kills(test, folder.path(), ORDERS as u64, || rows().len() as u64);
    let each = ORDERS / CUSTOMERS;
    assert!(rows().into_iter().eq((0..ORDERS).map(|row| (row / each, row % each + 1))));
}
