//! The examples of joins and windows, as real processes under `kill -9`, against batch models.

#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/carriers.rs"]
mod carriers;
#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/orders.rs"]
mod orders;
#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/rules.rs"]
mod rules;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::PATIENCE;

/// Set for the copy of a test that is the job.
const FOLDER: &str = "HOLDPOINT_TEST_EXAMPLE";
const HOUR: i64 = 3_600_000;

/// In that copy: its folder, and a number of workers that differs from the last start's.
fn this_job() -> Option<(PathBuf, usize)> {
    let folder = PathBuf::from(std::env::var_os(FOLDER)?);
    let starts = fs::read_dir(folder.join("checkpoints/epochs")).map_or(0, Iterator::count);
    Some((folder, 1 + starts % 3))
}

/// Runs `test` as the job, and kills it soon after each time that it publishes to `output`, until it
/// ends or has been killed twelve times.
fn run_with_kills(test: &str, folder: &Path, output: &str) {
    let mut job = Command::new(std::env::current_exe().unwrap());
    job.args([&format!("examples::{test}"), "--exact", "--nocapture"]).env(FOLDER, folder);
    let (output, mut kills) = (folder.join(output), 0);
    for round in 0..12 {
        let (before, started) = (parts(&output).len(), Instant::now());
        let mut process = job.stdout(Stdio::null()).spawn().unwrap();
        while parts(&output).len() == before && process.try_wait().unwrap().is_none() {
            assert!(started.elapsed() < PATIENCE, "the job publishes nothing");
            std::thread::park_timeout(Duration::from_millis(2));
        }
        // So that the kills fall in every phase of a checkpoint.
        std::thread::park_timeout(Duration::from_millis(round * 23 % 80));
        process.kill().unwrap();
        match process.wait().unwrap().code() {
            None => kills += 1,
            Some(code) => assert_eq!(code, 0, "the job failed"),
        }
    }
    assert!(job.status().unwrap().success() && kills > 0);
    assert_eq!(published(&folder.join("late")), [] as [Value; 0]);
}

fn parts(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap);
    let shown = files.filter(|file| !file.file_name().as_encoded_bytes().starts_with(b"."));
    shown.map(|file| file.path()).collect()
}

fn published(folder: &Path) -> Vec<Value> {
    let text: String = parts(folder).iter().map(|part| fs::read_to_string(part).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn assert_published(folder: &Path, mut expected: Vec<Value>) {
    let mut rows = published(folder);
    rows.sort_by_cached_key(Value::to_string);
    expected.sort_by_cached_key(Value::to_string);
    assert!(expected.len() > 100, "the model has something to say");
    assert_eq!(rows.iter().zip(&expected).find(|(row, expected)| row != expected), None);
    assert_eq!(rows.len(), expected.len());
}

fn csv(file: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

fn number(text: &str) -> i64 {
    text.parse().unwrap()
}

#[test]
fn orders_are_paid_or_unpaid_once() {
    if let Some((folder, workers)) = this_job() {
        return orders::run(&folder, workers).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    orders::write_input(folder).unwrap();
    run_with_kills("orders_are_paid_or_unpaid_once", folder, "unpaid");

    let payments = csv(&folder.join("payments.csv"));
    let payments: BTreeMap<_, _> = payments.iter().map(|row| (&row[0], number(&row[1]))).collect();
    let outcomes = csv(&folder.join("orders.csv")).into_iter().map(|order| {
        let in_time = |paid: &&i64| (0..=HOUR / 4).contains(&(**paid - number(&order[2])));
        let paid_at = payments.get(&order[0]).filter(in_time);
        json!({"order": number(&order[0]), "cents": number(&order[1]), "paid_at": paid_at})
    });
    let (unpaid, paid) = outcomes.partition(|outcome| outcome["paid_at"].is_null());
    assert_published(&folder.join("paid"), paid);
    assert_published(&folder.join("unpaid"), unpaid);
}

#[test]
fn each_payment_meets_the_rules_and_the_merchant_of_its_time() {
    if let Some((folder, workers)) = this_job() {
        return rules::run(&folder, workers).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    rules::write_input(folder).unwrap();
    run_with_kills("each_payment_meets_the_rules_and_the_merchant_of_its_time", folder, "alerts");

    let [payments, merchants, rules] =
        ["payments.csv", "merchants.csv", "rules.csv"].map(|name| csv(&folder.join(name)));
    let mut strikes = BTreeMap::<i64, u64>::new();
    let alerts = payments.iter().filter_map(|payment| {
        let (card, cents, time) = (number(&payment[0]), number(&payment[2]), number(&payment[3]));
        let as_of = |table: &[Vec<String>], key: &str| {
            Some(table.iter().rfind(|row| row[0] == key && number(&row[2]) <= time)?[1].clone())
        };
        let category = as_of(&merchants, &payment[1])?;
        (cents > as_of(&rules, &category)?.parse().ok()?).then(|| {
            let strike = strikes.entry(card).and_modify(|it| *it += 1).or_insert(1);
            json!({"card": card, "time": time, "category": category, "strike": strike})
        })
    });
    assert_published(&folder.join("alerts"), alerts.collect());
}

#[test]
fn each_hours_carriers_are_ranked_early_on_time_and_late() {
    let flights = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/samples/flights.csv");
    if let Some((folder, workers)) = this_job() {
        return carriers::run(&flights, &folder, workers).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    run_with_kills("each_hours_carriers_are_ranked_early_on_time_and_late", folder.path(), "top");

    type Counts = BTreeMap<String, u64>;
    let (mut hours, mut highest) = (BTreeMap::<i64, (Counts, Counts)>::new(), i64::MIN);
    for flight in csv(&flights) {
        let start = flight[18].parse::<jiff::Timestamp>().unwrap().as_millisecond();
        highest = highest.max(start);
        let (on_time, all) = hours.entry(start).or_default();
        *all.entry(flight[9].clone()).or_default() += 1;
        if start + HOUR > highest - HOUR {
            *on_time.entry(flight[9].clone()).or_default() += 1;
        }
    }
    let top = |counts: &Counts| {
        let mut ranked = Vec::from_iter(counts);
        ranked.sort_by_key(|&(carrier, count)| (Reverse(count), carrier));
        json!(ranked[..ranked.len().min(5)])
    };
    let rankings = published(&folder.path().join("top"));
    let total = |ranking: &&Value| -> u64 {
        ranking.as_array().unwrap().iter().map(|entry| entry[1].as_u64().unwrap()).sum()
    };
    for (start, (on_time, all)) in &hours {
        let fired = |firing: &'static str| {
            let fired =
                rankings.iter().filter(move |it| it["start"] == *start && it["firing"] == firing);
            fired.map(|it| &it["value"])
        };
        let expected = Vec::from_iter((!on_time.is_empty()).then(|| top(on_time)));
        assert_eq!(Vec::from_iter(fired("on_time").cloned()), expected, "at {start}");
        // Counts only grow, so the last ranking has the highest total.
        let highest = fired("late").map(|it| total(&it)).max();
        assert_eq!(highest, (on_time != all).then(|| total(&&top(all))), "at {start}");
        assert!(on_time == all || fired("late").any(|it| *it == top(all)), "at {start}");
    }
    let firings = BTreeSet::from_iter(rankings.iter().map(|it| it["firing"].as_str().unwrap()));
    assert_eq!(firings, BTreeSet::from(["early", "late", "on_time"]));
}
