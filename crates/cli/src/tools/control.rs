//! The commands that ask a running job for something. Each is one call of `RemoteJob`.

use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use holdpoint::{RemoteError, RemoteJob, StopOptions};
use serde_json::json;

use super::out::print;
use crate::duration;
use crate::failure::Usage;

#[derive(Debug, Args)]
pub(crate) struct Running {
    /// The running job's checkpoint location: a folder or an s3:// URL
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    checkpoints: String,

    /// How long the job has to take the request
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration::parse_positive)]
    timeout: Duration,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Stop {
    #[command(flatten)]
    job: Running,

    /// Have the job copy its last checkpoint to this new folder or s3:// URL
    #[arg(long, value_name = "DESTINATION", value_parser = NonEmptyStringValueParser::new())]
    savepoint: Option<String>,

    /// Write out open windows and final totals, as at the end of input; the job will not resume
    #[arg(long, visible_alias = "drain")]
    close_windows: bool,
}

impl Running {
    fn ask<T>(&self, call: impl FnOnce(&RemoteJob) -> Result<T, RemoteError>) -> anyhow::Result<T> {
        let inside = Path::new(&self.checkpoints).join(".checkpoints");
        let job = RemoteJob::open(&self.checkpoints).map_err(|error| Usage(error.to_string()))?;
        call(&job.timeout(self.timeout)).map_err(|error| match error {
            RemoteError::NoJob { .. } if inside.is_dir() => {
                anyhow!("{error}; try {}", inside.display())
            }
            _ => error.into(),
        })
    }

    fn show(&self, json: &serde_json::Value, line: &str) -> anyhow::Result<()> {
        print(|out| if self.json { out.json(json) } else { out.line(line) })
    }
}

pub(super) fn checkpoint(job: &Running) -> anyhow::Result<()> {
    let id = job.ask(RemoteJob::checkpoint)?;
    job.show(&json!({ "checkpoint": id }), &format!("committed checkpoint {id}"))
}

pub(super) fn stop(Stop { job, savepoint, close_windows }: &Stop) -> anyhow::Result<()> {
    let open = |place| holdpoint::storage::open(place).map_err(|error| Usage(error.to_string()));
    let savepoint = savepoint.as_deref().map(open).transpose()?.map(|it| it.location());
    let options = StopOptions::new().close_windows(*close_windows);
    let options = savepoint.iter().fold(options, StopOptions::savepoint);
    let stopped = job.ask(|job| job.stop_with(options))?;
    let how = if stopped.finished { "finished" } else { "stopped" };
    let line = match (stopped.checkpoint, &savepoint) {
        (Some(id), Some(place)) => format!("{how} at checkpoint {id}, which is saved to {place}"),
        (Some(id), None) => format!("{how} at checkpoint {id}"),
        (None, _) => format!("{how} without a last checkpoint; nothing is lost"),
    };
    let (id, finished) = (stopped.checkpoint, stopped.finished);
    job.show(&json!({ "checkpoint": id, "finished": finished, "savepoint": savepoint }), &line)
}
