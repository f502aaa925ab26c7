//! Compares a store with an ordered map, while every file that the newest part does not name is deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use holdpoint_codec::{EncodedKey, Encoder, Shapes, Span, key_hash};
use holdpoint_core::{CheckpointId, Epoch, StatePart};
use holdpoint_state_files::record::REMOVAL;
use holdpoint_state_files::{
    GroupBuilder, Opener, Probe, Rank, Ranks, Record, Role, SavedPart, Scratch, Sizes, StateKind,
    TreeSummary, rank,
};
use holdpoint_state_store::{Captured, LiveScan, Settings, Store};
use holdpoint_storage::{FileNames, MemoryStorage, Storage};
use pollster::block_on;
use proptest::prelude::*;

const KEYS: u32 = 400;
const MOST_RUNS: usize = 12;

/// Each key's body, under its rank and its encoding.
type Model = BTreeMap<(Rank, Vec<u8>), Vec<u8>>;

fn encode(number: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    Encoder::new(&mut bytes, &mut Shapes::default()).put(&number).unwrap();
    bytes
}

/// Pairs of keys share a rank.
fn place(key: u32) -> (Rank, Vec<u8>) {
    (rank(0, key_hash(&(key / 2))), encode(key))
}

fn drain(scan: &mut LiveScan, mut groups: usize, found: &mut Model) {
    while groups > 0
        && let Some(group) = block_on(scan.next(usize::MAX)).unwrap()
    {
        found.extend(group.records().map(|it| ((it.rank, it.key().to_vec()), it.body().to_vec())));
        groups -= 1;
    }
}

struct Rig {
    store: Store,
    storage: Arc<dyn Storage>,
    names: FileNames,
    generation: u64,
    model: Model,
    saved: Option<(StatePart, Model)>,
}

impl Rig {
    fn new(has_disk: bool) -> Self {
        let mut settings = Settings::in_memory(Sizes::TINY);
        let scratch = || Scratch::new(tempfile::tempfile().unwrap(), "scratch".into()).unwrap();
        settings.scratch = has_disk.then(scratch);
        let (store, names) = (Store::new(settings), FileNames::new(Epoch::new(1), 0));
        store.add_tree(Role::Keys);
        let storage = Arc::new(MemoryStorage::default());
        Self { store, storage, names, generation: 1, model: Model::new(), saved: None }
    }

    fn write(&mut self, keys: impl Iterator<Item = u32>, body: &[u8]) {
        let mut builder = GroupBuilder::new(Sizes::TINY, true);
        let (mut places, shapes) = (Vec::from_iter(keys.map(place)), Shapes::default());
        let add = |builder: &mut GroupBuilder| {
            let group = builder.finish(shapes.dictionary());
            group.into_iter().for_each(|it| self.store.add(0, self.generation, it).unwrap());
        };
        places.sort();
        for (rank, key) in places {
            if builder.is_full(rank) {
                add(&mut builder);
            }
            builder.push(Record { rank, bytes: &[&key, body].concat(), key_bytes: key.len() });
            match body {
                REMOVAL => self.model.remove(&(rank, key)),
                _ => self.model.insert((rank, key), body.to_vec()),
            };
        }
        add(&mut builder);
    }

    /// A checkpoint that is given up leaves its changes to the next.
    fn checkpoint(&mut self, is_given_up: bool) {
        let summary = TreeSummary {
            state: "totals".into(),
            role: Role::Keys,
            kind: StateKind::Value,
            version: 0,
            keys: self.model.len() as u64,
            expires: false,
            next_expiry: None,
            program: None,
            next_chunk: None,
        };
        let (upload, id) = (self.store.upload(self.generation), CheckpointId::new(self.generation));
        let captured =
            Captured { summary, removed_keys: 0, is_complete: false, awaits_whole: false };
        self.store.end_capture(self.generation, vec![captured]);
        self.generation += 1;
        if is_given_up {
            return;
        }
        let (mut part, target) =
            (StatePart::new("step", 0), (self.storage.clone(), self.names.clone()));
        block_on(upload.run(target, id, &mut part, Span::ALL)).unwrap();
        let unnamed = block_on(self.storage.list("")).unwrap();
        let unnamed = unnamed.iter().filter(|file| !part.files().any(|named| named == *file));
        let unnamed = Vec::from_iter(unnamed.map(|file| file.path().to_owned()));
        block_on(self.storage.delete(&unnamed)).into_iter().for_each(Result::unwrap);
        self.saved = Some((part, self.model.clone()));
    }

    fn restore(&mut self) {
        let Some((part, model)) = &self.saved else { return };
        self.store = Store::new(self.store.settings().clone());
        let mut opener = Opener::new(self.storage.clone(), self.store.settings().indexes.clone());
        let saved = block_on(SavedPart::open(&mut opener, part, Span::ALL, Sizes::TINY)).unwrap();
        let tree = saved.tree("totals", Role::Keys).unwrap();
        for rank in (0..KEYS).map(|key| place(key).0) {
            let covers =
                tree.runs.iter().filter(|run| run.overlaps(Ranks { start: rank, end: rank + 1 }));
            assert!(covers.count() <= MOST_RUNS);
        }
        self.store.adopt(self.store.add_tree(Role::Keys), &[tree]);
        (self.generation, self.model) = (1, model.clone());
    }

    fn check_lookups(&self) {
        let shapes = Shapes::default();
        for place in (0..KEYS).step_by(3).map(place) {
            let key = EncodedKey(&place.1, shapes.dictionary());
            let found =
                block_on(self.store.find(0, Probe { rank: place.0, key, is_shallow: false }));
            assert_eq!(found.unwrap().map(|it| it.body.to_vec()).as_ref(), self.model.get(&place));
        }
    }
}

#[test]
fn reads_agree_with_a_map_through_spills_merges_deleted_files_and_restores() {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    let config =
        ProptestConfig { cases: 24, rng_seed, failure_persistence: None, ..Default::default() };
    let steps = proptest::collection::vec((0..12_u8, 0..KEYS, 1..KEYS, any::<u32>()), 0..60);
    proptest!(config, |(has_disk: bool, steps in steps)| {
        let mut rig = Rig::new(has_disk);
        for (action, first, count, value) in steps {
            // A scan that began before a checkpoint outlasts the files that it began with.
            let (mut scan, mut found) = (rig.store.scan(0, Ranks::ALL, false), Model::new());
            drain(&mut scan, 1, &mut found);
            let keys = first..KEYS.min(first + count);
            match action {
                0..5 => rig.write(keys, &encode(value)),
                5 => rig.write(keys, REMOVAL),
                6..11 => {
                    rig.checkpoint(action == 6);
                    drain(&mut scan, usize::MAX, &mut found);
                    prop_assert_eq!(&found, &rig.model);
                }
                _ => rig.restore(),
            }
            rig.check_lookups();
        }
    });
}
