use std::path::Path;
use std::sync::Arc;

use holdpoint_checkpoint_store::{
    Catalog, CheckpointStore, ClaimMode, Retention, Snapshot, StoreError, StoreOptions,
};
use holdpoint_core::{CheckpointKind, JobStatus};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation, SimFileSystem};
use holdpoint_storage::{FileStorage, FileSystem, Storage};

use crate::leader::{
    Leader, advance, assert_tidy, checkpoint, id, memory, options, paths, restore, run,
};

/// Exports a finished and published checkpoint 7, of the files `p7` and `s7`.
fn savepoint_in(destination: &Arc<dyn Storage>) -> Snapshot {
    let mut leader = Leader::start(&memory("origin"), options(1).nonce(7));
    let mut last = leader.take(7);
    last.finished = true;
    leader.add(last).unwrap();
    leader.store.note_published(id(7));
    run(leader.store.pin(id(7)).unwrap().export(&**destination)).unwrap();
    read(destination)
}

fn read(storage: &Arc<dyn Storage>) -> Snapshot {
    run(Snapshot::read(storage.clone())).unwrap()
}

fn state(snapshot: &Snapshot) -> String {
    restore(snapshot.storage(), snapshot.checkpoint()).unwrap()
}

fn opening(outside: &Arc<dyn Storage>) -> StoreOptions {
    let outside = outside.clone();
    options(1).opener(move |location| {
        assert_eq!(location, outside.location());
        Ok(outside.clone())
    })
}

/// Commits a checkpoint that goes on using the latest one's shared file.
fn commit_reusing(leader: &mut Leader, number: u64) {
    let reused = leader.store.latest().unwrap().parts[0].shared[0].clone();
    leader.add(checkpoint(number, &[&reused], &[])).unwrap();
}

#[test]
fn a_savepoint_can_be_moved_and_is_never_run_in_or_written_over() {
    let (saved, moved) = (memory("saved"), memory("moved"));
    let snapshot = savepoint_in(&saved);
    for path in paths(&saved) {
        run(moved.put(&path, run(saved.get(&path)).unwrap())).unwrap();
    }
    let copy = read(&moved);
    assert_eq!((state(&copy).as_str(), copy.is_published()), ("p7 s7", true));
    assert_eq!(copy.checkpoint().kind, CheckpointKind::Savepoint);
    assert!(matches!(run(snapshot.export(&*moved)), Err(StoreError::Unusable { .. })));
    assert!(matches!(Leader::open(&moved, options(1)), Err(StoreError::Unusable { .. })));
    assert_eq!(paths(&moved), ["data/7-1", "data/7-2", "savepoint"]);
}

#[test]
fn a_failed_export_names_the_file_and_leaves_nothing() {
    let (saved, target) = (memory("saved"), memory("target"));
    savepoint_in(&saved);
    let snapshot = run(Snapshot::read_with(saved.clone(), &options(1).nonce(7))).unwrap();
    let faults = FaultyStorage::new(target.clone());
    for (operation, path) in [(Operation::Put, "data/7-2"), (Operation::Create, "savepoint")] {
        faults.inject_once(operation, path, Fault::Fail);
        assert!(run(snapshot.export(&faults)).unwrap_err().to_string().contains(path));
        assert_eq!(paths(&target), [""; 0]);
    }
    run(saved.put("data/7-2", vec![0; 42].into())).unwrap();
    let error = run(snapshot.export(&*target)).unwrap_err().to_string();
    assert!(error.starts_with("memory://saved/data/7-2 is damaged"), "{error}");
    assert_eq!(paths(&target), [""; 0]);
}

#[test]
fn of_two_exports_to_one_place_the_loser_leaves_the_winners_savepoint_whole() {
    let [slow, quick] = ["slow", "quick"].map(|name| {
        let storage = memory(name);
        let mut leader = Leader::start(&storage, options(1));
        leader.add(checkpoint(1, &[&leader.upload(1, name)], &[])).unwrap();
        read(&storage)
    });
    let (target, gate) = (memory("target"), Gate::default());
    let held = FaultyStorage::new(target.clone());
    held.inject_once(Operation::Put, "data", gate.hold());
    let mut losing = Box::pin(slow.export(&held));
    assert!(advance(&mut losing).is_none());
    run(quick.export(&*target)).unwrap();
    gate.open();
    assert!(matches!(run(losing), Err(StoreError::Unusable { .. })));
    assert_eq!((state(&read(&target)).as_str(), paths(&target).len()), ("quick", 2));
}

