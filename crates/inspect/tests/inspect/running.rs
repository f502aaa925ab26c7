//! The job deletes every file that a tool has set out to read.

use std::sync::{Arc, mpsc};

use holdpoint_core::CheckpointId;
use holdpoint_inspect::{Checkpoints, Error};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};

use crate::job::{Job, counts, totals};

/// Runs `tool` on checkpoint 1, and holds its reads of state until 3, 4 and 5 are all that is left.
fn overtaken<T: Send>(tool: impl FnOnce(Checkpoints) -> T + Send) -> (Job, T) {
    let mut job = Job::new();
    job.checkpoint(&["a", "b"]);
    let faulty = Arc::new(FaultyStorage::new(job.storage.clone()));
    let (gate, (arrive, arrived)) = (Gate::default(), mpsc::channel());
    let held = gate.clone();
    faulty.inject(move |operation, path| {
        if operation != Operation::Get || !path.starts_with("state/") {
            return Fault::None;
        }
        arrive.send(()).unwrap();
        held.hold()
    });
    let result = std::thread::scope(|scope| {
        let running = scope.spawn(|| tool(Checkpoints::in_storage(faulty)));
        arrived.recv().unwrap();
        job.outgrow();
        gate.open();
        running.join().unwrap()
    });
    (job, result)
}

#[test]
fn verify_goes_on_to_later_checkpoints() {
    let (_, found) = overtaken(|tools| tools.verify().unwrap());
    assert_eq!(found.problems, []);
    assert_eq!(found.checkpoints, [3, 4, 5].map(CheckpointId::new));
}

#[test]
fn inspect_and_state_go_on_to_the_newest() {
    let (_, detail) = overtaken(|tools| tools.inspect(None).unwrap());
    assert_eq!(detail.summary.id.get(), 5);
    let (job, found) = overtaken(|tools| counts(tools.state(&totals()).unwrap()));
    assert_eq!(found, job.counts);
}

#[test]
fn a_chosen_checkpoint_is_said_to_be_gone() {
    let query = totals().checkpoint(CheckpointId::new(1));
    let (_, error) = overtaken(|tools| tools.state(&query).unwrap_err());
    assert!(matches!(error, Error::NotRetained { .. }), "{error}");
}

#[test]
fn a_slow_reader_still_gets_one_whole_checkpoint() {
    let mut job = Job::new();
    job.checkpoint(&["a", "b"]);
    let (entries, then) = (job.tools().state(&totals()).unwrap(), job.counts.clone());
    job.outgrow();
    assert_eq!(counts(entries), then);
}
