//! A round of registering every live file, and a release of 1,000 among few or many.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, Throughput};
use holdpoint_shared_state_registry::{CheckpointId, FileHandle, Registry};

/// The time spent registering and releasing, over rounds that each replace 1,000 files.
fn play(live: usize, rounds: u64) -> (Duration, Duration) {
    let file = |round: u64, index: usize| FileHandle::new(format!("state/1-{round}-0-{index}"), 1);
    let (registry, mut files) =
        (Registry::default(), Vec::from_iter((0..live).map(|i| file(0, i))));
    registry.register(CheckpointId::new(0), &files).expect("the files are new");
    let (mut registering, mut releasing) = (Duration::ZERO, Duration::ZERO);
    for round in 1..=rounds {
        let stride = live / 1000;
        for index in (round as usize % stride..live).step_by(stride) {
            files[index] = file(round, index);
        }
        let (id, start) = (CheckpointId::new(round), Instant::now());
        registry.register(id, &files).expect("no file was released");
        let registered = Instant::now();
        assert_eq!(registry.release_below(id).len(), 1000);
        releasing += registered.elapsed();
        registering += registered - start;
    }
    (registering, releasing)
}

fn rounds(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("registry");
    for live in [10_000, 100_000] {
        group.throughput(Throughput::Elements(live as u64));
        let name = BenchmarkId::new("register", live);
        group.bench_function(name, |bencher| bencher.iter_custom(|rounds| play(live, rounds).0));
        group.throughput(Throughput::Elements(1000));
        let name = BenchmarkId::new("release 1000 of", live);
        group.bench_function(name, |bencher| bencher.iter_custom(|rounds| play(live, rounds).1));
    }
}

fn main() {
    rounds(&mut Criterion::default().configure_from_args());
}
