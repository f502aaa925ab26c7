//! A job's real keyed state and an editor take turns at changing a savepoint, beside plain maps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use futures::executor::block_on;
use holdpoint_checkpoint_store::Snapshot;
use holdpoint_core::{Checkpoint, CheckpointId, Epoch, StatePart, Timestamp};
use holdpoint_keyed_state::{
    Backend, KeyedState, ListState, MapState, TimeDomain, ValueState, key_hash, owner,
};
use holdpoint_storage::{FileNames, Storage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{open, saved};
use crate::Editor;

/// The keys with a `Bag` share hashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Key {
    Named { name: Option<String>, number: i64 },
    Bag(Vec<u8>, Vec<u8>),
}

fn key(number: u8) -> Key {
    match number {
        0..4 => Key::Bag(vec![1; number.into()], vec![1; (3 - number).into()]),
        _ => Key::Named {
            name: (number > 5).then(|| "é".repeat(number.into())),
            number: 8 - i64::from(number),
        },
    }
}

const KEYS: u8 = 14;
const TYPES: &str = r#"
{"step":"s","state":"value","kind":"value","key_type":"enum {Named({name: Option<String>, number: i64}), Bag(Vec<u8>, Vec<u8>)}","value_type":"u32"}
{"step":"s","state":"list","kind":"list","value_type":"Vec<u32>"}
{"step":"s","state":"map","kind":"map","value_type":"Map<i32, u32>"}
"#;

#[derive(Clone, Debug, Default, PartialEq)]
struct Held {
    value: Option<u32>,
    list: Vec<u32>,
    map: BTreeMap<i32, u32>,
    timers: BTreeSet<Timestamp>,
}

impl Held {
    fn random(random: &mut Rng) -> Self {
        let mut count = || [0, 1, 3, 16, 17, 64, 65, 150][random.usize(..8)];
        let (list, map, timers) = (count(), count(), count());
        Self {
            value: random.bool().then(|| random.u32(..)),
            list: (0..list).map(|_| random.u32(..)).collect(),
            map: (0..map).map(|_| (random.i32(-300..300), random.u32(..))).collect(),
            timers: (0..timers).map(|_| Timestamp::from_millis(random.i64(-300..300))).collect(),
        }
    }

    fn add(&mut self, more: &Self) {
        self.value = more.value.or(self.value);
        self.list.extend(&more.list);
        self.map.extend(&more.map);
        self.timers.extend(&more.timers);
    }
}

type Model = BTreeMap<Key, Held>;

struct Worker {
    state: KeyedState<Key>,
    value: ValueState<u32>,
    list: ListState<u32>,
    map: MapState<i32, u32>,
}

fn restore(storage: &Arc<dyn Storage>, workers: u32) -> Vec<Worker> {
    let snapshot = block_on(Snapshot::read(storage.clone())).unwrap();
    let start = |index| {
        let mut state = KeyedState::new("s", index, workers, &Backend::Memory).unwrap();
        let (value, list) =
            (state.declare_value("value").unwrap(), state.declare_list("list").unwrap());
        let map = state.declare_map("map").unwrap();
        block_on(state.restore(storage, &snapshot.checkpoint().parts)).unwrap();
        Worker { state, value, list, map }
    };
    (0..workers).map(start).collect()
}

fn checkpoint(worker: &mut Worker, storage: &Arc<dyn Storage>, index: u32, id: u64) -> StatePart {
    let upload = worker.state.barrier(CheckpointId::new(id));
    worker.state.finish_capture().unwrap();
    block_on(upload.run(storage.clone(), FileNames::new(Epoch::new(1), index))).unwrap()
}

fn as_a_job_sees_it(storage: &Arc<dyn Storage>, count: u32) -> Model {
    let (mut workers, mut model) = (restore(storage, count), Model::new());
    for key in (0..KEYS).map(key) {
        let hash = key_hash(&key);
        let Worker { state, value, list, map } = &mut workers[owner(hash, count) as usize];
        let times = (-300..300).map(Timestamp::from_millis);
        let held = Held {
            value: value.get(state, hash, &key).unwrap().copied(),
            list: list.get(state, hash, &key).unwrap().to_vec(),
            map: map
                .iter(state, hash, &key)
                .unwrap()
                .map(|(item, value)| (*item, *value))
                .collect(),
            timers: times
                .filter(|at| state.has_timer(TimeDomain::Event, hash, &key, *at).unwrap())
                .collect(),
        };
        assert_eq!(map.len(state, hash, &key).unwrap(), held.map.len());
        model.insert(key, held);
    }
    let mut fired = Vec::new();
    for Worker { state, .. } in &mut workers {
        let next = || state.pop_timer(TimeDomain::Event, Timestamp::MAX).unwrap();
        let timers = Vec::from_iter(std::iter::from_fn(next).map(|timer| (timer.key, timer.at)));
        assert!(timers.is_sorted_by_key(|timer| timer.1));
        fired.extend(timers);
    }
    fired.sort();
    let set = model.iter().flat_map(|(key, held)| held.timers.iter().map(|at| (key.clone(), *at)));
    assert_eq!(fired, Vec::from_iter(set), "the queue has the timers that the keys have");
    model
}

