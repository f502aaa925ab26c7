//! Learns a struct's fields and their types from its `Deserialize`.
//!
//! Many types cannot be made from a made-up value, so no pass makes any. Each one walks down one path,
//! notes what the type at its end asks for, and gives up.

use std::any::type_name;
use std::cell::RefCell;

use holdpoint_core::Timestamp;
use holdpoint_formats::DECIMAL_NAME;
use serde::de::value::{BorrowedStrDeserializer, Error, U8Deserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};
use serde::{Deserialize, Serialize};

/// A type that holds itself would go on for ever.
const MAX_DEPTH: usize = 16;
const MAX_PASSES: usize = 100_000;

/// A field of a record, or a part of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// As serde has it.
    pub name: String,
    /// What it holds.
    pub shape: Shape,
    /// Whether it is an `Option`.
    pub is_optional: bool,
}

/// The type of a [`Column`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// `bool`.
    Bool,
    /// An integer of this many bits.
    Signed(u8),
    /// Likewise.
    Unsigned(u8),
    /// A float of this many bits.
    Float(u8),
    /// Our `Decimal`.
    Decimal,
    /// `String`.
    Text,
    /// Another type that is spelt as text, such as an enum.
    Spelt,
    /// As `serde_bytes` gives them.
    Bytes,
    /// Our `Timestamp`.
    Time,
    /// The point in time of `jiff` or `chrono`.
    Instant,
    /// Their date.
    Date,
    /// A sequence of one type.
    List(Box<Column>),
    /// Its keys and its values.
    Map(Box<[Column; 2]>),
    /// A struct with named fields.
    Struct(Vec<Column>),
    /// A tuple, whose later parts no pass can reach.
    Tuple,
    /// A type that takes whatever it finds, or lies too deep.
    Unknown,
}

/// `None` unless `T` is a struct with named fields, none of them flattened.
pub fn columns_of<T: DeserializeOwned>() -> Option<Vec<Column>> {
    let pass = |path: &[&'static str]| {
        let note = RefCell::new(Note { asked: Asked::Leaf(Shape::Unknown), is_optional: false });
        _ = T::deserialize(Walk { path, note: &note });
        note.into_inner()
    };
    match column(&pass, &[], &mut { MAX_PASSES }).shape {
        Shape::Struct(columns) => Some(columns),
        _ => None,
    }
}

fn column(
    pass: &dyn Fn(&[&'static str]) -> Note,
    path: &[&'static str],
    passes_left: &mut usize,
) -> Column {
    let Note { asked, is_optional } = pass(path);
    *passes_left = passes_left.saturating_sub(1);
    let is_too_deep = path.len() == MAX_DEPTH || *passes_left == 0;
    let mut part = |name| column(pass, &[path, &[name]].concat(), passes_left);
    let shape = match asked {
        Asked::Leaf(shape) => shape,
        _ if is_too_deep => Shape::Unknown,
        Asked::List => Shape::List(Box::new(part("element"))),
        Asked::Map => Shape::Map(Box::new([KEY, "value"].map(part))),
        Asked::Struct(names) => Shape::Struct(names.iter().copied().map(part).collect()),
    };
    Column { name: path.last().copied().unwrap_or_default().to_owned(), shape, is_optional }
}

const KEY: &str = "key";

struct Note {
    asked: Asked,
    is_optional: bool,
}

enum Asked {
    Leaf(Shape),
    List,
    Map,
    Struct(&'static [&'static str]),
}

fn enough<T>() -> Result<T, Error> {
    Err(Error::custom("enough"))
}

#[derive(Clone, Copy)]
struct Walk<'a> {
    /// What is left of it.
    path: &'a [&'static str],
    note: &'a RefCell<Note>,
}

impl Walk<'_> {
    fn found<T>(self, asked: Asked) -> Result<T, Error> {
        if self.path.is_empty() {
            self.note.borrow_mut().asked = asked;
        }
        enough()
    }

    fn enter<'de, S: DeserializeSeed<'de>, T>(self, seed: S) -> Result<T, Error> {
        let inner = Self { path: &self.path[1..], ..self };
        _ = seed.deserialize(inner);
        // Serde shows these as plain integers and strings.
        let name = type_name::<S::Value>();
        let optional =
            name.strip_prefix("core::option::Option<").and_then(|it| it.strip_suffix('>'));
        inner.found(Asked::Leaf(match optional.unwrap_or(name) {
            name if name == type_name::<Timestamp>() => Shape::Time,
            name if name == type_name::<String>() => Shape::Text,
            name if name == type_name::<jiff::Timestamp>() => Shape::Instant,
            name if name == type_name::<jiff::civil::Date>() => Shape::Date,
            name if name.starts_with("chrono::") && name.contains("::DateTime<") => Shape::Instant,
            name if name.starts_with("chrono::") && name.ends_with("::NaiveDate") => Shape::Date,
            _ => return enough(),
        }))
    }
}

