//! Reads from the disk back end that run off the worker's thread.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::disk::Disk;
use crate::error::Result;
use crate::table::Wanted;
use crate::{Key, KeyedState, StateError};

/// A batch of reads, from [`KeyedState::load`], that can run on any thread.
#[derive(Debug)]
#[must_use = "nothing is read until the load runs"]
pub struct Load<K> {
    disk: Option<Arc<Disk>>,
    wanted: Vec<Wanted>,
    key: PhantomData<fn() -> K>,
}

/// What a [`Load`] has read, for [`KeyedState::install`].
#[derive(Debug)]
#[must_use = "nothing is cached until it is installed"]
pub struct Loaded<K> {
    load: Load<K>,
    rows: Result<Vec<Option<Vec<u8>>>>,
}

impl<K> Load<K> {
    /// Reads the batch, blocking on the disk. An error comes out when the result is installed.
    pub fn run(mut self) -> Loaded<K> {
        self.wanted.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let read = |disk: &Disk| self.wanted.iter().map(|wanted| disk.get(&wanted.key)).collect();
        Loaded { rows: self.disk.as_deref().map_or(Ok(Vec::new()), read), load: self }
    }
}

impl<K: Key> KeyedState<K> {
    /// Whether using this key surely needs no disk. It is only a hint: any access works regardless.
    #[inline]
    pub fn is_resident(&self, hash: u64, key: &K) -> bool {
        self.site.disk.is_none() || self.tables.iter().all(|table| table.is_resident(hash, key))
    }

    /// Prepares to read whatever these keys have on the disk, in every state.
    ///
    /// # Errors
    /// Those of an access.
    pub fn load(&mut self, keys: impl IntoIterator<Item = (u64, K)>) -> Result<Load<K>> {
        let mut wanted = Vec::new();
        for (hash, key) in keys {
            for (index, table) in self.tables.iter_mut().enumerate() {
                wanted.extend(table.wanted(index, hash, &key)?);
            }
        }
        Ok(Load { disk: self.site.disk.clone(), wanted, key: PhantomData })
    }

    /// Puts what was read into the cache, except what has changed since.
    ///
    /// A key that has nothing on the disk does not become resident, so do not wait for that.
    ///
    /// # Errors
    /// Those of an access, the load's own included.
    pub fn install(&mut self, Loaded { load, rows }: Loaded<K>) -> Result<()> {
        if load.disk.as_ref().map(Arc::as_ptr) != self.site.disk.as_ref().map(Arc::as_ptr) {
            return Err(StateError::invalid(&self.site.step, "it was given another state's load"));
        }
        for (wanted, row) in load.wanted.iter().zip(rows?) {
            if let Some(row) = row {
                self.evict(usize::MAX)?;
                self.tables[wanted.table].install(wanted, &row)?;
            }
        }
        Ok(())
    }
}
