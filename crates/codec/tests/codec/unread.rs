use std::collections::BTreeMap;

use holdpoint_codec::UnreadFields;
use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::encoding::{Everything, any_everything, config, encoded};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Before {
    count: u32,
    parts: Parts,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Parts {
    left: u8,
    right: u8,
}

#[derive(Serialize, Deserialize)]
struct Renamed {
    #[serde(default)]
    rows: u32,
    parts: Parts,
}

#[derive(Serialize, Deserialize)]
struct Aliased {
    #[serde(alias = "count")]
    rows: u32,
    #[serde(alias = "parts")]
    pieces: Parts,
}

#[derive(Serialize, Deserialize)]
struct Nothing {}

#[derive(Serialize, Deserialize)]
struct Nested<T> {
    inner: Vec<Option<BTreeMap<String, Outside<T>>>>,
}

#[derive(Serialize, Deserialize)]
enum Outside<T> {
    Open(T),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type")]
enum Inside<A, B> {
    First(A),
    Second(B),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Bare<T> {
    Number(u8),
    Other(T),
}

#[derive(Serialize, Deserialize)]
struct Flat<T> {
    id: u8,
    #[serde(flatten)]
    rest: T,
}

fn unread<T: Serialize + DeserializeOwned>(saved: &impl Serialize) -> String {
    let mut unread = UnreadFields::default();
    unread.decode_data::<T>(&encoded(saved)).unwrap();
    unread.to_string()
}

#[test]
fn a_renamed_field_is_named_by_its_path_and_without_the_keys_of_maps() {
    let map = BTreeMap::from([("a secret".to_owned(), Outside::Open(Before::default()))]);
    let saved = Nested { inner: vec![None, Some(map)] };
    assert_eq!(unread::<Nested<Renamed>>(&saved), "`inner.Open.count`");
    assert_eq!(unread::<Nested<Nothing>>(&saved), "`inner.Open.count`, `inner.Open.parts`");
    assert_eq!(unread::<Nested<Aliased>>(&saved), "");

    let mut unread = UnreadFields::default();
    unread.decode::<Nested<Aliased>>(&encoded(&saved)).unwrap();
    assert!(unread.is_empty());
    unread.decode::<Nested<Renamed>>(&encoded(&saved)).unwrap();
    assert_eq!(unread.to_string(), "`inner.Open.count`");
}

#[test]
fn fields_are_found_inside_the_types_that_serde_buffers() {
    let before = Before::default;
    let flat = Flat { id: 1, rest: before() };
    assert_eq!(unread::<Flat<Renamed>>(&flat), "`count`");
    assert_eq!(unread::<Flat<Nothing>>(&flat), "`count`, `parts`");
    assert_eq!(unread::<Flat<Aliased>>(&flat), "");
    assert_eq!(unread::<Renamed>(&flat), "`count`, `id`");

    assert_eq!(unread::<Bare<Renamed>>(&Bare::Other(before())), "`count`");
    assert_eq!(unread::<Bare<Aliased>>(&Bare::Other(before())), "");

    let tagged = [Inside::First(before()), Inside::Second(before())];
    assert_eq!(unread::<[Inside<Before, Renamed>; 2]>(&tagged), "`count`");
    assert_eq!(unread::<[Inside<Aliased, Renamed>; 2]>(&tagged), "`count`");
    assert_eq!(unread::<[Inside<Aliased, Before>; 2]>(&tagged), "");
}

#[test]
fn a_type_that_has_not_changed_reads_all_its_fields() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "written_but_never_read")]
    struct Labelled {
        anything: serde_json::Value,
    }
    let labelled = Labelled { anything: serde_json::json!({ "a": [{ "b": null }] }) };
    assert_eq!(unread::<Labelled>(&labelled), "");
    proptest!(config(50), |(value in any_everything())| {
        prop_assert_eq!(unread::<Everything>(&value), "");
    });
}
