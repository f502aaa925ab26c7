//! Rows of separated values under a header.

mod header;
mod last_row;
mod names;
mod split;
mod survey;
mod totals;

use header::Header;
use names::{Likeness, Names};
use split::Split;

use crate::cell::{Cell, Found, Kind, Origin, Wanted};
use crate::dialect::{Dialect, TotalsRow};
use crate::error::{BadRow, Refusal, Setting, quoted};
use crate::lines::{skip_lines, unpadded, without_line_end};
use crate::options::ReadOptions;
use crate::warning::Warning;

#[derive(Debug)]
pub(crate) struct CsvParser {
    pub(crate) dialect: Dialect,
    options: ReadOptions,
    file: String,
    may_grow: bool,
    names: Names,
    /// How many cells a row may have: more than the header has names only if the header ends in
    /// columns without a name.
    widths: std::ops::RangeInclusive<usize>,
    /// The column of each wanted field.
    columns: Vec<usize>,
    /// Whether lines above the header start with `#`.
    has_remarks: bool,
    /// The row of units below the header, as it is written but without its line end.
    units: Option<Vec<u8>>,
    all: Vec<Cell>,
}

impl CsvParser {
    /// The parser, its fields' names, and where the header ends.
    pub(crate) fn new(
        text: &[u8],
        is_whole: bool,
        origin: Origin<'_>,
        wanted: &Wanted,
        options: &ReadOptions,
    ) -> Result<Option<(Self, Vec<String>, usize)>, Refusal> {
        let Some(header) = Header::find(text, is_whole, wanted, &options.csv)? else {
            return Ok(None);
        };
        let column_of = |name: &str| match header.columns_of(name)[..] {
            [first, second, ..] => Err(Refusal::new(format!(
                "columns {} and {} are both called {name:?}",
                first + 1,
                second + 1
            ))),
            ref columns => Ok(columns.first().copied()),
        };
        let (mut names, mut columns) = (header.names.clone(), Vec::new());
        match wanted {
            Wanted::Fields(fields) => {
                names.clone_from(fields);
                for name in fields {
                    columns.extend(column_of(name)?);
                }
            }
            Wanted::Columns(fields) => {
                columns.extend(0..names.len());
                for &name in *fields {
                    // A column that has one field's exact name is not also another's.
                    if let Some(column) = column_of(name)?
                        && !fields.contains(&names[column].as_str())
                    {
                        name.clone_into(&mut names[column]);
                    }
                }
            }
            Wanted::Lines => return Err(Refusal::new("it is CSV, and the job reads JSON Lines")),
        }
        let parser = Self {
            options: options.clone(),
            file: origin.name.display().to_string(),
            may_grow: origin.may_grow,
            names: Names::new(header.written(text)),
            widths: header.names.len()..=header.width,
            columns,
            has_remarks: header.start > 0 && text.starts_with(b"#"),
            units: None,
            all: Vec::new(),
            dialect: header.dialect,
        };
        Ok(Some((parser, names, header.end)))
    }

    #[inline]
    pub(crate) fn next(&mut self, bytes: &[u8], is_last: bool, cells: &mut [Cell]) -> Found {
        let found = self.split(bytes, is_last);
        let Found::Row(length) = found else { return found };
        for (cell, &column) in cells.iter_mut().zip(&self.columns) {
            *cell = self.all[column];
        }
        let Dialect { delimiter, quote, .. } = self.dialect;
        let is_filler = |&byte: &u8| byte <= b' ' || byte == delimiter || Some(byte) == quote;
        if !bytes[length..].iter().all(is_filler)
            || self.options.csv.totals_row == Some(TotalsRow::Keep)
        {
            return found;
        }
        let can_wait = !is_last && !self.may_grow && bytes.len() <= self.options.max_row_bytes;
        if can_wait { Found::Unfinished } else { Found::Last(length) }
    }

    /// Splits the row that starts `bytes` into `all`, and says what it is.
    #[inline]
    fn split(&mut self, bytes: &[u8], is_last: bool) -> Found {
        let Some(split) = self.dialect.split(bytes, is_last, &mut self.all) else {
            return Found::Unfinished;
        };
        let row = &bytes[..split.length];
        let is_plain = !split.stray_text
            && !split.has_control
            && self.widths.contains(&self.all.len())
            && match self.all[0].of(row) {
                [] | [b'#', ..] => false,
                first => !self.names.may_hold(first) && !self.is_units(row),
            };
        if is_plain { Found::Row(row.len()) } else { self.examine(row, split) }
    }

