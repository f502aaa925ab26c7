//! Closures from another thread into a mailbox: in batches, and as one mail each.

use criterion::{Criterion, Throughput};
use holdpoint_mailbox_batching::Mailbox;

const CLOSURES: u64 = 100_000;

fn pass(mailbox: &Mailbox<u64>, send: impl Fn() + Send) {
    std::thread::scope(|scope| {
        scope.spawn(move || (0..CLOSURES).for_each(|_| send()));
        let mut ran = 0;
        while ran < CLOSURES {
            mailbox.yield_now(&mut ran).expect("no closure fails");
        }
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("mailbox");
    group.throughput(Throughput::Elements(CLOSURES));
    let mailbox = Mailbox::<u64>::new();
    let (runner, sender) = (mailbox.runner(), mailbox.sender());
    group.bench_function("batched", |bencher| {
        bencher.iter(|| pass(&mailbox, || runner.submit(|ran| *ran += 1).expect("it has room")));
    });
    group.bench_function("one mail each", |bencher| {
        bencher.iter(|| pass(&mailbox, || sender.post(|ran| *ran += 1).expect("it has room")));
    });
    group.finish();
    criterion.final_summary();
}
