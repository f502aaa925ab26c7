//! A job whose state is many times its cache is killed, meets a full disk, and is resumed.
//!
//! The job runs in processes of its own, as the side `beyond-memory-job`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use holdpoint::{Backend, DiskOptions, Job, RestartPolicy};
use serde::{Deserialize, Serialize};

use super::source::{Gate, Generator, Limit};
use crate::generator::{self, mix};
use crate::run::{Run, peak_mib};

const WORKERS: usize = 2;
const PAYLOAD_BYTES: usize = 1024;
/// Each key is written this many times.
const PASSES: u64 = 2;
/// The job makes this file once a checkpoint holds every key, and some for the second time.
const MARK: &str = "past-the-first-pass";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Profile {
    count: u64,
    /// The sum of each record's noise, so it shows a record that was lost or repeated.
    #[serde(with = "serde_bytes")]
    payload: Vec<u8>,
}

impl Profile {
    fn add(&mut self, index: u64) {
        self.count += 1;
        self.payload.resize(PAYLOAD_BYTES, 0);
        for (place, word) in (0..).zip(self.payload.as_chunks_mut().0) {
            *word = u64::from_le_bytes(*word).wrapping_add(mix(index << 8 | place)).to_le_bytes();
        }
    }
}

/// Runs the job to its end, and checks every key.
pub(crate) fn job(run: &mut Run) -> Result<()> {
    let (folder, keys) = (run.path("folder")?, run.number("keys", 0)?);
    let cache_bytes = usize::try_from(run.number("memory-mib", 0)? << 20)? / WORKERS;
    let job = Job::builder("profiles")
        .checkpoints(folder.join("checkpoints").display().to_string())
        .interval(Duration::from_secs(1))
        .workers(WORKERS)
        .state(Backend::Disk(DiskOptions::new(folder.join("state")).cache_bytes(cache_bytes)))
        .restart(RestartPolicy::none())
        .build()?;
    let gate = Gate::new(WORKERS, Limit::End(PASSES * keys));
    if run.choice("until", &["end", "killed"])? == "killed" {
        // A checkpoint can take as long as the rest of the input, so the input waits for it.
        gate.set(Limit::Before(keys + keys / 4));
        let (gate, handle) = (gate.clone(), job.handle());
        thread::spawn(move || -> Result<()> {
            while gate.ends().is_none() {
                thread::sleep(Duration::from_millis(10));
            }
            handle.checkpoint()?;
            gate.set(Limit::Before(keys + keys / 2));
            Ok(fs::write(folder.join(MARK), "")?)
        });
    }

    // The second pass takes the keys in another order.
    let key_of = move |index| generator::key(index, keys, true);
    let counts = Arc::new([AtomicU64::new(0), AtomicU64::new(0)]);
    let handle = job.handle();
    let summary = job.run(|flow| {
        let counts = counts.clone();
        let record = move |index| (key_of(index), index / keys * keys + key_of(index));
        flow.source("generator", Generator::new(&gate, record))
            .keyed()
            .fold("profiles", Profile::add)
            .for_each(move |(key, profile): (u64, Profile)| {
                let mut expected = Profile::default();
                (0..PASSES).for_each(|pass| expected.add(pass * keys + key));
                let is_right = profile.count == PASSES && profile.payload == expected.payload;
                counts[usize::from(is_right)].fetch_add(1, Relaxed);
            });
    })?;
    let [wrong, right] = counts.each_ref().map(|count| count.load(Relaxed));
    ensure!((wrong, right) == (0, keys), "of {keys} totals, {right} are right and {wrong} wrong");
    let last = handle.status().checkpoints.last_committed.context("no checkpoint was committed")?;
    let step =
        last.steps.iter().find(|step| step.step == "profiles").context("the step is missing")?;
    ensure!(step.entries == keys, "the last checkpoint has {} keys", step.entries);
    let durations = handle.status().checkpoints.history.into_iter().map(|it| it.duration);
    run.put("checkpoint_s_max", durations.max().unwrap_or_default().as_secs_f64());
    run.put("records_read", summary.records_read as f64);
    Ok(())
}

/// The job's process, whose files may grow to `file_limit`, as `ulimit -f` takes it.
fn command(folder: &Path, keys: u64, memory_mib: u64, file_limit: &str) -> Result<Command> {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"trap '' XFSZ; ulimit -f "$0"; exec "$@""#, file_limit])
        .arg(std::env::current_exe()?);
    command.args(["side", "beyond-memory-job", "--folder"]).arg(folder);
    command.args(["--keys", &keys.to_string(), "--memory-mib", &memory_mib.to_string()]);
    // The job's own scratch folder would outlive a kill.
    command.env("TMPDIR", folder);
    Ok(command)
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let memory_mib = run.number("memory-mib", 256)?;
    let keys = (10 * memory_mib) << 20 >> PAYLOAD_BYTES.ilog2();
    let folder = &run.scratch().to_owned();
    run.put("state_mib", (10 * memory_mib) as f64);

    let started = Instant::now();
    let mut first = command(folder, keys, memory_mib, "unlimited")?;
    let mut first = first.args(["--until", "killed"]).stdout(Stdio::null()).spawn()?;
    while !folder.join(MARK).exists() {
        ensure!(first.try_wait()?.is_none(), "the job ended before it could be killed");
        thread::sleep(Duration::from_millis(10));
    }
    thread::sleep(Duration::from_millis(300));
    let first_peak_mib = peak_mib(first.id());
    first.kill()?;
    first.wait()?;
    run.put("until_kill_s", started.elapsed().as_secs_f64());
    ensure!(fs::read_dir(folder.join("state"))?.count() == 0, "the kill left local files");

    // Shells count blocks of 512 or 1,024 bytes. Either way that is enough for a checkpoint's file, and
    // not for what a worker evicts between two checkpoints.
    let full = command(folder, keys, memory_mib, "20000")?.output()?;
    let complaint = String::from_utf8_lossy(&full.stderr);
    let expected = format!("cannot keep state in {}", folder.join("state").display());
    ensure!(
        !full.status.success() && complaint.contains(&expected),
        "with a full disk: {complaint}"
    );

    let started = Instant::now();
    let last = command(folder, keys, memory_mib, "unlimited")?.stderr(Stdio::inherit()).output()?;
    ensure!(last.status.success(), "the resumed job failed");
    run.put("resumed_s", started.elapsed().as_secs_f64());
    let figures: serde_json::Value = serde_json::from_slice(&last.stdout)?;
    let figure = |name: &str| figures[name].as_f64().with_context(|| format!("no {name}"));
    ensure!(figure("records_read")? < keys as f64, "the job did not resume from its checkpoint");
    run.put("checkpoint_s_max", figure("checkpoint_s_max")?);
    let peaks_mib = (first_peak_mib?, figure("peak_rss_mib")?);
    run.put("first_peak_rss_mib", peaks_mib.0);
    run.put("resumed_peak_rss_mib", peaks_mib.1);
    run.put("peak_rss_mib", peaks_mib.0.max(peaks_mib.1));
    Ok(())
}
