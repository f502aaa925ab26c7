//! Fetches and parses one object. All of this blocks, and so runs off the worker.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use holdpoint_formats::{
    BadRow, Format, Found, LineCount, Origin, Parser, ReadOptions, Refusal, Rows, Wanted, decode,
    is_parquet, without_line_end,
};
use holdpoint_storage::Bytes;

use super::listing::{Listed, io_error};
use super::position::Progress;
use crate::input::Problem;
use crate::source::cursor::too_long;
#[cfg(feature = "parquet")]
use crate::source::parquet::Batches;
use crate::source::ranges::Share;

/// The first request is small, since it may show that the object is another worker's.
const FIRST_BYTES: u64 = 256 << 10;
const REQUEST_BYTES: u64 = 8 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// Some rows of an object, in order.
pub(super) struct Block {
    pub(super) rows: Rows,
    pub(super) places: Places,
}

pub(super) enum Places {
    /// One for each of the rows, and one for each malformed row between them.
    Text { lines: Vec<Line>, format: Format, encoding: &'static str },
    /// The number of the first row, and how many the object has.
    #[cfg(feature = "parquet")]
    Parquet { first: u64, total: u64 },
}

pub(super) struct Line {
    /// The line on which the row starts.
    pub(super) number: u64,
    /// All text up to its end.
    pub(super) after: LineCount,
    pub(super) bad: Option<BadRow>,
}

/// What a thread needs to read an object.
pub(super) struct Order {
    pub(super) listed: Listed,
    pub(super) wanted: Wanted,
    pub(super) options: ReadOptions,
    pub(super) share: Share,
    pub(super) progress: Progress,
}

impl Order {
    /// Hands `take` each block of the share that is not done, until it returns `false`.
    pub(super) fn read(self, take: &mut dyn FnMut(Block) -> bool) -> Result<(), Problem> {
        let (size, name) = (self.listed.object.size_bytes, Path::new(&self.listed.object.path));
        let head = fetch(&self.listed, 0..size.min(FIRST_BYTES))?;
        if !is_parquet(name, &head) {
            return if self.share.is_first() { self.text(head, take) } else { Ok(()) };
        }
        #[cfg(not(feature = "parquet"))]
        return Err(crate::source::no_parquet());
        #[cfg(feature = "parquet")]
        {
            let listed = self.listed;
            let fetch = move |range: Range<u64>| match range.end <= head.len() as u64 {
                true => Ok(head.slice(range.start as usize..range.end as usize)),
                false => fetch(&listed, range),
            };
            let mut batches = Batches::open(
                (size, Box::new(fetch)),
                (&self.wanted, &self.options),
                self.share,
                &self.progress.rows,
            )?;
            loop {
                let mut rows = batches.rows();
                let Some(first) = batches.fill(&mut rows)? else { return Ok(()) };
                if !take(Block { rows, places: Places::Parquet { first, total: batches.total() } })
                {
                    return Ok(());
                }
            }
        }
    }

