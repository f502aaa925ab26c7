//! The paths that every record and every checkpoint take.

#![allow(missing_docs, reason = "criterion's macros make public items")]

use std::hint::black_box;
use std::sync::Arc;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use futures::executor::block_on;
use holdpoint_core::{CheckpointId, Epoch, StatePart, Timestamp};
use holdpoint_keyed_state::{
    Backend, KeyedState, TimeDomain, ValueState, decode, encode, key_hash,
};
use holdpoint_storage::{FileNames, MemoryStorage, Storage};
use serde::{Deserialize, Serialize};

const KEYS: u64 = 5_000_000;
const BATCH: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
struct Total {
    count: u64,
    sum: u64,
}

fn declared() -> (KeyedState<u64>, ValueState<Total>) {
    let mut state = KeyedState::new("bench", 0, 1, &Backend::Memory).unwrap();
    let totals = state.declare_value("totals").unwrap();
    (state, totals)
}

fn add(state: &mut KeyedState<u64>, totals: ValueState<Total>, keys: impl Iterator<Item = u64>) {
    let batch: Vec<_> = keys.map(|key| (key_hash(&key), key)).collect();
    for (index, (hash, key)) in batch.iter().enumerate() {
        if let Some(&(ahead, _)) = batch.get(index + 16) {
            totals.prefetch(state, ahead);
        }
        let total = totals.get_or_default(state, *hash, key).unwrap();
        total.count += 1;
        total.sum += hash & 0xFFFF;
    }
}

fn save(state: &mut KeyedState<u64>) -> (Arc<dyn Storage>, StatePart) {
    let storage: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
    state.rewrite_all();
    let upload = state.barrier(CheckpointId::new(1));
    state.finish_capture().unwrap();
    let part = block_on(upload.run(storage.clone(), FileNames::new(Epoch::new(1), 0))).unwrap();
    (storage, part)
}

fn records(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("records");
    group.throughput(Throughput::Elements(BATCH as u64));
    for keys in [KEYS / 10, KEYS] {
        let ((mut state, totals), mut random) = (declared(), fastrand::Rng::with_seed(1));
        add(&mut state, totals, 0..keys);
        group.bench_function(format!("update among {keys}"), |bencher| {
            bencher.iter(|| add(&mut state, totals, (0..BATCH).map(|_| random.u64(..keys))));
        });
    }
    let mut state = declared().0;
    group.bench_function("set and fire timers", |bencher| {
        bencher.iter(|| {
            for key in 0..BATCH as u64 {
                let at = Timestamp::from_millis((key % 60) as i64);
                state.set_timer(TimeDomain::Event, key_hash(&key), &key, at).unwrap();
            }
            while state.pop_timer(TimeDomain::Event, Timestamp::MAX).unwrap().is_some() {}
        });
    });
    let batch: Vec<_> = (0..BATCH as u64).map(|sum| (sum, Total { count: 1, sum })).collect();
    group.bench_function("encode and decode", |bencher| {
        bencher.iter(|| {
            let mut bytes = Vec::new();
            encode(black_box(&batch), &mut bytes).unwrap();
            decode::<Vec<(u64, Total)>>(&bytes).unwrap()
        });
    });
}

fn whole_state(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("whole state");
    group.throughput(Throughput::Elements(KEYS)).sample_size(10);
    let fill = || {
        let (mut state, totals) = declared();
        (0..KEYS)
            .step_by(BATCH)
            .for_each(|first| add(&mut state, totals, (first..KEYS).take(BATCH)));
        state
    };
    group.bench_function("fill", |bencher| bencher.iter(fill));
    let mut state = fill();
    group.bench_function("save", |bencher| bencher.iter(|| save(&mut state)));
    let (storage, part) = save(&mut state);
    group.bench_function("restore", |bencher| {
        bencher.iter(|| block_on(declared().0.restore(&storage, [&part])).unwrap());
    });
}

criterion_group!(benches, records, whole_state);
criterion_main!(benches);
