//! Imports the savepoints that Flink made of the jobs in `xtask/savepoints`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_flink::Savepoint;
use holdpoint_flink_import::{Feed, FixedWindows, Import, ImportError, Imported};
use holdpoint_inspect::{Checkpoints, StateQuery};
use holdpoint_storage::{MemoryStorage, Storage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../flink/tests/savepoints");
const DAY: Duration = Duration::from_secs(86_400);
const SECONDS: Duration = Duration::from_secs(1);

/// Of a trip, the part that JSON shows as Flink's job wrote it down.
#[derive(Serialize, Deserialize)]
struct Trip {
    traveller: Option<String>,
    miles: u64,
    fare: Option<f64>,
    status: Option<String>,
    seats: Option<Vec<i32>>,
    #[serde(skip_serializing, rename = "from")]
    _from: serde::de::IgnoredAny,
    #[serde(skip_serializing, rename = "tax")]
    _tax: serde::de::IgnoredAny,
}

fn without_unread(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_unread),
        Value::Object(fields) => {
            fields.retain(|name, _| name != "from" && name != "tax");
            fields.values_mut().for_each(without_unread);
        }
        _ => {}
    }
}

fn open(fixture: &str) -> Import {
    Import::open(format!("{FIXTURES}/{fixture}")).unwrap()
}

/// An import that leaves all operators but `kept` behind.
fn only(fixture: &str, kept: &[&str]) -> Import {
    let savepoint = Savepoint::open(format!("{FIXTURES}/{fixture}")).unwrap();
    let kept = Vec::from_iter(kept.iter().map(|uid| &savepoint.operator(uid).unwrap().id));
    let mut import = Import::new(savepoint.clone());
    let others = savepoint.operators().iter().filter(|operator| !kept.contains(&&operator.id));
    others.for_each(|operator| import.leave_rest(&operator.id).unwrap());
    import
}

/// The entries of the new savepoint. After an error, it checks that there is none.
fn saved(import: Import) -> Result<(Imported, Vec<Value>), ImportError> {
    let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
    let (imported, checkpoints) =
        (import.save_to(storage.clone()), Checkpoints::in_storage(storage));
    assert_eq!(checkpoints.list().is_ok(), imported.is_ok());
    let imported = imported?;
    let entries = checkpoints.state(&StateQuery::new()).unwrap();
    Ok((imported, entries.map(|entry| json!(entry.unwrap())).collect()))
}

#[track_caller]
fn assert_says<T>(outcome: Result<T, ImportError>, parts: &[&str]) {
    let said = outcome.err().expect("it is refused").to_string();
    assert!(parts.iter().all(|part| said.contains(part)), "{said}");
}