macro_rules! leaves {
    ($($method:ident($($argument:ty),*) $shape:expr;)+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $argument,)* _: V) -> Result<V::Value, Error> {
            self.found(Asked::Leaf($shape))
        }
    )+};
}

impl<'de> Deserializer<'de> for Walk<'_> {
    type Error = Error;

    leaves! {
        deserialize_any() Shape::Unknown;
        deserialize_bool() Shape::Bool;
        deserialize_i8() Shape::Signed(8);
        deserialize_i16() Shape::Signed(16);
        deserialize_i32() Shape::Signed(32);
        deserialize_i64() Shape::Signed(64);
        deserialize_i128() Shape::Signed(128);
        deserialize_u8() Shape::Unsigned(8);
        deserialize_u16() Shape::Unsigned(16);
        deserialize_u32() Shape::Unsigned(32);
        deserialize_u64() Shape::Unsigned(64);
        deserialize_u128() Shape::Unsigned(128);
        deserialize_f32() Shape::Float(32);
        deserialize_f64() Shape::Float(64);
        deserialize_char() Shape::Spelt;
        deserialize_str() Shape::Spelt;
        deserialize_string() Shape::Spelt;
        deserialize_enum(&'static str, &'static [&'static str]) Shape::Spelt;
        deserialize_bytes() Shape::Bytes;
        deserialize_byte_buf() Shape::Bytes;
        deserialize_tuple(usize) Shape::Tuple;
        deserialize_tuple_struct(&'static str, usize) Shape::Tuple;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // A type that is only an option of itself would never reach anything else.
        if self.path.is_empty() && std::mem::replace(&mut self.note.borrow_mut().is_optional, true)
        {
            return enough();
        }
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            DECIMAL_NAME => self.found(Asked::Leaf(Shape::Decimal)),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.path.is_empty() { self.found(Asked::List) } else { visitor.visit_seq(self) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.path.is_empty() { self.found(Asked::Map) } else { visitor.visit_map(Entry(self)) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.path.is_empty() {
            self.found(Asked::Struct(names))
        } else {
            visitor.visit_map(self)
        }
    }

    serde::forward_to_deserialize_any! { unit unit_struct identifier ignored_any }
}

impl<'de> SeqAccess<'de> for Walk<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.enter(seed)
    }
}

/// A struct that has only the next field of the path.
impl<'de> MapAccess<'de> for Walk<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        seed.deserialize(BorrowedStrDeserializer::new(self.path[0])).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.enter(seed)
    }
}

/// A map with one entry. Its value lies behind its key, so only that has to be made up.
struct Entry<'a>(Walk<'a>);

impl<'de> MapAccess<'de> for Entry<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        match self.0.path[0] {
            KEY => self.0.enter(seed),
            _ if type_name::<S::Value>() == type_name::<String>() => {
                seed.deserialize(BorrowedStrDeserializer::new("")).map(Some)
            }
            _ => seed.deserialize(U8Deserializer::new(1)).map(Some),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.0.enter(seed)
    }
}

#[cfg(test)]
#[allow(dead_code, reason = "only the types of the fields matter")]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn of(name: &str, shape: Shape) -> Column {
        Column { name: name.to_owned(), shape, is_optional: false }
    }

    #[test]
    fn each_field_is_known_even_after_one_that_parses_its_text() {
        #[derive(Deserialize)]
        struct Id(u64);
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Order {
            placed_at: jiff::Timestamp,
            id: Id,
            paid: Option<Timestamp>,
            #[serde(skip)]
            hidden: bool,
            items: Vec<f32>,
            prices: BTreeMap<String, holdpoint_formats::Decimal>,
        }
        let expected = [
            of("placedAt", Shape::Instant),
            of("id", Shape::Unsigned(64)),
            Column { is_optional: true, ..of("paid", Shape::Time) },
            of("items", Shape::List(Box::new(of("element", Shape::Float(32))))),
            of(
                "prices",
                Shape::Map(Box::new([of("key", Shape::Text), of("value", Shape::Decimal)])),
            ),
        ];
        assert_eq!(columns_of::<Order>().unwrap(), expected);
        assert_eq!(columns_of::<(u8, u8)>(), None);
    }

    #[test]
    fn a_type_that_holds_itself_has_an_end() {
        #[derive(Deserialize)]
        struct Chain {
            next: Option<Box<Chain>>,
        }
        assert!(format!("{:?}", columns_of::<Chain>()).contains("Unknown"));
    }
}
