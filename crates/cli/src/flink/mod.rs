//! The commands that read Flink's checkpoints and savepoints, through `holdpoint::flink`.

mod inspect;
mod lines;
mod state;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use holdpoint::flink::{Operator, Summary};

use crate::failure::Usage;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Show a checkpoint's or a savepoint's operators, states and files, and what cannot be carried over
    #[command(after_help = "\
Examples:
  holdpoint flink inspect savepoints/savepoint-3f2a1c-9be07d41c6aa
  holdpoint flink inspect s3://bucket/checkpoints/JOB/chk-41 --json

Exit status: 0, or 1 if a file is missing or damaged.")]
    Inspect(Place),

    /// Print a canonical savepoint's state, one JSON line an entry
    #[command(after_help = "\
Examples:
  holdpoint flink state savepoints/savepoint-3f2a1c-9be07d41c6aa | head
  holdpoint flink state s3://bucket/savepoint --step carriers --state count --key UA

It prints all that it can read. If that leaves something out, it says what, and the exit status is 1.")]
    State {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        filter: state::Filter,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Place {
    /// The folder that holds `_metadata`, or its s3:// URL
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    savepoint: String,

    /// Only the operator with this uid or id
    #[arg(long, value_name = "UID")]
    step: Option<String>,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl Place {
    /// The operators that `--step` selects. Before Flink 2.0 a snapshot has no uids, so this is how one gets its own.
    fn select(&self, summary: &Summary) -> anyhow::Result<Vec<Operator>> {
        let Some(step) = &self.step else { return Ok(summary.operators.clone()) };
        let mut operator = summary.operator(step)?.clone();
        if operator.id != *step {
            operator.uid = Some(step.clone());
        }
        Ok(vec![operator])
    }
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    let (Command::Inspect(place) | Command::State { place, .. }) = &command;
    let is_flinks_scheme =
        ["s3a://", "s3p://"].iter().any(|scheme| place.savepoint.starts_with(scheme));
    if !is_flinks_scheme {
        holdpoint::storage::open(&place.savepoint).map_err(|error| Usage(error.to_string()))?;
    }
    match command {
        Command::Inspect(place) => inspect::run(&place),
        Command::State { place, filter } => state::run(&place, &filter),
    }
}
