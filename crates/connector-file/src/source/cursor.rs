//! Reads one worker's share of one open file.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::Path;

use holdpoint_formats::{Found, Origin, Parser, Refusal, Wanted, without_line_end};

use super::content::{Mark, hash_first_row, read_at};
use super::plan::{Output, Plan};
use super::position::FilePosition;
use super::ranges::Share;
use crate::input::{Fill, MARK_BYTES, Problem, Window, name_of};
use crate::{BadRow, Format, ReadOptions, Setting};

/// Bounds a turn that finds few rows, as when it passes over the blocks of other workers.
const FILLS_A_TURN: usize = 8;

/// Why a turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Turn {
    More,
    /// The share has no more whole rows, as the file is now.
    Drained,
}

pub(super) struct Cursor {
    pub(super) window: Window,
    pub(super) parser: Parser,
    /// Whether nothing will follow the window's bytes.
    pub(super) is_last: bool,
    may_grow: bool,
    /// The offsets whose rows are being read, or are next.
    range: Range<u64>,
    /// Whether the window has reached the first row of `range`.
    has_arrived: bool,
    head: Option<Mark>,
    /// See [`FilePosition::first_row`].
    pub(super) first_row: Option<u64>,
    /// How many bytes of rows it has read.
    pub(super) read_bytes: u64,
}

impl Cursor {
    /// `None` if the file has no rows, or if it `may_grow`, none yet.
    pub(super) fn open(
        file: File,
        path: &Path,
        wanted: &Wanted,
        options: &ReadOptions,
        may_grow: bool,
    ) -> Result<Option<Self>, Problem> {
        let mut window = Window::open(file, options, may_grow)?;
        // Compressed data says where it ends, so its last row needs no line end.
        let may_grow = may_grow && !window.is_compressed();
        let origin = Origin { name: path, may_grow };
        let (parser, is_last) = loop {
            let has_ended = window.fill()? == Fill::End;
            let (start, is_last) = (window.unread(), has_ended && !may_grow);
            if !has_ended && start.len() < Parser::SAMPLE_BYTES {
                continue;
            }
            match Parser::for_file(start, is_last, origin, wanted, options)? {
                Some(parser)
                    if has_ended || start.len() >= parser.first_row + Parser::SAMPLE_BYTES =>
                {
                    break (parser, is_last);
                }
                None if start.len() > options.held_row_bytes() => {
                    return Err(too_long(options).at(1).into());
                }
                None if has_ended => return Ok(None),
                _ => {}
            }
        };
        let (head, first_row) = (window.head().map(Mark::of_head), hash_first_row(window.unread()));
        window.consume(parser.first_row);
        let (range, has_arrived) = (0..0, true);
        Ok(Some(Self {
            window,
            parser,
            is_last,
            may_grow,
            range,
            has_arrived,
            head,
            first_row,
            read_bytes: 0,
        }))
    }

    /// Pushes the next rows of `share`, and notes them in `position`, even if it then fails.
    pub(super) fn read<T>(
        &mut self,
        plan: &Plan<T>,
        share: Share,
        position: &mut FilePosition,
        path: &Path,
        out: &mut impl Output<T>,
    ) -> Result<Turn, Problem> {
        let mut fills = 0;
        while out.wanted() > 0 && fills < FILLS_A_TURN {
            if self.has_arrived && self.window.offset() >= self.range.end {
                let from = if self.range.end == 0 { 0 } else { self.window.offset() };
                (self.range, self.has_arrived) = (share.next(&position.done, from), false);
                if !share.is_whole() && self.range.start >= position.size {
                    return Ok(Turn::Drained);
                }
            }
            let needs_bytes = match self.has_arrived {
                true => {
                    let before = self.window.offset();
                    let result = self.rows(plan, path, out);
                    self.read_bytes += self.window.offset() - before;
                    self.note(position, before)?;
                    result?
                }
                false => self.approach(position),
            };
            if needs_bytes {
                fills += 1;
                if self.fill(&plan.options)? == Fill::End {
                    return Ok(Turn::Drained);
                }
            }
        }
        Ok(Turn::More)
    }

    /// Gets more bytes for an unfinished row. `End` means that no row is left to read.
    pub(super) fn fill(&mut self, options: &ReadOptions) -> Result<Fill, Problem> {
        let unread = self.window.unread().len();
        if unread > options.held_row_bytes() {
            return Err(too_long(options).at(self.window.line()?).into());
        }
        match (self.is_last, unread) {
            (true, _) if !self.has_arrived && unread == 0 => return Err(Problem::Changed),
            (true, 0) => return Ok(Fill::End),
            (true, _) => {
                let refusal = self.parser.open_quote(self.window.unread());
                return Err(refusal.at(self.window.line()?).into());
            }
            (false, _) => {}
        }
        let has_ended = self.window.fill()? == Fill::End;
        self.is_last = has_ended && !self.may_grow;
        Ok(if has_ended && self.may_grow { Fill::End } else { Fill::More })
    }

