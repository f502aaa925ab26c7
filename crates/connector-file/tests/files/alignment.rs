use std::sync::{Arc, Mutex};
use std::time::Duration;

use holdpoint_connector_file::FileSource;
use holdpoint_runtime::{EventTime, Job, Timestamp};

const DRIFT: i64 = 100;
/// The most that one read gives.
const BATCH: i64 = 4096;

/// Reads files that each hold the times `0..rows`, and returns the times in the order of reading.
fn read_aligned(files: usize, rows: i64, follow: bool) -> Vec<i64> {
    let scratch = tempfile::tempdir().unwrap();
    let input = scratch.path().join("in");
    std::fs::create_dir(&input).unwrap();
    for file in 0..files {
        // Followed files take turns, so the first must cover more time in each.
        let times = (0..rows).filter(|time| file > 0 || !follow || time % 8 == 7);
        let text: String = times.map(|time| format!("[{file},{time}]\n")).collect();
        std::fs::write(input.join(format!("{file}.jsonl")), text).unwrap();
    }
    let job = Job::builder("test").checkpoints(scratch.path().join("checkpoints")).workers(1);
    let (job, seen) = (job.build().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (handle, last) = (job.handle(), (files - 1) * rows as usize + rows as usize / 8);
    job.run(|flow| {
        let time = EventTime::new(|&(_, time): &(usize, i64)| Timestamp::from_millis(time));
        let time = time.lateness(Duration::ZERO).align(Duration::from_millis(DRIFT as u64));
        let (seen, handle) = (Arc::clone(&seen), handle.clone());
        let source = FileSource::json_lines(&input).follow(follow);
        flow.source_with("in", source, time).for_each(move |(_, time)| {
            let mut seen = seen.lock().unwrap();
            seen.push(time);
            if follow && seen.len() == last {
                handle.stop();
            }
        });
    })
    .unwrap();
    seen.lock().unwrap().clone()
}

/// The furthest that any time is behind one that was read before it.
fn disorder(times: &[i64]) -> i64 {
    let behind = times.iter().scan(0, |highest, &time| {
        *highest = time.max(*highest);
        Some(*highest - time)
    });
    behind.max().unwrap()
}

#[test]
fn a_file_that_runs_ahead_waits_for_the_others_even_if_they_cannot_all_be_open() {
    let (files, rows) = (35, 3 * BATCH);
    let mut times = read_aligned(files, rows, false);
    assert!(disorder(&times) <= DRIFT + BATCH, "{}", disorder(&times));
    times.sort_unstable();
    assert!(times.into_iter().eq((0..rows).flat_map(|time| vec![time; files])));
}

#[test]
fn a_followed_file_that_runs_ahead_waits_too() {
    let times = read_aligned(2, 24 * BATCH, true);
    assert!(disorder(&times) <= DRIFT + 8 * BATCH, "{}", disorder(&times));
}
