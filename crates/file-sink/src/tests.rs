use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use holdpoint_core::{Epoch, HistoryId};
use holdpoint_storage::testing::SimFileSystem;

use crate::folder::{OutputError, OutputFolder};
use crate::publisher::{self, FileCommit, FilePublisher};
use crate::writer::StagingWriter;

const HISTORY: HistoryId = HistoryId::new(7);

fn open(folder: &Path, epoch: u64, worker: usize) -> (StagingWriter, FilePublisher) {
    publisher::open(OutputFolder::new(folder), HISTORY, Epoch::new(epoch), worker).unwrap()
}

fn stage((writer, publisher): &mut (StagingWriter, FilePublisher), text: &str) -> FileCommit {
    writer.write(text.as_bytes()).unwrap();
    publisher.prepare(&mut writer.seal().unwrap()).unwrap()
}

/// Each file's text in the order of their names, after a dot if it is hidden.
fn contents(folder: &Path) -> Vec<String> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| !path.to_str().unwrap().contains("/.holdpoint-"));
    paths.sort();
    let describe = |path: &std::path::PathBuf| {
        let is_hidden = path.file_name().unwrap().to_str().unwrap().starts_with('.');
        format!("{}{}", if is_hidden { "." } else { "" }, fs::read_to_string(path).unwrap())
    };
    paths.iter().map(describe).collect()
}

/// What outlives a crash outside the output folder: the newest checkpoint.
#[derive(Default)]
struct Checkpoint {
    lines: usize,
    unpublished: Option<FileCommit>,
}

/// Recovers, then writes the numbers up to 3, a checkpoint each.
fn run(disk: &SimFileSystem, epoch: u64, saved: &mut Checkpoint) -> Result<(), OutputError> {
    let folder = OutputFolder::new("/deep/out").file_system(Arc::new(disk.clone()));
    let (mut writer, mut publisher) = publisher::open(folder, HISTORY, Epoch::new(epoch), 0)?;
    saved.unpublished.iter().try_for_each(|commit| publisher.publish(commit))?;
    saved.unpublished = None;
    publisher.discard_stale(|_| true)?;
    for line in saved.lines..3 {
        writer.write(line.to_string().as_bytes())?;
        writer.write(b"\n")?;
        let commit = publisher.prepare(&mut writer.seal().unwrap())?;
        *saved = Checkpoint { lines: line + 1, unpublished: Some(commit.clone()) };
        publisher.publish(&commit)?;
        saved.unpublished = None;
    }
    Ok(())
}

fn visible(disk: &SimFileSystem) -> String {
    let files = disk.files().into_iter().filter(|(path, _)| !path.to_str().unwrap().contains("/."));
    String::from_utf8(files.flat_map(|(_, bytes)| bytes).collect()).unwrap()
}

#[test]
fn f3_output_survives_a_power_cut_after_any_operation() {
    let calm = SimFileSystem::default();
    run(&calm, 1, &mut Checkpoint::default()).unwrap();
    for first in 0..=calm.operations() {
        for second in 0..=calm.operations() {
            let (disk, mut saved) = (SimFileSystem::default(), Checkpoint::default());
            for (epoch, operation) in [(1, first), (2, second)] {
                disk.fail_from(disk.operations() + operation, ErrorKind::Other);
                let _died = run(&disk, epoch, &mut saved);
                match (first + second + epoch) % 3 {
                    0 => disk.heal(),
                    1 => disk.cut_power(),
                    _ => disk.cut_power_randomly(first * 100 + second),
                }
                let committed = &"0\n1\n2\n"[..2 * saved.lines];
                assert!(committed.starts_with(&visible(&disk)), "cuts at {first} and {second}");
            }
            run(&disk, 3, &mut saved).unwrap();
            assert_eq!(disk.files().len(), 3 + 1, "one marker; cuts at {first} and {second}");
            disk.cut_power();
            assert_eq!(visible(&disk), "0\n1\n2\n", "cuts at {first} and {second}");
        }
    }
}

