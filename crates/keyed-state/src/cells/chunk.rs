use holdpoint_codec::{CodecError, Decoder, Encoder, tag};
use holdpoint_state_files::record::{Head, open_collection};

use super::{Cell, ItemReader};
use crate::spec::{Data, Key};

/// A chunk has at most this many items, so that one word can mark those that changed.
pub(crate) const CHUNK_ITEMS: usize = if cfg!(test) { 4 } else { 64 };

/// Where `key` is among `items` that are in order, or else where it belongs.
#[inline]
pub(crate) fn search<M: Ord, V>(items: &[(M, V)], key: &M) -> Result<usize, usize> {
    items.binary_search_by(|(other, _)| other.cmp(key))
}

pub(super) fn write_items<M: Data, V: Data>(
    items: &[(M, V)],
    encoder: &mut Encoder<'_>,
) -> Result<(), CodecError> {
    encoder.tag(tag::MAP);
    items.iter().try_for_each(|(key, value)| encoder.put(key).and_then(|()| encoder.put(value)))?;
    encoder.tag(tag::END);
    Ok(())
}

/// Reads a map's items, and puts them in order. Of equal keys, the last counts.
pub(super) fn read_items<M: Key + Ord, V: Data>(
    decoder: &mut Decoder<'_>,
    reader: &mut ItemReader<'_, V>,
) -> Result<Vec<(M, V)>, CodecError> {
    open_collection(decoder, tag::MAP)?;
    let mut items: Vec<(M, V)> =
        decoder.until_end(|decoder| Ok((reader.key(decoder)?, reader.item(decoder)?)))?;
    if !items.is_sorted_by(|a, b| a.0 < b.0) {
        items.sort_by(|a, b| a.0.cmp(&b.0));
        items.reverse();
        items.dedup_by(|a, b| a.0 == b.0);
        items.reverse();
    }
    if items.is_empty() { Err(CodecError::new("a map is empty")) } else { Ok(items) }
}

/// Some neighbouring items of a large map. It is an entry of its own, so it is read, evicted and saved
/// without the others.
pub(crate) struct Chunk<M, V> {
    items: Vec<(M, V)>,
    /// A bit for each item that was written since it was saved. `None` if it must be saved whole.
    changed: Option<u64>,
    /// The keys that were removed since then.
    removed: Vec<M>,
}

impl<M: Key + Ord, V> Chunk<M, V> {
    /// A new chunk of items that are in order.
    pub(crate) fn of(items: Vec<(M, V)>) -> Self {
        Self { items, changed: None, removed: Vec::new() }
    }

    #[inline]
    pub(crate) fn all(&self) -> &[(M, V)] {
        &self.items
    }

    /// The value at `index`, which counts as written.
    #[inline]
    pub(crate) fn value_mut(&mut self, index: usize) -> &mut V {
        self.changed.iter_mut().for_each(|changed| *changed |= 1 << index);
        &mut self.items[index].1
    }

    /// It must not be full.
    pub(crate) fn insert(&mut self, index: usize, item: (M, V)) -> &mut V {
        let before = (1_u64 << index) - 1;
        self.changed
            .iter_mut()
            .for_each(|changed| *changed = *changed & before | (*changed & !before) << 1);
        self.removed.retain(|key| *key != item.0);
        self.items.insert(index, item);
        self.value_mut(index)
    }

    pub(crate) fn remove(&mut self, index: usize) -> V {
        let ((key, value), before) = (self.items.remove(index), (1_u64 << index) - 1);
        match &mut self.changed {
            Some(changed) if self.removed.len() < self.items.len() => {
                *changed = *changed & before | (*changed >> 1) & !before;
                self.removed.push(key);
            }
            changed => (*changed, self.removed) = (None, Vec::new()),
        }
        value
    }

    /// Takes out the items from `index` on.
    pub(crate) fn split_off(&mut self, index: usize) -> Vec<(M, V)> {
        (self.changed, self.removed) = (None, Vec::new());
        self.items.split_off(index)
    }
}

impl<M: Key + Ord, V: Data> Cell for Chunk<M, V> {
    type Item = V;
    const PATCHES: bool = true;

    fn has_patch(&self) -> bool {
        self.changed.is_some_and(|changed| 2 * changed.count_ones() as usize <= self.items.len())
    }

    fn write(&self, encoder: &mut Encoder<'_>, is_patch: bool) -> Result<(), CodecError> {
        let Some(changed) = self.changed.filter(|_| is_patch) else {
            return write_items(&self.items, encoder);
        };
        encoder.tag(tag::MAP);
        self.removed
            .iter()
            .try_for_each(|key| encoder.put(key).map(|()| encoder.tag(tag::REMOVED)))?;
        let mut items =
            self.items.iter().enumerate().filter(|(index, _)| changed >> index & 1 == 1);
        items
            .try_for_each(|(_, (key, value))| encoder.put(key).and_then(|()| encoder.put(value)))?;
        encoder.tag(tag::END);
        Ok(())
    }

    fn mark_saved(&mut self) {
        (self.changed, self.removed) = (Some(0), Vec::new());
    }

    fn prefer_whole(&mut self) {
        self.changed = None;
    }

    fn items(&self) -> Option<usize> {
        Some(self.items.len())
    }

    fn own_bytes(&self) -> usize {
        self.items.capacity() * size_of::<(M, V)>() + self.removed.capacity() * size_of::<M>()
    }

    fn read(
        _: Head,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        let items = Some(read_items(decoder, items)?).filter(|items| items.len() <= CHUNK_ITEMS);
        let items = items.ok_or_else(|| CodecError::new("a chunk has too many items"))?;
        Ok(Self { changed: Some(0), ..Self::of(items) })
    }
}
