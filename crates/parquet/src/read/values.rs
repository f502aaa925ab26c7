//! Spells the values of a column as the text that a [`Row`](holdpoint_formats::Row) converts.

use std::fmt::Display;
use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, StringArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, TimeUnit};
use holdpoint_formats::Stored;
use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};

type Written = Result<Stored, &'static str>;

/// A type within `data_type` that has no spelling.
pub(super) fn unreadable(data_type: &DataType) -> Option<&DataType> {
    use DataType::*;
    match data_type {
        List(part) | Map(part, _) => unreadable(part.data_type()),
        Struct(fields) => fields.iter().find_map(|field| unreadable(field.data_type())),
        Null | Boolean | Utf8 | Binary | FixedSizeBinary(_) | Decimal128(..) | Decimal256(..) => {
            None
        }
        Date32 | Timestamp(..) | Time32(TimeUnit::Millisecond) | Time64(_) => None,
        number if number.is_integer() || number.is_floating() => None,
        other => Some(other),
    }
}

pub(super) fn is_uuid(field: &Field) -> bool {
    field.extension_type_name() == Some("arrow.uuid")
}

/// One column of a batch.
pub(super) struct Values<'a> {
    nulls: Option<NullBuffer>,
    form: Form<'a>,
}

/// The commonest types are found once for the batch.
enum Form<'a> {
    Text(&'a StringArray),
    Int64(&'a [i64]),
    Int32(&'a [i32]),
    Uuid(&'a dyn Array),
    Other(&'a dyn Array),
}

impl<'a> Values<'a> {
    pub(super) fn new(array: &'a dyn Array, nulls: Option<NullBuffer>, is_uuid: bool) -> Self {
        let form = match array.data_type() {
            DataType::Utf8 => Form::Text(array.as_string()),
            DataType::Int64 => Form::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Int32 => Form::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::FixedSizeBinary(16) if is_uuid => Form::Uuid(array),
            _ => Form::Other(array),
        };
        Self { nulls, form }
    }

    #[inline(always)]
    pub(super) fn write(&self, row: usize, out: &mut Vec<u8>) -> Written {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(Stored::Null);
        }
        match self.form {
            Form::Text(texts) => put(out, texts.value(row).as_bytes(), Stored::Text),
            Form::Int64(numbers) => integer(out, numbers[row]),
            Form::Int32(numbers) => integer(out, numbers[row]),
            Form::Uuid(array) => uuid(array, row, out),
            Form::Other(array) => value(array, row, out),
        }
    }
}

#[inline(always)]
fn put(out: &mut Vec<u8>, bytes: &[u8], stored: Stored) -> Written {
    out.extend_from_slice(bytes);
    Ok(stored)
}

#[inline(always)]
fn integer(out: &mut Vec<u8>, number: impl itoa::Integer) -> Written {
    put(out, itoa::Buffer::new().format(number).as_bytes(), Stored::Number)
}

fn show(out: &mut Vec<u8>, value: impl Display, stored: Stored) -> Written {
    write!(out, "{value}").expect("a vector takes all");
    Ok(stored)
}

fn uuid(array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Written {
    for (place, byte) in array.as_fixed_size_binary().value(row).iter().enumerate() {
        let dash = if matches!(place, 4 | 6 | 8 | 10) { "-" } else { "" };
        show(out, format_args!("{dash}{byte:02x}"), Stored::Text)?;
    }
    Ok(Stored::Text)
}

fn duration(count: i64, unit: TimeUnit) -> SignedDuration {
    match unit {
        TimeUnit::Second => SignedDuration::from_secs(count),
        TimeUnit::Millisecond => SignedDuration::from_millis(count),
        TimeUnit::Microsecond => SignedDuration::from_micros(count),
        TimeUnit::Nanosecond => SignedDuration::from_nanos(count),
    }
}

fn since_1970(duration: SignedDuration) -> Result<DateTime, &'static str> {
    let time = DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(duration);
    time.map_err(|_| "a time lies outside the years -9999 to 9999")
}

/// A value that is not null.
fn value(array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Written {
    macro_rules! at {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    let time_of_day = |out, count, unit| {
        let time = Time::midnight().checked_add(duration(count, unit));
        show(out, time.map_err(|_| "a time of day lies outside the day")?, Stored::Text)
    };
    match *array.data_type() {
        DataType::Boolean => show(out, array.as_boolean().value(row), Stored::Text),
        DataType::Int8 => integer(out, at!(Int8Type)),
        DataType::Int16 => integer(out, at!(Int16Type)),
        DataType::Int32 => integer(out, at!(Int32Type)),
        DataType::Int64 => integer(out, at!(Int64Type)),
        DataType::UInt8 => integer(out, at!(UInt8Type)),
        DataType::UInt16 => integer(out, at!(UInt16Type)),
        DataType::UInt32 => integer(out, at!(UInt32Type)),
        DataType::UInt64 => integer(out, at!(UInt64Type)),
        DataType::Float16 => show(out, at!(Float16Type).to_f64(), Stored::Number),
        DataType::Float32 => show(out, at!(Float32Type), Stored::Number),
        DataType::Float64 => show(out, at!(Float64Type), Stored::Number),
        DataType::Decimal128(_, scale) => {
            decimal(out, itoa::Buffer::new().format(at!(Decimal128Type)), scale)
        }
        DataType::Decimal256(_, scale) => decimal(out, &at!(Decimal256Type).to_string(), scale),
        DataType::Utf8 => put(out, array.as_string::<i32>().value(row).as_bytes(), Stored::Text),
        DataType::Binary => put(out, array.as_binary::<i32>().value(row), Stored::Bytes),
        DataType::FixedSizeBinary(_) => {
            put(out, array.as_fixed_size_binary().value(row), Stored::Bytes)
        }
        DataType::Date32 => {
            let day = since_1970(SignedDuration::from_hours(i64::from(at!(Date32Type)) * 24))?;
            show(out, day.date(), Stored::Time)
        }
        DataType::Timestamp(unit, ref zone) => {
            let count = match unit {
                TimeUnit::Second => at!(TimestampSecondType),
                TimeUnit::Millisecond => at!(TimestampMillisecondType),
                TimeUnit::Microsecond => at!(TimestampMicrosecondType),
                TimeUnit::Nanosecond => at!(TimestampNanosecondType),
            };
            let (time, zone) =
                (since_1970(duration(count, unit))?, if zone.is_some() { "Z" } else { "" });
            show(out, format_args!("{time}{zone}"), Stored::Time)
        }
        DataType::Time32(unit) => time_of_day(out, at!(Time32MillisecondType).into(), unit),
        DataType::Time64(unit @ TimeUnit::Microsecond) => {
            time_of_day(out, at!(Time64MicrosecondType), unit)
        }
        DataType::Time64(unit) => time_of_day(out, at!(Time64NanosecondType), unit),
        DataType::List(ref field) => {
            let items = array.as_list::<i32>().value(row);
            nested(out, *b"[]", items.len(), |item, out| json(field, &items, item, out))
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            nested(out, *b"{}", entries.len(), |entry, out| {
                let mut key = Vec::new();
                inner(&entries.fields()[0], entries.column(0), entry, &mut key)?;
                quote(&key, out)?;
                out.push(b':');
                json(&entries.fields()[1], entries.column(1), entry, out)
            })
        }
        DataType::Struct(ref fields) => nested(out, *b"{}", fields.len(), |field, out| {
            quote(fields[field].name().as_bytes(), out)?;
            out.push(b':');
            json(&fields[field], array.as_struct().column(field), row, out)
        }),
        _ => Ok(Stored::Null),
    }
}

fn inner(field: &Field, array: &dyn Array, row: usize, out: &mut Vec<u8>) -> Written {
    if is_uuid(field) { uuid(array, row, out) } else { value(array, row, out) }
}

/// Without zeros at its end, so that a value is the same key under any scale.
fn decimal(out: &mut Vec<u8>, units: &str, scale: i8) -> Written {
    let digits = units.trim_start_matches('-');
    let places = usize::try_from(scale).map_err(|_| "a decimal has a negative scale")?;
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    out.extend_from_slice(&units.as_bytes()[..units.len() - digits.len()]);
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole.as_bytes() });
    let kept = fraction.trim_end_matches('0');
    if !kept.is_empty() {
        out.push(b'.');
        out.resize(out.len() + places - fraction.len(), b'0');
    }
    put(out, kept.as_bytes(), Stored::Number)
}

fn nested(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    parts: usize,
    mut part: impl FnMut(usize, &mut Vec<u8>) -> Result<(), &'static str>,
) -> Written {
    out.push(open);
    for place in 0..parts {
        out.extend((place > 0).then_some(b','));
        part(place, out)?;
    }
    put(out, &[close], Stored::Nested)
}

fn quote(text: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let text = str::from_utf8(text).map_err(|_| "a key of a map is bytes, not text")?;
    serde_json::to_writer(out, text).map_err(|_| unreachable!("a vector takes all"))
}

/// A part of a nested value. Decimals are strings, since a JSON number would be read as a float.
fn json(
    field: &Field,
    array: &dyn Array,
    row: usize,
    out: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let start = out.len();
    let stored = if array.is_null(row) { Stored::Null } else { inner(field, array, row, out)? };
    let is_plain_number =
        !array.data_type().is_decimal() && out.last().is_some_and(u8::is_ascii_digit);
    match stored {
        Stored::Null => out.extend_from_slice(b"null"),
        Stored::Nested => {}
        Stored::Number if is_plain_number => {}
        _ if *array.data_type() == DataType::Boolean => {}
        Stored::Bytes => {
            let bytes = out.split_off(start);
            nested(out, *b"[]", bytes.len(), |place, out| integer(out, bytes[place]).map(drop))?;
        }
        _ => quote(&out.split_off(start), out)?,
    }
    Ok(())
}
