//! The manual's alert rules.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::job::Served;

const RULES: &str = include_str!("../../../../docs/alerts.yml");
const RUNBOOKS: &str = include_str!("../../../../docs/runbooks.md");
const CASES: &str = include_str!("../alerts.yml");

#[test]
fn each_alert_has_a_runbook_and_a_test_and_reads_metrics_that_are_served() {
    let alerts = Vec::from_iter(RULES.lines().filter_map(|it| it.trim().strip_prefix("- alert: ")));
    let runbooks = Vec::from_iter(RUNBOOKS.lines().filter_map(|it| it.strip_prefix("## ")));
    assert_eq!(alerts, runbooks);
    for alert in alerts {
        assert!(RULES.contains(&format!("runbooks.md#{}\n", alert.to_lowercase())), "{alert}");
        assert!(CASES.contains(&format!("alertname=\"{alert}\"")), "{alert}");
    }
    let served = Served::start("totals").get("/metrics").body;
    let words = RULES.split(|it: char| !it.is_alphanumeric() && it != '_');
    for metric in words.filter(|word| word.starts_with("holdpoint_")) {
        assert!(served.contains(&format!("\n{metric}{{")), "{metric} is not in {served}");
    }
}

#[test]
#[ignore = "needs promtool; run cargo xtask services"]
fn promtool_accepts_the_rules_and_the_metrics_and_each_alert_fires() {
    let promtool = |arguments: &str, input: &str| {
        let mut command = Command::new("promtool");
        command.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut running = command.spawn().expect("promtool is on the PATH");
        running.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let ended = running.wait_with_output().unwrap();
        let said = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        assert!(ended.status.success(), "promtool {arguments}: {said}");
    };
    promtool("check rules ../../docs/alerts.yml", "");
    promtool("test rules tests/alerts.yml", "");
    promtool("check metrics", &Served::start("totals").get("/metrics").body);
}
