//! State that is too large to be read before the job starts.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use holdpoint::inspect::{Checkpoints, StateQuery};
use holdpoint::storage::{
    Bytes, Created, FileHandle, FileStorage, Storage, StorageError, Upload, async_trait,
};
use holdpoint::{Backend, CheckpointId, ErrorKind, Flow, JobBuilder, JobHandle, RestartPolicy};
use holdpoint_codec::key_hash;
use holdpoint_storage::testing::{Fault, FaultyStorage, Gate, Operation};
use tempfile::TempDir;

use crate::support::*;

const KEYS: u64 = 6000;

/// A job whose keys each have a count and a KiB that does not compress.
struct Rig {
    folder: TempDir,
    input: Log<u64>,
    output: Published<(u64, u64)>,
}

impl Rig {
    fn new() -> Self {
        let (input, output) = (Log::new(1), Published::default());
        Self { folder: tempfile::tempdir().unwrap(), input, output }
    }

    fn location(&self) -> PathBuf {
        self.folder.path().join("checkpoints")
    }

    fn backends(&self) -> Vec<Backend> {
        vec![
            Backend::Memory,
            #[cfg(feature = "disk")]
            Backend::Disk(holdpoint::DiskOptions::new(self.folder.path().join("local"))),
        ]
    }

    fn job(&self) -> JobBuilder {
        job(&self.location(), 1).manual_checkpoints().retain(2).restart(RestartPolicy::none())
    }

    fn build(&self, flow: &Flow) {
        flow.source("numbers", self.input.clone())
            .key_by(|number| *number)
            .process("count", |key, (count, bulk): &mut (u64, Vec<u64>), out| {
                *count += 1;
                *bulk = (0..128).map(|item| key_hash(&(key, *count, item))).collect();
                if *count > 1 {
                    out.emit((key, *count));
                }
            })
            .sink("counts", self.output.clone());
    }

    /// Gives the job `keys`, and takes a checkpoint after them.
    fn feed(&self, job: &JobHandle, keys: Range<u64>) -> CheckpointId {
        let read = job.status().records_read() + keys.end - keys.start;
        self.input.deal(keys);
        await_status(job, |status| !status.steps.is_empty() && status.records_read() == read);
        job.checkpoint().unwrap()
    }

    /// Runs the job for one checkpoint, and gives that and its newest file.
    fn save(&self, keys: Range<u64>) -> (CheckpointId, String) {
        let mut id = None;
        let steer = |job: &JobHandle| {
            id = Some(self.feed(job, keys));
            job.cancel();
        };
        run_with(self.job(), |flow| self.build(flow), steer).unwrap();
        let steps = Checkpoints::open(self.location()).unwrap().inspect(id).unwrap().steps;
        let files = &steps.iter().find(|step| step.name == "count").unwrap().files;
        (id.unwrap(), files.iter().map(|file| file.path.clone()).max().unwrap())
    }

    /// Storage in which reads of `file` wait at the gate.
    fn holding(&self, file: &str) -> (Arc<dyn Storage>, Gate) {
        let storage = FaultyStorage::new(Arc::new(FileStorage::new(self.location()).unwrap()));
        let (gate, file) = (Gate::default(), file.to_owned());
        let held = gate.clone();
        storage.inject(move |operation, path| match operation {
            Operation::Get if path == file => held.hold(),
            _ => Fault::None,
        });
        (Arc::new(storage), gate)
    }

    fn retained(&self) -> Vec<CheckpointId> {
        let listed = Checkpoints::open(self.location()).unwrap().list().unwrap();
        listed.iter().map(|checkpoint| checkpoint.id).collect()
    }
}

/// The key that the first file starts with.
fn first_key() -> u64 {
    (0..KEYS).min_by_key(key_hash).unwrap()
}

