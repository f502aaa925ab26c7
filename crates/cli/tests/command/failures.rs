//! Each failure is one clear line, and loses nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::resuming::{JOB, ROWS, stopped};
use crate::scene::{PROGRAM, Scene, rows, updates};

#[test]
fn a_wrong_input_is_one_line_and_the_mended_command_runs() {
    let scene = Scene::with_rows(7);
    for (wrong, parts) in [
        (JOB.replace("in.csv", "gone.csv"), ["gone.csv", "No such file"]),
        (JOB.replace("in.csv", "-"), ["standard input", "replayed"]),
        (JOB.replace("in.csv", "/dev/null"), ["/dev/null", "replayed"]),
        (JOB.replace("--key k", "--key kay"), ["no field \"kay\"", "the fields are: k, v"]),
        (format!("{JOB} --format jsonl"), ["line 1", "not a JSON object"]),
    ] {
        let ended = scene.run(&wrong);
        ended.assert(1, &parts);
        assert_eq!(ended.said.lines().count(), 1, "{}", ended.said);
    }
    scene.run(JOB).assert_done();
    assert_eq!(scene.lines("part-"), updates(7));
}

#[test]
fn a_bad_number_names_its_place_and_can_be_skipped_afterwards() {
    let scene = Scene::with_rows(300);
    scene.append("in.csv", "0,\u{1b}[1m\n");
    let ended = scene.run(&format!("{JOB} --rate 2000 --interval 10ms --restarts 5"));
    ended.assert(
        1,
        &[r#"in.csv, line 302, field "v": "\u{1b}[1m" is not a number"#, "--on-bad-row"],
    );
    scene.run(&format!("{JOB} --on-bad-row skip")).assert_done();
    assert_eq!((scene.lines("part-"), scene.lines("rejected-").len()), (updates(300), 1));
}

#[test]
fn an_ambiguous_value_names_the_option_that_settles_it() {
    let scene = Scene::new();
    scene.write("in.csv", "k;v;t\na;1.234;01/02/2024\n");
    let job = "aggregate --input in.csv --key k --sum v --time t --window 1d --output out";
    scene.run(job).assert(1, &["line 2", "1.234", "--decimal"]);
    scene.run(&format!("{job} --decimal comma")).assert(1, &["01/02/2024", "--time-format"]);
    scene.run(&format!("{job} --decimal comma --time-format dmy")).assert_done();
    let expected = r#"{"key":"a","window_start":"2024-02-01T00:00:00Z","count":1,"sum":1234}"#;
    assert_eq!(scene.lines("part-"), [expected]);
}

#[test]
fn output_that_does_not_fit_loses_nothing() {
    let scene = stopped(Signal::SIGTERM);
    let before = scene.lines("part-");
    // The system cuts the write short and then refuses it, as it does on a full disk.
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -f 16 && exec "$0" "$@""#, PROGRAM]);
    let ended = scene.start_as(limited, &format!("{JOB} --interval 1h")).wait();
    ended.assert(1, &["cannot write", "out/.part-", "File too large"]);
    assert_eq!(scene.lines("part-"), before);
    scene.run(JOB).assert_done();
    assert_eq!((scene.lines("part-"), scene.lines(".part-").len()), (updates(ROWS), 0));
}

#[test]
fn a_read_only_output_folder_is_named() {
    let scene = Scene::with_rows(7);
    for (folder, mode) in [("out", 0o555), ("state", 0o777)] {
        fs::create_dir_all(scene.path(folder)).unwrap();
        fs::set_permissions(scene.path(folder), Permissions::from_mode(mode)).unwrap();
    }
    let run = |arguments: &str| scene.start_unprivileged(arguments).wait();
    run(JOB).assert(1, &["out/.checkpoints", "Permission denied"]);
    let job = format!("{JOB} --checkpoints state");
    run(&job).assert(1, &["cannot write to the output folder", "Permission denied"]);
    fs::set_permissions(scene.path("out"), Permissions::from_mode(0o777)).unwrap();
    run(&job).assert_done();
    assert_eq!(scene.lines("part-"), updates(7));
}

#[test]
fn f4_a_flipped_byte_in_the_newest_checkpoint_is_named() {
    let scene = Scene::with_rows(ROWS);
    let job = format!("{JOB} --retain 1");
    let running = scene.start(&format!("{job} {}", crate::resuming::SLOWLY));
    scene.wait_for_lines("part-", 20);
    running.signal(Signal::SIGTERM).wait().assert_done();
    let (published, whole) = (scene.lines("part-"), scene.files("out/.checkpoints"));
    let needed = || whole.iter().filter(|(path, _)| !path.parent().unwrap().ends_with("epochs"));
    assert!(needed().count() > 1, "a manifest and some state");
    let put_back = || {
        fs::remove_dir_all(scene.path("out/.checkpoints")).unwrap();
        whole.iter().for_each(|(path, bytes)| scene.write(path.to_str().unwrap(), bytes));
    };
    for (path, bytes) in needed() {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        fs::write(path, flipped).unwrap();
        scene.run(&job).assert(1, &[path.file_name().unwrap().to_str().unwrap(), "damaged"]);
        assert_eq!(scene.lines("part-"), published);
        put_back();
    }
    scene.run(&job).assert_done();
    assert_eq!(scene.lines("part-"), updates(ROWS));
}

#[test]
fn a_paused_job_that_was_replaced_says_so_and_spoils_nothing() {
    let scene = Scene::with_rows(ROWS);
    let first = scene.start(&format!("{JOB} {}", crate::resuming::SLOWLY));
    scene.wait_for_lines("part-", 20);
    let first = first.signal(Signal::SIGSTOP);
    scene.run(JOB).assert_done();
    first.signal(Signal::SIGCONT).wait().assert(1, &["replaced"]);
    assert_eq!(scene.lines("part-"), updates(ROWS));
}

#[test]
fn a_location_that_turns_read_only_is_waited_for_within_the_restarts() {
    let scene = Scene::with_rows(7);
    let set_mode = |mode| {
        for folder in ["epochs", "manifests", "metadata"] {
            let folder = scene.path("out/.checkpoints").join(folder);
            fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
        }
    };
    let options = "--follow --interval 10ms --restarts 100000 --restart-delay 10ms";
    let mut running = scene.start_unprivileged(&format!("{JOB} {options}"));
    scene.wait_for_lines("part-", 7);
    set_mode(0o555);
    scene.append("in.csv", &rows(7));
    // The first restart has failed too, as it tried to claim an epoch.
    running.wait_to_say("epochs/2");
    set_mode(0o755);
    scene.wait_for_lines("part-", 14);
    running.signal(Signal::SIGTERM).wait().assert(0, &["Permission denied"]);
    assert_eq!(scene.lines("part-"), updates(14));
}
