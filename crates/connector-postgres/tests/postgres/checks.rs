//! What is refused before the job reads anything.

use std::collections::BTreeMap;

use holdpoint_connector_postgres::{Columns, Database, PostgresSink};
use holdpoint_runtime::Timestamp;
use serde::{Deserialize, Serialize};

use crate::rig::{Pair, Rig, pairs};

fn assert_says(said: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(said.contains(part), "{said:?} does not say {part:?}"));
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn a_table_that_does_not_fit_is_named_with_every_misfit() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Order {
        id: String,
        seconds: i64,
        price: Option<f64>,
        day: Timestamp,
    }
    let rig = Rig::<Order>::new(
        "CREATE TABLE types (id int, seconds timestamptz, price int, day date);
         CREATE UNLOGGED TABLE names (id int GENERATED ALWAYS AS IDENTITY, seconds int, day text,
            owner text NOT NULL, note text NOT NULL DEFAULT '');
         CREATE TABLE parts (id text) PARTITION BY LIST (id);
         CREATE UNLOGGED TABLE part PARTITION OF parts DEFAULT",
    );
    let said = |table| rig.finish(|it| PostgresSink::new(it, table)).unwrap_err().to_string();
    assert_says(&said("Types"), &["\"Types\"", "none of that name"]);
    assert_says(
        &said("types"),
        &[
            "`id` is integer, and the field is a string",
            "`seconds` is timestamp with time zone, and the field is an integer",
            "`price` is integer, and the field is a float",
            "`day` is date, and the field is a time",
        ],
    );
    assert_says(&said("parts"), &["a partition is unlogged"]);
    let names = said("names");
    assert_says(
        &names,
        &["no column `price`", "`id` is always generated", "`owner` is NOT NULL", "unlogged"],
    );
    assert!(!names.contains("note"), "{names}");
}

#[test]
#[ignore = "needs PostgreSQL; run cargo xtask services"]
fn options_that_cannot_work_are_refused() {
    type Make = fn(&Database) -> PostgresSink<Pair>;
    let rig = Rig::new(
        "CREATE TABLE t (k int, v int, UNIQUE (k, v)); CREATE UNIQUE INDEX ON t (k) WHERE v > 0",
    );
    rig.add(pairs(0..1));
    let cases: [(Make, _); 6] = [
        (|it| PostgresSink::new(it, "t").upsert(["k"]), "unique index on just (\"k\")"),
        (|it| PostgresSink::new(it, "t").upsert(["id"]), "the key's column `id`"),
        (|it| PostgresSink::new(it, "t").delete_when(|_| true), "needs `upsert`"),
        (|it| PostgresSink::new(it, "t".repeat(64)), "1 to 63 bytes"),
        (|it| PostgresSink::json(it, "t").upsert(["k"]), "cannot be upserted"),
        (
            |it| PostgresSink::with_columns(it, "t", Columns::new().column::<i64>("k")),
            "field `v` is not among the columns",
        ),
    ];
    for (sink, cause) in cases {
        assert_says(&rig.finish(sink).unwrap_err().to_string(), &[cause]);
    }
    assert_eq!(rig.sql("TABLE t"), "");
    let maps = Rig::<BTreeMap<String, u8>>::new("SELECT");
    let said = maps.finish(|database| PostgresSink::new(database, "t")).unwrap_err();
    assert_says(&said.to_string(), &["`with_columns`"]);
}
