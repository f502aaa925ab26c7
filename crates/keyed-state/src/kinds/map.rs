use std::marker::PhantomData;
use std::ops::Bound;

use holdpoint_core::Timestamp;
use holdpoint_state_files::StateKind;

use crate::cells::MapCell;
use crate::error::Result;
use crate::spec::{Data, Key, StateSpec};
use crate::state::KeyedState;
use crate::table::Table;

/// A state that holds an ordered map for each key. Of a large map, a checkpoint saves only the items
/// that changed. See [`KeyedState`] for how handles are used.
pub struct MapState<M, V> {
    table: usize,
    item: PhantomData<fn() -> (M, V)>,
}

super::handle_traits!(MapState<M, V>);

impl<K: Key> KeyedState<K> {
    /// Declares a state that holds a map from `M` to `V` for each key.
    ///
    /// # Errors
    /// [`StateError::Invalid`](crate::StateError::Invalid) if the name is taken.
    pub fn declare_map<M: Key + Ord, V: Data>(
        &mut self,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<MapState<M, V>> {
        let table = self.declare::<MapCell<M, V>>(StateKind::Map, spec.into())?;
        Ok(MapState { table, item: PhantomData })
    }
}

/// Removes an item, and the map with its last.
pub(super) fn remove_item<K: Key, M: Key + Ord, V: Data>(
    (table, now): (&mut Table<K, MapCell<M, V>>, Timestamp),
    hash: u64,
    key: &K,
    item: &M,
) -> Result<Option<V>> {
    let Some(map) = table.get_mut_if(hash, key, now, |map| map.get(item).is_some())? else {
        return Ok(None);
    };
    if map.len() > 1 {
        return Ok(map.remove(item));
    }
    Ok(table.remove(hash, key, now)?.and_then(|mut map| map.remove(item)))
}

#[allow(clippy::missing_errors_doc, reason = "every access has the errors that `KeyedState` lists")]
impl<M: Key + Ord, V: Data> MapState<M, V> {
    #[inline]
    fn read<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<&'s MapCell<M, V>>> {
        let (table, now) = state.table(self.table)?;
        table.get(hash, key, now)
    }

    #[inline]
    fn write<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<&'s mut MapCell<M, V>> {
        let (table, now) = state.table(self.table)?;
        table.get_or_insert_with(hash, key, now, MapCell::new)
    }

    /// The value of `item` in the key's map.
    #[inline]
    pub fn get<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: &M,
    ) -> Result<Option<&'s V>> {
        Ok(self.read(state, hash, key)?.and_then(|map| map.get(item)))
    }

    /// The value of `item`, which counts as written.
    #[inline]
    pub fn get_mut<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: &M,
    ) -> Result<Option<&'s mut V>> {
        let (table, now) = state.table::<MapCell<M, V>>(self.table)?;
        let map = table.get_mut_if(hash, key, now, |map| map.get(item).is_some())?;
        Ok(map.map(|map| map.get_or_insert_with(item.clone(), || unreachable!("it is there"))))
    }

    /// The value of `item`, which counts as written and is the default if there was none.
    #[inline]
    pub fn get_or_default<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: M,
    ) -> Result<&'s mut V>
    where
        V: Default,
    {
        self.get_or_insert_with(state, hash, key, item, V::default)
    }

    /// The value of `item`, which counts as written and comes from `make` if there was none.
    #[inline]
    pub fn get_or_insert_with<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: M,
        make: impl FnOnce() -> V,
    ) -> Result<&'s mut V> {
        Ok(self.write(state, hash, key)?.get_or_insert_with(item, make))
    }

    /// Sets the value of `item`, and returns the one before.
    #[inline]
    pub fn insert<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: M,
        value: V,
    ) -> Result<Option<V>> {
        Ok(self.write(state, hash, key)?.insert(item, value))
    }

    /// Removes `item`, and returns its value.
    pub fn remove<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: &M,
    ) -> Result<Option<V>> {
        remove_item(state.table(self.table)?, hash, key, item)
    }

    /// How many items the key's map has.
    pub fn len<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<usize> {
        Ok(self.read(state, hash, key)?.map_or(0, MapCell::len))
    }

    /// The items of the key's map, in ascending order.
    pub fn iter<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<impl DoubleEndedIterator<Item = (&'s M, &'s V)> + use<'s, K, M, V>> {
        Ok(self.read(state, hash, key)?.into_iter().flat_map(MapCell::iter))
    }

    /// The items within `bounds`, in ascending order: none if those end before they start.
    #[inline]
    pub fn range<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        bounds: (Bound<&M>, Bound<&M>),
    ) -> Result<impl DoubleEndedIterator<Item = (&'s M, &'s V)> + use<'s, K, M, V>> {
        Ok(self.read(state, hash, key)?.map(|map| map.range(bounds)).into_iter().flatten())
    }

    /// The lowest item.
    #[inline]
    pub fn first<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<(&'s M, &'s V)>> {
        Ok(self.read(state, hash, key)?.and_then(MapCell::first))
    }

    /// The highest item.
    #[inline]
    pub fn last<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<(&'s M, &'s V)>> {
        Ok(self.read(state, hash, key)?.and_then(MapCell::last))
    }

    /// Removes the key's map.
    pub fn clear<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<()> {
        let (table, now) = state.table::<MapCell<M, V>>(self.table)?;
        table.remove(hash, key, now).map(drop)
    }
}
