//! What a release stored must restore in every later one. See the READMEs in `tests/version-*`.

mod job;
mod operators;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use holdpoint::inspect::{Checkpoints, StateEntry, StateQuery};
use holdpoint::{Backend, Job, JobBuilder, StartMode};
use tempfile::TempDir;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

/// The input and the expected output are those of version 1 in all.
fn unpack(version: u32, fixture: &str) -> TempDir {
    let (folder, fixtures) = (tempfile::tempdir().unwrap(), Path::new(FIXTURES));
    copy(&fixtures.with_file_name(format!("version-{version}")).join(fixture), folder.path());
    fs::copy(fixtures.join("events.csv"), folder.path().join("events.csv")).unwrap();
    folder
}

fn builder(folder: &Path, workers: usize) -> JobBuilder {
    Job::builder("fixture")
        .checkpoints(folder.join("checkpoints"))
        .workers(workers)
        .setting("edition", "first")
        .retain(2)
        .manual_checkpoints()
}

/// Every line of output after the prefix of its file, sorted. A staged file's prefix has a dot.
fn output(folder: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in folder.join("out").read_dir().unwrap().map(Result::unwrap) {
        let (name, text) =
            (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
        lines
            .extend(text.lines().map(|line| format!("{} {line}", name.split('-').next().unwrap())));
    }
    lines.sort();
    lines
}

/// The state that waits for the clock, and so shows in no output.
fn waiting(location: &Path) -> Vec<StateEntry> {
    let entries = Checkpoints::open(location).unwrap().state(&StateQuery::new().step("accounts"));
    let mut entries: Vec<_> = entries.unwrap().map(Result::unwrap).collect();
    entries.retain(|entry| entry.expires_at.is_some() || entry.state == "processing-timers");
    entries.sort_by_key(|entry| format!("{entry:?}"));
    entries
}

/// Each step's sections but for those that a finished job has no need of. One that is renamed would restore as empty.
fn section_names(location: &Path) -> BTreeSet<(String, String)> {
    let mut names = BTreeSet::new();
    for step in Checkpoints::open(location).unwrap().inspect(None).unwrap().steps {
        let sections = step.workers.into_iter().flat_map(|worker| worker.sections.into_keys());
        names.extend(
            sections
                .filter(|it| it != "commits" && it != "open_inputs")
                .map(|it| (step.name.clone(), it)),
        );
    }
    names
}

/// The back ends of this build, each with a number of workers. The fixtures were made by two.
fn setups(
    #[allow(unused_variables, reason = "only a disk needs it")] scratch: &Path,
) -> Vec<(usize, Backend)> {
    vec![
        (2, Backend::Memory),
        (3, Backend::Memory),
        #[cfg(feature = "disk")]
        (1, Backend::Disk(holdpoint::DiskOptions::new(scratch))),
    ]
}

fn finishes_exactly(version: u32, fixture: &str, claim: Option<StartMode>) {
    let expected = fs::read_to_string(Path::new(FIXTURES).join("expected.txt")).unwrap();
    let scratch = tempfile::tempdir().unwrap();
    for (workers, backend) in setups(scratch.path()) {
        let unpacked = unpack(version, fixture);
        let folder = unpacked.path();
        let saved = folder.join(if claim.is_some() { "savepoint" } else { "checkpoints" });
        assert_eq!(Checkpoints::open(&saved).unwrap().verify().unwrap().problems, []);
        let (before, sections) = (waiting(&saved), section_names(&saved));
        assert_eq!(before.len(), 24);

        let mut job = builder(folder, workers).state(backend);
        if let Some(claim) = claim {
            job = job.start_from(&saved, claim);
        }
        let summary =
            job.build().unwrap().run(|flow| job::steps(flow, folder, false, fixture == "memory"));
        assert_eq!(summary.unwrap().records_read, 600 - 420);
        assert_eq!(output(folder), expected.lines().collect::<Vec<_>>(), "on {workers} workers");
        assert_eq!(waiting(&folder.join("checkpoints")), before);
        let kept = section_names(&folder.join("checkpoints"));
        assert!(sections.is_subset(&kept), "{sections:?} became {kept:?}");
    }
}

#[test]
fn a_checkpoint_of_version_1_from_memory_restores() {
    finishes_exactly(1, "memory", None);
}

#[test]
fn a_checkpoint_of_version_1_from_disk_restores() {
    finishes_exactly(1, "disk", None);
}

#[test]
fn a_savepoint_of_version_1_restores_as_a_copy() {
    finishes_exactly(1, "savepoint", Some(StartMode::Copy));
}

#[test]
fn a_savepoint_of_version_1_restores_in_place() {
    finishes_exactly(1, "savepoint", Some(StartMode::Claim));
}

#[test]
fn a_checkpoint_of_version_2_restores() {
    finishes_exactly(2, "memory", None);
}

#[test]
fn a_savepoint_of_version_2_restores() {
    finishes_exactly(2, "savepoint", Some(StartMode::Copy));
}

#[test]
fn windows_joins_and_rankings_of_version_2_restore() {
    let scratch = tempfile::tempdir().unwrap();
    for (workers, backend) in setups(scratch.path()) {
        let unpacked = unpack(2, "operators");
        let folder = unpacked.path();
        let mut sections = section_names(&folder.join("checkpoints"));
        operators::write_input(folder, 100, &[21, 90]);
        let job = builder(folder, workers).state(backend).build().unwrap();
        assert_eq!(job.run(|flow| operators::steps(flow, folder)).unwrap().records_read, 40 + 1);
        let expected = fs::read_to_string(folder.join("expected.txt")).unwrap();
        let mut lines = output(folder);
        // After a rescale every worker has all the timers of a step without keys.
        lines.dedup_by(|line, last| workers > 1 && line == last && line.contains("alarms"));
        assert_eq!(lines, expected.lines().collect::<Vec<_>>(), "on {workers} workers");
        // A list that is renamed fails the restore, and timers show in the output.
        sections.retain(|(_, name)| !name.starts_with("state.") && name != "timers");
        let kept = section_names(&folder.join("checkpoints"));
        assert!(sections.is_subset(&kept), "{sections:?} became {kept:?}");
    }
}

#[test]
fn a_ranking_of_version_2_that_waits_for_the_watermark_restores() {
    let scratch = tempfile::tempdir().unwrap();
    for (workers, backend) in setups(scratch.path()) {
        let unpacked = unpack(2, "ranking");
        let folder = unpacked.path();
        let saved = Checkpoints::open(folder.join("checkpoints")).unwrap();
        let entries = saved.state(&StateQuery::new().step("top")).unwrap().map(Result::unwrap);
        assert_eq!(entries.filter(|entry| entry.state == "best").count(), 2);
        operators::write_input(folder, 100, &[21, 90]);
        let job = builder(folder, workers).state(backend).build().unwrap();
        job.run(|flow| operators::ranking(flow, folder)).unwrap();
        let expected = fs::read_to_string(folder.join("expected.txt")).unwrap();
        assert_eq!(output(folder), expected.lines().collect::<Vec<_>>(), "on {workers} workers");
    }
}

/// Git, or an editor, could lose a part of the fixtures and leave the other tests passing.
#[test]
fn the_fixtures_hold_unpublished_output_a_chain_and_a_section_in_a_file() {
    for fixture in ["memory", "disk"] {
        let folder = Path::new(FIXTURES).join(fixture);
        assert!(output(&folder).iter().any(|line| line.starts_with('.')));
        let newest = Checkpoints::open(folder.join("checkpoints")).unwrap().inspect(None).unwrap();
        assert!(!newest.published);
        let files = |name| &newest.steps.iter().find(|step| step.name == name).unwrap().files;
        if fixture == "memory" {
            assert!(files("accounts").iter().any(|file| file.used_by.len() > 1));
            assert!(!files("audit")[0].shared);
        }
    }
}
