use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Nothing that a healthy job does takes this long, even on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// One life of one process. Dropping it kills the process.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
    pub(crate) started: Instant,
}

impl Process {
    pub(crate) fn start(command: &mut Command, log: PathBuf) -> Result<Self> {
        let child = command.stdin(Stdio::null()).stderr(File::create(&log)?).spawn();
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, log, started: Instant::now() })
    }

    /// Whether it has ended by itself. Ending with a failure is an error.
    pub(crate) fn has_ended(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait()? else { return Ok(false) };
        ensure!(status.success(), "holdpoint ended with {status}: {}", self.said()?);
        Ok(true)
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        // The id of a process that has been waited for may be another's by now.
        if !self.has_ended()? {
            kill(Pid::from_raw(self.child.id().try_into()?), signal)?;
        }
        Ok(())
    }

    pub(crate) fn said(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
