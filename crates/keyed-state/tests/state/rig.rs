use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::executor::block_on;
use holdpoint_core::{CheckpointId, Epoch, StatePart};
use holdpoint_keyed_state::{
    Backend, Data, Key, KeyCursor, KeyedState, StateError, StateSpec, ValueState, key_hash,
};
use holdpoint_storage::testing::FaultyStorage;
use holdpoint_storage::{FileNames, MemoryStorage, Storage};

/// Storage, and the names of the files in it.
pub(crate) struct Rig {
    pub(crate) faults: Arc<FaultyStorage>,
    pub(crate) storage: Arc<dyn Storage>,
    names: FileNames,
}

pub(crate) type Running = futures::future::BoxFuture<'static, Result<StatePart, StateError>>;

impl Rig {
    pub(crate) fn new() -> Self {
        let faults = Arc::new(FaultyStorage::new(Arc::new(MemoryStorage::default())));
        Self { storage: faults.clone(), faults, names: FileNames::new(Epoch::new(1), 0) }
    }

    pub(crate) fn begin<K: Key>(&self, state: &mut KeyedState<K>) -> Running {
        state.barrier(CheckpointId::new(1)).run(self.storage.clone(), self.names.clone()).boxed()
    }

    pub(crate) fn checkpoint<K: Key>(&self, state: &mut KeyedState<K>) -> StatePart {
        let upload = self.begin(state);
        finish(state, upload).unwrap()
    }

    /// One worker's value state, restored from `part`.
    pub(crate) fn restore<K: Key, V: Data>(
        &self,
        part: &StatePart,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<(KeyedState<K>, ValueState<V>), StateError> {
        let (mut state, values) = values(spec);
        block_on(state.restore(&self.storage, [part])).map(|()| (state, values))
    }
}

pub(crate) fn poll(upload: &mut Running) -> Poll<Result<StatePart, StateError>> {
    upload.poll_unpin(&mut Context::from_waker(Waker::noop()))
}

/// Takes turns between the worker and the upload.
pub(crate) fn finish<K: Key>(
    state: &mut KeyedState<K>,
    mut upload: Running,
) -> Result<StatePart, StateError> {
    loop {
        state.work()?;
        if let Poll::Ready(part) = poll(&mut upload) {
            return part;
        }
    }
}

pub(crate) fn empty<K: Key>() -> KeyedState<K> {
    KeyedState::new("totals", 0, 1, &Backend::Memory).unwrap()
}

pub(crate) fn values<K: Key, V: Data>(
    spec: impl Into<StateSpec<V>>,
) -> (KeyedState<K>, ValueState<V>) {
    let mut state = empty();
    let values = state.declare_value(spec).unwrap();
    (state, values)
}

pub(crate) fn set<K: Key, V: Data>(
    state: &mut KeyedState<K>,
    values: ValueState<V>,
    key: K,
    value: V,
) {
    values.set(state, key_hash(&key), &key, value).unwrap();
}

pub(crate) fn contents<K: Key + Ord, V: Data + Clone>(
    state: &mut KeyedState<K>,
    values: ValueState<V>,
) -> BTreeMap<K, V> {
    let (mut cursor, mut keys) = (KeyCursor::default(), Vec::new());
    while state.next_keys(&mut cursor, &mut keys).unwrap() {}
    let entry = |(hash, key)| Some((values.get(state, hash, &key).unwrap()?.clone(), key));
    keys.into_iter().filter_map(entry).map(|(value, key)| (key, value)).collect()
}

pub(crate) fn stored_bytes(part: &StatePart) -> u64 {
    part.files().map(|file| file.size_bytes()).sum()
}

/// A number that does not compress.
pub(crate) fn noise(number: u64) -> u64 {
    key_hash(&number)
}
