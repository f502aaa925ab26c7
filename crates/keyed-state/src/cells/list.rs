use holdpoint_codec::{CodecError, Decoder, Encoder, tag};
use holdpoint_state_files::record::open_collection;

use super::cell::{Cell, ItemReader};
use crate::spec::Data;

pub(crate) struct ListCell<V> {
    pub(crate) items: Vec<V>,
    /// How many of the first items a checkpoint has.
    saved: usize,
}

impl<V: Data> ListCell<V> {
    pub(crate) fn new() -> Self {
        Self::of(Vec::new())
    }

    pub(crate) fn of(items: Vec<V>) -> Self {
        Self { items, saved: 0 }
    }

    fn write_from(&self, first: usize, encoder: &mut Encoder<'_>) -> Result<(), CodecError> {
        encoder.tag(tag::SEQUENCE);
        self.items[first..].iter().try_for_each(|item| encoder.put(item))?;
        encoder.tag(tag::END);
        Ok(())
    }
}

impl<V: Data> Cell for ListCell<V> {
    type Item = V;
    const PATCHES: bool = true;

    fn write_whole(&self, encoder: &mut Encoder<'_>) -> Result<(), CodecError> {
        self.write_from(0, encoder)
    }

    fn write_changes(&self, encoder: &mut Encoder<'_>) -> Result<(), CodecError> {
        if self.saved > 0 {
            encoder.tag(tag::PATCH);
        }
        self.write_from(self.saved, encoder)
    }

    fn mark_saved(&mut self) {
        self.saved = self.items.len();
    }

    fn items(&self) -> Option<usize> {
        Some(self.items.len())
    }

    fn own_bytes(&self) -> usize {
        self.items.capacity() * size_of::<V>()
    }

    fn read(decoder: &mut Decoder<'_>, items: &mut ItemReader<'_, V>) -> Result<Self, CodecError> {
        Self::read_patch(None, decoder, items)
    }

    fn read_patch(
        base: Option<Self>,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        let mut list = base.unwrap_or_else(Self::new);
        open_collection(decoder, tag::SEQUENCE)?;
        while !decoder.input.eat(tag::END) {
            list.items.push(items.item(decoder)?);
        }
        list.mark_saved();
        Ok(list)
    }
}
