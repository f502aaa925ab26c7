use std::cell::Cell;
use std::rc::Rc;

use futures::channel::oneshot;
use holdpoint_keyed_state::Key;
use holdpoint_worker::api::BoxError;

use super::task::{Hashed, Shared};

/// With this many loads under way, a batch that is not full goes on filling.
const BUSY_LOADS: usize = 4;

/// Brings batches of keys from files into the cache, off the worker.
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
        let (done, loaded) = oneshot::channel();
        let keys = load.keys();
        shared.keys.borrow().reader.start(load, move |loaded| drop(done.send(loaded)));
        let loaded = loaded.await.map_err(|_| "reading state from the disk was cut short")?;
        self.under_way.update(|loads| loads - 1);
        shared.keys.borrow().reader.end(keys);
        shared.keys.borrow_mut().state.install(loaded)?;
        Ok(answers)
    }
}
