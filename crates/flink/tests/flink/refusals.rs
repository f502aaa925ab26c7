use holdpoint_flink::RefusalCause::{
    CustomSerializer, InFlight, Kryo, Native, OtherSource, PendingCommits, Sql,
};
use holdpoint_flink::{
    Error, FileStatus, Operator, RefusalCause, SnapshotKind, StateKind, inspect,
};

use crate::{VERSIONS, entries, fixture, open};

fn causes(operator: &Operator) -> Vec<RefusalCause> {
    operator.refusals.iter().map(|refusal| refusal.cause).collect()
}

#[test]
fn kryo_and_custom_serializers_are_refused_by_name_and_the_states_between_them_are_read() {
    for version in VERSIONS {
        let savepoint = open(&format!("refused-{version}/savepoint"));
        let mixed = savepoint.operator("mixed").unwrap();
        let counts = savepoint.count(mixed).unwrap();
        for (name, cause, words, records) in [
            (
                "kryo",
                Kryo,
                "the values of state `kryo` are written by Kryo, as java.util.BitSet; copy it",
                3,
            ),
            ("kryo field", Kryo, "the field `days` in the values of state `kryo field`", 3),
            ("kryo list", Kryo, "java.util.BitSet", 1),
            ("custom", CustomSerializer, "Refused$PackedSnapshot", 3),
            ("custom keys", CustomSerializer, "Refused$PackedSnapshot", 3),
            ("custom list", CustomSerializer, "Refused$PackedSnapshot", 1),
            ("custom rules", CustomSerializer, "the map keys of state `custom rules`", 1),
        ] {
            let Err(Error::Refused { refusal, .. }) = savepoint.entries(mixed, &["plain", name])
            else {
                panic!("{name} was read")
            };
            assert!(refusal.cause == cause && refusal.to_string().contains(words), "{refusal}");
            assert_eq!(
                counts[mixed.states.iter().position(|it| it.name == name).unwrap()],
                records
            );
        }
        for (name, expected) in [
            ("plain", &[0, 10, 20][..]),
            ("plain, größer", &[0, 10, 20]),
            ("plain list", &[7]),
            ("plain rules", &[8]),
        ] {
            let mut values = Vec::from_iter(
                entries(&savepoint, "mixed", name).iter().map(|it| it.value.to::<u8>().unwrap()),
            );
            values.sort();
            assert_eq!(values, expected, "{name}");
        }
    }
}

#[test]
fn sql_pending_commits_and_other_sources_are_refused() {
    for version in VERSIONS {
        let savepoint = open(&format!("refused-{version}/savepoint"));
        assert_eq!(savepoint.summary().kind, SnapshotKind::Savepoint);
        let of = |uid| causes(savepoint.operator(uid).unwrap());
        assert_eq!(of("numbers"), [OtherSource]);
        assert_eq!(of("Sink Committer: pending"), [PendingCommits]);
        assert_eq!(
            [of("Sink Committer: idle"), of("idle"), of("sessions"), of("mixed")].concat(),
            []
        );
        let sql = Vec::from_iter(savepoint.operators().iter().filter(|it| causes(it) == [Sql]));
        assert_eq!(sql.len(), 1);
        let error = savepoint.entries(sql[0], &["accState"]).unwrap_err().to_string();
        assert!(error.contains("it is a SQL operator") && error.contains("rebuild it"), "{error}");
    }
}

#[test]
fn checkpoints_and_native_savepoints_are_inspected_and_refused() {
    for version in VERSIONS {
        for name in ["native", "incremental", "unaligned", "merged", "changelog"] {
            let name = format!("refused-{version}/{name}");
            let summary = inspect(fixture(&name)).unwrap();
            let kind = if name.ends_with("native") {
                SnapshotKind::Savepoint
            } else {
                SnapshotKind::Checkpoint
            };
            assert_eq!(summary.kind, kind, "{name}");
            let sums = summary.operator("sums").unwrap();
            let has_in_flight = name.ends_with("unaligned") || name.ends_with("merged");
            assert_eq!(
                causes(sums),
                [Native, InFlight][..1 + usize::from(has_in_flight)],
                "{name}"
            );
            assert!(sums.size_bytes > 0 && sums.refusals[0].way_out.contains("--type canonical"));
            // Only `_metadata` was kept.
            assert!(summary.files.iter().all(|file| file.status != FileStatus::Present));
        }
        let savepoint = open(&format!("refused-{version}/heap"));
        let sums = savepoint.operator("sums").unwrap();
        assert_eq!(sums.states[0].kind, StateKind::Value);
        assert!(matches!(savepoint.entries(sums, &[]), Err(Error::Refused { .. })));
        assert!(matches!(savepoint.count(sums), Err(Error::Refused { .. })));
    }
}
