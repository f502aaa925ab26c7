//! A job that cannot go on as it is says why, and the option that it names gets past that.

use std::time::Duration;

use holdpoint::{ErrorKind, Flow, JobBuilder};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[test]
fn a_commit_that_is_refused_for_good_is_kept_in_a_file_and_the_job_goes_on() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let (checkpoints, kept) = (folder.path().join("checkpoints"), folder.path().join("kept"));
    let build = |flow: &Flow| running_counts(flow, &input, 1, &output);
    let job = || {
        output.failures.with(|failures| *failures = 1);
        job(&checkpoints, 1).manual_checkpoints()
    };
    input.deal(0..2);
    let first = run_with(job(), build, |job| {
        await_status(job, |status| status.records_read() == 2);
        job.stop();
    });
    assert_eq!(first.unwrap_err().kind(), ErrorKind::Step);

    input.deal(2..3);
    input.end();
    let refused = job().build().unwrap().run(build).unwrap_err().unpublished_checkpoint().unwrap();
    let summary = job().set_aside(refused, &kept).build().unwrap().run(build).unwrap();
    assert!(summary.notes.iter().any(|note| note.contains("set output aside")), "{summary:?}");
    assert_eq!(output.sorted(), [(0, 3)]);
    let file = std::fs::read_to_string(kept.read_dir().unwrap().next().unwrap().unwrap().path());
    let file = file.unwrap();
    assert!(file.contains("[[0,1],[0,2]]") && file.contains("the outside store is away"), "{file}");
}

#[test]
fn a_stop_whose_output_cannot_be_published_is_given_up_and_loses_nothing() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 1, &output);
    input.deal(0..2);
    output.stalled.with(|stalled| *stalled = true);
    let impatient = job(folder.path(), 1).stop_timeout(Duration::from_millis(50));
    let stopped = run_with(impatient, build, |job| {
        await_status(job, |status| status.records_read() == 2);
        job.stop();
    });
    assert!(stopped.unwrap_err().to_string().contains("the stop did not end within 50ms"));

    output.stalled.with(|stalled| *stalled = false);
    input.end();
    job(folder.path(), 2).build().unwrap().run(build).unwrap();
    assert_eq!(output.sorted(), expected_counts(2, 1));
}

#[test]
fn a_renamed_field_is_refused_by_strict_state_and_otherwise_starts_afresh() {
    #[derive(Default, Serialize, Deserialize)]
    struct Old {
        seen: u64,
    }
    #[derive(Default, Serialize, Deserialize)]
    struct New {
        #[serde(default)]
        count: u64,
    }

    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(1), Published::default());
    let keyed = |flow: &Flow| flow.source("numbers", input.clone()).key_by(|_: &u64| 0u8);
    input.deal(0..2);
    let old = |flow: &Flow| {
        let counted = keyed(flow).process("count", |_, old: &mut Old, out| {
            old.seen += 1;
            out.emit(old.seen);
        });
        counted.sink("out", output.clone());
    };
    run_with(job(folder.path(), 1), old, |job| {
        await_status(job, |status| status.records_read() == 2);
        job.stop();
    })
    .unwrap();

    input.deal(2..3);
    input.end();
    let new = |job: JobBuilder| {
        job.build().unwrap().run(|flow| {
            let counted = keyed(flow).process("count", |_, new: &mut New, out| {
                new.count += 1;
                out.emit(new.count);
            });
            counted.sink("out", output.clone());
        })
    };
    let refusal = new(job(folder.path(), 2).strict_state(true)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Incompatible);
    assert!(refusal.to_string().contains("nothing reads the saved field `seen`"), "{refusal}");
    new(job(folder.path(), 2)).unwrap();
    assert_eq!(output.sorted(), [1, 1, 2]);
}
