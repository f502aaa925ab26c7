use std::marker::PhantomData;

use holdpoint_codec::Decoder;
use holdpoint_core::Timestamp;
use holdpoint_slots::Place;
use holdpoint_state_files::StateKind;
use holdpoint_state_files::record::Head;

use crate::cells::{Cell, ItemReader, ListCell};
use crate::error::Result;
use crate::spec::{Data, Key, StateSpec};
use crate::state::KeyedState;
use crate::table::{Kind, Table};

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
        Ok(locate_whole(table, hash, key, now)?.map_or(&[], |place| &table.cell(place).items))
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
        table.get_or_insert_with(hash, key, now, ListCell::default)?.items.push(item);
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
        *table.get_or_insert_with(hash, key, now, ListCell::default)? = ListCell::of(items);
        Ok(())
    }

    /// Removes the key's list, and returns it.
    pub fn take<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<Vec<V>> {
        let (table, now) = state.table::<ListCell<V>>(self.table)?;
        locate_whole(table, hash, key, now)?
            .map_or(Ok(Vec::new()), |place| Ok(table.remove_at(place)?.items))
    }

    /// Removes the key's list.
    pub fn clear<K: Key>(self, state: &mut KeyedState<K>, hash: u64, key: &K) -> Result<()> {
        let (table, now) = state.table::<ListCell<V>>(self.table)?;
        table.remove(hash, key, now).map(drop)
    }
}

/// Finds a key's list, with all of its items read.
#[inline]
fn locate_whole<K: Key, V: Data>(
    table: &mut Table<K, ListCell<V>>,
    hash: u64,
    key: &K,
    now: Timestamp,
) -> Result<Option<Place>> {
    let found = table.locate(hash, key, now)?;
    if let Some(place) = found.filter(|place| table.cell(*place).unread > 0) {
        table.read_rest(place, ListCell::join)?;
    }
    Ok(found)
}

impl<K: Key, V: Data> Kind<K> for ListCell<V> {
    fn replay(
        table: &mut Table<K, Self>,
        (hash, key): (u64, &K),
        is_patch: bool,
        (decoder, items): (&mut Decoder<'_>, &mut ItemReader<'_, V>),
    ) -> Result<()> {
        let mut saved = Self::read(Head::default(), decoder, items)
            .map_err(|error| table.name().incompatible(error))?;
        if !is_patch {
            table.remove(hash, key, Timestamp::MIN)?;
        }
        if is_patch || !saved.items.is_empty() {
            table
                .get_or_insert_with(hash, key, Timestamp::MIN, Self::default)?
                .items
                .append(&mut saved.items);
        }
        Ok(())
    }
}
