//! Fills users' types from values, and refuses whatever would lose a part of one.

use std::fmt;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, Visitor};

use crate::value::Value;

/// A value does not fit the type that it should fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueError {
    /// Such as `.legs[2].delay`.
    path: String,
    cause: String,
}

impl ValueError {
    fn inside(mut self, part: fmt::Arguments<'_>) -> Self {
        self.path = format!("{part}{}", self.path);
        self
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "at `{}`: ", self.path.trim_start_matches('.'))?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for ValueError {}

impl de::Error for ValueError {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        match found {
            de::Unexpected::Unit => {
                Self::custom(format_args!("null is not {expected}; use an Option"))
            }
            _ => Self::custom(format_args!("invalid type: {found}, expected {expected}")),
        }
    }
}

impl Value {
    /// Fills a `T`. A struct's fields are matched by name from a record, and by place from a tuple or a row.
    ///
    /// # Errors
    /// If the value does not fit. That includes a field for which `T` has no place: to drop one,
    /// declare it as [`IgnoredAny`](serde::de::IgnoredAny).
    pub fn to<T: DeserializeOwned>(&self) -> Result<T, ValueError> {
        T::deserialize(Source(self))
    }
}

#[derive(Clone, Copy)]
struct Source<'a>(&'a Value);

/// Whole decimals fill integers.
macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            self.integer(visitor)
        }
    )*};
}

impl<'de> Source<'de> {
    fn rounded(self, float: &str) -> ValueError {
        ValueError::custom(format_args!("{float} would round {}", self.0))
    }

    fn integer<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let Value::Decimal(digits) = self.0 else { return self.deserialize_any(visitor) };
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        match whole.parse::<i128>().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0')) {
            Some(number) => match (i64::try_from(number), u64::try_from(number)) {
                (Ok(number), _) => visitor.visit_i64(number),
                (_, Ok(number)) => visitor.visit_u64(number),
                _ => visitor.visit_i128(number),
            },
            None => Err(ValueError::invalid_value(de::Unexpected::Other(digits), &visitor)),
        }
    }
}

