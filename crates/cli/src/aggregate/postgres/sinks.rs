//! The sinks.

use std::error::Error;

use holdpoint::postgres::{Database, PostgresError, PostgresSink};
use holdpoint::{BoxError, Stream};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{PostgresOptions, side_table};
use crate::aggregate::table::Table;
use crate::aggregate::{Options, output};
use crate::failure::Usage;

impl PostgresOptions {
    pub(super) fn load(&self, url: &str) -> Result<(), Usage> {
        let mut database =
            Database::new(url).map_err(|error| Usage(format!("--output: {error}")))?;
        if let Some(password) = std::env::var_os("PGPASSWORD") {
            database = database.password(password.as_encoded_bytes());
        }
        self.database.get_or_init(|| database);
        Ok(())
    }

    fn place(&self) -> (&Database, &str) {
        self.database.get().zip(self.table.as_deref()).expect("the options were checked")
    }

    pub(in crate::aggregate) fn results<T: Serialize + 'static>(
        &self,
        rows: Stream<T>,
        layout: &Table,
    ) {
        let (database, table) = self.place();
        let mut sink = PostgresSink::with_columns(database, table, layout.columns.clone());
        if self.upsert {
            sink = sink.upsert(layout.unique.iter().copied());
        }
        sink = self.dead_letter_table.iter().fold(sink, PostgresSink::dead_letter_table);
        rows.sink(output::RESULTS, sink.allow_missing_output(self.allow_missing_output));
    }
}

/// Writes the late or the rejected rows, as the JSON that a file would have.
pub(in crate::aggregate) fn side<T: 'static>(
    records: Stream<T>,
    name: &str,
    options: &Options,
    encode: impl Fn(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
) {
    let (database, table) = options.postgres.place();
    let json = records.try_map(move |record| -> Result<_, BoxError> {
        let mut json = Vec::new();
        encode(&record, &mut json)?;
        Ok(RawValue::from_string(String::from_utf8(json)?)?)
    });
    let sink = PostgresSink::json(database, side_table(table, name));
    json.sink(name, sink.allow_missing_output(options.postgres.allow_missing_output));
}

pub(crate) fn advice(cause: &(dyn Error + Send + Sync + 'static)) -> Option<&'static str> {
    match cause.downcast_ref()? {
        PostgresError::Row { .. } => Some("mend the table, or pass --dead-letter-table NAME"),
        PostgresError::MissingOutput { .. } => {
            Some("start from an earlier savepoint, or pass --allow-missing-output")
        }
        _ => None,
    }
}
