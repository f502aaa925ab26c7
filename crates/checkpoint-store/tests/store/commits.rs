use std::io::ErrorKind;
use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, CheckpointStore, DurableStore, Retention, StoreError};
use holdpoint_core::JobStatus;
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation, SimFileSystem};
use holdpoint_storage::{FileStorage, Storage};

use crate::leader::{Leader, advance, assert_tidy, checkpoint, id, memory, options, paths, run};

#[test]
fn f1_a_retry_recognises_its_own_write() {
    for folder in ["epochs", "manifests"] {
        let storage = memory("job");
        let faults = FaultyStorage::new(storage.clone());
        faults.inject_once(Operation::Create, folder, Fault::LoseReply);
        let mut leader = Leader::open_through(faults, options(1)).unwrap();
        assert_eq!(leader.store.epoch().get(), 1);
        leader.commit([1]);
        leader.faults.inject_once(Operation::Create, "manifests", Fault::LoseReply);
        leader.commit([2]);
        assert_tidy(&storage);
        assert_eq!(Leader::start(&storage, options(1)).states(), ["p2 s2"]);
    }
}

#[test]
fn f1_an_unknown_outcome_deletes_nothing_whichever_way_it_ends() {
    for (lands, state) in [(true, "p2 s2"), (false, "p1 s1")] {
        let storage = memory("job");
        let mut leader = Leader::start(&storage, options(1).retention(Retention::Never));
        leader.commit([1]);
        let second = leader.take(2);
        let mut first_try = Some(Fault::LandLate);
        leader.faults.inject(move |operation, _| match operation {
            Operation::Create => first_try.take().unwrap_or(Fault::Fail),
            Operation::Delete => panic!("a file is deleted"),
            _ => Fault::None,
        });
        assert!(matches!(leader.add(second.clone()), Err(StoreError::OutcomeUnknown { .. })));
        leader.store.discard(id(2), &second.parts, &leader.cleaner);
        assert!(run(leader.store.shut_down(JobStatus::Failed, &leader.cleaner)).is_err());
        leader.sweep();
        assert_eq!(leader.cleaner.stats().failed_files, 0);
        if lands {
            run(leader.faults.land_late_requests());
        }
        assert_eq!(Leader::start(&storage, options(1)).states(), [state]);
        assert_tidy(&storage);
        run(leader.faults.land_late_requests());
        assert_eq!(Leader::start(&storage, options(1)).states(), [state], "too late to count");
    }
}

#[test]
fn a_commit_that_is_dropped_on_its_way_stops_the_store() {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(1));
    let never = Box::pin(std::future::pending());
    leader.faults.inject_once(Operation::Create, "manifests", Fault::DelayReply(never));
    let first = leader.take(1);
    assert!(advance(&mut leader.adding(first.clone())).is_none());
    leader.store.discard(id(1), &first.parts, &leader.cleaner);
    assert!(matches!(leader.add(leader.take(2)), Err(StoreError::OutcomeUnknown { .. })));
    assert_eq!(Leader::start(&storage, options(1)).states(), ["p1 s1"]);
}

#[test]
fn a_checkpoint_that_is_discarded_during_its_commit_keeps_its_files() {
    let (storage, gate) = (memory("job"), Gate::default());
    let mut leader = Leader::start(&storage, options(1));
    let first = leader.take(1);
    leader.faults.inject_once(Operation::Create, "manifests", gate.hold());
    let mut adding = leader.adding(first.clone());
    assert!(advance(&mut adding).is_none());
    leader.store.discard(id(1), &first.parts, &leader.cleaner);
    leader.sweep();
    gate.open();
    run(adding).unwrap();
    leader.clean();
    assert_eq!(leader.states(), ["p1 s1"]);
    leader.commit([2]);
    assert_tidy(&storage);
}

#[test]
fn f20_a_commit_that_certainly_failed_is_cleaned_and_the_next_one_works() {
    for (operation, folder) in [(Operation::Put, "metadata"), (Operation::Create, "manifests")] {
        let storage = memory("job");
        let mut leader = Leader::start(&storage, options(1));
        leader.commit([1]);
        leader.faults.inject_once(operation, folder, Fault::Fail);
        let error = leader.add(leader.take(2)).unwrap_err();
        assert!(error.is_retriable() && !error.is_stop(), "{error}");
        assert_eq!(leader.states(), ["p1 s1"]);
        leader.commit([3]);
        assert_tidy(&storage);
    }
}

