use std::marker::PhantomData;
use std::ops::Bound::{self, Unbounded};

use holdpoint_state_files::StateKind;

use super::items::Items;
use crate::cells::MapCell;
use crate::error::Result;
use crate::spec::{Data, Key, StateSpec};
use crate::state::KeyedState;

/// A state that holds an ordered map for each key. Of a large map, a checkpoint saves only the items
/// that changed, and the disk back end reads only those near the ones that are used. See [`KeyedState`] for how handles are used.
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

#[allow(clippy::missing_errors_doc, reason = "every access has the errors that `KeyedState` lists")]
impl<M: Key + Ord, V: Data> MapState<M, V> {
    #[inline(always)]
    fn items<'s, 'k, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &'k K,
    ) -> Result<Items<'s, 'k, K, M, V>> {
        Items::of(state, self.table, hash, key)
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
        self.items(state, hash, key)?.get(item)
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
        self.items(state, hash, key)?.get_mut(item)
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
        self.items(state, hash, key)?.get_or_insert_with(item, make)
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
        self.items(state, hash, key)?.insert(item, value)
    }

    /// Removes `item`, and returns its value.
    pub fn remove<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
        item: &M,
    ) -> Result<Option<V>> {
        self.items(state, hash, key)?.remove(item)
    }

    /// How many items the key's map has.
    pub fn len<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<usize> {
        let (table, now) = state.table::<MapCell<M, V>>(self.table)?;
        Ok(table.get(hash, key, now)?.map_or(0, MapCell::len))
    }

    /// The items of the key's map, in ascending order. All of them come into memory.
    pub fn iter<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<impl DoubleEndedIterator<Item = (&'s M, &'s V)> + use<'s, K, M, V>> {
        self.items(state, hash, key)?.range((Unbounded, Unbounded))
    }

    /// The items within `bounds`, in ascending order: none if those end before they start. All of
    /// them come into memory.
    #[inline]
    pub fn range<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        bounds: (Bound<&M>, Bound<&M>),
    ) -> Result<impl DoubleEndedIterator<Item = (&'s M, &'s V)> + use<'s, K, M, V>> {
        self.items(state, hash, key)?.range(bounds)
    }

    /// The lowest item.
    #[inline]
    pub fn first<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.items(state, hash, key)?.first()
    }

    /// The highest item.
    #[inline]
    pub fn last<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.items(state, hash, key)?.last()
    }

    /// The lowest item within `bounds`. Unlike [`range`](Self::range), it reads only its neighbours.
    pub fn first_in<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        bounds: (Bound<&M>, Bound<&M>),
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.items(state, hash, key)?.end_of(bounds, false)
    }

    /// The highest item within `bounds`. Unlike [`range`](Self::range), it reads only its neighbours.
    pub fn last_in<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        bounds: (Bound<&M>, Bound<&M>),
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.items(state, hash, key)?.end_of(bounds, true)
    }

    /// Removes the key's map.
    pub fn clear<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<()> {
        let (table, now) = state.table::<MapCell<M, V>>(self.table)?;
        table.remove(hash, key, now).map(drop)
    }
}