impl<'de> Deserializer<'de> for Source<'de> {
    type Error = ValueError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Integer(value) => visitor.visit_i64(*value),
            Value::Float(value) => visitor.visit_f32(*value),
            Value::Double(value) => visitor.visit_f64(*value),
            Value::Text(text) | Value::Decimal(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::List(all) => {
                let mut items = Items { all, next: 0 };
                let filled = visitor.visit_seq(&mut items)?;
                if items.next < all.len() {
                    let (found, taken) = (all.len(), items.next);
                    return Err(ValueError::custom(format_args!(
                        "it has {found} items, and the type takes {taken}"
                    )));
                }
                Ok(filled)
            }
            Value::Map(pairs) => visitor.visit_map(Pairs { rest: pairs.iter(), current: None }),
            Value::Record(record) => {
                visitor.visit_map(Fields { rest: record.fields(), current: None })
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        if matches!(self.0, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.0 {
            Value::Bytes(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        // A misspelt `Option` would otherwise be `None`, and its state lost.
        let is_homeless = |field: &&str| !fields.contains(field);
        let homeless = match self.0 {
            Value::Record(record) => {
                record.fields().map(|it| it.0).find(is_homeless).map(str::to_owned)
            }
            Value::Map(pairs) => {
                let is_field =
                    |key: &&Value| matches!(key, Value::Text(key) if !is_homeless(&key.as_str()));
                pairs.iter().map(|it| &it.0).find(|key| !is_field(key)).map(Value::to_string)
            }
            _ => None,
        };
        match homeless {
            Some(field) => Err(ValueError::custom(format_args!(
                "{name} has no field `{field}`; add or rename one, or declare it as IgnoredAny to drop it"
            ))),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        match self.0 {
            Value::Text(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Value::Record(record) if record.fields().len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields {
                    rest: record.fields(),
                    current: None,
                }))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.0 {
            Value::Decimal(digits) => {
                visitor.visit_f64(digits.parse().map_err(ValueError::custom)?)
            }
            Value::Integer(number) if *number as f64 as i128 != i128::from(*number) => {
                Err(self.rounded("f64"))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match *self.0 {
            Value::Integer(number) if number as f32 as i128 != i128::from(number) => {
                Err(self.rounded("f32"))
            }
            Value::Double(number) if f64::from(number as f32) != number && !number.is_nan() => {
                Err(self.rounded("f32"))
            }
            _ => self.deserialize_f64(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_unit()
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    serde::forward_to_deserialize_any! {
        bool char str string bytes byte_buf unit unit_struct tuple_struct map identifier
    }
}

struct Items<'a> {
    all: &'a [Value],
    next: usize,
}

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = ValueError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ValueError> {
        let at = self.next;
        let Some(item) = self.all.get(at) else { return Ok(None) };
        self.next += 1;
        seed.deserialize(Source(item))
            .map(Some)
            .map_err(|error| error.inside(format_args!("[{at}]")))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.all.len() - self.next)
    }
}

struct Pairs<'a> {
    rest: std::slice::Iter<'a, (Value, Value)>,
    current: Option<&'a (Value, Value)>,
}

impl<'de> de::MapAccess<'de> for Pairs<'de> {
    type Error = ValueError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ValueError> {
        self.current = self.rest.next();
        let Some((key, _)) = self.current else { return Ok(None) };
        seed.deserialize(Source(key))
            .map(Some)
            .map_err(|error| error.inside(format_args!("[key {key}]")))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, ValueError> {
        let (key, value) = self
            .current
            .ok_or_else(|| ValueError::custom("a value was asked for before its key"))?;
        seed.deserialize(Source(value)).map_err(|error| error.inside(format_args!("[{key}]")))
    }
}

struct Fields<'a, I> {
    rest: I,
    current: Option<(&'a str, &'a Value)>,
}

impl<'de, I: Iterator<Item = (&'de str, &'de Value)>> de::MapAccess<'de> for Fields<'de, I> {
    type Error = ValueError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ValueError> {
        self.current = self.rest.next();
        self.current
            .map(|(name, _)| seed.deserialize(BorrowedStrDeserializer::new(name)))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, ValueError> {
        let (name, value) = self
            .current
            .ok_or_else(|| ValueError::custom("a value was asked for before its name"))?;
        seed.deserialize(Source(value)).map_err(|error| error.inside(format_args!(".{name}")))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde::de::IgnoredAny;

    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct Leg {
        delay: u8,
        gate: Option<String>,
    }

    fn error<T: DeserializeOwned + fmt::Debug>(value: &Value) -> String {
        value.to::<T>().unwrap_err().to_string()
    }

    #[test]
    fn an_error_names_the_part_that_does_not_fit() {
        let legs =
            |delay| Value::record([("legs", Value::List(vec![Value::record([("delay", delay)])]))]);
        let error = |delay| error::<BTreeMap<String, Vec<Leg>>>(&legs(delay));
        assert_eq!(error(Value::Null), "at `legs[0].delay`: null is not u8; use an Option");
        assert_eq!(
            error(Value::Integer(256)),
            "at `legs[0].delay`: invalid value: integer `256`, expected u8"
        );
        assert_eq!(
            error(Value::Decimal("1.5".into())),
            "at `legs[0].delay`: invalid value: 1.5, expected u8"
        );
    }

    #[test]
    fn no_part_is_dropped_unless_the_type_says_so() {
        #[derive(Debug, Deserialize)]
        struct Dropping {
            delay: u8,
            #[serde(rename = "Gate")]
            _gate: IgnoredAny,
        }
        let leg = Value::record([("delay", Value::Integer(1)), ("Gate", Value::Text("B".into()))]);
        assert!(error::<Leg>(&leg).starts_with("Leg has no field `Gate`"));
        assert_eq!(leg.to::<Dropping>().unwrap().delay, 1);
        // A POJO's fields are in the order of their names, which nobody means.
        assert!(error::<(u8, String)>(&leg).starts_with("invalid type: map"));

        let tuple = Value::List(vec![Value::Decimal("1.00".into()), Value::Null]);
        assert_eq!(tuple.to(), Ok(Leg { delay: 1, gate: None }));
        assert_eq!(error::<(u8,)>(&tuple), "it has 2 items, and the type takes 1");
    }

    #[test]
    fn a_float_is_filled_only_with_what_it_holds_exactly() {
        assert_eq!(
            (Value::Double(0.5).to(), Value::Integer(1 << 53).to()),
            (Ok(0.5_f32), Ok(2_f64.powi(53)))
        );
        assert_eq!(error::<f32>(&Value::Double(0.1)), "f32 would round 0.1");
        assert_eq!(error::<f64>(&Value::Integer(i64::MAX)), "f64 would round 9223372036854775807");
    }

    #[test]
    fn enums_and_bytes_fill_their_usual_types() {
        #[derive(Debug, Deserialize, PartialEq)]
        enum Side {
            Left(Vec<u8>),
            Neither,
        }
        assert_eq!(
            Value::record([("Left", Value::Bytes(vec![255]))]).to(),
            Ok(Side::Left(vec![255]))
        );
        assert_eq!(Value::Text("Neither".into()).to(), Ok(Side::Neither));
    }
}
