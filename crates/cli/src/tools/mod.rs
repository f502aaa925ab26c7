//! The commands that work on any job's checkpoints. Each is a few calls of the library.

mod control;
mod edit;
pub(crate) mod out;
mod tables;
mod verify;

use std::path::Path;

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use clap_complete::Shell;
use holdpoint::CheckpointId;
use holdpoint::inspect::{Checkpoints, Error, StateQuery};

use self::out::{Out, print, size};
pub(crate) use self::verify::with_way_back;
use crate::failure::Usage;

#[derive(Debug, Subcommand)]
pub(crate) enum Tool {
    /// List the retained checkpoints
    #[command(after_help = "\
Examples:
  holdpoint list delays/.checkpoints
  holdpoint list s3://bucket/totals --json")]
    List(Place),

    /// Show one checkpoint by step: entries, bytes, source positions and files
    #[command(after_help = "\
Examples:
  holdpoint inspect delays/.checkpoints
  holdpoint inspect delays/.checkpoints --checkpoint 41 --json")]
    Inspect {
        #[command(flatten)]
        place: Place,
        /// Which checkpoint [default: the newest]
        #[arg(long, value_name = "ID")]
        checkpoint: Option<u64>,
    },

    /// Read every stored file, and name each that is missing or damaged
    #[command(after_help = "\
Examples:
  holdpoint verify delays/.checkpoints
  holdpoint verify savepoints/monday --json

Exit status: 0 if every file is whole, 1 if not.")]
    Verify(Place),

    /// Print a checkpoint's state, one JSON line an entry
    #[command(after_help = "\
Examples:
  holdpoint state delays/.checkpoints | head
  holdpoint state delays/.checkpoints --step totals --key UA
  holdpoint state delays/.checkpoints --parquet tables")]
    State {
        #[command(flatten)]
        place: Place,
        /// Which checkpoint [default: the newest]
        #[arg(long, value_name = "ID")]
        checkpoint: Option<u64>,
        /// Only this step's entries
        #[arg(long, value_name = "NAME")]
        step: Option<String>,
        /// Only this key's entries, given as text or as JSON
        #[arg(long, allow_negative_numbers = true)]
        key: Option<String>,
        /// Print the settings and the types of the states instead, as `edit` takes them
        #[arg(long, conflicts_with_all = ["checkpoint", "step", "key"])]
        schema: bool,
        /// Write a Parquet file for each state instead, to a new or empty folder
        #[cfg(feature = "parquet")]
        #[arg(long, value_name = "FOLDER", conflicts_with = "schema")]
        parquet: Option<String>,
    },

    Edit(edit::Edit),

    /// List the files that no checkpoint needs, or delete them
    #[command(after_help = "\
Examples:
  holdpoint gc delays/.checkpoints
  holdpoint gc s3://bucket/totals --delete

It never deletes a file that a running job may still need, or that holdpoint did not write.")]
    Gc {
        #[command(flatten)]
        place: Place,
        /// Delete the orphans
        #[arg(long)]
        delete: bool,
    },

    /// Copy the newest checkpoint into a self-contained, movable folder
    #[command(after_help = "\
Examples:
  holdpoint savepoint delays/.checkpoints savepoints/monday
  holdpoint aggregate --from savepoints/monday --output more \\
      --input flights.csv --key carrier --sum dep_delay

The job may be running, and carries on.")]
    Savepoint {
        #[command(flatten)]
        place: Place,
        /// A new or empty folder, or an s3:// URL
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        destination: String,
    },

    /// Ask the running job for a checkpoint, and wait for it
    #[command(after_help = "\
Examples:
  holdpoint checkpoint visits/.checkpoints
  holdpoint checkpoint s3://bucket/totals --json

Exit status: 0 if it is committed, 1 if it failed or no job answered.")]
    Checkpoint(control::Running),

    /// Stop the running job at a last checkpoint, and wait for it
    #[command(after_help = "\
Examples:
  holdpoint stop visits/.checkpoints
  holdpoint stop s3://bucket/totals --savepoint s3://bucket/savepoints/monday
  holdpoint stop visits/.checkpoints --close-windows

Exit status: 0 if the job has ended, 1 if that failed or no job answered.")]
    Stop(control::Stop),