#[test]
fn a_failed_sync_is_never_retried_into_a_success() {
    let disk = SimFileSystem::default();
    let folder = OutputFolder::new("/out").file_system(Arc::new(disk.clone()));
    let (mut writer, mut publisher) = publisher::open(folder, HISTORY, Epoch::new(1), 0).unwrap();
    writer.write(b"a").unwrap();
    let mut sealed = writer.seal().unwrap();
    disk.fail_at(disk.operations(), ErrorKind::StorageFull);
    assert!(publisher.prepare(&mut sealed).is_err());
    assert!(publisher.prepare(&mut sealed).is_err());
}

#[test]
fn nothing_written_makes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (mut writer, _) = open(folder.path(), 1, 0);
    writer.write(b"").unwrap();
    assert!(writer.seal().is_none());
    writer.write(b"never sealed").unwrap();
    drop(writer);
    assert_eq!(contents(folder.path()), [""; 0]);
}

#[test]
fn f24_publishing_again_changes_nothing_even_after_the_file_was_taken_away() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = open(folder.path(), 1, 0);
    let commit = stage(&mut first, "a");
    assert_eq!(contents(folder.path()), [".a"]);
    first.1.publish(&commit).unwrap();
    open(folder.path(), 2, 0).1.publish(&commit).unwrap();
    assert_eq!(contents(folder.path()), ["a"]);
    fs::remove_file(folder.path().join(&commit.name)).unwrap();
    open(folder.path(), 3, 0).1.publish(&commit).unwrap();
    assert_eq!(contents(folder.path()), [""; 0]);
}

#[test]
fn f4_damaged_staged_output_is_named_and_stays_hidden() {
    for damaged in ["abd", "ab"] {
        let folder = tempfile::tempdir().unwrap();
        let commit = stage(&mut open(folder.path(), 1, 0), "abc");
        fs::write(folder.path().join(format!(".{}", commit.name)), damaged).unwrap();
        let error = open(folder.path(), 2, 0).1.publish(&commit).unwrap_err();
        assert!(matches!(error, OutputError::Damaged { .. }));
        assert!(error.to_string().contains(&commit.name));
        assert_eq!(contents(folder.path()), [format!(".{damaged}")]);
    }
}

#[test]
fn recovery_discards_only_its_own_stale_output() {
    let folder = tempfile::tempdir().unwrap();
    stage(&mut open(folder.path(), 1, 0), "stale");
    stage(&mut open(folder.path(), 1, 1), "another worker's");
    stage(&mut open(folder.path(), 3, 0), "a successor's");
    let other =
        publisher::open(OutputFolder::new(folder.path()), HistoryId::new(8), Epoch::new(1), 0);
    stage(&mut other.unwrap(), "another history's");
    open(folder.path(), 2, 0).1.discard_stale(|worker| worker == 0).unwrap();
    assert_eq!(
        contents(folder.path()),
        [".another worker's", ".a successor's", ".another history's"]
    );
}

#[test]
fn f21_a_new_history_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for (history, text) in [(1, "old"), (2, "new")] {
        let opened = publisher::open(
            OutputFolder::new(folder.path()),
            HistoryId::new(history),
            Epoch::new(1),
            0,
        );
        let mut halves = opened.unwrap();
        let commit = stage(&mut halves, text);
        halves.1.publish(&commit).unwrap();
    }
    assert_eq!(contents(folder.path()), ["old", "new"]);
}

