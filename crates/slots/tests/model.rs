//! Compares the slots, and the marks that move with their entries, with an ordered map.

use std::collections::BTreeMap;

use holdpoint_codec::{Span, WorkerRange, key_hash};
use holdpoint_slots::{Bits, Log, Logged, Slots};
use proptest::prelude::*;

#[test]
fn entries_and_their_marks_survive_growth_splits_and_removals() {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    let config =
        ProptestConfig { cases: 32, rng_seed, failure_persistence: None, ..Default::default() };
    // Pairs of keys share a hash.
    let hash = |key: u64| key_hash(&(key / 2));
    let steps = proptest::collection::vec((0..300_u64, 1..80_u64, 0..3), 0..30);
    proptest!(config, |(steps in steps)| {
        let range = WorkerRange { worker: 0, workers: 1 };
        let (mut slots, mut model) = (Slots::new(range, 1, false).with_shard_entries(16), BTreeMap::new());
        for (first, count, action) in steps {
            for key in first..first + count {
                if action == 0 {
                    let taken = slots.find(hash(key), &key).map(|place| slots.take(place).cell);
                    prop_assert_eq!(taken, model.remove(&key).map(|(cell, _)| cell));
                } else {
                    let (shard, slot) = slots.find_or_insert(hash(key), key, || 0);
                    slots[shard].entry_mut(slot).cell = first;
                    slots[shard].changed.put(slot, action == 1);
                    model.insert(key, (first, action == 1));
                }
            }
            prop_assert_eq!(slots.len(), model.len() as u64);
            for key in 0..380 {
                let found = slots.find(hash(key), &key);
                let found = found.map(|at| (slots.entry(at).cell, slots[at.0].changed.get(at.1)));
                prop_assert_eq!(found, model.get(&key).copied());
            }
        }
    });
}

#[test]
fn bits_are_cleared_below_a_slot_and_nowhere_else() {
    for (slots, below) in (1..=130).flat_map(|slots| (0..=slots).map(move |below| (slots, below))) {
        let (mut bits, mut found) = (Bits::full(slots), [0; 130]);
        bits.clear_below(below);
        let count = bits.gather(0, &mut found);
        assert_eq!(found[..count], Vec::from_iter(below..slots));
    }
}

#[test]
fn a_log_sorts_as_a_stable_sort_does() {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    let config = ProptestConfig { rng_seed, failure_persistence: None, ..Default::default() };
    let records = proptest::collection::vec(any::<(u32, u32)>(), 0..200);
    proptest!(config, |(records in records, start: u32, width in 0..33_u32, withins in 1..3_u32)| {
        let span = Span { start: start.into(), end: (u64::from(start) + (1 << width)).min(1 << 32) };
        let (mut log, mut model) = (Log::default(), Vec::new());
        for (index, (position, within)) in (0_u8..).zip(records) {
            let (position, within) = ((span.start + u64::from(position) % span.len()) as u32, within % withins);
            log.note(Logged { position, within, start: log.bytes.len(), key_bytes: 0, bytes: 1 });
            log.bytes.push(index);
            model.push((position, within, index));
        }
        model.sort_unstable();
        let mut order = Vec::new();
        let sorted = log.sorted(span, &mut order).map(|(it, bytes)| (it.position, it.within, bytes[0]));
        prop_assert_eq!(Vec::from_iter(sorted), model);
    });
}
