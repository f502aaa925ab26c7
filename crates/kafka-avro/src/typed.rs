//! Fills a Rust type from a value. What the type asks for decides the form of a time or a decimal.

use std::fmt::Display;

use apache_avro::Schema;
use apache_avro::types::Value;
use serde::de::value::{Error, MapAccessDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, Visitor};

use crate::logical;
use crate::named::Names;

/// A value outside any union, with its own type.
#[derive(Clone, Copy)]
pub(crate) struct Typed<'a> {
    value: &'a Value,
    schema: &'a Schema,
    names: &'a Names,
}

impl<'a> Typed<'a> {
    pub(crate) fn new(value: &'a Value, schema: &'a Schema, names: &'a Names) -> Self {
        let (value, schema) = names.open(value, schema);
        Self { value, schema, names }
    }

    fn decimal(self) -> Option<String> {
        logical::decimal_text(self.value, self.schema)
    }
}

fn wrong(cause: impl Display) -> Error {
    Error::custom(cause)
}

macro_rules! forward {
    ($to:ident: $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$to(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Typed<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { value, schema, names } = self;
        match (value, schema) {
            (Value::Null, _) => visitor.visit_unit(),
            (Value::Boolean(yes), _) => visitor.visit_bool(*yes),
            (Value::Int(number) | Value::TimeMillis(number), _) => visitor.visit_i32(*number),
            (Value::Long(number) | Value::TimeMicros(number), _) => visitor.visit_i64(*number),
            (Value::Float(number), _) => visitor.visit_f32(*number),
            (Value::Double(number), _) => visitor.visit_f64(*number),
            (Value::String(text) | Value::Enum(_, text), _) => visitor.visit_str(text),
            (Value::Uuid(id), _) => visitor.visit_string(id.to_string()),
            (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => visitor.visit_bytes(bytes),
            (Value::Duration(duration), _) => visitor.visit_bytes(&<[u8; 12]>::from(duration)),
            (Value::Array(items), Schema::Array(array)) => {
                let items = items.iter().map(|item| Typed::new(item, &array.items, names));
                SeqDeserializer::new(items).deserialize_any(visitor)
            }
            (Value::Map(entries), Schema::Map(map)) => {
                let entry =
                    |(key, value)| (String::as_str(key), Typed::new(value, &map.types, names));
                visitor.visit_map(Fields::new(entries.iter().map(entry)))
            }
            (Value::Record(values), Schema::Record(record)) => {
                let fields = values.iter().zip(&record.fields);
                visitor.visit_map(Fields::new(fields.map(|((name, value), field)| {
                    (name.as_str(), Typed::new(value, &field.schema, names))
                })))
            }
            _ => match (self.decimal(), logical::millis(value, schema)) {
                (Some(digits), _) => visitor.visit_string(digits),
                (_, Some(millis)) => visitor.visit_i64(millis),
                _ => Err(wrong("a value does not fit its schema")),
            },
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match logical::time_text(self.value, self.schema) {
            Some(text) => visitor.visit_string(text.map_err(wrong)?),
            None => self.deserialize_any(visitor),
        }
    }

    /// No time in milliseconds fits, so a date gives its days.
    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Date(days) => visitor.visit_i32(*days),
            _ => self.deserialize_i64(visitor),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.decimal().and_then(|digits| digits.parse().ok()) {
            Some(whole) => visitor.visit_i64(whole),
            None => self.deserialize_any(visitor),
        }
    }

    /// The library writes a `u64` that is too large for a `long` as eight bytes.
    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Fixed(8, bytes) => {
                visitor.visit_u64(u64::from_le_bytes(bytes[..].try_into().map_err(wrong)?))
            }
            _ => self.deserialize_i64(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.decimal() {
            Some(digits) => visitor.visit_f64(digits.parse().map_err(wrong)?),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Decimal(units) => visitor.visit_byte_buf(units.try_into().map_err(wrong)?),
            Value::Uuid(id) => visitor.visit_bytes(id.as_bytes()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Bytes(bytes) | Value::Fixed(_, bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// A symbol names a variant without data, and a record the variant that holds it.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.value, self.schema) {
            (Value::String(symbol) | Value::Enum(_, symbol), _) => {
                visitor.visit_enum(symbol.as_str().into_deserializer())
            }
            (_, Schema::Record(record)) => {
                let variant = Fields::new([(record.name.name(), self)].into_iter());
                visitor.visit_enum(MapAccessDeserializer::new(variant))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward!(deserialize_i32: deserialize_i16 deserialize_u16 deserialize_u32);
    forward!(deserialize_i64: deserialize_i8 deserialize_u8 deserialize_i128 deserialize_u128);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_string);
    forward!(deserialize_bytes: deserialize_byte_buf);
    serde::forward_to_deserialize_any! { bool char unit unit_struct tuple_struct map struct identifier }
}

impl IntoDeserializer<'_> for Typed<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Names the field in an error.
struct Fields<'a, I> {
    rest: I,
    current: Option<(&'a str, Typed<'a>)>,
}

impl<I> Fields<'_, I> {
    fn new(rest: I) -> Self {
        Self { rest, current: None }
    }
}

impl<'de, 'a, I: Iterator<Item = (&'a str, Typed<'a>)>> MapAccess<'de> for Fields<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = self.rest.next();
        self.current.map(|(name, _)| seed.deserialize(name.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (name, value) = self.current.ok_or_else(|| wrong("a value is read before its key"))?;
        seed.deserialize(value).map_err(|cause| wrong(format_args!("field `{name}`: {cause}")))
    }
}
