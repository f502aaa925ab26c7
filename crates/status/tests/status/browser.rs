use std::os::unix::fs::MetadataExt;
use std::process::Command;

use holdpoint_storage::testing::{Fault, Operation};

use crate::job::{SCRIPT, Served};

/// The document after some polls, and what the browser logged.
fn open(url: &str) -> (String, String) {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new(std::env::var("CHROMIUM").unwrap_or("chromium".to_owned()));
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    chromium.arg(format!("--user-data-dir={}", profile.path().display()));
    // Chromium does not start as root with its sandbox on.
    if profile.path().metadata().unwrap().uid() == 0 {
        chromium.arg("--no-sandbox");
    }
    chromium.args(["--enable-logging=stderr", "--virtual-time-budget=2500", "--dump-dom", url]);
    let output = chromium.output().expect("chromium is on the PATH, or named by CHROMIUM");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

#[test]
#[ignore = "needs Chromium; run cargo xtask services"]
fn the_page_shows_the_job_and_keeps_its_words_as_text() {
    let served = Served::start(SCRIPT);
    served.storage.inject_once(Operation::Put, "state/", Fault::Fail);
    served.job.checkpoint().unwrap_err();
    served.wait(|status| status.checkpoints.failed == 1);

    let (document, log) = open(&format!("http://{}/", served.server.address()));
    assert!(!log.contains(":CONSOLE"), "the script failed, or the policy refused something: {log}");
    let body = document.split_once("<body").expect(&log).1;
    let (shown, script) = body.split_once("<script>").unwrap();
    assert!(script.starts_with("\"use strict\"") && !shown.contains("<img"), "{shown}");
    for part in [
        r#"<h1 id="job">&lt;script&gt;</h1>"#,
        r#"<td><b>&lt;script&gt;</b><span class="tag">keyed</span>"#,
        "&lt;img src=x onerror=alert(1)&gt;",
        ">Checkpoints failing<",
        "step `&lt;script&gt;` on worker 0 declined",
        "Slowest step: <b>",
        "3 entries",
        r#"<div class="commit" style="height"#,
        r#"<div class="failed" style="height"#,
    ] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    assert!(!shown.contains("NaN") && !shown.contains("undefined"), "{shown}");
}
