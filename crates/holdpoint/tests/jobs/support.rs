//! A source and a sink that tests can steer and watch. Both use only what users can.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use holdpoint::{
    BoxError, CheckpointId, Error, Flow, HookContext, HookError, InputId, Job, JobBuilder,
    JobHandle, Publisher, ReadStatus, Sink, SinkWriter, Source, SourceContext, SourceOutput,
    SourceReader, Status, StepContext, Summary,
};
use parking_lot::{Condvar, Mutex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Only so that a test that would hang fails. Nothing is timed against it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn job(folder: &Path, workers: usize) -> JobBuilder {
    Job::builder("test").checkpoints(folder).workers(workers)
}

/// Runs `job` while `steer` runs beside it. A panic in `steer` cancels the job.
pub(crate) fn run_with(
    job: JobBuilder,
    build: impl Fn(&Flow) + Send + Sync,
    steer: impl FnOnce(&JobHandle),
) -> Result<Summary, Error> {
    struct CancelOnPanic(JobHandle);
    impl Drop for CancelOnPanic {
        fn drop(&mut self) {
            if std::thread::panicking() {
                self.0.cancel();
            }
        }
    }
    let job = job.build()?;
    let handle = CancelOnPanic(job.handle());
    std::thread::scope(move |scope| {
        let (handle, running) = (handle, scope.spawn(|| job.run(build)));
        steer(&handle.0);
        running.join().unwrap()
    })
}

pub(crate) fn await_status(job: &JobHandle, reached: impl Fn(&Status) -> bool) -> Status {
    let started = Instant::now();
    loop {
        let status = job.status();
        if reached(&status) {
            return status;
        }
        assert!(started.elapsed() < PATIENCE, "never reached: {status:#?}");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}

/// A value that other threads can wait on.
#[derive(Default)]
pub(crate) struct Watched<T>(Arc<(Mutex<T>, Condvar)>);

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Watched<T> {
    pub(crate) fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.0.0.lock());
        self.0.1.notify_all();
        result
    }

    pub(crate) fn wait(&self, reached: impl Fn(&T) -> bool) {
        let waited =
            self.0.1.wait_while_for(&mut self.0.0.lock(), |value| !reached(value), PATIENCE);
        assert!(!waited.timed_out(), "waited in vain");
    }
}

/// A replayable log of several partitions, to which a test appends. Each is an input.
#[derive(Clone)]
pub(crate) struct Log<T>(Watched<LogState<T>>);

struct LogState<T> {
    partitions: Vec<Vec<T>>,
    ended: bool,
    wakers: Vec<Waker>,
}

impl<T> Log<T> {
    pub(crate) fn new(partitions: usize) -> Self {
        let partitions = (0..partitions).map(|_| Vec::new()).collect();
        let state = LogState { partitions, ended: false, wakers: Vec::new() };
        Self(Watched(Arc::new((Mutex::new(state), Condvar::new()))))
    }

    /// A log that has ended, with `records` dealt over its partitions.
    pub(crate) fn of(partitions: usize, records: impl IntoIterator<Item = T>) -> Self {
        let log = Self::new(partitions);
        log.deal(records);
        log.end();
        log
    }

    pub(crate) fn deal(&self, records: impl IntoIterator<Item = T>) {
        self.change(|log| {
            let partitions = (0..log.partitions.len()).cycle();
            partitions.zip(records).for_each(|(at, record)| log.partitions[at].push(record));
        });
    }

    pub(crate) fn append(&self, partition: usize, records: impl IntoIterator<Item = T>) {
        self.change(|log| log.partitions[partition].extend(records));
    }

    pub(crate) fn end(&self) {
        self.change(|log| log.ended = true);
    }

    fn change(&self, change: impl FnOnce(&mut LogState<T>)) {
        self.0.with(|log| {
            change(log);
            log.wakers.iter().for_each(Waker::wake_by_ref);
        });
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Offset {
    partition: usize,
    next: usize,
}

pub(crate) struct LogReader<T> {
    log: Log<T>,
    offsets: Vec<Offset>,
    inputs: Vec<InputId>,
}

impl<T: Clone + 'static> Source for Log<T> {
    type Record = T;
    type Position = Offset;
    type Reader = LogReader<T>;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<Offset>,
    ) -> Result<LogReader<T>, BoxError> {
        let partitions = self.0.with(|log| {
            log.wakers.push(context.waker());
            log.partitions.len()
        });
        let offsets =
            (0..partitions).filter(|partition| context.owns(*partition as u64)).map(|partition| {
                let saved = saved.iter().find(|offset| offset.partition == partition);
                saved.copied().unwrap_or(Offset { partition, next: 0 })
            });
        Ok(LogReader { offsets: offsets.collect(), log: self, inputs: Vec::new() })
    }
}

