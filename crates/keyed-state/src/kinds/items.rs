//! One key's map, whether its cell holds the items or only the directory of their chunks.
//!
//! ```text
//!   table of keys            table of chunks
//!   "ada"  {3: a, 5: b}
//!   "bob"  0 -> chunk 7      (position of "bob", 7)  {0: c, 1: d, ...}
//!         64 -> chunk 9      (position of "bob", 9)  {64: e, ...}
//! ```
//! So a large map is a B-tree of two levels. The order of its items is known only to their type, which
//! is why it cannot be left to the files.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use holdpoint_codec::{CodecError, Decoder, key_hash, tag};
use holdpoint_core::Timestamp;
use holdpoint_slots::Place;
use holdpoint_state_files::record::open_collection;
use holdpoint_state_files::{ChunkKey, StateKind};

use crate::cells::{CHUNK_ITEMS, Chunk, Directory, ItemReader, MapCell, search};
use crate::error::Result;
use crate::spec::{Data, Key, SpecFields};
use crate::state::KeyedState;
use crate::table::{DynTable, Kind, Table, TableContext};

/// Chunks expire only with their map.
const NEVER: Timestamp = Timestamp::MIN;

pub(super) struct Items<'s, 'k, K, M: Key + Ord, V: Data> {
    table: &'s mut Table<K, MapCell<M, V>>,
    now: Timestamp,
    hash: u64,
    key: &'k K,
}

/// The chunks of one key's map.
struct Chunks<'s, M: Key + Ord, V: Data> {
    table: &'s mut Table<ChunkKey, Chunk<M, V>>,
    position: u32,
}

impl<'s, M: Key + Ord, V: Data> Chunks<'s, M, V> {
    /// Brings a chunk into memory.
    #[inline]
    fn locate(&mut self, number: u64) -> Result<Place> {
        let key = (self.position, number);
        let found = self.table.locate(key_hash(&key), &key, NEVER)?;
        found.ok_or_else(|| self.table.name().damaged("a chunk of a map is missing"))
    }

    #[inline]
    fn into_items(mut self, number: u64) -> Result<&'s [(M, V)]> {
        let place = self.locate(number)?;
        Ok(self.table.cell(place).all())
    }

    fn add(&mut self, items: Vec<(M, V)>) -> Result<(u64, Place)> {
        let key = (self.position, self.table.new_chunk_number());
        let place =
            self.table.locate_for_write(key_hash(&key), &key, NEVER, || Chunk::of(items))?;
        self.table.mark_written(place);
        Ok((key.1, place))
    }

    fn get_or_insert_with(
        mut self,
        directory: &mut Directory<M>,
        item: M,
        make: impl FnOnce() -> V,
    ) -> Result<&'s mut V> {
        let number = directory.chunk_of(&item).1;
        let mut place = self.locate(number)?;
        let items = self.table.cell(place).all();
        let mut index = match search(items, &item) {
            Ok(index) => return Ok(self.table.cell_mut(place, NEVER)?.value_mut(index)),
            Err(index) => index,
        };
        directory.len += 1;
        if items.len() == CHUNK_ITEMS {
            // The first chunk may have items below its bound, and the new bound must lie above it.
            let lowest = (&items[0].0).min(&item);
            let (bound, first) = directory.first();
            if first == number && lowest < bound {
                let bound = bound.clone();
                directory.set(lowest.clone(), Some(number));
                directory.set(bound, None);
            }
            // Items that come in order leave full chunks behind.
            if index == CHUNK_ITEMS && directory.last().1 == number {
                let (new, place) = self.add(vec![(item.clone(), make())])?;
                directory.set(item, Some(new));
                return Ok(self.table.cell_mut(place, NEVER)?.value_mut(0));
            }
            let upper = self.table.cell_mut(place, NEVER)?.split_off(CHUNK_ITEMS / 2);
            let (bound, (new, new_place)) = (upper[0].0.clone(), self.add(upper)?);
            directory.set(bound, Some(new));
            (place, index) = match index.checked_sub(CHUNK_ITEMS / 2) {
                Some(index @ 1..) => (new_place, index),
                _ => (self.locate(number)?, index),
            };
        }
        Ok(self.table.cell_mut(place, NEVER)?.insert(index, (item, make())))
    }
}

