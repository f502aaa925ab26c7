//! An Avro value as the JSON that a person would write for it.
//!
//! The library's own conversion gives a decimal as its bytes, and a time as a number without its unit.

use std::io::Write;

use apache_avro::Schema;
use apache_avro::types::Value;

use crate::named::Names;
use crate::{BoxError, logical};

pub(crate) fn write(
    out: &mut Vec<u8>,
    value: &Value,
    schema: &Schema,
    names: &Names,
) -> Result<(), BoxError> {
    let (value, schema) = names.open(value, schema);
    if let Some(digits) = logical::decimal_text(value, schema) {
        return Ok(write!(out, "{digits}")?);
    } else if let Some(time) = logical::time_text(value, schema) {
        return Ok(write!(out, "\"{}\"", time?)?);
    }
    match (value, schema) {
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
        (Value::Float(number), _) if number.is_finite() => serde_json::to_writer(out, number)?,
        (Value::Float(number), _) => write!(out, "\"{number}\"")?,
        (Value::Double(number), _) if !number.is_finite() => write!(out, "\"{number}\"")?,
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => {
            serde_json::to_writer(out, &String::from_iter(bytes.iter().copied().map(char::from)))?;
        }
        (plain, _) => serde_json::to_writer(out, &serde_json::Value::try_from(plain.clone())?)?,
    }
    Ok(())
}

fn write_all<'a>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl Iterator<Item = (Option<&'a String>, &'a Value, &'a Schema)>,
    names: &Names,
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