/// Two checkpoints leave patches in the files.
fn change_as_a_job(storage: &Arc<dyn Storage>, model: &mut Model, random: &mut Rng) {
    let count = random.u32(1..4);
    let (mut workers, mut taken) =
        (restore(storage, count), Checkpoint::new(CheckpointId::new(9), Timestamp::MIN));
    for id in [8, 9] {
        for _ in 0..3 {
            let (key, more) = (key(random.u8(..KEYS)), Held::random(random));
            let (hash, held) = (key_hash(&key), model.get_mut(&key).unwrap());
            let Worker { state, value, list, map } = &mut workers[owner(hash, count) as usize];
            if let Some((item, _)) = held.map.pop_last() {
                map.remove(state, hash, &key, &item).unwrap();
            }
            more.value.iter().for_each(|it| value.set(state, hash, &key, *it).unwrap());
            more.list.iter().for_each(|it| list.push(state, hash, &key, *it).unwrap());
            more.map.iter().for_each(|it| _ = map.insert(state, hash, &key, *it.0, *it.1).unwrap());
            more.timers
                .iter()
                .for_each(|at| _ = state.set_timer(TimeDomain::Event, hash, &key, *at).unwrap());
            held.add(&more);
        }
        taken.parts =
            (0..).zip(&mut workers).map(|(index, it)| checkpoint(it, storage, index, id)).collect();
    }
    block_on(storage.delete(&["savepoint".to_owned()]));
    block_on(Snapshot::write(storage.clone(), taken)).unwrap();
}

fn change_with_types(editor: &mut Editor, model: &mut Model, random: &mut Rng) {
    let (value, list) =
        (editor.value::<Key, u32>("s", "value").unwrap(), editor.list("s", "list").unwrap());
    let (map, timers) = (editor.map("s", "map").unwrap(), editor.event_timers("s").unwrap());
    let maps =
        map.entries(editor).unwrap().map(|entry| entry.map(|it| (it.key, it.value)).unwrap());
    let expected =
        model.iter().filter(|it| !it.1.map.is_empty()).map(|it| (it.0.clone(), it.1.map.clone()));
    assert_eq!(BTreeMap::from_iter(maps), BTreeMap::from_iter(expected));
    for (key, held) in model.iter().take(4) {
        assert_eq!(list.saved(editor, key).unwrap().unwrap_or_default(), held.list);
    }
    for _ in 0..8 {
        let (key, more) = (key(random.u8(..KEYS)), Held::random(random));
        let held = model.get_mut(&key).unwrap();
        if random.bool() {
            value.remove(editor, &key).unwrap();
            list.set(editor, &key, &more.list).unwrap();
            map.set(editor, &key, &more.map).unwrap();
            timers.set(editor, &key, &more.timers).unwrap();
            *held = Held::default();
        } else {
            more.list.iter().for_each(|item| list.push(editor, &key, item).unwrap());
            more.map.iter().for_each(|it| map.insert(editor, &key, it.0, it.1).unwrap());
            more.timers.iter().for_each(|at| timers.set_timer(editor, &key, *at).unwrap());
        }
        more.value.iter().for_each(|it| value.set(editor, &key, it).unwrap());
        held.add(&more);
    }
}

fn changes_as_lines(model: &mut Model, random: &mut Rng) -> String {
    let mut lines = Vec::new();
    for _ in 0..5 {
        let key = key(random.u8(..KEYS));
        let held = if random.u8(..3) == 0 { Held::default() } else { Held::random(random) };
        let line = |state, value| json!({"step": "s", "state": state, "key": key, "value": value});
        if held == Held::default() {
            lines.push(json!({"step": "s", "key": key, "remove": true}));
        } else {
            let removal = json!({"step": "s", "state": "value", "key": key, "remove": true});
            lines.push(held.value.map_or(removal, |value| line("value", json!(value))));
            lines.push(line("list", json!(held.list)));
            lines.push(line("map", json!(Vec::from_iter(held.map.iter().rev()))));
            lines.push(line("event-timers", json!(held.timers)));
        }
        model.insert(key, held);
    }
    TYPES.to_owned() + &super::as_lines(&lines)
}

#[test]
fn a_job_restores_what_plain_maps_hold_after_the_same_changes() {
    for seed in 0..4 {
        let (random, mut storage) = (&mut Rng::with_seed(seed), super::built(TYPES));
        let mut model = Model::from_iter((0..KEYS).map(|number| (key(number), Held::default())));
        for round in 0..4 {
            change_as_a_job(&storage, &mut model, random);
            let mut editor = open(&storage);
            if (seed + round) % 2 == 0 {
                change_with_types(&mut editor, &mut model, random);
            } else {
                editor =
                    editor.apply_lines(changes_as_lines(&mut model, random).as_bytes()).unwrap();
            }
            storage = saved(editor);
            assert_eq!(
                as_a_job_sees_it(&storage, random.u32(1..4)),
                model,
                "seed {seed}, round {round}"
            );
        }
    }
}

#[test]
fn a_job_goes_on_using_the_files_as_they_are() {
    let mut editor = open(&super::built(TYPES));
    let (map, timers) = (editor.map("s", "map").unwrap(), editor.event_timers("s").unwrap());
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        map.insert(&mut editor, &key(7), &random.i32(..), &random.u32(..)).unwrap();
        timers.set_timer(&mut editor, &key(8), Timestamp::from_millis(random.i64(..))).unwrap();
    }
    let storage = saved(editor);
    let part = checkpoint(&mut restore(&storage, 1)[0], &storage, 0, 2);
    assert_eq!((part.new_bytes, part.entries), (0, 2), "it did not have to sort the maps anew");
}