/// Those of `items`, which are in order, that lie within `bounds`.
#[inline]
fn within<'s, M: Ord, V>(items: &'s [(M, V)], bounds: (Bound<&M>, Bound<&M>)) -> &'s [(M, V)] {
    let from = match bounds.0 {
        Included(start) => items.partition_point(|(key, _)| key < start),
        Excluded(start) => items.partition_point(|(key, _)| key <= start),
        Unbounded => 0,
    };
    let to = match bounds.1 {
        Included(end) => items.partition_point(|(key, _)| key <= end),
        Excluded(end) => items.partition_point(|(key, _)| key < end),
        Unbounded => items.len(),
    };
    &items[from..to.max(from)]
}

impl<'s, 'k, K: Key, M: Key + Ord, V: Data> Items<'s, 'k, K, M, V> {
    #[inline(always)]
    pub(super) fn of(
        state: &'s mut KeyedState<K>,
        table: usize,
        hash: u64,
        key: &'k K,
    ) -> Result<Self> {
        let (table, now) = state.table(table)?;
        Ok(Self { table, now, hash, key })
    }

    #[inline]
    fn locate(&mut self) -> Result<Option<Place>> {
        self.table.locate(self.hash, self.key, self.now)
    }

    #[inline]
    fn open(self, place: Place) -> (&'s mut MapCell<M, V>, Chunks<'s, M, V>) {
        let (cell, table) = self.table.with_chunks(place);
        (cell, Chunks { table, position: (self.hash >> 32) as u32 })
    }

    fn again(&mut self) -> Items<'_, 'k, K, M, V> {
        Items { table: self.table, now: self.now, hash: self.hash, key: self.key }
    }

