use std::cell::Cell;
use std::rc::Rc;

use super::task::{Hashed, Shared};
use crate::{BoxError, Key};

/// With this many loads under way, a batch that is not full goes on filling.
const BUSY_LOADS: usize = 4;

/// Brings batches of keys from the disk into the cache, off the worker.
#[derive(Clone, Default)]
pub(super) struct Loader {
    under_way: Rc<Cell<usize>>,
}

impl Loader {
    pub(super) fn is_busy(&self) -> bool {
        self.under_way.get() >= BUSY_LOADS
    }

    pub(super) async fn load<K: Key, O>(
        self,
        shared: Rc<Shared<K, O>>,
        batch: Vec<Hashed<K>>,
    ) -> Result<Vec<()>, BoxError> {
        let answers = vec![(); batch.len()];
        let keys = batch.into_iter().map(|Hashed { hash, key }| (hash, key));
        let load = shared.keys.borrow_mut().state.load(keys)?;
        self.under_way.update(|loads| loads + 1);
        let loaded = tokio::task::spawn_blocking(|| load.run()).await?;
        self.under_way.update(|loads| loads - 1);
        shared.keys.borrow_mut().state.install(loaded)?;
        Ok(answers)
    }
}
