//! The contract of [`Storage`], as checks that every back end passes. Run it on your own.
//!
//! ```
//! # use holdpoint_storage::{MemoryStorage, testing::conformance};
//! conformance::run_all(&MemoryStorage::default());
//! ```

use std::sync::Barrier;
use std::thread;

use bytes::Bytes;
use futures::executor::block_on;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{Created, Storage, StorageError, unfinished_target};

type Checked = Result<(), StorageError>;

/// Runs every check on `storage`, which must be empty. It blocks, and starts threads.
///
/// # Panics
/// If the back end breaks the contract.
pub fn run_all(storage: &dyn Storage) {
    let checks = async {
        assert_eq!(storage.list("").await?, [], "the storage starts empty");
        a_file_reads_back(storage).await?;
        a_missing_file_is_not_found(storage).await?;
        ranges_are_exact(storage).await?;
        the_first_create_wins(storage).await?;
        listings_keep_to_their_folder(storage).await?;
        a_long_listing_and_a_long_delete_miss_nothing(storage).await?;
        bad_paths_are_refused(storage).await?;
        an_upload_appears_whole_or_not_at_all(storage).await
    };
    block_on(checks).expect("storage fails");
    one_of_many_racing_creates_wins(storage);
    a_reader_never_sees_part_of_a_write(storage);
}

async fn paths(storage: &dyn Storage, folder: &str) -> Result<Vec<String>, StorageError> {
    Ok(storage.list(folder).await?.iter().map(|file| file.path().to_owned()).collect())
}

async fn a_file_reads_back(storage: &dyn Storage) -> Checked {
    for path in ["plain", "deep/er/file", "odd/a b+c%20d&é#?<>"] {
        for content in ["first", "", "third"] {
            storage.put(path, content.into()).await?;
            assert_eq!(storage.get(path).await?, content);
            assert_eq!(storage.size(path).await?, content.len() as u64);
        }
        assert_eq!(paths(storage, "").await?, [path]);
        assert_eq!(storage.delete(&[path.to_owned()]).await, [Ok(())]);
    }
    Ok(())
}

async fn a_missing_file_is_not_found(storage: &dyn Storage) -> Checked {
    let not_found = StorageError::NotFound { file: storage.describe("no/file") };
    assert_eq!(storage.get("no/file").await, Err(not_found.clone()));
    assert_eq!(storage.get_range("no/file", 0..1).await, Err(not_found.clone()));
    assert_eq!(storage.size("no/file").await, Err(not_found));
    assert_eq!(storage.list("no").await?, []);
    assert_eq!(storage.delete(&["no/file".to_owned()]).await, [Ok(())]);
    assert_eq!(storage.delete(&[]).await, []);
    Ok(())
}

async fn ranges_are_exact(storage: &dyn Storage) -> Checked {
    storage.put("digits", "0123456789".into()).await?;
    for (range, expected) in [(0..10, "0123456789"), (3..5, "34"), (9..10, "9"), (4..4, "")] {
        assert_eq!(storage.get_range("digits", range).await?, expected);
    }
    for range in [5..11, 10..11, 50..60, 0..1 << 60] {
        let read = storage.get_range("digits", range.clone()).await;
        assert!(matches!(read, Err(StorageError::Damaged { .. })), "{range:?} gives {read:?}");
    }
    Ok(())
}

async fn the_first_create_wins(storage: &dyn Storage) -> Checked {
    assert_eq!(storage.create("epochs/1", "ours".into()).await?, Created::New);
    for content in ["theirs", "ours"] {
        assert_eq!(storage.create("epochs/1", content.into()).await?, Created::AlreadyThere);
        assert_eq!(storage.get("epochs/1").await?, "ours");
    }
    assert_eq!(paths(storage, "epochs").await?, ["epochs/1"]);
    assert_eq!(storage.delete(&["epochs/1".to_owned()]).await, [Ok(())]);
    assert_eq!(storage.create("epochs/1", "again".into()).await?, Created::New);
    Ok(())
}

async fn listings_keep_to_their_folder(storage: &dyn Storage) -> Checked {
    for path in ["tree/b", "tree/a/deep", "tree/a-b", "tree-house/c", "trees"] {
        storage.put(path, path.into()).await?;
    }
    assert_eq!(paths(storage, "tree").await?, ["tree/a-b", "tree/a/deep", "tree/b"]);
    for file in storage.list("tree").await? {
        assert_eq!(file.size_bytes(), file.path().len() as u64);
    }
    assert!(storage.size("tree").await.is_err_and(|error| error.is_not_found()));
    assert!(storage.get("tree").await.is_err_and(|error| error.is_not_found()));
    storage.remove_if_empty().await?;
    assert_eq!(paths(storage, "tree/a").await?, ["tree/a/deep"]);
    Ok(())
}

