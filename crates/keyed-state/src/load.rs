//! Reads from the disk back end that run off the worker's thread.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::disk::Disk;
use crate::error::{Result, StateError};
use crate::spec::Key;
use crate::state::KeyedState;
use crate::table::RowRequest;

/// A batch of reads, from [`KeyedState::load`], that can run on any thread.
#[derive(Debug)]
#[must_use = "nothing is read until the load runs"]
pub struct Load<K> {
    disk: Option<Arc<Disk>>,
    /// Each with the index of its table.
    requests: Vec<(usize, RowRequest)>,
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
        self.requests.sort_unstable_by(|a, b| a.1.key.cmp(&b.1.key));
        let read = |disk: &Disk| self.requests.iter().map(|(_, row)| disk.get(&row.key)).collect();
        Loaded { rows: self.disk.as_deref().map_or(Ok(Vec::new()), read), load: self }
    }
}

impl<K: Key> KeyedState<K> {
    /// Whether using this key surely needs no disk. It is only a hint: any access works regardless.
    #[inline]
    pub fn is_resident(&self, hash: u64, key: &K) -> bool {
        self.context.disk.is_none() || self.tables.iter().all(|table| table.is_resident(hash, key))
    }

    /// Prepares to read whatever these keys have on the disk, in every state.
    ///
    /// # Errors
    /// Those of an access.
    pub fn load(&mut self, keys: impl IntoIterator<Item = (u64, K)>) -> Result<Load<K>> {
        let mut requests = Vec::new();
        for (hash, key) in keys {
            for (index, table) in self.tables.iter_mut().enumerate() {
                requests.extend(table.request_row(hash, &key)?.map(|request| (index, request)));
            }
        }
        Ok(Load { disk: self.context.disk.clone(), requests, key: PhantomData })
    }

    /// Puts what was read into the cache, except what has changed since.
    ///
    /// A key that has nothing on the disk does not become resident, so do not wait for that.
    ///
    /// # Errors
    /// Those of an access, the load's own included.
    pub fn install(&mut self, Loaded { load, rows }: Loaded<K>) -> Result<()> {
        if load.disk.as_ref().map(Arc::as_ptr) != self.context.disk.as_ref().map(Arc::as_ptr) {
            return Err(StateError::invalid(
                &self.context.step,
                "it was given another state's load",
            ));
        }
        for ((table, request), row) in load.requests.iter().zip(rows?) {
            if let Some(row) = row {
                self.evict(usize::MAX)?;
                self.tables[*table].install_row(request, &row)?;
            }
        }
        Ok(())
    }
}
