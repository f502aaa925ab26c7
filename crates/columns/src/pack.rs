//! Checks a record against its columns, and packs its values as [`Packed`](super::Packed) describes.

use std::fmt::Display;

use holdpoint_formats::{Decimal, quoted, units_of};
use serde::Serialize;
use serde::ser::{self, Impossible, SerializeMap, SerializeSeq, SerializeStruct, Serializer};

use crate::packed::Packed;
use crate::shape::{Column, Shape};

/// A value, or its type, does not fit a column.
#[derive(Debug, thiserror::Error)]
#[error("{}{cause}", if field.is_empty() { String::new() } else { format!("field `{field}`: ") })]
pub struct Unfit {
    field: String,
    cause: String,
}

impl Unfit {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { field: String::new(), cause: cause.to_string() }
    }

    pub(crate) fn within(mut self, column: &Column) -> Self {
        let dot = if self.field.is_empty() { "" } else { "." };
        self.field = format!("{}{dot}{}", column.name, self.field);
        self
    }
}

impl ser::Error for Unfit {
    fn custom<M: Display>(message: M) -> Self {
        Self::new(message)
    }
}

/// Packs the records of one type.
#[derive(Clone, Debug)]
pub struct Packer {
    record: Column,
    places: Option<u8>,
}

impl Packer {
    /// For the `columns` of the type. With `places`, a decimal becomes a whole number of so small units.
    ///
    /// # Errors
    /// The type is no struct, or has a field that no column can hold.
    pub fn new(columns: Option<Vec<Column>>, places: Option<u8>) -> Result<Self, Unfit> {
        let cause = "a record must be a struct with named fields, none of them flattened; `map` the stream to one";
        let shape = Shape::Struct(columns.ok_or_else(|| Unfit::new(cause))?);
        let record = Column { name: String::new(), shape, is_optional: false };
        check(&record).map(|()| Self { record, places })
    }

    /// The columns.
    pub fn columns(&self) -> &[Column] {
        parts(&self.record)
    }

    /// Appends the values of `record`.
    ///
    /// # Errors
    /// A value does not fit. A part of the record may have been appended.
    pub fn pack(&self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Unfit> {
        record.serialize(Slot { column: &self.record, places: self.places, out })
    }
}

fn parts(column: &Column) -> &[Column] {
    match &column.shape {
        Shape::List(item) => std::slice::from_ref(item),
        Shape::Map(entry) => &entry[..],
        Shape::Struct(fields) => fields,
        _ => &[],
    }
}

fn check(column: &Column) -> Result<(), Unfit> {
    let cause = match &column.shape {
        Shape::Tuple => "a column cannot hold a tuple or an array; use a struct or a `Vec`",
        Shape::Unknown => {
            "its type does not say what it holds, or holds itself; use a plain type or a `String`"
        }
        Shape::Struct(fields) if fields.is_empty() => "a struct needs a field",
        Shape::Map(entry) if entry[0].is_optional => "the keys of a map cannot be optional",
        _ => {
            return parts(column)
                .iter()
                .try_for_each(|part| check(part).map_err(|it| it.within(part)));
        }
    };
    Err(Unfit::new(cause))
}

/// Takes one value.
struct Slot<'a> {
    column: &'a Column,
    places: Option<u8>,
    out: &'a mut Vec<u8>,
}

impl<'a> Slot<'a> {
    fn misfit<T>(&self, what: &str) -> Result<T, Unfit> {
        Err(Unfit::new(format_args!("it is serialized as {what}, which its column cannot hold")))
    }

