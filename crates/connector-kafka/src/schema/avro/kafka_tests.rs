//! The expected bytes follow Avro's specification: lengths and counts are zigzag varints.

use std::collections::BTreeMap;

use holdpoint_decimal::Decimal;
use holdpoint_runtime::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::*;

const PRICE: &str = r#"{"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}"#;
const MICROS: &str = r#"{"type": "long", "logicalType": "timestamp-micros"}"#;
const DATE: &str = r#"{"type": "int", "logicalType": "date"}"#;

fn write(schema: &str, record: impl Serialize) -> Result<Vec<u8>, String> {
    let mut data = Vec::new();
    parse(schema)?.write(&record, &mut data).map(|()| data).map_err(|error| error.to_string())
}

fn read<T: DeserializeOwned>(schema: &str, data: &[u8]) -> Result<T, String> {
    parse(schema)?.read(data, None).and_then(|datum| datum.to()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_both_ways<T>(schema: &str, record: &T, data: &[u8])
where
    T: Serialize + DeserializeOwned + PartialEq + fmt::Debug,
{
    assert_eq!(write(schema, record).unwrap(), data);
    assert_eq!(read::<T>(schema, data).unwrap(), *record);
}

fn record(name: &str, fields: &str) -> String {
    format!(r#"{{"type": "record", "name": "{name}", "namespace": "shop", "fields": [{fields}]}}"#)
}

#[test]
fn data_that_is_cut_short_or_runs_on_is_never_read_as_something_else() {
    let fields = r#"{"name": "a", "type": "boolean"}, {"name": "b", "type": "string"},
        {"name": "c", "type": ["null", "long"]}"#;
    let (schema, data) = (parse(&record("R", fields)).unwrap(), b"\x01\x04hi\x02\x06\x00");
    let is_read = |length: &usize| schema.read(&data[..*length], None).is_ok();
    assert_eq!(Vec::from_iter((0..=data.len()).filter(is_read)), [data.len() - 1]);
}

#[test]
fn a_decimal_keeps_its_value_and_is_never_rounded() {
    let decimal = |text: &str| text.parse::<Decimal>().unwrap();
    assert_both_ways(PRICE, &decimal("12.35"), b"\x04\x04\xd3");
    assert_both_ways(PRICE, &12.35, b"\x04\x04\xd3");
    assert_both_ways(PRICE, &decimal("0"), b"\x02\x00");
    assert_both_ways(&format!(r#"[{PRICE}, "null"]"#), &Some(decimal("-0.05")), b"\x00\x02\xfb");
    let fixed = PRICE.replace(r#""bytes""#, r#""fixed", "name": "F", "size": 4"#);
    assert_both_ways(&fixed, &decimal("-1"), b"\xff\xff\xff\x9c");
    assert_eq!(write(PRICE, 3_u64).unwrap(), b"\x04\x01\x2c");
    for unfit in ["0.001", "10000", "1e999999999999"] {
        assert!(write(PRICE, unfit).unwrap_err().contains("does not fit 6 digits"), "{unfit}");
    }
    assert!(write(PRICE, 1_i128).is_err());
}

#[test]
fn a_time_is_the_same_in_every_unit() {
    assert_both_ways(MICROS, &Timestamp::from_millis(1), b"\xd0\x0f");
    assert_both_ways(MICROS, &jiff::Timestamp::from_microsecond(-1).unwrap(), b"\x01");
    assert_eq!(read(MICROS, b"\x01"), Ok(Timestamp::from_millis(-1)));
    assert_both_ways(&MICROS.replace("micros", "millis"), &Timestamp::from_millis(1), b"\x02");
    let local = MICROS.replace("timestamp", "local-timestamp");
    assert_both_ways(&local, &jiff::civil::date(1970, 1, 1).at(0, 0, 0, 2000), b"\x04");
    assert_both_ways(DATE, &jiff::civil::date(1970, 1, 3), b"\x04");
    assert_both_ways(DATE, &Timestamp::from_millis(2 * 86_400_000), b"\x04");
    assert_both_ways(DATE, &2_i32, b"\x04");
    assert!(write(MICROS, 1_700_000_000_000_000_i64).unwrap_err().contains("milliseconds"));
}

#[test]
fn an_option_needs_no_union_and_null_needs_an_option() {
    assert_both_ways(r#""long""#, &Some(3_u64), b"\x06");
    let list = r#"["null", {"type": "array", "items": "long"}]"#;
    assert_both_ways(list, &vec![3], b"\x02\x02\x06\x00");
    assert_both_ways(r#"["null", "bytes"]"#, &vec![7_u8], b"\x02\x02\x07");
    let schema = record("R", &format!(r#"{{"name": "a", "type": {list}}}"#));
    let said = read::<BTreeMap<String, Vec<i64>>>(&schema, b"\x00").unwrap_err();
    assert!(said.starts_with("field `a`: invalid type: unit"), "{said}");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Page {
    id: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Event {
    Click(Page),
    View(Page),
}

fn events(first: &str, second: &str) -> String {
    let [first, second] = [first, second].map(|it| record(it, r#"{"name": "id", "type": "long"}"#));
    format!("[{first}, {second}]")
}

#[test]
fn symbols_and_the_records_of_a_union_go_by_name() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Size {
        Small,
        Large,
        Huge,
    }
    let sizes = r#"["null", {"type": "enum", "name": "S", "symbols": ["Large", "Small"], "default": "Small"}]"#;
    assert_both_ways(sizes, &Size::Small, b"\x02\x02");
    assert!(write(sizes, Size::Huge).unwrap_err().contains("no symbol"));
    assert_both_ways(&events("View", "Click"), &Event::Click(Page { id: 3 }), b"\x02\x06");
    assert_both_ways(r#"["float", "double", "long"]"#, &3_u64, b"\x04\x06");
}

#[test]
fn a_reader_schema_follows_aliases_and_names_and_moves_no_point() {
    let convert = |from: &str, data: &[u8], to: &str| {
        let (from, to) = (parse(from).unwrap(), parse(to).unwrap());
        from.read(data, Some(&to)).and_then(|datum| datum.to::<serde_json::Value>())
    };
    let old = record("R", r#"{"name": "cost", "type": "int"}"#);
    let new = r#"{"name": "cents", "aliases": ["cost"], "type": ["null", "long"], "default": null},
        {"name": "note", "type": ["string", "null"], "default": "none"}"#;
    let converted = convert(&old, b"\x06", &record("R", new)).unwrap();
    assert_eq!(converted, json!({"cents": 3, "note": "none"}));

    let [from, to] =
        [events("View", "Click"), events("Click", "View")].map(|it| parse(&it).unwrap());
    let event: Event = from.read(b"\x00\x06", Some(&to)).unwrap().to().unwrap();
    assert_eq!(event, Event::View(Page { id: 3 }));

    let finer = PRICE.replace(r#""scale": 2"#, r#""scale": 4"#);
    assert!(convert(PRICE, b"\x02\x01", &finer).unwrap_err().to_string().contains("scale"));
}

#[test]
fn a_type_that_is_named_again_is_found() {
    let money = record("Money", &format!(r#"{{"name": "amount", "type": {PRICE}}}"#));
    let fields =
        format!(r#"{{"name": "a", "type": {money}}}, {{"name": "b", "type": ["null", "Money"]}}"#);
    let sale = json!({"a": {"amount": "0.01"}, "b": {"amount": "0.02"}});
    assert_both_ways(&record("Sale", &fields), &sale, b"\x02\x01\x02\x02\x02");
}

#[test]
fn an_optional_variant_is_written_as_its_record_and_not_as_defaults() {
    let click = record("Click", r#"{"name": "id", "type": "long", "default": 0}"#);
    let schema = format!(r#"["null", {click}]"#);
    assert_both_ways(&schema, &Some(Event::Click(Page { id: 3 })), &[2, 6]);
    assert!(write(&schema, Event::View(Page { id: 3 })).unwrap_err().contains("is no `Click`"));
}

#[test]
fn records_that_differ_only_in_their_namespaces_stay_apart() {
    let id = r#"{"name": "id", "type": "long"}"#;
    let new = record("v2.Order", &format!(r#"{id}, {{"name": "cents", "type": "long"}}"#));
    let union = format!("[{}, {new}]", record("v1.Order", id));
    let schema = parse(&union).unwrap();
    let read = |reader| schema.read(&[2, 2, 4], reader).unwrap().to_json().unwrap();
    assert_eq!(String::from_utf8(read(Some(&schema))), String::from_utf8(read(None)));
}

#[test]
fn days_tiny_decimals_and_default_bytes_keep_their_values() {
    assert!(write(DATE, 19_800_i64).unwrap_err().contains("days or milliseconds"));
    assert_eq!(write(DATE, 19_800 * 86_400_000_i64), write(DATE, 19_800_i32));
    let tiny = r#"{"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 8}"#;
    assert_eq!(read::<String>(tiny, &[2, 1]).unwrap(), "0.00000001");
    let marked = record("Marked", r#"{"name": "mark", "type": "bytes", "default": "\u00ff"}"#);
    assert_eq!(write(&marked, json!({})).unwrap(), [2, 0xFF]);
    let lists = format!(r#"{{"type": "map", "values": {{"type": "array", "items": {marked}}}}}"#);
    let default = r#"{"k": [{"mark": "\u00fe"}, {}]}"#;
    let nested =
        record("All", &format!(r#"{{"name": "all", "type": {lists}, "default": {default}}}"#));
    assert_eq!(write(&nested, json!({})).unwrap(), [2, 2, b'k', 4, 2, 0xFE, 2, 0xFF, 0, 0]);
}