fn spoil(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_restart_publishes_before_it_has_read_its_state_and_keeps_the_old_checkpoint_until_it_has() {
    for choice in 0..Rig::new().backends().len() {
        let (rig, key) = (Rig::new(), first_key());
        let (old, last_file) = rig.save(0..KEYS);
        let (storage, gate) = rig.holding(&last_file);
        let job = rig.job().checkpoint_storage(storage).state(rig.backends().remove(choice));
        let steer = |job: &JobHandle| {
            (0..4).for_each(|_| _ = rig.feed(job, key..key + 1));
            rig.output.await_count(4);
            assert!(rig.retained().contains(&old), "{:?}", rig.retained());
            let count = job.status().steps.into_iter().find(|step| step.name == "count").unwrap();
            assert!(count.cache_hits + count.cache_misses >= 4, "{count:?}");
            assert!(job.metrics().contains("holdpoint_step_cache_misses_total"));

            gate.open();
            await_status(job, |_| job.checkpoint().is_ok() && rig.retained().len() == 2);
            assert!(!rig.retained().contains(&old));
            job.cancel();
        };
        run_with(job, |flow| rig.build(flow), steer).unwrap();
        assert_eq!(rig.output.sorted(), Vec::from_iter((2..6).map(|count| (key, count))));
    }
}

#[test]
fn damage_that_no_record_touches_fails_the_job_and_the_checkpoint_before_it_is_still_there() {
    for choice in 0..Rig::new().backends().len() {
        let rig = Rig::new();
        let (sound, _) = rig.save(0..KEYS);
        // So few that no merge is due, which would wait for their file.
        let (_, file) = rig.save(KEYS..KEYS + 100);
        spoil(&rig.location().join(&file));
        let ((storage, gate), backend) = (rig.holding(&file), rig.backends().remove(choice));
        let job = rig.job().checkpoint_storage(storage).state(backend.clone());
        let steer = |job: &JobHandle| {
            (0..4).for_each(|_| _ = rig.feed(job, 0..0));
            gate.open();
        };
        let error = run_with(job, |flow| rig.build(flow), steer).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
        assert!(error.to_string().contains(&file), "{error}");

        rig.input.deal(0..KEYS);
        rig.input.end();
        let job = rig.job().state(backend).step_back_to(sound).build().unwrap();
        job.run(|flow| rig.build(flow)).unwrap();
        assert_eq!(rig.output.sorted(), Vec::from_iter((0..KEYS).map(|key| (key, 2))));
    }
}

#[test]
fn a_program_that_does_not_fit_fails_before_any_checkpoint_though_it_touches_no_key() {
    let rig = Rig::new();
    let (saved, _) = rig.save(0..KEYS);
    rig.input.deal(KEYS..KEYS + 1);
    rig.input.end();
    let read = Arc::new(AtomicUsize::new(0));
    let changed = |flow: &Flow| {
        let read = read.clone();
        flow.source("numbers", rig.input.clone())
            .map(move |number| (read.fetch_add(1, Relaxed), number).1)
            .key_by(|number| *number)
            .process("count", |key, _: &mut (u64, String), out| out.emit((key, 0)))
            .sink("counts", rig.output.clone());
    };
    for backend in rig.backends() {
        let error = rig.job().state(backend).build().unwrap().run(changed).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Incompatible, "{error}");
        assert_eq!(rig.retained(), [saved]);
        assert_eq!(read.load(Relaxed), 0, "reading the state later would race with a checkpoint");
    }
}

/// Storage that can only be read, and counts the bytes.
#[derive(Debug)]
struct Metered(FileStorage, AtomicUsize);

impl Metered {
    fn count(&self, bytes: &Bytes) {
        self.1.fetch_add(bytes.len(), Relaxed);
    }
}

#[async_trait]
impl Storage for Metered {
    fn location(&self) -> String {
        self.0.location()
    }

    async fn get(&self, path: &str) -> Result<Bytes, StorageError> {
        self.0.get(path).await.inspect(|bytes| self.count(bytes))
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, StorageError> {
        self.0.get_range(path, range).await.inspect(|bytes| self.count(bytes))
    }

    async fn size(&self, path: &str) -> Result<u64, StorageError> {
        self.0.size(path).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<FileHandle>, StorageError> {
        self.0.list(folder).await
    }

    async fn put(&self, path: &str, _: Bytes) -> Result<(), StorageError> {
        panic!("{path} was written")
    }

    async fn create(&self, path: &str, _: Bytes) -> Result<Created, StorageError> {
        panic!("{path} was written")
    }

    async fn upload(&self, path: &str) -> Result<Box<dyn Upload>, StorageError> {
        panic!("{path} was written")
    }

    async fn delete(&self, paths: &[String]) -> Vec<Result<(), StorageError>> {
        panic!("{paths:?} were deleted")
    }
}

#[test]
fn looking_at_one_key_reads_a_few_pages() {
    let rig = Rig::new();
    rig.save(0..KEYS);
    let storage = Arc::new(Metered(FileStorage::new(rig.location()).unwrap(), 0.into()));
    let checkpoints = Checkpoints::in_storage(storage.clone());
    let read = |query: StateQuery| {
        let entries = checkpoints.state(&query.step("count")).unwrap().map(Result::unwrap).count();
        (entries as u64, storage.1.swap(0, Relaxed))
    };
    let (entries, bytes) = read(StateQuery::new().key(first_key().to_string()));
    assert!(entries == 1 && bytes < 32 << 10, "{entries} entries from {bytes} bytes");
    let (entries, bytes) = read(StateQuery::new());
    assert!(entries == KEYS && bytes > 6_000_000, "{entries} entries from {bytes} bytes");
}
