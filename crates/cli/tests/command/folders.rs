//! The output and checkpoint folders are deleted, moved or swapped, or refuse a file.

use std::fs;

use nix::sys::signal::Signal;

use crate::resuming::JOB;
use crate::scene::{Scene, rows, updates};

const FOLLOW: &str = "--follow --interval 10ms --restarts 3 --restart-delay 10ms";

fn rename(scene: &Scene, from: &str, to: &str) {
    fs::rename(scene.path(from), scene.path(to)).unwrap();
}

#[test]
fn a_job_whose_folders_were_deleted_leaves_its_successor_alone() {
    let (scene, job) = (Scene::with_rows(7), format!("{JOB} {FOLLOW}"));
    let old = scene.start(&job);
    scene.wait_for_lines("part-", 7);
    let old = old.signal(Signal::SIGSTOP);
    rename(&scene, "out", "deleted");
    let new = scene.start(&job);
    scene.wait_for_lines("part-", 7);
    scene.append("in.csv", &rows(7));
    old.signal(Signal::SIGCONT).wait().assert(1, &[]);
    scene.wait_for_lines("part-", 14);
    new.signal(Signal::SIGTERM).wait().assert_done();
    assert_eq!(scene.lines("part-"), updates(14));
}

#[test]
fn a_job_whose_checkpoints_are_moved_away_fails_until_they_are_back() {
    let (scene, job) = (Scene::with_rows(7), format!("{JOB} --checkpoints saved"));
    let running = scene.start(&format!("{job} {FOLLOW}"));
    scene.wait_for_lines("part-", 7);
    rename(&scene, "saved", "moved");
    scene.append("in.csv", &rows(7));
    running.wait().assert(1, &["moved or deleted under this run"]);
    assert_eq!(scene.lines("part-"), updates(7));

    // An upload may have made the folder again.
    let _ = fs::remove_dir_all(scene.path("saved"));
    rename(&scene, "moved", "saved");
    scene.run(&job).assert_done();
    assert_eq!(scene.lines("part-"), updates(14));
}

/// Publishes seven rows, and leaves seven more committed and unpublished, since a folder has the
/// name of their file. Returns that name.
fn fail_to_publish(scene: &Scene, job: &str) -> String {
    let running = scene.start(&format!("{job} --follow --interval 10ms"));
    scene.wait_for_lines("part-", 7);
    let names = scene.path("out").read_dir().unwrap().map(|it| it.unwrap().file_name());
    let last = names.max().unwrap().into_string().unwrap();
    let name = last.replace("1.jsonl", "2.jsonl");
    fs::create_dir(scene.path("out").join(&name)).unwrap();
    scene.append("in.csv", &rows(7));
    running.wait().assert(1, &["cannot publish"]);
    name
}

#[test]
fn a_start_on_the_wrong_output_folder_is_refused_and_loses_nothing() {
    let (scene, job) = (Scene::with_rows(7), format!("{JOB} --checkpoints saved --workers 1"));
    let name = fail_to_publish(&scene, &job);
    fs::remove_dir(scene.path("out").join(&name)).unwrap();
    rename(&scene, "out", "volume");
    // First the folder is absent, and then it is there and empty.
    for _ in 0..2 {
        scene.run(&job).assert(1, &["is not the folder in which", &name, "mount the volume"]);
        fs::create_dir_all(scene.path("out")).unwrap();
    }
    fs::remove_dir_all(scene.path("out")).unwrap();
    rename(&scene, "volume", "out");
    scene.run(&job).assert_done();
    assert_eq!(scene.lines("part-"), updates(14));
}

#[test]
fn output_that_is_refused_for_good_can_be_set_aside() {
    let (scene, job) = (Scene::with_rows(7), format!("{JOB} --workers 1"));
    let name = fail_to_publish(&scene, &job);
    scene.append("in.csv", &rows(7));
    let refused = scene.run(&job);
    refused.assert(1, &["cannot publish", "--set-aside-dir"]);
    let id = refused.said.split("--set-aside ").nth(1).unwrap().split(' ').next().unwrap();
    let set_aside = |id| scene.run(&format!("{job} --set-aside {id} --set-aside-dir kept"));
    set_aside("1000000").assert(1, &["cannot publish"]);
    set_aside(id).assert(0, &["set output aside"]);
    fs::remove_dir(scene.path("out").join(name)).unwrap();
    let kept = scene.lines_in("kept", "part-");
    assert_eq!(kept.len(), 7);
    let mut all = [kept, scene.lines("part-")].concat();
    all.sort();
    assert_eq!(all, updates(21));
}
