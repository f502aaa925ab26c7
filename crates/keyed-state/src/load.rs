//! Reads of state that is not in memory, which run off the worker's thread.

use std::marker::PhantomData;

use futures::future::{TryFutureExt, try_join_all};
use holdpoint_state_store::Store;

use crate::error::{Result, StateError};
use crate::spec::Key;
use crate::state::KeyedState;
use crate::table::{Answers, Wanted};

/// A load stops at this much. The keys that it leaves out are read when they are used.
const MOST_BYTES: usize = 2 << 20;

/// A batch of reads, from [`KeyedState::load`], that can run on any thread.
#[derive(Debug)]
#[must_use = "nothing is read until the load runs"]
pub struct Load<K> {
    store: Store,
    /// Each with the index of its table.
    wanted: Vec<(usize, Wanted)>,
    key: PhantomData<fn() -> K>,
}

/// What a [`Load`] has read, for [`KeyedState::install`].
#[derive(Debug)]
#[must_use = "nothing is cached until it is installed"]
pub struct Loaded<K> {
    store: Store,
    answers: Result<Vec<(usize, Answers)>>,
    key: PhantomData<fn() -> K>,
}

impl<K> Load<K> {
    /// Reads the batch, blocking on the disk. An error comes out when the result is installed.
    pub fn run(self) -> Loaded<K> {
        pollster::block_on(self.read())
    }

    /// As [`run`](Self::run). It blocks only on this machine's files.
    #[doc(hidden)]
    pub async fn read(self) -> Loaded<K> {
        let (store, most_bytes) = (&self.store, MOST_BYTES / self.wanted.len().max(1));
        let mut reads = Vec::new();
        for (table, wanted) in self.wanted {
            reads.push(wanted.read(store, most_bytes).map_ok(move |answers| (table, answers)));
        }
        Loaded { answers: try_join_all(reads).await, store: self.store, key: PhantomData }
    }

    /// Whether it may go to a bucket.
    #[doc(hidden)]
    pub fn is_remote(&self) -> bool {
        self.wanted.iter().any(|(_, wanted)| self.store.is_remote(wanted.tree))
    }

    /// How many keys it asks for, in the state that lacks the most.
    #[doc(hidden)]
    pub fn keys(&self) -> usize {
        self.wanted.iter().map(|(_, wanted)| wanted.keys).max().unwrap_or(0)
    }
}

impl<K: Key> KeyedState<K> {
    /// Whether using this key surely needs no disk. It is only a hint: any access works regardless.
    #[inline]
    pub fn is_resident(&self, hash: u64, key: &K) -> bool {
        self.tables.iter().all(|table| table.is_resident(hash, key))
    }

    /// Whether all keys are [resident](Self::is_resident).
    #[doc(hidden)]
    pub fn is_complete(&self) -> bool {
        self.tables.iter().all(|table| table.is_complete())
    }

    /// Prepares to read whatever these keys have on the disk, in every state.
    ///
    /// # Errors
    /// Those of an access.
    pub fn load(&mut self, keys: impl IntoIterator<Item = (u64, K)>) -> Result<Load<K>> {
        let keys = Vec::from_iter(keys);
        self.load_borrowed(&Vec::from_iter(keys.iter().map(|(hash, key)| (*hash, key))))
    }

    #[doc(hidden)]
    pub fn load_borrowed(&mut self, keys: &[(u64, &K)]) -> Result<Load<K>> {
        let mut wanted = Vec::new();
        for (index, table) in self.tables.iter_mut().enumerate() {
            wanted.extend(table.want(keys)?.map(|keys| (index, keys)));
        }
        Ok(Load { store: self.context.store.clone(), wanted, key: PhantomData })
    }

    /// Puts what was read into the cache, except what has changed since.
    ///
    /// A key may have left the cache again by the time that it is used, so do not wait for it to be
    /// resident.
    ///
    /// # Errors
    /// Those of an access, the load's own included.
    pub fn install(&mut self, Loaded { store, answers, .. }: Loaded<K>) -> Result<()> {
        if !store.is(&self.context.store) {
            return Err(StateError::invalid(
                &self.context.step,
                "it was given another state's load",
            ));
        }
        answers?.iter().try_for_each(|(table, answers)| self.tables[*table].install(answers))?;
        self.fill_in_background();
        self.evict()
    }
}
