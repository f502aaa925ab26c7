//! What the status page, its JSON and the summary say through a job's troubles.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use xtask_services::Browser;

use crate::peers::hosts;
use crate::scene::{Running, Scene, wait_until};

const JOB: &str = "aggregate --input in --key k --sum v --time t --window 1m --lateness 1s \
                   --idle-after 1h --output out --workers 1";
const LIVE: &str = "--follow --on-bad-row skip";

/// Of `in/a.csv`, which has 100 rows for each of so many minutes: of those 10 are late and 1 is bad.
/// `in/b.csv` has one row from the start of the day.
fn scene(minutes: u32) -> Scene {
    let scene = Scene::new();
    scene.write("in/a.csv", format!("k,v,t\n{}", rows(10..10 + minutes)));
    scene.write("in/b.csv", "k,v,t\nb,1,2024-05-01T00:00:00Z\n");
    scene
}

fn rows(minutes: std::ops::Range<u32>) -> String {
    let row = |minute, row| match row {
        0..89 => format!("{},1,2024-05-01T00:{minute:02}:30Z\n", row % 7),
        89..99 => "late,1,2024-05-01T00:01:00Z\n".to_owned(),
        _ => "bad,one,2024-05-01T00:01:00Z\n".to_owned(),
    };
    minutes.flat_map(|minute| (0..100).map(move |at| row(minute, at))).collect()
}

/// The whole reply, or nothing.
fn get(address: &str, path: &str) -> String {
    let mut reply = String::new();
    let _ = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut reply)
    });
    reply
}

#[track_caller]
fn status_when(address: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut status = Value::Null;
    wait_until(|| {
        let reply = get(address, "/status.json");
        let body = reply.split_once("\r\n\r\n").unwrap_or_default().1;
        status = serde_json::from_str(body).unwrap_or_default();
        holds(&status)
    });
    status
}

fn step<'a>(steps: &'a Value, name: &str) -> &'a Value {
    steps.as_array().into_iter().flatten().find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

#[test]
fn totals_agree_with_the_output_through_a_restart_a_resume_and_a_rescale() {
    let (scene, addresses) = (scene(10), hosts(4));
    let [first, second, page, other_page] = addresses.split(',').collect::<Vec<_>>()[..] else {
        unreachable!()
    };
    let start = |index, page| {
        let peers = format!("--hosts {first},{second} --process {index}");
        scene.start(&format!("{JOB} {LIVE} --interval 1h {peers} --status {page}"))
    };
    let has_read_all = |status: &Value| {
        status["progress"]["done"].is_number()
            && status["progress"]["done"] == status["progress"]["total"]
            && step(&status["job_steps"], "totals")["late_records"] == 100
            && step(&status["job_steps"], "input")["records_out"].as_u64() >= Some(1001)
    };
    let (leader, peer) = (start(0, page), start(1, other_page));
    for page in [page, other_page] {
        let status = status_when(page, |it| {
            has_read_all(it)
                && it["watermarks"][0]["held_back_by"]["furthest"] == 1_714_522_769_000u64
        });
        let holder = status["watermarks"][0]["held_back_by"]["input"].as_str().unwrap();
        assert!(holder.contains("b.csv"), "{status}");
        assert_eq!(step(&status["job_steps"], "late")["fed_by"], json!(["totals"]));
        assert_eq!(step(&status["job_steps"], "rejected")["fed_by"], json!(["input"]));
        let metrics = get(page, "/metrics");
        assert!(metrics.contains("\nholdpoint_input_holding_back_seconds{input=\""), "{metrics}");
    }

    // Nothing has been committed, so all of it is read again.
    drop(peer);
    let status = status_when(page, |it| it["problems"][0]["kind"] == "process_missing");
    assert_eq!(status["processes"][1]["is_connected"], false);
    let peer = start(1, other_page);
    status_when(other_page, |it| {
        has_read_all(it) && it["processes"][0]["last_incident"].is_object()
    });
    let rereads = |it: &Value| step(&it["steps"], "input")["records_out"].as_u64().unwrap_or(0);
    let once = rereads(&status);
    status_when(page, |it| has_read_all(it) && rereads(it) == 2 * once);
    let said = [
        "in this process",
        "1,001 rows read, 100 late, 10 rejected",
        "100 late rows",
        "10 rejected rows",
    ];
    leader.signal(Signal::SIGTERM).wait().assert(0, &said);
    peer.wait().assert(0, &said);

    let alone = format!("{} {LIVE} --status {page}", JOB.replace("--workers 1", "--workers 3"));
    let resumed = scene.start(&format!("{alone} --interval 1h"));
    let status = status_when(page, |it| it["phase"] == "running");
    let last = &status["checkpoints"]["last_committed"];
    assert_eq!((&last["id"], &status["totals"]["read"]), (&status["resumed_from"], &json!(1001)));
    assert!(last["triggered_at"].as_i64() < status["started_at"].as_i64());
    resumed.signal(Signal::SIGTERM).wait().assert(0, &said[1..]);

    scene.append("in/a.csv", &rows(20..25));
    let _resumed = scene.start(&format!("{alone} --interval 20ms --retain 10000"));
    let status = status_when(page, |it| it["totals"]["read"] == 1501);
    assert_eq!([&status["totals"]["late"], &status["totals"]["rejected"]], [150, 15]);
    wait_until(|| [scene.lines("late-").len(), scene.lines("rejected-").len()] == [150, 15]);
    assert!(get(page, "/metrics").contains("_records_late_total{job_name=\"aggregate\"} 150\n"));
    assert!(get(page, "/healthz?verbose").contains("1501 read, 150 late, 15 rejected"));

    let last = &status["checkpoints"]["last_committed"];
    let took = last["acknowledged_at"].as_i64().unwrap() - last["triggered_at"].as_i64().unwrap();
    let checkpoints =
        holdpoint::inspect::Checkpoints::open(scene.path("out/.checkpoints").to_str().unwrap());
    let id = holdpoint::CheckpointId::new(last["id"].as_u64().unwrap());
    assert_eq!(checkpoints.unwrap().inspect(Some(id)).unwrap().summary.duration_ms, took as u64);
}

