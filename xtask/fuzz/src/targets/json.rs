//! The size of the pieces in which it arrives, and JSON Lines. Both of our parsers agree with
//! serde_json.

use std::collections::BTreeMap;

use holdpoint_formats::{Format, ReadOptions, Row, RowReader, Wanted};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::rows::File;
use super::{assert_same, ok};
use crate::fixtures;

const FIELDS: [&str; 3] = ["key", "sum", "inner.key"];

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Record {
    key: Option<String>,
    count: u64,
    small: i8,
    wide: i128,
    sum: f64,
    flag: bool,
    letter: char,
    choice: Option<Result<u8, ()>>,
    list: Vec<(u16, String)>,
    map: BTreeMap<i32, Value>,
    inner: Option<Box<Record>>,
}

pub(super) fn run(input: &[u8]) -> Option<()> {
    let (&step, text) = input.split_first()?;
    for line in text.split(|byte| *byte == b'\n') {
        if let Some(record) = holdpoint_quick_json::read::<Record>(line) {
            match serde_json::from_slice(line) {
                Ok(expected) => assert_same(&record, &expected, "quick-json"),
                // It starts counting levels below the structs that it reads itself.
                Err(error) => assert!(error.to_string().starts_with("recursion limit"), "{error}"),
            }
        }
    }

    let options = ReadOptions::new().format(Format::JsonLines);
    let mut messages = RowReader::json(FIELDS, &options);
    let file = File { text, wanted: Wanted::Fields(FIELDS.map(String::from).into()), options };
    for (start, length, row) in file.rows(step, values)? {
        let line = &text[start..][..length];
        // A message is read without the shape of the rows before it, and without their spellings.
        let message = ok(messages.read(line, |row| Ok(values(row))));
        assert!(message.is_some() || row.is_err(), "a row is no message");
        if let (Ok(row), Some(message)) = (&row, &message) {
            assert!(row.iter().zip(message).all(|(it, own)| it == own || *own == Some(None)));
        }
        compare(line, &row);
    }
    Some(())
}

/// For each field: nothing if it is no text, or else the text unless it is null.
type Values = [Option<Option<String>>; FIELDS.len()];

fn values(row: &Row<'_>) -> Values {
    ok(row.decimal(1));
    std::array::from_fn(|field| ok(row.text(field)).map(|text| text.map(String::from)))
}

fn compare(line: &[u8], row: &Result<Values, String>) {
    // We also read Windows-1252, and pass over what is left from joining files.
    let Some(line) = str::from_utf8(line).ok().filter(|line| line.starts_with('{')) else { return };
    let is_json = serde_json::from_str::<IgnoredAny>(line).is_ok();
    match row {
        Ok(_) => assert!(is_json, "only we accept {line}"),
        Err(cause) => {
            assert!(!is_json || cause.contains("twice") || cause.contains("nested"), "{cause}");
        }
    }
    if let (Ok([key, ..]), Ok(object)) = (row, serde_json::from_str::<Value>(line))
        // We compose accents.
        && let Some(text) = object["key"].as_str().filter(|text| text.chars().all(|it| it < '\u{300}'))
    {
        assert_eq!(*key, Some(Some(text.to_owned())));
    }
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let lines = [
        r#"{"key":"a\n\u00e9\ud83d\ude00","count":1234567890123,"small":-8,"sum":-1.5e3,"other":[{}]}"#,
        r#"{ "wide": 1, "flag": true, "letter": "x", "choice": {"Ok": 1}, "key": null }"#,
        r#"{"list":[[1,"a"]],"map":{"-1":{"b":false}},"inner":{"key":"b","inner":{"count":0}}}"#,
        r#"{"Key":"a","sum":"1.234,5","k\u0065y":7}"#,
    ];
    let written = fixtures::files("cli/tests/version-1/windows/out").into_iter();
    let written = written.filter(|(path, file)| path.ends_with(".jsonl") && file.len() < 400);
    let twice = lines.map(|line| format!("{line}\n{line}\r\n{line}").into_bytes());
    let files = twice.into_iter().chain(written.map(|(_, file)| file.into()));
    files.map(|file| [vec![40], file].concat()).collect()
}
