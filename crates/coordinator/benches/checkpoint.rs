//! The coordinator's time for one whole checkpoint, by the number of workers.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::time::Duration;

use criterion::{BatchSize, Criterion};
use holdpoint_coordinator::{CommitResult, Coordinator, Now, Policy, Report, Request, StepTiming};
use holdpoint_core::{CheckpointId, FileHandle, StatePart, Timestamp};

const ID: CheckpointId = CheckpointId::new(1);
const FILES_A_WORKER: u32 = 32;

fn acknowledgement(worker: u32) -> Report {
    let names = ["source", "totals", "sink"];
    let mut parts = names.map(|step| StatePart::new(step, worker));
    let file = |index| FileHandle::new(format!("state/7-{index}-{worker}"), 1 << 28);
    parts[1].shared = (0..FILES_A_WORKER).map(file).collect();
    let steps = names.map(StepTiming::new);
    Report::Acknowledged { id: ID, worker, parts: parts.into(), steps: steps.into() }
}

fn checkpoint(workers: NonZeroU32, acknowledgements: Vec<Report>) {
    let now = Now::new(Duration::ZERO, Timestamp::default());
    let mut coordinator = Coordinator::new(now, Policy::default(), workers, ID);
    coordinator.handle_request(now, Request::Checkpoint);
    acknowledgements.into_iter().for_each(|report| coordinator.handle_report(now, report));
    coordinator.handle_commit(now, CommitResult::Committed);
    for worker in 0..workers.get() {
        coordinator.handle_report(now, Report::Published { id: ID, worker });
    }
    while black_box(coordinator.poll_action()).is_some() {}
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for workers in [10, 100, 1000].into_iter().filter_map(NonZeroU32::new) {
        criterion.bench_function(&format!("checkpoint/{workers} workers"), |bencher| {
            bencher.iter_batched(
                || (0..workers.get()).map(acknowledgement).collect(),
                |acknowledgements| checkpoint(workers, acknowledgements),
                BatchSize::LargeInput,
            );
        });
    }
    criterion.final_summary();
}
