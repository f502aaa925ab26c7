//! The description of one of Flink's serializers, and then values that it wrote.

use std::collections::{BTreeMap, BTreeSet};

use holdpoint_flink_values::{Input, Type};
use holdpoint_formats::Decimal;
use serde::de::IgnoredAny;

use super::flink::SAVEPOINTS;
use super::ok;

pub(super) fn run(input: &[u8]) -> Option<()> {
    let input = &mut Input::new(input);
    let of = Type::read_snapshot(input).ok()?.ok()?;
    let start = input.rest();
    let value = of.read(input).ok()?;
    serde_json::from_str::<IgnoredAny>(&value.to_string()).expect("a value is displayed as JSON");
    ok(value.to::<serde_json::Value>());
    ok(value.to::<Decimal>());
    ok(value.to::<(Option<u8>, f32, char)>());
    ok(value.to::<BTreeMap<String, Vec<i64>>>());

    // A file is read in pieces, so a value that is cut short must ask for more.
    let length = start.len() - input.rest().len();
    if let Some(Err(fault)) =
        length.checked_sub(1).map(|cut| of.read(&mut Input::new(&start[..cut])))
    {
        assert!(fault.needs_bytes.is_some(), "a cut value is called damaged: {}", fault.cause);
    }
    Some(())
}

/// Every description in the savepoints, before bytes that most types can read.
pub(super) fn seeds() -> Vec<Vec<u8>> {
    let mut descriptions = BTreeSet::new();
    for file in SAVEPOINTS.iter().flat_map(|files| files.values()) {
        for class in memchr::memmem::find_iter(file, b"org.apache.flink.") {
            // The version and the length of the class's name come first.
            let start = &file[class.saturating_sub(6)..];
            let input = &mut Input::new(start);
            if let Ok(Ok(_)) = Type::read_snapshot(input) {
                descriptions.insert(&start[..input.position()]);
            }
        }
    }
    let values = [[0; 64].to_vec(), [2; 64].to_vec(), [0, 0, 0, 1].repeat(16)];
    descriptions
        .iter()
        .flat_map(|it| values.each_ref().map(|value| [*it, value].concat()))
        .collect()
}
