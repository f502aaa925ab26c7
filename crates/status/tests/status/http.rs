use std::io::{Read, Write};
use std::net::TcpStream;

use holdpoint_status::{Error, StatusPage};
use holdpoint_storage::testing::{Fault, Operation};
use serde_json::{Value, json};

use crate::job::{CAUSE, SCRIPT, Served};

#[test]
fn it_serves_the_page_and_the_status() {
    let served = Served::start("totals");
    assert!(served.server.address().ip().is_loopback());
    let status: Value = serde_json::from_str(&served.get("/status.json?x=1").body).unwrap();
    assert_eq!((&status["steps"][1]["name"], &status["restarts"]), (&json!(SCRIPT), &json!(1)));
    assert!(status["incidents"][0]["cause"].as_str().unwrap().contains(CAUSE));

    let page = served.get("/");
    assert!(page.head.contains("default-src 'none'") && !page.head.contains("unsafe"));
    assert!(!page.body.contains("://"), "it loads nothing from elsewhere");
    let head = served.send("HEAD / HTTP/1.1\r\n\r\n");
    assert_eq!((head.head, head.body.as_str()), (page.head, ""));
    assert_eq!(served.send("GET /healthz HTTP/1.0\r\n\r\n").body, "ok\n");
}

/// A release may add keys. These are promised.
#[test]
fn the_status_keeps_the_keys_of_the_first_release() {
    let served = Served::start("totals");
    served.storage.inject_once(Operation::Put, "state/", Fault::Fail);
    served.job.checkpoint().unwrap_err();
    served.wait(|status| status.checkpoints.failed == 1);
    let status: Value = serde_json::from_str(&served.get("/status.json").body).unwrap();
    let checkpoints = &status["checkpoints"];
    let (good, bad) = (&checkpoints["last_committed"], &checkpoints["history"]);
    let bad = bad.as_array().unwrap().last().unwrap();
    for (object, keys) in [
        (
            &status,
            "job phase ending missing_processes started_at taken_at workers resumed_from notes \
             restarts incidents steps checkpoints cleaner_backlog_files cleaner_failures \
             mailbox_mails mailbox_callbacks",
        ),
        (&status["incidents"][0], "time cause"),
        (
            &status["steps"][0],
            "name kind records_in records_out late_records busy_ms backpressured_ms watermark \
             progress longest_pause_ms",
        ),
        (checkpoints, "triggered committed failed failed_in_a_row last_committed history"),
        (
            good,
            "id kind triggered_at status cause failed acknowledged_workers duration_ms commit_ms \
             new_bytes total_bytes steps",
        ),
        (
            &good["steps"][0],
            "step alignment_ms sync_phase_ms async_phase_ms slowest_worker entries new_bytes \
             total_bytes",
        ),
    ] {
        keys.split(' ').for_each(|key| assert!(object.get(key).is_some(), "{key} in {object}"));
    }
    assert_eq!([&status["phase"], &status["steps"][0]["kind"]], ["running", "source"]);
    assert_eq!(
        [&good["kind"], &good["status"], &bad["status"]],
        ["checkpoint", "committed", "aborted"]
    );
    assert_eq!([&good["failed"], &bad["failed"]], [false, true]);
    assert!(bad["cause"].as_str().unwrap().contains("declined"), "{bad}");
    assert!(good["duration_ms"].as_f64() >= good["commit_ms"].as_f64().or(Some(f64::MAX)));
}

#[test]
fn f20_a_failed_checkpoint_is_unhealthy_until_the_next_commit() {
    let served = Served::start("totals");
    assert_eq!(served.get("/healthz").code, 200);
    served.storage.inject_once(Operation::Put, "state/", Fault::Fail);
    served.job.checkpoint().unwrap_err();
    served.wait(|status| status.checkpoints.failed == 1);
    let reply = served.get("/healthz");
    assert_eq!((reply.code, reply.body.as_str()), (503, "the last checkpoint failed\n"));
    served.job.checkpoint().unwrap();
    served.wait(|status| status.checkpoints.committed == 2);
    assert_eq!(served.get("/healthz").code, 200);
}

#[test]
fn only_known_host_names_are_answered() {
    let served = Served::start("totals");
    let allowed = ["localhost", "LocalHost.:80", "127.0.0.1:1", "[::1]", "[::1]:80", "jobs.test:8"];
    let refused = ["other.test", "localhost.other.test", "127.0.0.1.other.test:80", "[other.test]"];
    for path in ["/", "/status.json", "/metrics"] {
        let code = |host| served.send(&format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n")).code;
        assert_eq!((allowed.map(code), refused.map(code)), ([200; 6], [403; 4]));
    }
}

#[test]
fn bad_requests_are_refused() {
    let served = Served::start("totals");
    assert_eq!(served.get("/../etc/passwd").code, 404);
    assert_eq!(served.send("POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}").code, 405);
    assert_eq!(served.send("\u{16}\u{3}\u{1}hello").code, 400);
    assert_eq!(served.get(&format!("/{}", "x".repeat(400_000))).code, 431);
    assert_eq!(served.send(&format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(200))).code, 431);
}

#[test]
fn stalled_clients_hold_up_neither_others_nor_the_job_nor_the_end() {
    let served = Served::start("totals");
    let stall = |_| {
        let mut stream = TcpStream::connect(served.server.address()).unwrap();
        stream.write_all(b"GET /metr").unwrap();
        stream
    };
    let mut stalled: Vec<_> = (0..100).map(stall).collect();
    assert_eq!(served.get("/healthz").code, 200);
    served.job.checkpoint().unwrap();

    let is_open = |mut stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        stream.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    stalled.retain(is_open);
    assert!(stalled.len() <= 64, "{} are open", stalled.len());
    drop(served);
    assert!(!stalled.iter().any(is_open));
}

#[test]
fn a_bad_or_taken_address_is_named() {
    let served = Served::start("totals");
    let error = |address: &str| StatusPage::at(address).serve(served.job.clone()).unwrap_err();
    for address in ["", "localhost", "70000", "http://localhost:80"] {
        assert!(matches!(error(address), Error::Address { .. }), "{address}");
    }
    let taken = served.server.address().to_string();
    assert!(
        error(&taken).to_string().starts_with(&format!("cannot serve the status page at {taken}"))
    );
}
