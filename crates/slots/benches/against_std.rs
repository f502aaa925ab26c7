//! Adds to random keys, here and in the standard library's `HashMap` with the same hash.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "it times a `HashMap`")]

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::time::{Duration, Instant};

use holdpoint_codec::{WorkerRange, key_hash, mix};
use holdpoint_slots::Slots;

const KEYS: u64 = 4_000_000;
const BATCH: u64 = 4096;

#[derive(Default)]
struct SameHash(u64);

impl Hasher for SameHash {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = key_hash(&u64::from_ne_bytes(bytes.try_into().unwrap()));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Prints the longest batch while the table fills, and then the time for one update.
fn time(name: &str, mut add: impl FnMut(&[u64])) {
    let mut timed = |keys: Vec<u64>| {
        let start = Instant::now();
        add(&keys);
        start.elapsed()
    };
    let batches = || (0..KEYS / BATCH).map(|batch| batch * BATCH..(batch + 1) * BATCH);
    let longest = batches().map(|keys| timed(keys.collect())).max().unwrap();
    let mut round = || -> Duration {
        batches().map(|draws| timed(draws.map(|draw| mix(draw) % KEYS).collect())).sum()
    };
    let update_ns = (0..5).map(|_| round()).min().unwrap().as_secs_f64() * 1e9 / KEYS as f64;
    println!("{name}: {update_ns:.1} ns an update; the longest batch took {longest:.1?}");
}

fn main() {
    let mut slots = Slots::<u64, u64>::new(WorkerRange { worker: 0, workers: 1 }, 1, false);
    time("Slots", |keys| {
        for (at, &key) in keys.iter().enumerate() {
            keys.get(at + 12).into_iter().for_each(|ahead| slots.prefetch(key_hash(ahead)));
            let (shard, slot) = slots.find_or_insert(key_hash(&key), key, || 0);
            slots[shard].entry_mut(slot).cell += 1;
        }
    });
    let mut map = HashMap::<u64, u64, BuildHasherDefault<SameHash>>::default();
    time("HashMap", |keys| keys.iter().for_each(|&key| *map.entry(key).or_default() += 1));
    assert_eq!(slots.len(), map.len() as u64);
}
