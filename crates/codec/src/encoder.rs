use serde::{Serialize, ser};

use crate::error::{CodecError, MAX_DEPTH, check_name};
use crate::scalar::{put_magnitude, put_text, put_unsigned};
use crate::shapes::Shapes;
use crate::tag;

type Done = Result<(), CodecError>;

/// What an allocator is taken to add to each allocation.
const ALLOCATION_BYTES: usize = 24;

#[inline(always)]
pub(crate) fn put_struct_head(out: &mut Vec<u8>, shape: usize) {
    if shape < tag::SHORT_STRUCTS {
        out.push(tag::SHORT_STRUCT + shape as u8);
    } else {
        out.push(tag::STRUCT);
        put_unsigned(out, shape as u64);
    }
}

/// Appends values to a buffer.
#[derive(Debug)]
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    shapes: &'a mut Shapes,
    depth: u32,
    /// An estimate of the heap memory that the values so far own.
    pub heap_bytes: usize,
}

impl<'a> Encoder<'a> {
    /// Appends to `out`, and adds the names that it meets to `shapes`.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, shapes: &'a mut Shapes) -> Self {
        Self { out, shapes, depth: 0, heap_bytes: 0 }
    }

    /// Appends a value. After an error a part of it may have been written.
    #[inline]
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        value.serialize(self)
    }

    /// Appends one of the [tags](crate::tag).
    #[inline]
    pub fn tag(&mut self, tag: u8) {
        self.out.push(tag);
    }

    #[inline]
    fn put_nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        if self.depth >= MAX_DEPTH {
            return Err(CodecError::too_deep());
        }
        self.depth += 1;
        let done = self.put(value);
        self.depth -= 1;
        done
    }

    #[inline]
    fn put_variant(&mut self, tag: u8, name: &'static str) -> Done {
        check_name(name)?;
        self.out.push(tag);
        put_unsigned(self.out, self.shapes.variant(name) as u64);
        Ok(())
    }

    /// Starts a variant that holds a tuple or a struct, which is one level deeper.
    fn open_variant(&mut self, name: &'static str) -> Done {
        if self.depth >= MAX_DEPTH {
            return Err(CodecError::too_deep());
        }
        self.depth += 1;
        self.put_variant(tag::VARIANT, name)
    }
}

macro_rules! widen {
    ($($method:ident($narrow:ty) => $wide:ident),*) => {$(
        #[inline]
        fn $method(self, value: $narrow) -> Done {
            self.$wide(value.into())
        }
    )*};
}

impl<'e, 'a> ser::Serializer for &'e mut Encoder<'a> {
    type Ok = ();
    type Error = CodecError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Fields<'e, 'a>;
    type SerializeStructVariant = Fields<'e, 'a>;

    widen!(serialize_u8(u8) => serialize_u64, serialize_u16(u16) => serialize_u64);
    widen!(serialize_u32(u32) => serialize_u64, serialize_i8(i8) => serialize_i64);
    widen!(serialize_i16(i16) => serialize_i64, serialize_i32(i32) => serialize_i64);

