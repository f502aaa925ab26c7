use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_checkpoint_store::{CheckpointStore, DurableStore, StoreOptions};
use holdpoint_core::CheckpointId;
use holdpoint_inspect::{Checkpoints, Error, Fault, Verification};
use holdpoint_storage::testing::{self, FaultyStorage, Operation};
use holdpoint_storage::{Format, Storage};

use crate::job::Job;

/// A job in its second epoch, with checkpoints 2, 3 and 4.
fn job() -> Job {
    let mut first = Job::new();
    first.checkpoint(&["a"]);
    let mut job = Job::start(first.storage.clone());
    for keys in [&["a", "b", "c"][..], &["d"], &[]] {
        job.checkpoint(keys);
    }
    job.tools().delete_orphans().unwrap();
    job
}

fn flip(storage: &dyn Storage, path: &str, at: usize) {
    let mut bytes = block_on(storage.get(path)).unwrap().to_vec();
    bytes[at] ^= 0x10;
    block_on(storage.put(path, bytes.into())).unwrap();
}

fn verify(storage: &Arc<dyn Storage>) -> Verification {
    Checkpoints::in_storage(storage.clone()).verify().unwrap()
}

fn check_each_file(storage: &Arc<dyn Storage>) {
    let files = block_on(storage.list("")).unwrap();
    assert_eq!(verify(storage).whole_files, files.len() as u64);
    for file in &files {
        let (path, name) = (file.path(), storage.describe(file.path()));
        for at in (0..file.size_bytes() as usize).step_by(13) {
            flip(&**storage, path, at);
            let found: Vec<_> = verify(storage).problems.into_iter().map(|p| p.file).collect();
            assert_eq!(found, [&*name], "byte {at}");
            flip(&**storage, path, at);
        }
        let bytes = block_on(storage.get(path)).unwrap();
        block_on(storage.delete(&[path.to_owned()]));
        let found = verify(storage).problems;
        // A lost manifest's number is lost with it.
        assert!(found.len() == 1 && name.starts_with(&found[0].file), "{path}: {found:?}");
        block_on(storage.put(path, bytes)).unwrap();
    }
}

#[test]
fn f4_each_damaged_or_missing_file_of_a_job_is_named() {
    check_each_file(&job().storage);
}

#[test]
fn f4_each_damaged_or_missing_file_of_a_savepoint_is_named() {
    let memory: Arc<dyn Storage> = Arc::new(holdpoint_storage::MemoryStorage::default());
    let snapshot = block_on(holdpoint_checkpoint_store::Snapshot::read(job().storage)).unwrap();
    block_on(snapshot.export(&*memory)).unwrap();
    check_each_file(&memory);
}

#[test]
fn a_file_spoils_exactly_the_checkpoints_that_use_it() {
    let job = job();
    let steps = job.tools().inspect(None).unwrap().steps;
    let files: Vec<_> = steps.iter().flat_map(|step| &step.files).collect();
    assert!(files.iter().any(|file| file.used_by.len() > 1));
    for file in files {
        flip(&*job.storage, &file.path, 20);
        let found = verify(&job.storage);
        assert_eq!(
            (found.problems[0].fault, &found.problems[0].spoils),
            (Fault::Damaged, &file.used_by)
        );
        let whole = found.checkpoints.iter().rfind(|id| !file.used_by.contains(id));
        assert_eq!(found.step_back_to.as_ref(), whole);
        flip(&*job.storage, &file.path, 20);
    }
}

#[test]
fn a_damaged_manifest_hides_neither_other_damage_nor_the_way_back() {
    let job = job();
    let manifest = job.paths().into_iter().find(|path| path.starts_with("manifests/")).unwrap();
    flip(&*job.storage, &manifest, 20);
    flip(&*job.storage, "metadata/2-4", 20);
    let found = verify(&job.storage);
    let spoiled: Vec<_> = found.problems.iter().map(|problem| problem.spoils.len()).collect();
    assert_eq!((spoiled, found.step_back_to), (vec![3, 1], Some(CheckpointId::new(3))));

    let options = StoreOptions::default().step_back_to(CheckpointId::new(3));
    let store = block_on(DurableStore::open(job.storage.clone(), options)).unwrap();
    assert_eq!(store.latest_id(), found.step_back_to);
}

#[test]
fn the_way_back_is_not_one_that_the_job_would_ignore() {
    let storage = job().storage;
    let step_back = |id| {
        let options = StoreOptions::default().step_back_to(id);
        block_on(DurableStore::open(storage.clone(), options)).unwrap().latest_id()
    };
    step_back(CheckpointId::new(3));
    let id = Job::start(storage.clone()).checkpoint(&["e"]);
    flip(&*storage, &format!("metadata/4-{id}"), 20);
    let way_back = verify(&storage).step_back_to;
    assert_eq!(step_back(way_back.unwrap()), way_back);
}

#[test]
fn an_orphan_is_checked_and_a_strangers_file_is_not() {
    let job = job();
    block_on(Format::SECTION.write(&*job.storage, "state/1-1-9-9", b"left behind")).unwrap();
    block_on(job.storage.put("state/notes.txt", "not ours".into())).unwrap();
    assert_eq!(verify(&job.storage).problems, []);
    flip(&*job.storage, "state/1-1-9-9", 20);
    let found = verify(&job.storage);
    assert_eq!((found.problems[0].spoils.len(), found.step_back_to), (0, None));
}

#[test]
fn f2_storage_that_is_down_is_not_called_damage() {
    let faulty = Arc::new(FaultyStorage::new(job().storage));
    faulty.inject_once(Operation::Get, "state/", testing::Fault::Fail);
    let error = Checkpoints::in_storage(faulty).verify().unwrap_err();
    assert!(matches!(&error, Error::Storage(error) if error.is_retriable()), "{error}");
}

#[test]
fn a_missing_file_of_a_retained_checkpoint_is_an_error_that_names_it() {
    let job = job();
    let path = job.tools().inspect(None).unwrap().steps[1].files[0].path.clone();
    block_on(job.storage.delete(std::slice::from_ref(&path)));
    let error = job.tools().state(&crate::job::totals()).unwrap_err();
    assert_eq!(error.to_string(), format!("{} does not exist", job.storage.describe(&path)));
}
