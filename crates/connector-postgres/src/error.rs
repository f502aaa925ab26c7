use std::error::Error;
use std::io;

use holdpoint_runtime::{BoxError, Permanent};

/// Why a sink cannot write.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PostgresError {
    /// An address or an option is wrong.
    #[error("{0}")]
    #[non_exhaustive]
    Setting(String),
    /// The server stayed away or busy for longer than the patience. A restart may help.
    #[error("PostgreSQL at {server} is unavailable: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// Its hosts, ports and database.
        server: String,
        /// The last error.
        cause: String,
    },
    /// A login, a certificate or a permission was refused.
    #[error("PostgreSQL at {server} refuses: {cause}")]
    #[non_exhaustive]
    Refused {
        /// Its hosts, ports and database.
        server: String,
        /// What the server said.
        cause: String,
    },
    /// The table is missing, or does not fit the records.
    #[error("cannot write to table {table}: {cause}")]
    #[non_exhaustive]
    Table {
        /// Its name.
        table: String,
        /// All that does not fit.
        cause: String,
    },
    /// The table refuses a row. Those before it are written, and the rest wait in the checkpoint:
    /// mend the table, or name a [dead-letter table](crate::PostgresSink::dead_letter_table).
    #[error("table {table} refuses row {number} of a commit, {row}: {cause}")]
    #[non_exhaustive]
    Row {
        /// Its name.
        table: String,
        /// The row's place in its commit, from 1.
        number: usize,
        /// The start of the row, as JSON.
        row: String,
        /// What the server said.
        cause: String,
    },
    /// The database has lost output that it had committed, or is another one. Start from a savepoint
    /// before that output, or [go on without it](crate::PostgresSink::allow_missing_output).
    #[error(
        "the database has gone back in time, or is another one: it lacks what worker {worker} wrote \
         after checkpoint {after}, up to checkpoint {until}"
    )]
    #[non_exhaustive]
    MissingOutput {
        /// The worker, as it was numbered then.
        worker: u32,
        /// The last checkpoint whose output is whole, or 0.
        after: u64,
        /// The last checkpoint whose output is known to be missing.
        until: u64,
    },
}

impl PostgresError {
    /// As a step returns it, marked if a restart would not help.
    pub(crate) fn for_job(self) -> BoxError {
        match self {
            Self::Unavailable { .. } => self.into(),
            _ => Permanent::new(self).into(),
        }
    }
}

/// What to do about an error of the client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reaction {
    Retry,
    /// It is about one of the rows.
    FindRow,
    Fail,
}

pub(crate) fn reaction(error: &tokio_postgres::Error) -> Reaction {
    let Some(code) = error.code().map(|code| code.code()) else {
        // rustls reports a refused certificate as invalid data.
        let io = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
        let is_cut = io.is_some_and(|io| io.kind() != io::ErrorKind::InvalidData);
        return if is_cut || error.is_closed() { Reaction::Retry } else { Reaction::Fail };
    };
    match (&code[..2], code) {
        // Connections, deadlocks, resources, shutdowns, I/O; a standby, idleness, a lock.
        ("08" | "40" | "53" | "57" | "58", _) | (_, "25006" | "25P03" | "55P03") => Reaction::Retry,
        // One key twice, values, constraints, a view's check, sizes, a trigger's exception.
        ("21" | "22" | "23" | "44" | "54" | "P0", _) => Reaction::FindRow,
        _ => Reaction::Fail,
    }
}

/// The error with its causes, on one line.
pub(crate) fn describe(error: &tokio_postgres::Error) -> String {
    let Some(said) = error.as_db_error() else {
        let causes = std::iter::successors(Some(error as &dyn Error), |error| (*error).source());
        return Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    };
    // For a value that cannot be read, only the context names the column.
    let column = said.where_().and_then(|at| at.split_once(", column ")?.1.split_once(": "));
    match column {
        Some((column, _)) => format!("column `{column}`: {}", said.message()),
        None => said.message().to_owned(),
    }
}
