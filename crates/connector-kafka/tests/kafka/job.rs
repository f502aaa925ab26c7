//! Runs a job beside the test.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use holdpoint_connector_kafka::{KafkaError, KafkaSource};
use holdpoint_runtime::{Error, Flow, Job, JobBuilder, JobHandle, Phase, RestartPolicy, Summary};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::topic::Topic;

/// How long anything may take on a busy machine before it counts as never.
pub(crate) const LIMIT: Duration = Duration::from_secs(120);

pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < LIMIT, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) fn numbers(range: std::ops::Range<u64>) -> Vec<u64> {
    range.collect()
}

pub(crate) fn source(topic: &Topic) -> KafkaSource<u64> {
    KafkaSource::json(&topic.cluster(), &topic.name).refresh_interval(Duration::from_millis(20))
}

pub(crate) fn kafka_error(error: &Error) -> &KafkaError {
    error.step_error().and_then(|error| error.downcast_ref()).unwrap_or_else(|| panic!("{error}"))
}

/// The checkpoint folder that the runs of one job share. They checkpoint only when asked.
pub(crate) struct Runs(pub(crate) TempDir);

impl Runs {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn builder(&self, workers: usize) -> JobBuilder {
        let builder = Job::builder("test").checkpoints(self.0.path().to_str().unwrap());
        builder.workers(workers).manual_checkpoints().restart(RestartPolicy::none())
    }

    pub(crate) fn start(
        &self,
        workers: usize,
        build: impl Fn(&Flow) + Send + Sync + 'static,
    ) -> Running {
        Running::start(self.builder(workers), build)
    }

    /// Starts a job that only reads, and notes each record.
    pub(crate) fn read(
        &self,
        workers: usize,
        source: impl Fn() -> KafkaSource<u64> + Send + Sync + 'static,
    ) -> (Running, Seen) {
        let seen = Seen::default();
        let noted = seen.clone();
        (self.start(workers, move |flow| flow.source("in", source()).for_each(noted.noter())), seen)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Seen(Arc<Mutex<Vec<u64>>>);

impl Seen {
    pub(crate) fn noter(&self) -> impl FnMut(u64) + use<> {
        let seen = self.clone();
        move |number| seen.0.lock().push(number)
    }

    pub(crate) fn sorted(&self) -> Vec<u64> {
        let mut seen = self.0.lock().clone();
        seen.sort_unstable();
        seen
    }
}

pub(crate) struct Running {
    pub(crate) handle: JobHandle,
    thread: JoinHandle<Result<Summary, Error>>,
}

impl Running {
    pub(crate) fn start(
        builder: JobBuilder,
        build: impl Fn(&Flow) + Send + Sync + 'static,
    ) -> Self {
        let job = builder.build().unwrap();
        Self { handle: job.handle(), thread: thread::spawn(move || job.run(build)) }
    }

    /// Fails at once, with the job's error, if the job ends first.
    pub(crate) fn until(self, what: &str, mut holds: impl FnMut(&JobHandle) -> bool) -> Self {
        let mut has_held = false;
        wait_until(what, || {
            let has_ended = self.thread.is_finished();
            has_held = holds(&self.handle);
            has_held || has_ended
        });
        assert!(has_held, "the job ended before {what}: {:?}", self.thread.join());
        self
    }

    pub(crate) fn until_read(self, records: u64) -> Self {
        self.until("the records are read", |job| {
            let status = job.status();
            status.phase == Phase::Running && status.records_read() >= records
        })
    }

    pub(crate) fn end(self) -> Result<Summary, Error> {
        wait_until("the job ends", || self.thread.is_finished());
        self.thread.join().unwrap()
    }

    /// The job's error. Fails at once if the job does the harm that the error should prevent.
    pub(crate) fn failure_before(self, mut harm: impl FnMut() -> bool) -> Error {
        wait_until("the job ends", || {
            let has_ended = self.thread.is_finished();
            assert!(!harm(), "the job went on");
            has_ended
        });
        self.end().unwrap_err()
    }

    pub(crate) fn stop(self) {
        self.handle.stop();
        self.end().unwrap();
    }
}
