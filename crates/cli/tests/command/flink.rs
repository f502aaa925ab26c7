//! `holdpoint flink`, on savepoints that Flink made.

use std::fs;
use std::process::Command;

use futures::executor::block_on;
use serde_json::{Value, json};

use crate::scene::{Ended, PROGRAM, Scene};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../flink/tests/savepoints");
const UIDS: [&str; 6] = ["types", "größen", "expiring", "unkeyed", "windows", "counted"];

type Variables<'a> = &'a [(&'static str, String)];

fn run_with(variables: Variables<'_>, arguments: &[&str]) -> (Ended, String) {
    let mut command = Command::new(PROGRAM);
    let output = command
        .arg("flink")
        .args(arguments)
        .envs(variables.to_vec())
        .current_dir(FIXTURES)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (Ended { code: output.status.code(), said: text(output.stderr) }, text(output.stdout))
}

fn run(arguments: &str) -> (Ended, String) {
    run_with(&[], &Vec::from_iter(arguments.split_whitespace()))
}

fn parsed(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn assert_prints_what_was_held(fixture: &str, location: &str, variables: Variables<'_>) {
    let mut printed = Vec::new();
    for uid in UIDS {
        let (ended, lines) = run_with(variables, &["state", location, "--step", uid]);
        ended.assert_done();
        printed.extend(parsed(&lines));
    }
    let held = parsed(&fs::read_to_string(format!("{FIXTURES}/{fixture}/held.jsonl")).unwrap());
    assert!(held.len() > 150);
    for mut line in held {
        let between = line.as_object_mut().unwrap().remove("written_between");
        let at = printed.iter().position(|it| {
            let mut it = it.clone();
            it.as_object_mut().unwrap().remove("last_access");
            it == line
        });
        let similar = || {
            Vec::from_iter(
                printed
                    .iter()
                    .filter(|it| it["state"] == line["state"] && it["key"] == line["key"]),
            )
        };
        let at =
            at.unwrap_or_else(|| panic!("{fixture} held {line}, and printed {}", json!(similar())));
        let last_access = printed.swap_remove(at)["last_access"].take();
        let Some(between) = between else {
            assert_eq!(last_access, Value::Null);
            continue;
        };
        let times = last_access.as_array().cloned().unwrap_or_else(|| vec![last_access]);
        assert_eq!(times.len(), if line["kind"] == "value" { 1 } else { 2 });
        assert!(
            times
                .iter()
                .all(|time| (between[0].as_i64()..=between[1].as_i64()).contains(&time.as_i64())),
            "{line}"
        );
    }
    assert_eq!(printed, [Value::Null; 0], "{fixture} did not hold these");
}

#[test]
fn flink_state_agrees_with_what_each_job_held() {
    let names =
        fs::read_dir(FIXTURES).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let names = Vec::from_iter(
        names.filter(|name| name.starts_with("heap-") || name.starts_with("rocksdb-")),
    );
    assert!(names.len() >= 5);
    for fixture in names {
        assert_prints_what_was_held(&fixture, &format!("{fixture}/savepoint"), &[]);
    }
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn flink_state_reads_a_savepoint_on_s3() {
    let (_, url, storage) = crate::buckets::on_s3();
    for file in
        fs::read_dir(format!("{FIXTURES}/rocksdb-1.20/savepoint")).unwrap().map(Result::unwrap)
    {
        block_on(
            storage.put(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap().into()),
        )
        .unwrap();
    }
    let variables = xtask_services::S3::shared().unwrap().aws_variables();
    assert_prints_what_was_held("rocksdb-1.20", &url.replace("s3://", "s3a://"), &variables);
}

#[test]
fn flink_state_selects_by_state_and_key_and_spells_out_kafkas_offsets() {
    let (_, lines) = run("state flights-1.20/savepoint --step carriers --state count --key HA");
    assert_eq!(
        lines,
        "{\"step\":\"carriers\",\"state\":\"count\",\"kind\":\"value\",\"key\":\"HA\",\"value\":2}\n"
    );
    let (_, lines) = run("state heap-2.3/savepoint --state most --key -1");
    assert_eq!(
        parsed(&lines),
        [json!({"step": "größen", "state": "most", "kind": "value", "key": -1, "value": 0})]
    );
    let (_, lines) = run("state flights-2.3/savepoint --step flights");
    assert_eq!(
        parsed(&lines)[2]["value"],
        json!({"topic": "flights", "partition": 2, "next": 449, "stop": null})
    );

    run("state flights-2.3/savepoint --state counts").0.assert(1, &["no state `counts`"]);
    run("state flights-2.3/savepoint --step carrier")
        .0
        .assert(1, &["no operator has the uid `carrier`", "carriers"]);
    run("state flights-2.3").0.assert(1, &["flights-2.3/_metadata does not exist"]);
    run("state hdfs://savepoint").0.assert(2, &["hdfs://"]);
}

#[test]
fn flink_state_prints_what_it_can_and_names_the_rest() {
    let (ended, lines) = run("state refused-2.3/savepoint");
    ended.assert(
        1,
        &[
            "operator mixed: the values of state `kryo` are written by Kryo",
            "Refused$PackedSnapshot",
            "SQL operator",
        ],
    );
    assert!(lines.contains(r#""state":"plain","kind":"value","key":2,"value":20"#), "{lines}");
    run("state refused-2.3/savepoint --state plain").0.assert_done();
    run("state refused-2.3/heap").0.assert(1, &["operator sums", "flink stop --type canonical"]);
    run("state refused-2.3/incremental").0.assert(1, &["flink stop --type canonical"]);
}

#[test]
fn flink_inspect_shows_operators_refusals_and_missing_files() {
    let (ended, shown) = run("inspect refused-2.3/savepoint");
    ended.assert_done();
    for part in [
        "after which the job went on",
        "reducing, by window",
        "Cannot be carried over:",
        "pending commits",
    ] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }

    let scene = Scene::new();
    let mut files = scene.files(format!("{FIXTURES}/rocksdb-1.20/savepoint"));
    files.retain(|path, bytes| {
        let is_lost = bytes.windows(9).any(|it| it == b"by number") && !path.ends_with("_metadata");
        if !is_lost {
            scene.write(path.file_name().unwrap().to_str().unwrap(), bytes);
        }
        is_lost
    });
    let lost = Vec::from_iter(files.keys().map(|path| path.file_name().unwrap().to_str().unwrap()));
    let (folder, before) = (scene.path(""), scene.files(""));
    let (ended, shown) =
        run_with(&[], &["inspect", folder.to_str().unwrap(), "--step", "types", "--json"]);
    ended.assert(1, &lost);
    let shown = &parsed(&shown)[0];
    assert_eq!(
        shown["files"].as_array().unwrap().iter().filter(|it| it["status"] == "missing").count(),
        2
    );
    assert_eq!(
        (&shown["operators"][0]["uid"], &shown["operators"][0]["max_parallelism"]),
        (&json!("types"), &json!(300))
    );
    run_with(&[], &["state", folder.to_str().unwrap()]).0.assert(1, &["does not exist"]);
    assert_eq!(scene.files(""), before);
}
