use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::{Command, Stdio};

use metrics_exporter_prometheus::PrometheusBuilder;

use crate::job::{QUOTED, SCRIPT, Served, wait_until};

/// The series of job `recorded`, without those that say how a histogram is cut up.
fn series(text: &str) -> BTreeMap<&str, f64> {
    let is_wanted = |line: &&str| line.contains("\"recorded\"") && !line.contains("step=\"a");
    let lines = text.lines().filter(is_wanted);
    let lines = lines.filter(|line| !line.contains("le=\"") && !line.contains("_sum{"));
    let pairs = lines.map(|line| line.rsplit_once(' ').unwrap());
    pairs.map(|(name, value)| (name, value.parse().unwrap())).collect()
}

#[test]
fn a_recorder_gets_the_series_that_are_served() {
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    let mut served = Served::start("recorded");
    let committed = r#"holdpoint_checkpoints_committed_total{job_name="recorded"}"#;
    wait_until(|| series(&recorder.render()).get(committed) == Some(&1.0));

    served.end();
    let (recorded, text) = (recorder.render(), served.get("/metrics").body);
    let (recorded, own) = (series(&recorded), series(&text));
    assert_eq!(Vec::from_iter(recorded.keys()), Vec::from_iter(own.keys()));
    for (name, value) in own.iter().filter(|(name, _)| !name.contains("_seconds{")) {
        assert_eq!(recorded[name], value.floor(), "{name}");
    }
    let records = served.job.status().steps[1].records_in as f64;
    let step =
        |name| own[&*format!(r#"holdpoint_step_{name}{{job_name="recorded",step="<script>"}}"#)];
    assert_eq!((step("records_in_total"), step("state_entries")), (records, 3.0));
    assert_eq!(own[r#"holdpoint_restarts_total{job_name="recorded"}"#], 1.0);
    assert_eq!(
        own[r#"holdpoint_checkpoint_phase_seconds_count{job_name="recorded",phase="sync"}"#],
        1.0
    );
}

const PARSE: &str = "
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
families = parse(sys.stdin.buffer.read().decode())
print(json.dumps([[f.type, s.name, s.labels, s.value] for f in families for s in f.samples]))
";

#[test]
#[ignore = "needs Debian's python3-prometheus-client; run cargo xtask services"]
fn prometheus_reads_the_names_back_as_text() {
    let text = Served::start(SCRIPT).get("/metrics").body;
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", PARSE]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let parsed = python.wait_with_output().unwrap();
    assert!(parsed.status.success(), "{text}");

    type Sample = (String, String, BTreeMap<String, String>, f64);
    let samples: Vec<Sample> = serde_json::from_slice(&parsed.stdout).unwrap();
    assert_eq!(samples.len(), text.lines().filter(|line| !line.starts_with('#')).count());
    assert!(
        samples
            .iter()
            .all(|(kind, _, labels, _)| kind != "unknown" && labels["job_name"] == SCRIPT)
    );
    let named = |name| samples.iter().filter(move |sample| sample.1 == name);
    let steps = named("holdpoint_step_records_in_total").map(|sample| &sample.2["step"]);
    assert_eq!(BTreeSet::from_iter(steps.map(String::as_str)), [QUOTED, SCRIPT].into());
    let buckets =
        Vec::from_iter(named("holdpoint_checkpoint_duration_seconds_bucket").map(|s| s.3));
    assert!(buckets.is_sorted() && buckets.last() == Some(&1.0), "{buckets:?}");
}
