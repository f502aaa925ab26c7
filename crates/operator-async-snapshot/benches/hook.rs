//! What a checkpoint costs from the first item handed over to the outcome, with an empty hook.

use criterion::Criterion;
use futures::executor::block_on;
use holdpoint_operator_async_snapshot::{Barrier, CheckpointId, Timestamp, hook};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let (mut handle, lane) = hook(async |_: &mut Vec<u64>, _| Ok(()));
    std::thread::spawn(|| block_on(lane.run()));
    let mut checkpoint = CheckpointId::new(0);
    for items in [0, 100_000] {
        criterion.bench_function(&format!("checkpoint of {items} items"), |bencher| {
            bencher.iter(|| {
                (0..items).for_each(|item| handle.hand_over(item).expect("the backlog has room"));
                checkpoint = checkpoint.next();
                block_on(handle.begin(Barrier::new(checkpoint, Timestamp::default())))
            });
        });
    }
    criterion.final_summary();
}
