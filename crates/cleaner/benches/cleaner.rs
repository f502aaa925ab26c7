//! The cleaner's own cost for each file, over storage that takes no time.

use criterion::{BenchmarkId, Criterion, Throughput};
use holdpoint_cleaner::{Cleaner, Delete, DeleteError};

struct Instant {
    batch_size: usize,
}

#[async_trait::async_trait]
impl Delete for Instant {
    async fn delete(&self, paths: &[String]) -> Vec<Result<(), DeleteError>> {
        vec![Ok(()); paths.len()]
    }

    fn batch_size(&self) -> usize {
        self.batch_size
    }
}

fn discard(criterion: &mut Criterion) {
    let paths: Vec<_> = (0..10_000).map(|serial| format!("state/1-1-0-{serial}")).collect();
    let mut group = criterion.benchmark_group("cleaner");
    group.throughput(Throughput::Elements(paths.len() as u64));
    for batch_size in [1, 1000] {
        group.bench_function(BenchmarkId::new("batches of", batch_size), |bencher| {
            bencher.iter(|| {
                let (cleaner, task) = Cleaner::builder(Instant { batch_size }).build();
                cleaner.discard(&paths);
                drop(cleaner);
                futures::executor::block_on(task);
            });
        });
    }
}

fn main() {
    discard(&mut Criterion::default().configure_from_args());
}
