//! Taking savepoints from a running job, and starting from them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdpoint::{
    Ending, ErrorKind, Flow, JobBuilder, JobHandle, RestartPolicy, StartMode, Summary,
};
use tempfile::TempDir;

use crate::support::*;

/// Enough keys that their file is shared by later checkpoints, and not folded into them.
const MANY_KEYS: u64 = 30_000;

/// A job of [`running_counts`], with folders for it and its heirs.
struct Counts {
    scratch: TempDir,
    keys: u64,
    input: Log<u64>,
    output: Published<(u64, u64)>,
}

impl Counts {
    fn new(keys: u64) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        Self { scratch, keys, input: Log::new(3), output: Published::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn job(&self, name: &str, workers: usize) -> JobBuilder {
        job(&self.path(name), workers).manual_checkpoints().retain(1)
    }

    fn heir(&self, workers: usize, claim: StartMode) -> JobBuilder {
        self.job("heir", workers).start_from(self.path("saved"), claim)
    }

    fn build(&self) -> impl Fn(&Flow) + Send + Sync {
        |flow: &Flow| running_counts(flow, &self.input, self.keys, &self.output)
    }

    fn run(&self, job: JobBuilder, steer: impl FnOnce(&JobHandle)) -> Summary {
        run_with(job, self.build(), steer).unwrap()
    }

    /// Adds these numbers, and waits until the job has read them.
    fn feed(&self, job: &JobHandle, numbers: std::ops::Range<u64>) {
        let read = job.status().records_read() + (numbers.end - numbers.start);
        self.input.deal(numbers);
        await_status(job, |status| status.records_read() >= read);
    }

    /// Runs a first job over `records` numbers, and stops it with the savepoint `saved`.
    fn stop_with_savepoint(&self, workers: usize, records: u64) {
        let summary = self.run(self.job("first", workers), |job| {
            self.feed(job, 0..records);
            job.stop_with_savepoint(self.path("saved")).unwrap();
        });
        assert_eq!(summary.ending, Ending::Stopped);
        assert_eq!(self.output.sorted(), expected_counts(records, self.keys));
    }

    fn finish(&self, job: JobBuilder, records: u64) -> Summary {
        self.input.end();
        let summary = self.run(job, |_| {});
        assert_eq!(summary.ending, Ending::Finished);
        assert_eq!(self.output.sorted(), expected_counts(records, self.keys));
        summary
    }
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.append(&mut contents(&path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}

#[test]
fn a_savepoint_can_be_moved_and_needs_nothing_of_its_job() {
    let counts = Counts::new(50);
    counts.stop_with_savepoint(2, 1000);
    fs::remove_dir_all(counts.path("first")).unwrap();
    fs::rename(counts.path("saved"), counts.path("moved")).unwrap();

    counts.input.deal(1000..1500);
    let heir = counts.job("heir", 5).start_from(counts.path("moved"), StartMode::Copy);
    assert_eq!(counts.finish(heir, 1500).records_read, 500);
}

#[test]
fn a_savepoint_that_is_refused_leaves_the_job_running_and_a_cancel_takes_no_checkpoint() {
    let counts = Counts::new(5);
    let summary = counts.run(counts.job("first", 2), |job| {
        counts.feed(job, 0..100);
        job.savepoint(counts.path("saved")).unwrap();
        let error = job.stop_with_savepoint(counts.path("saved")).unwrap_err();
        assert!(error.to_string().contains("not empty"), "{error}");
        counts.feed(job, 100..200);
        job.cancel();
    });
    assert_eq!((summary.ending, summary.checkpoints), (Ending::Canceled, 1));
    assert_eq!(counts.output.sorted(), expected_counts(100, 5));
    assert_eq!(counts.finish(counts.job("first", 2), 200).records_read, 100);
}

#[test]
fn f8_a_claimed_savepoint_stays_for_as_long_as_its_files_are_in_use() {
    let counts = Counts::new(MANY_KEYS);
    counts.stop_with_savepoint(1, MANY_KEYS);
    counts.run(counts.heir(1, StartMode::Claim), |job| {
        for round in 0..3 {
            counts.feed(job, MANY_KEYS + round * 10..MANY_KEYS + (round + 1) * 10);
            job.checkpoint().unwrap();
        }
        job.cancel();
    });
    let bytes = |name| contents(&counts.path(name)).values().map(Vec::len).sum::<usize>();
    assert!(bytes("saved") > 10 * bytes("heir"), "the heir's checkpoints lean on the savepoint");

    let rival = counts.job("rival", 1).start_from(counts.path("saved"), StartMode::Copy);
    let error = rival.build().unwrap().run(counts.build()).unwrap_err();
    assert!(error.to_string().contains("has claimed it"), "{error}");

    // Every key changes, so the last checkpoint needs no older file.
    counts.input.deal(MANY_KEYS + 30..2 * MANY_KEYS + 30);
    counts.finish(counts.heir(2, StartMode::Claim), 2 * MANY_KEYS + 30);
    assert!(!counts.path("saved").exists(), "{:?}", contents(&counts.path("saved")).keys());
}

#[test]
fn f9_a_savepoint_that_is_not_claimed_never_changes_and_is_soon_not_needed() {
    let counts = Counts::new(MANY_KEYS);
    counts.stop_with_savepoint(1, MANY_KEYS);
    let before = contents(&counts.path("saved"));
    for round in 0..2 {
        counts.run(counts.heir(1, StartMode::Copy), |job| {
            counts.feed(job, MANY_KEYS + round * 10..MANY_KEYS + (round + 1) * 10);
            job.checkpoint().unwrap();
            job.cancel();
        });
        assert!(contents(&counts.path("saved")) == before);
    }

    // The same command, though the savepoint that it names is gone.
    fs::remove_dir_all(counts.path("saved")).unwrap();
    counts.input.deal(MANY_KEYS + 20..MANY_KEYS + 5000);
    let summary = counts.finish(counts.heir(2, StartMode::Copy), MANY_KEYS + 5000);
    assert!(summary.notes[0].contains("checkpoints of its own"), "{summary:?}");
}

#[test]
fn a_step_may_be_added_and_one_is_removed_only_if_that_is_allowed() {
    let counts = Counts::new(10);
    counts.stop_with_savepoint(2, 100);
    counts.input.deal(100..130);
    counts.input.end();
    let seen = Published::default();
    let build = |keep_count: bool| {
        let (counts, seen) = (&counts, &seen);
        move |flow: &Flow| {
            let (numbers, copies) = flow.source("numbers", counts.input.clone()).tee();
            let keyed = numbers.key_by(|number| number % 10);
            let name = if keep_count { "count" } else { "recount" };
            let running = keyed.process(name, |_, count: &mut u64, out| {
                *count += 1;
                out.emit((*out.key(), *count));
            });
            running.sink("counts", counts.output.clone());
            let added = copies.key_by(|_| 0).fold("seen", |count: &mut u64, _| *count += 1);
            added.sink("seen out", seen.clone());
        }
    };

    let error = counts.heir(3, StartMode::Copy).build().unwrap().run(build(false)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Incompatible);
    assert!(error.to_string().contains("step `count`"), "{error}");

    counts.heir(3, StartMode::Copy).build().unwrap().run(build(true)).unwrap();
    assert_eq!((counts.output.sorted(), seen.sorted()), (expected_counts(130, 10), vec![(0, 30)]));

    let forgetful = counts.job("forgetful", 1).start_from(counts.path("saved"), StartMode::Copy);
    let summary = forgetful.allow_dropped_state(true).build().unwrap().run(build(false)).unwrap();
    assert!(summary.notes.iter().any(|note| note.contains("dropped") && note.contains("`count`")));
    let mut expected = [expected_counts(130, 10), expected_counts(30, 10)].concat();
    expected.sort_unstable();
    assert_eq!(counts.output.sorted(), expected);
}

#[test]
fn f21_output_after_a_rewind_neither_overwrites_nor_passes_for_the_old() {
    let counts = Counts::new(1);
    // The heir repeats the epoch, the worker and the checkpoint id under which these came out.
    counts.run(counts.job("first", 1), |job| {
        counts.feed(job, 0..60);
        job.savepoint(counts.path("saved")).unwrap();
        counts.feed(job, 60..100);
        job.stop();
    });
    counts.input.deal(100..110);
    counts.input.end();
    counts.run(counts.heir(1, StartMode::Copy), |_| {});
    let mut expected: Vec<_> = (1..=100).chain(61..=110).map(|count| (0, count)).collect();
    expected.sort_unstable();
    assert_eq!(counts.output.sorted(), expected);
}

#[test]
fn f22_recovery_neither_needs_a_savepoint_nor_repeats_its_output() {
    let counts = Counts::new(7);
    counts.run(counts.job("first", 2).retain(3), |job| {
        counts.feed(job, 0..100);
        job.checkpoint().unwrap();
        counts.feed(job, 100..200);
        job.savepoint(counts.path("saved")).unwrap();
        fs::remove_dir_all(counts.path("saved")).unwrap();
        counts.feed(job, 200..300);
        job.cancel();
    });
    assert_eq!(counts.finish(counts.job("first", 3), 300).records_read, 100);
}

#[test]
fn f22_a_stop_whose_publishing_fails_does_not_restart_and_names_the_savepoint() {
    let counts = Counts::new(7);
    let eager = counts.job("first", 2).restart(RestartPolicy::fixed_delay(Duration::ZERO, 5));
    let mut answer = None;
    let result = run_with(eager, counts.build(), |job| {
        counts.feed(job, 0..100);
        job.checkpoint().unwrap();
        counts.output.await_count(100);
        counts.feed(job, 100..200);
        counts.output.failures.with(|failures| *failures = 1);
        answer = job.stop_with_savepoint(counts.path("saved")).err();
    });
    for error in [result.unwrap_err(), answer.unwrap()] {
        for words in
            [counts.path("saved").to_str().unwrap(), "the outside store is away", "is complete"]
        {
            assert!(error.to_string().contains(words), "{error}");
        }
    }
    assert!(counts.output.sorted().len() < 200);
    assert_eq!(counts.finish(counts.heir(3, StartMode::Copy), 200).records_read, 0);
}
