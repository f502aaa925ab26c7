//! `postgres://…` as the output.

#[cfg(feature = "postgres")]
mod sinks;

#[cfg(feature = "postgres")]
pub(crate) use sinks::advice;
#[cfg(feature = "postgres")]
pub(super) use sinks::side;

use clap::Args;

use super::Options;
use crate::failure::Usage;

/// They are known without the feature too, so that its absence gets a clear message.
#[derive(Debug, Args)]
#[command(next_help_heading = "PostgreSQL, as --output postgres://USER@HOST:PORT/DATABASE")]
pub(super) struct PostgresOptions {
    /// The table for the results, as TABLE or SCHEMA.TABLE; columns are matched by name
    #[arg(long, value_name = "NAME", hide = !cfg!(feature = "postgres"))]
    pub(super) table: Option<String>,

    /// Replace the row of each key, or of each key and window, instead of appending
    #[arg(long, requires = "table", hide = !cfg!(feature = "postgres"))]
    upsert: bool,

    /// The table for rows that --table refuses
    #[arg(long, value_name = "NAME", requires = "table", hide = !cfg!(feature = "postgres"))]
    dead_letter_table: Option<String>,

    /// Go on although the database has lost output, as after a restore from a backup
    #[arg(long, requires = "table", hide = !cfg!(feature = "postgres"))]
    allow_missing_output: bool,

    #[cfg(feature = "postgres")]
    #[arg(skip)]
    database: std::sync::OnceLock<holdpoint::postgres::Database>,
}

/// The database's address, if that is the output.
pub(super) fn url(options: &Options) -> Option<&str> {
    let is_url = |text: &&str| text.starts_with("postgres://") || text.starts_with("postgresql://");
    options.output.to_str().filter(is_url)
}

pub(super) fn check(options: &Options) -> Result<(), Usage> {
    let (upsert, windows) = (options.postgres.upsert, &options.windows);
    let mistake = match (url(options), &options.postgres.table) {
        (None, None) => return Ok(()),
        (None, Some(_)) => "--table needs --output postgres://…",
        _ if !cfg!(feature = "postgres") => {
            "this holdpoint cannot write to postgres://; install it with --features postgres"
        }
        (_, None) => "--table is needed when --output is a database",
        _ if upsert && options.query.key.is_empty() && windows.time.is_none() => {
            "--upsert needs a --key or a window to go by"
        }
        _ if upsert && windows.session.is_some() && windows.allowed_lateness.is_some() => {
            "a late row can merge sessions, whose earlier rows --upsert would leave behind"
        }
        _ if options.job.checkpoints.is_none() => {
            "--checkpoints is needed when --output is a database"
        }
        _ if options.job.needs_state_dir() => {
            "--state disk needs --state-dir when --output is a database"
        }
        #[cfg(feature = "postgres")]
        (Some(url), _) => return options.postgres.load(url),
        #[cfg(not(feature = "postgres"))]
        _ => return Ok(()),
    };
    Err(Usage(mistake.to_owned()))
}

/// The saved output for a table means nothing to a file or a topic. The address may change.
pub(super) fn settings(options: &Options) -> Option<(&'static str, String)> {
    Some(("--output", format!("table {}", options.postgres.table.as_ref()?)))
}

/// The table for the late or the rejected rows.
pub(super) fn side_table(table: &str, name: &str) -> String {
    format!("{table}_{name}")
}
