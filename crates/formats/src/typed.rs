//! Fills a user's type from a row.

use std::any::type_name;
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use holdpoint_core::Timestamp;
use serde::de::value::SeqDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use crate::cell::Kind;
use crate::error::{BadRow, quoted};
use crate::lines::padding;
use crate::row::Row;
use crate::value::{self, Decimal, TimeFormat};
use crate::variant::InVariant;

/// Reads rows as the type `T`.
///
/// `T` may be a wrapper that also has room for a bad row, such as `Result<Order, BadRow>`. Serde
/// would expect each row to name its variant, and so reject them all. Such a row is read as the
/// content of the good variant.
#[derive(Debug)]
pub struct Typed<T> {
    /// The wrapper's variants, the good one first.
    variants: Option<[&'static str; 2]>,
    record: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Default for Typed<T> {
    fn default() -> Self {
        let Shape { name, variants, .. } = shape_of::<T>(None);
        let holds_bad_row =
            |variant| shape_of::<T>(Some(variant)).fields == shape_of::<BadRow>(None).fields;
        let variants = match *variants {
            [good, bad] | [bad, good] if holds_bad_row(bad) => Some([good, bad]),
            [good, bad] if matches!(name, "Result" | "Either") => Some([good, bad]),
            _ => None,
        };
        Self { variants, record: PhantomData }
    }
}

#[allow(clippy::missing_errors_doc, reason = "the error is a row that does not fit the type")]
impl<T: DeserializeOwned> Typed<T> {
    /// The names of the record's fields, or none if it is not a plain struct.
    pub fn fields(&self) -> &'static [&'static str] {
        shape_of::<T>(self.variants.map(|[good, _]| good)).fields
    }

    /// Reads a row of CSV or Parquet: by name into a struct or a map, or by place into a tuple.
    pub fn csv(&self, row: &Row<'_>) -> Result<T, BadRow> {
        let content = Columns { row, next: 0 };
        match self.variants {
            Some([name, _]) => T::deserialize(InVariant { name, content }),
            None => T::deserialize(content),
        }
        .map_err(|Failure(bad)| bad)
    }

    /// Reads a line of JSON as serde has it.
    pub fn json(row: &Row<'_>) -> Result<T, BadRow> {
        let text = json_text(row);
        holdpoint_quick_json::read(text)
            .map_or_else(|| serde_json::from_slice(text).map_err(bad_json), Ok)
    }

    /// Reads a line of JSON that need not name the wrapper's variant.
    pub fn json_unwrapped(&self, row: &Row<'_>) -> Result<T, BadRow> {
        let text = json_text(row);
        let first_key = text.splitn(3, |&byte| byte == b'"').nth(1);
        match self.variants {
            Some(all @ [name, _]) if !all.iter().any(|it| Some(it.as_bytes()) == first_key) => {
                let content = &mut serde_json::Deserializer::from_slice(text);
                let record = T::deserialize(InVariant { name, content: &mut *content });
                record.and_then(|record| content.end().map(|()| record)).map_err(bad_json)
            }
            _ => Self::json(row),
        }
    }
}

#[inline]
fn json_text<'a>(row: &Row<'a>) -> &'a [u8] {
    row.bytes[padding(row.bytes)..].trim_ascii_end()
}

fn bad_json(error: serde_json::Error) -> BadRow {
    BadRow::new(error.to_string().replace(" at line 1 column ", " at byte "))
}

/// What a type asks of a deserializer first.
#[derive(Default)]
struct Shape {
    name: &'static str,
    fields: &'static [&'static str],
    variants: &'static [&'static str],
}

/// The shape of `T`, or of the content of its `variant`.
fn shape_of<T: DeserializeOwned>(variant: Option<&'static str>) -> Shape {
    let mut shape = Shape::default();
    let content = Probe(&mut shape);
    // The probe always fails: it is only there to be told the names.
    let _ = match variant {
        Some(name) => T::deserialize(InVariant { name, content }),
        None => T::deserialize(content),
    };
    shape
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Failure(#[from] BadRow);

impl de::Error for Failure {
    fn custom<M: fmt::Display>(message: M) -> Self {
        Self(BadRow::new(message))
    }
}

struct Probe<'a>(&'a mut Shape);

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Failure> {
        Err(de::Error::custom("not a struct"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        self.0.fields = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        (self.0.name, self.0.variants) = (name, variants);
        self.deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_some(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct newtype_struct seq tuple tuple_struct map identifier ignored_any
    }
}

/// A row as a map from names to values, or as a sequence of values.
struct Columns<'a> {
    row: &'a Row<'a>,
    next: usize,
}

impl Columns<'_> {
    fn take<'de, S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        let (row, field) = (self.row, self.next);
        self.next += 1;
        let name = || &row.context.fields[field].name;
        // To serde, a `Timestamp` is an `i64`.
        let fills_timestamp = [type_name::<Timestamp>(), type_name::<Option<Timestamp>>()]
            .contains(&type_name::<S::Value>());
        seed.deserialize(Column { row, field, fills_timestamp })
            .map_err(|bad| Failure(bad.0.in_field(name())))
    }
}

