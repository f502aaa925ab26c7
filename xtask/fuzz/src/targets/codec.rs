//! A value with its dictionary. Every way to read it agrees, and it can be written again.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_codec::{
    Decoder, Dictionary, EncodedKey, Renumbering, UnreadFields, Value, ValueWriter, decode, encode,
    key_hash, saved_key_hash,
};
use holdpoint_core::Section;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{assert_same, ok};
use crate::fixtures;

/// Has each of serde's forms.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Typed {
    Unit,
    Numbers(u8, i64, u128, i128),
    Floats(f32, f64),
    Texts(char, String, serde_bytes::ByteBuf),
    List(Vec<Typed>),
    Map(BTreeMap<(bool, i16), Option<Typed>>),
    Struct {
        count: u32,
        #[serde(default, alias = "label", skip_serializing_if = "Option::is_none")]
        name: Option<String>,
    },
    Flattened {
        id: u64,
        #[serde(flatten)]
        rest: Tagged,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Tagged {
    Empty,
    Sizes { sizes: Vec<u16> },
}

pub(super) fn run(input: &[u8]) -> Option<()> {
    let (untyped, typed) = (ok(Value::decode(input)), ok(decode::<Typed>(input)));
    assert_eq!(ok(decode::<IgnoredAny>(input)).is_some(), untyped.is_some(), "ignoring it");
    let mut unread = UnreadFields::default();
    assert_same(&ok(unread.decode(input)), &typed, "watching for unread fields");
    assert_same(&ok(unread.decode_data(input)), &typed, "searching for unread fields");
    if let Some(typed) = typed {
        let bytes = encoded(&typed);
        assert_same(&decode(&bytes).unwrap(), &typed, "a typed value that is written again");
        assert_eq!(saved_key_hash(&Value::decode(&bytes).unwrap()), key_hash(&typed));
    }

    let value = untyped?;
    let again = Value::decode(&ValueWriter::standalone(&value).unwrap());
    assert_same(&again.unwrap(), &value, "a value that is written again");
    serde_json::to_vec(&value).unwrap();
    renumber(input, &value);
    Some(())
}

/// Copies the value to another dictionary, as a merge does.
fn renumber(input: &[u8], value: &Value) {
    let (rest, length) = input.split_last_chunk().unwrap();
    let (bytes, names) = rest.split_at(rest.len() - u32::from_le_bytes(*length) as usize);
    let from = Arc::new(Dictionary::decode(names).unwrap());
    assert_eq!(Decoder::new(bytes, &from).skip().unwrap(), bytes);

    let (mut to, mut copy) = (Arc::new(Dictionary::decode(b"\x01\xB1x").unwrap()), Vec::new());
    match Renumbering::between(&from, &mut to) {
        Some(numbers) => numbers.copy(bytes, &mut copy).unwrap(),
        None => copy.extend(bytes),
    }
    assert_same(&Value::read(&mut Decoder::new(&copy, &to)).unwrap(), value, "a renumbered value");
    assert!(EncodedKey(bytes, &from).equals(EncodedKey(&copy, &to)).unwrap());
}

fn encoded(typed: &Typed) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(typed, &mut bytes).unwrap();
    bytes
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let typed = [
        Typed::Numbers(7, -300, u128::MAX, i128::MIN),
        Typed::List(vec![Typed::Unit, Typed::Floats(0.5, f64::NAN)]),
        Typed::Texts('é', "text".repeat(13), vec![0xFF].into()),
        Typed::Map([((true, -1), None), ((false, 2), Some(Typed::Unit))].into()),
        Typed::Struct { count: 1, name: None },
        Typed::Struct { count: 1 << 20, name: Some("Ada".to_owned()) },
        Typed::Flattened { id: 1, rest: Tagged::Empty },
        Typed::Flattened { id: 2, rest: Tagged::Sizes { sizes: vec![1, 1000] } },
    ];
    let sections = fixtures::parts().into_iter().flat_map(|(_, part)| part.sections);
    let saved = sections.filter_map(|(name, section)| match section {
        Section::Inline(bytes) if name != "keyed" && bytes.len() < 1000 => Some(bytes),
        _ => None,
    });
    typed.iter().map(encoded).chain(saved).collect()
}
