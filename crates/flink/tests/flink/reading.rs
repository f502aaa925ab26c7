use std::collections::BTreeMap;

use holdpoint_flink::{Entry, KafkaStart, Namespace, SnapshotKind, StateKind};
use serde::Deserialize;

use crate::{VERSIONS, entries, open};

#[test]
fn operators_are_found_by_uid_and_their_states_described() {
    for (name, key_groups) in [("heap-1.18", 128), ("rocksdb-1.20", 300), ("heap-2.3", 300)] {
        let savepoint = open(&format!("{name}/savepoint/_metadata"));
        assert_eq!(savepoint.summary().kind, SnapshotKind::Stop);
        let kinds = savepoint.operator("größen").unwrap();
        assert_eq!(
            (kinds.parallelism, kinds.max_parallelism, kinds.key_type.as_deref()),
            (2, key_groups, Some("Long"))
        );
        assert_eq!(kinds.name.as_deref(), name.ends_with("2.3").then_some("Every kind"));
        assert_eq!(savepoint.operator(&kinds.id).unwrap(), kinds);
        let states = Vec::from_iter(kinds.states.iter().map(|it| (&*it.name, it.kind)));
        assert_eq!(
            states,
            [
                ("_timer_state/event_user-timers", StateKind::EventTimers),
                ("_timer_state/processing_user-timers", StateKind::ProcessingTimers),
                ("by name", StateKind::Map),
                ("by number", StateKind::Map),
                ("mean", StateKind::Aggregating),
                ("most", StateKind::Reducing),
                ("trips", StateKind::List),
            ]
        );
        assert_eq!(savepoint.count(kinds).unwrap(), [12, 6, 21, 6, 6, 6, 6]);
        assert_eq!(kinds.states[3].value_type, "Integer -> List<String>");

        let state = |uid, name| savepoint.operator(uid).unwrap().state(name).unwrap();
        assert!(
            state("expiring", "miles").has_time_to_live
                && state("windows", "window-contents").is_windowed
        );
        assert_eq!(state("unkeyed", "union").kind, StateKind::OperatorUnion);
        assert_eq!(
            savepoint.count(savepoint.operator("unkeyed").unwrap()).unwrap(),
            [0, 0, 6, 6, 6]
        );
        assert_eq!(entries(&savepoint, "counted", "count")[0].namespace, Namespace::GlobalWindow);

        assert!(savepoint.operator("grössen").unwrap_err().to_string().contains(kinds.label()));
        assert!(
            savepoint
                .entries(kinds, &["trip"])
                .unwrap_err()
                .to_string()
                .contains("`most`, `trips`")
        );
    }
}

#[test]
fn open_windows_fill_a_users_type_and_agree_with_what_flink_emitted_later() {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Totals {
        flights: u32,
        miles: u64,
        worst_delay: Option<i16>,
    }
    for version in VERSIONS {
        let savepoint = open(&format!("flights-{version}/savepoint"));
        let output = |name| {
            std::fs::read_to_string(crate::fixture(&format!("flights-{version}/{name}.jsonl")))
                .unwrap()
        };
        let closed = output("before")
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
            .collect::<Vec<_>>();
        let mut flights: u64 = closed
            .iter()
            .filter(|it| it["step"] == "hourly")
            .map(|it| it["flights"].as_u64().unwrap())
            .sum();
        let (whole, mut complete) = (output("whole"), 0);
        for entry in entries(&savepoint, "hourly", "window-contents") {
            let (Namespace::Window { start, end }, Some(key)) = (entry.namespace, entry.key) else {
                panic!("no window")
            };
            assert_eq!(end - start, 3_600_000);
            let Totals { flights: count, miles, worst_delay } = entry.value.to().unwrap();
            let worst = serde_json::json!(worst_delay);
            flights += u64::from(count);
            complete += usize::from(whole.contains(&format!(
                r#"{key},"start":{start},"flights":{count},"miles":{miles},"worst_delay":{worst}}}"#
            )));
        }
        assert_eq!(flights, 1349);
        assert!(complete > 20, "only {complete} open windows had all of their flights");
    }
}

#[test]
fn the_kafka_source_has_read_half_of_the_flights() {
    for version in VERSIONS {
        let savepoint = open(&format!("flights-{version}/savepoint"));
        let source = savepoint.operator("flights").unwrap();
        assert!(source.is_kafka_source && source.refusals.is_empty());
        let offsets = savepoint.kafka_offsets(source).unwrap();
        assert!(offsets.iter().all(|it| it.topic == "flights" && it.stop.is_none()));
        let offsets = BTreeMap::from_iter(offsets.iter().map(|it| (it.partition, it.next)));
        assert_eq!(
            offsets,
            [(0, 450), (1, 450), (2, 449)].map(|(at, next)| (at, KafkaStart::Offset(next))).into()
        );
        assert!(savepoint.kafka_offsets(savepoint.operator("carriers").unwrap()).is_err());
    }
}

#[test]
fn the_records_that_joins_keep_are_read() {
    let savepoint = open("joins-1.20");
    let shown = |uid, state| {
        Vec::from_iter(entries(&savepoint, uid, state).iter().map(|it| it.value.to_string()))
    };
    assert_eq!(shown("interval", "LEFT_BUFFER"), ["[[false,7]]"]);
    assert_eq!(shown("interval", "RIGHT_BUFFER"), [r##"[[false,"#7"]]"##]);
    let timers =
        savepoint.operator("interval").unwrap().state("_timer_state/event_CLEANUP_TIMER").unwrap();
    assert!(timers.refusal.as_ref().unwrap().what.contains("namespaces of the type String"));
    let mut both = shown("window", "window-contents");
    both.sort();
    assert_eq!(both, [r#"{"Left":7}"#, r##"{"Right":"#7"}"##]);
}

#[test]
fn what_the_state_processor_api_writes_is_read() {
    let entries = entries(&open("written-1.20"), "squares", "square");
    let pair = |it: Entry| (it.key.unwrap().to().unwrap(), it.value.to().unwrap());
    assert_eq!(
        BTreeMap::<u8, u8>::from_iter(entries.into_iter().map(pair)),
        [(1, 1), (2, 4), (3, 9)].into()
    );
}
