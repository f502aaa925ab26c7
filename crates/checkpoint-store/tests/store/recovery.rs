use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, CheckpointStore, StoreError};
use holdpoint_core::{Checkpoint, FileHandle};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};
use holdpoint_storage::{Format, Storage, StorageError, verify};

use crate::leader::{
    Leader, advance, assert_tidy, checkpoint, id, memory, options, paths, restore, run,
};

/// Retains 4 and 5, whose output is published.
fn job() -> Arc<dyn Storage> {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(2));
    leader.commit(3..=5);
    leader.store.note_published(id(5));
    run(leader.store.flush(&leader.cleaner)).unwrap();
    leader.clean();
    storage
}

fn flip(storage: &Arc<dyn Storage>, path: &str, at: usize) {
    let mut bytes = run(storage.get(path)).unwrap().to_vec();
    bytes[at] ^= 0x10;
    run(storage.put(path, bytes.into())).unwrap();
}

fn remove(storage: &Arc<dyn Storage>, path: &str) {
    assert_eq!(run(storage.delete(&[path.to_owned()])), [Ok(())]);
}

fn failure(storage: &Arc<dyn Storage>) -> StoreError {
    Leader::open(storage, options(2)).err().expect("it opens")
}

#[test]
fn progress_survives_a_restart_and_a_look_changes_nothing() {
    let storage = job();
    let before = paths(&storage);
    let seen = run(Catalog::read(storage.clone())).unwrap().unwrap().progress().unwrap();
    assert_eq!(paths(&storage), before);
    assert_eq!((seen.next_id, seen.published, seen.finished), (id(6), Some(id(5)), false));

    let mut leader = Leader::start(&storage, options(2));
    assert_eq!(leader.store.progress(), seen);
    let mut last = leader.take(6);
    last.finished = true;
    leader.add(last).unwrap();
    assert!(Leader::start(&storage, options(2)).store.progress().finished);
    assert!(run(Catalog::read(memory("empty"))).unwrap().is_none());
}

#[test]
fn f2_a_passing_fault_is_reported_and_the_newest_checkpoint_is_kept() {
    for path in ["manifests", "metadata/1-4", "metadata/1-5"] {
        let storage = job();
        let faults = FaultyStorage::new(storage.clone());
        faults.inject_once(Operation::Get, path, Fault::Fail);
        assert!(Leader::open_through(faults, options(2)).err().unwrap().is_retriable());
        assert_eq!(Leader::start(&storage, options(2)).states(), ["p4 s4", "p5 s5"]);
    }
}

#[test]
fn f2_a_missing_newest_checkpoint_is_named_and_going_back_takes_a_request() {
    let storage = job();
    let history = run(Catalog::read(storage.clone())).unwrap().unwrap().progress().unwrap().history;
    remove(&storage, "metadata/1-5");
    for _ in 0..2 {
        let error = failure(&storage);
        assert_eq!(error.to_string(), "memory://job/metadata/1-5 does not exist");
        assert!(!error.is_retriable());
    }
    let error = Leader::open(&storage, options(2).step_back_to(id(3))).err().unwrap();
    assert_eq!(error.to_string(), "checkpoint 3 is not retained; these are: 4, 5");

    let mut leader = Leader::start(&storage, options(2).step_back_to(id(4)));
    let progress = leader.store.progress();
    assert_eq!((progress.next_id, progress.published), (id(6), Some(id(4))));
    assert_ne!(progress.history, history);
    assert_eq!(leader.states(), ["p4 s4"]);
    assert_tidy(&storage);

    leader.commit([6]);
    let again = Leader::start(&storage, options(2).step_back_to(id(4)));
    assert_eq!(again.states(), ["p4 s4", "p6 s6"], "the step is taken once");
    assert_eq!(again.store.progress().history, progress.history);
}

