//! Records through a file and back. The command's tests meet other programs' files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use holdpoint_columns::{Packer, columns_of};
use holdpoint_core::Timestamp;
use holdpoint_formats::{Decimal, ReadOptions, Typed, Wanted};
use holdpoint_parquet::{Codec, ReadError, Reader, Writer};
use parquet::data_type::{ByteArrayType, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::metadata::{KeyValue, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u64,
    small: Option<i8>,
    huge: i128,
    floats: Floats,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(with = "serde_bytes")]
    raw: Vec<u8>,
    total: Decimal,
    at: Timestamp,
    instant: jiff::Timestamp,
    day: jiff::civil::Date,
    lines: Vec<Option<Line>>,
    counts: Option<BTreeMap<u32, bool>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Floats {
    half: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    name: String,
    price: Decimal,
    state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Open,
    Paid,
}

fn any_order() -> impl Strategy<Value = Order> {
    let decimal =
        || "-?[0-9]{1,20}\\.[0-9]{1,18}".prop_map(|text| text.parse::<Decimal>().unwrap());
    let line = (".{0,4}", decimal(), any::<bool>()).prop_map(|(name, price, is_paid)| Line {
        name,
        price,
        state: if is_paid { State::Paid } else { State::Open },
    });
    let parts = (
        any::<(u64, Option<i8>, i64, i32)>(),
        prop::option::of("(NA||e\u{301}|.{0,8})"),
        vec(any::<u8>(), 0..4),
        decimal(),
        -60_000_000_000_000..250_000_000_000_000_i64,
        vec(prop::option::of(line), 0..3),
        prop::option::of(btree_map(any::<u32>(), any::<bool>(), 0..3)),
    );
    parts.prop_map(|((id, small, huge, half), note, raw, total, millis, lines, counts)| {
        let instant = jiff::Timestamp::from_microsecond(millis * 1000 + 7).unwrap();
        let (at, day) =
            (Timestamp::from_millis(millis), jiff::tz::Offset::UTC.to_datetime(instant).date());
        let (huge, floats) = (i128::from(huge) << 60, Floats { half: f64::from(half) / 2.0 });
        Order { id, small, huge, floats, note, raw, total, at, instant, day, lines, counts }
    })
}

fn write<T: Serialize + DeserializeOwned>(
    records: &[T],
    codec: Codec,
) -> Result<Bytes, Box<dyn std::error::Error>> {
    let (packer, mut packed) = (Packer::new(columns_of::<T>(), Some(18))?, Vec::new());
    records.iter().try_for_each(|record| packer.pack(record, &mut packed))?;
    let mut writer = Writer::new(packer.columns(), 18, codec)?;
    writer.push(&packed)?;
    Ok(writer.finish()?.into())
}

fn read<T: DeserializeOwned>(
    file: Bytes,
    skipped: u64,
) -> Result<Vec<Result<T, String>>, ReadError> {
    let (typed, size_bytes) = (Typed::<T>::default(), file.len() as u64);
    let fetch = move |range: Range<u64>| Ok(file.slice(range.start as usize..range.end as usize));
    let reader = Reader::open(
        size_bytes,
        Box::new(fetch),
        &Wanted::Columns(typed.fields()),
        &ReadOptions::new(),
    )?;
    let (mut rows, mut records) = (reader.rows(), Vec::new());
    for group in reader.groups().iter().filter(|group| group.end > skipped) {
        let mut scan = reader.scan(group.start.max(skipped)..group.end)?;
        while scan.fill(&mut rows).map(|()| !rows.is_empty())? {
            records.extend(
                (0..rows.len())
                    .map(|place| typed.csv(&rows.get(place)).map_err(|bad| bad.to_string())),
            );
        }
    }
    Ok(records)
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
    #[test]
    fn records_come_back_exactly_from_any_row_on(
        orders in vec(any_order(), 0..12),
        skipped in 0..4_usize,
        codec in prop::sample::select(&[Codec::Snappy, Codec::Gzip, Codec::Zstd][..]),
    ) {
        let read = read::<Order>(write(&orders, codec).unwrap(), skipped as u64).unwrap();
        prop_assert_eq!(read, Vec::from_iter(orders.into_iter().skip(skipped).map(Ok)));
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Reading {
    value: f64,
    narrow: f32,
    name: Option<String>,
}

#[test]
fn floats_keep_their_bits_and_null_is_not_text() {
    let values = [f64::NAN, f64::NEG_INFINITY, -0.0, 5e-324, f64::MAX, 0.1 + 0.2];
    let file = write(
        &values.map(|value| Reading { value, narrow: value as f32, name: None }),
        Codec::Snappy,
    )
    .unwrap();
    let bits = |it: Reading| (it.value.to_bits(), it.narrow.to_bits());
    let read_bits: Vec<_> =
        read(file.clone(), 0).unwrap().into_iter().map(|it| bits(it.unwrap())).collect();
    assert_eq!(read_bits, values.map(|value| (value.to_bits(), (value as f32).to_bits())));

    #[derive(Debug, PartialEq, Deserialize)]
    struct Named {
        name: String,
    }
    assert_eq!(
        read::<Named>(file, 5).unwrap(),
        [Err(r#"field "name": null is not text"#.to_owned())]
    );
}

#[test]
fn a_decimal_is_never_rounded() {
    for price in ["0.0000000000000000001", "100000000000000000000"] {
        let line = Line { name: String::new(), price: price.parse().unwrap(), state: State::Open };
        let expected = format!(
            "field `price`: {price:?} does not fit a column of 20 digits and 18 decimal places"
        );
        assert_eq!(write(&[line], Codec::Snappy).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_cut_file_is_an_error_and_no_damage_changes_the_number_of_rows() {
    let readings: Vec<_> = (0..50)
        .map(|it| Reading { value: it.into(), narrow: 0.0, name: Some(it.to_string()) })
        .collect();
    let file = write(&readings, Codec::Snappy).unwrap();
    for length in 0..file.len() {
        assert!(read::<Reading>(file.slice(..length), 0).is_err(), "{length} bytes");
    }
    for place in 0..file.len() {
        let mut damaged = file.to_vec();
        damaged[place] ^= 0x24;
        assert!(
            read::<Reading>(damaged.into(), 0).map_or(true, |rows| rows.len() == 50),
            "byte {place}"
        );
    }
}

/// One row as the JVM's writers make it: a list of one enum, and noon of 1970's first day as INT96.
fn from_the_jvm(
    key: &str,
    has_false_dictionaries: bool,
) -> Result<Bytes, Box<dyn std::error::Error>> {
    let schema =
        parse_message_type("message m { repeated binary states (ENUM); required int96 at; }")?;
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_key_value_metadata(Some(vec![KeyValue::new(key.to_owned(), "4".to_owned())]));
    let mut file = Vec::new();
    let mut writer =
        SerializedFileWriter::new(&mut file, schema.into(), Arc::new(properties.build()))?;
    let mut group = writer.next_row_group()?;
    let mut states = group.next_column()?.unwrap();
    states.typed::<ByteArrayType>().write_batch(&["Paid".into()], Some(&[1]), Some(&[0]))?;
    states.close()?;
    let (mut at, nanos) = (group.next_column()?.unwrap(), 12 * 3_600_000_000_000_u64);
    let noon = Int96::from(vec![nanos as u32, (nanos >> 32) as u32, 2_440_588]);
    at.typed::<Int96Type>().write_batch(&[noon], None, None)?;
    at.close()?;
    group.close()?;
    let mut footer = writer.close()?.into_builder();

    if has_false_dictionaries {
        let mut groups = footer.take_row_groups();
        for chunk in groups[0].columns_mut() {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(Some(0)).build()?;
        }
        ParquetMetaDataWriter::new(&mut file, &footer.set_row_groups(groups).build()).finish()?;
    }
    Ok(file.into())
}

#[test]
fn enums_old_times_and_false_dictionaries_are_read_as_their_writers_meant() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Row {
        states: Vec<State>,
        at: String,
    }
    for (key, has_false_dictionaries, at) in [
        ("org.apache.spark.version", false, "1970-01-01T12:00:00Z"),
        ("other", true, "1970-01-01T12:00:00"),
    ] {
        let rows = read(from_the_jvm(key, has_false_dictionaries).unwrap(), 0).unwrap();
        assert_eq!(rows, [Ok(Row { states: vec![State::Paid], at: at.to_owned() })]);
    }
}

#[test]
fn a_uuid_is_text_at_any_depth() -> Result<(), Box<dyn std::error::Error>> {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Row {
        id: String,
        parts: Vec<String>,
        owner: BTreeMap<String, String>,
    }
    let uuid = |name| format!("fixed_len_byte_array(16) {name} (UUID);");
    let (id, element) = (uuid("id"), uuid("element"));
    let schema = parse_message_type(&format!(
        "message m {{ required {id} required group owner {{ required {id} }}
            required group parts (LIST) {{ repeated group list {{ required {element} }} }} }}"
    ))?;
    let mut file = Vec::new();
    let mut writer = SerializedFileWriter::new(&mut file, schema.into(), Arc::default())?;
    let mut group = writer.next_row_group()?;
    while let Some(mut column) = group.next_column()? {
        let value = [Vec::from_iter(0..16).into()];
        column.typed::<FixedLenByteArrayType>().write_batch(&value, Some(&[1]), Some(&[0]))?;
        column.close()?;
    }
    group.close()?;
    writer.close()?;
    let id = "00010203-0405-0607-0809-0a0b0c0d0e0f".to_owned();
    let (parts, owner) = (vec![id.clone()], [("id".to_owned(), id.clone())].into());
    assert_eq!(read(file.into(), 0)?, [Ok(Row { id, parts, owner })]);
    Ok(())
}
