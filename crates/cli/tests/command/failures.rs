//! Each failure is one clear line, and loses nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::resuming::{JOB, ROWS, stopped};
use crate::scene::{PROGRAM, Scene, updates};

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
    for (folder, mode) in [("out", 0o555), ("state", 0o777), (".", 0o755)] {
        fs::create_dir_all(scene.path(folder)).unwrap();
        fs::set_permissions(scene.path(folder), Permissions::from_mode(mode)).unwrap();
    }
    // Permissions do not stop root, so root runs a copy that anyone can reach, as nobody.
    let is_root = fs::metadata(scene.path("out")).unwrap().uid() == 0;
    if is_root {
        assert!(Command::new("cp").arg(PROGRAM).arg(scene.path(".")).status().unwrap().success());
    }
    let run = |arguments: &str| {
        let mut command =
            Command::new(if is_root { scene.path("holdpoint") } else { PROGRAM.into() });
        if is_root {
            command.uid(65534).gid(65534);
        }
        scene.start_as(command, arguments).wait()
    };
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
fn both_processes_say_so_when_their_secrets_differ() {
    let scene = Scene::with_rows(10);
    let mut free = std::iter::repeat_with(|| ("127.0.0.1", fastrand::u16(10_000..32_000)))
        .filter_map(|address| std::net::TcpListener::bind(address).ok());
    let hosts =
        [free.next(), free.next()].map(|held| held.unwrap().local_addr().unwrap().to_string());
    let start = |index: usize, secret| {
        let mut command = std::process::Command::new(crate::scene::PROGRAM);
        command.env("HOLDPOINT_SECRET", secret);
        let job = "aggregate --input in.csv --key k --output out";
        scene.start_as(command, &format!("{job} --hosts {} --process {index}", hosts.join(",")))
    };
    let first = start(0, "mistyped");
    start(1, "sesame").wait().assert(1, &["it has another secret"]);
    let said = first.signal(nix::sys::signal::SIGTERM).wait().said;
    assert!(said.contains("it has another secret") && !said.contains("mistyped"), "{said}");
}
