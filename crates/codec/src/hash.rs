//! A key's place. Stored checkpoints depend on every bit of this, so it never changes.

use serde::{Serialize, ser};

use crate::error::CodecError;
use crate::scalar::put_unsigned;
use crate::tag;
use crate::value::Value;

/// The hash that decides which worker owns a key, and where the key is kept.
///
/// It is the same in every process and every release. It depends only on the values that the key
/// serializes: `String` and `&str` agree, and so do integers of different widths.
#[inline]
pub fn key_hash<K: Serialize + ?Sized>(key: &K) -> u64 {
    let mut hasher = Hasher(0);
    // A key that cannot be serialized is reported when it is saved.
    let _ = key.serialize(&mut hasher);
    hasher.0
}

/// What [`key_hash`] gave for the key that was saved as `key`.
pub fn saved_key_hash(key: &Value) -> u64 {
    let mut hasher = Hasher(0);
    hasher.value(key);
    hasher.0
}

/// The part of a hash that orders keys among workers, shards and blocks.
#[inline]
pub(crate) fn position(hash: u64) -> u64 {
    hash >> 32
}

/// The worker, out of `workers`, whose range holds `hash`.
#[inline]
pub fn owner(hash: u64, workers: u32) -> u32 {
    ((position(hash) * u64::from(workers)) >> 32) as u32
}

/// Bytes that are equal when the keys are, whichever dictionaries they were written with.
pub fn saved_key_identity(key: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    identify(key, &mut bytes);
    bytes
}

fn identify(value: &Value, out: &mut Vec<u8>) {
    fn put(out: &mut Vec<u8>, tag: u8, length: usize, bytes: &[u8]) {
        out.push(tag);
        put_unsigned(out, length as u64);
        out.extend_from_slice(bytes);
    }
    match value {
        Value::Unit => out.push(tag::UNIT),
        Value::Bool(value) => out.push(if *value { tag::TRUE } else { tag::FALSE }),
        Value::Unsigned(number) => put(out, tag::U128, 0, &number.to_be_bytes()),
        Value::Negative(number) => put(out, tag::I128, 0, &number.to_be_bytes()),
        Value::F32(number) => identify(&Value::F64((*number).into()), out),
        Value::F64(number) => put(out, tag::F64, 0, &float_word(*number).to_be_bytes()),
        Value::Text(text) => put(out, tag::TEXT, text.len(), text.as_bytes()),
        Value::Bytes(bytes) => put(out, tag::BYTES, bytes.len(), bytes),
        Value::Option(inner) => {
            put(out, tag::SOME, inner.iter().len(), &[]);
            inner.iter().for_each(|inner| identify(inner, out));
        }
        Value::Sequence(items) => {
            put(out, tag::SEQUENCE, items.len(), &[]);
            items.iter().for_each(|item| identify(item, out));
        }
        Value::Map(pairs) => {
            put(out, tag::MAP, pairs.len(), &[]);
            pairs.iter().flat_map(|(key, item)| [key, item]).for_each(|item| identify(item, out));
        }
        Value::Struct(fields) => {
            put(out, tag::STRUCT, fields.len(), &[]);
            for (name, field) in fields {
                put(out, tag::TEXT, name.len(), name.as_bytes());
                identify(field, out);
            }
        }
        Value::Variant(name, inner) => {
            let tag = if inner.is_some() { tag::VARIANT } else { tag::UNIT_VARIANT };
            put(out, tag, name.len(), name.as_bytes());
            inner.iter().for_each(|inner| identify(inner, out));
        }
    }
}

/// One step of SplitMix64.
#[inline]
pub fn mix(word: u64) -> u64 {
    let word = word.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    word ^ (word >> 31)
}

struct Hasher(u64);

