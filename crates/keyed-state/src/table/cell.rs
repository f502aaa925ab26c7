use crate::spec::Migration;
use crate::{CodecError, Data, Key};
use holdpoint_codec::{Decoder, Encoder, tag};

/// What one state holds for one key.
pub(crate) trait Cell: Sized + Send + 'static {
    /// The user's type within it.
    type Item: Data;

    /// Whether a change may be saved as a patch, and so be much smaller than the cell.
    const PATCHES: bool;

    fn write_whole(&self, encoder: &mut Encoder<'_>) -> Result<(), CodecError>;

    /// Writes the cell, or a patch against what it was at [`mark_saved`](Self::mark_saved).
    fn write_changes(&self, encoder: &mut Encoder<'_>) -> Result<(), CodecError> {
        self.write_whole(encoder)
    }

    fn mark_saved(&mut self) {}

    /// How many items it has, if it is a collection.
    fn items(&self) -> Option<usize> {
        None
    }

    /// The heap memory that holds its items, beside what they own themselves.
    fn own_bytes(&self) -> usize {
        0
    }

    /// Reads a cell, which counts as saved.
    fn read(decoder: &mut Decoder<'_>, items: Items<'_, Self::Item>) -> Result<Self, CodecError>;

    /// Reads a patch and applies it to `base`, or to an empty cell. The result counts as saved.
    fn read_patch(
        _base: Option<Self>,
        _decoder: &mut Decoder<'_>,
        _items: Items<'_, Self::Item>,
    ) -> Result<Self, CodecError> {
        Err(CodecError::new("a value cannot have a patch"))
    }
}

/// The migration through which items are read, if any.
pub(crate) type Items<'a, V> = Option<&'a Migration<V>>;

#[inline]
pub(crate) fn read_item<V: Data>(
    decoder: &mut Decoder<'_>,
    items: Items<'_, V>,
) -> Result<V, CodecError> {
    match items {
        None => decoder.take(),
        Some(migrate) => migrate(decoder),
    }
}

pub(crate) fn expect(decoder: &mut Decoder<'_>, tag: u8) -> Result<(), CodecError> {
    if decoder.input.eat(tag) { Ok(()) } else { Err(CodecError::new("expected a collection")) }
}

/// Writes what comes before the cell in a record.
#[inline]
pub(super) fn write_head<K: Key>(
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

#[inline]
pub(crate) fn read_expiry(decoder: &mut Decoder<'_>) -> Result<Option<i64>, CodecError> {
    decoder.input.eat(tag::EXPIRES).then(|| decoder.take()).transpose()
}
