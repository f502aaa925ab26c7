//! Handles to the state of whichever key is at hand.

#![allow(clippy::missing_errors_doc, reason = "said once for each type")]

use std::fmt;
use std::ops::RangeBounds;

use holdpoint_keyed_state::{self as state, Data, Key, StateError};

use super::KeyScope;

type Result<T> = std::result::Result<T, StateError>;

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident<$($param:ident),+>) => {
        $(#[$doc])*
        ///
        /// Its methods fail only if state cannot be read from files or evicted. It belongs to the step that declared it.
        pub struct $name<$($param),+>(pub(super) state::$name<$($param),+>);

        impl<$($param),+> Clone for $name<$($param),+> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($param),+> Copy for $name<$($param),+> {}

        impl<$($param),+> fmt::Debug for $name<$($param),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

handle! {
    /// One value for each key.
    ValueState<V>
}

handle! {
    /// A list for each key. A checkpoint writes only the items that were added.
    ListState<V>
}

handle! {
    /// An ordered map for each key. A checkpoint writes only the entries that changed.
    MapState<M, V>
}

impl<V: Data> ValueState<V> {
    /// The value, if there is one.
    pub fn get<'s, K: Key>(self, scope: &'s mut KeyScope<'_, K>) -> Result<Option<&'s V>> {
        self.0.get(scope.state, scope.hash, scope.key)
    }

    /// The value to change in place, if there is one.
    pub fn get_mut<'s, K: Key>(self, scope: &'s mut KeyScope<'_, K>) -> Result<Option<&'s mut V>> {
        self.0.get_mut(scope.state, scope.hash, scope.key)
    }

    /// The value to change in place, which starts as the default.
    #[inline(always)]
    pub fn get_or_default<'s, K: Key>(self, scope: &'s mut KeyScope<'_, K>) -> Result<&'s mut V>
    where
        V: Default,
    {
        self.0.get_or_default(scope.state, scope.hash, scope.key)
    }

    /// Sets the value.
    pub fn set<K: Key>(self, scope: &mut KeyScope<'_, K>, value: V) -> Result<()> {
        self.0.set(scope.state, scope.hash, scope.key, value)
    }

    /// Takes the value out, which frees its space.
    pub fn remove<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<Option<V>> {
        self.0.remove(scope.state, scope.hash, scope.key)
    }
}

impl<V: Data> ListState<V> {
    /// The items, oldest first.
    pub fn get<'s, K: Key>(self, scope: &'s mut KeyScope<'_, K>) -> Result<&'s [V]> {
        self.0.get(scope.state, scope.hash, scope.key)
    }

    /// Adds an item at the end.
    pub fn push<K: Key>(self, scope: &mut KeyScope<'_, K>, item: V) -> Result<()> {
        self.0.push(scope.state, scope.hash, scope.key, item)
    }

    /// Takes all the items out.
    pub fn take<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<Vec<V>> {
        self.0.take(scope.state, scope.hash, scope.key)
    }

    /// Replaces all the items.
    pub fn replace<K: Key>(self, scope: &mut KeyScope<'_, K>, items: Vec<V>) -> Result<()> {
        self.0.replace(scope.state, scope.hash, scope.key, items)
    }

    /// Removes all the items.
    pub fn clear<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<()> {
        self.0.clear(scope.state, scope.hash, scope.key)
    }
}

impl<M: Key + Ord, V: Data> MapState<M, V> {
    /// The value of `entry`, if there is one.
    pub fn get<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        entry: &M,
    ) -> Result<Option<&'s V>> {
        self.0.get(scope.state, scope.hash, scope.key, entry)
    }

    /// The value of `entry` to change in place, if there is one.
    pub fn get_mut<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        entry: &M,
    ) -> Result<Option<&'s mut V>> {
        self.0.get_mut(scope.state, scope.hash, scope.key, entry)
    }

    /// The value of `entry` to change in place, which starts as the default.
    pub fn get_or_default<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        entry: M,
    ) -> Result<&'s mut V>
    where
        V: Default,
    {
        self.get_or_insert_with(scope, entry, V::default)
    }

    /// The value of `entry` to change in place, which starts as what `new` makes.
    #[inline]
    pub fn get_or_insert_with<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        entry: M,
        new: impl FnOnce() -> V,
    ) -> Result<&'s mut V> {
        self.0.get_or_insert_with(scope.state, scope.hash, scope.key, entry, new)
    }

    /// Sets the value of `entry`, and returns the old one.
    pub fn insert<K: Key>(
        self,
        scope: &mut KeyScope<'_, K>,
        entry: M,
        value: V,
    ) -> Result<Option<V>> {
        self.0.insert(scope.state, scope.hash, scope.key, entry, value)
    }

    /// Takes the value of `entry` out.
    pub fn remove<K: Key>(self, scope: &mut KeyScope<'_, K>, entry: &M) -> Result<Option<V>> {
        self.0.remove(scope.state, scope.hash, scope.key, entry)
    }

    /// How many entries there are.
    pub fn len<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<usize> {
        self.0.len(scope.state, scope.hash, scope.key)
    }

    /// The entries in ascending order. All of them come into memory.
    pub fn iter<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
    ) -> Result<impl Iterator<Item = (&'s M, &'s V)>> {
        self.0.iter(scope.state, scope.hash, scope.key)
    }

    /// The entries within `range` in ascending order, or with `.rev()` in descending order. A range
    /// that ends before it starts has none. All of them come into memory.
    #[inline]
    pub fn range<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        range: impl RangeBounds<M>,
    ) -> Result<impl DoubleEndedIterator<Item = (&'s M, &'s V)>> {
        self.0.range(scope.state, scope.hash, scope.key, (range.start_bound(), range.end_bound()))
    }

    /// The lowest entry.
    #[inline]
    pub fn first<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.0.first(scope.state, scope.hash, scope.key)
    }

    /// The highest entry.
    #[inline]
    pub fn last<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.0.last(scope.state, scope.hash, scope.key)
    }

    /// The lowest entry within `range`. Unlike [`range`](Self::range), it reads only its neighbours.
    pub fn first_in<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        range: impl RangeBounds<M>,
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.0.first_in(
            scope.state,
            scope.hash,
            scope.key,
            (range.start_bound(), range.end_bound()),
        )
    }

    /// The highest entry within `range`. Unlike [`range`](Self::range), it reads only its neighbours.
    pub fn last_in<'s, K: Key>(
        self,
        scope: &'s mut KeyScope<'_, K>,
        range: impl RangeBounds<M>,
    ) -> Result<Option<(&'s M, &'s V)>> {
        self.0.last_in(scope.state, scope.hash, scope.key, (range.start_bound(), range.end_bound()))
    }

    /// Takes the lowest entry out.
    pub fn pop_first<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<Option<(M, V)>> {
        let Some(entry) = self.first(scope)?.map(|(entry, _)| entry.clone()) else {
            return Ok(None);
        };
        Ok(self.remove(scope, &entry)?.map(|value| (entry, value)))
    }

    /// Takes the highest entry out.
    pub fn pop_last<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<Option<(M, V)>> {
        let Some(entry) = self.last(scope)?.map(|(entry, _)| entry.clone()) else {
            return Ok(None);
        };
        Ok(self.remove(scope, &entry)?.map(|value| (entry, value)))
    }

    /// Removes all the entries.
    pub fn clear<K: Key>(self, scope: &mut KeyScope<'_, K>) -> Result<()> {
        self.0.clear(scope.state, scope.hash, scope.key)
    }
}
