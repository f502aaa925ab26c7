use holdpoint_codec::{CodecError, Decoder, Encoder, UnreadFields};

use crate::spec::{Data, Migration};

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
    fn read(
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, Self::Item>,
    ) -> Result<Self, CodecError>;

    /// Reads a patch and applies it to `base`, or to an empty cell. The result counts as saved.
    fn read_patch(
        _base: Option<Self>,
        _decoder: &mut Decoder<'_>,
        _items: &mut ItemReader<'_, Self::Item>,
    ) -> Result<Self, CodecError> {
        Err(CodecError::new("a value cannot have a patch"))
    }
}

/// Reads the users' values in a cell.
pub(crate) struct ItemReader<'a, V> {
    /// What converts items that were saved at another version.
    pub(crate) migration: Option<&'a Migration<V>>,
    /// Where to name the saved fields that nothing reads, if anywhere.
    pub(crate) unread: Option<&'a mut UnreadFields>,
}

impl<V> Default for ItemReader<'_, V> {
    fn default() -> Self {
        Self { migration: None, unread: None }
    }
}

impl<V: Data> ItemReader<'_, V> {
    /// Reads a value, a list's item or a map's value.
    #[inline]
    pub(super) fn item(&mut self, decoder: &mut Decoder<'_>) -> Result<V, CodecError> {
        match (self.migration, &mut self.unread) {
            (None, _) => self.unmigrated(decoder),
            (Some(migrate), Some(unread)) => unread.watch(decoder, migrate),
            (Some(migrate), None) => migrate(decoder),
        }
    }

    /// Reads what no migration applies to, such as a map's key.
    #[inline]
    pub(super) fn unmigrated<T: Data>(
        &mut self,
        decoder: &mut Decoder<'_>,
    ) -> Result<T, CodecError> {
        match &mut self.unread {
            Some(unread) => unread.take(decoder),
            None => decoder.take(),
        }
    }
}
