//! One commit of the durable store, with its cleaning: in memory, and in a folder with its syncs.

use std::pin::pin;
use std::sync::Arc;

use criterion::{BenchmarkId, Criterion};
use futures::executor::block_on;
use futures::future::select;
use holdpoint_checkpoint_store::{CheckpointStore, DurableStore, StoreOptions};
use holdpoint_core::{Checkpoint, CheckpointId, FileHandle, StatePart, Timestamp};
use holdpoint_storage::{FileNames, FileStorage, MemoryStorage, Storage};

fn commits(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    for (place, files) in [("memory", 100), ("memory", 100_000), ("folder", 100)] {
        let storage: Arc<dyn Storage> = match place {
            "memory" => Arc::new(MemoryStorage::default()),
            _ => Arc::new(FileStorage::new(folder.path()).expect("its path is absolute")),
        };
        let store =
            block_on(DurableStore::open(storage, StoreOptions::default())).expect("it is empty");
        let (cleaner, mut cleaning) = store.cleaner().build();
        let (names, mut id) = (FileNames::new(store.epoch(), 0), CheckpointId::new(1));
        let mut part = StatePart::new("step", 0);
        part.shared.extend((0..files).map(|_| FileHandle::new(names.next(id), 1 << 20)));
        criterion.bench_with_input(BenchmarkId::new(place, files), &(), |bencher, ()| {
            bencher.iter(|| {
                id = id.next();
                part.shared[id.get() as usize % files] = FileHandle::new(names.next(id), 1 << 20);
                let mut checkpoint = Checkpoint::new(id, Timestamp::default());
                checkpoint.parts.push(part.clone());
                block_on(store.add(checkpoint, &cleaner)).expect("it commits");
                block_on(select(pin!(cleaner.idle()), &mut cleaning));
            });
        });
    }
}

fn main() {
    commits(&mut Criterion::default().configure_from_args());
}
