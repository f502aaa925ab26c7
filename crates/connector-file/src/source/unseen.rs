//! Looks for each wanted JSON field in the first rows, before any is read.

use std::path::Path;

use holdpoint_formats::{Format, Found, Refusal, Setting, UnseenFields, Wanted};

use super::cursor::Cursor;
use super::plan::Plan;
use super::position::has_parquet;
use crate::InputError;
use crate::input::{Fill, Listed, Problem, Unplaced};

pub(super) const MAX_BYTES: u64 = 32 << 20;
pub(super) const MAX_FILES: usize = 256;

pub(super) fn check<T>(plan: &Plan<T>, files: &[Listed]) -> Result<(), InputError> {
    let Wanted::Fields(names) = &plan.wanted else { return Ok(()) };
    let mut search = Search { unseen: UnseenFields::new(names), has_rows: false, bytes: 0 };
    let mut first = None;
    for listed in files.iter().take(MAX_FILES) {
        let file = listed.open().map_err(InputError::io(&listed.path))?;
        let Some(file) = file else { continue };
        if has_parquet(&file, &listed.path).map_err(InputError::io(&listed.path))? {
            continue;
        }
        let opened =
            Cursor::open(file, &listed.path, &plan.wanted, &plan.options, plan.inputs.follow);
        let searched = match opened {
            // It opened, so its header has them all.
            Ok(Some(cursor)) if cursor.parser.format() == Format::Csv => return Ok(()),
            Ok(Some(cursor)) => search.file(cursor, plan),
            other => other.map(drop),
        };
        match searched {
            Ok(()) | Err(Problem::Cut(_)) => {}
            Err(problem) => return Err(problem.of(&listed.path)),
        }
        first = first.or(search.has_rows.then_some(&listed.path));
        if search.is_over() {
            break;
        }
    }
    verdict(first.map(|path| path.as_path()), &search.unseen)
}

/// `first` is the first file that had rows.
pub(super) fn verdict(first: Option<&Path>, unseen: &UnseenFields<'_>) -> Result<(), InputError> {
    let Some((path, known)) = first.zip(unseen.first()) else { return Ok(()) };
    let cause = format!("as far as the first rows show, {known}");
    Err(Refusal::new(cause).without(Setting::AllowUnseenFields).of(path))
}

struct Search<'a> {
    unseen: UnseenFields<'a>,
    has_rows: bool,
    bytes: u64,
}

impl Search<'_> {
    fn is_over(&self) -> bool {
        self.bytes > MAX_BYTES || self.unseen.is_empty()
    }

    fn file<T>(&mut self, mut cursor: Cursor, plan: &Plan<T>) -> Result<(), Problem> {
        while !self.is_over() {
            let bytes = cursor.window.unread();
            let length = match cursor.parser.next(bytes, cursor.is_last) {
                Found::Unfinished if cursor.fill(&plan.options)? == Fill::End => break,
                Found::Unfinished => 0,
                Found::Nothing(length) | Found::Bad(length, _) => length,
                Found::Refused(_) => break,
                Found::Row(length) | Found::Last(length) => {
                    self.unseen.observe(&cursor.parser.row(&cursor.window.unread()[..length]));
                    self.has_rows = true;
                    length
                }
            };
            self.bytes += length as u64;
            cursor.window.consume(length);
        }
        Ok(())
    }
}
