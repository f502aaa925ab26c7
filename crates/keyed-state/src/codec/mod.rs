//! The self-describing encoding of keys and values. `docs/format.md` specifies it.

mod decoder;
mod encoder;
mod shapes;
mod value;

use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use decoder::{Decoder, Input, Token};
pub(crate) use encoder::{Encoder, put_unsigned};
pub(crate) use shapes::{Dictionary, Shapes};
pub use value::Value;

/// How deep values may nest. Writing checks it too, so all that is written can be read.
pub(crate) const MAX_DEPTH: u32 = 256;

/// How long the name of a field or a variant may be. Two bytes can refer to a name, so this bounds
/// the work that they cause.
const MAX_NAME_BYTES: usize = 255;

/// The first byte of each encoded item.
pub(crate) mod tag {
    /// Tags up to this one are the integer itself.
    pub(crate) const SMALL_MAX: u8 = 0x7F;
    /// `UNSIGNED + n - 1`, then `n` bytes, for `n` in 1 to 8.
    pub(crate) const UNSIGNED: u8 = 0x80;
    /// As `UNSIGNED`, holding the bitwise complement.
    pub(crate) const NEGATIVE: u8 = 0x88;
    pub(crate) const U128: u8 = 0x90;
    pub(crate) const I128: u8 = 0x91;
    pub(crate) const F32: u8 = 0x92;
    pub(crate) const F64: u8 = 0x93;
    pub(crate) const FALSE: u8 = 0x94;
    pub(crate) const TRUE: u8 = 0x95;
    pub(crate) const UNIT: u8 = 0x96;
    pub(crate) const NONE: u8 = 0x97;
    pub(crate) const SOME: u8 = 0x98;
    pub(crate) const TEXT: u8 = 0x99;
    pub(crate) const BYTES: u8 = 0x9A;
    pub(crate) const SEQUENCE: u8 = 0x9B;
    pub(crate) const MAP: u8 = 0x9C;
    pub(crate) const END: u8 = 0x9D;
    pub(crate) const STRUCT: u8 = 0x9E;
    /// Stands for a struct field that was skipped.
    pub(crate) const ABSENT: u8 = 0x9F;
    pub(crate) const UNIT_VARIANT: u8 = 0xA0;
    pub(crate) const VARIANT: u8 = 0xA1;

    // These mark the parts of a record, and never occur inside a value.
    pub(crate) const REMOVED: u8 = 0xA8;
    pub(crate) const EXPIRES: u8 = 0xA9;
    pub(crate) const PATCH: u8 = 0xAA;

    /// `SHORT_TEXT + n`, then `n` bytes, for `n` below `SHORT_TEXTS`.
    pub(crate) const SHORT_TEXT: u8 = 0xB0;
    pub(crate) const SHORT_TEXTS: usize = 48;
    /// `SHORT_STRUCT + shape`, for shapes below `SHORT_STRUCTS`.
    pub(crate) const SHORT_STRUCT: u8 = 0xE0;
    pub(crate) const SHORT_STRUCTS: usize = 32;
}

/// Appends `value` to `out` in the encoding of keyed state, each struct's field names once.
///
/// # Errors
/// If the value's `Serialize` fails, it nests more than 256 deep, or the name of a field or a
/// variant has more than 255 bytes. `out` is then as it was.
pub fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
    let start = out.len();
    let mut shapes = Shapes::default();
    Encoder::new(out, &mut shapes).put(value).inspect_err(|_| out.truncate(start))?;
    // The shapes are known only now, so they follow the value.
    let names = shapes.dictionary().encoded();
    out.extend_from_slice(names);
    out.extend_from_slice(&(names.len() as u32).to_le_bytes());
    Ok(())
}

/// Reads back exactly what one call of [`encode`] appended.
///
/// # Errors
/// If the bytes are damaged or do not fit `T`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    decode_with(bytes, |decoder| decoder.take())
}

fn decode_with<T>(
    bytes: &[u8],
    read: impl FnOnce(&mut Decoder<'_>) -> Result<T, CodecError>,
) -> Result<T, CodecError> {
    let (rest, length) = bytes.split_last_chunk().ok_or_else(CodecError::cut)?;
    let split = rest.len().checked_sub(u32::from_le_bytes(*length) as usize);
    let (value, names) = rest.split_at(split.ok_or_else(CodecError::cut)?);
    let dictionary = Dictionary::decode(names)?;
    let mut decoder = Decoder::new(value, &dictionary);
    let value = read(&mut decoder)?;
    if decoder.input.is_empty() {
        Ok(value)
    } else {
        Err(CodecError::new("bytes follow the value"))
    }
}

#[inline]
fn check_name(name: &str) -> Result<(), CodecError> {
    if name.len() <= MAX_NAME_BYTES { Ok(()) } else { Err(CodecError::long_name()) }
}

/// A value cannot be written, or bytes cannot be read as the type that was asked for.
#[derive(Clone, Debug)]
pub struct CodecError(Box<Cause>);

#[derive(Clone, Debug)]
struct Cause {
    /// The fields that lead to the fault, innermost first.
    fields: Vec<String>,
    message: String,
}

impl CodecError {
    #[cold]
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Cause { fields: Vec::new(), message: message.to_string() }))
    }

    #[cold]
    fn cut() -> Self {
        Self::new("the data ends too early")
    }

    #[cold]
    fn too_deep() -> Self {
        Self::new(format_args!("the value nests more than {MAX_DEPTH} deep"))
    }

    #[cold]
    fn long_name() -> Self {
        Self::new(format_args!("a field's or variant's name has more than {MAX_NAME_BYTES} bytes"))
    }

    #[cold]
    pub(crate) fn in_field(mut self, field: &str) -> Self {
        self.0.fields.push(field.to_owned());
        self
    }
}

impl fmt::Display for CodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.fields.is_empty() {
            let path: Vec<_> = self.0.fields.iter().rev().map(String::as_str).collect();
            write!(f, "field `{}`: ", path.join("."))?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for CodecError {}

impl serde::ser::Error for CodecError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for CodecError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