#[test]
fn a_commit_is_published_in_the_folder_that_holds_it() {
    let scratch = tempfile::tempdir().unwrap();
    let [old, new, moved] = ["old", "new", "moved"].map(|name| scratch.path().join(name));
    let mut first = open(&old, 1, 0);
    let commits = [stage(&mut first, "a"), stage(&mut first, "b")];
    open(&new, 1, 0).1.publish(&commits[0]).unwrap();
    assert_eq!((contents(&old), contents(&new)), (vec![".b".to_owned(), "a".to_owned()], vec![]));
    fs::rename(&old, &moved).unwrap();
    assert!(open(&new, 2, 0).1.publish(&commits[0]).is_err());
    let another_job =
        publisher::open(OutputFolder::new(&new), HistoryId::new(8), Epoch::new(1), 0).unwrap();
    another_job.1.publish(&commits[0]).unwrap();
    open(&moved, 2, 0).1.publish(&commits[1]).unwrap();
    assert_eq!(contents(&moved), ["a", "b"]);
}

#[test]
fn a_name_never_leads_out_of_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    let opened = OutputFolder::new(folder.path()).prefix("../x").place();
    assert!(matches!(opened, Err(OutputError::Name { .. })));
    let commit = r#"{"folder":"/","name":"a/../../b","size_bytes":0,"crc32":0}"#;
    let published = open(folder.path(), 1, 0).1.publish(&serde_json::from_str(commit).unwrap());
    assert!(matches!(published, Err(OutputError::Name { .. })));
}

#[test]
fn a_url_is_not_taken_for_a_folder() {
    let disk = SimFileSystem::default();
    let folder = OutputFolder::new("ftp://user:secret@host").file_system(Arc::new(disk.clone()));
    let error = folder.place().unwrap_err();
    assert_eq!(error.to_string(), "a file sink writes to a folder or a bucket, not to ftp://");
    assert_eq!(disk.operations(), 0);
}

#[test]
fn a_folder_that_only_has_the_path_is_refused_until_the_right_one_is_back() {
    let scratch = tempfile::tempdir().unwrap();
    let [out, volume] = ["out", "volume"].map(|name| scratch.path().join(name));
    let commit = stage(&mut open(&out, 1, 0), "a");
    fs::rename(&out, &volume).unwrap();
    // Neither a second try nor output of its own makes the mount point pass for the volume.
    for epoch in [2, 3] {
        let mut halves = open(&out, epoch, 0);
        assert!(matches!(halves.1.publish(&commit), Err(OutputError::WrongFolder { .. })));
        assert!(halves.1.set_aside(&commit, scratch.path()).is_err());
        stage(&mut halves, "b");
    }
    fs::remove_dir_all(&out).unwrap();
    fs::rename(&volume, &out).unwrap();
    open(&out, 4, 0).1.publish(&commit).unwrap();
    assert_eq!(contents(&out), ["a"]);
}

#[test]
fn the_error_names_a_marker_that_lets_the_job_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let commit = stage(&mut open(folder.path(), 1, 0), "a");
    fs::remove_dir_all(folder.path()).unwrap();
    let Err(OutputError::WrongFolder { marker, .. }) = open(folder.path(), 2, 0).1.publish(&commit)
    else {
        panic!("it was not refused")
    };
    fs::write(folder.path().join(marker), "").unwrap();
    open(folder.path(), 3, 0).1.publish(&commit).unwrap();
}

#[test]
fn a_commit_of_version_1_whose_file_has_gone_counts_as_published() {
    let folder = tempfile::tempdir().unwrap();
    let commit = r#"{"folder":"/nowhere","name":"part-1.jsonl","size_bytes":1,"crc32":0}"#;
    open(folder.path(), 2, 0).1.publish(&serde_json::from_str(commit).unwrap()).unwrap();
}

#[test]
fn damaged_output_that_is_set_aside_is_kept_as_it_is() {
    let (folder, aside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let commit = stage(&mut open(folder.path(), 1, 0), "abc");
    fs::write(folder.path().join(format!(".{}", commit.name)), "ab").unwrap();
    for epoch in [2, 3] {
        open(folder.path(), epoch, 0).1.set_aside(&commit, aside.path()).unwrap();
    }
    assert_eq!(contents(aside.path()), ["ab"]);
}
