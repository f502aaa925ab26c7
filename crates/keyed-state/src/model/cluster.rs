use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::{BoxFuture, join_all};
use holdpoint_codec::WorkerRange;
use holdpoint_core::{CheckpointId, Epoch, StatePart, Timestamp};
use holdpoint_storage::testing::{Fault, FaultyStorage, Operation};
use holdpoint_storage::{FileNames, MemoryStorage, Storage};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::plain::Plain;
use super::worker::{Twin, Worker, domain};
use super::{Access, KEYS, Launch, Step};
use crate::error::Result;
use crate::{Backend, DiskOptions, Host, KeyCursor, Loaded, SavedEntries, Sizes, Value, owner};

/// A checkpoint in flight, and what it must hold.
struct Pending {
    uploads: BoxFuture<'static, Vec<Result<StatePart>>>,
    plain: Plain,
}

pub(super) struct Cluster {
    workers: Vec<Worker>,
    names: Vec<FileNames>,
    plain: Plain,
    now_ms: i64,
    faulty: Arc<FaultyStorage>,
    storage: Arc<dyn Storage>,
    /// Numbers checkpoints and epochs alike.
    counter: u64,
    pending: Vec<Pending>,
    completed: (Vec<StatePart>, Plain),
    loads: Vec<(usize, Loaded<Twin>)>,
    tasks: Arc<Mutex<Vec<BoxFuture<'static, ()>>>>,
    /// Whether workers' counts of keys may be estimates.
    has_rescaled: bool,
}

fn typed<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(serde_json::to_value(value).unwrap()).unwrap()
}

impl Cluster {
    pub(super) fn new(launch: Launch) -> Self {
        let faulty = Arc::new(FaultyStorage::new(Arc::new(MemoryStorage::default())));
        let mut cluster = Self {
            workers: Vec::new(),
            names: Vec::new(),
            plain: Plain::default(),
            now_ms: 0,
            storage: faulty.clone(),
            faulty,
            counter: 0,
            pending: Vec::new(),
            completed: Default::default(),
            loads: Vec::new(),
            tasks: Arc::default(),
            has_rescaled: false,
        };
        cluster.restore(launch);
        cluster
    }

    pub(super) fn run(&mut self, step: &Step) {
        match *step {
            Step::Access(first, count, access) => {
                (first..first + count).for_each(|key| self.access(key % KEYS, access))
            }
            Step::FireTimers(event, up_to) => self.fire_timers(event, up_to.into()),
            Step::Tick(millis) => self.set_time(self.now_ms + i64::from(millis)),
            Step::Barrier => self.barrier(),
            Step::Work(slices) => (0..slices).for_each(|_| _ = self.work()),
            Step::PollUploads => self.poll_uploads(),
            Step::FinishUploads => {
                let mut turns = 0;
                self.poll_uploads();
                while self.work() || !self.pending.is_empty() {
                    // Without the background, most uploads end all the same.
                    turns += 1;
                    (0..turns / 1000).for_each(|_| self.poll_tasks());
                    assert!(turns < 100_000, "an upload never ends");
                    self.poll_uploads();
                }
            }
            Step::Abort(index) if !self.pending.is_empty() => {
                drop(self.pending.remove(index % self.pending.len()))
            }
            Step::Abort(_) => {}
            Step::FailWrites(failures, after) => {
                let mut writes = 0;
                self.faulty.inject(move |operation, _| {
                    writes += u32::from(operation == Operation::Put);
                    let fails = operation == Operation::Put
                        && (1..=failures.into()).contains(&writes.saturating_sub(after.into()));
                    if fails { Fault::LoseReply } else { Fault::None }
                });
            }
            Step::Outage => (0..9).for_each(|_| {
                self.barrier();
                self.pending.clear();
            }),
            Step::RewriteAll => self.workers[0].state.rewrite_all(),
            Step::StartLoad(first) => {
                let count = self.workers.len() as u32;
                for (index, worker) in self.workers.iter_mut().enumerate() {
                    let keys = (first..first + 60).map(|key| Twin::new(key % KEYS));
                    let load = worker
                        .state
                        .load(keys.filter(|&(hash, _)| owner(hash, count) as usize == index));
                    self.loads.push((index, load.unwrap().run()));
                }
            }
            Step::InstallLoads => {
                self.loads
                    .drain(..)
                    .for_each(|(index, loaded)| self.workers[index].state.install(loaded).unwrap());
            }
            Step::ListKeys => self.list_keys(),
            Step::Background(turns) => (0..turns).for_each(|_| self.poll_tasks()),
            Step::Restore(launch) => self.restore(launch),
        }
    }

    fn access(&mut self, key: u16, access: Access) {
        let worker = owner(Twin::new(key).0, self.workers.len() as u32) as usize;
        let outcome = self.workers[worker].access(key, access, &self.plain).unwrap();
        assert_eq!(outcome, self.plain.access(key, access, self.now_ms));
    }

    fn set_time(&mut self, now_ms: i64) {
        self.now_ms = now_ms;
        self.plain.expire(now_ms);
        self.workers
            .iter_mut()
            .for_each(|worker| worker.state.set_time(Timestamp::from_millis(now_ms)));
    }

    fn work(&mut self) -> bool {
        self.workers
            .iter_mut()
            .filter_map(|worker| worker.state.work().unwrap().then_some(()))
            .count()
            > 0
    }

    fn poll_tasks(&mut self) {
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.retain_mut(|task| {
            task.poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending()
        });
        self.tasks.lock().splice(..0, tasks);
    }