impl Hasher {
    #[inline]
    fn word(&mut self, word: u64) {
        self.0 = mix(self.0 ^ word);
    }

    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.word(xxhash_rust::xxh3::xxh3_64(bytes));
    }

    fn unsigned(&mut self, value: u128) {
        self.word(value as u64);
        if u64::try_from(value).is_err() {
            self.word((value >> 64) as u64);
        }
    }

    fn signed(&mut self, value: i128) {
        match i64::try_from(value) {
            Ok(value) => self.word(value as u64),
            Err(_) => self.unsigned(value as u128),
        }
    }

    fn value(&mut self, value: &Value) {
        match value {
            Value::Unit => {}
            Value::Bool(value) => self.word((*value).into()),
            Value::Unsigned(value) => self.unsigned(*value),
            Value::Negative(value) => self.signed(*value),
            Value::F32(value) => self.word(float_word((*value).into())),
            Value::F64(value) => self.word(float_word(*value)),
            Value::Text(text) => self.bytes(text.as_bytes()),
            Value::Bytes(bytes) => self.bytes(bytes),
            Value::Option(inner) => {
                self.word(inner.is_some().into());
                inner.iter().for_each(|inner| self.value(inner));
            }
            Value::Sequence(items) => items.iter().for_each(|item| self.value(item)),
            Value::Map(pairs) => {
                pairs
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .for_each(|item| self.value(item));
            }
            Value::Struct(fields) => fields.iter().for_each(|(_, field)| self.value(field)),
            Value::Variant(name, inner) => {
                self.bytes(name.as_bytes());
                inner.iter().for_each(|inner| self.value(inner));
            }
        }
    }
}

/// Wrappers that make floats `Eq` take all NaNs as one key, and both zeros as another.
fn float_word(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

type Done = Result<(), CodecError>;

/// Writes serializer methods that hash their arguments and cannot fail.
macro_rules! methods {
    ($this:ident -> $output:ty = $result:expr; $($method:ident($($name:tt: $kind:ty),*) $body:block)*) => {$(
        #[inline]
        fn $method($this, $($name: $kind),*) -> Result<$output, CodecError> {
            $body
            Ok($result)
        }
    )*};
}

impl ser::Serializer for &mut Hasher {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods! { self -> () = ();
        serialize_bool(value: bool) { self.word(value.into()); }
        serialize_u8(value: u8) { self.word(value.into()); }
        serialize_u16(value: u16) { self.word(value.into()); }
        serialize_u32(value: u32) { self.word(value.into()); }
        serialize_u64(value: u64) { self.word(value); }
        serialize_u128(value: u128) { self.unsigned(value); }
        serialize_i8(value: i8) { self.word(value as u64); }
        serialize_i16(value: i16) { self.word(value as u64); }
        serialize_i32(value: i32) { self.word(value as u64); }
        serialize_i64(value: i64) { self.word(value as u64); }
        serialize_i128(value: i128) { self.signed(value); }
        serialize_f32(value: f32) { self.word(float_word(value.into())); }
        serialize_f64(value: f64) { self.word(float_word(value)); }
        serialize_char(value: char) { self.bytes(value.encode_utf8(&mut [0; 4]).as_bytes()); }
        serialize_str(value: &str) { self.bytes(value.as_bytes()); }
        serialize_bytes(value: &[u8]) { self.bytes(value); }
        serialize_none() { self.word(0); }
        serialize_unit() {}
        serialize_unit_struct(_: &str) {}
        serialize_unit_variant(_: &str, _: u32, name: &str) { self.bytes(name.as_bytes()); }
    }

    methods! { self -> Self = self;
        serialize_seq(_: Option<usize>) {}
        serialize_tuple(_: usize) {}
        serialize_tuple_struct(_: &str, _: usize) {}
        serialize_map(_: Option<usize>) {}
        serialize_struct(_: &str, _: usize) {}
        serialize_tuple_variant(_: &str, _: u32, name: &str, _: usize) { self.bytes(name.as_bytes()); }
        serialize_struct_variant(_: &str, _: u32, name: &str, _: usize) { self.bytes(name.as_bytes()); }
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.word(1);
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_variant<T>(self, _: &str, _: u32, name: &str, value: &T) -> Done
    where
        T: Serialize + ?Sized,
    {
        self.bytes(name.as_bytes());
        value.serialize(self)
    }
}

macro_rules! parts {
    ($($kind:ident { $($method:ident($($name:ty)?))* })*) => {$(
        impl ser::$kind for &mut Hasher {
            type Ok = ();
            type Error = CodecError;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Done {
                    value.serialize(&mut **self)
                }
            )*

            #[inline]
            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&str) }
    SerializeStructVariant { serialize_field(&str) }
}