impl<'de> de::Deserializer<'de> for Columns<'_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_map(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_seq(self)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_seq(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct map struct enum identifier ignored_any
    }
}

impl<'de> de::MapAccess<'de> for Columns<'_> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let field = self.row.context.fields.get(self.next);
        field.map(|field| seed.deserialize(field.name.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        self.take(seed)
    }
}

impl<'de> de::SeqAccess<'de> for Columns<'_> {
    type Error = Failure;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        (self.next < self.row.cells.len()).then(|| self.take(seed)).transpose()
    }
}

struct Column<'a> {
    row: &'a Row<'a>,
    field: usize,
    fills_timestamp: bool,
}

impl<'a> Column<'a> {
    fn text(&self) -> Result<Cow<'a, str>, Failure> {
        match self.kind() {
            Kind::Text => Ok(String::from_utf8_lossy(self.bytes())),
            Kind::Null => Err(self.is_not("text")),
            _ => Ok(self.row.text(self.field)?.unwrap_or_default()),
        }
    }

    fn kind(&self) -> Kind {
        self.row.cells[self.field].kind
    }

    /// A number of a format with types, which may not be finite.
    fn float<F: std::str::FromStr>(&self) -> Option<F> {
        (self.kind() == Kind::JsonNumber)
            .then(|| str::from_utf8(self.bytes()).ok()?.parse().ok())?
    }

    fn bytes(&self) -> &'a [u8] {
        self.row.cells[self.field].of(self.row.bytes)
    }

    fn is_not(&self, what: &str) -> Failure {
        let value =
            if self.kind() == Kind::Null { "null".to_owned() } else { quoted(self.bytes()) };
        de::Error::custom(format_args!("{value} is not {what}"))
    }

    /// A number in a `Timestamp` is its milliseconds, unless the time format says how to read numbers.
    fn is_time(&self) -> bool {
        let is_millis = || {
            use TimeFormat::{Auto, DayFirst, MonthFirst};
            matches!(self.row.context.time.format, Auto | DayFirst | MonthFirst)
                && value::is_number(value::trim(self.bytes()))
        };
        self.kind() == Kind::Time || self.fills_timestamp && !is_millis()
    }

    fn number(&self) -> Result<Decimal, Failure> {
        self.row.decimal(self.field)?.ok_or_else(|| self.is_not("a number"))
    }
}

macro_rules! whole_numbers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
            let number = if self.is_time() {
                self.row.time(self.field)?.as_millis().into()
            } else {
                self.number()?
            };
            let whole = match number.to_i64() {
                Some(whole) => whole.try_into().ok(),
                None => number.to_string().parse::<$type>().ok(),
            };
            let expected = concat!("a whole number that fits ", stringify!($type));
            visitor.$visit(whole.ok_or_else(|| self.is_not(expected))?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Column<'_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.kind() {
            Kind::Null => visitor.visit_unit(),
            Kind::Bytes => visitor.visit_bytes(self.bytes()),
            Kind::JsonNumber
                if self.bytes().iter().all(|byte| matches!(byte, b'-' | b'0'..=b'9')) =>
            {
                self.deserialize_i64(visitor)
            }
            Kind::JsonNumber => self.deserialize_f64(visitor),
            Kind::JsonNested => {
                let mut json = serde_json::Deserializer::from_reader(self.bytes());
                de::Deserializer::deserialize_any(&mut json, visitor)
                    .map_err(|error| bad_json(error).into())
            }
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_str(&self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        self.deserialize_str(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.kind() {
            Kind::Bytes => visitor.visit_seq(SeqDeserializer::new(self.bytes().iter().copied())),
            _ => self.deserialize_any(visitor),
        }
    }

    whole_numbers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.float() {
            Some(float) => visitor.visit_f32(float),
            None => self.deserialize_f64(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_f64(self.float().map_or_else(|| self.number().map(|it| it.to_f64()), Ok)?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let is = |words: [&str; 3]| {
            words.iter().any(|word| self.bytes().eq_ignore_ascii_case(word.as_bytes()))
        };
        match (is(["true", "yes", "1"]), is(["false", "no", "0"])) {
            (false, false) => Err(self.is_not("true or false")),
            (value, _) => visitor.visit_bool(value),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let is_absent = self.row.context.nulls.has(self.bytes())
            || !matches!(self.kind(), Kind::Text | Kind::Bytes) && value::is_absent(self.bytes());
        if is_absent { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        match name {
            value::DECIMAL_NAME => visitor.visit_str(&self.number()?.to_string()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct map struct identifier
    }
}
