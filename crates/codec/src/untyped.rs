//! Writes a [`Value`] as the type that it was read from would.

use std::sync::Arc;

use crate::encoder::put_struct_head;
use crate::error::{CodecError, MAX_DEPTH};
use crate::scalar::{put_magnitude, put_text, put_unsigned};
use crate::shapes::Dictionary;
use crate::tag;
use crate::value::Value;

type Done = Result<(), CodecError>;

/// Appends values that have no Rust type to a buffer.
#[derive(Debug)]
pub struct ValueWriter<'a> {
    out: &'a mut Vec<u8>,
    dictionary: &'a mut Arc<Dictionary>,
}

impl<'a> ValueWriter<'a> {
    /// Appends to `out`, and adds the names that it meets to `dictionary`.
    pub fn new(out: &'a mut Vec<u8>, dictionary: &'a mut Arc<Dictionary>) -> Self {
        Self { out, dictionary }
    }

    /// The bytes that [`encode`](crate::encode) gives for a value like this.
    pub fn standalone(value: &Value) -> Result<Vec<u8>, CodecError> {
        let (mut out, mut dictionary) = (Vec::new(), Arc::default());
        ValueWriter::new(&mut out, &mut dictionary).put(value)?;
        out.extend_from_slice(dictionary.encoded());
        out.extend_from_slice(&(dictionary.encoded().len() as u32).to_le_bytes());
        Ok(out)
    }

    /// Appends a value. After an error a part of it may have been written.
    pub fn put(&mut self, value: &Value) -> Done {
        self.put_at(value, 0)
    }

    fn put_at(&mut self, value: &Value, depth: u32) -> Done {
        if depth > MAX_DEPTH {
            return Err(CodecError::too_deep());
        }
        match value {
            Value::Unit => self.out.push(tag::UNIT),
            Value::Bool(value) => self.out.push(if *value { tag::TRUE } else { tag::FALSE }),
            Value::Unsigned(number) => match u64::try_from(*number) {
                Ok(number) => put_unsigned(self.out, number),
                Err(_) => self.tagged(tag::U128, &number.to_le_bytes()),
            },
            Value::Negative(number) => match i64::try_from(*number) {
                Ok(number) => put_magnitude(self.out, tag::NEGATIVE, !number as u64),
                Err(_) => self.tagged(tag::I128, &number.to_le_bytes()),
            },
            Value::F32(number) => self.tagged(tag::F32, &number.to_le_bytes()),
            Value::F64(number) => self.tagged(tag::F64, &number.to_le_bytes()),
            Value::Text(text) => put_text(self.out, text),
            Value::Bytes(bytes) => {
                self.out.push(tag::BYTES);
                put_unsigned(self.out, bytes.len() as u64);
                self.out.extend_from_slice(bytes);
            }
            Value::Option(inner) => {
                self.out.push(if inner.is_some() { tag::SOME } else { tag::NONE });
                inner.iter().try_for_each(|inner| self.put_at(inner, depth + 1))?;
            }
            Value::Sequence(items) => {
                self.out.push(tag::SEQUENCE);
                items.iter().try_for_each(|item| self.put_at(item, depth + 1))?;
                self.out.push(tag::END);
            }
            Value::Map(pairs) => {
                self.out.push(tag::MAP);
                let mut items = pairs.iter().flat_map(|(key, value)| [key, value]);
                items.try_for_each(|item| self.put_at(item, depth + 1))?;
                self.out.push(tag::END);
            }
            Value::Struct(fields) => {
                let names = fields.iter().map(|(name, _)| name);
                put_struct_head(self.out, Dictionary::number_of(self.dictionary, names)?);
                fields.iter().try_for_each(|(_, field)| self.put_at(field, depth + 1))?;
            }
            Value::Variant(name, inner) => {
                let shape = Dictionary::number_of(self.dictionary, std::iter::once(name))?;
                self.out.push(if inner.is_some() { tag::VARIANT } else { tag::UNIT_VARIANT });
                put_unsigned(self.out, shape as u64);
                inner.iter().try_for_each(|inner| self.put_at(inner, depth + 1))?;
            }
        }
        Ok(())
    }

    fn tagged(&mut self, tag: u8, bytes: &[u8]) {
        self.out.push(tag);
        self.out.extend_from_slice(bytes);
    }
}