    fn text(self, head: Bytes, take: &mut dyn FnMut(Block) -> bool) -> Result<(), Problem> {
        let options = &self.options;
        let raw = |bytes: Bytes, at| Onwards {
            listed: self.listed.clone(),
            next: at + bytes.len() as u64,
            bytes,
        };
        let decoded = decode(raw(head.clone(), 0), options, false)?;
        let (is_raw, encoding) =
            (decoded.is_none(), decoded.as_ref().map_or("UTF-8", |it| it.encoding.name()));
        let reader =
            decoded.map_or_else(|| Box::new(raw(head.clone(), 0)) as _, |decoded| decoded.text);
        let mut text =
            Text { reader, bytes: Vec::new(), at: 0, is_last: false, read: LineCount::default() };
        let origin = Origin { name: self.listed.object.path.as_ref(), may_grow: false };
        let mut parser = loop {
            text.fill()?;
            match Parser::for_file(&text.bytes, text.is_last, origin, &self.wanted, options)? {
                Some(parser)
                    if text.is_last
                        || text.bytes.len() >= parser.first_row + Parser::SAMPLE_BYTES =>
                {
                    break parser;
                }
                None if text.bytes.len() > options.held_row_bytes() => {
                    return Err(too_long(options).at(1).into());
                }
                None if text.is_last => return Ok(()),
                _ => {}
            }
        };
        text.consume(parser.first_row);
        if let Some((done, before)) = self.progress.text.clone() {
            if before != encoding {
                let cause =
                    format!("a part of it was read as {before}, so it cannot go on as {encoding}");
                return Err(Refusal::new(cause).into());
            }
            if is_raw {
                text = Text {
                    reader: Box::new(raw(Bytes::new(), done.offset)),
                    bytes: Vec::new(),
                    at: 0,
                    is_last: false,
                    read: done,
                };
            }
            while text.read.offset < done.offset {
                if text.unread().is_empty() && !text.fill()? {
                    return Err(Problem::Changed);
                }
                text.consume(
                    (done.offset - text.read.offset).min(text.unread().len() as u64) as usize
                );
            }
        }
        loop {
            let (mut rows, mut lines) = (parser.rows(), Vec::new());
            let ending =
                text.parse(&mut parser, options, || raw(head.clone(), 0), &mut rows, &mut lines);
            let places = Places::Text { lines, format: parser.format(), encoding };
            // The rows before a fault count, as they do in a local file.
            if !take(Block { rows, places })
                || ending.map(|()| text.is_last && text.unread().is_empty())?
            {
                return Ok(());
            }
            text.fill()?;
        }
    }
}

fn fetch(Listed { bucket, object }: &Listed, range: Range<u64>) -> io::Result<Bytes> {
    pollster::block_on(bucket.read(object, range)).map_err(io_error)
}

/// An object's bytes from some offset on.
struct Onwards {
    listed: Listed,
    bytes: Bytes,
    next: u64,
}

impl Read for Onwards {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.bytes.is_empty() {
            self.bytes = fetch(
                &self.listed,
                self.next..self.listed.object.size_bytes.min(self.next + REQUEST_BYTES),
            )?;
            self.next += self.bytes.len() as u64;
        }
        let count = self.bytes.len().min(into.len());
        into[..count].copy_from_slice(&self.bytes.split_to(count));
        Ok(count)
    }
}

struct Text {
    reader: Box<dyn Read>,
    bytes: Vec<u8>,
    at: usize,
    is_last: bool,
    /// All before `at`.
    read: LineCount,
}

impl Text {
    fn unread(&self) -> &[u8] {
        &self.bytes[self.at..]
    }

    fn consume(&mut self, length: usize) {
        self.read.count(&self.bytes[self.at..][..length]);
        self.at += length;
    }

    /// Says whether there was more. A long row at least doubles, so that parsing it again costs little.
    fn fill(&mut self) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.at));
        let wanted = CHUNK_BYTES.max(self.bytes.len());
        let count = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)?;
        self.is_last = count < wanted;
        Ok(count > 0)
    }

    /// Takes all whole rows. `again` gives the object from its start.
    fn parse(
        &mut self,
        parser: &mut Parser,
        options: &ReadOptions,
        again: impl Fn() -> Onwards,
        rows: &mut Rows,
        lines: &mut Vec<Line>,
    ) -> Result<(), Problem> {
        loop {
            let (number, unread) = (self.read.ended + 1, self.unread());
            let mut found = parser.next(unread, self.is_last);
            if let Found::Last(length) = found {
                found = parser.last_row(
                    &unread[..length],
                    (self.read.offset, self.is_last),
                    again(),
                )?;
            }
            let (length, bad) = match found {
                Found::Unfinished if unread.len() > options.held_row_bytes() => {
                    return Err(too_long(options).at(number).into());
                }
                Found::Unfinished if self.is_last && !unread.is_empty() => {
                    return Err(parser.open_quote(unread).at(number).into());
                }
                Found::Refused(refusal) => return Err(refusal.at(number).into()),
                Found::Unfinished => return Ok(()),
                Found::Nothing(length) => {
                    self.consume(length);
                    continue;
                }
                Found::Row(length) | Found::Bad(length, _) if length > options.max_row_bytes => {
                    if length > options.held_row_bytes() {
                        return Err(too_long(options).at(number).into());
                    }
                    (length, Some(options.long_row()))
                }
                Found::Row(length) | Found::Last(length) => {
                    rows.push(&parser.row(&unread[..length]));
                    (length, None)
                }
                Found::Bad(length, bad) => (length, Some(bad)),
            };
            let bad = bad.map(|bad| bad.with_bytes(without_line_end(&unread[..length])));
            self.consume(length);
            lines.push(Line { number, after: self.read, bad });
        }
    }
}