    /// The items of the map, or if it is large, those of the `chosen` chunk.
    #[inline]
    fn near(mut self, chosen: impl FnOnce(&Directory<M>) -> u64) -> Result<&'s [(M, V)]> {
        let Some(place) = self.locate()? else { return Ok(&[]) };
        match self.table.cell(place) {
            MapCell::Large(directory) => {
                let number = chosen(directory);
                self.open(place).1.into_items(number)
            }
            _ => Ok(self.table.cell(place).few()),
        }
    }

    #[inline]
    pub(super) fn get(self, item: &M) -> Result<Option<&'s V>> {
        let items = self.near(|directory| directory.chunk_of(item).1)?;
        Ok(search(items, item).ok().map(|index| &items[index].1))
    }

    #[inline]
    pub(super) fn first(self) -> Result<Option<(&'s M, &'s V)>> {
        Ok(self.near(|directory| directory.first().1)?.first().map(|(key, value)| (key, value)))
    }

    #[inline]
    pub(super) fn last(self) -> Result<Option<(&'s M, &'s V)>> {
        Ok(self.near(|directory| directory.last().1)?.last().map(|(key, value)| (key, value)))
    }

    /// The highest item within `bounds` if it `is_last`, or else the lowest. It reads two chunks at most.
    pub(super) fn end_of(
        mut self,
        bounds: (Bound<&M>, Bound<&M>),
        is_last: bool,
    ) -> Result<Option<(&'s M, &'s V)>> {
        let near = |directory: &Directory<M>| match if is_last { bounds.1 } else { bounds.0 } {
            Included(item) | Excluded(item) => directory.chunk_of(item).1,
            Unbounded if is_last => directory.last().1,
            Unbounded => directory.first().1,
        };
        let is_near = !within(self.again().near(near)?, bounds).is_empty();
        let items = self.near(|directory| {
            let neighbour = match if is_last { bounds.1 } else { bounds.0 } {
                _ if is_near => None,
                Included(item) | Excluded(item) => {
                    directory.neighbour(directory.chunk_of(item).0, is_last)
                }
                Unbounded => None,
            };
            neighbour.unwrap_or_else(|| near(directory))
        })?;
        let items = within(items, bounds);
        Ok(if is_last { items.last() } else { items.first() }.map(|(key, value)| (key, value)))
    }

    #[inline]
    pub(super) fn get_mut(mut self, item: &M) -> Result<Option<&'s mut V>> {
        if self.again().get(item)?.is_none() {
            return Ok(None);
        }
        self.get_or_insert_with(item.clone(), || unreachable!("it is there")).map(Some)
    }

    #[inline]
    pub(super) fn get_or_insert_with(self, item: M, make: impl FnOnce() -> V) -> Result<&'s mut V> {
        let place = self.table.locate_for_write(self.hash, self.key, self.now, MapCell::new)?;
        if self.table.cell(place).can_hold(&item) {
            return Ok(self.table.mark_written(place).get_or_insert_with(item, make));
        }
        self.table.mark_written(place);
        let (cell, mut chunks) = self.open(place);
        if let MapCell::Small(items) = cell {
            let (bound, len) = (items[0].0.clone(), items.len() as u64);
            *cell = MapCell::Large(Box::new(Directory::new(
                bound,
                chunks.add(std::mem::take(items))?.0,
                len,
            )));
        }
        let MapCell::Large(directory) = cell else {
            unreachable!("one item leaves room for another")
        };
        chunks.get_or_insert_with(directory, item, make)
    }

    #[inline]
    pub(super) fn insert(self, item: M, value: V) -> Result<Option<V>> {
        let mut value = Some(value);
        let place = self.get_or_insert_with(item, || value.take().expect("made once"))?;
        Ok(value.map(|value| std::mem::replace(place, value)))
    }

    /// Removes an item, and the map with its last.
    pub(super) fn remove(mut self, item: &M) -> Result<Option<V>> {
        let Some(place) = self.locate()? else { return Ok(None) };
        let cell = self.table.cell(place);
        let MapCell::Large(directory) = cell else {
            return match search(cell.few(), item) {
                Ok(index) if cell.len() == 1 => Ok(self.table.remove_at(place)?.remove(index)),
                Ok(index) => Ok(self.table.cell_mut(place, self.now)?.remove(index)),
                Err(_) => Ok(None),
            };
        };
        let (number, is_last_chunk) = (directory.chunk_of(item).1, directory.chunks().len() == 1);
        let mut chunks = self.again().open(place).1;
        let chunk_place = chunks.locate(number)?;
        let items = chunks.table.cell(chunk_place).all();
        let (Ok(index), empties) = (search(items, item), items.len() == 1) else { return Ok(None) };
        let value = chunks.table.cell_mut(chunk_place, NEVER)?.remove(index);
        if empties && is_last_chunk {
            return self.table.remove_at(place).map(|_| Some(value));
        }
        if empties {
            chunks.table.remove_at(chunk_place)?;
        }
        if let MapCell::Large(directory) = self.table.cell_mut(place, self.now)? {
            directory.len = directory.len.saturating_sub(1);
            if empties {
                directory.set(directory.chunk_of(item).0.clone(), None);
            }
        }
        Ok(Some(value))
    }

    /// A range that ends before it starts is empty.
    #[inline]
    pub(super) fn range(
        mut self,
        bounds: (Bound<&M>, Bound<&M>),
    ) -> Result<impl DoubleEndedIterator<Item = (&'s M, &'s V)> + use<'s, K, M, V>> {
        let (mut first, mut between, mut last) = (&[][..], None, &[][..]);
        if let Some(place) = self.locate()? {
            let (cell, mut chunks) = self.open(place);
            let cell = &*cell;
            first = within(cell.few(), bounds);
            if let MapCell::Large(directory) = cell {
                let chunk_at = |bound| match bound {
                    Included(item) | Excluded(item) => Some(directory.chunk_of(item)),
                    Unbounded => None,
                };
                let low = chunk_at(bounds.0).unwrap_or_else(|| directory.first());
                let high = chunk_at(bounds.1).unwrap_or_else(|| directory.last());
                let inner = (low.0 < high.0)
                    .then(|| directory.chunks().range((Excluded(low.0), Excluded(high.0))));
                if !chunks.table.has_all() {
                    let numbers = inner.clone().into_iter().flatten().map(|(_, number)| *number);
                    numbers
                        .chain([low.1, high.1])
                        .try_for_each(|number| chunks.locate(number).map(drop))?;
                }
                let (table, position) = (&*chunks.table, chunks.position);
                let items = move |number: u64| {
                    table
                        .peek(key_hash(&(position, number)), &(position, number))
                        .map_or(&[][..], Chunk::all)
                };
                first = within(items(low.1), bounds);
                last = if inner.is_some() { within(items(high.1), bounds) } else { &[] };
                between = inner.map(|inner| inner.flat_map(move |(_, number)| items(*number)));
            }
        }
        Ok(first
            .iter()
            .chain(between.into_iter().flatten())
            .chain(last)
            .map(|(key, value)| (key, value)))
    }
}