#[test]
fn a_pinned_checkpoint_outlasts_subsumption_sweeps_and_gc() {
    let storage = memory("job");
    Leader::start(&storage, options(1)).commit([1]);
    let mut leader = Leader::start(&storage, options(1));
    let pin = leader.store.pin(id(1)).unwrap();
    leader.commit(2..=4);
    leader.sweep();
    run(run(Catalog::read(storage.clone())).unwrap().unwrap().delete_orphans()).unwrap();
    let saved = memory("saved");
    run(pin.export(&*saved)).unwrap();
    assert_eq!(state(&read(&saved)), "p1 s1");
    assert!(matches!(leader.store.pin(id(2)), Err(StoreError::NotRetained { .. })));
    drop(pin);
    leader.commit([5]);
    assert_tidy(&storage);
}

#[test]
fn a_pin_whose_files_a_later_leader_has_cleaned_reports_that_and_not_damage() {
    let storage = memory("job");
    let mut old = Leader::start(&storage, options(1));
    old.commit([1]);
    let pin = old.store.pin(id(1)).unwrap();
    Leader::start(&storage, options(1)).commit(2..=4);
    let exported = run(pin.export(&*memory("saved")));
    assert!(matches!(exported, Err(StoreError::Fenced { .. })), "{exported:?}");
}

#[test]
fn an_export_beside_a_running_job_moves_on_to_a_later_checkpoint() {
    let (storage, saved) = (memory("job"), memory("saved"));
    let mut leader = Leader::start(&storage, options(1));
    let (base, dropped) = (leader.upload(1, "base"), leader.upload(1, "dropped"));
    leader.add(checkpoint(1, &[&base, &dropped], &[])).unwrap();
    let outdated = read(&storage);
    leader.add(checkpoint(2, &[&base, &leader.upload(2, "delta")], &[])).unwrap();
    assert_eq!(run(outdated.export(&*saved)).unwrap().id, id(2));
    assert_eq!(state(&read(&saved)), "base delta");
    assert_eq!(paths(&saved).len(), 3);
    run(leader.store.check_fence()).unwrap();
}

#[test]
fn f8_a_claimed_savepoint_stays_until_its_last_user_goes_and_then_its_folder_does() {
    let (disk, storage) = (SimFileSystem::default(), memory("job"));
    let saved: Arc<dyn Storage> = Arc::new(FileStorage::on(Arc::new(disk.clone()), "/saved"));
    let snapshot = savepoint_in(&saved);
    let leader = Leader::start(&storage, opening(&saved));
    run(leader.store.restore(&snapshot, ClaimMode::Claim)).unwrap();

    let mut leader = Leader::start(&storage, opening(&saved));
    let progress = leader.store.progress();
    assert_eq!(
        (progress.next_id, progress.published, progress.finished),
        (id(8), Some(id(7)), false)
    );
    assert_eq!(leader.store.snapshot_location().as_deref(), Some("/saved"));
    assert_eq!(leader.states(), ["p7 s7"]);
    commit_reusing(&mut leader, 8);

    let mut leader = Leader::start(&storage, opening(&saved));
    assert_eq!(leader.states(), ["s7"]);
    commit_reusing(&mut leader, 9);
    assert_eq!(paths(&saved), ["claim", "data/7-1", "data/7-2", "savepoint"]);
    leader.commit([10]);
    assert!(disk.list(Path::new("/saved")).is_err(), "the folder is still there");

    savepoint_in(&saved);
    Leader::start(&storage, opening(&saved)).commit([11]);
    assert_eq!(state(&read(&saved)), "p7 s7", "a new savepoint in that place is not the job's");
    assert_eq!(Leader::start(&storage, options(1)).store.snapshot_location(), None);
}

#[test]
fn f11_the_next_sweep_finishes_a_claimed_savepoint_whose_cleanup_was_interrupted() {
    let (saved, storage) = (memory("saved"), memory("job"));
    let leader = Leader::start(&storage, opening(&saved));
    run(leader.store.restore(&savepoint_in(&saved), ClaimMode::Claim)).unwrap();
    run(leader.adding(leader.take(8))).unwrap();
    drop(leader);
    assert_eq!(run(saved.delete(&["savepoint".to_owned()])), [Ok(())]);
    assert_eq!(Leader::start(&storage, opening(&saved)).states(), ["p8 s8"]);
    assert_eq!(paths(&saved), [""; 0]);
}