#[test]
fn each_process_shows_the_input_of_all() {
    let (scene, addresses) = (Scene::new(), hosts(4));
    let addresses: Vec<_> = addresses.split(',').collect();
    let file = format!("k,v,t\n{}", rows(10..20));
    (0..40).for_each(|number| scene.write(&format!("in/{number}.csv"), &file));
    let _processes = [0, 1].map(|index| {
        let (peers, page) = (addresses[..2].join(","), addresses[2 + index]);
        let slow = "--on-bad-row skip --rate 100";
        scene.start(&format!("{JOB} {slow} --hosts {peers} --process {index} --status {page}"))
    });
    for page in &addresses[2..] {
        let status = status_when(page, |it| it["progress"].is_object());
        assert_eq!(status["progress"]["total"], 40 * file.len());
        let status = status_when(page, |it| it["watermarks"][0]["open_inputs"] == 40);
        let read = |steps| step(steps, "input")["records_out"].as_u64().unwrap();
        let shares = [0, 1].map(|index| read(&status["processes"][index]["steps"]));
        assert!(!shares.contains(&0) && shares[0] + shares[1] == read(&status["job_steps"]));
    }
}

#[test]
fn a_run_takes_the_port_of_the_one_that_it_replaces_and_of_no_other() {
    let (scene, page) = (scene(1), hosts(1));
    let job = format!("{JOB} {LIVE} --interval 20ms --status {page}");
    let old = scene.start(&job);
    let first = status_when(&page, |it| it["totals"]["read"] == 101);
    let other = scene.run(&job.replace("--output out", "--output elsewhere"));
    other.assert(1, &["cannot serve the status page"]);

    let mut new = scene.start(&job);
    new.wait_to_say("an earlier run of this job has that address");
    assert_eq!(old.wait().code, Some(1));
    status_when(&page, |it| it["phase"] == "running" && it["started_at"] != first["started_at"]);

    // A client that keeps asking learns how the job ended, though the process exits.
    status_when(&page, |it| it["phase"] == "running");
    let new = new.signal(Signal::SIGTERM);
    status_when(&page, |it| it["ending"] == "stopped");
    new.wait().assert_done();
}

/// Waits for the page to say `parts`, and looks at it in light, in dark and on a phone.
/// `HOLDPOINT_TEST_SCREENSHOTS` names a folder for pictures.
#[track_caller]
fn shows(browser: &mut Browser, name: &str, parts: &[&str]) -> String {
    let text = browser.wait_for(parts);
    assert!(
        !["NaN ", " undefined", " null", " false", "[object"].iter().any(|it| text.contains(it)),
        "{text}"
    );
    for (look, width, is_dark) in
        [("narrow", 360, false), ("dark", 1200, true), ("light", 1200, false)]
    {
        browser.look(width, is_dark);
        let seen = browser.evaluate(
            "[document.documentElement.scrollWidth, parseInt(getComputedStyle(document.body).color.slice(4)) > 128]",
        );
        assert_eq!(
            seen,
            json!([width, is_dark]),
            "{name} overflows, or has other colours, in {look}"
        );
        if let Some(folder) = std::env::var_os("HOLDPOINT_TEST_SCREENSHOTS") {
            browser.screenshot(&Path::new(&folder).join(format!("{name}-{look}.png"))).unwrap();
        }
    }
    text
}

