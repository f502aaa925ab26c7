//! What reaches a terminal, a pipe or a browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use super::Site;
use crate::scene::Scene;

const ESCAPES: &str = "\u{1b}[2J\u{9b}2J\u{7}\u{7f}\u{202e}";

#[test]
fn users_text_never_acts_on_a_terminal() {
    let site = Site::in_folder(Scene::new());
    site.scene.write(&format!("in/{ESCAPES}.csv"), format!("k{ESCAPES}\n{ESCAPES}\n"));
    let place = format!("@/{ESCAPES}");
    let job =
        format!("-vvv aggregate --input in --key k{ESCAPES} --output out --checkpoints {place}");
    let mut all = site.run(&job).0.said;
    assert!(all.contains("DEBUG"), "{all}");
    assert_eq!(site.json(&format!("state {place}"))["key"], ESCAPES);
    site.scene.write(&format!("kept/{ESCAPES}/epochs/2"), "damaged");
    for command in ["list", "inspect", "verify", "gc", "state --step \u{1b}[2J"] {
        for json in ["", "--json"] {
            let (ended, printed) = site.run(&format!("{command} {place} {json}"));
            all.extend([ended.said, printed]);
        }
    }
    all += &site.print(&format!("state {place}"));
    assert!(all.contains(r"\u{1b}[2J") && all.contains(r"\u009b2J"), "{all}");
    assert!(all.chars().all(|c| c == '\n' || !c.is_control() && c != '\u{202e}'), "{all:?}");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let site = Site::in_folder(Scene::with_rows(7));
    site.print("aggregate --input in.csv --key k --output out --checkpoints @");
    let into_closed_pipe = |arguments: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = site.command(arguments).stdout(writer).output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    };
    for command in ["state @", "list @", "inspect @", "verify @", "gc @ --json", "completions zsh"]
    {
        assert_eq!(into_closed_pipe(command), (Some(0), String::new()), "{command}");
    }
    site.flip_a_byte("epochs/1");
    assert_eq!(into_closed_pipe("verify @").0, Some(1), "damage counts, read or not");
}

#[test]
fn each_command_has_examples_and_completions() {
    let site = Site::in_folder(Scene::new());
    let completions = site.print("completions bash");
    for command in ["aggregate", "list", "inspect", "verify", "state", "gc", "savepoint"] {
        let help = site.print(&format!("{command} --help"));
        assert!(help.contains(&format!("Examples:\n  holdpoint {command} ")), "{help}");
        assert!(completions.contains(command) && !help.contains('\u{1b}'));
    }
    assert_eq!(site.print("--version"), format!("holdpoint {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_job_serves_its_status() {
    let site = Site::in_folder(Scene::with_rows(7));
    let job = "aggregate --input in.csv --key k --output out --follow --interval 50ms";
    site.run(&format!("{job} --status nowhere")).0.assert(2, &["PORT or HOST:PORT"]);

    let mut child =
        site.command(&format!("{job} --status 0")).stderr(Stdio::piped()).spawn().unwrap();
    let metrics = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let said = BufReader::new(child.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let port = said.strip_prefix("status page: http://127.0.0.1:").expect(&said);
        site.scene.wait_for_lines("part-", 7);
        let address = format!("127.0.0.1:{}", port.trim_end_matches('/'));
        let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }));
    child.kill().unwrap();
    child.wait().unwrap();
    let series = "holdpoint_step_records_in_total{job_name=\"aggregate\",step=\"totals\"} 7\n";
    assert!(metrics.unwrap().contains(series));
}
