use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, CheckpointStore, DurableStore, Refusal, StoreError};
use holdpoint_core::{FileHandle, JobStatus};
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};

use crate::leader::{
    Leader, advance, assert_tidy, checkpoint, id, memory, options, paths, restore, run,
};

fn names(files: &[FileHandle]) -> Vec<&str> {
    files.iter().map(FileHandle::path).collect()
}

#[test]
fn f6_each_upload_has_its_own_name_and_each_checkpoint_its_own_bytes() {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(3));
    let (one, two) = (leader.upload(1, "same"), leader.upload(2, "same"));
    leader.add(checkpoint(1, &[&one], &[])).unwrap();
    leader.add(checkpoint(2, &[&two], &[])).unwrap();
    let before_crash = leader.upload(3, "lost");

    let mut leader = Leader::open(&storage, options(3)).unwrap();
    let three = leader.upload(3, "anew");
    assert_ne!(three, before_crash);
    leader.add(checkpoint(3, &[&three], &[])).unwrap();
    leader.sweep();
    assert_eq!(leader.states(), ["same", "same", "anew"]);
    assert_tidy(&storage);
}

#[test]
fn f7_a_file_of_an_aborted_checkpoint_survives_for_the_next_reported_or_not() {
    for reported in [true, false] {
        let storage = memory("job");
        let mut leader = Leader::start(&storage, options(1));
        leader.commit([1]);
        let aborted = leader.take(2);
        leader.store.discard(id(2), if reported { &aborted.parts } else { &[] }, &leader.cleaner);
        leader.sweep();
        leader.add(checkpoint(3, &[&aborted.parts[0].shared[0]], &[])).unwrap();
        leader.sweep();
        assert_eq!(leader.states(), ["s2"]);
        assert_tidy(&storage);
    }
}

#[test]
fn f7_a_checkpoint_that_names_a_swept_file_is_refused_and_the_job_goes_on() {
    let storage = memory("job");
    let earlier_epoch = Leader::start(&storage, options(1)).upload(99, "earlier epoch");
    let mut leader = Leader::start(&storage, options(1));
    let (first, unreported) = (leader.take(1), leader.upload(1, "unreported"));
    leader.add(first.clone()).unwrap();
    leader.commit([2]);
    leader.sweep();
    for (number, gone) in
        (3..).step_by(3).zip([&first.parts[0].shared[0], &unreported, &earlier_epoch])
    {
        // A late report must not bring the file back into the registry.
        leader.store.discard(id(number), &checkpoint(number, &[gone], &[]).parts, &leader.cleaner);
        let shared = leader.add(checkpoint(number + 1, &[gone], &[])).unwrap_err();
        assert!(matches!(shared, StoreError::Refused { reason: Refusal::SharedFile(_), .. }));
        assert!(shared.to_string().contains(gone.path()) && !shared.is_stop());
        assert!(leader.add(checkpoint(number + 2, &[], &[gone])).is_err());
    }
    leader.commit([20]);
    assert_eq!(leader.states(), ["p20 s20"]);
    assert_tidy(&storage);
}

#[test]
fn f10_commits_go_on_while_deletes_are_blocked_until_the_cleaner_is_behind() {
    let (storage, gate) = (memory("job"), Gate::default());
    let leader = Leader::start(&storage, options(1));
    let (cleaner, mut task) = leader.store.cleaner().max_backlog(40.try_into().unwrap()).build();
    let held = gate.clone();
    leader
        .faults
        .inject(move |op, _| if op == Operation::Delete { held.hold() } else { Fault::None });
    let mut numbers = 1..;
    while !cleaner.is_behind() {
        run(leader.store.add(leader.take(numbers.next().unwrap()), &cleaner)).unwrap();
        assert!(advance(&mut task).is_none());
    }
    assert!(cleaner.stats().backlog_files < 44 && gate.arrivals() > 4);
    gate.open();
    drop(cleaner);
    run(task);
    assert_tidy(&storage);
}

#[test]
fn f11_a_crash_during_cleanup_and_a_file_that_cannot_be_deleted_stop_nothing() {
    let storage = memory("job");
    let mut leader = Leader::start(&storage, options(1));
    leader.commit([1]);
    run(leader.adding(leader.take(2))).unwrap();
    assert_eq!(run(storage.delete(&["metadata/1-1".to_owned()])), [Ok(())]);
    drop(leader);

    let mut leader = Leader::open(&storage, options(1)).unwrap();
    leader.faults.inject(|_, path| if path == "state/1-1-0-0" { Fault::Fail } else { Fault::None });
    leader.sweep();
    leader.commit(3..=5);
    let stats = leader.cleaner.stats();
    assert_eq!(
        (stats.failed_files, stats.last_failure.unwrap().path.as_str()),
        (1, "state/1-1-0-0")
    );
    leader.faults.heal();
    leader.sweep();
    assert_tidy(&storage);
}

