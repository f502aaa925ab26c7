//! Gathers rows on the worker.

use std::{fmt, mem};

use holdpoint_runtime::{BoxError, CheckpointId, Hook, SinkWriter};

use crate::encode;
use crate::error::PostgresError;
use crate::marker::Mark;
use crate::name::TableName;

/// Appends a record's line, without its end.
pub(crate) type Encode<T> = Box<dyn FnMut(&T, &mut String) -> Result<(), encode::Error>>;

/// The rows between two barriers.
#[derive(Debug)]
pub struct Sealed {
    pub(crate) mark: Mark,
    pub(crate) rows: String,
}

/// The half of a [`PostgresSink`](crate::PostgresSink) that runs on the worker.
pub struct Writer<T> {
    pub(crate) table: TableName,
    pub(crate) encode: Encode<T>,
    pub(crate) epoch: u64,
    pub(crate) buffer_bytes: usize,
    pub(crate) rows: String,
    /// Keeps the last mark in every checkpoint.
    pub(crate) marks: Hook<Mark>,
}

impl<T: 'static> SinkWriter<T> for Writer<T> {
    type Sealed = Sealed;

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        for record in &records {
            (self.encode)(record, &mut self.rows).map_err(|error| {
                let cause = format!("a record cannot be made a row: {error}");
                PostgresError::Table { table: self.table.to_string(), cause }.for_job()
            })?;
            self.rows.push('\n');
        }
        Ok(())
    }

    fn seal(&mut self, id: CheckpointId) -> Result<Option<Sealed>, BoxError> {
        if self.rows.is_empty() {
            return Ok(None);
        }
        let mark = Mark { epoch: self.epoch, checkpoint: id.get() };
        self.marks.hand_over(mark)?;
        Ok(Some(Sealed { mark, rows: mem::take(&mut self.rows) }))
    }

    fn is_full(&self) -> bool {
        self.rows.len() >= self.buffer_bytes
    }
}

impl<T> fmt::Debug for Writer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer").field("table", &self.table).finish_non_exhaustive()
    }
}
