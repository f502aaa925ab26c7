//! A job that never ends, with names that would do harm if they were not kept as text.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use holdpoint_runtime::{
    BoxError, EventTime, Job, JobHandle, ReadStatus, RestartPolicy, Source, SourceContext,
    SourceOutput, SourceReader, Status, Timestamp,
};
use holdpoint_status::{StatusPage, StatusServer};
use holdpoint_storage::MemoryStorage;
use holdpoint_storage::testing::FaultyStorage;

pub(crate) const SCRIPT: &str = "<script>";
pub(crate) const QUOTED: &str = "a\"} 1\n\\b é";
pub(crate) const CAUSE: &str = "<img src=x onerror=alert(1)>";

struct Ticks(i64);

impl Source for Ticks {
    type Record = i64;
    type Position = i64;
    type Reader = Self;

    fn open(self, _: &mut SourceContext<'_>, saved: Vec<i64>) -> Result<Self, BoxError> {
        Ok(saved.first().map_or(self, |next| Self(*next)))
    }
}

impl SourceReader for Ticks {
    type Record = i64;
    type Position = i64;

    fn read(&mut self, out: &mut SourceOutput<i64>) -> Result<ReadStatus, BoxError> {
        out.push(self.0);
        self.0 += 1;
        Ok(ReadStatus::Wait(Duration::from_millis(5)))
    }

    fn positions(&mut self) -> Vec<i64> {
        vec![self.0]
    }
}

/// It has failed once with [`CAUSE`], restarted, and committed a checkpoint of some records.
pub(crate) struct Served {
    pub(crate) job: JobHandle,
    pub(crate) storage: Arc<FaultyStorage>,
    pub(crate) server: StatusServer,
    running: Option<JoinHandle<()>>,
}

impl Served {
    pub(crate) fn start(name: &str) -> Self {
        let storage = Arc::new(FaultyStorage::new(Arc::new(MemoryStorage::default())));
        let builder = Job::builder(name).checkpoint_storage(storage.clone()).workers(1);
        let restart = RestartPolicy::fixed_delay(Duration::ZERO, 1);
        let job = builder.manual_checkpoints().restart(restart).build().unwrap();
        let handle = job.handle();
        let server = StatusPage::at("0").allow_host("jobs.test").serve(job.handle()).unwrap();
        let has_failed = Arc::new(AtomicBool::new(false));
        let running = std::thread::spawn(move || {
            let ended = job.run(|flow| {
                let has_failed = has_failed.clone();
                let time = EventTime::new(|tick: &i64| Timestamp::from_millis(*tick));
                flow.source_with(QUOTED, Ticks(0), time.lateness(Duration::ZERO))
                    .try_map(move |tick| match has_failed.swap(true, Ordering::Relaxed) {
                        true => Ok(tick),
                        false => Err(CAUSE),
                    })
                    .key_by(|tick| tick % 3)
                    .fold(SCRIPT, |count: &mut u64, _| *count += 1)
                    .for_each(drop);
            });
            ended.unwrap();
        });
        let served = Self { job: handle, storage, server, running: Some(running) };
        served.wait(|status| status.steps.iter().any(|step| step.records_in > 3));
        served.job.checkpoint().unwrap();
        served.wait(|status| status.checkpoints.committed == 1);
        served
    }

    pub(crate) fn wait(&self, reached: impl Fn(&Status) -> bool) {
        wait_until(|| reached(&self.job.status()));
    }

    pub(crate) fn end(&mut self) {
        self.job.cancel();
        self.running.take().into_iter().for_each(|running| running.join().unwrap());
    }

    pub(crate) fn send(&self, request: &str) -> Reply {
        send(self.server.address(), request)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: {}\r\n\r\n", self.server.address()))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.job.cancel();
    }
}

#[track_caller]
pub(crate) fn wait_until(holds: impl Fn() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::park_timeout(Duration::from_millis(2));
    }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) code: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

pub(crate) fn send(address: SocketAddr, request: &str) -> Reply {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Reply { code: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
}