impl<T: Clone + 'static> SourceReader for LogReader<T> {
    type Record = T;
    type Position = Offset;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        for offset in &self.offsets[self.inputs.len()..] {
            self.inputs.push(out.add_input(&offset.partition.to_string()));
        }
        self.log.0.with(|log| {
            let (share, mut more) = (out.wanted().div_ceil(self.offsets.len().max(1)), false);
            for (offset, input) in self.offsets.iter_mut().zip(&self.inputs) {
                let waiting = &log.partitions[offset.partition][offset.next..];
                let taken = waiting.len().min(share).min(out.wanted());
                out.select(*input);
                waiting[..taken].iter().for_each(|record| out.push(record.clone()));
                offset.next += taken;
                if taken == waiting.len() {
                    out.caught_up(*input);
                }
                more |= taken < waiting.len();
            }
            Ok(match (more, log.ended) {
                (true, _) => ReadStatus::More,
                (false, true) => ReadStatus::End,
                (false, false) => ReadStatus::Wait(Duration::MAX),
            })
        })
    }

    fn positions(&mut self) -> Vec<Offset> {
        self.offsets.clone()
    }
}

/// An exactly-once sink into memory, which outlives the job. Commits hold the records themselves.
#[derive(Clone)]
pub(crate) struct Published<T> {
    commits: Watched<BTreeMap<String, Vec<T>>>,
    /// How many publishes are still to fail.
    pub(crate) failures: Watched<usize>,
    /// Writers say that they are full at this many records.
    pub(crate) capacity: usize,
    /// What writers spend on each record.
    pub(crate) write_time: Duration,
    /// Publishers block while this is set.
    pub(crate) stalled: Watched<bool>,
}

impl<T> Default for Published<T> {
    fn default() -> Self {
        Self {
            commits: Watched::default(),
            failures: Watched::default(),
            capacity: usize::MAX,
            write_time: Duration::ZERO,
            stalled: Watched::default(),
        }
    }
}

impl<T: Clone> Published<T> {
    pub(crate) fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut records: Vec<T> =
            self.commits.with(|all| all.values().flatten().cloned().collect());
        records.sort();
        records
    }

    pub(crate) fn await_count(&self, count: usize) {
        self.commits.wait(|all| all.values().map(Vec::len).sum::<usize>() >= count);
    }
}

pub(crate) struct Buffer<T> {
    name: String,
    records: Vec<T>,
    capacity: usize,
    write_time: Duration,
}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Sink<T> for Published<T> {
    type Writer = Buffer<T>;
    type Publisher = Self;

    fn open(self, context: &mut StepContext) -> Result<(Buffer<T>, Self), BoxError> {
        let name = format!("{}-{}-{}", context.history(), context.epoch(), context.worker());
        let Self { capacity, write_time, .. } = self;
        Ok((Buffer { name, records: Vec::new(), capacity, write_time }, self))
    }
}

impl<T: Send + 'static> SinkWriter<T> for Buffer<T> {
    type Sealed = (String, Vec<T>);

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        std::thread::sleep(self.write_time * records.len() as u32);
        self.records.extend(records);
        Ok(())
    }

    fn seal(&mut self, id: CheckpointId) -> Result<Option<Self::Sealed>, BoxError> {
        let records = std::mem::take(&mut self.records);
        Ok((!records.is_empty()).then(|| (format!("{}-{id}", self.name), records)))
    }

    fn is_full(&self) -> bool {
        self.records.len() >= self.capacity
    }
}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Publisher for Published<T> {
    type Sealed = (String, Vec<T>);
    type Commit = (String, Vec<T>);

    fn prepare(
        &mut self,
        sealed: &mut Self::Sealed,
        _: &HookContext,
    ) -> Result<Self::Commit, HookError> {
        Ok(sealed.clone())
    }

    fn publish(&mut self, (name, records): &Self::Commit) -> Result<(), BoxError> {
        // As the publisher of an async client would.
        futures::executor::block_on(async { self.stalled.wait(|stalled| !stalled) });
        if self.failures.with(|left| std::mem::replace(left, left.saturating_sub(1)) > 0) {
            return Err("the outside store is away".into());
        }
        self.commits.with(|all| all.insert(name.clone(), records.clone()));
        Ok(())
    }
}

/// Numbers in, and for each its key (the number modulo `keys`) and that key's running count out.
pub(crate) fn running_counts(
    flow: &Flow,
    input: &Log<u64>,
    keys: u64,
    output: &Published<(u64, u64)>,
) {
    flow.source("numbers", input.clone())
        .key_by(move |number| number % keys)
        .process("count", |_, count: &mut u64, out| {
            *count += 1;
            out.emit((*out.key(), *count));
        })
        .sink("counts", output.clone());
}

/// What [`running_counts`] must give for the numbers below `records`, sorted.
pub(crate) fn expected_counts(records: u64, keys: u64) -> Vec<(u64, u64)> {
    let mut counts: Vec<_> =
        (0..records).map(|number| (number % keys, number / keys + 1)).collect();
    counts.sort_unstable();
    counts
}