    /// Tells data from blank rows, comments, headers and malformed rows.
    #[inline(never)]
    fn examine(&self, row: &[u8], split: Split) -> Found {
        let (content, all) = (unpadded(row, &self.file), &self.all[..]);
        let is_empty = |cell: &Cell| cell.of(row).is_empty();
        // A row that is just `""` is how a lone empty value is written.
        let is_bare = |cell: &Cell| cell.kind == Kind::Bare;
        if all.iter().all(is_empty) && (*self.widths.end() > 1 || all.iter().all(is_bare)) {
            return Found::Nothing(row.len());
        }
        let bad = |cause: &str, setting| Found::Bad(row.len(), BadRow::new(cause).without(setting));
        if split.stray_text {
            let setting = self.cure(content).or(Some(Setting::Quote));
            return bad("a field goes on after its closing quote", setting);
        }
        let (has, needs) = (all.len(), *self.widths.start());
        let fits = has >= needs && all.iter().skip(*self.widths.end()).all(is_empty);
        match self.names.likeness(row, all, &self.columns) {
            Likeness::Same if fits => return Found::Nothing(row.len()),
            Likeness::None => {}
            _ if !self.options.csv.columns.is_empty() => {}
            // Were it only a bad row, all the rows after it could be read by the wrong names.
            _ if fits => {
                let cause = "a second header has the columns in another order; give each table a \
                             file of its own";
                return Found::Refused(Box::new(Refusal::new(cause)));
            }
            _ => return bad("the row is a second header, with other columns", None),
        }
        let has_hole = |cell: Cell| {
            let (bytes, last) = (cell.of(row), |byte: &u8| *byte != 0);
            bytes[..bytes.iter().rposition(last).unwrap_or(0)].windows(2).any(|it| it == [0, 0])
        };
        let is_torn = || match fits {
            true => self.columns.iter().any(|&column| has_hole(all[column])),
            false => content.contains(&0),
        };
        if split.has_control && is_torn() {
            return bad("the row has NUL bytes inside it, as a crash of its writer leaves", None);
        }
        if !fits {
            let fields = if has == 1 { "field" } else { "fields" };
            let cause = format!("the row has {has} {fields}, and the header has {needs}");
            return bad(&cause, self.cure(content));
        }
        if self.is_units(row) {
            return bad(
                "the row is a second header, with words where the others have numbers",
                None,
            );
        }
        if split.has_control && self.options.csv.quote.is_none() && self.is_several_rows(content) {
            let cause = "a quoted field spans lines that could each be a row";
            // Commas are common in long texts, and tabs are not.
            if self.dialect.delimiter == b'\t' {
                return bad(cause, Some(Setting::Quote));
            }
            Warning::Quote.give(&self.file, || format!("{cause}, in {}", quoted(content)));
        }
        if self.dialect.comment.is_empty()
            && content.starts_with(if self.has_remarks { b"#" } else { b"# " })
        {
            Warning::Comment.give(&self.file, || format!("{} is read as data", quoted(content)));
        }
        Found::Row(row.len())
    }

    #[inline]
    fn is_units(&self, row: &[u8]) -> bool {
        self.units.as_ref().is_some_and(|units| without_line_end(row) == units)
    }

    fn is_several_rows(&self, row: &[u8]) -> bool {
        let is_row = |line: &[u8]| {
            let delimiters = memchr::memchr_iter(self.dialect.delimiter, line).count();
            delimiters > 0 && self.widths.contains(&(delimiters + 1))
        };
        let mut lines = row.split(|&byte| byte == b'\n').filter(|it| !it.trim_ascii().is_empty());
        self.dialect.escape.is_none() && lines.clone().count() > 1 && lines.all(is_row)
    }

    /// The setting that a malformed row points to.
    pub(crate) fn cure(&self, row: &[u8]) -> Option<Setting> {
        let Dialect { delimiter, quote, escape, .. } = self.dialect;
        let is_escaped = |it: &[u8]| it[0] == b'\\' && (it[1] == delimiter || Some(it[1]) == quote);
        let is_quoted =
            |field: &[u8]| matches!(field, [b'\'' | b'"', ..] if quote != Some(field[0]));
        if self.dialect.comment.is_empty() && matches!(row, [b'#' | b'`', ..] | [b'/', b'/', ..]) {
            Some(Setting::Comment)
        } else if escape.is_none() && row.windows(2).any(is_escaped) {
            Some(Setting::Escape)
        } else if row.trim_ascii().contains(&b'\n')
            || row.split(|&it| it == delimiter).any(is_quoted)
        {
            Some(Setting::Quote)
        } else {
            None
        }
    }

    /// See [`Parser::skip`](crate::Parser::skip). Only rows with a quote or an escape have to be
    /// split.
    pub(crate) fn skip(&mut self, bytes: &[u8], target: usize, is_last: bool) -> usize {
        let Dialect { quote, escape, .. } = self.dialect;
        let find = |bytes| memchr::memchr2(quote.or(escape)?, escape.or(quote)?, bytes);
        let mut at = 0;
        while at < target.min(bytes.len()) {
            let rest = &bytes[at..];
            let lines = skip_lines(rest, target - at, is_last);
            let Some(special) = find(&rest[..lines]) else { return at + lines };
            at += memchr::memrchr2(b'\n', b'\r', &rest[..special]).map_or(0, |end| end + 1);
            // Rows with quotes come together, so look for the next only after one that has none.
            while at < target {
                let Some(split) = self.dialect.split(&bytes[at..], is_last, &mut self.all) else {
                    return at;
                };
                at += split.length;
                if self.all.iter().all(|cell| cell.kind == Kind::Bare) {
                    break;
                }
            }
        }
        at
    }
}
