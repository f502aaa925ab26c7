use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::decoder::{Decoder, Token};
use crate::error::CodecError;
use crate::standalone::decode_with;
use crate::tag;

/// A saved key or value, read without its Rust type.
///
/// It serializes to what a person expects in JSON. A map whose keys are not all text becomes a list
/// of pairs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `()` or a unit struct.
    Unit,
    /// A boolean.
    Bool(bool),
    /// An integer of any width that is not negative.
    Unsigned(u128),
    /// A negative integer of any width.
    Negative(i128),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// A string or a character.
    Text(String),
    /// A byte string.
    Bytes(Vec<u8>),
    /// An option.
    Option(Option<Box<Value>>),
    /// A sequence or a tuple.
    Sequence(Vec<Value>),
    /// A map.
    Map(Vec<(Value, Value)>),
    /// A struct's fields, with their names.
    Struct(Vec<(Arc<str>, Value)>),
    /// An enum's variant, and what it holds.
    Variant(Arc<str>, Option<Box<Value>>),
}

impl Value {
    /// Reads what one call of [`encode`](crate::encode) appended, whatever its type was.
    ///
    /// # Errors
    /// If the bytes are damaged.
    pub fn decode(bytes: &[u8]) -> Result<Self, CodecError> {
        decode_with(bytes, Self::read)
    }

    #[doc(hidden)]
    pub fn read(decoder: &mut Decoder<'_>) -> Result<Self, CodecError> {
        let inner = |decoder: &mut Decoder<'_>| decoder.nested(Self::read);
        Ok(match decoder.token()? {
            Token::Unsigned(value) => Self::Unsigned(value.into()),
            Token::Negative(value) => Self::Negative(value.into()),
            Token::U128(value) => Self::Unsigned(value),
            Token::I128(value) => value.try_into().map_or(Self::Negative(value), Self::Unsigned),
            Token::F32(value) => Self::F32(value),
            Token::F64(value) => Self::F64(value),
            Token::Bool(value) => Self::Bool(value),
            Token::Unit => Self::Unit,
            Token::None => Self::Option(None),
            Token::Some => Self::Option(Some(Box::new(inner(decoder)?))),
            Token::Text(text) => Self::Text(text.to_owned()),
            Token::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Token::Sequence => Self::Sequence(decoder.until_end(inner)?),
            Token::Map => Self::Map(decoder.until_end(|pair| Ok((inner(pair)?, inner(pair)?)))?),
            Token::Struct(names) => {
                let mut fields = Vec::new();
                for name in names {
                    if !decoder.input.eat(tag::ABSENT) {
                        fields.push((name.clone(), inner(decoder)?));
                    }
                }
                Self::Struct(fields)
            }
            Token::UnitVariant(name) => Self::Variant(name.clone(), None),
            Token::Variant(name) => Self::Variant(name.clone(), Some(Box::new(inner(decoder)?))),
        })
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unit => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Unsigned(value) => match u64::try_from(*value) {
                Ok(value) => value.serialize(serializer),
                Err(_) => value.serialize(serializer),
            },
            Self::Negative(value) => match i64::try_from(*value) {
                Ok(value) => value.serialize(serializer),
                Err(_) => value.serialize(serializer),
            },
            Self::F32(value) => value.serialize(serializer),
            Self::F64(value) => value.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Bytes(bytes) => serializer.serialize_bytes(bytes),
            Self::Option(value) => value.serialize(serializer),
            Self::Sequence(items) => items.serialize(serializer),
            Self::Map(pairs) if pairs.iter().all(|(key, _)| matches!(key, Self::Text(_))) => {
                serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
            }
            Self::Map(pairs) => pairs.serialize(serializer),
            Self::Struct(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
            }
            Self::Variant(name, None) => name.serialize(serializer),
            Self::Variant(name, Some(value)) => serializer.collect_map([(name, value)]),
        }
    }
}