    #[inline]
    fn serialize_u64(self, value: u64) -> Done {
        put_unsigned(self.out, value);
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Done {
        match u64::try_from(value) {
            Ok(value) => put_unsigned(self.out, value),
            Err(_) => put_magnitude(self.out, tag::NEGATIVE, !value as u64),
        }
        Ok(())
    }

    fn serialize_u128(self, value: u128) -> Done {
        if let Ok(value) = u64::try_from(value) {
            return self.serialize_u64(value);
        }
        self.out.push(tag::U128);
        self.out.extend_from_slice(&value.to_le_bytes());
        Ok(())
    }

    fn serialize_i128(self, value: i128) -> Done {
        if let Ok(value) = i64::try_from(value) {
            return self.serialize_i64(value);
        }
        if let Ok(value) = u128::try_from(value) {
            return self.serialize_u128(value);
        }
        self.out.push(tag::I128);
        self.out.extend_from_slice(&value.to_le_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.out.push(if value { tag::TRUE } else { tag::FALSE });
        Ok(())
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Done {
        self.out.push(tag::F32);
        self.out.extend_from_slice(&value.to_le_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Done {
        self.out.push(tag::F64);
        self.out.extend_from_slice(&value.to_le_bytes());
        Ok(())
    }

    fn serialize_char(self, value: char) -> Done {
        put_text(self.out, value.encode_utf8(&mut [0; 4]));
        Ok(())
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        self.heap_bytes += value.len() + ALLOCATION_BYTES;
        put_text(self.out, value);
        Ok(())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        self.heap_bytes += value.len() + ALLOCATION_BYTES;
        self.out.push(tag::BYTES);
        put_unsigned(self.out, value.len() as u64);
        self.out.extend_from_slice(value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.out.push(tag::NONE);
        Ok(())
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.out.push(tag::SOME);
        self.put_nested(value)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        self.out.push(tag::UNIT);
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &'static str) -> Done {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Done {
        self.put_variant(tag::UNIT_VARIANT, variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Done {
        self.put(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Done {
        self.put_variant(tag::VARIANT, variant)?;
        self.put_nested(value)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self, CodecError> {
        self.heap_bytes += ALLOCATION_BYTES;
        self.serialize_tuple(0)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, CodecError> {
        self.out.push(tag::SEQUENCE);
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &'static str, length: usize) -> Result<Self, CodecError> {
        self.serialize_tuple(length)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        length: usize,
    ) -> Result<Self, CodecError> {
        self.open_variant(variant)?;
        self.serialize_tuple(length)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Self, CodecError> {
        self.heap_bytes += ALLOCATION_BYTES;
        self.out.push(tag::MAP);
        Ok(self)
    }

    #[inline(always)]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Fields<'e, 'a>, CodecError> {
        Ok(Fields::new(self, name))
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Fields<'e, 'a>, CodecError> {
        self.open_variant(variant)?;
        // The variant's own name is the guess for its tag, so its fields take another.
        Ok(Fields::new(self, variant.get(1..).unwrap_or_default()))
    }
}

macro_rules! items {
    ($($kind:ident::$method:ident, on_heap: $on_heap:literal, levels: $levels:literal;)*) => {$(
        impl ser::$kind for &mut Encoder<'_> {
            type Ok = ();
            type Error = CodecError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
                if $on_heap {
                    // A vector that grows by doubling is half as large again, on average.
                    self.heap_bytes += (size_of_val(value) * 3).div_ceil(2);
                }
                self.put_nested(value)
            }

            #[inline]
            fn end(self) -> Done {
                self.depth -= $levels;
                self.out.push(tag::END);
                Ok(())
            }
        }
    )*};
}

items! {
    SerializeSeq::serialize_element, on_heap: true, levels: 0;
    SerializeTuple::serialize_element, on_heap: false, levels: 0;
    SerializeTupleStruct::serialize_field, on_heap: false, levels: 0;
    SerializeTupleVariant::serialize_field, on_heap: false, levels: 1;
}

impl ser::SerializeMap for &mut Encoder<'_> {
    type Ok = ();
    type Error = CodecError;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        // Serde passes a map's items by reference, so their own size shows only as a pointer's.
        self.heap_bytes += 4 * size_of::<usize>() + size_of_val(key);
        self.put_nested(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.serialize_key(value)
    }

    #[inline]
    fn end(self) -> Done {
        self.out.push(tag::END);
        Ok(())
    }
}

/// Writes a struct. Its shape comes first but is known only at its end, so it is guessed, checked
/// field by field, and corrected if the guess was wrong.
#[derive(Debug)]
pub struct Fields<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    name: &'static str,
    /// Where the guessed shape's number was written.
    head: (usize, usize),
    /// The guessed shape's names: the first, the next to come, and their end.
    first: usize,
    next: usize,
    end: usize,
    /// The fields so far, once the guess has proved wrong.
    seen: Option<Vec<&'static str>>,
}

impl<'e, 'a> Fields<'e, 'a> {
    #[inline(always)]
    fn new(encoder: &'e mut Encoder<'a>, name: &'static str) -> Self {
        let start = encoder.out.len();
        let ((first, end), seen) = match encoder.shapes.guess(name) {
            Some((shape, span)) => {
                put_struct_head(encoder.out, shape);
                (span, None)
            }
            None => ((0, 0), Some(Vec::new())),
        };
        let head = (start, encoder.out.len());
        Self { encoder, name, head, first, next: first, end, seen }
    }

    #[inline(always)]
    fn note(&mut self, field: &'static str) -> Done {
        if self.next < self.end && self.encoder.shapes.is_same_name(self.next, field) {
            self.next += 1;
            return Ok(());
        }
        self.note_by_text(field)
    }

    #[inline(never)]
    fn note_by_text(&mut self, field: &'static str) -> Done {
        if self.next < self.end && self.encoder.shapes.is_name(self.next, field) {
            self.next += 1;
        } else {
            check_name(field)?;
            self.give_up_guess().push(field);
        }
        Ok(())
    }

    #[cold]
    fn give_up_guess(&mut self) -> &mut Vec<&'static str> {
        self.end = self.next;
        self.seen.get_or_insert_with(|| self.encoder.shapes.names(self.first, self.next).to_vec())
    }

    #[cold]
    fn correct_shape(mut self) {
        let fields = std::mem::take(self.give_up_guess());
        let mut head = Vec::new();
        put_struct_head(&mut head, self.encoder.shapes.number(self.name, &fields));
        self.encoder.out.splice(self.head.0..self.head.1, head);
    }
}

macro_rules! fields {
    ($($kind:ident, levels: $levels:literal;)*) => {$(
        impl ser::$kind for Fields<'_, '_> {
            type Ok = ();
            type Error = CodecError;

            #[inline(always)]
            fn serialize_field<T>(&mut self, field: &'static str, value: &T) -> Done
            where
                T: Serialize + ?Sized,
            {
                self.note(field)?;
                self.encoder.put_nested(value).map_err(|error| error.in_field(field))
            }

            #[inline]
            fn skip_field(&mut self, field: &'static str) -> Done {
                self.note(field)?;
                self.encoder.out.push(tag::ABSENT);
                Ok(())
            }

            #[inline]
            fn end(self) -> Done {
                self.encoder.depth -= $levels;
                if self.seen.is_some() || self.next != self.end {
                    self.correct_shape();
                }
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeStruct, levels: 0;
    SerializeStructVariant, levels: 1;
}
