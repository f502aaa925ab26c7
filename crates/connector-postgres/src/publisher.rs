//! Writes commits, a transaction at a time, each from where the marker stands.
//!
//! When the table refuses a transaction's rows, the next one has half as many, until the row at
//! fault is alone. After a success it has twice as many again.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, mem};

use holdpoint_runtime::{BoxError, HookContext, HookError, Publisher};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::commit::{Commit, Target};
use crate::encode;
use crate::error::{PostgresError, Reaction, describe, reaction};
use crate::marker::{Mark, Marker, Reached};
use crate::name::TableName;
use crate::rows::Statements;
use crate::session::{Session, Sql};
use crate::table::Table;
use crate::writer::Sealed;

/// The most that one transaction writes, but for a single row that is longer.
const TRANSACTION_BYTES: usize = 8 << 20;
/// How much of a refused row an error shows.
const SHOWN_CHARS: usize = 300;

pub(crate) const JSON_COLUMN: &str = "record";
const WRITTEN_AT: &str = "written_at timestamptz NOT NULL DEFAULT now()";

/// The half of a [`PostgresSink`](crate::PostgresSink) that runs off the worker.
pub struct PostgresPublisher {
    pub(crate) session: Session,
    pub(crate) target: Target,
    pub(crate) marker: Marker,
    /// The mark of the last commit under that marker.
    pub(crate) previous: Mark,
    /// What the restored checkpoint says that some of the old workers had written.
    pub(crate) expected: BTreeMap<Marker, Mark>,
    pub(crate) dead_letters: Option<TableName>,
    pub(crate) allows_missing_output: bool,
}

/// What one transaction came to.
enum Outcome {
    Done,
    Wrote,
    /// One of `count` rows from `first` on was refused, for this cause.
    Refused {
        first: usize,
        count: usize,
        cause: String,
    },
    /// The marker was short of the commit before.
    Behind(Reached),
}

/// A commit whose lines have been found.
struct Lines<'a> {
    commit: &'a Commit,
    /// Where each line starts, and where the last ends.
    starts: Vec<usize>,
}

impl Lines<'_> {
    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn text(&self, first: usize, count: usize) -> &str {
        &self.commit.rows[self.starts[first]..self.starts[first + count]]
    }

    fn reached(&self, rows: usize) -> Reached {
        Reached { mark: self.commit.mark, rows: if rows < self.len() { rows } else { usize::MAX } }
    }

    /// Writes the next rows, `most` at most.
    async fn write(&self, most: usize, how: &Statements, client: &mut Client) -> Sql<Outcome> {
        let Commit { marker, mark, previous, .. } = self.commit;
        let (transaction, found) = marker.lock(client).await?;
        if found >= Reached::all_of(*mark) {
            return Ok(Outcome::Done);
        } else if found < Reached::all_of(*previous) {
            return Ok(Outcome::Behind(found));
        }
        let first = if found.mark == *mark { found.rows.min(self.len()) } else { 0 };
        let fits = |start: &usize| *start <= self.starts[first] + TRANSACTION_BYTES;
        let count = self.starts[first + 1..].partition_point(fits).max(1);
        let count = count.min(most).min(self.len() - first);
        let written = match how.write(&transaction, self.text(first, count)).await {
            // A deferred constraint refuses only now.
            Ok(()) => marker.commit(transaction, self.reached(first + count)).await,
            failed => failed,
        };
        match written {
            Ok(()) if first + count == self.len() => Ok(Outcome::Done),
            Ok(()) => Ok(Outcome::Wrote),
            Err(error) if reaction(&error) == Reaction::FindRow => {
                Ok(Outcome::Refused { first, count, cause: describe(&error) })
            }
            Err(error) => Err(error),
        }
    }

    /// Row `index` as a JSON object of texts.
    fn json(&self, index: usize) -> String {
        let values = self.commit.target.columns.iter().zip(encode::decode(self.text(index, 1)));
        serde_json::json!(BTreeMap::from_iter(values)).to_string()
    }

    /// Writes row `index` to `table` in its place, if it is still the next.
    async fn divert(
        &self,
        (index, cause): (usize, &str),
        table: &TableName,
        client: &mut Client,
    ) -> Sql<()> {
        let Commit { marker, mark, previous, target, .. } = self.commit;
        let columns = format!("target text, record json, deletes bool, cause text, {WRITTEN_AT}");
        table.ensure(&columns, client).await?;
        let (transaction, found) = marker.lock(client).await?;
        let is_next = match index {
            0 => found >= Reached::all_of(*previous) && found.mark < *mark,
            _ => found == self.reached(index),
        };
        if !is_next {
            return Ok(());
        }
        let sql = format!(
            "INSERT INTO {table} (target, record, deletes, cause) VALUES ($1, $2::json, $3, $4)"
        );
        let deletes = target.deletes && self.text(index, 1).ends_with("\tt\n");
        let (name, row) = (target.table.to_string(), self.json(index));
        let values = [
            (&name as _, Type::TEXT),
            (&row as _, Type::TEXT),
            (&deletes as _, Type::BOOL),
            (&cause as _, Type::TEXT),
        ];
        transaction.query_typed(&sql, &values).await?;
        marker.commit(transaction, self.reached(index + 1)).await
    }
}