    fn put(self, bytes: &[u8]) -> Result<(), Unfit> {
        self.out.extend(self.column.is_optional.then_some(1));
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn put_sized(self, bytes: &[u8]) -> Result<(), Unfit> {
        if bytes.len() > 256 << 20 {
            return Err(Unfit::new("a value has at most 256 MiB"));
        }
        self.out.extend(self.column.is_optional.then_some(1));
        self.out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn integer(self, value: i128) -> Result<(), Unfit> {
        let fits = match self.column.shape {
            Shape::Signed(128) | Shape::Unsigned(128) if value.unsigned_abs() < 10_u128.pow(38) => {
                return self.put(&value.to_le_bytes());
            }
            Shape::Time => i64::try_from(value).is_ok(),
            Shape::Signed(bits @ ..128) => matches!(value >> (bits - 1), -1 | 0),
            Shape::Unsigned(bits @ ..128) => value >> bits == 0,
            _ => false,
        };
        if fits { self.put(&value.to_le_bytes()[..8]) } else { self.misfit(&value.to_string()) }
    }

    fn open(self, is_right: bool, what: &str) -> Result<Parts<'a>, Unfit> {
        if !is_right {
            return self.misfit(what);
        }
        self.out.extend(self.column.is_optional.then_some(1));
        let is_struct = matches!(self.column.shape, Shape::Struct(_));
        Ok(Parts { columns: parts(self.column), is_struct, places: self.places, out: self.out })
    }
}

macro_rules! integers {
    ($($method:ident $type:ty),+) => {$(
        fn $method(self, value: $type) -> Result<(), Unfit> {
            self.integer(value.into())
        }
    )+};
}

macro_rules! refused {
    ($($method:ident($($argument:ty),*) $result:ident $what:literal;)+) => {$(
        fn $method(self, $(_: $argument),*) -> Result<Self::$result, Unfit> {
            self.misfit($what)
        }
    )+};
}

impl<'a> Serializer for Slot<'a> {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeTuple = Impossible<(), Unfit>;
    type SerializeTupleStruct = Impossible<(), Unfit>;
    type SerializeTupleVariant = Impossible<(), Unfit>;
    type SerializeStructVariant = Impossible<(), Unfit>;

    integers! {
        serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128,
        serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64
    }

    refused! {
        serialize_unit() Ok "nothing";
        serialize_unit_struct(&'static str) Ok "nothing";
        serialize_tuple(usize) SerializeTuple "a tuple";
        serialize_tuple_struct(&'static str, usize) SerializeTupleStruct "a tuple";
        serialize_tuple_variant(&'static str, u32, &'static str, usize) SerializeTupleVariant "a variant with data";
        serialize_struct_variant(&'static str, u32, &'static str, usize) SerializeStructVariant "a variant with data";
    }

    fn serialize_u128(self, value: u128) -> Result<(), Unfit> {
        match value.try_into() {
            Ok(value) => self.integer(value),
            Err(_) => self.misfit(&value.to_string()),
        }
    }

    fn serialize_bool(self, value: bool) -> Result<(), Unfit> {
        if self.column.shape == Shape::Bool {
            self.put(&[value.into()])
        } else {
            self.misfit("a boolean")
        }
    }

    fn serialize_f32(self, value: f32) -> Result<(), Unfit> {
        if self.column.shape == Shape::Float(32) {
            self.put(&value.to_le_bytes())
        } else {
            self.serialize_f64(value.into())
        }
    }

    fn serialize_f64(self, value: f64) -> Result<(), Unfit> {
        if self.column.shape == Shape::Float(64) {
            self.put(&value.to_le_bytes())
        } else {
            self.misfit("a float")
        }
    }

    fn serialize_char(self, value: char) -> Result<(), Unfit> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, text: &str) -> Result<(), Unfit> {
        match (&self.column.shape, self.places) {
            (Shape::Text | Shape::Spelt, _)
            | (Shape::Decimal | Shape::Instant | Shape::Date, None) => {
                self.put_sized(text.as_bytes())
            }
            (Shape::Decimal, Some(places)) => {
                let units =
                    text.parse::<Decimal>().ok().and_then(|number| units_of(&number, places));
                let too_long = || {
                    let (number, before) = (quoted(text.as_bytes()), 38 - places);
                    Unfit::new(format_args!(
                        "{number} does not fit a column of {before} digits and {places} decimal places"
                    ))
                };
                self.put(&units.ok_or_else(too_long)?.to_le_bytes())
            }
            (Shape::Instant, _) => {
                let nanos = text.parse::<jiff::Timestamp>().map_err(Unfit::new)?.as_nanosecond();
                self.put(&(nanos.div_euclid(1000) as i64).to_le_bytes())
            }
            (Shape::Date, _) => {
                let since = text
                    .parse::<jiff::civil::Date>()
                    .map_err(Unfit::new)?
                    .duration_since(jiff::civil::date(1970, 1, 1));
                self.put(&(since.as_hours() / 24).to_le_bytes())
            }
            _ => self.misfit("text"),
        }
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Unfit> {
        if self.column.shape == Shape::Bytes { self.put_sized(bytes) } else { self.misfit("bytes") }
    }

    fn serialize_none(self) -> Result<(), Unfit> {
        if !self.column.is_optional {
            return self.misfit("nothing");
        }
        self.out.push(0);
        Ok(())
    }

    fn serialize_some<V: Serialize + ?Sized>(self, value: &V) -> Result<(), Unfit> {
        value.serialize(self)
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Result<(), Unfit> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &V,
    ) -> Result<(), Unfit> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<V: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        _: &V,
    ) -> Result<(), Unfit> {
        self.misfit("a variant with data")
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Unfit> {
        let is_right = matches!(self.column.shape, Shape::List(_));
        self.open(is_right, "a list")
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>, Unfit> {
        let is_right = matches!(self.column.shape, Shape::Map(_) | Shape::Struct(_));
        self.open(is_right, "a map")
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Parts<'a>, Unfit> {
        let is_right = matches!(self.column.shape, Shape::Struct(_));
        self.open(is_right, "a struct")
    }
}

/// Takes the items of a list, the entries of a map, or the fields of a struct.
struct Parts<'a> {
    /// Of a struct, those that are still to come.
    columns: &'a [Column],
    is_struct: bool,
    places: Option<u8>,
    out: &'a mut Vec<u8>,
}

impl Parts<'_> {
    fn part(&mut self, column: &Column, value: &(impl Serialize + ?Sized)) -> Result<(), Unfit> {
        value
            .serialize(Slot { column, places: self.places, out: self.out })
            .map_err(|it| it.within(column))
    }
}

impl SerializeSeq for Parts<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_element<V: Serialize + ?Sized>(&mut self, item: &V) -> Result<(), Unfit> {
        self.out.push(1);
        self.part(&self.columns[0], item)
    }

