use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use holdpoint_codec::{Value, ValueWriter, decode, encode, key_hash, owner};
use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u32),
    Line(i8, i64),
    Label { text: String, initial: char },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Inside {
    Empty,
    Full { shape: Shape, address: IpAddr },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "content")]
enum Beside {
    Empty,
    Full(u8),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Bare {
    Number(i64),
    Shapes(Vec<Shape>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    id: u8,
    #[serde(flatten)]
    rest: BTreeMap<String, Option<u8>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Nothing;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Everything {
    integers: (u8, i16, u64, i64, u128, i128),
    floats: (f32, f64),
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<bool>,
    options: Vec<Option<Option<()>>>,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    by_pair: BTreeMap<(u8, bool), Nothing>,
    shapes: Vec<Shape>,
    tagged: (Inside, Inside, Beside, Beside, Bare, Bare),
    flat: Flat,
    took: Duration,
}

fn any_shape() -> impl Strategy<Value = Shape> {
    prop_oneof![
        Just(Shape::Point),
        any::<u32>().prop_map(Shape::Circle),
        any::<(i8, i64)>().prop_map(|(a, b)| Shape::Line(a, b)),
        (".{0,60}", any::<char>()).prop_map(|(text, initial)| Shape::Label { text, initial }),
    ]
}

prop_compose! {
    pub(crate) fn any_everything()(
        (wide, shift) in (any::<i128>(), 0..128_u32),
        floats in (-1e30..1e30_f32, -1e300..1e300_f64),
        (skipped, options, bytes) in any::<(Option<bool>, Vec<Option<Option<()>>>, Vec<u8>)>(),
        shapes in proptest::collection::vec(any_shape(), 1..6),
    ) -> Everything {
        let n = wide >> shift;
        let full = Inside::Full { shape: shapes[0].clone(), address: [10, 0, 0, n as u8].into() };
        let bare = (Bare::Number(n as i64), Bare::Shapes(shapes.clone()));
        Everything {
            integers: (n as u8, n as i16, n as u64, n as i64, n as u128, n),
            by_pair: [((n as u8, true), Nothing)].into(),
            tagged: (Inside::Empty, full, Beside::Empty, Beside::Full(n as u8), bare.0, bare.1),
            flat: Flat { id: 1, rest: [("a".to_owned(), None), ("b".to_owned(), Some(2))].into() },
            took: Duration::from_nanos(n as u64),
            floats, skipped, options, bytes, shapes,
        }
    }
}

pub(crate) fn encoded(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).unwrap();
    bytes
}

pub(crate) fn config(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn all_of_serdes_data_model_comes_back() {
    proptest!(config(200), |(batch in proptest::collection::vec(any_everything(), 0..3))| {
        prop_assert_eq!(decode::<Vec<Everything>>(&encoded(&batch)).unwrap(), batch);
    });
}

#[test]
fn cut_bytes_are_an_error_and_flipped_ones_never_a_panic() {
    proptest!(config(4), |(value in any_everything(), flip in 1..=255_u8)| {
        let bytes = encoded(&value);
        for at in 0..bytes.len() {
            prop_assert!(decode::<Everything>(&bytes[..at]).is_err());
            let mut flipped = bytes.clone();
            flipped[at] ^= flip;
            let _ = (decode::<Everything>(&flipped), decode::<serde_json::Value>(&flipped));
        }
    });
}

#[test]
fn a_number_under_the_tag_of_negative_ones_keeps_its_own_sign() {
    let value = Value::decode(&[&[0x91][..], &5_i128.to_le_bytes(), &[0; 4]].concat()).unwrap();
    assert_eq!(value, Value::Unsigned(5));
    assert_eq!(decode::<u8>(&ValueWriter::standalone(&value).unwrap()).unwrap(), 5);
}

#[test]
fn a_variant_whose_content_is_left_out_is_no_empty_map() {
    let error = decode::<serde_json::Value>(b"\xA1\x00\x9F\x01\xB1V\x03\0\0\0").unwrap_err();
    assert_eq!(error.to_string(), "field `V`: only a struct's field can be left out");
}

#[test]
fn huge_lengths_and_endless_nesting_are_refused() {
    let error = |body: &[u8]| {
        decode::<serde_json::Value>(&[body, &[0; 4]].concat()).unwrap_err().to_string()
    };
    assert_eq!(
        error(&[0x99, 0x87, 255, 255, 255, 255, 255, 255, 255, 255]),
        "the data ends too early"
    );
    assert_eq!(error(&[0x9B; 100_000]), "the value nests more than 256 deep");
    assert_eq!(
        error(&[0x9E, 0x83, 255, 255, 255, 255]),
        "shape 4294967295 is not in the dictionary"
    );
}

#[test]
fn whatever_is_not_too_deep_to_write_can_be_read() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Nest {
        End,
        Tuple(Box<Nest>, u8),
        Struct { inner: Option<Box<Nest>> },
    }
    let (mut nest, mut bytes, mut levels) = (Nest::End, Vec::new(), 0);
    while encode(&nest, &mut bytes).is_ok() {
        assert_eq!(decode::<Nest>(&std::mem::take(&mut bytes)).unwrap(), nest);
        levels += 1;
        let inner = Box::new(nest);
        nest =
            if levels < 10 { Nest::Struct { inner: Some(inner) } } else { Nest::Tuple(inner, 0) };
    }
    assert!(levels > 100 && bytes.is_empty());
}

#[test]
fn structs_that_share_a_name_or_outnumber_the_short_tags_keep_their_fields() {
    struct Named(&'static [&'static str]);
    impl Serialize for Named {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            use serde::ser::SerializeStruct;
            let mut fields = serializer.serialize_struct("Named", self.0.len())?;
            for (index, name) in self.0.iter().enumerate() {
                fields.serialize_field(name, &Named(&self.0[..index.min(2)]))?;
            }
            fields.end()
        }
    }
    const NAMES: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let slices = (0..10).flat_map(|start| {
        (start..10).chain((start..10).rev()).map(move |end| Named(&NAMES[start..end]))
    });
    let all: Vec<_> = slices.collect();
    assert_eq!(decode::<serde_json::Value>(&encoded(&all)).unwrap(), json!(all));
}

