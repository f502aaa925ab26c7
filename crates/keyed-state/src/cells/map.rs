use holdpoint_codec::{CodecError, Decoder, Encoder};
use holdpoint_core::Timestamp;
use holdpoint_state_files::record::Head;

use super::Directory;
use super::chunk::{CHUNK_ITEMS, read_items, search, write_items};
use super::{Cell, ItemReader};
use crate::spec::{Data, Key};

/// A map with more items than this is kept in chunks.
const SMALL_ITEMS: usize = if cfg!(test) { 2 } else { 16 };

/// The times of one key's timers.
pub(crate) type TimersCell = MapCell<Timestamp, ()>;

/// One key's map.
pub(crate) enum MapCell<M, V> {
    /// Most maps, of windows and timers above all, never get a second item.
    One((M, V)),
    /// In order, in one allocation, and saved whole.
    Small(Vec<(M, V)>),
    Large(Box<Directory<M>>),
}

impl<M: Key + Ord, V> MapCell<M, V> {
    pub(crate) fn new() -> Self {
        Self::Small(Vec::new())
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Large(directory) => directory.len as usize,
            _ => self.few().len(),
        }
    }

    /// The items, unless the map is large.
    #[inline]
    pub(crate) fn few(&self) -> &[(M, V)] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Small(items) => items,
            Self::Large(_) => &[],
        }
    }

    /// Whether it has `key` itself, or room for it.
    #[inline]
    pub(crate) fn can_hold(&self, key: &M) -> bool {
        match self {
            Self::One(_) => true,
            Self::Small(items) => items.len() < SMALL_ITEMS || search(items, key).is_ok(),
            Self::Large(_) => false,
        }
    }

    /// For a key that it [can hold](Self::can_hold).
    #[inline]
    pub(crate) fn get_or_insert_with(&mut self, key: M, make: impl FnOnce() -> V) -> &mut V {
        match self {
            Self::Small(items) if items.is_empty() => {
                *self = Self::One((key, make()));
                let Self::One((_, value)) = self else { unreachable!("it was just set") };
                return value;
            }
            Self::One((only, _)) if *only != key => {
                let mut items = Vec::with_capacity(4);
                items.extend(self.take_one());
                *self = Self::Small(items);
            }
            _ => {}
        }
        match self {
            Self::One((_, value)) => value,
            Self::Small(items) => {
                let index = search(items, &key).unwrap_or_else(|index| {
                    items.insert(index, (key, make()));
                    index
                });
                &mut items[index].1
            }
            Self::Large(_) => unreachable!("a large map holds no item itself"),
        }
    }

    /// Empties the map, and returns its item if it was [`One`](Self::One).
    fn take_one(&mut self) -> Option<(M, V)> {
        let Self::One(item) = std::mem::replace(self, Self::new()) else { return None };
        Some(item)
    }

    /// Takes out one of its [few](Self::few) items.
    pub(crate) fn remove(&mut self, index: usize) -> Option<V> {
        match self {
            Self::Small(items) => Some(items.remove(index).1),
            _ => self.take_one().map(|(_, value)| value),
        }
    }
}

impl<M: Key + Ord, V: Data> Cell for MapCell<M, V> {
    type Item = V;
    const PATCHES: bool = true;

    fn has_patch(&self) -> bool {
        matches!(self, Self::Large(directory) if directory.has_patch())
    }

    fn length(&self) -> Option<u64> {
        if let Self::Large(directory) = self { Some(directory.len) } else { None }
    }

    fn write(&self, encoder: &mut Encoder<'_>, is_patch: bool) -> Result<(), CodecError> {
        match self {
            Self::Large(directory) => directory.write(encoder, is_patch),
            _ => write_items(self.few(), encoder),
        }
    }

    fn mark_saved(&mut self) {
        if let Self::Large(directory) = self {
            directory.mark_saved();
        }
    }

    fn items(&self) -> Option<usize> {
        Some(self.len())
    }

    fn own_bytes(&self) -> usize {
        match self {
            Self::One(_) => 0,
            Self::Small(items) => items.capacity() * size_of::<(M, V)>() + 16,
            // A tree's nodes hold 11, and may be only half full.
            Self::Large(directory) => (2 * directory.chunks().len() + 16) * size_of::<(M, u64)>(),
        }
    }

    fn chunks(&self) -> impl Iterator<Item = u64> {
        let large = if let Self::Large(directory) = self { Some(directory.chunks()) } else { None };
        large.into_iter().flat_map(|chunks| chunks.values().copied())
    }

    fn read(
        head: Head,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        if let Some(len) = head.length {
            return Ok(Self::Large(Box::new(Directory::read(len, decoder, items)?)));
        }
        match <[_; 1]>::try_from(read_items(decoder, items)?) {
            Ok([only]) => Ok(Self::One(only)),
            Err(items) if items.len() < CHUNK_ITEMS => Ok(Self::Small(items)),
            Err(_) => Err(CodecError::new("a map has too many items for one record")),
        }
    }
}