    fn fire_timers(&mut self, event: bool, up_to: i64) {
        for Worker { state, .. } in &mut self.workers {
            let mut last = None;
            loop {
                let next = state.next_timer(domain(event)).filter(|at| at.as_millis() <= up_to);
                let timer = state.pop_timer(domain(event), Timestamp::from_millis(up_to)).unwrap();
                assert_eq!(next, timer.as_ref().map(|timer| timer.at));
                let Some(timer) = timer else { break };
                assert!(self.plain.timers.remove(&(
                    event,
                    timer.at.as_millis(),
                    timer.key.number()
                )));
                assert!(last.replace((timer.at, timer.hash)) <= Some((timer.at, timer.hash)));
            }
        }
        assert!(!self.plain.timers.iter().any(|&(other, at, _)| other == event && at <= up_to));
    }

    fn list_keys(&mut self) {
        let mut keys = Vec::new();
        for worker in &mut self.workers {
            let mut cursor = KeyCursor::default();
            while worker.state.next_keys(&mut cursor, &mut keys).unwrap() {}
        }
        assert!(keys.is_sorted_by_key(|&(hash, _)| hash));
        let mut numbers: Vec<_> = keys.iter().map(|(_, key)| key.number()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(self.plain.keys()));
    }

    fn barrier(&mut self) {
        self.counter += 1;
        let upload = |(worker, names): (&mut Worker, &FileNames)| {
            worker
                .state
                .barrier(CheckpointId::new(self.counter))
                .run(self.storage.clone(), names.clone())
        };
        let uploads = join_all(self.workers.iter_mut().zip(&self.names).map(upload)).boxed();
        self.pending.push(Pending { uploads, plain: self.plain.clone() });
    }

    /// Polls the newest first, so that they have to wait for their turn.
    fn poll_uploads(&mut self) {
        for index in (0..self.pending.len()).rev() {
            let context = &mut Context::from_waker(Waker::noop());
            if let Poll::Ready(parts) = self.pending[index].uploads.poll_unpin(context) {
                let plain = self.pending.remove(index).plain;
                match parts.into_iter().collect::<Result<_>>() {
                    // An older checkpoint can no longer complete.
                    Ok(parts) => return self.complete(parts, plain, index),
                    Err(error) => assert!(error.is_retriable(), "{error}"),
                }
            }
        }
    }

    /// Subsumes the last checkpoint, and deletes the files that only it named.
    fn complete(&mut self, parts: Vec<StatePart>, mut plain: Plain, older: usize) {
        self.pending.drain(..older);
        let paths = |parts: &[StatePart]| -> BTreeSet<_> {
            parts.iter().flat_map(StatePart::files).map(|file| file.path().to_owned()).collect()
        };
        let garbage: Vec<_> =
            paths(&self.completed.0).difference(&paths(&parts)).cloned().collect();
        assert!(block_on(self.storage.delete(&garbage)).iter().all(Result::is_ok));

        let mut saved = Plain::default();
        parts.iter().for_each(|part| self.read_without_types(part, &mut saved));
        saved.expire(self.now_ms);
        plain.expire(self.now_ms);
        assert_eq!(saved, plain);
        self.completed = (parts, plain);
    }

    fn read_without_types(&self, part: &StatePart, plain: &mut Plain) {
        let (mut entries, mut count) = (SavedEntries::new(self.storage.clone(), part), 0);
        while let Some(entry) = block_on(entries.next()).unwrap() {
            let (key, value) = (typed::<Twin>(&entry.key).number(), &entry.value);
            count += 1;
            match &*entry.state {
                "totals" => drop(plain.totals.insert(key, typed(value))),
                "lists" => drop(plain.lists.insert(key, typed(value))),
                "maps" => {
                    drop(plain.maps.insert(key, typed::<Vec<_>>(value).into_iter().collect()))
                }
                "visits" => drop(
                    plain.visits.insert(key, (typed(value), entry.expires_at.unwrap().as_millis())),
                ),
                name => plain.timers.extend(
                    typed::<Vec<_>>(value).into_iter().map(|at| (name == "event-timers", at, key)),
                ),
            }
        }
        assert!(count == part.entries || self.has_rescaled);
    }

    fn restore(&mut self, Launch { workers, cache_bytes, is_hosted, program, version }: Launch) {
        self.pending.clear();
        self.loads.clear();
        self.tasks.lock().clear();
        self.has_rescaled |= ![0, workers as usize].contains(&self.completed.0.len());
        let tasks = self.tasks.clone();
        let spawn = is_hosted.then(|| Arc::new(move |task| tasks.lock().push(task)) as _);
        let host = Host { spawn, program: Some(program), sizes: Sizes::TINY };
        let disk = |bytes| Backend::Disk(DiskOptions::new(std::env::temp_dir()).cache_bytes(bytes));
        let backend = cache_bytes.map_or(Backend::Memory, disk);
        self.counter += 1;
        self.names =
            (0..workers).map(|worker| FileNames::new(Epoch::new(self.counter), worker)).collect();
        let worker =
            |worker| Worker::new(WorkerRange { worker, workers }, &backend, host.clone(), version);
        self.workers = (0..workers).map(|index| worker(index).unwrap()).collect();
        self.plain = self.completed.1.clone();
        self.set_time(self.now_ms);
        for worker in &mut self.workers {
            block_on(worker.state.restore(&self.storage, &self.completed.0)).unwrap();
        }
        // Reading everything would leave nothing to be read lazily.
        let step = if is_hosted { 9 } else { 1 };
        (0..KEYS).step_by(step).for_each(|key| self.access(key, Access::Read));
    }
}
