use std::marker::PhantomData;

use crate::error::Result;
use crate::table::{Cell, Items, expect, read_item};
use crate::{CodecError, Data, Key, KeyedState, StateKind, StateSpec};
use holdpoint_codec::{Decoder, Encoder, tag};

struct ListCell<V> {
    items: Vec<V>,
    /// How many of the first items a checkpoint has.
    saved: usize,
}

impl<V: Data> ListCell<V> {
    fn new() -> Self {
        Self { items: Vec::new(), saved: 0 }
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

    fn read(decoder: &mut Decoder<'_>, items: Items<'_, V>) -> Result<Self, CodecError> {
        Self::read_patch(None, decoder, items)
    }

    fn read_patch(
        base: Option<Self>,
        decoder: &mut Decoder<'_>,
        items: Items<'_, V>,
    ) -> Result<Self, CodecError> {
        let mut list = base.unwrap_or_else(Self::new);
        expect(decoder, tag::SEQUENCE)?;
        while !decoder.input.eat(tag::END) {
            list.items.push(read_item(decoder, items)?);
        }
        list.mark_saved();
        Ok(list)
    }
}

/// A state that holds a list for each key. A checkpoint saves only the items that were pushed since
/// the last. See [`KeyedState`] for how handles are used.
pub struct ListState<V> {
    table: usize,
    item: PhantomData<fn() -> V>,
}

super::handle_traits!(ListState<V>);

impl<K: Key> KeyedState<K> {
    /// Declares a state that holds a list for each key.
    ///
    /// # Errors
    /// [`StateError::Invalid`](crate::StateError::Invalid) if the name is taken.
    pub fn declare_list<V: Data>(&mut self, spec: impl Into<StateSpec<V>>) -> Result<ListState<V>> {
        let table = self.declare::<ListCell<V>>(StateKind::List, spec.into())?;
        Ok(ListState { table, item: PhantomData })
    }
}

#[allow(clippy::missing_errors_doc, reason = "every access has the errors that `KeyedState` lists")]
impl<V: Data> ListState<V> {
    /// The key's items, oldest first.
    #[inline]
    pub fn get<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<&'s [V]> {
        let (table, now) = state.table::<ListCell<V>>(self.table)?;
        Ok(table.get(hash, key, now)?.map_or(&[], |list| &list.items))
    }

    /// Appends an item to the key's list.
    #[inline]
    pub fn push<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: V,
    ) -> Result<()> {
        let (table, now) = state.table(self.table)?;
        table.get_or_insert_with(hash, key, now, ListCell::new)?.items.push(item);
        Ok(())
    }

    /// Replaces the key's list.
    pub fn replace<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
        items: Vec<V>,
    ) -> Result<()> {
        if items.is_empty() {
            return self.clear(state, hash, key);
        }
        let (table, now) = state.table(self.table)?;
        *table.get_or_insert_with(hash, key, now, ListCell::new)? = ListCell { items, saved: 0 };
        Ok(())
    }

    /// Removes the key's list, and returns it.
    pub fn take<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<Vec<V>> {
        let (table, now) = state.table::<ListCell<V>>(self.table)?;
        Ok(table.remove(hash, key, now)?.map(|list| list.items).unwrap_or_default())
    }

    /// Removes the key's list.
    pub fn clear<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<()> {
        self.take(state, hash, key).map(drop)
    }
}
