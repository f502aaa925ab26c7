use std::io::ErrorKind;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_storage::testing::SimFileSystem;
use holdpoint_storage::{Created, FileStorage, Storage, StorageError, unfinished_target};

fn folder_on(disk: &SimFileSystem) -> FileStorage {
    FileStorage::on(Arc::new(disk.clone()), "/deep/job")
}

async fn write(storage: &FileStorage, way: &str) -> Result<(), StorageError> {
    match way {
        "put" => storage.put("state/file", "content".into()).await,
        "create" => storage.create("state/file", "content".into()).await.map(drop),
        _ => {
            let mut upload = storage.upload("state/file").await?;
            upload.write("con".into()).await?;
            upload.write("tent".into()).await?;
            upload.finish().await
        }
    }
}

#[test]
fn f3_a_write_is_whole_or_absent_after_a_power_cut_and_there_if_it_returned() {
    for way in ["put", "create", "upload"] {
        let whole_run = SimFileSystem::default();
        block_on(write(&folder_on(&whole_run), way)).unwrap();
        for (cut_at, seed) in
            (0..=whole_run.operations()).flat_map(|n| (0..30).map(move |s| (n, s)))
        {
            let disk = SimFileSystem::default();
            disk.fail_from(cut_at, ErrorKind::Other);
            let written = block_on(write(&folder_on(&disk), way));
            disk.cut_power_randomly(seed);
            let case = format!("{way}, cut at {cut_at}, seed {seed}");
            match block_on(folder_on(&disk).get("state/file")) {
                Ok(content) => assert_eq!(content, "content", "{case}"),
                Err(error) => assert!(error.is_not_found() && written.is_err(), "{case}"),
            }
            for file in block_on(folder_on(&disk).list("")).unwrap() {
                assert_eq!(unfinished_target(file.path()).unwrap_or(file.path()), "state/file");
            }
        }
    }
}

#[test]
fn f1_a_failed_create_says_whether_it_may_have_happened_and_its_retry_is_durable() {
    let mut landed = 0;
    for failing in 0..20 {
        let disk = SimFileSystem::default();
        let storage = folder_on(&disk);
        disk.fail_at(failing, ErrorKind::StorageFull);
        let first = block_on(storage.create("manifests/1-0", "ours".into()));
        disk.heal();
        let second = block_on(storage.create("manifests/1-0", "ours".into())).unwrap();
        if let (Err(error), Created::AlreadyThere) = (first, second) {
            assert!(matches!(error, StorageError::OutcomeUnknown { .. }), "{error}");
            landed += 1;
        }
        disk.cut_power();
        assert_eq!(block_on(storage.get("manifests/1-0")).unwrap(), "ours", "at {failing}");
    }
    assert!(landed > 0, "no failure fell between the link and the sync");
}

#[test]
fn an_upload_with_a_failed_write_cannot_finish() {
    let disk = SimFileSystem::default();
    let mut upload = block_on(folder_on(&disk).upload("file")).unwrap();
    disk.fail_at(disk.operations(), ErrorKind::StorageFull);
    assert!(block_on(upload.write("lost".into())).unwrap_err().is_retriable());
    assert!(block_on(upload.finish()).is_err());
    assert!(disk.files().is_empty());
}

#[test]
fn a_create_that_is_paused_before_its_link_loses_to_a_later_one() {
    let disk = SimFileSystem::default();
    let storage = folder_on(&disk);
    block_on(storage.put("other", "".into())).unwrap();
    let pause = disk.pause_at(disk.operations() + 3);
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| block_on(storage.create("slot", "slow".into())));
        pause.wait_until_reached();
        assert_eq!(block_on(storage.create("slot", "quick".into())), Ok(Created::New));
        drop(pause);
        assert_eq!(slow.join().unwrap(), Ok(Created::AlreadyThere));
    });
    assert_eq!(block_on(storage.get("slot")).unwrap(), "quick");
}

#[test]
fn on_a_full_disk_a_file_can_be_created_only_with_the_bytes_of_one_beside_it() {
    let disk = SimFileSystem::default();
    let storage = folder_on(&disk);
    let create = |path, bytes: &'static str| block_on(storage.create(path, bytes.into()));
    assert_eq!(create("epochs/1", "one"), Ok(Created::New));
    disk.set_capacity(0);
    assert_eq!(create("epochs/1", "one"), Ok(Created::AlreadyThere));
    let error = create("epochs/2", "two").unwrap_err();
    assert!(matches!(error, StorageError::Unavailable { is_full: true, .. }), "{error:?}");
    assert_eq!(create("epochs/2", "one"), Ok(Created::New));
    assert_eq!(block_on(storage.list("")).unwrap().len(), 2);
    disk.cut_power();
    assert_eq!(block_on(storage.get("epochs/2")).unwrap(), "one");
}
