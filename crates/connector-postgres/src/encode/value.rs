//! One value, as the text that its column's type reads.

use std::fmt::{self, Write};

use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde::Serialize;
use serde::ser::{Error as _, Impossible, SerializeSeq, SerializeTuple, Serializer};
use serde_json::Value;

use super::{Error, NULL, decode, escape, refuse};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// How a column takes its values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// A scalar as it is, and anything else as JSON.
    Plain,
    /// As `Plain`, but an integer counts milliseconds since 1970.
    Time,
    Json,
    Array,
    Bytes,
}

impl Form {
    #[inline]
    pub(super) fn write(
        self,
        value: &(impl Serialize + ?Sized),
        out: &mut String,
    ) -> Result<(), Error> {
        if matches!(self, Self::Plain | Self::Time | Self::Array) {
            match value.serialize(Scalar { out, form: self }) {
                Ok(()) => return Ok(()),
                Err(NotWritten::Failed(cause)) => return Err(Error::custom(cause)),
                Err(NotWritten::NoScalar) => {}
            }
        }
        let text = match self {
            Self::Array => Some(serde_json::to_value(value)?).filter(|it| !it.is_null()).map(array),
            Self::Bytes => {
                let bytes: Option<Vec<u8>> = serde_json::from_value(serde_json::to_value(value)?)?;
                let hex = |text: String, byte: &u8| text + format!("{byte:02x}").as_str();
                bytes.map(|bytes| bytes.iter().fold("\\x".to_owned(), hex))
            }
            _ => Some(serde_json::to_string(value)?).filter(|json| json != "null"),
        };
        match text {
            Some(text) => escape(&text, out),
            None => out.push_str(NULL),
        }
        Ok(())
    }
}

/// A list as an array's literal. A text is taken for such a literal already.
fn array(value: Value) -> String {
    match value {
        Value::Array(items) => {
            format!("{{{}}}", Vec::from_iter(items.into_iter().map(array_item)).join(","))
        }
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn array_item(item: Value) -> String {
    match item {
        Value::Null => "NULL".to_owned(),
        Value::Array(_) => array(item),
        _ => format!("\"{}\"", array(item).replace('\\', "\\\\").replace('"', "\\\"")),
    }
}

#[derive(Debug, thiserror::Error)]
enum NotWritten {
    #[error("it is no scalar")]
    NoScalar,
    #[error("{0}")]
    Failed(String),
}

impl serde::ser::Error for NotWritten {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// Unlike JSON, it keeps a float that is infinite or no number. For an array it also takes a list.
struct Scalar<'a> {
    out: &'a mut String,
    form: Form,
}

type Written = Result<(), NotWritten>;
type Never = Impossible<(), NotWritten>;
type Name = &'static str;

impl Scalar<'_> {
    #[inline]
    fn put(self, text: &str) -> Written {
        self.out.push_str(text);
        Ok(())
    }

    fn display(self, value: impl fmt::Display) -> Written {
        write!(self.out, "{value}").map_err(NotWritten::custom)
    }
}

macro_rules! integers {
    ($($method:ident($integer:ty))+) => {$(
        #[inline]
        fn $method(self, value: $integer) -> Written {
            self.put(itoa::Buffer::new().format(value))
        }
    )+};
}

impl<'a> Serializer for Scalar<'a> {
    type Ok = ();
    type Error = NotWritten;
    type SerializeStruct = Never;
    type SerializeMap = Never;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_u128(u128)
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Written {
        if self.form != Form::Time {
            return self.put(itoa::Buffer::new().format(value));
        }
        // Unlike jiff's timestamps, its civil times reach the last day of 9999, which stands for "never".
        match EPOCH.checked_add(SignedDuration::from_millis(value)) {
            Ok(time) => self.display(format_args!("{time}Z")),
            // The server refuses this, so the row goes the way of all refused rows.
            Err(_) => self.display(format_args!("out of range: {value} ms")),
        }
    }

    fn serialize_bool(self, value: bool) -> Written {
        self.put(if value { "true" } else { "false" })
    }

    fn serialize_f32(self, value: f32) -> Written {
        self.display(format_args!("{value:?}"))
    }

    fn serialize_f64(self, value: f64) -> Written {
        self.display(format_args!("{value:?}"))
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Written {
        escape(value, self.out);
        Ok(())
    }

    fn serialize_none(self) -> Written {
        self.put(NULL)
    }

    fn serialize_unit(self) -> Written {
        self.put(NULL)
    }

    fn serialize_unit_struct(self, _: Name) -> Written {
        self.put(NULL)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Written {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Written {
        Err(NotWritten::NoScalar)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, NotWritten> {
        let items = Items { out: self.out, items: Vec::new() };
        (self.form == Form::Array).then_some(items).ok_or(NotWritten::NoScalar)
    }

    fn serialize_tuple(self, length: usize) -> Result<Items<'a>, NotWritten> {
        self.serialize_seq(Some(length))
    }

    refuse! { NotWritten::NoScalar;
        serialize_bytes(&[u8]) -> ();
        serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_map(Option<usize>) -> Never; serialize_struct(Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }
}

/// A list of scalars, or of such lists. At any other item it gives up, having written nothing.
struct Items<'a> {
    out: &'a mut String,
    /// Each as it stands in the literal.
    items: Vec<String>,
}

impl SerializeSeq for Items<'_> {
    type Ok = ();
    type Error = NotWritten;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Written {
        let mut text = String::new();
        match item.serialize(Scalar { out: &mut text, form: Form::Plain }) {
            Ok(()) => self.items.extend(decode(&text).map(|text| array_item(text.into()))),
            Err(NotWritten::NoScalar) => {
                item.serialize(Scalar { out: &mut text, form: Form::Array })?;
                self.items.extend(decode(&text).flatten());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn end(self) -> Written {
        escape(&format!("{{{}}}", self.items.join(",")), self.out);
        Ok(())
    }
}

impl SerializeTuple for Items<'_> {
    type Ok = ();
    type Error = NotWritten;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Written {
        SerializeSeq::serialize_element(self, item)
    }

    fn end(self) -> Written {
        SerializeSeq::end(self)
    }
}
