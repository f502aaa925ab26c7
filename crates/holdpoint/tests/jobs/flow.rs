//! The operations on streams, and backpressure.

use std::num::NonZeroU64;
use std::time::Duration;

use holdpoint::{
    BoxError, Either, Ending, ErrorKind, Flow, KeyScope, KeyedOperator, ListState, Output,
    SourceOptions, StartMode,
};

use crate::support::*;

#[test]
fn counts_are_exact_on_any_number_of_workers() {
    for workers in [1, 2, 5] {
        let (folder, input, output) =
            (tempfile::tempdir().unwrap(), Log::of(3, 0..30_000), Published::default());
        let job = job(folder.path(), workers).interval(Duration::from_millis(5)).build().unwrap();
        let summary = job.run(|flow| running_counts(flow, &input, 97, &output)).unwrap();
        assert_eq!((summary.ending, summary.records_read), (Ending::Finished, 30_000));
        assert_eq!(output.sorted(), expected_counts(30_000, 97));
    }
}

#[test]
fn stateless_steps_branch_and_meet_again_across_exchanges() {
    let (folder, input, output) =
        (tempfile::tempdir().unwrap(), Log::of(2, 0..20_000u64), Published::default());
    let job = job(folder.path(), 3).interval(Duration::from_millis(1)).concurrent_checkpoints(4);
    let build = |flow: &Flow| {
        let (left, right) = flow.source("numbers", input.clone()).filter(|n| n % 5 != 0).tee();
        let (even, odd) =
            left.split(|n| if n % 2 == 0 { Either::Left(n) } else { Either::Right(n) });
        let regrouped = odd.key_by(|n| n % 11).process("pass", |n, (): &mut (), out| out.emit(n));
        let twice = right.flat_map(|n| [n, n]);
        let all = even.merge(regrouped).merge(twice).map(|n| (n % 7, n));
        all.keyed().fold("sum", |sum: &mut u64, n| *sum += n).sink("sums", output.clone());
    };
    job.build().unwrap().run(build).unwrap();
    let sum = |key| 3 * (0..20_000).filter(|n| n % 5 != 0 && n % 7 == key).sum::<u64>();
    assert_eq!(output.sorted(), (0..7).map(|key| (key, sum(key))).collect::<Vec<_>>());
}

struct Join {
    left: ListState<u64>,
    right: ListState<String>,
}

impl KeyedOperator<u64, Either<u64, String>> for Join {
    type Output = (u64, String);

    fn process(
        &mut self,
        record: Either<u64, String>,
        scope: &mut KeyScope<'_, u64>,
        out: &mut Output<(u64, String)>,
    ) -> Result<(), BoxError> {
        match record {
            Either::Left(number) => {
                self.right.get(scope)?.iter().for_each(|word| out.emit((number, word.clone())));
                Ok(self.left.push(scope, number)?)
            }
            Either::Right(word) => {
                self.left.get(scope)?.iter().for_each(|number| out.emit((*number, word.clone())));
                Ok(self.right.push(scope, word)?)
            }
        }
    }
}

#[test]
fn f23_a_join_goes_on_checkpointing_after_one_source_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let (numbers, words, output) = (Log::of(2, 0..6u64), Log::new(1), Published::default());
    let build = |flow: &Flow| {
        let words = flow.source("words", words.clone()).key_by(|word: &String| word.len() as u64);
        let numbers = flow.source("numbers", numbers.clone()).key_by(|number| number % 3);
        let join = |context: &mut holdpoint::KeyedContext<'_, u64>| {
            Ok(Join { left: context.list("left")?, right: context.list("right")? })
        };
        numbers.connect(words).operator("join", join).sink("pairs", output.clone());
    };
    run_with(job(folder.path(), 2).interval(Duration::from_millis(5)), build, |job| {
        words.deal(["a".to_owned()]);
        output.await_count(2);
        job.stop();
    })
    .unwrap();

    words.deal(["bb".to_owned()]);
    words.end();
    job(folder.path(), 3).interval(Duration::from_secs(3600)).build().unwrap().run(build).unwrap();
    let pairs = [(1, "a"), (2, "bb"), (4, "a"), (5, "bb")].map(|(n, word)| (n, word.to_owned()));
    assert_eq!(output.sorted(), pairs);
}

#[test]
fn a_blocked_step_stops_every_source_within_a_bounded_number_of_records() {
    const RECORDS: u64 = 2_000_000;
    let (folder, input, open) =
        (tempfile::tempdir().unwrap(), Log::of(2, 0..RECORDS), Watched::<bool>::default());
    // The key of all records falls to one worker, which blocks, while the other is free to read.
    let build = |flow: &Flow| {
        let open = open.clone();
        let one_key = flow.source("numbers", input.clone()).key_by(|_| 0u8);
        drop(one_key.process(
            "slow",
            move |_, (): &mut (), _: &mut holdpoint::KeyedOutput<'_, u8, ()>| {
                open.wait(|open| *open);
            },
        ));
    };
    run_with(job(folder.path(), 2), build, |job| {
        let stalled = await_status(job, |status| {
            status
                .steps
                .first()
                .is_some_and(|source| source.backpressured > Duration::from_millis(200))
        });
        job.cancel();
        open.with(|open| *open = true);
        assert!(stalled.records_read() <= 2 * 16 * 4096, "{} were read", stalled.records_read());
    })
    .unwrap();
}

