//! What checkpoints cost, in bytes, files and requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::executor::block_on;
use holdpoint_keyed_state::{Backend, KeyedState, key_hash};
use holdpoint_storage::testing::Fault;

use crate::rig::{Rig, contents, empty, noise, set, stored_bytes, values};

#[test]
fn a_hundredth_changed_costs_under_a_twenty_fifth_and_no_checkpoint_is_a_full_one() {
    const KEYS: u64 = 3_000;
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    let large = |seed: u64| {
        let mut bytes = serde_bytes::ByteBuf::from(vec![0; 4096]);
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        bytes
    };
    (0..KEYS).for_each(|key| set(&mut state, all, key, large(key)));
    let mut part = rig.checkpoint(&mut state);
    let (full_bytes, mut total_bytes) = (part.new_bytes, 0);
    for round in 0..200 {
        let changed = round * KEYS / 100..(round + 1) * KEYS / 100;
        changed.for_each(|index| set(&mut state, all, noise(index) % KEYS, large(index)));
        part = rig.checkpoint(&mut state);
        total_bytes += part.new_bytes;
        assert!(part.new_bytes < full_bytes / 10, "round {round} wrote {}", part.new_bytes);
        assert!(
            stored_bytes(&part) < full_bytes * 5 / 2,
            "round {round} keeps {}",
            stored_bytes(&part)
        );
    }
    assert!(total_bytes / 200 < full_bytes / 25, "{} of {full_bytes}", total_bytes / 200);
    assert!(part.shared.len() < 100);
    let (mut restored, same) = rig.restore(&part, "all").unwrap();
    assert!(contents(&mut restored, same) == contents(&mut state, all));
}

#[test]
fn small_state_stays_in_one_file_and_an_idle_job_writes_nothing() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    for round in 0..300_u64 {
        set(&mut state, all, round, round);
        let part = rig.checkpoint(&mut state);
        assert!(part.shared.len() == 1 && stored_bytes(&part) < 8192, "{part:?}");
        all.get(&mut state, key_hash(&round), &round).unwrap();
        let idle = rig.checkpoint(&mut state);
        assert_eq!((idle.new_bytes, idle.shared), (0, part.shared));
    }
}

#[test]
fn a_trickle_of_changes_to_large_state_makes_few_files() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    (0..50_000).for_each(|key| set(&mut state, all, key, noise(key)));
    for round in 0..300_u64 {
        set(&mut state, all, round, round);
        assert!(rig.checkpoint(&mut state).shared.len() <= 4);
    }
}

#[test]
fn one_changed_item_does_not_rewrite_a_large_collection() {
    let (rig, mut state) = (Rig::new(), empty());
    let (list, map) = (state.declare_list("list").unwrap(), state.declare_map("map").unwrap());
    let (hash, key) = (key_hash(&1), &1);
    for item in 0..20_000 {
        list.push(&mut state, hash, key, noise(item)).unwrap();
        map.insert(&mut state, hash, key, item, noise(item)).unwrap();
    }
    assert!(rig.checkpoint(&mut state).new_bytes > 300_000);
    list.push(&mut state, hash, key, 1).unwrap();
    map.insert(&mut state, hash, key, 7, 1).unwrap();
    map.remove(&mut state, hash, key, &8).unwrap();
    let new_bytes = rig.checkpoint(&mut state).new_bytes;
    // Most of it is the list of the map's chunks, which is too small for a run of its own.
    assert!(new_bytes < 2500, "{new_bytes}");
}

#[test]
fn removing_most_keys_frees_their_storage() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    (0..20_000).for_each(|key| set(&mut state, all, key, noise(key)));
    let full_bytes = stored_bytes(&rig.checkpoint(&mut state));
    (1_000..20_000).for_each(|key| _ = all.remove(&mut state, key_hash(&key), &key).unwrap());
    assert!(stored_bytes(&rig.checkpoint(&mut state)) < full_bytes / 10);
    (0..1_000).for_each(|key| _ = all.remove(&mut state, key_hash(&key), &key).unwrap());
    assert_eq!(rig.checkpoint(&mut state).shared, []);
}

#[test]
fn a_rescaled_worker_reads_only_its_range_and_writes_nothing_again() {
    let (rig, mut parts) = (Rig::new(), Vec::new());
    let open = |worker, workers| {
        let mut state =
            KeyedState::<u64>::new("totals", worker, workers, &Backend::Memory).unwrap();
        (state.declare_value::<u64>("all").unwrap(), state)
    };
    for worker in 0..2 {
        let (all, mut state) = open(worker, 2);
        let keys = (0..1000).filter(|key| holdpoint_keyed_state::owner(key_hash(key), 2) == worker);
        keys.for_each(|key| set(&mut state, all, key, key));
        parts.push(rig.checkpoint(&mut state));
    }
    let (foreign, reads) = (parts[1].shared[0].clone(), Arc::new(AtomicUsize::new(0)));
    let counted = reads.clone();
    rig.faults.inject(move |_, path| {
        counted.fetch_add(1, Ordering::Relaxed);
        if path == foreign.path() { Fault::Fail } else { Fault::None }
    });
    let (_, mut state) = open(1, 4);
    block_on(state.restore(&rig.storage, &parts)).unwrap();
    assert!(reads.load(Ordering::Relaxed) > 0 && (200..300).contains(&state.entries()));
    let part = rig.checkpoint(&mut state);
    assert_eq!((part.new_bytes, &part.shared), (0, &parts[0].shared));
}

#[test]
fn the_same_calls_give_the_same_files() {
    let run = || {
        let (rig, (mut state, all)) = (Rig::new(), values("all"));
        (0..20_000).for_each(|key| set(&mut state, all, key.to_string(), key));
        let part = rig.checkpoint(&mut state);
        (block_on(rig.storage.get(part.shared[0].path())).unwrap(), part)
    };
    assert!(run() == run());
}
