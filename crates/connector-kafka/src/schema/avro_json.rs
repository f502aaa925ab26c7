//! An Avro value as the JSON that a person would write for it.
//!
//! The library's own conversion gives a decimal as its bytes, and a time as a number without its unit.

use std::io::Write;

use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::types::Value;
use apache_avro::{BigDecimal, Schema};
use holdpoint_runtime::BoxError;
use jiff::SignedDuration;
use jiff::civil::DateTime;

const NANOS_A_DAY: i128 = 86_400_000_000_000;

pub(super) fn to_json(value: &Value, schema: &Schema) -> Result<Vec<u8>, BoxError> {
    let mut out = Vec::with_capacity(256);
    write(&mut out, value, schema, ResolvedSchema::new(schema)?.get_names())?;
    Ok(out)
}

fn write(
    out: &mut Vec<u8>,
    value: &Value,
    schema: &Schema,
    names: &NamesRef<'_>,
) -> Result<(), BoxError> {
    match (value, schema) {
        (_, Schema::Ref { name }) => {
            write(out, value, names.get(name).ok_or("a type is not defined")?, names)?
        }
        (Value::Union(index, value), Schema::Union(union)) => {
            write(
                out,
                value,
                union.variants().get(*index as usize).ok_or("a union has no such type")?,
                names,
            )?;
        }
        (Value::Record(values), Schema::Record(record)) => {
            let fields = values.iter().zip(&record.fields);
            write_all(
                out,
                *b"{}",
                fields.map(|((name, value), field)| (Some(name), value, &field.schema)),
                names,
            )?;
        }
        (Value::Map(values), Schema::Map(map)) => {
            let mut entries: Vec<_> =
                values.iter().map(|(name, value)| (Some(name), value, &*map.types)).collect();
            entries.sort_by_key(|entry| entry.0);
            write_all(out, *b"{}", entries.into_iter(), names)?;
        }
        (Value::Array(values), Schema::Array(array)) => {
            write_all(out, *b"[]", values.iter().map(|value| (None, value, &*array.items)), names)?;
        }
        (Value::Decimal(digits), Schema::Decimal(decimal)) => {
            write!(out, "{}", BigDecimal::new(digits.clone().into(), decimal.scale as i64))?;
        }
        (Value::BigDecimal(number), _) => write!(out, "{number}")?,
        (Value::Float(number), _) if number.is_finite() => serde_json::to_writer(out, number)?,
        (Value::Float(number), _) => write!(out, "\"{number}\"")?,
        (Value::Double(number), _) if !number.is_finite() => write!(out, "\"{number}\"")?,
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => {
            serde_json::to_writer(out, &String::from_iter(bytes.iter().copied().map(char::from)))?;
        }
        (Value::Date(days), _) => {
            write!(out, "\"{}\"", civil((*days).into(), NANOS_A_DAY)?.date())?
        }
        (Value::TimestampMillis(count), _) => write!(out, "\"{}Z\"", civil(*count, 1_000_000)?)?,
        (Value::TimestampMicros(count), _) => write!(out, "\"{}Z\"", civil(*count, 1000)?)?,
        (Value::TimestampNanos(count), _) => write!(out, "\"{}Z\"", civil(*count, 1)?)?,
        (Value::LocalTimestampMillis(count), _) => {
            write!(out, "\"{}\"", civil(*count, 1_000_000)?)?
        }
        (Value::LocalTimestampMicros(count), _) => write!(out, "\"{}\"", civil(*count, 1000)?)?,
        (Value::LocalTimestampNanos(count), _) => write!(out, "\"{}\"", civil(*count, 1)?)?,
        (plain, _) => serde_json::to_writer(out, &serde_json::Value::try_from(plain.clone())?)?,
    }
    Ok(())
}

/// Unlike jiff's timestamps, its civil times reach the last day of 9999, which tables use for "never".
fn civil(count: i64, nanos_each: i128) -> Result<DateTime, BoxError> {
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let nanos = i128::from(count) * nanos_each;
    let since =
        SignedDuration::new(i64::try_from(nanos / 1_000_000_000)?, (nanos % 1_000_000_000) as i32);
    Ok(EPOCH.checked_add(since).map_err(|_| "a time lies beyond the year 9999")?)
}

fn write_all<'a>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = (Option<&'a String>, &'a Value, &'a Schema)>,
    names: &NamesRef<'_>,
) -> Result<(), BoxError> {
    out.push(open);
    for (index, (name, value, schema)) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        if let Some(name) = name {
            serde_json::to_writer(&mut *out, name)?;
            out.push(b':');
        }
        write(out, value, schema, names)?;
    }
    out.push(close);
    Ok(())
}