    fn end(self) -> Result<(), Unfit> {
        self.out.push(0);
        Ok(())
    }
}

impl SerializeMap for Parts<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_key<V: Serialize + ?Sized>(&mut self, key: &V) -> Result<(), Unfit> {
        if !self.is_struct {
            return self.serialize_element(key);
        }
        // The name is packed only to be compared.
        let text = Column { name: String::new(), shape: Shape::Text, is_optional: false };
        let start = self.out.len();
        self.part(&text, key)?;
        let name = Packed(&self.out[start..]).sized().unwrap_or_default();
        if self.columns.first().is_none_or(|column| column.name.as_bytes() != name) {
            return Err(Unfit::new(format_args!("{} is not the next column", quoted(name))));
        }
        self.out.truncate(start);
        Ok(())
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), Unfit> {
        let column =
            if self.is_struct { self.columns.split_off_first() } else { self.columns.get(1) };
        self.part(column.ok_or_else(|| Unfit::new("a value has no name"))?, value)
    }

    fn end(self) -> Result<(), Unfit> {
        match (self.is_struct, self.columns.first()) {
            (false, _) => SerializeSeq::end(self),
            (true, Some(column)) => Err(Unfit::new("the record lacks it").within(column)),
            (true, None) => Ok(()),
        }
    }
}

impl SerializeStruct for Parts<'_> {
    type Ok = ();
    type Error = Unfit;

    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> Result<(), Unfit> {
        match self.columns.split_off_first() {
            Some(column) if column.name == name => self.part(column, value),
            Some(column) => Err(one_sided(&column.name)),
            None => Err(one_sided(name)),
        }
    }

    fn skip_field(&mut self, name: &'static str) -> Result<(), Unfit> {
        self.serialize_field(name, &None::<()>)
    }

    fn end(self) -> Result<(), Unfit> {
        self.columns.first().map_or(Ok(()), |column| Err(one_sided(&column.name)))
    }
}

fn one_sided(name: &str) -> Unfit {
    Unfit::new(format_args!(
        "`Serialize` and `Deserialize` must name the same fields, without aliases, and differ at `{name}`"
    ))
}
