use std::sync::Arc;

use holdpoint_checkpoint_store::{
    CheckpointStore, DeactivatedStore, DurableStore, EmbeddedStore, Retention, Snapshot,
    StandaloneStore, StoreError, cleaner_for, conformance,
};
use holdpoint_core::JobStatus;
use holdpoint_storage::Format;

use crate::leader::{checkpoint, id, memory, options, paths, restore, run};

#[test]
fn the_standalone_store_conforms() {
    conformance::run_all(|setup| Box::new(StandaloneStore::new(setup.options())));
}

#[test]
fn the_embedded_store_conforms() {
    conformance::run_all(|setup| {
        let first = EmbeddedStore::new(options(9)).externalize_to(setup.storage.clone());
        Box::new(first.hand_over(setup.options()).unwrap())
    });
}

#[test]
fn the_durable_store_conforms() {
    conformance::run_all(|setup| {
        Box::new(run(DurableStore::open(setup.storage.clone(), setup.options())).unwrap())
    });
}

#[test]
fn the_deactivated_store_refuses() {
    let store: Arc<dyn CheckpointStore> = Arc::new(DeactivatedStore);
    let (cleaner, _task) = cleaner_for(memory("job")).build();
    let added = run(store.add(checkpoint(1, &[], &[]), &cleaner));
    assert_eq!(added, Err(StoreError::Deactivated));
    assert_eq!(store.registry().err(), Some(StoreError::Deactivated));
    assert_eq!((store.latest_id(), store.retained_count(), store.max_retained()), (None, 0, 0));
    assert_eq!(run(store.shut_down(JobStatus::Finished, &cleaner)), Ok(()));
}

#[test]
fn an_embedded_leader_that_vanishes_is_fenced_and_its_pending_files_go() {
    let storage = memory("job");
    let (cleaner, task) = cleaner_for(storage.clone()).build();
    let [a, b, c] = ["a", "b", "c"].map(|n| run(Format::SECTION.write(&*storage, n, b"")).unwrap());
    let add = |store: &EmbeddedStore, one| run(store.add(one, &cleaner));
    let first = EmbeddedStore::new(options(1));
    add(&first, checkpoint(1, &[&a], &[])).unwrap();
    first.acknowledge(id(2), &checkpoint(2, &[&a, &b], &[&c]).parts[0], &cleaner).unwrap();

    let second = first.hand_over(options(1)).unwrap();
    assert!(matches!(add(&first, checkpoint(2, &[], &[])), Err(StoreError::Fenced { .. })));
    assert!(first.hand_over(options(1)).is_err());
    assert!(run(first.shut_down(JobStatus::Finished, &cleaner)).is_err());
    add(&second, checkpoint(2, &[&a], &[])).unwrap();
    drop(cleaner);
    run(task);
    assert_eq!(paths(&storage), ["a"]);
}

#[test]
fn a_checkpoint_that_a_standalone_store_kept_can_be_read() {
    let storage = memory("job");
    let (cleaner, _task) = cleaner_for(storage.clone()).build();
    let file = run(Format::SECTION.write(&*storage, "a", b"kept")).unwrap();
    let store = StandaloneStore::new(options(1).nonce(5).retention(Retention::OnFailure));
    let store = store.externalize_to(storage.clone());
    run(store.add(checkpoint(1, &[&file], &[]), &cleaner)).unwrap();
    run(store.shut_down(JobStatus::Failed, &cleaner)).unwrap();
    let kept = run(Snapshot::read_metadata(storage, "metadata/5-1")).unwrap();
    assert_eq!(restore(kept.storage(), kept.checkpoint()).unwrap(), "kept");
}