#[test]
fn f2_a_lost_or_damaged_manifest_is_never_taken_for_a_fresh_start() {
    for lost in [true, false] {
        let storage = job();
        let path = "manifests/1-4";
        if lost {
            remove(&storage, path)
        } else {
            flip(&storage, path, 30)
        }
        let error = failure(&storage);
        assert!(matches!(error, StoreError::Storage(StorageError::Damaged { .. })), "{error}");
        let leader = Leader::start(&storage, options(2).step_back_to(id(5)));
        assert_eq!(leader.states(), ["p4 s4", "p5 s5"]);
        assert_tidy(&storage);
    }
}

#[test]
fn a_damaged_older_checkpoint_is_dropped_and_the_job_goes_on() {
    let storage = job();
    flip(&storage, "metadata/1-4", 30);
    let catalog = run(Catalog::read(storage.clone())).unwrap().unwrap();
    assert!(catalog.entries()[0].checkpoint.is_err() && run(catalog.orphans()).is_err());
    assert_eq!(Leader::start(&storage, options(2)).states(), ["p5 s5"]);
    assert_tidy(&storage);
}

#[test]
fn f4_a_flipped_byte_in_any_file_is_found_and_the_file_named() {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(1));
    let inherited = leader.upload(1, "inherited");
    leader.add(checkpoint(1, &[&inherited], &[])).unwrap();
    leader.add(checkpoint(2, &[&inherited], &[&leader.upload(2, "private")])).unwrap();
    let check = || -> Result<_, StoreError> {
        let catalog = run(Catalog::read(storage.clone()))?.unwrap();
        for file in run(catalog.control_files())? {
            run(verify(&*storage, &file))?;
        }
        Ok(restore(&storage, &catalog.latest()?.unwrap())?)
    };
    assert_eq!(check().unwrap(), "private inherited");
    let files = run(storage.list("")).unwrap();
    assert_eq!(files.len(), 5);
    for file in files {
        for at in 0..file.size_bytes() as usize {
            flip(&storage, file.path(), at);
            let error = check().unwrap_err().to_string();
            assert!(
                error.starts_with(&format!("memory://job/{} is damaged", file.path())),
                "{error}"
            );
            flip(&storage, file.path(), at);
        }
    }
}

#[test]
fn a_path_that_leaves_the_root_or_names_a_control_file_is_never_stored_or_loaded() {
    let storage = job();
    let mut leader = Leader::start(&storage, options(2));
    for (number, path) in (6..).step_by(2).zip(["../outside", "/etc/x", "epochs/1", "metadata/1-5"])
    {
        let file = FileHandle::new(path, 1);
        for bad in [checkpoint(number, &[&file], &[]), checkpoint(number + 1, &[], &[&file])] {
            assert!(matches!(leader.add(bad), Err(StoreError::Refused { .. })), "{path}");
        }
    }
    assert_tidy(&storage);

    #[derive(serde::Serialize)]
    struct Metadata {
        published: bool,
        checkpoint: Checkpoint,
    }
    let (mut payload, outside) = (Vec::new(), FileHandle::new("../outside", 1));
    let forged = Metadata { published: false, checkpoint: checkpoint(5, &[&outside], &[]) };
    ciborium::into_writer(&forged, &mut payload).unwrap();
    run(Format::new(*b"META", 1).write(&*storage, "metadata/1-5", &payload)).unwrap();
    assert!(failure(&storage).to_string().contains("cannot be a state file"));
}

#[test]
fn a_reader_starts_again_when_the_job_moves_on_under_it() {
    for folder in ["manifests", "metadata"] {
        let (storage, gate) = (memory("job"), Gate::default());
        let mut leader = Leader::start(&storage, options(1));
        leader.commit([1]);
        let faults = FaultyStorage::new(storage);
        faults.inject_once(Operation::Get, folder, gate.hold());
        let mut reading = Box::pin(Catalog::read(Arc::new(faults)));
        assert!(advance(&mut reading).is_none());
        leader.commit([2]);
        gate.open();
        assert_eq!(run(reading).unwrap().unwrap().latest().unwrap(), leader.store.latest());
    }
}
