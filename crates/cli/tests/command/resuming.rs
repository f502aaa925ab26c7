//! Stopping, and running the same or another command afterwards.

use std::fs;

use nix::sys::signal::Signal;

use crate::scene::{Scene, updates, wait_until};

pub(crate) const JOB: &str = "aggregate --input in.csv --key k --sum v --emit updates --output out";
pub(crate) const ROWS: usize = 5000;
/// Far from done when its first output appears, however busy the machine is.
pub(crate) const SLOWLY: &str = "--rate 100 --interval 20ms";

/// A job that was stopped by `signal` after some output.
pub(crate) fn stopped(signal: Signal) -> Scene {
    let scene = Scene::with_rows(ROWS);
    let running = scene.start(&format!("{JOB} {SLOWLY} --workers 2"));
    scene.wait_for_lines("part-", 20);
    let ended = running.signal(signal).wait();
    if signal != Signal::SIGKILL {
        ended.assert(0, &[&format!("stopped: {} rows", scene.lines("part-").len())]);
    }
    scene
}

#[test]
fn any_stop_is_resumed_from_its_checkpoint_on_any_number_of_workers() {
    for (signal, workers) in [(Signal::SIGINT, 2), (Signal::SIGTERM, 1), (Signal::SIGKILL, 3)] {
        let scene = stopped(signal);
        let left = ROWS - scene.lines("part-").len();
        let ended = scene.run(&format!("{JOB} --workers {workers}"));
        ended.assert(0, &["resumed from checkpoint"]);
        if signal != Signal::SIGKILL {
            ended.assert(0, &[&format!("finished: {},{:03} rows", left / 1000, left % 1000)]);
        }
        assert_eq!(scene.lines("part-"), updates(ROWS));
    }
}

#[test]
fn a_signal_leaves_windows_and_final_totals_open() {
    for options in ["", "--time v --window 1h"] {
        let scene = Scene::with_rows(ROWS);
        let job = format!("aggregate --input in.csv --key k --output out {options}");
        let running = scene.start(&format!("{job} {SLOWLY}"));
        wait_until(|| scene.path("out/.checkpoints/manifests").exists());
        running.signal(Signal::SIGTERM).wait().assert(0, &["stopped"]);
        assert_eq!(scene.lines("part-"), [""; 0]);
        scene.run(&job).assert_done();
        let counts = scene.lines("part-");
        assert_eq!(counts.iter().filter(|line| line.ends_with(r#""count":714}"#)).count(), 5);
        assert_eq!(counts.len(), 7);
    }
}

#[test]
fn a_finished_job_says_so_and_writes_nothing() {
    let scene = Scene::with_rows(9);
    scene.run(JOB).assert_done();
    let results = |scene: &Scene| {
        let mut files = scene.files("out");
        files.retain(|path, _| !path.starts_with(scene.path("out/.checkpoints")));
        files
    };
    let before = results(&scene);
    scene.append("in.csv", "0,1\n");
    scene.run(JOB).assert(0, &["already finished"]);
    fs::remove_file(scene.path("in.csv")).unwrap();
    scene.run(JOB).assert(0, &["already finished"]);
    assert_eq!(results(&scene), before);
}

#[test]
fn other_options_are_refused_with_the_difference_named() {
    let scene = stopped(Signal::SIGTERM);
    for (other, parts) in [
        (JOB.replace("--key k", "--key v"), ["--key", "k", "v"]),
        (JOB.replace("--sum v", ""), ["--sum", "v", ""]),
        (JOB.replace("updates", "final"), ["--emit", "updates", "final"]),
        (format!("{JOB} --time v --window 60m"), ["--window", "1h", "--time"]),
    ] {
        scene.run(&other).assert(1, &[&parts[..], &["use the earlier options"]].concat());
    }
    scene.run(&format!("{JOB} --state disk --on-bad-row skip --retain 1")).assert_done();
    assert_eq!(scene.lines("part-"), updates(ROWS));
}

#[test]
fn results_whose_checkpoints_are_gone_are_not_written_twice() {
    let scene = Scene::with_rows(7);
    scene.run(JOB).assert_done();
    fs::remove_dir_all(scene.path("out/.checkpoints")).unwrap();
    scene.run(JOB).assert(1, &["already holds results", "--append"]);
    assert_eq!(scene.lines("part-"), updates(7));
    scene.run(&format!("{JOB} --append")).assert_done();
    assert_eq!(scene.lines("part-").len(), 14);
}

#[test]
fn published_files_may_be_moved_away() {
    let scene = stopped(Signal::SIGKILL);
    fs::create_dir(scene.path("taken")).unwrap();
    for entry in scene.path("out").read_dir().unwrap().map(Result::unwrap) {
        if entry.file_name().to_str().unwrap().starts_with("part-") {
            fs::rename(entry.path(), scene.path("taken").join(entry.file_name())).unwrap();
        }
    }
    scene.run(JOB).assert_done();
    let mut all = [scene.lines("part-"), scene.lines_in("taken", "part-")].concat();
    all.sort();
    assert_eq!(all, updates(ROWS));
}

#[test]
fn a_job_starts_from_another_into_a_new_folder() {
    for claim in ["", "--claim"] {
        let scene = stopped(Signal::SIGKILL);
        let job = format!("{} --from out/.checkpoints {claim}", JOB.replace(" out", " new"));
        scene.run(&job).assert_done();
        scene.run(&job).assert(0, &["already finished"]);
        let mut all = [scene.lines("part-"), scene.lines_in("new", "part-")].concat();
        all.sort();
        assert_eq!(all, updates(ROWS), "{claim}");
    }
}

#[test]
fn a_long_run_leaves_only_the_files_of_retained_checkpoints() {
    let scene = Scene::with_rows(ROWS);
    let job = format!("{JOB} --rate 200 --interval 2ms --retain 2");
    for (signal, lines) in [(Signal::SIGKILL, 60), (Signal::SIGTERM, 200)] {
        let running = scene.start(&job);
        scene.wait_for_lines("part-", lines);
        let _ = running.signal(signal).wait();
    }
    let files = scene.files("out/.checkpoints");
    let root = scene.path("out/.checkpoints");
    let (manifests, others): (Vec<_>, Vec<_>) = files
        .iter()
        .filter(|(path, _)| !path.starts_with(root.join("epochs")))
        .partition(|(path, _)| path.starts_with(root.join("manifests")));
    assert_eq!(manifests.len(), 1);
    assert!(!others.is_empty());
    for (path, _) in others {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap().as_bytes();
        let is_named = files.values().any(|bytes| bytes.windows(name.len()).any(|it| it == name));
        assert!(is_named, "no checkpoint names {}", path.display());
    }
}
