//! The `holdpoint aggregate` command as users run it, timed from start to exit.

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

use crate::run::Run;

pub(crate) fn run(run: &mut Run) -> Result<()> {
    let program = env::current_exe()?.with_file_name("holdpoint");
    let mut command = Command::new(&program);
    command.args(["aggregate", "--key", "user", "--sum", "amount", "--interval", "1s"]);
    command.arg("--input").arg(run.path("input")?).arg("--output").arg(run.path("output")?);
    command.arg("--checkpoints").arg(run.scratch().join("checkpoints"));
    command.arg("--workers").arg(run.number("workers", 2)?.to_string());

    let started = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    run.put("job_s", started.elapsed().as_secs_f64());
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    run.put("peak_rss_mib", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss() as f64 / 1024.0);
    Ok(())
}