#[test]
#[ignore = "needs Chromium; run cargo xtask services"]
fn one_open_page_shows_each_trouble_and_each_ending() {
    let (scene, addresses) = (scene(10), hosts(3));
    let (page, peers) = addresses.split_once(',').unwrap();
    let start = |options: &str| {
        let patient = "--interval 100ms --tolerated-failures 1000";
        scene.start_unprivileged(&format!("{JOB} {patient} {options}"))
    };
    let process = |index, options: &str| -> Running {
        let page = if index == 0 { format!("--status {page}") } else { String::new() };
        start(&format!("{options} --hosts {peers} --process {index} --peer-timeout 10m {page}"))
    };
    let mut leader = process(0, LIVE);
    leader.wait_to_say("status page");
    let browser = &mut Browser::open(&format!("http://{page}/")).unwrap();
    shows(
        browser,
        "waiting",
        &["Waiting for process 1", "/out · aggregate · process 0", "not here yet"],
    );
    let peer = process(1, LIVE);
    shows(browser, "running", &["Read in all 1,001 100 late", "10 rejected", "100% of the input"]);
    assert_eq!(
        browser.evaluate("['.box', '.edge'].map((it) => document.querySelectorAll(it).length)"),
        json!([5, 4])
    );

    let allow = |mode| {
        let metadata = scene.path("out/.checkpoints/metadata");
        fs::set_permissions(metadata, fs::Permissions::from_mode(mode)).unwrap();
    };
    allow(0o555);
    shows(browser, "refused", &["Checkpoints failing", "Permission denied"]);
    assert!(get(page, "/healthz").contains(" 503 "));
    allow(0o755);
    let silent = [
        "Event time stalled",
        "in/b.csv holds the rest back 2024-04-30 23:59:59",
        "Permission denied",
    ];
    assert!(!shows(browser, "silent", &silent).contains("Checkpoints failing"));
    assert!(
        get(page, "/healthz?verbose").contains("\r\n\r\nok\n") && scene.lines("part-").len() <= 1
    );
    scene.append("in/b.csv", "b,1,2024-05-01T00:19:30Z\n");
    shows(browser, "recovered", &["Running ·", "2024-05-01 00:19:29 UTC", "Permission denied"]);

    let peer = peer.signal(Signal::SIGSTOP);
    shows(browser, "overdue", &["Checkpoint overdue", "is still under way"]);
    assert!(get(page, "/healthz").ends_with("a checkpoint is overdue\n"));
    drop(peer);
    shows(browser, "lost", &["Waiting for process 1", "lost process 1"]);
    scene.append("in/a.csv", &rows(19..20));
    let peer = process(1, LIVE);
    shows(browser, "restarted", &["Running ·", "1 restart", "Read in all 1,102 110 late"]);
    leader.signal(Signal::SIGTERM).wait().assert_done();
    peer.wait().assert_done();
    shows(browser, "stopped", &["Stopped ·", "took a last checkpoint", "The process exited"]);

    let alone = start(&format!("--follow --status {page}"));
    shows(browser, "resumed", &["Running ·", "resumed from checkpoint", "Read in all 1,102"]);
    drop(alone);
    shows(browser, "killed", &["No answer ·", "The process was killed"]);

    let alone = start(&format!("--follow --status {page}"));
    browser.wait_for(&["Running ·"]);
    let successor = start("--follow");
    assert_eq!(alone.wait().code, Some(1));
    shows(browser, "replaced", &["Replaced ·", "A later run has taken over"]);
    drop(successor);

    let alone = start(&format!("--follow --status {page}"));
    browser.wait_for(&["Running ·"]);
    scene.append("in/a.csv", "bad,two,2024-05-01T00:20:00Z\n");
    assert_eq!(alone.wait().code, Some(1));
    shows(browser, "failed", &["Failed ·", "The job has failed.", "a.csv", "two"]);

    let leader = process(0, LIVE);
    browser.wait_for(&["Waiting for process 1"]);
    leader.signal(Signal::SIGTERM).wait().assert_done();
    shows(browser, "canceled", &["Canceled ·", "without a last checkpoint"]);

    let leader = process(0, "--on-bad-row skip");
    browser.wait_for(&["Waiting for process 1"]);
    process(1, "--on-bad-row skip").wait().assert_done();
    leader.wait().assert_done();
    shows(browser, "finished", &["Finished ·", "Read in all 1,103 110 late", "12 rejected"]);
    assert_eq!([scene.lines("late-").len(), scene.lines("rejected-").len()], [110, 12]);
}

#[test]
fn the_manuals_unit_gives_readable_output_and_is_not_restarted_for_a_bad_row() {
    let manual = include_str!("../../../../docs/operations.md").replace("\\\n", "");
    let setting = |name| manual.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let job = setting("ExecStart=/usr/local/bin/holdpoint ").replace("/srv/orders", "in.csv");
    let job = job.replace("/var/lib/totals", "out").replace("9400", "0") + " --emit updates";
    let scene = Scene::new();
    scene.write("in.csv", "customer,total\na,1\n");
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"umask 022 && exec "$0" "$@""#, crate::scene::PROGRAM]);
    let running = scene.start_as(command, &job);
    scene.wait_for_lines("part-", 1);
    scene.append("in.csv", "a,many\n");
    let code = running.wait().code.unwrap().to_string();
    assert!(setting("RestartPreventExitStatus=").split(' ').any(|it| it == code), "{code}");
    let part = scene.files("out").into_keys().find(|it| it.to_str().unwrap().contains("/part-"));
    assert_eq!(part.unwrap().metadata().unwrap().permissions().mode() & 0o044, 0o044);
}
