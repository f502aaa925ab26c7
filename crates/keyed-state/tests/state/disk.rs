//! The disk back end on real files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::executor::block_on;
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Backend, DiskOptions, KeyedState, StateError, TimeDomain, key_hash};

use crate::expiry::{advance, for_a_second};
use crate::rig::{Rig, contents, finish, set};

fn on_disk(folder: &Path) -> KeyedState<u64> {
    KeyedState::new("totals", 0, 1, &Backend::Disk(DiskOptions::new(folder).cache_bytes(128 << 10)))
        .unwrap()
}

fn text(seed: u64) -> String {
    seed.to_string().repeat(100)
}

#[test]
fn state_beyond_the_cache_moves_between_back_ends_and_leaves_no_file() {
    let (rig, folder) = (Rig::new(), tempfile::tempdir().unwrap());
    let mut state = on_disk(folder.path());
    let all = state.declare_value("all").unwrap();
    let mut expected: BTreeMap<_, _> = (0..800).map(|key| (key, text(key))).collect();
    expected.iter().for_each(|(&key, value)| set(&mut state, all, key, value.clone()));
    assert!((0..800).filter(|key| state.is_resident(key_hash(key), key)).count() < 300);
    rig.checkpoint(&mut state);
    for key in 0..150 {
        set(&mut state, all, key, text(key + 1));
        expected.insert(key, text(key + 1));
        assert_eq!(
            all.remove(&mut state, key_hash(&(key + 150)), &(key + 150)).unwrap(),
            expected.remove(&(key + 150))
        );
    }
    let upload = rig.begin(&mut state);
    (0..400).for_each(|key| set(&mut state, all, key * 2, String::new()));
    let part = finish(&mut state, upload).unwrap();

    let (mut in_memory, all) = rig.restore::<u64, String>(&part, "all").unwrap();
    assert!(contents(&mut in_memory, all) == expected);
    in_memory.rewrite_all();
    let part = rig.checkpoint(&mut in_memory);
    let mut state = on_disk(folder.path());
    let all = state.declare_value("all").unwrap();
    block_on(state.restore(&rig.storage, [&part])).unwrap();
    assert!(contents(&mut state, all) == expected);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_load_runs_on_another_thread_and_a_stale_one_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let mut state = on_disk(folder.path());
    let all = state.declare_value("all").unwrap();
    (0..1000).for_each(|key| set(&mut state, all, key, text(key)));
    let keys = (0..1000).map(|key| (key_hash(&key), key));
    let evicted: Vec<_> =
        keys.filter(|(hash, key)| !state.is_resident(*hash, key)).take(2).collect();
    let load = state.load(evicted.clone()).unwrap();
    let loaded = std::thread::spawn(|| load.run()).join().unwrap();
    let (removed, kept) = (evicted[0], evicted[1]);
    all.remove(&mut state, removed.0, &removed.1).unwrap();
    state.install(loaded).unwrap();
    assert!(state.is_resident(kept.0, &kept.1));
    assert_eq!(all.get(&mut state, removed.0, &removed.1).unwrap(), None);
}

#[test]
fn timers_beyond_the_cache_fire_in_order_and_evicted_keys_expire() {
    let folder = tempfile::tempdir().unwrap();
    let mut state = on_disk(folder.path());
    let all = state.declare_value(for_a_second()).unwrap();
    for key in 0..500 {
        set(&mut state, all, key, text(key));
        let at = Timestamp::from_millis((key * 7 % 500) as i64 - 250);
        state.set_timer(TimeDomain::Event, key_hash(&key), &key, at).unwrap();
    }
    let fired = std::iter::from_fn(|| state.pop_timer(TimeDomain::Event, Timestamp::MAX).unwrap());
    assert!(fired.map(|timer| timer.at.as_millis()).eq(-250..250));
    advance(&mut state, 1000);
    assert_eq!(state.entries(), 0);
}

#[test]
fn a_write_to_a_cached_collection_does_not_encode_all_of_it() {
    static ENCODED: AtomicUsize = AtomicUsize::new(0);
    #[derive(Default, serde::Deserialize)]
    struct Counted;
    impl serde::Serialize for Counted {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            ENCODED.fetch_add(1, Relaxed);
            serializer.serialize_unit()
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let (mut state, hash) = (on_disk(folder.path()), key_hash(&1));
    let map = state.declare_map::<u64, Counted>("map").unwrap();
    let list = state.declare_list("list").unwrap();
    for write in 0..3000 {
        map.get_or_default(&mut state, hash, &1, write % 300).unwrap();
        list.push(&mut state, hash, &1, (write, Counted)).unwrap();
    }
    assert!((1..20_000).contains(&ENCODED.load(Relaxed)), "{ENCODED:?} items were encoded");

    // Nor does one to a map of one large item.
    let (mut state, before) = (on_disk(folder.path()), ENCODED.load(Relaxed));
    let windows = state.declare_map::<u64, (Counted, Vec<u64>)>("windows").unwrap();
    for write in 0..3000 {
        windows.get_or_default(&mut state, hash, &1, 0).unwrap().1.push(write);
    }
    assert!((1..1000).contains(&(ENCODED.load(Relaxed) - before)), "{ENCODED:?} after {before}");
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let backend = Backend::Disk(DiskOptions::new(file.path()));
    let error = KeyedState::<u64>::new("totals", 0, 1, &backend).unwrap_err().to_string();
    assert!(
        error.starts_with(&format!("cannot keep state in {}: ", file.path().display())),
        "{error}"
    );
}

/// The test runs itself again under a limit on the size of files.
#[cfg(unix)]
#[test]
fn a_full_disk_is_a_clear_error_and_the_last_checkpoint_restores() {
    const LIMITED: &str = "HOLDPOINT_TEST_FILE_SIZE_LIMITED";
    if std::env::var_os(LIMITED).is_none() {
        let output = std::process::Command::new("sh")
            .args(["-c", r#"trap '' XFSZ; ulimit -f 8192; exec "$0" a_full_disk_is_a_clear_error"#])
            .arg(std::env::current_exe().unwrap())
            .env(LIMITED, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("1 passed"), "{report}");
        return;
    }
    let (rig, folder) = (Rig::new(), tempfile::tempdir().unwrap());
    let mut state = on_disk(folder.path());
    let all = state.declare_value("all").unwrap();
    (0..500).for_each(|key| set(&mut state, all, key, text(key)));
    let (part, expected) = (rig.checkpoint(&mut state), contents(&mut state, all));
    let mut write = |key: u64| all.set(&mut state, key_hash(&key), &key, "x".repeat(20_000));
    let error = (0..10_000).find_map(|key| write(key).err()).unwrap();
    assert!(
        matches!(&error, StateError::Disk { folder: named, .. } if named == folder.path()),
        "{error}"
    );
    drop(state);
    let (mut restored, all) = rig.restore(&part, "all").unwrap();
    assert!(contents(&mut restored, all) == expected);
}
