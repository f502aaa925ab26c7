use std::collections::BTreeMap;

use futures::executor::block_on;
use serde_json::{Value, json};

use super::Site;
use crate::scene::{FLIGHTS, Scene};

/// The count and the sum of `dep_delay` for each carrier, worked out without holdpoint.
fn expected(flights: &str) -> BTreeMap<String, Value> {
    let mut totals = BTreeMap::<_, (u64, i64)>::new();
    for row in flights.lines().skip(1).map(|row| Vec::from_iter(row.split(','))) {
        let (count, sum) = totals.entry(row[9].to_owned()).or_default();
        (*count, *sum) = (*count + 1, *sum + row[5].parse().unwrap_or(0));
    }
    totals
        .into_iter()
        .map(|(key, (count, sum))| (key, json!({"count": count, "sum": sum})))
        .collect()
}

fn a_finished_job(site: Site) {
    let flights = std::fs::read_to_string(FLIGHTS).unwrap();
    site.scene.write("flights.csv", &flights);
    site.print(
        "aggregate --input flights.csv --key carrier --sum dep_delay --output out --workers 2 \
         --checkpoints @/job",
    );
    site.print("savepoint @/job @/saved");
    let stored = site.paths("");

    let expected = expected(&flights);
    for place in ["job", "saved"] {
        let entries = site.json_lines(&format!("state @/{place}"));
        let pair =
            |entry: &Value| (entry["key"].as_str().unwrap().to_owned(), entry["value"].clone());
        assert_eq!(entries.len(), expected.len());
        assert_eq!(BTreeMap::from_iter(entries.iter().map(pair)), expected);

        for path in site.paths(place) {
            site.flip_a_byte(&path);
            let (ended, printed) = site.run(&format!("verify @/{place}"));
            ended.assert(1, &["1 file missing or damaged"]);
            assert!(printed.contains(&format!("{path} is damaged")), "{path}: {printed}");
            site.flip_a_byte(&path);
        }
        assert_eq!(site.json(&format!("verify @/{place}"))["problems"], json!([]));
    }
    assert_eq!(site.json("state @/job --step totals --key UA")["value"], expected["UA"]);

    let listed = site.json("list @/job");
    let newest = listed.as_array().unwrap().last().unwrap();
    assert_eq!((&newest["finished"], &newest["workers"]), (&json!(true), &json!(2)));
    assert!(site.print("list @/saved").ends_with("savepoint, finished\n"));
    assert_eq!(site.json("inspect @/job")["total_bytes"], newest["total_bytes"]);
    let shown = site.print("inspect @/job");
    assert!(
        ["positions", "flights.csv", "shared"].iter().all(|part| shown.contains(part)),
        "{shown}"
    );

    site.print("gc @/job --delete");
    block_on(site.storage.put("job/state/1-1-7-7", "left".into())).unwrap();
    assert_eq!(
        site.json("gc @/job")["orphans"],
        json!([{"path": "state/1-1-7-7", "size_bytes": 4}])
    );
    assert!(site.print("gc @/job --delete").ends_with("deleted 1 orphan, 4 B\n"));
    assert_eq!(site.paths(""), stored, "no command leaves a trace");
}

#[test]
fn a_finished_job_in_a_folder() {
    a_finished_job(Site::in_folder(Scene::new()));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_finished_job_on_s3() {
    a_finished_job(Site::on_s3(Scene::new()));
}

#[test]
fn mistakes_are_named() {
    let site = Site::in_folder(Scene::with_rows(7));
    site.print("aggregate --input in.csv --key k --output out");
    for command in ["list", "inspect", "verify", "state", "gc"] {
        site.run(&format!("{command} out")).0.assert(1, &["try out/.checkpoints"]);
        site.run(&format!("{command} typo")).0.assert(1, &["typo holds no savepoint"]);
        site.run(command).0.assert(2, &["CHECKPOINTS"]);
    }
    assert!(!site.scene.path("typo").exists());
    site.run("savepoint out/.checkpoints out").0.assert(1, &["not empty"]);
    site.run("state out/.checkpoints --step total").0.assert(1, &["no step `total`", "totals"]);
    site.run("inspect out/.checkpoints --checkpoint 99").0.assert(1, &["99 is not retained"]);
}
