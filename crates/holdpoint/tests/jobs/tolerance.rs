//! Checkpoints that fail while the job runs on.

use std::sync::Arc;

use holdpoint::storage::{FileStorage, StorageError};
use holdpoint::{Flow, RestartPolicy};
use holdpoint_storage::testing::{Fault, FaultyStorage, Operation};

use crate::support::*;

/// Where the disk is full: at the upload, the description or the manifest.
const PLACES: [(Operation, &str); 3] =
    [(Operation::Put, "state"), (Operation::Put, "metadata"), (Operation::Create, "manifests")];

#[test]
fn f20_the_third_failure_in_a_row_fails_the_job_and_the_last_checkpoint_restores() {
    let (folder, input, output) = (tempfile::tempdir().unwrap(), Log::new(2), Published::default());
    let build = |flow: &Flow| running_counts(flow, &input, 10, &output);
    let storage = FaultyStorage::new(Arc::new(FileStorage::new(folder.path()).unwrap()));
    let tolerant = job(folder.path(), 2).checkpoint_storage(Arc::new(storage.clone()));
    let tolerant =
        tolerant.manual_checkpoints().tolerated_failures(2).restart(RestartPolicy::none());

    let rounds = [Some(0), Some(1), None, Some(2), Some(0), Some(1)];
    let result = run_with(tolerant, build, |job| {
        for (round, place) in (0..).zip(rounds) {
            input.deal(round * 100..(round + 1) * 100);
            await_status(job, |status| status.records_read() == (round + 1) * 100);
            let Some((operation, prefix)) = place.map(|place: usize| PLACES[place]) else {
                job.checkpoint().unwrap();
                output.await_count(300);
                continue;
            };
            let full = Fault::FailWith(StorageError::unavailable(prefix, "disk full"));
            storage.inject_once(operation, prefix, full);
            let error = job.checkpoint().unwrap_err().to_string();
            assert!(error.contains(&format!("{prefix}: disk full")), "{error}");
        }
    });
    let error = result.unwrap_err().to_string();
    assert!(error.contains("3 in a row") && error.contains("disk full"), "{error}");
    assert_eq!(output.sorted(), expected_counts(300, 10));

    input.end();
    let summary = job(folder.path(), 3).build().unwrap().run(build).unwrap();
    assert_eq!((summary.resumed_from.map(|id| id.get()), summary.records_read), (Some(3), 300));
    assert_eq!(output.sorted(), expected_counts(600, 10));
}
