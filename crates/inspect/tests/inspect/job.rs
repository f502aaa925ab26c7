//! The checkpointing of a job with a source, a keyed step and an operator, driven by hand.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::{CheckpointStore, Cleaner, DurableStore, StoreOptions};
use holdpoint_core::{Checkpoint, CheckpointId, Clock, Section, StatePart, SystemClock};
use holdpoint_inspect::{Checkpoints, StateEntries, StateQuery};
use holdpoint_keyed_state::{Backend, KeyedState, ValueState, key_hash};
use holdpoint_storage::{FileNames, Format, MemoryStorage, Storage};
use serde::Serialize;

pub(crate) type Counts = BTreeMap<String, u64>;

pub(crate) struct Job {
    pub(crate) storage: Arc<dyn Storage>,
    pub(crate) store: DurableStore,
    pub(crate) counts: Counts,
    cleaner: Cleaner,
    names: FileNames,
    state: KeyedState<String>,
    count: ValueState<u64>,
}

pub(crate) fn encoded(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    holdpoint_keyed_state::encode(value, &mut bytes).unwrap();
    bytes
}

impl Job {
    pub(crate) fn new() -> Self {
        Self::start(Arc::new(MemoryStorage::default()))
    }

    /// Starts the next epoch in `storage`, with empty state.
    pub(crate) fn start(storage: Arc<dyn Storage>) -> Self {
        let store = block_on(DurableStore::open(storage.clone(), StoreOptions::default())).unwrap();
        let (cleaner, task) = store.cleaner().build();
        std::thread::spawn(|| block_on(task));
        let mut state = KeyedState::new("totals", 0, 1, &Backend::Memory).unwrap();
        let count = state.declare_value("count").unwrap();
        let names = FileNames::new(store.epoch(), 0);
        Self { storage, store, counts: Counts::new(), cleaner, names, state, count }
    }

    pub(crate) fn tools(&self) -> Checkpoints {
        Checkpoints::in_storage(self.storage.clone())
    }

    /// Counts `keys`, commits a checkpoint, and waits until what that subsumed is deleted.
    pub(crate) fn checkpoint(&mut self, keys: &[&str]) -> CheckpointId {
        for key in keys.iter().map(|key| key.to_string()) {
            *self.count.get_or_default(&mut self.state, key_hash(&key), &key).unwrap() += 1;
            *self.counts.entry(key).or_default() += 1;
        }
        let id = self.store.progress().next_id;
        let upload = self.state.barrier(id);
        self.state.finish_capture().unwrap();
        let keyed = block_on(upload.run(self.storage.clone(), self.names.clone())).unwrap();

        let mut source = StatePart::new("in", 0);
        source.kind = "source".to_owned();
        let positions = encoded(&[BTreeMap::from([("offset", id.get())])]);
        source.sections.insert("positions".to_owned(), Section::Inline(positions));

        let mut operator = StatePart::new("audit", 0);
        operator.kind = "operator".to_owned();
        let (path, seen) = (self.names.next(id), encoded(&(-3, u128::MAX)));
        operator
            .private
            .push(block_on(Format::SECTION.write(&*self.storage, &path, &seen)).unwrap());
        operator.sections.insert("state.seen".to_owned(), Section::Private(0));

        let mut checkpoint = Checkpoint::new(id, SystemClock.now());
        checkpoint.parts = vec![source, keyed, operator];
        block_on(self.store.add(checkpoint, &self.cleaner)).unwrap();
        block_on(self.cleaner.idle());
        id
    }

    /// Moves on until no file of the present checkpoints is left.
    pub(crate) fn outgrow(&mut self) {
        self.state.rewrite_all();
        (0..4).for_each(|_| _ = self.checkpoint(&["later"]));
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        let files = block_on(self.storage.list("")).unwrap();
        files.iter().map(|file| file.path().to_owned()).collect()
    }
}

pub(crate) fn totals() -> StateQuery {
    StateQuery::new().step("totals")
}

pub(crate) fn counts(entries: StateEntries) -> Counts {
    let mut counts = Counts::new();
    for entry in entries {
        let entry = serde_json::to_value(entry.unwrap()).unwrap();
        let key = entry["key"].as_str().unwrap().to_owned();
        assert_eq!(counts.insert(key, entry["value"].as_u64().unwrap()), None, "{entry} twice");
    }
    counts
}
