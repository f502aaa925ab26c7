//! A disk that is so full that not even an epoch's marker fits.

use std::sync::Arc;

use holdpoint_checkpoint_store::{Catalog, StoreError};
use holdpoint_storage::testing::SimFileSystem;
use holdpoint_storage::{FileStorage, Storage};

use crate::leader::*;

/// A leader that has committed checkpoint 2 without cleaning up after 1, and has filled all but
/// `spare` bytes of the disk with a file for checkpoint 3.
fn full(spare: usize) -> (SimFileSystem, Arc<dyn Storage>, Leader) {
    let disk = SimFileSystem::default();
    let storage = on(&disk);
    let mut leader = Leader::start(&storage, options(1));
    leader.commit([1]);
    run(leader.adding(leader.take(2))).unwrap();
    leader.upload(3, &"x".repeat(10_000));
    disk.set_capacity(disk.files().values().map(Vec::len).sum::<usize>() + spare);
    (disk, storage, leader)
}

fn on(disk: &SimFileSystem) -> Arc<dyn Storage> {
    Arc::new(FileStorage::on(Arc::new(disk.clone()), "/job"))
}

#[test]
fn certain_orphans_are_deleted_without_a_write_and_without_fencing() {
    let (disk, storage, mut leader) = full(0);
    let before = paths(&storage).len();
    let catalog = run(Catalog::read(storage.clone())).unwrap().unwrap();
    let found = run(catalog.delete_orphans()).unwrap();
    assert!(!found.files.is_empty() && !found.undecided.is_empty());
    assert_eq!(paths(&storage).len(), before - found.files.len());
    disk.set_capacity(usize::MAX);
    leader.commit([3]);
}

#[test]
fn a_start_frees_what_an_unfinished_checkpoint_left_and_fences_its_leader_first() {
    // With more room the marker fits, and only the manifest does not.
    for spare in [0, 100] {
        let (_, storage, mut old) = full(spare);
        let mut new = Leader::start(&storage, options(1));
        assert_eq!(new.states(), ["p2 s2"]);
        new.commit([3]);
        assert_tidy(&storage);
        assert!(matches!(old.add(checkpoint(3, &[], &[])), Err(StoreError::Fenced { .. })));
    }
}

#[test]
fn a_disk_that_is_full_of_what_is_needed_fails_the_start_and_fences_nobody() {
    let disk = SimFileSystem::default();
    let mut leader = Leader::start(&on(&disk), options(1));
    leader.commit([1]);
    disk.set_capacity(0);
    assert!(matches!(Leader::open(&on(&disk), options(1)), Err(StoreError::Storage(_))));
    disk.set_capacity(usize::MAX);
    leader.commit([2]);
}

#[test]
fn a_power_cut_at_any_point_of_making_room_loses_nothing() {
    let (disk, storage, _old) = full(0);
    let first = disk.operations();
    Leader::open(&storage, options(1)).unwrap();
    for cut_at in first..disk.operations() {
        let (disk, storage, _old) = full(0);
        disk.fail_from(cut_at, std::io::ErrorKind::PermissionDenied);
        drop(Leader::open(&storage, options(1)));
        disk.cut_power_randomly(cut_at);
        assert_eq!(Leader::start(&on(&disk), options(1)).states(), ["p2 s2"], "cut at {cut_at}");
    }
}