#[test]
fn the_encoding_and_the_hash_never_change() {
    let value = (300_u32, -2_i8, Shape::Label { text: "hi".into(), initial: 'h' });
    let expected = b"\x9B\x81\x2C\x01\x88\x01\xA1\x00\xE1\xB2hi\xB1h\x9D\x01\xB5Label\x02\xB4text\xB7initial\x15\0\0\0";
    assert_eq!(encoded(&value), expected);
    // The first output of SplitMix64 from the seed 0, and that mix of XXH3's hash of nothing.
    assert_eq!(key_hash(&0_u8), 0xE220_A839_7B1D_CDAF);
    assert_eq!(key_hash(""), key_hash(&0x2D06_8005_38D3_94C2_u64));
    assert_eq!(key_hash(&value), 5_343_989_306_358_887_960);
    assert_eq!(key_hash("UA"), key_hash(&"UA".to_owned()));
    assert_eq!(key_hash(&-7_i8), key_hash(&-7_i128));
}

/// The numbers come from another implementation of the rules in `docs/format.md`.
#[test]
fn the_hashes_of_rarer_keys_are_those_of_version_1() {
    assert_eq!(key_hash(&(1.5_f32, -0.0_f64, f64::NAN)), 0x229E_7B97_1175_D0DB);
    assert_eq!(key_hash(c"ab"), 0x513B_1D22_577C_86DD);
    assert_eq!(key_hash(&BTreeMap::from([(1, true), (2, false)])), 0x14CE_EDCC_E45D_513F);
    assert_eq!(key_hash(&((), 'ß')), 0xE53E_D754_857F_7B35);
    assert_eq!(key_hash(&-(1_i128 << 100)), 0xC008_B9B5_219D_4CEC);
    assert_eq!(key_hash(&IpAddr::from([10, 0, 0, 1])), 0xA58E_93D6_802C_F740);
    assert_eq!(
        key_hash(&[12, 100, 200, 2000].map(|length| "x".repeat(length))),
        0x4B3F_6A81_591C_9CFA
    );
}

#[test]
fn workers_own_equal_shares_of_consecutive_keys() {
    let mut counts = [0; 7];
    (0..70_000_u64).for_each(|key| counts[owner(key_hash(&key), 7) as usize] += 1);
    assert!(counts.iter().all(|count| (9_600..10_400).contains(count)), "{counts:?}");
    assert_eq!((owner(0, 7), owner(u64::MAX, 7)), (0, 6));
}