#[test]
fn only_one_job_can_claim_a_snapshot_and_that_one_can_try_again() {
    let (saved, storage) = (memory("saved"), memory("job"));
    let snapshot = savepoint_in(&saved);
    let crashing = Leader::start(&storage, opening(&saved));
    crashing.faults.inject_once(Operation::Create, "manifests", Fault::Fail);
    assert!(run(crashing.store.restore(&snapshot, ClaimMode::Claim)).is_err());

    let rival = Leader::start(&memory("rival"), options(1));
    for refused in [
        run(rival.store.restore(&snapshot, ClaimMode::Claim)),
        run(rival.store.restore(&snapshot, ClaimMode::NoClaim)),
        run(rival.store.import(&snapshot)),
    ] {
        assert!(
            refused.unwrap_err().to_string().contains("the job at memory://job has claimed it")
        );
    }
    let leader = Leader::start(&storage, opening(&saved));
    run(leader.store.restore(&snapshot, ClaimMode::Claim)).unwrap();
    assert_eq!(leader.states(), ["p7 s7"]);
}

#[test]
fn claiming_a_running_jobs_location_ends_that_job_and_takes_its_newest_checkpoint() {
    let (theirs, ours) = (memory("theirs"), memory("ours"));
    let mut other = Leader::start(&theirs, options(2));
    other.commit([1]);
    let outdated = read(&theirs);
    other.commit(2..=3);

    let mut leader = Leader::start(&ours, opening(&theirs));
    run(leader.store.restore(&outdated, ClaimMode::Claim)).unwrap();
    assert!(matches!(other.add(other.take(4)), Err(StoreError::Fenced { .. })));
    assert!(matches!(Leader::open(&theirs, options(2)), Err(StoreError::Unusable { .. })));
    leader.sweep();
    assert_eq!(Leader::start(&ours, opening(&theirs)).states(), ["p3 s3"]);
    assert!(matches!(run(Catalog::read(theirs.clone())), Err(StoreError::Unusable { .. })));

    let chained = run(Snapshot::read_with(ours.clone(), &opening(&theirs))).unwrap();
    let third = Leader::start(&memory("third"), options(1));
    assert!(run(third.store.restore(&chained, ClaimMode::Claim)).is_err());
    run(third.store.import(&chained)).unwrap();
    assert_eq!(third.states(), ["p3 s3"]);

    Leader::start(&ours, opening(&theirs)).commit([4]);
    assert_eq!(paths(&theirs), ["claim", "epochs/1", "epochs/2"]);
}

#[test]
fn f9_an_unclaimed_snapshot_is_never_written_to_or_deleted_from() {
    for by_copy in [true, false] {
        let (saved, storage) = (memory("saved"), memory("job"));
        savepoint_in(&saved);
        let watched = FaultyStorage::new(saved.clone());
        let (seen, changes) = std::sync::mpsc::channel();
        watched.inject(move |operation, path| {
            if !matches!(operation, Operation::Get | Operation::List) {
                seen.send(path.to_owned()).unwrap();
            }
            Fault::None
        });
        let watched: Arc<dyn Storage> = Arc::new(watched);
        let start = || Leader::start(&storage, opening(&watched).retention(Retention::Never));
        let (store, snapshot) = (start().store, read(&watched));
        let restored = if by_copy {
            run(store.import(&snapshot))
        } else {
            run(store.restore(&snapshot, ClaimMode::NoClaim))
        };
        restored.unwrap();
        assert_eq!(start().states(), ["p7 s7"]);
        commit_reusing(&mut start(), 8);
        let mut leader = start();
        leader.commit([9]);
        run(leader.store.shut_down(JobStatus::Finished, &leader.cleaner)).unwrap();
        leader.clean();
        assert_eq!(start().store.snapshot_location(), None);
        assert_eq!(changes.try_recv().ok(), None);
        assert_tidy(&storage);
    }
}

#[test]
fn f9_a_job_does_not_need_the_snapshot_that_it_has_imported() {
    let (saved, storage) = (memory("saved"), memory("job"));
    let leader = Leader::start(&storage, options(1));
    run(leader.store.import(&savepoint_in(&saved))).unwrap();
    run(saved.delete(&paths(&saved)));
    let leader = Leader::start(&storage, options(1));
    let progress = leader.store.progress();
    assert_eq!(
        (progress.next_id, progress.published, progress.finished),
        (id(8), Some(id(7)), false)
    );
    assert_eq!(leader.states(), ["p7 s7"]);
}
