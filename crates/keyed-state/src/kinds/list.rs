use std::marker::PhantomData;

use holdpoint_state_files::StateKind;

use crate::cells::ListCell;
use crate::error::Result;
use crate::spec::{Data, Key, StateSpec};
use crate::state::KeyedState;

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
        *table.get_or_insert_with(hash, key, now, ListCell::new)? = ListCell::of(items);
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