impl PostgresPublisher {
    fn write(&mut self, commit: &Commit) -> Result<(), PostgresError> {
        let Commit { target, marker, .. } = commit;
        // A commit that is written already needs no table, which may have changed since.
        if self.read(marker)? >= Reached::all_of(commit.mark) {
            return Ok(());
        }
        if target.creates {
            let columns = format!("{JSON_COLUMN} json, {WRITTEN_AT}");
            self.session.persist(async |client| target.table.ensure(&columns, client).await)?;
        }
        let how = Statements::new(target, &Table::of(target, &mut self.session)?);
        let ends = memchr::memchr_iter(b'\n', commit.rows.as_bytes()).map(|at| at + 1);
        let lines = Lines { commit, starts: [0].into_iter().chain(ends).collect() };
        let mut most = usize::MAX;
        loop {
            match self.session.persist(async |client| lines.write(most, &how, client).await)? {
                Outcome::Done => return Ok(()),
                Outcome::Wrote => most = most.saturating_mul(2),
                Outcome::Refused { first, count: 1, cause } => {
                    self.refused(&lines, first, cause)?
                }
                Outcome::Refused { count, .. } => most = count / 2,
                Outcome::Behind(found) => self.missing(marker, found, commit.previous)?,
            }
        }
    }

    fn refused(
        &mut self,
        lines: &Lines<'_>,
        at: usize,
        cause: String,
    ) -> Result<(), PostgresError> {
        let table = lines.commit.target.table.to_string();
        let Some(letters) = &self.dead_letters else {
            let row = lines.json(at).chars().take(SHOWN_CHARS).collect();
            return Err(PostgresError::Row { table, number: at + 1, row, cause });
        };
        tracing::warn!(table, cause, "a refused row goes to {letters}");
        self.session.persist(async |client| lines.divert((at, &cause), letters, client).await)
    }

    fn missing(
        &mut self,
        marker: &Marker,
        found: Reached,
        last: Mark,
    ) -> Result<(), PostgresError> {
        let after = found.mark.checkpoint.saturating_sub(u64::from(found.rows != usize::MAX));
        let error =
            PostgresError::MissingOutput { worker: marker.worker, after, until: last.checkpoint };
        if !self.allows_missing_output {
            return Err(error);
        }
        tracing::warn!(%error, "going on without it");
        self.step_over(marker, last)
    }

    fn read(&mut self, marker: &Marker) -> Result<Reached, PostgresError> {
        self.session.persist(async |client| Ok(marker.lock(client).await?.1))
    }

    /// Counts all up to `mark` as written.
    fn step_over(&mut self, marker: &Marker, mark: Mark) -> Result<(), PostgresError> {
        self.session.persist(async |client| {
            let (transaction, found) = marker.lock(client).await?;
            marker.commit(transaction, found.max(Reached::all_of(mark))).await
        })
    }

    /// Every restored commit has been published, so the database must have all that was ever sealed.
    fn start(&mut self) -> Result<(), PostgresError> {
        for (marker, mark) in mem::take(&mut self.expected) {
            let found = self.read(&marker)?;
            if found < Reached::all_of(mark) {
                self.missing(&marker, found, mark)?;
            }
        }
        let found = self.read(&self.marker.clone())?;
        // After a step back to an older checkpoint, nothing will finish a commit that was cut short.
        self.previous = if found.rows == usize::MAX { found.mark } else { Mark::default() };
        Ok(())
    }
}

impl Publisher for PostgresPublisher {
    type Sealed = Sealed;
    type Commit = Commit;

    fn prepare(&mut self, sealed: &mut Sealed, _: &HookContext) -> Result<Commit, HookError> {
        Ok(Commit {
            target: self.target.clone(),
            marker: self.marker.clone(),
            mark: sealed.mark,
            previous: mem::replace(&mut self.previous, sealed.mark),
            rows: mem::take(&mut sealed.rows),
        })
    }

    fn publish(&mut self, commit: &Commit) -> Result<(), BoxError> {
        self.write(commit).map_err(PostgresError::for_job)
    }

    fn discard_stale(&mut self) -> Result<(), BoxError> {
        self.start().map_err(PostgresError::for_job)
    }

    fn set_aside(&mut self, commit: &Commit, _: &Path) -> Result<(), BoxError> {
        self.step_over(&commit.marker, commit.mark).map_err(PostgresError::for_job)
    }
}

impl fmt::Debug for PostgresPublisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresPublisher").field("target", &self.target).finish_non_exhaustive()
    }
}
