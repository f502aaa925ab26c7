//! Results as rows with columns, for CSV, Parquet and PostgreSQL.

use std::rc::Rc;

use holdpoint::Timestamp;
use holdpoint::file::{Columns, Decimal};
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};

use super::key::Key;
use super::query::{Function, Query};
use super::totals::{Group, Grouped, Totals};

/// The columns of one query.
pub(super) struct Table {
    pub(super) columns: Columns,
    /// Those that tell one group from another.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(super) unique: Vec<&'static str>,
    measures: Vec<String>,
    has_end: bool,
    has_lists: bool,
}

impl Table {
    /// Unless it `has_lists`, several keys are one text of JSON.
    pub(super) fn new(query: &Query, has_end: bool, has_lists: bool) -> Self {
        let mut columns = match query.keys.len() {
            0 => Columns::new(),
            2.. if has_lists => Columns::new().column::<Vec<Key>>("key"),
            _ => Columns::new().column::<Key>("key"),
        };
        let start = query.time.map(|_| "window_start");
        let times = start.into_iter().chain(has_end.then_some("window_end"));
        // Counts are signed, since many readers have no other integers.
        columns = times.fold(columns, Columns::column::<Timestamp>).column::<i64>("count");
        for measure in &query.measures {
            columns = match measure.function {
                Function::Mean => columns.column::<Option<f64>>(&measure.column),
                Function::Distinct => columns.column::<i64>(&measure.column),
                _ => columns.column::<Option<Decimal>>(&measure.column),
            };
        }
        let unique = query.keys.first().map(|_| "key").into_iter().chain(start).collect();
        let measures = query.measures.iter().map(|measure| measure.column.clone()).collect();
        Self { columns, unique, measures, has_end, has_lists }
    }
}

/// A result in a table.
pub(super) struct TableRow<T>(pub(super) Rc<Table>, pub(super) T);

impl<T: Grouped> Serialize for TableRow<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (table, Group { key, window, totals }) = (&self.0, self.1.group());
        let mut row = serializer.serialize_map(None)?;
        match key {
            [] => {}
            [one] => row.serialize_entry("key", one)?,
            several if table.has_lists => row.serialize_entry("key", several)?,
            several => {
                let json = serde_json::to_string(several).map_err(S::Error::custom)?;
                row.serialize_entry("key", &json)?;
            }
        }
        if let Some((start, end)) = window {
            row.serialize_entry("window_start", &start)?;
            if table.has_end {
                row.serialize_entry("window_end", &end)?;
            }
        }
        row.serialize_entry("count", &(totals.count() as i64))?;
        for (column, value) in table.measures.iter().zip(totals.results()) {
            row.serialize_entry(column, &value)?;
        }
        row.end()
    }
}