/// Two leaders in turn, of two checkpoints each. Notes the last that was reported committed.
fn two_runs(storage: &Arc<dyn Storage>, reported: &mut u64) -> Result<(), StoreError> {
    for numbers in [1..=2, 3..=4] {
        let mut leader = Leader::open(storage, options(1).patience(Default::default()))?;
        run(leader.store.sweep(&leader.cleaner))?;
        for number in numbers {
            let file = leader.try_upload(number, &number.to_string())?;
            leader.add(checkpoint(number, &[&file], &[]))?;
            *reported = number;
        }
    }
    Ok(())
}

#[test]
fn f3_a_power_cut_at_any_call_keeps_every_reported_checkpoint_and_lists_no_partial_one() {
    let on = |disk: &SimFileSystem| -> Arc<dyn Storage> {
        Arc::new(FileStorage::on(Arc::new(disk.clone()), "/job"))
    };
    let whole = SimFileSystem::default();
    two_runs(&on(&whole), &mut 0).unwrap();
    for (cut_at, seed) in (0..=whole.operations()).flat_map(|n| (0..3).map(move |seed| (n, seed))) {
        let (disk, mut reported) = (SimFileSystem::default(), 0);
        disk.fail_from(cut_at, ErrorKind::Other);
        let _cut_short = two_runs(&on(&disk), &mut reported);
        if seed == 0 {
            disk.cut_power()
        } else {
            disk.cut_power_randomly(cut_at * 3 + seed)
        }
        let leader = Leader::start(&on(&disk), options(1));
        let found = leader.states().pop().map_or(0, |state| state.parse().unwrap());
        assert!((reported..=reported + 1).contains(&found), "cut at {cut_at}, seed {seed}");
        assert_tidy(&on(&disk));
    }
}

#[test]
fn f5_a_stalled_leader_whose_create_succeeds_learns_that_it_was_replaced() {
    let (storage, gate) = (memory("job"), Gate::default());
    let mut stalled = Leader::start(&storage, options(1));
    stalled.commit([1]);
    stalled.faults.inject_once(Operation::Create, "manifests", gate.hold());
    let mut adding = stalled.adding(stalled.take(2));
    assert!(advance(&mut adding).is_none());

    let mut successor = Leader::start(&storage, options(1));
    successor.commit(2..=4);
    let before = paths(&storage);
    gate.open();
    assert!(matches!(run(adding), Err(StoreError::Fenced { .. })));
    assert!(matches!(run(stalled.store.check_fence()), Err(StoreError::Fenced { .. })));
    stalled.sweep();
    let mut after = paths(&storage);
    after.retain(|path| !before.contains(path));
    assert_eq!(after, ["manifests/1-2"], "its create did succeed");
    assert_eq!(successor.states(), ["p4 s4"]);
    successor.sweep();
    assert_tidy(&storage);
}

#[test]
fn f5_a_late_manifest_cannot_change_what_the_successor_has_restored() {
    let storage = memory("job");
    let mut replaced = Leader::start(&storage, options(1));
    replaced.commit([1]);
    let second = replaced.take(2);
    assert_eq!(Leader::start(&storage, options(1)).states(), ["p1 s1"]);
    assert!(matches!(replaced.add(second), Err(StoreError::Fenced { .. })));
    assert_eq!(Leader::start(&storage, options(1)).states(), ["p1 s1"]);
}

#[test]
fn a_replaced_leader_whose_writes_fail_says_that_it_was_replaced() {
    let storage = memory("job");
    let mut replaced = Leader::start(&storage, options(1));
    let first = replaced.take(1);
    Leader::start(&storage, options(1));
    replaced.faults.inject_once(Operation::Put, "metadata", Fault::Fail);
    let error = replaced.add(first).unwrap_err();
    assert!(error.to_string().contains("replaced") && !error.is_retriable(), "{error}");
}

#[test]
fn a_commit_is_not_reported_while_the_fence_cannot_be_read() {
    let mut leader = Leader::start(&memory("job"), options(1));
    leader.faults.inject_once(Operation::Get, "epochs", Fault::Fail);
    leader.commit([1]);
    leader.faults.inject(|_, path| if path == "epochs/2" { Fault::Fail } else { Fault::None });
    assert!(matches!(leader.add(leader.take(2)), Err(StoreError::OutcomeUnknown { .. })));
    assert_eq!(leader.states(), ["p1 s1"]);
}