    /// Print a script that completes holdpoint's commands in a shell
    #[command(after_help = "\
Examples:
  source <(holdpoint completions bash)
  holdpoint completions fish > ~/.config/fish/completions/holdpoint.fish")]
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Debug, Args)]
pub(crate) struct Place {
    /// A job's checkpoint location or a savepoint: a folder or an s3:// URL
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    checkpoints: String,

    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl Place {
    fn ask<T>(&self, call: impl FnOnce(&Checkpoints) -> Result<T, Error>) -> anyhow::Result<T> {
        let inside = Path::new(&self.checkpoints).join(".checkpoints");
        let checkpoints = Checkpoints::open(&self.checkpoints);
        call(&checkpoints.map_err(|error| Usage(error.to_string()))?).map_err(|error| match error {
            Error::Empty { .. } if inside.is_dir() => anyhow!("{error}; try {}", inside.display()),
            _ => error.into(),
        })
    }

    /// Prints `found` as JSON, or as `table` does.
    fn show<T: serde::Serialize>(
        &self,
        found: &T,
        table: impl FnOnce(&mut Out, &T) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        print(|out| if self.json { out.json(found) } else { table(out, found) })
    }
}

/// `command` describes the whole program, for completions.
pub(crate) fn run(tool: Tool, mut command: clap::Command) -> anyhow::Result<()> {
    match tool {
        Tool::List(place) => {
            place.show(&place.ask(Checkpoints::list)?, |out, all| tables::list(out, all))
        }
        Tool::Inspect { place, checkpoint } => {
            let id = checkpoint.map(CheckpointId::new);
            place.show(&place.ask(|checkpoints| checkpoints.inspect(id))?, tables::inspect)
        }
        Tool::Verify(place) => verify::run(&place),
        Tool::State { place, schema: true, .. } => {
            let declarations = edit::open(&place.checkpoints)?.declarations()?;
            print(|out| declarations.iter().try_for_each(|line| out.json(line)))
        }
        Tool::State {
            place,
            checkpoint,
            step,
            key,
            #[cfg(feature = "parquet")]
            parquet,
            ..
        } => {
            let ids = checkpoint.map(CheckpointId::new).into_iter();
            let query = ids.fold(StateQuery::new(), StateQuery::checkpoint);
            let query = step.into_iter().fold(query, StateQuery::step);
            let query = key.into_iter().fold(query, StateQuery::key);
            let mut entries = place.ask(|checkpoints| checkpoints.state(&query))?;
            #[cfg(feature = "parquet")]
            if let Some(folder) = parquet {
                let files = holdpoint::edit::write_parquet(entries, &folder)?;
                return place.show(&files, |out, files| {
                    let row = |file: &holdpoint::storage::FileHandle| {
                        [file.path().to_owned(), size(file.size_bytes())]
                    };
                    out.table(["FILE", ">SIZE"], files.iter().map(row))
                });
            }
            print(|out| entries.try_for_each(|entry| out.json(&entry?)))
        }
        Tool::Edit(edit) => edit.run(),
        Tool::Gc { place, delete } => {
            let call = if delete { Checkpoints::delete_orphans } else { Checkpoints::orphans };
            place.show(&place.ask(call)?, tables::orphans)
        }
        Tool::Savepoint { place, destination } => {
            holdpoint::storage::open(&destination).map_err(|error| Usage(error.to_string()))?;
            let saved = place.ask(|checkpoints| checkpoints.savepoint(&destination))?;
            place.show(&saved, |out, saved| {
                let (id, size) = (saved.id, size(saved.total_bytes));
                out.line(format_args!("saved checkpoint {id} ({size}) to {destination}"))
            })
        }
        Tool::Checkpoint(job) => control::checkpoint(&job),
        Tool::Stop(stop) => control::stop(&stop),
        Tool::Completions { shell } => {
            // The generator panics if it cannot write, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "holdpoint", &mut script);
            print(|out| out.bytes(&script))
        }
    }
}
