//! Gathers one column's packed values in Arrow's layout.

use std::mem::take;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, ListArray, MapArray, StructArray, make_array};
use arrow_buffer::{MutableBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, Field, FieldRef, TimeUnit};
use holdpoint_columns::{Column, Packed, Shape};

pub(super) struct Builder {
    field: FieldRef,
    nulls: NullBufferBuilder,
    values: MutableBuffer,
    /// Where each value ends, for text, bytes, lists and maps.
    ends: Vec<i32>,
    /// The item of a list, the entry of a map, or the fields of a struct.
    parts: Vec<Self>,
}

impl Builder {
    pub(super) fn new(column: &Column, places: u8) -> Self {
        let of =
            |columns: &[Column]| Vec::from_iter(columns.iter().map(|it| Self::new(it, places)));
        let parts = match &column.shape {
            Shape::List(item) => vec![Self::new(item, places)],
            Shape::Map(entry) => {
                let shape = Shape::Struct(entry.to_vec());
                of(&[Column { name: "key_value".to_owned(), shape, is_optional: false }])
            }
            Shape::Struct(fields) => of(fields),
            _ => Vec::new(),
        };
        let data_type = match column.shape {
            Shape::Bool => DataType::Boolean,
            Shape::Signed(8) => DataType::Int8,
            Shape::Signed(16) => DataType::Int16,
            Shape::Signed(32) => DataType::Int32,
            Shape::Signed(64) => DataType::Int64,
            Shape::Unsigned(8) => DataType::UInt8,
            Shape::Unsigned(16) => DataType::UInt16,
            Shape::Unsigned(32) => DataType::UInt32,
            Shape::Unsigned(64) => DataType::UInt64,
            Shape::Signed(_) | Shape::Unsigned(_) => DataType::Decimal128(38, 0),
            Shape::Float(32) => DataType::Float32,
            Shape::Float(_) => DataType::Float64,
            Shape::Decimal => DataType::Decimal128(38, places as i8),
            Shape::Bytes => DataType::Binary,
            Shape::Time => DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
            Shape::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Shape::Date => DataType::Date32,
            Shape::List(_) => DataType::List(parts[0].field()),
            Shape::Map(_) => DataType::Map(parts[0].field(), false),
            Shape::Struct(_) => DataType::Struct(parts.iter().map(Self::field).collect()),
            Shape::Text | Shape::Spelt | Shape::Tuple | Shape::Unknown => DataType::Utf8,
        };
        let field = Arc::new(Field::new(&column.name, data_type, column.is_optional));
        Self {
            field,
            nulls: NullBufferBuilder::new(0),
            values: MutableBuffer::new(0),
            ends: vec![0],
            parts,
        }
    }

    pub(super) fn field(&self) -> FieldRef {
        Arc::clone(&self.field)
    }

    pub(super) fn push(&mut self, packed: &mut Packed<'_>) -> Option<()> {
        if self.field.is_nullable() && !packed.flag()? {
            self.push_null();
            return Some(());
        }
        self.nulls.append_non_null();
        match self.field.data_type() {
            DataType::Boolean => self.values.push(u8::from(packed.flag()?)),
            DataType::Float32 => self.values.push(f32::from_le_bytes(packed.fixed()?)),
            DataType::Decimal128(..) => self.values.push(i128::from_le_bytes(packed.fixed()?)),
            DataType::Utf8 | DataType::Binary => {
                self.values.extend_from_slice(packed.sized()?);
                self.ends.push(self.values.len().try_into().ok()?);
            }
            DataType::List(_) | DataType::Map(..) => {
                while packed.flag()? {
                    self.parts[0].push(packed)?;
                }
                self.ends.push(self.parts[0].nulls.len().try_into().ok()?);
            }
            DataType::Struct(_) => self.parts.iter_mut().try_for_each(|part| part.push(packed))?,
            number => match (u64::from_le_bytes(packed.fixed()?), number.primitive_width()?) {
                (bits, 1) => self.values.push(bits as u8),
                (bits, 2) => self.values.push(bits as u16),
                (bits, 4) => self.values.push(bits as u32),
                (bits, _) => self.values.push(bits),
            },
        }
        Some(())
    }

    fn push_null(&mut self) {
        self.nulls.append_null();
        match self.field.data_type() {
            DataType::Struct(_) => self.parts.iter_mut().for_each(Self::push_null),
            DataType::Boolean => self.values.push(0_u8),
            other => match other.primitive_width() {
                Some(width) => self.values.extend_zeros(width),
                None => self.ends.push(self.ends[self.ends.len() - 1]),
            },
        }
    }

    /// The values since the last call.
    pub(super) fn take(&mut self) -> Result<ArrayRef, ArrowError> {
        let (count, nulls, values) =
            (self.nulls.len(), self.nulls.finish(), take(&mut self.values));
        let ends = OffsetBuffer::new(std::mem::replace(&mut self.ends, vec![0]).into());
        let mut parts = self.parts.iter_mut().map(Self::take).collect::<Result<Vec<_>, _>>()?;
        let buffers = match self.field.data_type().clone() {
            DataType::Boolean => {
                return Ok(Arc::new(BooleanArray::new(
                    values.iter().map(|byte| *byte != 0).collect(),
                    nulls,
                )));
            }
            DataType::List(item) => {
                return Ok(Arc::new(ListArray::try_new(item, ends, parts.remove(0), nulls)?));
            }
            DataType::Map(entry, _) => {
                return Ok(Arc::new(MapArray::try_new(
                    entry,
                    ends,
                    parts[0].to_data().into(),
                    nulls,
                    false,
                )?));
            }
            DataType::Struct(fields) => {
                return Ok(Arc::new(StructArray::try_new(fields, parts, nulls)?));
            }
            DataType::Utf8 | DataType::Binary => {
                vec![ends.into_inner().into_inner(), values.into()]
            }
            _ => vec![values.into()],
        };
        let data = ArrayData::builder(self.field.data_type().clone()).len(count).nulls(nulls);
        Ok(make_array(data.buffers(buffers).align_buffers(true).build()?))
    }
}