#[test]
fn two_leaders_that_race_for_an_epoch_get_one_each() {
    let (storage, gate) = (memory("job"), Gate::default());
    let faults = FaultyStorage::new(storage.clone());
    faults.inject_once(Operation::Create, "epochs", gate.hold());
    let mut opening = Box::pin(DurableStore::open(Arc::new(faults), options(1)));
    assert!(advance(&mut opening).is_none());
    let quick = Leader::start(&storage, options(1));
    gate.open();
    assert_eq!((quick.store.epoch().get(), run(opening).unwrap().epoch().get()), (1, 2));
    assert!(run(quick.store.check_fence()).is_err());
}

#[test]
fn storage_that_ignores_conditional_writes_is_refused() {
    let faults = FaultyStorage::new(memory("job"));
    faults.inject(|_, _| Fault::IgnoreCondition);
    let error = Leader::open_through(faults, options(1)).err().unwrap();
    assert!(error.to_string().contains("ignores conditional writes") && !error.is_retriable());
}

#[test]
fn an_unclear_answer_to_any_create_does_not_fail_a_start() {
    for unclear in 1..=3 {
        let (faults, mut creates) = (FaultyStorage::new(memory("job")), 0);
        faults.inject(move |operation, _| {
            creates += u32::from(operation == Operation::Create);
            if operation == Operation::Create && creates == unclear {
                Fault::LoseReply
            } else {
                Fault::None
            }
        });
        assert_eq!(Leader::open_through(faults, options(1)).unwrap().store.epoch().get(), 1);
    }
}

fn wipe(storage: &Arc<dyn Storage>) {
    assert!(run(storage.delete(&paths(storage))).iter().all(Result::is_ok));
}

#[test]
fn a_leader_whose_location_was_deleted_commits_nothing() {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(1));
    leader.commit([1]);
    wipe(&storage);
    let error = leader.add(checkpoint(2, &[], &[])).unwrap_err();
    assert!(matches!(error, StoreError::Gone { .. }) && error.is_stop(), "{error}");
    assert!(matches!(run(leader.store.check_fence()), Err(StoreError::Gone { .. })));
    assert_eq!(paths(&storage), [""; 0]);
}

#[test]
fn a_manifest_stays_in_a_location_that_was_away_for_a_moment() {
    let (storage, gate) = (memory("job"), Gate::default());
    let mut leader = Leader::start(&storage, options(1));
    leader.commit([1]);
    let mut hold = Some(gate.hold());
    leader.faults.inject(move |operation, path| match (operation, path) {
        (Operation::Get, "epochs/2") => hold.take().unwrap_or(Fault::None),
        (Operation::Delete, _) => Fault::LandLate,
        _ => Fault::None,
    });
    let mut adding = leader.adding(checkpoint(2, &[], &[]));
    assert!(advance(&mut adding).is_none());
    let read = |path: String| (run(storage.get(&path)).unwrap(), path);
    let away: Vec<_> = paths(&storage).into_iter().map(read).collect();
    assert!(paths(&storage).contains(&"manifests/1-2".to_owned()));
    wipe(&storage);
    gate.open();
    assert!(matches!(run(adding), Err(StoreError::Gone { .. })));

    away.into_iter().for_each(|(bytes, path)| run(storage.put(&path, bytes)).unwrap());
    let catalog = run(Catalog::read(storage.clone())).unwrap().unwrap();
    run(catalog.delete_orphans()).unwrap();
    run(leader.faults.land_late_requests());
    let catalog = run(Catalog::read(storage)).unwrap().unwrap();
    assert_eq!(catalog.entries().last().unwrap().id, id(2));
}

#[test]
fn a_leader_leaves_a_new_run_with_the_same_epoch_alone() {
    for is_committing in [false, true] {
        let (storage, gate) = (memory("job"), Gate::default());
        let mut old = Leader::start(&storage, options(1));
        old.commit([1, 2, 3]);
        old.faults.inject_once(Operation::Create, "manifests", gate.hold());
        let mut adding = old.adding(checkpoint(4, &[], &[]));
        if is_committing {
            assert!(advance(&mut adding).is_none());
        }
        wipe(&storage);
        let mut new = Leader::start(&storage, options(1));
        assert_eq!(new.store.epoch(), old.store.epoch());
        new.commit([1]);

        gate.open();
        assert!(matches!(run(adding), Err(StoreError::Fenced { .. })));
        assert!(run(old.store.sweep(&old.cleaner)).is_err());
        old.clean();
        assert_tidy(&storage);
        assert_eq!(Leader::start(&storage, options(1)).states(), ["p1 s1"]);
    }
}
