//! The parts of a record around its value.
//!
//! A record is a key and then either the mark of a removal, or any time of expiry, any mark of a
//! patch, and the key's value, list or map.

use holdpoint_codec::{CodecError, Decoder, Encoder, tag};
use serde::Serialize;

/// Writes what comes before the value, list or map.
#[inline]
pub fn write_head<K: Serialize + ?Sized>(
    encoder: &mut Encoder<'_>,
    key: &K,
    expires_ms: Option<i64>,
) -> Result<(), CodecError> {
    encoder.put(key)?;
    if let Some(expires_ms) = expires_ms {
        encoder.tag(tag::EXPIRES);
        encoder.put(&expires_ms)?;
    }
    Ok(())
}

/// Reads the time of expiry that may follow a key.
#[inline]
pub fn read_expiry(decoder: &mut Decoder<'_>) -> Result<Option<i64>, CodecError> {
    decoder.input.eat(tag::EXPIRES).then(|| decoder.take()).transpose()
}

/// Reads the `tag` that starts a list or a map.
pub fn open_collection(decoder: &mut Decoder<'_>, tag: u8) -> Result<(), CodecError> {
    if decoder.input.eat(tag) { Ok(()) } else { Err(CodecError::new("expected a collection")) }
}
