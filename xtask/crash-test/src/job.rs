//! One job of a round: its folders, its command, and the checks at its end.

use std::mem;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::Setup;
use crate::model::Model;
use crate::published::{Published, names};
use crate::round::Round;

pub(crate) struct Job<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) round: &'a Round,
    pub(crate) published: Published,
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) output: PathBuf,
    /// Rows in a second.
    pub(crate) rate: u64,
    scratch: TempDir,
    checkpoints: String,
    model: Model,
}

impl<'a> Job<'a> {
    pub(crate) fn new(setup: &'a Setup, round: &'a Round) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("holdpoint-crash-test-").tempdir()?;
        let flights = &setup.flights;
        let rewritten = match round.lateness_hours {
            Some(_) => Some(flights.scatter(scratch.path(), flights.column(round.sum)?)?),
            None if round.long_keys => {
                Some(vec![flights.lengthen(scratch.path(), flights.column(round.key)?)?])
            }
            None => None,
        };
        let files = rewritten.as_deref().unwrap_or(std::slice::from_ref(flights));
        let mut model = Model::default();
        files.iter().try_for_each(|file| model.add(round, file))?;
        let checkpoints = match &setup.s3 {
            Some(s3) => s3.new_location(),
            None => scratch.path().join("checkpoints").display().to_string(),
        };
        let output = scratch.path().join("out");
        let published = Published::new(output.clone());
        let rate = (flights.rows.len() as f64 / setup.job_time.as_secs_f64()).ceil() as u64;
        let inputs = files.iter().map(|file| file.path.clone()).collect();
        Ok(Self { setup, round, published, inputs, output, rate, scratch, checkpoints, model })
    }

    /// A path among the job's own files.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub(crate) fn command(&self, workers: usize) -> Command {
        self.command_of(&self.setup.program, workers)
    }

    pub(crate) fn command_of(&self, program: &Path, workers: usize) -> Command {
        let Self { setup, round, .. } = self;
        let mut command = Command::new(program);
        command.args(["aggregate", "--key", round.key, "--sum", round.sum, "--interval", "20ms"]);
        command.arg("--input").args(&self.inputs).arg("--output").arg(&self.output);
        command.args(["--checkpoints", &self.checkpoints, "--workers", &workers.to_string()]);
        command.args(["--rate", &self.rate.to_string()]);
        if let Some(hours) = round.window_hours {
            command.args(["--time", "time_hour", "--window", &format!("{hours}h")]);
        }
        if let Some(hours) = round.lateness_hours {
            command.args(["--lateness", &format!("{hours}h"), "--on-bad-row", "skip"]);
        }
        if round.updates {
            command.args(["--emit", "updates"]);
        }
        if round.disk {
            command.args(["--state", "disk", "--state-dir"]).arg(self.path("state"));
            command.args(round.long_keys.then_some("--state-cache-bytes=500000"));
        }
        command.envs(setup.s3.iter().flat_map(|s3| s3.aws_variables()));
        command
    }

    pub(crate) fn check_end(&mut self) -> Result<()> {
        self.published.look()?;
        let (results, set_aside) = self.published.rows()?;
        mem::take(&mut self.model).check(self.round, results, set_aside)?;
        let is_staged = |name: &String| name.starts_with('.') && !name.starts_with(".holdpoint-");
        let staged = names(&self.published.folder).into_iter().find(is_staged);
        ensure!(staged.is_none(), "{staged:?} is left in the output folder");
        let state = names(&self.path("state"));
        ensure!(state.is_empty(), "{state:?} is left in the state folder");
        self.check_checkpoints()
    }

    /// However it was killed, a finished job leaves whole checkpoints and no other file.
    fn check_checkpoints(&self) -> Result<()> {
        let ask = |tool: &str| -> Result<Value> {
            let mut command = Command::new(&self.setup.program);
            command.envs(self.setup.s3.iter().flat_map(|s3| s3.aws_variables()));
            let output = command.args([tool, &self.checkpoints, "--json"]).output()?;
            let said = [output.stdout.as_slice(), &output.stderr].map(String::from_utf8_lossy);
            ensure!(output.status.success(), "`holdpoint {tool}` failed: {}", said.concat());
            Ok(serde_json::from_slice(&output.stdout)?)
        };
        ask("verify")?;
        let left = ask("gc")?;
        let is_empty = |kind: &str| left[kind].as_array().is_some_and(Vec::is_empty);
        let kinds = ["orphans", "undecided", "foreign"];
        ensure!(kinds.into_iter().all(is_empty), "files are left among the checkpoints: {left}");
        Ok(())
    }

    pub(crate) fn keep(self) -> PathBuf {
        self.scratch.keep()
    }
}
