//! Decides what becomes of a last row, by reading the rows above it again.

use std::io::{self, Read};

use super::totals::{self, Sums, Verdict};
use super::{CsvParser, TotalsRow};
use crate::cell::Found;
use crate::error::{BadRow, Setting, quoted};
use crate::options::ReadOptions;
use crate::warning::Warning;

impl CsvParser {
    /// See [`Parser::last_row`](crate::Parser::last_row). `above` opens the rows before it.
    pub(crate) fn last_row<R: Read>(
        &mut self,
        row: &[u8],
        (offset, is_last): (u64, bool),
        above: impl FnOnce(&ReadOptions) -> io::Result<R>,
    ) -> io::Result<Found> {
        let drops = self.options.csv.totals_row == Some(TotalsRow::Drop);
        let is_thorough = drops && !self.may_grow;
        let cells = self.all.iter().map(|cell| cell.of(row));
        let verdict = match Sums::new(cells, &self.options.nulls, self.may_grow) {
            Some(sums) if offset <= totals::MAX_BYTES || is_thorough => {
                self.add_up(sums, above(&self.options)?, is_thorough)?
            }
            _ => None,
        };
        let warn = |cause| {
            let row = quoted(row.trim_ascii());
            Warning::Totals.give(&self.file, || format!("the last row, {row}, {cause}"));
        };
        Ok(match verdict {
            None => {
                if is_thorough {
                    warn("does not hold the totals of the others, and is read as data");
                }
                Found::Row(row.len())
            }
            Some(Verdict::Possible) if !drops && (is_last || self.may_grow) => {
                warn("is read as data, though it may hold the totals of the others");
                Found::Row(row.len())
            }
            Some(_) if !is_last => {
                if self.may_grow && !drops {
                    warn("holds the totals of the others, and is read only if more rows follow");
                }
                Found::Unfinished
            }
            Some(_) if drops => Found::Nothing(row.len()),
            Some(_) => {
                let bad = BadRow::new("the last row holds the totals of the others");
                Found::Bad(row.len(), bad.without(Some(Setting::TotalsRow)))
            }
        })
    }

    fn add_up(
        &mut self,
        mut sums: Sums,
        mut text: impl Read,
        is_thorough: bool,
    ) -> io::Result<Option<Verdict>> {
        let (mut bytes, mut at, mut is_last) = (Vec::new(), 0, false);
        while is_thorough || sums.may_match() {
            match self.split(&bytes[at..], is_last) {
                Found::Unfinished if is_last => return Ok(sums.verdict()),
                Found::Unfinished => {
                    bytes.drain(..std::mem::take(&mut at));
                    let wanted = bytes.len().max(32 << 10);
                    is_last = text.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted;
                }
                Found::Row(length) | Found::Last(length) => {
                    sums.add(&bytes[at..], &self.all);
                    at += length;
                }
                Found::Nothing(length) | Found::Bad(length, _) => at += length,
                Found::Refused(_) => break,
            }
        }
        Ok(None)
    }
}
