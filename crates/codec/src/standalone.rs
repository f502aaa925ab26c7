//! A value with a dictionary of its own.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::decoder::Decoder;
use crate::encoder::Encoder;
use crate::error::CodecError;
use crate::shapes::{Dictionary, Shapes};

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

pub(crate) fn decode_with<T>(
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
