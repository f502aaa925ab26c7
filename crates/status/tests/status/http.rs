use std::io::{Read, Write};
use std::net::TcpStream;

use holdpoint_runtime::Status;
use holdpoint_status::{Error, StatusPage};
use holdpoint_storage::testing::{Fault, Operation};

use crate::job::{CAUSE, SCRIPT, Served};

#[test]
fn it_serves_the_page_and_the_status() {
    let served = Served::start("totals");
    assert!(served.server.address().ip().is_loopback());
    let status: Status = serde_json::from_str(&served.get("/status.json?x=1").body).unwrap();
    assert_eq!((status.steps[1].name.as_str(), status.restarts), (SCRIPT, 1));
    assert!(status.incidents[0].cause.contains(CAUSE));

    let page = served.get("/");
    assert!(page.head.contains("default-src 'none'") && !page.head.contains("unsafe"));
    assert!(!page.body.contains("://"), "it loads nothing from elsewhere");
    let head = served.send("HEAD / HTTP/1.0\r\n\r\n");
    assert_eq!((head.head, head.body.as_str()), (page.head, ""));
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
    assert_eq!(served.get(&format!("/{}", "x".repeat(40_000))).code, 431);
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
