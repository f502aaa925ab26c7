//! The real logrotate, under a steady writer and a job that is killed at random.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use nix::sys::signal::Signal;

use crate::scene::{Scene, wait_until};

/// Each with the input that is followed. `#` is the number of the rotation.
const MODES: [(&str, &str); 12] = [
    ("create", "logs/app.log"),
    ("create; compress", "logs/app.log"),
    ("create; compress", "logs"),
    ("nocreate; compress; delaycompress", "logs/*.log"),
    ("create; compress; olddir old", "logs/app.log"),
    ("create; compress; delaycompress; olddir ../old", "logs"),
    ("create; compress; dateext; dateformat -%Y%m%d#", "logs/app.log*"),
    ("create; compress; extension .log", "logs/app.log"),
    ("create; renamecopy; olddir old", "logs"),
    ("copytruncate", "logs/app.log"),
    ("copytruncate; compress", "logs"),
    ("copytruncate; compress; delaycompress; olddir old", "logs/app.log"),
];

#[test]
#[ignore = "needs logrotate; run cargo xtask services"]
fn f27_every_row_is_read_once_in_each_mode_of_logrotate() {
    let kills = std::env::var("HOLDPOINT_TEST_KILLS").map_or(4, |kills| kills.parse().unwrap());
    for modes in MODES.chunks(6) {
        thread::scope(|scope| {
            for (seed, &(mode, input)) in (0..).zip(modes) {
                scope.spawn(move || rotate_and_kill(mode, input, kills, seed));
            }
        });
    }
}

/// Stops the writer and the rotations, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn rotate_and_kill(mode: &str, input: &str, kills: usize, seed: u64) {
    let scene = Scene::new();
    scene.write("logs/app.log", row(0));
    ["logs/old", "old"].iter().for_each(|old| fs::create_dir(scene.path(old)).unwrap());
    let job = format!("aggregate --input {input} --follow --key k --output out --interval 20ms");
    let mut running = scene.start(&job);
    scene.wait_for_lines("part-", 1);

    let (written, stop) = (AtomicUsize::new(1), AtomicBool::new(false));
    let goes_on = || !stop.load(Ordering::Relaxed);
    let wait_for_rows = |rows: usize| {
        let due = written.load(Ordering::Relaxed) + rows;
        wait_until(|| written.load(Ordering::Relaxed) >= due || !goes_on());
    };
    let mut running = thread::scope(|scope| {
        let _stop = Stop(&stop);
        scope.spawn(|| write(&scene, &written, goes_on));
        let rotations = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(seed);
            for rotation in (1000..).take_while(|rotation| goes_on() || *rotation < 1003) {
                wait_for_rows(random.usize(20..300));
                logrotate(&scene, &mode.replace('#', &rotation.to_string()));
            }
        });
        let mut random = fastrand::Rng::with_seed(!seed);
        for _ in (0..kills).take_while(|_| !rotations.is_finished()) {
            wait_for_rows(random.usize(1..500));
            let ended = running.signal(Signal::SIGKILL).wait();
            assert_eq!(ended.code, None, "{mode}, {input}: {}", ended.said);
            wait_for_rows(random.usize(0..300));
            running = scene.start(&job);
        }
        running
    });

    let kept = kept_rows(&scene);
    let written = written.into_inner();
    assert!(mode.contains("copytruncate") || kept.len() == written, "{mode}: logrotate lost rows");
    let read = || scene.lines("part-").iter().map(|line| number_in(line)).collect::<Vec<_>>();
    wait_until(|| running.has_ended() || kept.is_subset(&read().into_iter().collect()));
    // A copy that is wrongly taken for a new file waits before it is read. So does this file.
    if input == "logs" {
        scene.write("logs/last.log", row(written));
        let packed = Command::new("gzip").arg("-c").arg(scene.path("logs/last.log")).output();
        scene.write("logs/same.gz", packed.unwrap().stdout);
        wait_until(|| {
            running.has_ended() || read().iter().filter(|it| **it == written).count() == 2
        });
    }
    let ended = if running.has_ended() { running } else { running.signal(Signal::SIGINT) }.wait();
    ended.assert_done();
    let read: Vec<_> = read().into_iter().filter(|number| *number != written).collect();
    assert_eq!(read.len(), BTreeSet::from_iter(&read).len(), "{mode}, {input}: {}", ended.said);
}

/// Its length divides a page's, so that a copy never ends within one.
fn row(number: usize) -> String {
    format!("{{\"k\":\"{number:023}\"}}\n")
}

fn number_in(line: &str) -> usize {
    line.split('"').nth(3).unwrap().parse().unwrap()
}

/// Keeps the log open, and opens it again when logrotate's script asks.
fn write(scene: &Scene, written: &AtomicUsize, goes_on: impl Fn() -> bool) {
    let open = || fs::File::options().append(true).create(true).open(scene.path("logs/app.log"));
    let mut log = open().unwrap();
    while goes_on() {
        let row = row(written.fetch_add(1, Ordering::Relaxed));
        std::io::Write::write_all(&mut log, row.as_bytes()).unwrap();
        if scene.path("reopen").exists() {
            log = open().unwrap();
            fs::remove_file(scene.path("reopen")).unwrap();
        }
        thread::sleep(Duration::from_millis(1));
    }
    drop(log);
    scene.write("stopped", "");
}

fn logrotate(scene: &Scene, mode: &str) {
    let [log, reopen, stopped] =
        ["logs/app.log", "reopen", "stopped"].map(|it| scene.path(it).display().to_string());
    let script =
        format!("touch {reopen}; while [ -e {reopen} -a ! -e {stopped} ]; do sleep 0.005; done");
    let settings =
        format!("rotate 999; missingok; notifempty; {mode}; postrotate").replace("; ", "\n");
    scene.write("conf", format!("{log} {{\n{settings}\n{script}\nendscript\n}}\n"));
    let mut command = Command::new("logrotate");
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    command
        .env("PATH", path)
        .args(["--force", "--state"])
        .args([scene.path("state"), scene.path("conf")]);
    let ran = command.output().expect("logrotate is installed");
    assert!(ran.status.success(), "{mode}: {}", String::from_utf8_lossy(&ran.stderr));
}

/// The rows in the log and in all its old files.
fn kept_rows(scene: &Scene) -> BTreeSet<usize> {
    let files = scene.files("logs").into_keys().chain(scene.files("old").into_keys());
    let text = Command::new("gzip").arg("-dcf").args(files).output().unwrap().stdout;
    String::from_utf8(text).unwrap().lines().map(number_in).collect()
}
