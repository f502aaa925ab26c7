//! What the controller itself costs for each record, with a back end that answers at once.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use holdpoint_async_state::Controller;

const RECORDS: u64 = 100_000;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("controller");
    group.throughput(Throughput::Elements(RECORDS));
    for (name, keys, requests) in
        [("no request", RECORDS, 0), ("one request", RECORDS, 1), ("one hot key", 1, 1)]
    {
        let mut controller = Controller::new(|batch: Vec<u64>| async { Ok(batch) });
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                for record in 0..RECORDS {
                    controller.submit(record % keys, async move |task| {
                        for _ in 0..requests {
                            black_box(task.request(record).await);
                        }
                        Ok(())
                    })?;
                }
                controller.drain()
            });
        });
    }
    group.finish();
    criterion.final_summary();
}
