//! A job of several processes.

use std::net::TcpListener;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::resuming::JOB;
use crate::scene::{PROGRAM, Running, Scene, rows, updates};

/// Loopback addresses with ports below those that outgoing connections get.
pub(crate) fn hosts(count: usize) -> String {
    let candidates = std::iter::repeat_with(|| ("127.0.0.1", fastrand::u16(10_000..32_000)));
    let held: Vec<_> = candidates.filter_map(|it| TcpListener::bind(it).ok()).take(count).collect();
    let hosts: Vec<_> = held.iter().map(|it| it.local_addr().unwrap().to_string()).collect();
    hosts.join(",")
}

fn start(scene: &Scene, hosts: &str, index: usize, secret: &str) -> Running {
    let mut command = Command::new(PROGRAM);
    command.env("HOLDPOINT_SECRET", secret);
    let options = "--follow --interval 10ms --workers 1 --peer-timeout 3s";
    scene.start_as(command, &format!("{JOB} {options} --hosts {hosts} --process {index}"))
}

#[test]
fn both_processes_say_so_when_their_secrets_differ() {
    let (scene, hosts) = (Scene::with_rows(7), hosts(2));
    let mut first = start(&scene, &hosts, 0, "mistyped");
    start(&scene, &hosts, 1, "sesame").wait().assert(1, &["it has another secret"]);
    first.wait_to_say("it has another secret");
    let said = first.signal(Signal::SIGTERM).wait().said;
    assert!(!said.contains("mistyped"), "{said}");
}

#[test]
fn a_signal_stops_every_process_though_one_is_paused() {
    let (scene, hosts) = (Scene::with_rows(7), hosts(3));
    let [first, second, third] = [0, 1, 2].map(|index| start(&scene, &hosts, index, "sesame"));
    scene.wait_for_lines("part-", 7);
    let paused = third.signal(Signal::SIGSTOP);
    scene.append("in.csv", &rows(7));
    second.signal(Signal::SIGTERM).wait().assert(0, &["without a last checkpoint"]);
    first.wait().assert_done();
    paused.signal(Signal::SIGCONT).wait().assert_done();
    scene.run(JOB).assert_done();
    assert_eq!(scene.lines("part-"), updates(14));
}
