use std::path::Path;
use std::time::Duration;

use holdpoint_connector_file::{BadRow, FileSink, FileSource};
use holdpoint_runtime::{EventTime, Job, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
struct Order {
    at: i64,
    cents: u64,
}

fn published<T: DeserializeOwned>(folder: &Path) -> Vec<T> {
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap());
    let files = files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
    let text: String = files.map(|file| std::fs::read_to_string(file.path()).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn good_rows_reach_a_window_and_bad_ones_keep_their_bytes_and_place() {
    let scratch = tempfile::tempdir().unwrap();
    let path = |name: &str| scratch.path().join(name);
    std::fs::write(path("in.csv"), b"at,cents\r\n1,5\r\n2,\xFF\xFE\r\n3,7\r\n4\r\n").unwrap();
    let job = Job::builder("orders").checkpoints(path("checkpoints").to_str().unwrap()).workers(1);
    let summary = job.build().unwrap().run(|flow| {
        let time = EventTime::of_good(|order: &Order| Timestamp::from_millis(order.at));
        let source = FileSource::<Order>::csv(path("in.csv"));
        let (orders, bad) =
            flow.source_and_dead_letters_with("orders", source, time.lateness(Duration::ZERO));
        let windows =
            orders.map(|order| ((), order.cents)).keyed().tumbling(Duration::from_secs(1));
        let (totals, _late) = windows.fold("totals", |sum: &mut u64, cents| *sum += cents);
        totals.map(|window| window.value).sink("good", FileSink::json_lines(path("good")));
        bad.sink("bad", FileSink::json_lines(path("bad")));
    });
    let summary = summary.unwrap();
    let totals = summary.totals.unwrap();
    assert_eq!([summary.records_read, totals.read, totals.rejected, totals.written], [4, 4, 2, 3]);
    assert_eq!(published::<u64>(&path("good")), [12]);
    let bad: Vec<BadRow> = published(&path("bad"));
    let found: Vec<_> = bad.iter().map(|row| (row.line(), row.field(), row.bytes())).collect();
    assert_eq!(found, [(Some(3), Some("cents"), &b"2,\xFF\xFE"[..]), (Some(5), None, b"4")]);
    assert!(bad.iter().all(|row| row.file().ends_with("in.csv")));
}
