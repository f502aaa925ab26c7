use std::fs;

use holdpoint::inspect::{Checkpoints, StepDetail};
use nix::sys::signal::Signal;

use crate::scene::{Scene, wait_until};

const JOB: &str = "aggregate --input logs --follow --key k --sum v --output out --interval 10ms";

fn total(key: &str, count: u32, sum: u32) -> String {
    format!(r#"{{"key":"{key}","count":{count},"sum":{sum}}}"#)
}

#[test]
fn f26_half_a_line_survives_a_crash() {
    let scene = Scene::new();
    scene.write("logs/a.csv", "k,v\na,1\na,2");
    let running = scene.start(JOB);
    scene.wait_for_lines("part-", 1);
    drop(running);
    scene.append("logs/a.csv", "0\n");
    let running = scene.start(JOB);
    scene.wait_for_lines("part-", 2);
    scene.write("logs/b.jsonl", "{\"k\":\"b\",\"v\":5}\n");
    scene.wait_for_lines("part-", 3);
    running.signal(Signal::SIGINT).wait().assert_done();
    assert_eq!(scene.lines("part-"), [total("a", 1, 1), total("a", 2, 21), total("b", 1, 5)]);
}

#[test]
fn f27_a_rotation_is_followed_and_a_truncation_refused() {
    let scene = Scene::new();
    scene.write("logs/log", "k,v\na,1\n");
    let running = scene.start(JOB);
    scene.wait_for_lines("part-", 1);
    drop(running);
    scene.append("logs/log", "a,2\n");
    fs::rename(scene.path("logs/log"), scene.path("logs/log.1")).unwrap();
    scene.write("logs/log", "k,v\nb,1\n");
    let running = scene.start(JOB);
    scene.wait_for_lines("part-", 3);
    scene.write("logs/log", "k,v\nc,1\nc,2\n");
    running.wait().assert(1, &["logs/log:", "truncated", "--allow-changed-input"]);
    scene.run(JOB).assert(1, &["truncated"]);
    let running = scene.start(&format!("{JOB} --allow-changed-input"));
    scene.wait_for_lines("part-", 5);
    running.signal(Signal::SIGINT).wait().assert_done();
    let expected = [("a", 1, 1), ("a", 2, 3), ("b", 1, 1), ("c", 1, 1), ("c", 2, 3)];
    assert_eq!(scene.lines("part-"), expected.map(|(key, count, sum)| total(key, count, sum)));
}

#[test]
fn f25_windows_close_past_a_quiet_file_and_workers_without_one() {
    let scene = Scene::new();
    scene.write("logs/quiet.csv", "k,v,t\n");
    scene.write("logs/busy.csv", "k,v,t\na,1,10\na,2,70\n");
    let windows = "--time t --window 1m --lateness 0s --idle-after 50ms --workers 3";
    let running = scene.start(&format!("{JOB} {windows}"));
    scene.wait_for_lines("part-", 1);
    scene.append("logs/quiet.csv", "a,4,20\n");
    scene.wait_for_lines("late-", 1);
    running.signal(Signal::SIGTERM).wait().assert_done();
    let expected = r#"{"key":"a","window_start":"1970-01-01T00:00:00Z","count":1,"sum":1}"#;
    assert_eq!(scene.lines("part-"), [expected]);
}

#[test]
fn a_checkpoint_holds_what_changed_among_many_files_and_forgets_deleted_ones() {
    let (scene, files) = (Scene::new(), 2000);
    (0..files)
        .for_each(|file| scene.write(&format!("logs/{file}.csv"), format!("k,v,t\n{file},1,10\n")));
    let job = format!("{JOB} --time t --window 1m --lateness 0s --emit updates");
    let source = || -> Option<StepDetail> {
        let checkpoints = Checkpoints::open(scene.path("out/.checkpoints").to_str()?).ok()?;
        checkpoints.inspect(None).ok()?.steps.into_iter().find(|step| step.kind == "source")
    };
    let running = scene.start(&job);
    scene.wait_for_lines("part-", files);
    wait_until(|| source().is_some_and(|step| step.new_bytes < 1000 && step.total_bytes > 100_000));
    scene.append("logs/500.csv", "more,1,10\n");
    scene.wait_for_lines("part-", files + 1);
    drop(running);

    let checkpoints = Checkpoints::open(scene.path("out/.checkpoints").to_str().unwrap()).unwrap();
    checkpoints.savepoint(scene.path("saved").to_str().unwrap()).unwrap();
    let saved = Checkpoints::open(scene.path("saved").to_str().unwrap()).unwrap();
    let saved = saved.inspect(None).unwrap().steps.into_iter().find(|step| step.kind == "source");
    assert_eq!(saved.unwrap().workers, source().unwrap().workers);
    let running = scene.start(&job);
    scene.append("logs/7.csv", "last,1,10\n");
    scene.wait_for_lines("part-", files + 2);
    for file in 0..files {
        fs::remove_file(scene.path(format!("logs/{file}.csv"))).unwrap();
    }
    wait_until(|| source().is_some_and(|step| !step.workers[0].sections.contains_key("inputs")));
    running.signal(Signal::SIGINT).wait().assert_done();
    assert_eq!(scene.lines("part-").len(), files + 2);
}

#[test]
fn a_finished_job_names_the_files_that_it_leaves_unread() {
    let (scene, job) = (Scene::new(), "aggregate --input logs --key k --output out --workers 2");
    scene.write("logs/a.csv", "k\na\n");
    scene.write("logs/header.csv", "k\n");
    scene.run(job).assert_done();
    assert!(!scene.run(job).said.contains("warning"));
    scene.write("logs/b.csv", "k\nb\n");
    let ended = scene.run(job);
    ended.assert(0, &["already finished", "b.csv is new or has grown, and stays unread"]);
    assert_eq!((ended.said.matches("warning").count(), scene.lines("part-").len()), (1, 1));
}
