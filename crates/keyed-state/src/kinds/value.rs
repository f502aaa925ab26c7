use std::marker::PhantomData;

use holdpoint_codec::Decoder;
use holdpoint_core::Timestamp;
use holdpoint_state_files::StateKind;

use crate::cells::{ItemReader, ValueCell};
use crate::error::Result;
use crate::spec::{Data, Key, StateSpec};
use crate::state::KeyedState;
use crate::table::{Kind, Table};

/// A state that holds one value for each key. See [`KeyedState`] for how handles are used.
pub struct ValueState<V> {
    table: usize,
    value: PhantomData<fn() -> V>,
}

super::handle_traits!(ValueState<V>);

impl<K: Key> KeyedState<K> {
    /// Declares a state that holds one value for each key.
    ///
    /// # Errors
    /// [`StateError::Invalid`](crate::StateError::Invalid) if the name is taken.
    pub fn declare_value<V: Data>(
        &mut self,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<ValueState<V>> {
        let table = self.declare::<ValueCell<V>>(StateKind::Value, spec.into())?;
        Ok(ValueState { table, value: PhantomData })
    }
}

#[allow(clippy::missing_errors_doc, reason = "every access has the errors that `KeyedState` lists")]
impl<V: Data> ValueState<V> {
    /// Starts to bring the key with this hash into the processor's cache, for use some records later.
    #[inline(always)]
    pub fn prefetch<K: Key>(self, state: &KeyedState<K>, hash: u64) {
        if let Some(table) = state.peek_table::<ValueCell<V>>(self.table) {
            table.prefetch(hash);
        }
    }

    /// The key's value.
    #[inline]
    pub fn get<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<&'s V>> {
        let (table, now) = state.table::<ValueCell<V>>(self.table)?;
        Ok(table.get(hash, key, now)?.map(|cell| &cell.0))
    }

    /// The key's value, which counts as written.
    #[inline]
    pub fn get_mut<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<&'s mut V>> {
        let (table, now) = state.table::<ValueCell<V>>(self.table)?;
        table
            .locate(hash, key, now)?
            .map(|place| Ok(&mut table.cell_mut(place, now)?.0))
            .transpose()
    }

    /// The key's value, which counts as written and is the default if there was none.
    #[inline(always)]
    pub fn get_or_default<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<&'s mut V>
    where
        V: Default,
    {
        self.get_or_insert_with(state, hash, key, V::default)
    }

    /// The key's value, which counts as written and comes from `make` if there was none.
    #[inline(always)]
    pub fn get_or_insert_with<'s, K: Key>(
        self,
        state: &'s mut KeyedState<K>,
        hash: u64,
        key: &K,
        make: impl FnOnce() -> V,
    ) -> Result<&'s mut V> {
        let (table, now) = state.table(self.table)?;
        Ok(&mut table.get_or_insert_with(hash, key, now, || ValueCell(make()))?.0)
    }

    /// Sets the key's value.
    #[inline]
    pub fn set<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
        value: V,
    ) -> Result<()> {
        let mut value = Some(value);
        let place =
            self.get_or_insert_with(state, hash, key, || value.take().expect("made once"))?;
        if let Some(value) = value {
            *place = value;
        }
        Ok(())
    }

    /// Removes the key's value, and returns it.
    pub fn remove<K: Key>(
        self,
        state: &mut KeyedState<K>,
        hash: u64,
        key: &K,
    ) -> Result<Option<V>> {
        let (table, now) = state.table::<ValueCell<V>>(self.table)?;
        Ok(table.remove(hash, key, now)?.map(|cell| cell.0))
    }
}

impl<K: Key, V: Data> Kind<K> for ValueCell<V> {
    fn replay(
        table: &mut Table<K, Self>,
        (hash, key): (u64, &K),
        is_patch: bool,
        (decoder, items): (&mut Decoder<'_>, &mut ItemReader<'_, V>),
    ) -> Result<()> {
        if is_patch {
            return Err(table.name().damaged("a value cannot have a patch"));
        }
        let mut value =
            Some(items.item(decoder).map_err(|error| table.name().incompatible(error))?);
        let cell = table.get_or_insert_with(hash, key, Timestamp::MIN, || {
            Self(value.take().expect("made once"))
        })?;
        value.into_iter().for_each(|value| cell.0 = value);
        Ok(())
    }
}