    /// Moves towards the first row of the range, and says whether it needs more bytes.
    fn approach(&mut self, position: &FilePosition) -> bool {
        let start = self.range.start;
        let known = position.done.row_start_up_to(start);
        // In CSV a line end may be inside quotes, which shows only from a known start of a row.
        let is_lines = self.parser.format() == Format::JsonLines;
        let from = if is_lines && known < start { start - 1 } else { known };
        if !self.window.advance_to(from) {
            return true;
        }
        if let Some(ahead @ 1..) = start.checked_sub(self.window.offset()) {
            let ahead = usize::try_from(ahead).unwrap_or(usize::MAX);
            self.window.consume(self.parser.skip(self.window.unread(), ahead, self.is_last));
        }
        self.has_arrived = self.window.offset() >= start;
        !self.has_arrived
    }

    /// Pushes the rows of the range that are in the window, and says whether it needs more bytes.
    fn rows<T>(
        &mut self,
        plan: &Plan<T>,
        path: &Path,
        out: &mut impl Output<T>,
    ) -> Result<bool, Problem> {
        let mut wanted = out.wanted();
        while wanted > 0 && self.window.offset() < self.range.end {
            let bytes = self.window.unread();
            let mut found = self.parser.next(bytes, self.is_last);
            if let Found::Last(length) = found {
                let (raw, offset) =
                    (Again(self.window.file().try_clone()?, 0), self.window.offset());
                found = self.parser.last_row(&bytes[..length], (offset, self.is_last), raw)?;
            }
            let (length, converted) = match found {
                Found::Unfinished => return Ok(true),
                Found::Refused(refusal) => return Err(refusal.at(self.window.line()?).into()),
                Found::Nothing(length) => {
                    self.window.consume(length);
                    continue;
                }
                Found::Row(length) | Found::Bad(length, _)
                    if length > plan.options.max_row_bytes =>
                {
                    if length > plan.options.held_row_bytes() {
                        return Err(too_long(&plan.options).at(self.window.line()?).into());
                    }
                    (length, Err(plan.options.long_row()))
                }
                Found::Row(length) | Found::Last(length) => {
                    (length, (plan.convert)(&self.parser.row(&bytes[..length])))
                }
                Found::Bad(length, bad) => (length, Err(bad)),
            };
            out.push(match converted {
                Ok(record) => record,
                Err(bad) => self.reject(plan, path, bad, length)?,
            });
            self.window.consume(length);
            wanted -= 1;
        }
        Ok(false)
    }

    #[cold]
    fn reject<T>(
        &mut self,
        plan: &Plan<T>,
        path: &Path,
        bad: BadRow,
        length: usize,
    ) -> Result<T, Problem> {
        let bad = bad.with_bytes(without_line_end(&self.window.unread()[..length]));
        plan.reject(bad, (name_of(path), self.window.line()?)).map_err(Problem::BadRow)
    }

    /// Records that the range is read up to the window's offset, which was `before`.
    fn note(&mut self, position: &mut FilePosition, before: u64) -> Result<(), Problem> {
        let offset = self.window.offset();
        // A header alone does not tell one file from another, so it is not yet progress.
        if offset == self.parser.first_row as u64 {
            return Ok(());
        }
        position.done.add(self.range.start..offset);
        position.counts_text_of(&self.window);
        position.first_row = self.first_row.or(position.first_row);
        // Marks of the text come from memory, since the file may have been truncated meanwhile.
        if offset > before || position.marks_of_text().is_empty() {
            let bytes = self.window.just_read();
            let open_row = !matches!(bytes.last(), Some(b'\n' | b'\r'));
            position.add_mark_of_text(Mark::new(bytes, offset, open_row));
            self.head = self.head.or_else(|| self.window.head().map(Mark::of_head));
            if let Some(head) = self.head.filter(|_| offset > MARK_BYTES as u64) {
                position.add_mark_of_text(head);
            }
        }
        if position.decoded {
            // The decoder reads ahead, so this covers the rows that were read and some more.
            let mut file = self.window.file();
            let end = file.stream_position()?;
            Mark::read(file, end.min(MARK_BYTES as u64))?.add_to(&mut position.marks);
            Mark::read(file, end)?.add_to(&mut position.marks);
        }
        Ok(())
    }
}

/// A file's bytes from an offset on, for a second reader beside its window.
struct Again(File, u64);

impl Read for Again {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let bytes = read_at(&self.0, self.1, into.len() as u64)?;
        self.1 += bytes.len() as u64;
        bytes.as_slice().read(into)
    }
}

pub(super) fn too_long(options: &ReadOptions) -> Refusal {
    let limit = options.held_row_bytes();
    let cause = format!("the row is longer than the limit of {limit} bytes, or has an open quote");
    Refusal::new(cause).without(Setting::MaxRowBytes)
}
