//! What a release stored must restore in every later one. See the READMEs in `tests/version-*`.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use futures::executor::block_on;
use holdpoint_core::{FileHandle, Section, StatePart, Timestamp};
use holdpoint_keyed_state::{
    Backend, KeyedState, ListState, MapState, StateSpec, TimeDomain, ValueState, key_hash, owner,
};
use holdpoint_storage::{FileStorage, Storage};

use crate::rig::noise;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-");
const KEYS: u32 = 2000;
/// The keys below this have a list, a map and timers, long enough to be saved in patches.
const RICH_KEYS: u32 = 6;
const ROUNDS: u32 = 6;
const TIME_TO_LIVE_MS: u32 = 100;

fn at(millis: u32) -> Timestamp {
    Timestamp::from_millis(millis.into())
}

struct Worker {
    place: (u32, u32),
    state: KeyedState<u32>,
    totals: ValueState<u64>,
    trail: ListState<u64>,
    slots: MapState<u32, u64>,
}

impl Worker {
    fn new(worker: u32, workers: u32, backend: &Backend) -> Self {
        let mut state = KeyedState::new("step", worker, workers, backend).unwrap();
        let expiring =
            |name| StateSpec::new(name).time_to_live(Duration::from_millis(TIME_TO_LIVE_MS.into()));
        let totals = state.declare_value("totals").unwrap();
        let trail = state.declare_list(expiring("trail")).unwrap();
        let slots = state.declare_map(expiring("slots")).unwrap();
        Self { place: (worker, workers), state, totals, trail, slots }
    }

    fn keys(&self) -> impl Iterator<Item = (u64, u32)> + use<> {
        let (worker, workers) = self.place;
        let all = (0..KEYS).map(|key| (key_hash(&key), key));
        all.filter(move |(hash, _)| owner(*hash, workers) == worker)
    }

    /// What the fixture's writer did before its checkpoint number `round`. This cannot change.
    fn play(&mut self, round: u32) {
        let keys = self.keys();
        let Self { state, totals, trail, slots, .. } = self;
        state.set_time(at(round));
        for (hash, key) in keys {
            let number = |item: u32| noise(u64::from(item) << 32 | u64::from(key));
            if round == 0 || key % 97 == round {
                totals.set(state, hash, &key, number(round)).unwrap();
            } else if key % 101 == round {
                totals.remove(state, hash, &key).unwrap();
            }
            // Each rich key's last write, and so its expiry, is in another round.
            if key >= RICH_KEYS || round > key {
                continue;
            }
            for item in if round == 0 { 0..40 } else { 40 + round..41 + round } {
                trail.push(state, hash, &key, number(item)).unwrap();
                slots.insert(state, hash, &key, item, number(item)).unwrap();
                state.set_timer(TimeDomain::Event, hash, &key, at(item)).unwrap();
            }
            slots.remove(state, hash, &key, &round).unwrap();
            state.cancel_timer(TimeDomain::Event, hash, &key, at(round)).unwrap();
        }
    }

    /// All that it holds at the time `now`. The timers are taken.
    fn contents(&mut self, now: u32) -> Vec<String> {
        let (keys, mut lines) = (self.keys(), Vec::new());
        let Self { state, totals, trail, slots, .. } = self;
        state.set_time(at(now));
        for (hash, key) in keys {
            let total = totals.get(state, hash, &key).unwrap().copied();
            let trail = trail.get(state, hash, &key).unwrap().to_vec();
            let slots = Vec::from_iter(slots.iter(state, hash, &key).unwrap());
            lines.push(format!("{key} {total:?} {trail:?} {slots:?}"));
        }
        while let Some(timer) = state.pop_timer(TimeDomain::Event, Timestamp::MAX).unwrap() {
            lines.push(format!("{} {:?}", timer.key, timer.at));
        }
        lines
    }
}

/// The part whose section is the file `keyed`, and whose shared files are numbered from 0.
fn saved_part(storage: &dyn Storage, version: u32) -> StatePart {
    let mut part = StatePart::new("step", 0);
    let section = fs::read(format!("{FIXTURES}{version}/keyed")).unwrap();
    part.sections.insert("keyed".to_owned(), Section::Inline(section));
    part.shared = block_on(storage.list("shared")).unwrap();
    part.shared.sort_by_key(|file: &FileHandle| file.path().to_owned());
    part
}

fn restores_exactly(version: u32, workers: u32, backend: &Backend) {
    let storage: Arc<dyn Storage> =
        Arc::new(FileStorage::new(format!("{FIXTURES}{version}")).unwrap());
    let part = saved_part(&*storage, version);
    for now in [ROUNDS, TIME_TO_LIVE_MS + RICH_KEYS / 2] {
        let mut never_saved = Worker::new(0, 1, &Backend::Memory);
        (0..ROUNDS).for_each(|round| never_saved.play(round));
        let (mut expected, mut found) = (never_saved.contents(now), Vec::new());
        for worker in 0..workers {
            let mut restored = Worker::new(worker, workers, backend);
            block_on(restored.state.restore(&storage, [&part])).unwrap();
            found.extend(restored.contents(now));
        }
        expected.sort();
        found.sort();
        assert!(found == expected, "{workers} workers differ at {now}");
    }
}

#[test]
fn a_chain_of_version_1_that_went_through_two_rescales_restores() {
    [1, 3].into_iter().for_each(|workers| restores_exactly(1, workers, &Backend::Memory));
}

#[test]
fn runs_of_version_2_that_went_through_two_rescales_restore() {
    [1, 3].into_iter().for_each(|workers| restores_exactly(2, workers, &Backend::Memory));
}

#[cfg(feature = "disk")]
#[test]
fn both_restore_to_disk() {
    let folder = tempfile::tempdir().unwrap();
    let options = holdpoint_keyed_state::DiskOptions::new(folder.path());
    for (version, cache_bytes) in [(1, 1 << 20), (2, 1 << 20), (1, 8 << 10), (2, 8 << 10)] {
        restores_exactly(version, 1, &Backend::Disk(options.clone().cache_bytes(cache_bytes)));
    }
}

#[test]
fn a_program_that_names_the_forms_of_release_1_compiles_and_runs() {
    #[expect(drop_bounds, reason = "a program may have such a bound")]
    fn discard<T: Drop>(_: T) {}

    let (spec @ StateSpec { .. }, FileStorage { .. }) =
        (StateSpec::<u64>::new("all"), FileStorage::new(FIXTURES).unwrap());
    let (rig, (mut state, all)) = (crate::rig::Rig::new(), crate::rig::values(spec));
    crate::rig::set(&mut state, all, 1_u32, 2);
    discard(state.barrier(holdpoint_core::CheckpointId::new(1)));
    // The dropped upload must not hold up the next, and must leave its changes to it.
    assert_eq!(rig.checkpoint(&mut state).entries, 1);
}
