//! The command follows a large folder that gains and loses files all the time.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use crate::run::{Run, peak_mib};

const FILES_A_SECOND: f64 = 50.0;
const PATIENCE: Duration = Duration::from_secs(60);

/// The job, and when each file's one row came out of it.
struct Follower {
    job: Child,
    output: PathBuf,
    parts: HashSet<OsString>,
    seen: HashMap<u64, Instant>,
}

impl Follower {
    fn look(&mut self) -> Result<()> {
        thread::sleep(Duration::from_millis(20));
        ensure!(self.job.try_wait()?.is_none(), "the job has ended");
        for entry in fs::read_dir(&self.output)? {
            let name = entry?.file_name();
            if name.as_encoded_bytes().starts_with(b"part-") && self.parts.insert(name.clone()) {
                for line in fs::read_to_string(self.output.join(name))?.lines() {
                    let row: serde_json::Value = serde_json::from_str(line)?;
                    let file = row["key"].as_str().context("a row has no key")?.parse()?;
                    ensure!(self.seen.insert(file, Instant::now()).is_none(), "{file} came twice");
                }
            }
        }
        Ok(())
    }

    fn wait_for(&mut self, files: u64) -> Result<()> {
        let started = Instant::now();
        while (self.seen.len() as u64) < files {
            ensure!(started.elapsed() < PATIENCE, "only {} of {files} came", self.seen.len());
            self.look()?;
        }
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        _ = self.job.kill().and_then(|()| self.job.wait());
    }
}

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let (files, seconds) = (run.number("files", 20_000)?, run.number("seconds", 60)?);
    let (input, output) = (run.scratch().join("in"), run.scratch().join("out"));
    [&input, &output].into_iter().try_for_each(fs::create_dir)?;
    let path = |file: u64| input.join(format!("{file:08}.jsonl"));
    let add = |file| fs::write(path(file), format!("{{\"file\":\"{file}\"}}\n"));
    (0..files).try_for_each(add)?;

    let mut command = Command::new(env::current_exe()?.with_file_name("holdpoint"));
    command.args(["aggregate", "--follow", "--key", "file", "--interval", "1s", "--input"]);
    let job = command.arg(&input).arg("--output").arg(&output).spawn()?;
    let mut follower = Follower { job, output, parts: HashSet::new(), seen: HashMap::new() };
    follower.wait_for(files)?;

    let (started, mut added) = (Instant::now(), Vec::new());
    for (half, metric) in [(0.5, "peak_rss_mib_half_way"), (1.0, "peak_rss_mib")] {
        while started.elapsed().as_secs_f64() < half * seconds as f64 {
            while (added.len() as f64) < started.elapsed().as_secs_f64() * FILES_A_SECOND {
                add(files + added.len() as u64)?;
                fs::remove_file(path(added.len() as u64))?;
                added.push(Instant::now());
            }
            follower.look()?;
        }
        run.put(metric, peak_mib(follower.job.id())?);
    }
    follower.wait_for(files + added.len() as u64)?;
    let delays = (files..).zip(added).map(|(file, at)| (follower.seen[&file] - at).as_secs_f64());
    run.put_spread("delay_s", &Vec::from_iter(delays));
    Ok(())
}
