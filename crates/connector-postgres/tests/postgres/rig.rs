//! A database, and a job that writes the records that it is given.

use std::sync::Arc;
use std::time::{Duration, Instant};

use holdpoint_connector_postgres::{Database, PostgresError, PostgresSink};
use holdpoint_runtime::{
    BoxError, Error, Job, JobBuilder, JobHandle, Phase, ReadStatus, Source, SourceContext,
    SourceOutput, SourceReader, Summary,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use xtask_services::PostgresDatabase;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pair {
    pub(crate) k: i64,
    pub(crate) v: Option<i64>,
}

pub(crate) fn pairs(keys: std::ops::Range<i64>) -> Vec<Pair> {
    keys.map(|k| Pair { k, v: Some(k) }).collect()
}

pub(crate) fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) fn cause(error: &Error) -> &PostgresError {
    error.step_error().and_then(|cause| cause.downcast_ref()).unwrap_or_else(|| panic!("{error}"))
}

/// The runs of one job, which checkpoints only when asked.
pub(crate) struct Rig<T> {
    pub(crate) server: PostgresDatabase,
    pub(crate) database: Database,
    pub(crate) folder: tempfile::TempDir,
    records: Arc<Mutex<Vec<T>>>,
}

impl<T: Clone + Serialize + Send + 'static> Rig<T> {
    pub(crate) fn new(tables: &str) -> Self {
        let server = PostgresDatabase::shared().unwrap();
        server.sql(tables).unwrap();
        let (database, folder) =
            (Database::new(&server.url).unwrap(), tempfile::tempdir().unwrap());
        Self { server, database, folder, records: Arc::default() }
    }

    pub(crate) fn sql(&self, statements: &str) -> String {
        self.server.sql(statements).unwrap()
    }

    pub(crate) fn add(&self, records: impl IntoIterator<Item = T>) {
        self.records.lock().extend(records);
    }

    /// Adds records to a running job, and has it take a checkpoint once it has read them.
    pub(crate) fn send(&self, job: &JobHandle, records: Vec<T>) {
        wait_until(|| job.status().phase == Phase::Running);
        let all = job.status().records_read() + records.len() as u64;
        self.add(records);
        wait_until(|| job.status().records_read() >= all);
        // It fails if publishing fails the job first.
        _ = job.checkpoint();
    }

    pub(crate) fn job(&self) -> JobBuilder {
        let checkpoints = self.folder.path().join("checkpoints");
        Job::builder("test").checkpoints(checkpoints).workers(1).manual_checkpoints()
    }

    /// Writes what has been added, and ends.
    pub(crate) fn finish(
        &self,
        sink: impl Fn(&Database) -> PostgresSink<T> + Send + Sync,
    ) -> Result<Summary, Error> {
        self.run(self.job(), sink, None)
    }

    /// Ends with its input unless there is something to `steer` it.
    pub(crate) fn run(
        &self,
        job: JobBuilder,
        sink: impl Fn(&Database) -> PostgresSink<T> + Send + Sync,
        steer: Option<&dyn Fn(&JobHandle)>,
    ) -> Result<Summary, Error> {
        struct CancelOnPanic(JobHandle);
        impl Drop for CancelOnPanic {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    self.0.cancel();
                }
            }
        }
        let (job, ends) = (job.build()?, steer.is_none());
        let (records, database, handle) = (&self.records, &self.database, job.handle());
        std::thread::scope(|scope| {
            let handle = CancelOnPanic(handle);
            let running = scope.spawn(|| {
                job.run(|flow| {
                    let list = List { records: Arc::clone(records), next: None, ends };
                    flow.source("in", list).sink("out", sink(database));
                })
            });
            steer.into_iter().for_each(|steer| steer(&handle.0));
            running.join().unwrap()
        })
    }
}

/// The last worker reads it all.
struct List<T> {
    records: Arc<Mutex<Vec<T>>>,
    next: Option<usize>,
    ends: bool,
}

impl<T: Clone + 'static> Source for List<T> {
    type Record = T;
    type Position = usize;
    type Reader = Self;

    fn open(self, context: &mut SourceContext<'_>, saved: Vec<usize>) -> Result<Self, BoxError> {
        let is_last = context.worker() + 1 == context.workers();
        Ok(Self { next: is_last.then(|| saved.first().copied().unwrap_or(0)), ..self })
    }
}

impl<T: Clone + 'static> SourceReader for List<T> {
    type Record = T;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        let records = self.records.lock();
        let Some(next) = self.next.as_mut().filter(|next| **next < records.len()) else {
            return Ok(if self.ends {
                ReadStatus::End
            } else {
                ReadStatus::Wait(Duration::from_millis(2))
            });
        };
        let batch = &records[*next..records.len().min(*next + out.wanted())];
        batch.iter().for_each(|record| out.push(record.clone()));
        *next += batch.len();
        Ok(ReadStatus::More)
    }

    fn positions(&mut self) -> Vec<usize> {
        Vec::from_iter(self.next)
    }
}