#[test]
fn checkpoints_keep_completing_behind_a_slow_sink_with_many_keys_or_a_hot_one() {
    for keys in [1000, 1] {
        let (folder, input) = (tempfile::tempdir().unwrap(), Log::of(2, 0..1_000_000));
        let mut output = Published::default();
        output.write_time = Duration::from_micros(200);
        let build = |flow: &Flow| running_counts(flow, &input, keys, &output);
        run_with(job(folder.path(), 2).interval(Duration::from_millis(10)), build, |job| {
            await_status(job, |status| {
                let written = status.steps.last().map_or(0, |sink| sink.records_in);
                assert!(status.records_read() < written + 50_000, "{:?}", status.steps);
                status.checkpoints.committed >= 5 && written > 0
            });
            output.await_count(1);
            job.cancel();
        })
        .unwrap();
        assert!(output.sorted().len() < 200_000, "checkpoints did not wait for the input's end");
    }
}

#[test]
fn a_publisher_that_is_stuck_stops_the_sources_and_the_job_goes_on_after_it() {
    const RECORDS: u64 = 100_000;
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::of(1, 0..RECORDS));
    let mut output = Published::default();
    output.capacity = 5000;
    output.stalled.with(|stalled| *stalled = true);
    let build = |flow: &Flow| flow.source("numbers", input.clone()).sink("out", output.clone());
    run_with(job(folder.path(), 1).manual_checkpoints(), build, |job| {
        let second = await_status(job, |status| status.checkpoints.triggered >= 2);
        let held = second.steps[0].backpressured + Duration::from_millis(100);
        let stuck = await_status(job, |status| status.steps[0].backpressured > held);
        output.stalled.with(|stalled| *stalled = false);
        // One buffer is being published, one waits to be prepared, and one is full.
        assert!(stuck.records_read() <= 3 * (5000 + 3 * 4096), "{stuck:?}");
    })
    .unwrap();
    assert_eq!(output.sorted(), Vec::from_iter(0..RECORDS));
}

#[test]
fn a_full_sink_pauses_sources_and_asks_for_checkpoints() {
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::new(2));
    let mut output = Published::default();
    output.capacity = 100;
    let build = |flow: &Flow| running_counts(flow, &input, 10, &output);
    run_with(job(folder.path(), 2).manual_checkpoints(), build, |_| {
        input.deal(0..5000);
        output.await_count(4800);
        input.end();
    })
    .unwrap();
    assert_eq!(output.sorted(), expected_counts(5000, 10));
}

#[test]
fn a_rate_limit_covers_all_workers_together() {
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::of(4, 0..400u64));
    let rate = || SourceOptions::new().rate(NonZeroU64::new(2000).unwrap());
    let job = job(folder.path(), 4).build().unwrap();
    let summary = job.run(|flow| drop(flow.source_with("numbers", input.clone(), rate()))).unwrap();
    assert!(summary.elapsed >= Duration::from_millis(200), "{summary:?}");
    assert_eq!(summary.records_read, 400);
}

#[test]
fn mistakes_in_a_job_are_refused_before_anything_is_written() {
    let (folder, input) = (tempfile::tempdir().unwrap(), Log::of(1, [1u64]));
    let refusal = |build: &(dyn Fn(&Flow) + Sync)| {
        let error = job(folder.path(), 1).build().unwrap().run(build).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        error.to_string()
    };
    assert!(refusal(&|_| {}).contains("no source"));
    let twice =
        refusal(&|flow| drop([flow.source("a", input.clone()), flow.source("a", input.clone())]));
    assert!(twice.contains("two steps are named `a`"), "{twice}");
    let untimed = refusal(&|flow| {
        let windows =
            flow.source("a", input.clone()).key_by(|n| *n).tumbling(Duration::from_secs(1));
        drop(windows.fold("w", |(): &mut (), _| {}));
    });
    assert!(untimed.contains("`w` has windows, but its source has no event time"), "{untimed}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let sound = || job(folder.path(), 1);
    for wrong in [
        sound().workers(0),
        sound().checkpoints(""),
        sound().start_from("", StartMode::Copy),
        sound().checkpoints("ftp://bucket"),
        sound().start_from("file://relative", StartMode::Copy),
    ] {
        assert_eq!(wrong.build().unwrap_err().kind(), ErrorKind::Usage);
    }
    let error = sound().build().unwrap().handle().savepoint("").unwrap_err();
    assert_eq!(error.to_string(), "the savepoint location is empty");
    let error = sound().build().unwrap().handle().savepoint("s3a://key:secret@bucket").unwrap_err();
    assert!(error.kind() == ErrorKind::Usage && !error.to_string().contains("secret"), "{error}");
}
