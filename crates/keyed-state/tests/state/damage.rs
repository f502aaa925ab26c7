use std::collections::BTreeMap;

use futures::executor::block_on;
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_keyed_state::{SavedEntries, StateError};
use holdpoint_storage::{Format, StorageError};

use crate::rig::{Rig, contents, noise, set, values};

/// A checkpoint with a file inherited from an older one, and a file of its own.
fn two_files(rig: &Rig) -> StatePart {
    let (mut state, all) = values("all");
    (0..7_000).for_each(|key| set(&mut state, all, key, noise(key)));
    rig.checkpoint(&mut state);
    set(&mut state, all, 1, 1);
    let part = rig.checkpoint(&mut state);
    assert_eq!(part.shared.len(), 2);
    part
}

pub(crate) fn read_all(rig: &Rig, part: &StatePart) -> Result<(), StateError> {
    let mut entries = SavedEntries::new(rig.storage.clone(), part);
    while block_on(entries.next())?.is_some() {}
    Ok(())
}

#[test]
fn f4_a_flipped_byte_in_any_file_is_an_error_that_names_it() {
    let rig = Rig::new();
    let part = two_files(&rig);
    for file in &part.shared {
        let bytes = block_on(rig.storage.get(file.path())).unwrap();
        let ends = (0..24).chain(bytes.len() - 60..bytes.len());
        for at in ends.step_by(3).chain([bytes.len() / 2]) {
            let mut flipped = bytes.to_vec();
            flipped[at] ^= 0x10;
            block_on(rig.storage.put(file.path(), flipped.into())).unwrap();
            let error = rig.restore::<u64, u64>(&part, "all").unwrap_err();
            assert!(error.to_string().contains(&format!("{} is damaged", file.path())), "{error}");
            assert!(!error.is_retriable());
        }
        assert!(read_all(&rig, &part).unwrap_err().to_string().contains(file.path()));
        block_on(rig.storage.put(file.path(), bytes)).unwrap();
    }
    assert_eq!(rig.restore::<u64, u64>(&part, "all").unwrap().0.entries(), 7_000);
}

#[test]
fn a_missing_or_short_file_is_an_error_that_names_it() {
    let rig = Rig::new();
    let part = two_files(&rig);
    let path = part.shared[0].path();
    let bytes = block_on(rig.storage.get(path)).unwrap();
    block_on(rig.storage.put(path, bytes.slice(..1000))).unwrap();
    assert!(rig.restore::<u64, u64>(&part, "all").unwrap_err().to_string().contains(path));
    block_on(rig.storage.delete(&[path.to_owned()]));
    let error = rig.restore::<u64, u64>(&part, "all").unwrap_err().to_string();
    assert!(error.ends_with(&format!("{path} does not exist")), "{error}");
}

#[test]
fn a_running_job_replaces_a_file_that_it_finds_lost() {
    let (rig, (mut state, all)) = (Rig::new(), values("all"));
    (0..1000_u64).for_each(|key| set(&mut state, all, key, key));
    let lost = rig.checkpoint(&mut state).shared[0].path().to_owned();
    block_on(rig.storage.delete(std::slice::from_ref(&lost)));
    set(&mut state, all, 1, 2);
    let upload = rig.begin(&mut state);
    let error = crate::rig::finish(&mut state, upload).unwrap_err();
    assert!(error.is_retriable() && error.to_string().contains(&lost), "{error}");
    let (mut restored, same) = rig.restore(&rig.checkpoint(&mut state), "all").unwrap();
    assert_eq!(contents(&mut restored, same), contents(&mut state, all));
}

pub(crate) fn section(part: &mut StatePart) -> &mut Vec<u8> {
    match part.sections.get_mut("keyed") {
        Some(Section::Inline(bytes)) => bytes,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_newer_format_is_refused() {
    let rig = Rig::new();
    let mut part = two_files(&rig);
    let is_newer = |part: &StatePart| {
        let error = rig.restore::<u64, u64>(part, "all").unwrap_err();
        matches!(error, StateError::Storage(StorageError::NewerVersion { found: 3, .. }))
    };
    let newer = Format::new(*b"KEYS", 3).encode(&[0; 4096]);
    part.shared[1] = FileHandle::new("newer", newer.len() as u64);
    block_on(rig.storage.put("newer", newer)).unwrap();
    assert!(is_newer(&part));
    section(&mut part).clear();
    ciborium::into_writer(&BTreeMap::from([("version", 3)]), section(&mut part)).unwrap();
    assert!(is_newer(&part));
}
