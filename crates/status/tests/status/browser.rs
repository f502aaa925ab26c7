//! The command's tests take the page through a job's whole life.

use holdpoint_storage::testing::{Fault, Operation};
use xtask_services::Browser;

use crate::job::{SCRIPT, Served};

#[test]
#[ignore = "needs Chromium; run cargo xtask services"]
fn the_page_shows_the_job_and_keeps_its_words_as_text() {
    let served = Served::start(SCRIPT);
    served.storage.inject_once(Operation::Put, "state/", Fault::Fail);
    served.job.checkpoint().unwrap_err();
    served.wait(|status| status.checkpoints.failed == 1);

    let mut browser = Browser::open(&format!("http://{}/", served.server.address())).unwrap();
    browser.wait_for(&["Checkpoints failing"]);
    let body = browser.evaluate("document.body.innerHTML");
    let (shown, script) = body.as_str().unwrap().split_once("<script>\"use strict\"").unwrap();
    assert!(!script.is_empty() && !shown.contains("<img"), "{shown}");
    for part in [
        r#"<h1 id="job">&lt;script&gt;</h1>"#,
        r#"<td><b>&lt;script&gt;</b> <span class="tag ">keyed</span>"#,
        "<title>&lt;script&gt;</title>",
        "&lt;img src=x onerror=alert(1)&gt;",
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
