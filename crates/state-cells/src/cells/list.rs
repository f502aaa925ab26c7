use holdpoint_codec::{CodecError, Decoder, Encoder, tag};
use holdpoint_state_files::record::{Head, open_collection};

use super::cell::{Cell, ItemReader};
use crate::spec::Data;

pub struct ListCell<V> {
    pub items: Vec<V>,
    /// How many items come before those. They are only in files, since pushing does not need them.
    pub unread: u32,
    /// How many of the first `items` a checkpoint has.
    saved: u32,
}

impl<V: Data> Default for ListCell<V> {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl<V: Data> ListCell<V> {
    pub fn of(items: Vec<V>) -> Self {
        Self { items, unread: 0, saved: 0 }
    }

    /// Takes its unread items from `stored`, which may also have later ones. Returns whether it had them.
    pub fn join(&mut self, Self { items: mut stored, .. }: Self) -> bool {
        let has_them = stored.len() >= self.unread as usize;
        if has_them {
            stored.truncate(self.unread as usize);
            stored.append(&mut self.items);
            *self =
                Self { items: stored, unread: 0, saved: self.saved.saturating_add(self.unread) };
        }
        has_them
    }
}

impl<V: Data> Cell for ListCell<V> {
    type Item = V;
    const PATCHES: bool = true;

    fn has_patch(&self) -> bool {
        self.unread > 0 || self.saved > 0
    }

    fn length(&self) -> Option<u64> {
        Some(u64::from(self.unread) + self.items.len() as u64)
    }

    fn write(&self, encoder: &mut Encoder<'_>, is_patch: bool) -> Result<(), CodecError> {
        encoder.tag(tag::SEQUENCE);
        let first = if is_patch { self.saved as usize } else { 0 };
        self.items[first..].iter().try_for_each(|item| encoder.put(item))?;
        encoder.tag(tag::END);
        Ok(())
    }

    fn mark_saved(&mut self) {
        // The limit on a record's size keeps a list far below this.
        self.saved = u32::try_from(self.items.len()).unwrap_or(0);
    }

    fn items(&self) -> Option<usize> {
        Some(self.items.len())
    }

    fn own_bytes(&self) -> usize {
        self.items.capacity() * size_of::<V>()
    }

    fn read(
        _: Head,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        open_collection(decoder, tag::SEQUENCE)?;
        let mut list = Self::of(decoder.until_end(|decoder| items.item(decoder))?);
        list.mark_saved();
        Ok(list)
    }

    fn unread(length: u64) -> Option<Self> {
        Some(Self {
            unread: u32::try_from(length).ok().filter(|length| *length > 0)?,
            ..Self::default()
        })
    }
}