/// More files than S3 lists on one page, or deletes in one request.
async fn a_long_listing_and_a_long_delete_miss_nothing(storage: &dyn Storage) -> Checked {
    let all: Vec<_> = (0..1010).map(|number| format!("many/{number:04}")).collect();
    let puts = stream::iter(&all).map(|path| storage.put(path, Bytes::new()));
    puts.buffer_unordered(32).try_collect::<()>().await?;
    assert_eq!(paths(storage, "many").await?, all);
    assert_eq!(storage.delete(&all[1..]).await, vec![Ok(()); all.len() - 1]);
    assert_eq!(paths(storage, "many").await?, all[..1]);
    Ok(())
}

async fn bad_paths_are_refused(storage: &dyn Storage) -> Checked {
    let is_refusal = |result: &Checked| matches!(result, Err(StorageError::Refused { .. }));
    for path in ["../out", "/root", "a//b", "a/./b", "a/", "a\\b", "c:x", "a\0", &"x".repeat(600)] {
        let results = [
            storage.put(path, Bytes::new()).await,
            storage.create(path, Bytes::new()).await.map(drop),
            storage.upload(path).await.map(drop),
            storage.get(path).await.map(drop),
            storage.get_range(path, 0..1).await.map(drop),
            storage.size(path).await.map(drop),
            storage.list(path).await.map(drop),
        ];
        assert!(results.iter().all(is_refusal), "{path:?} gives {results:?}");
    }
    storage.put("beside", Bytes::new()).await?;
    let results = storage.delete(&["../out".to_owned(), "beside".to_owned()]).await;
    assert!(is_refusal(&results[0]) && results[1].is_ok(), "{results:?}");
    assert!(storage.get("beside").await.is_err_and(|error| error.is_not_found()));
    Ok(())
}

async fn an_upload_appears_whole_or_not_at_all(storage: &dyn Storage) -> Checked {
    let pattern: Vec<u8> = (0..=250).collect();
    for size_bytes in [0, 5, 17 << 20] {
        let path = format!("uploads/{size_bytes}");
        let content = Bytes::from(pattern.repeat(size_bytes / 251 + 1)).slice(..size_bytes);
        let mut upload = storage.upload(&path).await?;
        for piece in content.chunks(3_000_001) {
            upload.write(content.slice_ref(piece)).await?;
        }
        assert!(storage.get(&path).await.is_err_and(|error| error.is_not_found()));
        upload.finish().await?;
        assert!(storage.get(&path).await? == content, "{path} differs");
    }
    let mut dropped = storage.upload("dropped/file").await?;
    dropped.write("half".into()).await?;
    drop(dropped);
    for path in paths(storage, "dropped").await? {
        assert_eq!(unfinished_target(&path), Some("dropped/file"));
    }
    Ok(())
}

fn one_of_many_racing_creates_wins(storage: &dyn Storage) {
    const RACERS: u8 = 6;
    for round in 0..10 {
        let (path, start) = (format!("races/{round}"), Barrier::new(RACERS.into()));
        let race = |racer: u8| {
            start.wait();
            loop {
                match block_on(storage.create(&path, vec![racer].into())) {
                    // A store may turn a write away while another is on its way.
                    Err(StorageError::OutcomeUnknown { .. }) => thread::yield_now(),
                    outcome => return outcome.expect("storage fails") == Created::New,
                }
            }
        };
        let winners: Vec<u8> = thread::scope(|scope| {
            let racers: Vec<_> = (0..RACERS).map(|n| (n, scope.spawn(move || race(n)))).collect();
            racers.into_iter().filter_map(|(n, won)| won.join().unwrap().then_some(n)).collect()
        });
        assert_eq!(
            block_on(storage.get(&path)),
            Ok(winners.into()),
            "one winner, whose bytes stay"
        );
    }
}

fn a_reader_never_sees_part_of_a_write(storage: &dyn Storage) {
    const SIZE_BYTES: usize = 200_000;
    let write = |byte: u8| block_on(storage.put("swapped", vec![byte; SIZE_BYTES].into())).unwrap();
    write(0);
    thread::scope(|scope| {
        let writer = scope.spawn(|| (1..20).for_each(write));
        while !writer.is_finished() {
            let seen = block_on(storage.get("swapped")).expect("the file is always there");
            assert!(seen == vec![seen[0]; SIZE_BYTES], "a read saw parts of two writes");
        }
    });
}
