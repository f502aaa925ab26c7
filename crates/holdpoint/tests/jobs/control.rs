//! Requests from outside, and the ways to end with windows open or closed.

use std::time::Duration;

use holdpoint::{
    Ending, EventTime, Flow, Phase, RemoteError, RemoteJob, StartMode, StopOptions, Timestamp,
};

use crate::support::*;
use crate::watermarks::{Counts, event_time};

fn remote(folder: &std::path::Path) -> RemoteJob {
    RemoteJob::open(folder).unwrap().timeout(PATIENCE)
}

#[test]
fn a_stop_can_close_the_windows_of_a_live_job_for_good() {
    let (folder, input, counts) = (tempfile::tempdir().unwrap(), Log::new(2), Counts::default());
    let (place, savepoint) = (folder.path().join("job"), folder.path().join("saved"));
    let build = |flow: &Flow| counts.of(flow.source_with("times", input.clone(), event_time()));
    input.deal([10, 20, 110, 120, 210]);
    let summary = run_with(job(&place, 3).manual_checkpoints(), build, |job| {
        await_status(job, |status| status.records_read() == 5);
        let (remote, options) = (remote(&place), StopOptions::new().close_windows(true));
        let refused = remote.stop_with(options.clone().savepoint(folder.path())).unwrap_err();
        assert!(matches!(refused, RemoteError::Failed { .. }), "{refused}");
        assert!(refused.to_string().contains("it is not empty"), "{refused}");
        let checkpoint = remote.checkpoint().unwrap();
        let stopped = remote.stop_with(options.savepoint(&savepoint)).unwrap();
        assert!(stopped.finished && stopped.checkpoint == Some(checkpoint.next()));
        assert_eq!(job.status().phase, Phase::Ended(Ending::Finished));
    });
    assert!(summary.unwrap().notes[0].contains("stopped by a request"));
    assert_eq!(counts.windows.sorted(), [(0, 2), (100, 2), (200, 1)]);
    assert_eq!(job(&place, 1).build().unwrap().run(build).unwrap().ending, Ending::AlreadyFinished);
    assert!(remote(&place).checkpoint().unwrap_err().to_string().contains("it has finished"));

    // Time has not ended for a job that starts from the savepoint.
    input.deal([1000]);
    input.end();
    let next = job(&folder.path().join("next"), 1).start_from(&savepoint, StartMode::Copy);
    next.build().unwrap().run(build).unwrap();
    assert_eq!((counts.windows.sorted().pop(), counts.late.sorted()), (Some((1000, 1)), vec![]));
}

#[test]
fn a_job_can_refuse_all_requests_from_outside() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 1, &output);
    run_with(job(folder.path(), 1).remote_requests(false), build, |job| {
        job.checkpoint().unwrap();
        std::fs::create_dir(folder.path().join("requests")).unwrap();
        let remote = remote(folder.path()).timeout(Duration::from_millis(700));
        assert!(matches!(
            remote.stop_with(StopOptions::new()),
            Err(RemoteError::Unanswered { .. })
        ));
        let stopped = job.stop_with(StopOptions::new()).unwrap();
        assert!(stopped.checkpoint.is_some() && !stopped.finished);
    })
    .unwrap();
}

/// Whatever the history's inputs had reached, the windows are those of one job that read it all.
#[test]
fn a_live_job_carries_on_from_history_that_kept_its_windows_open() {
    for seed in 0..8 {
        let (folder, counts) = (tempfile::tempdir().unwrap(), Counts::default());
        let (mut random, history, all) = (fastrand::Rng::with_seed(seed), Log::new(3), Log::new(3));
        let mut expected = std::collections::BTreeMap::new();
        for partition in 0..3 {
            let mut times = Vec::from_iter((0..40).map(|_| random.i64(0..2000)));
            times.sort_unstable();
            times.iter().for_each(|time| *expected.entry(time / 100 * 100).or_default() += 1);
            history.append(partition, times[..random.usize(10..=40)].iter().copied());
            all.append(partition, times);
        }
        [&history, &all].into_iter().for_each(Log::end);
        let mut run = |input: &Log<i64>, keeps_open| {
            let time = || {
                let time = EventTime::new(|time: &i64| Timestamp::from_millis(*time));
                let time = time.lateness(Duration::ZERO);
                if seed % 2 == 0 { time } else { time.align(Duration::from_millis(50)) }
            };
            let job = job(folder.path(), random.usize(1..5)).keep_windows_open(keeps_open);
            let build = |flow: &Flow| counts.of(flow.source_with("times", input.clone(), time()));
            job.build().unwrap().run(build).unwrap().ending
        };
        assert_eq!([run(&history, true), run(&history, true)], [Ending::Stopped; 2]);
        assert!((1..expected.len()).contains(&counts.windows.sorted().len()), "{seed}");
        assert_eq!(run(&all, false), Ending::Finished);
        assert_eq!(counts.late.sorted(), [], "{seed}");
        assert_eq!(counts.windows.sorted(), Vec::from_iter(expected), "{seed}");
    }
}
