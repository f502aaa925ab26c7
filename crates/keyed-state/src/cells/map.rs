use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use holdpoint_codec::{CodecError, Decoder, Encoder, tag};
use holdpoint_core::Timestamp;
use holdpoint_state_files::record::open_collection;

use super::cell::{Cell, ItemReader};
use crate::spec::{Data, Key};

/// A map with more items than this is saved in patches.
const SMALL_ITEMS: usize = if cfg!(test) { 2 } else { 16 };

/// The times of one key's timers.
pub(crate) type TimersCell = MapCell<Timestamp, ()>;

/// One key's map.
pub(crate) enum MapCell<M, V> {
    /// Most maps, of windows and timers above all, never get a second item.
    One((M, V)),
    /// In order, in one allocation, and saved whole.
    Small(Vec<(M, V)>),
    Large(Box<LargeMap<M, V>>),
}

pub(crate) struct LargeMap<M, V> {
    items: BTreeMap<M, V>,
    /// What was written or removed since the map was saved; none if it must be saved whole.
    changed: Option<BTreeSet<M>>,
}

impl<M: Key + Ord, V> LargeMap<M, V> {
    fn note(&mut self, key: &M) {
        match &mut self.changed {
            Some(changed) if changed.contains(key) => {}
            Some(changed) if changed.len() < self.items.len() => drop(changed.insert(key.clone())),
            changed => *changed = None,
        }
    }
}

fn search<M: Ord, V>(items: &[(M, V)], key: &M) -> Result<usize, usize> {
    items.binary_search_by(|(other, _)| other.cmp(key))
}

impl<M: Key + Ord, V> MapCell<M, V> {
    pub(crate) fn new() -> Self {
        Self::Small(Vec::new())
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Small(items) => items.len(),
            Self::Large(map) => map.items.len(),
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: &M) -> Option<&V> {
        match self {
            Self::One((only, value)) => (only == key).then_some(value),
            Self::Small(items) => search(items, key).ok().map(|index| &items[index].1),
            Self::Large(map) => map.items.get(key),
        }
    }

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
            Self::Small(items) if items.len() > SMALL_ITEMS => {
                let items = items.drain(..).collect();
                *self = Self::Large(Box::new(LargeMap { items, changed: None }));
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
            Self::Large(map) => {
                map.note(&key);
                map.items.entry(key).or_insert_with(make)
            }
        }
    }

    pub(crate) fn insert(&mut self, key: M, value: V) -> Option<V> {
        let mut value = Some(value);
        let place = self.get_or_insert_with(key, || value.take().expect("made once"));
        value.map(|value| std::mem::replace(place, value))
    }

    /// Empties the map, and returns its item if it was [`One`](Self::One).
    fn take_one(&mut self) -> Option<(M, V)> {
        let Self::One(item) = std::mem::replace(self, Self::new()) else { return None };
        Some(item)
    }

    pub(crate) fn remove(&mut self, key: &M) -> Option<V> {
        match self {
            Self::One((only, _)) if only != key => None,
            Self::One(_) => self.take_one().map(|(_, value)| value),
            Self::Small(items) => search(items, key).ok().map(|index| items.remove(index).1),
            Self::Large(map) => {
                map.note(key);
                map.items.remove(key)
            }
        }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&M, &V)> {
        let large = if let Self::Large(map) = self { Some(&map.items) } else { None };
        self.few().iter().map(|(key, value)| (key, value)).chain(large.into_iter().flatten())
    }

    /// The items, unless the map is large.
    #[inline]
    fn few(&self) -> &[(M, V)] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Small(items) => items,
            Self::Large(_) => &[],
        }
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<(&M, &V)> {
        let Self::Large(map) = self else { return self.few().first().map(|it| (&it.0, &it.1)) };
        map.items.first_key_value()
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<(&M, &V)> {
        let Self::Large(map) = self else { return self.few().last().map(|it| (&it.0, &it.1)) };
        map.items.last_key_value()
    }

    /// A range that ends before it starts is empty.
    #[inline]
    pub(crate) fn range<'s>(
        &'s self,
        bounds: (Bound<&M>, Bound<&M>),
    ) -> impl DoubleEndedIterator<Item = (&'s M, &'s V)> + use<'s, M, V> {
        let few = self.few();
        let from = match bounds.0 {
            Included(start) => few.partition_point(|(key, _)| key < start),
            Excluded(start) => few.partition_point(|(key, _)| key <= start),
            Unbounded => 0,
        };
        let to = match bounds.1 {
            Included(end) => few.partition_point(|(key, _)| key <= end),
            Excluded(end) => few.partition_point(|(key, _)| key < end),
            Unbounded => few.len(),
        };
        let many = match (self, bounds) {
            (_, (Included(start), Included(end))) if start > end => Default::default(),
            (
                _,
                (Excluded(start), Included(end))
                | (Included(start) | Excluded(start), Excluded(end)),
            ) if start >= end => Default::default(),
            (Self::Large(map), _) => map.items.range::<M, _>(bounds),
            _ => Default::default(),
        };
        few[from..to.max(from)].iter().map(|(key, value)| (key, value)).chain(many)
    }
}

impl<M: Key + Ord, V: Data> Cell for MapCell<M, V> {
    type Item = V;
    const PATCHES: bool = true;

    fn write_whole(&self, encoder: &mut Encoder<'_>) -> Result<(), CodecError> {
        encoder.tag(tag::MAP);
        self.iter()
            .try_for_each(|(key, value)| encoder.put(key).and_then(|()| encoder.put(value)))?;
        encoder.tag(tag::END);
        Ok(())
    }

    fn write_changes(&self, encoder: &mut Encoder<'_>) -> Result<(), CodecError> {
        let Self::Large(map) = self else { return self.write_whole(encoder) };
        let Some(changed) = &map.changed else { return self.write_whole(encoder) };
        encoder.tag(tag::PATCH);
        encoder.tag(tag::MAP);
        for key in changed {
            encoder.put(key)?;
            match map.items.get(key) {
                Some(value) => encoder.put(value)?,
                None => encoder.tag(tag::REMOVED),
            }
        }
        encoder.tag(tag::END);
        Ok(())
    }

    fn mark_saved(&mut self) {
        if let Self::Large(map) = self {
            map.changed = Some(BTreeSet::new());
        }
    }

    fn items(&self) -> Option<usize> {
        Some(self.len())
    }

    fn own_bytes(&self) -> usize {
        match self {
            Self::One(_) => 0,
            Self::Small(items) => items.capacity() * size_of::<(M, V)>() + 16,
            // A tree's nodes may be only half full.
            Self::Large(map) => 2 * map.items.len() * (size_of::<(M, V)>() + 2),
        }
    }

    fn read(decoder: &mut Decoder<'_>, items: &mut ItemReader<'_, V>) -> Result<Self, CodecError> {
        Self::read_patch(None, decoder, items)
    }

    fn read_patch(
        base: Option<Self>,
        decoder: &mut Decoder<'_>,
        items: &mut ItemReader<'_, V>,
    ) -> Result<Self, CodecError> {
        let mut map = base.unwrap_or_else(Self::new);
        open_collection(decoder, tag::MAP)?;
        while !decoder.input.eat(tag::END) {
            let key = items.unmigrated(decoder)?;
            if decoder.input.eat(tag::REMOVED) {
                map.remove(&key);
            } else {
                map.insert(key, items.item(decoder)?);
            }
        }
        map.mark_saved();
        Ok(map)
    }
}
