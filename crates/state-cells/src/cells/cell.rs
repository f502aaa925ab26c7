use holdpoint_codec::{CodecError, Decoder, EncodedKey, Encoder, Shapes, UnreadFields};
use holdpoint_state_files::record::Head;

use crate::spec::{Data, Migration};

/// What one state holds for one key.
pub trait Cell: Sized + Send + 'static {
    /// The user's type within it.
    type Item: Data;

    /// Whether a change may be saved as a patch, and so be much smaller than the cell.
    const PATCHES: bool;

    /// Whether it is to be saved as a patch against what it was at [`mark_saved`](Self::mark_saved).
    #[inline]
    fn has_patch(&self) -> bool {
        false
    }

    /// See [`Head::length`].
    #[inline]
    fn length(&self) -> Option<u64> {
        None
    }

    /// Writes its content, or that patch.
    fn write(&self, encoder: &mut Encoder<'_>, is_patch: bool) -> Result<(), CodecError>;

    fn mark_saved(&mut self) {}

    /// Makes its next record no patch, if its size is bounded.
    fn prefer_whole(&mut self) {}

    /// How many items it has in memory, if it is a collection.
    fn items(&self) -> Option<usize> {
        None
    }

    /// The heap memory that holds its items, beside what they own themselves.
    fn own_bytes(&self) -> usize {
        0
    }

    /// The numbers of the chunks that go when it does.
    fn chunks(&self) -> impl Iterator<Item = u64> {
        std::iter::empty()
    }

    /// Reads a cell from content that is no patch. It counts as saved.
    fn read(
        head: Head,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, Self::Item>,
    ) -> Result<Self, CodecError>;

    /// A cell that stands for so many items without having read them, if it can be used that way.
    fn unread(_length: u64) -> Option<Self> {
        None
    }
}

/// What a restore finds out about saved records that another program may have written.
#[derive(Default)]
pub struct Check {
    /// The saved fields that nothing reads.
    pub unread: UnreadFields,
    /// Whether the records can be read, but not used as they lie: a key would now be written another
    /// way, and so not be found, or the keys of a map have another order.
    pub needs_replay: bool,
    bytes: Vec<u8>,
    shapes: Shapes,
}

impl Check {
    /// Takes note if `key`, which was read from `saved`, would be written as another key.
    pub fn compare(&mut self, key: &impl Data, saved: EncodedKey<'_>) {
        self.bytes.clear();
        let written = Encoder::new(&mut self.bytes, &mut self.shapes).put(key);
        let is_equal =
            written.and_then(|()| saved.equals(EncodedKey(&self.bytes, self.shapes.dictionary())));
        self.needs_replay |= !is_equal.unwrap_or(false);
    }
}

/// Reads the users' values in a cell.
pub struct ItemReader<'a, V> {
    /// What converts items that were saved at another version.
    pub migration: Option<&'a Migration<V>>,
    pub check: Option<&'a mut Check>,
}

impl<V> Default for ItemReader<'_, V> {
    fn default() -> Self {
        Self { migration: None, check: None }
    }
}

impl<V: Data> ItemReader<'_, V> {
    /// Reads a value, a list's item or a map's value.
    #[inline]
    pub fn item(&mut self, decoder: &mut Decoder<'_>) -> Result<V, CodecError> {
        match (self.migration, &mut self.check) {
            (None, None) => decoder.take(),
            (None, Some(check)) => check.unread.take(decoder),
            (Some(migrate), Some(check)) => check.unread.watch(decoder, migrate),
            (Some(migrate), None) => migrate(decoder),
        }
    }

    /// Reads a map's key, which no migration applies to.
    #[inline]
    pub fn key<M: Data>(&mut self, decoder: &mut Decoder<'_>) -> Result<M, CodecError> {
        let Some(check) = &mut self.check else { return decoder.take() };
        let start = decoder.input.rest();
        let key = check.unread.take(decoder)?;
        check.compare(
            &key,
            EncodedKey(&start[..start.len() - decoder.input.rest().len()], decoder.dictionary),
        );
        Ok(key)
    }
}
