//! What the first release stored must open in every later one. See `tests/version-1/README.md`.

use std::sync::Arc;

use holdpoint_checkpoint_store::{CheckpointStore, ClaimMode, Snapshot, StoreError};
use holdpoint_core::HistoryId;
use holdpoint_storage::{FileStorage, Storage};

use crate::leader::{Leader, id, memory, options, paths, run};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");

fn unpack(name: &str) -> Arc<dyn Storage> {
    let (from, to) = (FileStorage::new(format!("{FIXTURES}/{name}")).unwrap(), memory(name));
    futures::executor::block_on(async {
        for file in from.list("").await.unwrap() {
            to.put(file.path(), from.get(file.path()).await.unwrap()).await.unwrap();
        }
    });
    to
}

#[test]
fn a_job_of_version_1_that_claimed_a_savepoint_and_stepped_back_goes_on() {
    let (job, claimed) = (unpack("job"), unpack("claimed"));
    let opened = claimed.clone();
    let mut leader = Leader::start(&job, options(2).opener(move |_| Ok(opened.clone())));
    let progress = leader.store.progress();
    assert_eq!((progress.history, progress.next_id), (HistoryId::new(3), id(8)));
    assert_eq!((progress.published, progress.finished), (Some(id(7)), true));
    assert_eq!((progress.started_from, progress.stepped_back_to), (Some(id(4)), Some(id(5))));
    assert_eq!(leader.store.snapshot_location(), Some(claimed.location()));
    assert_eq!(leader.states(), ["p5 s5 s4", "p7 s7 s4"]);

    // Only a savepoint that is known to be claimed and held goes once it is outgrown.
    assert!(paths(&claimed).contains(&"savepoint".to_owned()));
    leader.commit(8..=9);
    leader.sweep();
    assert_eq!(paths(&claimed), [""; 0]);
}

#[test]
fn a_claim_of_version_1_keeps_other_jobs_out() {
    let rival = Leader::start(&memory("rival"), options(1));
    let restored = run(Snapshot::read(unpack("claimed")))
        .and_then(|snapshot| run(rival.store.restore(&snapshot, ClaimMode::Claim)));
    let Err(error @ StoreError::Unusable { .. }) = restored else { panic!("{restored:?}") };
    assert!(error.to_string().contains(&memory("job").location()), "{error}");
}

#[test]
fn totals_keep_their_stored_form() {
    let stored =
        b"\xa5\x64read\x19\x03\xe9\x68rejected\x0a\x64late\x18\x64\x67written\x00\x65since\x03";
    let totals: holdpoint_core::Totals = ciborium::from_reader(&stored[..]).unwrap();
    assert_eq!((totals.read, totals.rejected, totals.late), (1001, 10, 100));
    assert_eq!((totals.written, totals.since), (0, Some(id(3))));
}

#[test]
fn opaque_files_and_an_unchecked_part_keep_their_stored_form() {
    let stored = b"\xaa\x62id\x01\x64kind\x6acheckpoint\x6ctriggered_at\x00\x6facknowledged_at\x00\
        \x63job\x60\x68settings\xa0\x67workers\x01\x68finished\xf4\x6copaque_files\xf5\x65parts\x81\
        \xa9\x64step\x60\x64kind\x60\x66worker\x00\x68sections\xa0\x67private\x80\x66shared\x80\
        \x67entries\x00\x69new_bytes\x00\x6cis_unchecked\xf5";
    let read: holdpoint_core::Checkpoint = ciborium::from_reader(&stored[..]).unwrap();
    assert!(read.opaque_files && read.parts[0].is_unchecked);
}
