//! A JSON row may lack any field, so a misspelt name would turn every value into `null`.

use std::collections::BTreeSet;

use crate::cell::Kind;
use crate::error::unknown_field;
use crate::json::collect_paths;
use crate::row::Row;

/// The message lists the fields of this many rows.
const LISTED_ROWS: u64 = 1000;

/// Looks for wanted fields that none of some JSON rows has.
#[derive(Debug)]
pub struct UnseenFields<'a> {
    names: &'a [String],
    seen: Vec<bool>,
    paths: BTreeSet<String>,
    rows: u64,
}

impl<'a> UnseenFields<'a> {
    /// A search for the fields with these `names`.
    pub fn new(names: &'a [String]) -> Self {
        Self { names, seen: vec![false; names.len()], paths: BTreeSet::new(), rows: 0 }
    }

    /// Takes note of the fields that a row has.
    pub fn observe(&mut self, row: &Row<'_>) {
        for (seen, cell) in self.seen.iter_mut().zip(row.cells) {
            *seen |= cell.kind != Kind::Missing;
        }
        self.rows += 1;
        if self.rows <= LISTED_ROWS {
            collect_paths(row.bytes, &mut self.paths);
        }
    }

    /// Whether every field has been seen.
    pub fn is_empty(&self) -> bool {
        self.seen.iter().all(|&seen| seen)
    }

    /// Says which field is the first that has not been seen, and which the rows have.
    pub fn first(&self) -> Option<String> {
        let field = self.seen.iter().position(|seen| !seen)?;
        Some(unknown_field(&self.names[field], &Vec::from_iter(self.paths.iter().cloned())))
    }
}
