//! What rows the records become.

use std::collections::BTreeMap;

use holdpoint_connector_postgres::{Columns, PostgresSink};
use holdpoint_runtime::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::rig::{Pair, Rig, pairs};

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn every_kind_of_field_reads_back() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Mood {
        Calm,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct All {
        yes: bool,
        large: u64,
        float: f64,
        exact: String,
        at: Option<Timestamp>,
        parsed: jiff::Timestamp,
        mood: Mood,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        texts: Vec<Option<String>>,
        document: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    }
    let rig = Rig::new(
        r#"CREATE TYPE mood AS ENUM ('Calm'); CREATE TABLE t (id serial, note varchar(9), yes bool,
           large numeric, float float8, exact numeric, at timestamptz, parsed timestamp, mood mood,
           bytes bytea, texts text[], document jsonb)"#,
    );
    let first = All {
        yes: true,
        large: u64::MAX,
        float: f64::NEG_INFINITY,
        exact: "0.1000000000000000000001".into(),
        at: Some(Timestamp::from_millis(-1)),
        parsed: "2024-05-01T12:00:00+02:00".parse().unwrap(),
        mood: Mood::Calm,
        bytes: vec![0, b'\\', 255],
        texts: vec![Some("a\"\\,{}\t".into()), None, Some("NULL".into())],
        document: json!("1"),
        note: Some("\\N\n\\.\r".into()),
    };
    let (float, document) = (1e-300, json!({"a": ["\n"]}));
    rig.add([first.clone(), All { float, document, at: None, note: None, texts: vec![], ..first }]);
    rig.finish(|database| PostgresSink::new(database, "t")).unwrap();

    let same = "yes, large, exact, parsed, mood, bytes";
    assert_eq!(
        rig.sql(&format!("SELECT DISTINCT {same} FROM t")),
        "t|18446744073709551615|0.1000000000000000000001|2024-05-01 10:00:00|Calm|\\x005cff"
    );
    let rest = rig.sql(
        "SELECT json_agg(json_build_array(note, float, at, texts, document) ORDER BY id) FROM t",
    );
    assert_eq!(
        serde_json::from_str::<Value>(&rest).unwrap(),
        json!([
            ["\\N\n\\.\r", "-Infinity", "1969-12-31T23:59:59.999+00:00", ["a\"\\,{}\t", null, "NULL"], "1"],
            [null, 1e-300, null, [], {"a": ["\n"]}]
        ])
    );
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn the_last_day_of_9999_and_floats_in_an_array_read_back() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Edges {
        until: Timestamp,
        floats: Vec<Option<f64>>,
        grid: Vec<[f32; 1]>,
    }
    let rig = Rig::new("CREATE TABLE t (until timestamptz, floats float8[], grid real[])");
    let floats = vec![Some(f64::NAN), Some(f64::NEG_INFINITY), None, Some(0.5)];
    let (until, grid) = (Timestamp::from_millis(253_402_300_799_000), vec![[1.0], [f32::NAN]]);
    rig.add([Edges { until, floats, grid }]);
    rig.finish(|database| PostgresSink::new(database, "t")).unwrap();
    assert_eq!(rig.sql("TABLE t"), "9999-12-31 23:59:59+00|{NaN,-Infinity,NULL,0.5}|{{1},{NaN}}");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn names_and_values_stay_text() {
    let (table, column) = (r#"A"; DROP TABLE kept; --.x"#, r#"b") $1 '"#);
    let name = r#""S 1"."A""; DROP TABLE kept; --.x""#;
    let rig = Rig::new(&format!(
        r#"CREATE TABLE kept (); CREATE SCHEMA "S 1"; CREATE TABLE {name} ("b"") $1 '" text UNIQUE)"#
    ));
    rig.add([BTreeMap::from([(column, "'); DROP TABLE kept; --")])]);
    let sink = |database: &_| {
        PostgresSink::with_columns(
            database,
            format!("S 1.{table}"),
            Columns::new().column::<String>(column),
        )
    };
    rig.finish(|database| sink(database).upsert([column]).delete_when(|_| false)).unwrap();
    assert_eq!(rig.sql(&format!("TABLE {name}; TABLE kept")), "'); DROP TABLE kept; --");
    assert_eq!(rig.sql(r#"SELECT step, rows_written FROM "S 1".holdpoint_markers"#), "out|");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn upserts_and_deletions_match_a_map_through_rescales() {
    let rig = Rig::new("CREATE TABLE t (k int PRIMARY KEY, v int, is_new bool DEFAULT true)");
    let (mut random, mut model) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    let sink = |database: &_| {
        PostgresSink::new(database, "t").upsert(["k"]).delete_when(|pair: &Pair| pair.v.is_none())
    };
    for workers in [1, 3, 2, 2] {
        let mut change =
            |_| Pair { k: random.i64(0..40), v: Some(random.i64(0..9)).filter(|v| *v > 2) };
        let changes = Vec::from_iter((0..150).map(&mut change));
        model.values_mut().for_each(|(_, is_new)| *is_new = 'f');
        for Pair { k, v } in &changes {
            match v {
                Some(v) => model.entry(*k).or_insert((0, 't')).0 = *v,
                None => _ = model.remove(k),
            }
        }
        let steer = |job: &holdpoint_runtime::JobHandle| {
            changes.chunks(60).for_each(|part| rig.send(job, part.to_vec()));
            job.stop();
        };
        rig.run(rig.job().workers(workers), sink, Some(&steer)).unwrap();
        let expected = Vec::from_iter(model.iter().map(|(k, (v, new))| format!("{k}|{v}|{new}")));
        assert_eq!(rig.sql("TABLE t ORDER BY k; UPDATE t SET is_new = false"), expected.join("\n"));
    }
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_null_key_is_one_key_or_is_refused() {
    for (unique, rows, dead) in [("UNIQUE NULLS NOT DISTINCT", "2|", "f"), ("UNIQUE", "", "t")] {
        let rig = Rig::new(&format!("CREATE TABLE t (k int, v int {unique})"));
        rig.add([1, 2].map(|k| Pair { k, v: None }));
        rig.finish(|it| PostgresSink::new(it, "t").upsert(["v"]).dead_letter_table("dead"))
            .unwrap();
        assert_eq!(rig.sql("TABLE t"), rows);
        assert_eq!(rig.sql("SELECT to_regclass('dead') IS NOT NULL"), dead);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn rows_reach_a_view_and_a_partitioned_table() {
    let tables = "CREATE TABLE t (k int, v int) PARTITION BY RANGE (k);
        CREATE TABLE part PARTITION OF t DEFAULT; CREATE VIEW shown AS TABLE t";
    for table in ["t", "shown"] {
        let rig = Rig::new(tables);
        rig.add(pairs(0..3));
        rig.finish(|database| PostgresSink::new(database, table)).unwrap();
        assert_eq!(rig.sql("TABLE part"), "0|0\n1|1\n2|2");
    }
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn any_record_can_be_written_as_json() {
    let rig = Rig::new("SELECT");
    rig.add([("a\0\\\n".to_owned(), 1), ("b".to_owned(), 2)]);
    rig.finish(|database| PostgresSink::json(database, "late")).unwrap();
    assert_eq!(rig.sql("SELECT record FROM late"), "[\"a\\u0000\\\\\\n\",1]\n[\"b\",2]");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_large_commit_is_split_into_transactions() {
    let rig = Rig::new("CREATE TABLE t (text text)");
    rig.add([3, 3, 3, 9].map(|mib| BTreeMap::from([("text", "x".repeat(mib << 20))])));
    let sink = |it: &_| {
        PostgresSink::with_columns(it, "t", Columns::new().column::<String>("text"))
            .buffer_bytes(64 << 20)
    };
    rig.finish(sink).unwrap();
    let sizes = "SELECT sum(length(text)) >> 20 FROM t GROUP BY xmin::text ORDER BY 1";
    assert_eq!(rig.sql(sizes), "3\n6\n9");
}
