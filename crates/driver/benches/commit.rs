//! What process 0 spends on one checkpoint, from the trigger to the commit notice: the
//! coordinator, the registry, encoding the description and the manifest. Storage is in memory.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::thread;

use criterion::{BatchSize, Criterion};
use futures::StreamExt;
use futures::channel::mpsc::unbounded;
use futures::executor::block_on;
use holdpoint_coordinator::{Command, Policy, Report, StepTiming};
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_driver::{Host, Input, Options, Output, Recovery, Reply, recover};
use holdpoint_storage::MemoryStorage;

/// Each worker has a source, a keyed step and a sink, with sections of this size.
const SECTION_BYTES: usize = 200;
/// And the keyed step's section says of each file where it counts.
const BYTES_A_FILE: usize = 14;

/// At each checkpoint, a worker replaces the oldest of its `files` with a new one.
fn acknowledgement(number: u64, worker: u32, files: u64) -> Report {
    let names = ["source", "totals", "sink"];
    let mut parts = names.map(|step| StatePart::new(step, worker));
    let file = |serial: u64| {
        let written_for = (serial + 1).saturating_sub(files).max(1);
        FileHandle::new(format!("state/1-{written_for}-{worker}-{serial}"), 16 << 20)
    };
    parts[1].shared = (number..number + files).map(file).collect();
    for part in &mut parts {
        let bytes = vec![0; SECTION_BYTES + BYTES_A_FILE * part.shared.len()];
        part.sections.insert("state".into(), Section::Inline(bytes));
    }
    let steps = names.map(StepTiming::new);
    let id = holdpoint_core::CheckpointId::new(number);
    Report::Acknowledged { id, worker, parts: parts.into(), steps: steps.into() }
}

fn measure(criterion: &mut Criterion, workers: u32, files: u64) {
    let storage = MemoryStorage::default();
    let host = Host::new(|task| drop(thread::spawn(|| block_on(task))));
    let count = NonZeroU32::new(workers).expect("there are workers");
    let options = Options::new("bench", Arc::new(storage.clone()), count, host);
    let recovery = block_on(recover(options.policy(Policy::default().interval(None))));
    let Ok(Recovery::Ready(_, driver)) = recovery else { panic!("{recovery:?}") };
    let ((inputs, received), (outputs, mut sent)) = (unbounded(), unbounded());
    let output = move |output| drop(outputs.unbounded_send(output));
    let running = thread::spawn(|| block_on(driver.run(received, output)));

    let mut number = 0;
    criterion.bench_function(&format!("commit/{workers} workers of {files} files"), |bencher| {
        let reports = || {
            number += 1;
            Vec::from_iter((0..workers).map(|worker| acknowledgement(number, worker, files)))
        };
        let commit = |reports: Vec<Report>| {
            let request = Input::Checkpoint(Reply::ignore());
            for input in [request].into_iter().chain(reports.into_iter().map(Input::Report)) {
                inputs.unbounded_send(input).expect("the driver runs");
            }
            loop {
                match block_on(sent.next()).expect("the driver runs") {
                    Output::Command(Command::Committed(_)) => break,
                    Output::Command(Command::Aborted(id)) => panic!("checkpoint {id} was aborted"),
                    _ => {}
                }
            }
        };
        bencher.iter_batched(reports, commit, BatchSize::PerIteration);
    });
    drop(inputs);
    running.join().expect("the driver does not panic").expect("the job is canceled");
    if number == 0 {
        return;
    }
    let stored = storage.files();
    for folder in ["manifests/", "metadata/"] {
        if let Some((path, bytes)) = stored.iter().rfind(|(path, _)| path.starts_with(folder)) {
            println!("{path} has {} bytes", bytes.len());
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    // The last is 10 TB in files of 16 MiB.
    for (workers, files) in [(10, 32), (1000, 32), (1000, 600)] {
        measure(&mut criterion, workers, files);
    }
    criterion.final_summary();
}
