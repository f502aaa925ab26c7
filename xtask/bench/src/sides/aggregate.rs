//! The `holdpoint aggregate` command, and programs that do the same with the library. Each is timed
//! from start to exit.

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

use crate::run::Run;

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let mut command = Command::new(env::current_exe()?.with_file_name("holdpoint"));
    command.args(["aggregate", "--key", "user", "--sum", "amount", "--interval", "1s"]);
    command.arg("--input").arg(run.path("input")?).arg("--output").arg(run.path("output")?);
    command.arg("--checkpoints").arg(run.scratch().join("checkpoints"));
    command.arg("--workers").arg(run.number("workers", 2)?.to_string());
    time(run, command)
}

pub(crate) fn library(run: &mut Run) -> Result<()> {
    let name = format!("totals-{}", run.choice("form", &["tuned", "plain"])?);
    let mut command = Command::new(env::current_exe()?.with_file_name(name));
    command.args([run.path("input")?, run.path("output")?, run.scratch().join("checkpoints")]);
    time(run, command)
}

fn time(run: &mut Run, mut command: Command) -> Result<()> {
    let started = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    run.put("job_s", started.elapsed().as_secs_f64());
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    run.put("peak_rss_mib", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / 1024.0);
    Ok(())
}
