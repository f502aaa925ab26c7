use std::io::{self, Read};

use crate::cell::{Cell, Found, Origin, Wanted};
use crate::context::{Context, Evidence};
use crate::csv::CsvParser;
use crate::decode::text_of;
use crate::error::{BadRow, Refusal, Setting};
use crate::json::JsonParser;
use crate::lines::{line, skip_lines, unpadded};
use crate::options::{Format, ReadOptions};
use crate::row::Row;
use crate::rows::Rows;

#[derive(Debug)]
enum Syntax {
    Csv(Box<CsvParser>),
    Json(JsonParser),
    /// With the file's name.
    Lines(String),
}

/// Finds the rows of one file.
#[derive(Debug)]
pub struct Parser {
    syntax: Syntax,
    cells: Vec<Cell>,
    context: Context,
    /// Where the first row starts, after any byte-order mark, title and header.
    pub first_row: usize,
}

impl Parser {
    /// How much of a file decides how its numbers and dates are spelled.
    pub const SAMPLE_BYTES: usize = 64 << 10;

    /// Works out a file's layout from its `start`. `None` asks for more of it; if `is_whole`, the
    /// file has no rows.
    ///
    /// # Errors
    /// The file is not of its format, or lacks a wanted field.
    pub fn for_file(
        start: &[u8],
        is_whole: bool,
        origin: Origin<'_>,
        wanted: &Wanted,
        options: &ReadOptions,
    ) -> Result<Option<Self>, Refusal> {
        let file = origin.name.display().to_string();
        let text = unpadded(start, &file);
        let content = text.trim_ascii_start();
        if content.is_empty() || !is_whole && memchr::memchr2(b'\n', b'\r', content).is_none() {
            return Ok(None);
        }
        let mut first_row = start.len() - text.len();
        let format = options.format.or_else(|| Format::of_name(origin.name));
        let (syntax, names) = match format.unwrap_or_else(|| Format::of_content(text)) {
            Format::Csv => {
                let Some((parser, names, header_end)) =
                    CsvParser::new(text, is_whole, origin, wanted, options)?
                else {
                    return Ok(None);
                };
                first_row += header_end;
                (Syntax::Csv(Box::new(parser)), names)
            }
            Format::JsonLines => match wanted {
                Wanted::Fields(names) => {
                    crate::json::refuse_documents(content)?;
                    let sample = &text[..text.len().min(Self::SAMPLE_BYTES)];
                    (
                        Syntax::Json(JsonParser::new(&file, names).with_aliases_from(sample)),
                        names.clone(),
                    )
                }
                _ => (Syntax::Lines(file.clone()), Vec::new()),
            },
        };
        let sample = &start[first_row..start.len().min(first_row + Self::SAMPLE_BYTES)];
        let is_whole = is_whole && sample.len() < Self::SAMPLE_BYTES;
        Ok(Some(Self { first_row, ..Self::new(syntax, (file, names), sample, is_whole, options) }))
    }

    /// A parser for JSON objects that come one at a time.
    pub(crate) fn for_messages(names: Vec<String>, options: &ReadOptions) -> Self {
        Self::new(
            Syntax::Json(JsonParser::new("", &names)),
            (String::new(), names),
            &[],
            true,
            options,
        )
    }

    fn new(
        mut syntax: Syntax,
        (file, names): (String, Vec<String>),
        mut sample: &[u8],
        is_whole: bool,
        options: &ReadOptions,
    ) -> Self {
        let mut cells = vec![Cell::default(); names.len()];
        let mut evidence = Evidence::new(names.len());
        evidence.file = file;
        if let Syntax::Csv(parser) = &mut syntax {
            evidence.dialect = parser.dialect.clone();
            evidence.commas_likely = parser.survey(sample, is_whole);
        }
        loop {
            let length = match syntax.next(sample, is_whole, &mut cells) {
                Found::Row(length) | Found::Last(length) => {
                    evidence.observe(sample, &cells, &options.nulls);
                    length
                }
                Found::Nothing(length) | Found::Bad(length, _) => length,
                Found::Unfinished | Found::Refused(_) => break,
            };
            sample = &sample[length..];
        }
        Self { syntax, cells, context: evidence.conclude(names, options), first_row: 0 }
    }

    /// Looks at the row that starts `bytes`. `is_last` says that nothing will follow them.
    #[inline(always)]
    pub fn next(&mut self, bytes: &[u8], is_last: bool) -> Found {
        self.syntax.next(bytes, is_last, &mut self.cells)
    }

    /// Settles what the [`Found::Last`] `row` is, which starts at `offset` of the text. It may read
    /// the file again, from the start of its `raw` bytes.
    ///
    /// # Errors
    /// Those of [`decode`](crate::decode) and of its text.
    #[cold]
    pub fn last_row(
        &mut self,
        row: &[u8],
        (offset, is_last): (u64, bool),
        raw: impl Read + 'static,
    ) -> io::Result<Found> {
        let Syntax::Csv(parser) = &mut self.syntax else { return Ok(Found::Row(row.len())) };
        let first_row = self.first_row as u64;
        parser.last_row(row, (offset, is_last), |options| {
            let mut text = text_of(raw, options, true)?.text.take(offset);
            io::copy(&mut text.by_ref().take(first_row), &mut io::sink())?;
            Ok(text)
        })
    }

    /// Why the `rest` of a file, which is [`Found::Unfinished`], is no row.
    pub fn open_quote(&self, rest: &[u8]) -> Refusal {
        let cure = if let Syntax::Csv(parser) = &self.syntax { parser.cure(rest) } else { None };
        Refusal::new("a quote opens in this row and is never closed")
            .without(cure.unwrap_or(Setting::Quote))
    }

    /// Takes all of `bytes`, line ends too, as one JSON object.
    pub(crate) fn message(&mut self, bytes: &[u8]) -> Result<(), BadRow> {
        match &mut self.syntax {
            Syntax::Json(parser) => parser.object(bytes, &mut self.cells),
            _ => unreachable!("only a JSON parser is given messages"),
        }
    }

    /// The row that was last found in `bytes`.
    #[inline]
    pub fn row<'a>(&'a self, bytes: &'a [u8]) -> Row<'a> {
        Row { bytes, cells: &self.cells, context: &self.context }
    }

    /// An empty store for the rows that it finds.
    pub fn rows(&self) -> Rows {
        Rows::with(self.context.clone())
    }

    /// The format that it reads.
    #[inline]
    pub fn format(&self) -> Format {
        if matches!(self.syntax, Syntax::Csv(_)) { Format::Csv } else { Format::JsonLines }
    }

    /// Passes over whole rows, up to the first that starts at or after `target`, and says how many
    /// bytes they hold. It stops early where `bytes` run out.
    pub fn skip(&mut self, bytes: &[u8], target: usize, is_last: bool) -> usize {
        match &mut self.syntax {
            Syntax::Csv(parser) => parser.skip(bytes, target, is_last),
            _ => skip_lines(bytes, target, is_last),
        }
    }
}

impl Syntax {
    #[inline(always)]
    fn next(&mut self, bytes: &[u8], is_last: bool, cells: &mut [Cell]) -> Found {
        match self {
            Self::Json(parser) => parser.next(bytes, is_last, cells),
            Self::Csv(parser) => parser.next(bytes, is_last, cells),
            Self::Lines(file) => match line(bytes, is_last) {
                None => Found::Unfinished,
                Some((line, length)) if unpadded(line, file).trim_ascii().is_empty() => {
                    Found::Nothing(length)
                }
                Some((_, length)) => Found::Row(length),
            },
        }
    }
}