fn held(fixture: &str) -> Vec<Value> {
    let lines = std::fs::read_to_string(format!("{FIXTURES}/{fixture}/held.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn expiring(import: &mut Import) -> Result<(), ImportError> {
    import
        .keyed::<(String, i32)>("expiring", "expiring")?
        .value::<Trip>(Feed::new("trip").time_to_live(DAY))?
        .list::<String>(Feed::new("names").time_to_live(DAY))?
        .map::<String, i64>(Feed::new("miles").time_to_live(DAY))?
        .value::<i64>(Feed::new("sum").time_to_live(DAY))
        .map(drop)
}

/// When the entries with a time to live were first and last written.
fn written_between(held: &[Value]) -> (i64, i64) {
    let times = held.iter().filter_map(|line| line["written_between"].as_array()).flatten();
    let times = BTreeSet::from_iter(times.map(|time| time.as_i64().unwrap()));
    (*times.first().unwrap(), *times.last().unwrap())
}

#[test]
fn every_kind_of_state_arrives_as_the_job_held_it() -> Result<(), ImportError> {
    for fixture in ["heap-1.18", "heap-1.20", "rocksdb-1.20", "heap-2.3", "rocksdb-2.3"] {
        let (steps, held) = (["größen", "expiring", "unkeyed"], held(fixture));
        let (mut import, written) =
            (only(&format!("{fixture}/savepoint"), &steps), written_between(&held));
        import.set_time(Timestamp::from_millis(written.1));
        import
            .keyed::<i64>("größen", "größen")?
            .list::<Trip>("trips")?
            .map::<String, Option<String>>("by name")?
            .map::<i32, Vec<String>>("by number")?
            .value::<i64>("most")?
            .value::<(u64, u64)>("mean")?
            .timers()?;
        expiring(&mut import)?;
        import
            .operator("unkeyed", "unkeyed")?
            .items::<Trip>("split")?
            .items::<String>("union")?
            .broadcast::<String, Trip>("rules")?;

        let place = |line: &Value| {
            json!([line["step"], line["state"], line["kind"], line["key"], line["value"]])
                .to_string()
        };
        let mut expected = Vec::new();
        for mut line in
            held.into_iter().filter(|line| steps.iter().any(|step| line["step"] == *step))
        {
            without_unread(&mut line["value"]);
            if line["state"] == "_timer_state/event_user-timers" {
                line["state"] = json!("event-timers");
                line["value"] = line["value"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it.as_i64().unwrap() + 1)
                    .collect();
            } else if line["kind"] == "timers" {
                line["state"] = json!("processing-timers");
            }
            expected.push(place(&line));
        }
        let entries = saved(import)?.1;
        for entry in &entries {
            let written_at = entry["expires_at"].as_i64().map(|time| time - DAY.as_millis() as i64);
            let is_right = written_at.map(|time| (written.0..=written.1).contains(&time));
            assert_eq!(is_right, (entry["step"] == "expiring").then_some(true), "{entry}");
        }
        let mut found = Vec::from_iter(entries.iter().map(place));
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{fixture}");
    }
    Ok(())
}

#[test]
fn what_has_expired_is_left_out() -> Result<(), ImportError> {
    let (first, last) = written_between(&held("heap-2.3"));
    for (now, items) in [(first - 1, 36), (last, 0)] {
        let mut import = only("heap-2.3/savepoint", &["expiring"]);
        import.set_time(Timestamp::from_millis(now) + DAY);
        expiring(&mut import)?;
        let (imported, entries) = saved(import)?;
        assert_eq!(
            (imported.items, imported.expired, entries.len() as u64),
            (items, 36 - items, items / 6 * 4)
        );
    }
    let mut import = open("heap-2.3/savepoint");
    assert_says(
        import.keyed::<(String, i32)>("expiring", "e")?.value::<i64>("sum"),
        &["`sum`", "time_to_live"],
    );
    Ok(())
}

#[test]
fn windows_are_checked_and_converted() -> Result<(), ImportError> {
    let with = |windows| {
        let mut import = only("rocksdb-1.20/savepoint", &["windows"]);
        import.keyed::<String>("windows", "w")?.converted_windows(windows, |sum: u64| [sum])?;
        saved(import)
    };
    let entries = with(FixedWindows::tumbling(SECONDS))?.1;
    let values =
        BTreeMap::from_iter(entries.iter().map(|it| (it["state"].as_str().unwrap(), &it["value"])));
    assert_eq!(values["windows"], &json!([[-1000, [1]], [0, [5]], [1000, [9]]]));
    assert_eq!(values["event-timers"], &json!([0, 1000, 2000]));

    let tumbling = FixedWindows::tumbling(SECONDS);
    for wrong in [
        FixedWindows::tumbling(2 * SECONDS),
        FixedWindows::sliding(SECONDS, 2 * SECONDS),
        tumbling.offset(SECONDS / 2),
    ] {
        assert_says(with(wrong), &["operator windows", "key \"é\"", "is not one of"]);
    }
    assert_says(with(FixedWindows::tumbling(Duration::ZERO)), &["is not one of 0 ms"]);
    assert_says(with(tumbling.by_processing_time()), &["other kind of time"]);
    let mut import = open("heap-2.3/savepoint");
    assert_says(import.keyed::<bool>("counted", "c")?.windows::<u64>(tumbling), &["by count"]);
    assert_says(import.keyed::<String>("windows", "w")?.timers(), &["for each window"]);
    assert_says(
        open("refused-2.3/savepoint").keyed::<i32>("sessions", "s")?.windows::<u64>(tumbling),
        &["sessions"],
    );
    Ok(())
}

#[test]
fn nothing_is_left_behind_unless_it_is_named() -> Result<(), ImportError> {
    let with = |left: &[&str]| {
        let mut import = only("flights-1.20/savepoint", &["carriers"]);
        import.keyed::<String>("carriers", "c")?.value::<u64>("count")?;
        left.iter().try_for_each(|state| import.leave("carriers", state))?;
        saved(import)
    };
    let all = ["routes", "waiting", "_timer_state/event_user-timers"];
    assert!(with(&all)?.1.iter().all(|entry| entry["state"] == "count"));
    for forgotten in 0..all.len() {
        let mut left = all.to_vec();
        let (name, outcome) = (left.remove(forgotten), with(&left));
        assert!(matches!(&outcome, Err(ImportError::LeftBehind { parts, .. }) if parts.len() == 1));
        assert_says(outcome, &["Operator carriers has", name]);
    }
    assert_says(with(&["count"]), &["named twice"]);
    assert_says(with(&["rutes"]), &["no state `rutes`", "`routes`"]);
    assert_says(
        saved(open("flights-2.3/savepoint")),
        &["flights has the offsets", "`window-contents`", "`waiting`"],
    );
    Ok(())
}

#[test]
fn what_cannot_be_carried_over_is_refused_by_name() -> Result<(), ImportError> {
    let causes =
        ["`kryo field`", "Kryo", "custom serializer", "SQL", "pending commits", "flink stop"];
    assert_says(saved(open("refused-2.3/savepoint")), &causes);
    let mut import = only("refused-2.3/savepoint", &["mixed"]);
    assert_says(
        import.keyed::<u64>("mixed", "m")?.value::<u64>("kryo"),
        &["Kryo", "State Processor API"],
    );
    assert_says(
        import.keyed::<u64>("mixed", "m")?.list::<u64>("plain"),
        &["is value state, not list state"],
    );
    assert_says(import.kafka_source("mixed", "in"), &["not a KafkaSource"]);
    import
        .keyed::<u64>("mixed", "m")?
        .value::<u64>("plain")?
        .value::<u64>("plain, größer")?
        .items::<u64>("plain list")?;
    import.leave("mixed", "plain rules")?;
    assert_says(saved(import), &["`custom keys`", "`kryo list`"]);

    let mut import = only("refused-2.3/savepoint", &[]);
    import.keyed::<u64>("mixed", "m")?.value::<u64>("plain")?;
    assert_eq!(saved(import)?.0.items, 3);
    for snapshot in ["native", "incremental", "unaligned"] {
        assert_says(
            Import::open(format!("{FIXTURES}/refused-2.3/{snapshot}")).and_then(saved),
            &["canonical"],
        );
    }
    Ok(())
}

#[test]
fn an_entry_that_does_not_fit_is_named_and_keys_stay_apart() -> Result<(), ImportError> {
    let carriers = || only("flights-2.3/savepoint", &[]);
    let mut import = carriers();
    import.keyed::<String>("carriers", "c")?.value::<String>("count")?;
    assert_says(saved(import), &["operator carriers, state `count`, key \"", "expected a string"]);
    let mut import = carriers();
    import.keyed::<u64>("carriers", "c")?.timers()?;
    assert_says(saved(import), &["the key does not fit"]);
    let mut import = carriers();
    let small = Feed::try_converted("count", |count: u64| Ok(u8::try_from(count % 1000 + 250)?));
    import.keyed::<String>("carriers", "c")?.value(small)?;
    assert_says(saved(import), &["out of range"]);

    for state in ["count", "waiting", "routes"] {
        let mut import = carriers();
        let step = import.rekeyed("carriers", "c", |_: String| 7)?;
        match state {
            "count" => step.value::<u64>(state),
            "waiting" => step.list::<(i64, u32)>(state),
            _ => step.map::<String, u64>(state),
        }?;
        assert_says(saved(import), &[state, "the key 7 is set twice"]);
    }
    let mut import = carriers();
    let routes = Feed::converted("routes", |(_, count): (String, u64)| (0, count));
    import.keyed::<String>("carriers", "c")?.map(routes)?;
    assert_says(saved(import), &["the item 0 of the key"]);

    let inside = Path::new(FIXTURES).join("flights-2.3/savepoint/new");
    assert_says(carriers().save(&inside), &["never changes"]);
    assert!(!inside.exists());
    Ok(())
}

#[test]
fn kafka_s_offsets_become_positions() -> Result<(), ImportError> {
    let (mut import, folder) =
        (only("flights-1.20/savepoint", &["flights"]), tempfile::tempdir().unwrap());
    import.start_partition_at("flights", 1, 7);
    import.kafka_source("flights", "in")?;
    import.save(folder.path())?;
    let position = |partition, offset| json!({"topic": "flights", "partition": partition, "offset": offset, "end": null});
    let positions: Vec<Value> = holdpoint_edit::Editor::open(folder.path())?.positions("in")?;
    assert_eq!(positions, [position(0, 450), position(1, 7), position(2, 449)]);
    Ok(())
}
