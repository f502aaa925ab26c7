use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_storage::testing::{FaultyStorage, SimFileSystem, conformance};
use holdpoint_storage::{FileStorage, MemoryStorage, Mounted, Storage, StorageError, open};

#[test]
fn memory_conforms() {
    conformance::run_all(&MemoryStorage::default());
}

#[test]
fn a_folder_conforms() {
    let folder = tempfile::tempdir().unwrap();
    conformance::run_all(&FileStorage::new(folder.path().join("not/yet/there")).unwrap());
}

#[test]
fn a_simulated_folder_conforms() {
    conformance::run_all(&FileStorage::on(Arc::new(SimFileSystem::default()), "/job/checkpoints"));
}

#[test]
fn the_wrappers_conform() {
    let memory = || Arc::new(MemoryStorage::default());
    conformance::run_all(&FaultyStorage::new(Arc::new(Mounted::new(memory(), memory()))));
}

#[test]
fn a_mounted_snapshot_is_read_and_emptied_but_never_written_or_listed() {
    let folder = tempfile::tempdir().unwrap();
    let [own, outside] = ["job", "saved"].map(|name| format!("{}/{name}", folder.path().display()));
    let mounted = Mounted::new(open(&own).unwrap(), open(&outside).unwrap());
    block_on(async {
        for path in ["data/1", "data/2"] {
            open(&outside).unwrap().put(path, "saved".into()).await.unwrap();
        }
        assert_eq!(mounted.get("snapshot/data/1").await.unwrap(), "saved");
        assert_eq!(mounted.describe("snapshot/data/1"), format!("{outside}/data/1"));
        assert!(mounted.put("snapshot/data/1", "new".into()).await.is_err());
        assert!(mounted.get("snapshot/../job/x").await.is_err_and(|error| !error.is_not_found()));
        assert_eq!(mounted.list("").await.unwrap(), []);
        for (path, folder_stays) in [("snapshot/data/1", true), ("snapshot/data/2", false)] {
            assert_eq!(mounted.delete(&[path.to_owned()]).await, [Ok(())]);
            assert_eq!(std::fs::exists(&outside).unwrap(), folder_stays);
        }
    });
}

#[test]
fn locations_open_in_a_form_that_opens_again() {
    let here = std::env::current_dir().unwrap().display().to_string();
    for (given, location) in [
        ("/a/b/", "/a/b".to_owned()),
        ("./out", format!("{here}/out")),
        ("file:///a%20b/c", "/a b/c".to_owned()),
        ("file://localhost/a", "/a".to_owned()),
    ] {
        assert_eq!(open(given).unwrap().location(), location);
        assert_eq!(open(&location).unwrap().location(), location);
    }
    for bad in ["", "ftp://host/x", "file://host/x", "file:///100%", "memory://x"] {
        assert!(matches!(open(bad), Err(StorageError::Refused { .. })), "{bad:?}");
    }
}

#[test]
fn a_file_in_place_of_the_folder_is_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let storage = FileStorage::new(file.path()).unwrap();
    let error = block_on(storage.put("epochs/1", "x".into())).unwrap_err();
    assert!(!error.is_retriable() && error.file().ends_with("epochs/1"), "{error}");
}

#[test]
fn a_folder_that_was_seen_and_has_gone_is_not_made_again() {
    let folder = tempfile::tempdir().unwrap();
    let [root, away] = ["job", "away"].map(|name| folder.path().join(name));
    let [writer, reader, lister] = [(); 3].map(|()| FileStorage::new(&root).unwrap());
    block_on(writer.put("state/a", "a".into())).unwrap();
    block_on(reader.get("state/a")).unwrap();
    block_on(lister.list("state")).unwrap();
    std::fs::rename(&root, &away).unwrap();
    for storage in [&writer, &reader, &lister] {
        for path in ["state/b", "new/b", "b"] {
            let error = block_on(storage.create(path, "b".into())).unwrap_err();
            assert!(error.is_retriable() && error.to_string().ends_with("put it back"), "{error}");
        }
    }
    assert!(!root.exists());

    std::fs::rename(&away, &root).unwrap();
    std::fs::remove_dir_all(root.join("state")).unwrap();
    block_on(writer.put("state/b", "b".into())).unwrap();
    assert_eq!(block_on(writer.delete(&["state/b".to_owned()])), [Ok(())]);
    block_on(writer.remove_if_empty()).unwrap();
    block_on(writer.put("state/c", "it removed the folder itself".into())).unwrap();
}