impl<K: Key, M: Key + Ord, V: Data> Kind<K> for MapCell<M, V> {
    fn chunk_table(
        context: &TableContext,
        generation: u64,
        kind: StateKind,
        spec: SpecFields<V>,
    ) -> Option<DynTable<ChunkKey>> {
        Some(DynTable::new(Table::<_, Chunk<M, V>>::of_chunks(context, generation, kind, spec)))
    }

    fn replay(
        table: &mut Table<K, Self>,
        (hash, key): (u64, &K),
        is_patch: bool,
        (decoder, reader): (&mut Decoder<'_>, &mut ItemReader<'_, V>),
    ) -> Result<()> {
        let name = table.name().clone();
        let misfit = |error: CodecError| name.incompatible(error);
        if !is_patch {
            table.remove(hash, key, NEVER)?;
        }
        open_collection(decoder, tag::MAP).map_err(misfit)?;
        while !decoder.input.eat(tag::END) {
            table.evict_chunks()?;
            let (items, item) =
                (Items { table, now: NEVER, hash, key }, reader.key(decoder).map_err(misfit)?);
            if decoder.input.eat(tag::REMOVED) {
                items.remove(&item)?;
            } else {
                items.insert(item, reader.item(decoder).map_err(misfit)?)?;
            }
        }
        // A patch may change nothing but the time of expiry.
        table
            .locate(hash, key, NEVER)?
            .map_or(Ok(()), |place| table.cell_mut(place, NEVER).map(drop))
    }

    fn is_in_order(&self, table: &mut Table<K, Self>, hash: u64) -> Result<bool> {
        let Self::Large(directory) = self else { return Ok(true) };
        let mut len = 0;
        for &number in directory.chunks().values() {
            table.evict_chunks()?;
            let items = Chunks::<M, V> { table: table.chunks(), position: (hash >> 32) as u32 }
                .into_items(number)?;
            let ends = items.first().into_iter().chain(items.last());
            if ends.into_iter().any(|(item, _)| directory.chunk_of(item).1 != number) {
                return Ok(false);
            }
            len += items.len() as u64;
        }
        Ok(len == directory.len)
    }
}

impl<M: Key + Ord, V: Data> Kind<ChunkKey> for Chunk<M, V> {
    fn replay(
        _: &mut Table<ChunkKey, Self>,
        _: (u64, &ChunkKey),
        _: bool,
        _: (&mut Decoder<'_>, &mut ItemReader<'_, V>),
    ) -> Result<()> {
        unreachable!("chunks are replayed as patches to their maps")
    }
}