#[test]
fn f12_a_sweep_takes_what_crashes_left_and_spares_a_slow_checkpoint() {
    let storage = memory("job");
    Leader::start(&storage, options(1)).commit([1]);
    for _ in 0..3 {
        Leader::open(&storage, options(1)).unwrap().take(2);
    }
    let half_written = ["state/2-2-0-9", "metadata/3-2", "manifests/4-1", "epochs/3"];
    for path in half_written {
        run(storage.put(&format!("{path}~0123456789abcdef"), "half".into())).unwrap();
    }
    let mut leader = Leader::open(&storage, options(1)).unwrap();
    let slow = leader.take(9);
    for number in 2..9 {
        leader.sweep();
        leader.commit([number]);
    }
    leader.add(slow).unwrap();
    assert_eq!(leader.states(), ["p9 s9"]);
    assert_tidy(&storage);
}

#[test]
fn f12_the_sweep_of_a_replaced_leader_spares_its_successors_files() {
    let storage = memory("job");
    let mut replaced = Leader::start(&storage, options(1));
    replaced.commit([1]);
    run(replaced.store.shut_down(JobStatus::Suspended, &replaced.cleaner)).unwrap();
    let mut successor = Leader::start(&storage, options(2));
    successor.commit([2]);
    replaced.sweep();
    assert_eq!(Leader::start(&storage, options(2)).states(), ["p1 s1", "p2 s2"]);
}

#[test]
fn a_long_run_leaves_the_retained_files_one_manifest_and_the_markers() {
    let storage = memory("job");
    Leader::start(&storage, options(2)).commit(1..=100);
    Leader::start(&storage, options(2)).commit(101..=200);
    let expected = "epochs/1 epochs/2 manifests/2-100 metadata/2-199 metadata/2-200 \
                    state/2-199-0-196 state/2-199-0-197 state/2-200-0-198 state/2-200-0-199";
    assert_eq!(paths(&storage).join(" "), expected);
}

#[test]
fn orphans_are_sorted_by_what_a_running_job_could_still_need() {
    let storage = memory("job");
    let crashed = Leader::start(&storage, options(1)).upload(5, "crashed");
    let mut leader = Leader::open(&storage, options(1)).unwrap();
    let (unreported, reported) = (leader.upload(1, "unreported"), leader.upload(2, "reported"));
    let slow = checkpoint(9, &[&reported], &[&leader.upload(9, "slow")]);
    leader.store.acknowledge(id(9), &slow.parts[0], &leader.cleaner).unwrap();
    leader.commit(3..=5);
    run(storage.put("state/notes.txt", "mine".into())).unwrap();

    let catalog = run(Catalog::read(storage.clone())).unwrap().unwrap();
    let orphans = run(catalog.delete_orphans()).unwrap();
    assert_eq!(names(&orphans.files), ["manifests/1-0", crashed.path(), unreported.path()]);
    assert_eq!(names(&orphans.undecided), [reported.path(), slow.parts[0].private[0].path()]);
    assert_eq!(names(&orphans.foreign), ["state/notes.txt"]);
    assert_eq!(run(catalog.orphans()).unwrap().files, []);
    leader.add(slow).unwrap();
    leader.sweep();
    assert_eq!(leader.states(), ["slow reported"]);
    assert_eq!(run(storage.get("state/notes.txt")).unwrap(), "mine");
}

#[test]
fn a_manifest_that_the_next_epoch_may_not_have_seen_makes_no_orphans() {
    let (storage, gate) = (memory("job"), Gate::default());
    Leader::start(&storage, options(1)).commit([1]);
    let mut replaced = Leader::start(&storage, options(1));
    let faults = FaultyStorage::new(storage.clone());
    faults.inject_once(Operation::Create, "manifests", gate.hold());
    let mut adopting = Box::pin(DurableStore::open(Arc::new(faults), options(1)));
    assert!(advance(&mut adopting).is_none());
    assert!(replaced.add(replaced.take(2)).is_err());

    let catalog = run(Catalog::read(storage.clone())).unwrap().unwrap();
    assert_eq!(catalog.entries()[0].id, id(2), "the late manifest is the newest");
    assert_eq!(run(catalog.delete_orphans()).unwrap().files, []);
    gate.open();
    assert_eq!(restore(&storage, &run(adopting).unwrap().latest().unwrap()).unwrap(), "p1 s1");
}
