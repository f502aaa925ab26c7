//! What the first rows show about a whole file.

use std::collections::BTreeSet;

use super::CsvParser;
use crate::error::quoted;
use crate::lines::without_line_end;
use crate::value::{NumberEvidence, is_absent, is_number};
use crate::warning::Warning;

/// How many rows are compared with the header.
const ROWS: usize = 50;

impl CsvParser {
    /// Looks for a header that does not fit its rows. Says whether the delimiter, or any column of
    /// `sample`, points to decimal commas.
    pub(crate) fn survey(&mut self, mut sample: &[u8], is_whole: bool) -> bool {
        let (mut marks, mut first, mut rows) = (NumberEvidence::default(), None, Vec::new());
        while let Some(split) = self.dialect.split(sample, is_whole, &mut self.all) {
            let (row, rest) = sample.split_at(split.length);
            let values = self.all.iter().map(|cell| cell.of(row));
            values.clone().for_each(|value| marks.observe(value));
            if rows.len() < ROWS && values.clone().any(|value| !value.is_empty()) {
                first.get_or_insert(row);
                rows.push(Vec::from_iter(values));
            }
            sample = rest;
        }
        if let Some(first) = first {
            self.look_for_units(first, &rows);
            self.look_for_row_names(&rows);
        }
        match self.dialect.delimiter {
            b';' => true,
            // Here a comma in a value is more often that of a list.
            b',' => marks.has_decimal_comma() && !marks.has_decimal_point(),
            _ => marks.has_decimal_comma(),
        }
    }

    /// A row of units has no number, and words above the numbers of the other rows.
    fn look_for_units(&mut self, row: &[u8], rows: &[Vec<&[u8]>]) {
        let Some((first, others)) = rows.split_first() else { return };
        if first.iter().any(|value| is_number(value)) {
            return;
        }
        let is_filled = |value: &&[u8]| !is_absent(value) && !self.options.nulls.has(value);
        let (mut units, mut labels) = (0, 0);
        for (column, value) in first.iter().enumerate().filter(|(_, value)| is_filled(value)) {
            let mut below =
                others.iter().filter_map(|row| row.get(column).copied()).filter(is_filled);
            if below.next().is_some_and(is_number) && below.all(is_number) {
                units += 1;
            } else if !matches!(value, [b'[', .., b']'] | [b'(', .., b')']) {
                labels += 1;
            }
        }
        match (units, labels) {
            (1.., 0) => self.units = Some(without_line_end(row).to_vec()),
            (2.., _) => Warning::SecondHeader.give(&self.file, || {
                let row = quoted(row.trim_ascii());
                format!("{row} is read as data, though it has words where other rows have numbers")
            }),
            _ => {}
        }
    }

    /// R leaves its rows' names out of the header. If the last column is empty, such a file looks
    /// like one whose rows end in a delimiter.
    fn look_for_row_names(&self, rows: &[Vec<&[u8]>]) {
        if rows.iter().all(|row| row.len() == self.widths.end() + 1)
            && rows.iter().any(|row| row[row.len() - 1].is_empty())
            && BTreeSet::from_iter(rows.iter().map(|row| row[0])).len() == rows.len()
        {
            Warning::RowNames.give(&self.file, || {
                "the rows have one field more than the header, and the last is left out".to_owned()
            });
        }
    }
}
