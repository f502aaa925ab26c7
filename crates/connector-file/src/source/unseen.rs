//! A JSON row may lack any field, so a misspelt name would turn every value into `null`. This
//! looks for each field in the first rows before any is read.

use std::collections::BTreeSet;

use super::cursor::Cursor;
use super::identity;
use super::plan::Plan;
use crate::error::{Problem, Refusal, unknown_field};
use crate::input::{Fill, Listed};
use crate::row::{Found, Kind, Wanted};
use crate::{Format, InputError, Setting, json};

const MAX_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 256;
/// The message lists the fields of this many rows.
const LISTED_ROWS: u64 = 1000;

pub(super) fn check<T>(plan: &Plan<T>, files: &[Listed]) -> Result<(), InputError> {
    let Wanted::Fields(names) = &plan.wanted else { return Ok(()) };
    let mut search = Search { seen: vec![false; names.len()], ..Search::default() };
    let mut first = None;
    for listed in files.iter().take(MAX_FILES) {
        let file = identity::open(listed).map_err(InputError::io(&listed.path))?;
        let Some(file) = file else { continue };
        let opened =
            Cursor::open(file, &listed.path, &plan.wanted, &plan.options, plan.inputs.follow);
        let searched = opened.and_then(|it| it.map_or(Ok(()), |cursor| search.file(cursor, plan)));
        match searched {
            Ok(()) | Err(Problem::Cut) => {}
            Err(problem) => return Err(problem.of(&listed.path)),
        }
        first = first.or((search.rows > 0).then_some(&listed.path));
        if search.is_over() {
            break;
        }
    }
    let Some((path, field)) = first.zip(search.seen.iter().position(|seen| !seen)) else {
        return Ok(());
    };
    let known = unknown_field(&names[field], &Vec::from_iter(search.paths));
    let cause = format!("as far as the first rows show, {known}");
    Err(Refusal::new(cause).without(Setting::AllowUnseenFields).of(path))
}

#[derive(Default)]
struct Search {
    seen: Vec<bool>,
    paths: BTreeSet<String>,
    rows: u64,
    bytes: u64,
}

impl Search {
    fn is_over(&self) -> bool {
        self.bytes > MAX_BYTES || self.seen.iter().all(|&seen| seen)
    }

    fn file<T>(&mut self, mut cursor: Cursor, plan: &Plan<T>) -> Result<(), Problem> {
        if cursor.parser.format() == Format::Csv {
            // It opened, so its header has them all.
            self.seen.fill(true);
        }
        while !self.is_over() {
            let bytes = cursor.window.unread();
            let length = match cursor.parser.next(bytes, cursor.is_last) {
                Found::Unfinished if cursor.fill(&plan.options)? == Fill::End => break,
                Found::Unfinished => 0,
                Found::Nothing(length) | Found::Bad(length, _) => length,
                Found::Row(length) => {
                    self.row(&cursor, length);
                    length
                }
            };
            self.bytes += length as u64;
            cursor.window.consume(length);
        }
        Ok(())
    }

    fn row(&mut self, cursor: &Cursor, length: usize) {
        let row = cursor.parser.row(&cursor.window.unread()[..length]);
        for (seen, cell) in self.seen.iter_mut().zip(row.cells) {
            *seen |= cell.kind != Kind::Missing;
        }
        self.rows += 1;
        if self.rows <= LISTED_ROWS {
            json::collect_paths(row.bytes, &mut self.paths);
        }
    }
}
