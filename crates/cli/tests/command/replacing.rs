//! A job that stalls and is replaced, and a job whose storage goes away.

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use xtask_services::{Minio, S3, unique_name};

use crate::scene::{PROGRAM, Running, Scene, rows, updates};

/// It follows its input, so it cannot finish before a test has done what it means to.
const JOB: &str = "aggregate --input in.csv --key k --sum v --output out --follow \
                   --workers 2 --rate 1000 --interval 10ms";
/// A multiple of the seven keys, so that each batch carries on where the last one ended.
const BATCH: usize = 280;

struct Job {
    scene: Scene,
    /// Where the checkpoints go, if not into the output folder.
    bucket: Option<(S3, String)>,
    rows: usize,
}

impl Job {
    fn new(s3: Option<S3>) -> Self {
        let bucket = s3.map(|s3| {
            let option = format!("--checkpoints s3://{}/{}", s3.bucket, unique_name("job"));
            (s3, option)
        });
        Self { scene: Scene::with_rows(BATCH), bucket, rows: BATCH }
    }

    fn start(&self) -> Running {
        self.start_with("")
    }

    fn start_with(&self, options: &str) -> Running {
        let job = format!("{JOB} {options}");
        let Some((s3, option)) = &self.bucket else { return self.scene.start(&job) };
        let mut command = Command::new(PROGRAM);
        command.env_clear().envs(s3.aws_variables());
        self.scene.start_as(command, &format!("{job} {option}"))
    }

    /// Appends a batch, and returns how many rows came before it.
    fn feed(&mut self) -> usize {
        self.scene.append("in.csv", &rows(BATCH));
        self.rows += BATCH;
        self.rows - BATCH
    }

    fn finish(&self, running: Running) {
        self.scene.wait_for_lines("part-", self.rows);
        running.signal(Signal::SIGTERM).wait().assert(0, &["stopped"]);
        assert_eq!(self.scene.lines("part-"), updates(self.rows));
    }
}

/// Each round stops the leader in mid-stream, and wakes it while its successor is at work.
fn replace_stalled_leaders(mut job: Job) {
    let mut leader = job.start();
    job.scene.wait_for_lines("part-", 1);
    for _ in 0..4 {
        let stalled = leader.signal(Signal::SIGSTOP);
        leader = job.start();
        // Only the successor can publish rows that came after the stop.
        let known_to_the_stalled = job.feed();
        job.scene.wait_for_lines("part-", known_to_the_stalled + 1);
        job.feed();
        stalled.signal(Signal::SIGCONT).wait().assert(1, &["replaced"]);
    }
    job.finish(leader);
}

#[test]
fn f5_a_stalled_job_that_wakes_is_told_that_it_was_replaced() {
    replace_stalled_leaders(Job::new(None));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn f5_a_stalled_job_on_s3_that_wakes_is_told_that_it_was_replaced() {
    replace_stalled_leaders(Job::new(Some(S3::shared().unwrap())));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_job_outlasts_ten_seconds_without_s3() {
    let mut minio = Minio::start().unwrap();
    let mut job = Job::new(Some(minio.s3().clone()));
    let running = job.start();
    job.scene.wait_for_lines("part-", 1);
    minio.server().stop().unwrap();
    let committable = job.feed();
    // The outage itself, not a wait for something to happen.
    std::thread::sleep(Duration::from_secs(10));
    assert!(job.scene.lines("part-").len() <= committable, "output came without a commit");
    minio.server().restart().unwrap();
    job.feed();
    job.finish(running);

    let resumed = job.start();
    job.feed();
    job.finish(resumed);
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_stop_is_given_up_when_s3_does_not_answer() {
    let mut minio = Minio::start().unwrap();
    let mut job = Job::new(Some(minio.s3().clone()));
    let running = job.start_with("--stop-timeout 500ms");
    job.scene.wait_for_lines("part-", 1);
    minio.server().pause().unwrap();
    running.signal(Signal::SIGTERM).wait().assert(1, &["the stop did not end within 500ms"]);
    minio.server().resume().unwrap();
    job.feed();
    job.finish(job.start());
}
