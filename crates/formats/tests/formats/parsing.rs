use holdpoint_formats::{Found, Origin, Parser, ReadOptions, RowReader, Wanted};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub(crate) fn config(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() }
}

const JSON_PIECES: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "\"",
    "\"k\"",
    "\"x\":",
    "\\",
    "\\u00e9",
    "\\n",
    "0",
    "1",
    "-",
    ".",
    "e",
    "null",
    "true",
    " ",
    "\t",
    "é",
    "\"a long string\"",
    "123456789",
];

proptest! {
    #![proptest_config(config(2000))]

    /// The second row is the first with a piece replaced, so it often meets the learnt shape.
    #[test]
    fn json_is_accepted_exactly_when_serde_json_accepts_it(
        place in 0..48_usize, length in 0..6_usize, piece in vec(select(JSON_PIECES), 0..4).prop_map(|pieces| pieces.concat()),
    ) {
        let first = r#"{"n":-12.5e3,"k":"text","o":{"l":[1,null]},"t":true}"#;
        let second = format!("{}{piece}{}", &first[..place], &first[(place + length).min(first.len())..]);
        let text = format!("{first}\n{second}\n{first}\n");
        let (wanted, options) = (Wanted::Fields(vec!["k".to_owned()]), ReadOptions::new());
        let origin = Origin { name: "rows".as_ref(), may_grow: false };
        let mut parser = Parser::for_file(text.as_bytes(), true, origin, &wanted, &options).unwrap().unwrap();
        prop_assert_eq!(parser.next(text.as_bytes(), true), Found::Row(first.len() + 1));
        let bytes = &text.as_bytes()[first.len() + 1..];
        match (parser.next(bytes, true), serde_json::from_str::<Value>(&second)) {
            (Found::Row(length), Ok(object)) => {
                prop_assert_eq!(length, second.len() + 1);
                if let Value::String(_) | Value::Null = &object["k"] {
                    let key = parser.row(bytes).text(0).unwrap();
                    prop_assert_eq!(key.as_deref(), object["k"].as_str());
                }
            }
            (Found::Bad(..), Err(_)) => {}
            (Found::Bad(_, bad), Ok(_)) => prop_assert!(bad.cause().contains("twice")),
            (Found::Row(_), Err(error)) => prop_assert!(error.to_string().contains("number out of range")),
            (found, model) => prop_assert!(false, "{found:?} against {model:?}"),
        }
    }

    #[test]
    fn no_value_makes_a_conversion_panic(value in "([0-9]{1,5}|[-+.,:/ eTZ()']|Feb|pm|é|[0-9]{12,20}){0,9}") {
        let mut reader = RowReader::json(["v"], &ReadOptions::new());
        let message = serde_json::json!({"v": value}).to_string();
        let converted = reader.read(message.as_bytes(), |row| Ok((row.decimal(0), row.time(0))));
        if let (Ok(Some(number)), _) = converted.unwrap() {
            prop_assert_eq!(number.to_string().parse(), Ok(number));
        }
    }
}
