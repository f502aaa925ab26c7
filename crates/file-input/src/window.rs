use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, UTF_8};
use holdpoint_formats::{Decoded, LineCount, ReadOptions, decode};

use crate::error::Problem;

/// How many bytes before a position vouch for it.
pub const MARK_BYTES: usize = 4096;
/// Small enough to stay in a core's cache between being read and being parsed.
const CHUNK_BYTES: usize = 128 << 10;
/// Each read fetches this many bytes again, which shows a file that was rewritten since the last.
const OVERLAP_BYTES: usize = 256;

/// What [`Window::fill`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// It added bytes.
    More,
    /// The text has no more, as the file is now.
    End,
}

/// The part of a file's text that is in memory.
///
/// Offsets count bytes of text, which are the file's own unless it [is decoded](Self::is_decoded).
/// Invariant: the [`MARK_BYTES`] before the offset are always at hand.
#[derive(Debug)]
pub struct Window {
    file: File,
    decoded: Option<Decoded>,
    bytes: Vec<u8>,
    /// The offset of `bytes[0]`.
    base: u64,
    at: usize,
    filled: usize,
    lines: LineCount,
}

impl Window {
    /// An empty window at the start of `file`. `may_grow` allows that to end inside a character.
    pub fn open(mut file: File, options: &ReadOptions, may_grow: bool) -> Result<Self, Problem> {
        file.rewind()?;
        let decoded = decode(file.try_clone()?, options, may_grow)?;
        let lines = LineCount::default();
        Ok(Self { file, decoded, bytes: Vec::new(), base: 0, at: 0, filled: 0, lines })
    }

    /// The file that it reads.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether the text can only be read from its start.
    pub fn is_decoded(&self) -> bool {
        self.decoded.is_some()
    }

    /// Whether the file is gzip or zstd.
    pub fn is_compressed(&self) -> bool {
        self.decoded.as_ref().is_some_and(|decoded| decoded.is_compressed)
    }

    /// What the text is converted from.
    pub fn encoding(&self) -> &'static Encoding {
        self.decoded.as_ref().map_or(UTF_8, |decoded| decoded.encoding)
    }

    /// Reads on to `end`, and says whether there was only ASCII on the way.
    pub fn is_ascii_up_to(&mut self, end: u64) -> Result<bool, Problem> {
        while self.offset() < end && self.fill()? == Fill::More {
            let wanted = (end - self.offset()).min(self.unread().len() as u64) as usize;
            if !self.unread()[..wanted].is_ascii() {
                return Ok(false);
            }
            self.consume(wanted);
        }
        Ok(true)
    }

    /// Where the unread bytes start in the text.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// The bytes from the offset on that are in memory.
    #[inline]
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.at..self.filled]
    }

    /// The first [`MARK_BYTES`] of the text, if it has so many and they are still in memory.
    pub fn head(&self) -> Option<&[u8]> {
        self.bytes[..self.filled].get(..MARK_BYTES).filter(|_| self.base == 0)
    }

    /// Moves on to `start`, and gives the `length` bytes there, or as many as the text has.
    pub fn bytes_at(&mut self, start: u64, length: usize) -> Result<&[u8], Problem> {
        while !(self.advance_to(start) && self.unread().len() >= length) {
            if self.fill()? == Fill::End {
                break;
            }
        }
        let bytes = if self.offset() == start { self.unread() } else { &[] };
        Ok(&bytes[..length.min(bytes.len())])
    }

    /// Up to [`MARK_BYTES`] before the offset.
    pub fn just_read(&self) -> &[u8] {
        &self.bytes[self.at.saturating_sub(MARK_BYTES)..self.at]
    }

    /// Moves the offset on, within the unread bytes.
    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.at += bytes;
    }

    /// Moves on towards `offset`, and says whether it got there. If not, it needs a fill.
    pub fn advance_to(&mut self, offset: u64) -> bool {
        let end = self.base + self.filled as u64;
        let lead = offset.saturating_sub(MARK_BYTES as u64);
        if !self.is_decoded() && lead > end {
            (self.base, self.at, self.filled) = (lead, 0, 0);
            return false;
        }
        self.at = self.at.max((offset.min(end).saturating_sub(self.base)) as usize);
        offset <= end
    }

    /// Reads on. A long row at least doubles each time, so that parsing it again costs little.
    pub fn fill(&mut self) -> Result<Fill, Problem> {
        let spent = self.at.saturating_sub(MARK_BYTES);
        if self.is_decoded() {
            self.count_lines_to(self.base + spent as u64)?;
        }
        self.bytes.copy_within(spent..self.filled, 0);
        self.base += spent as u64;
        (self.at, self.filled) = (self.at - spent, self.filled - spent);
        let (before, end) = (self.filled, self.filled + CHUNK_BYTES.max(self.filled - self.at));
        if self.bytes.len() < end {
            self.bytes.resize(end, 0);
        }
        match &mut self.decoded {
            Some(decoded) => {
                self.filled += read_most(&mut decoded.text, &mut self.bytes[before..end])?;
            }
            None => {
                let from = before.saturating_sub(OVERLAP_BYTES);
                let mut known = [0; OVERLAP_BYTES];
                let known = &mut known[..before - from];
                known.copy_from_slice(&self.bytes[from..before]);
                self.file.seek(SeekFrom::Start(self.base + from as u64))?;
                self.filled = from + read_most(&mut self.file, &mut self.bytes[from..end])?;
                if !self.bytes[from..self.filled].starts_with(known) {
                    self.bytes[from..before].copy_from_slice(known);
                    self.filled = before;
                    return Err(Problem::Changed);
                }
            }
        }
        Ok(if self.filled > before { Fill::More } else { Fill::End })
    }

    /// The line at the offset, from 1. A plain file's lines are counted only when this asks.
    pub fn line(&mut self) -> Result<u64, Problem> {
        self.count_lines_to(self.offset())?;
        Ok(self.lines.ended + 1)
    }

    fn count_lines_to(&mut self, offset: u64) -> Result<(), Problem> {
        let mut earlier = Vec::new();
        while self.lines.offset < self.base {
            earlier.resize((self.base - self.lines.offset).min(CHUNK_BYTES as u64) as usize, 0);
            self.file.seek(SeekFrom::Start(self.lines.offset))?;
            if read_most(&mut self.file, &mut earlier)? < earlier.len() {
                return Err(Problem::Changed);
            }
            self.lines.count(&earlier);
        }
        let (from, to) = (self.lines.offset - self.base, offset - self.base);
        self.lines.count(self.bytes.get(from as usize..to as usize).unwrap_or_default());
        Ok(())
    }
}

/// Reads until `bytes` are full or the input has ended.
fn read_most(reader: &mut impl Read, bytes: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match reader.read(&mut bytes[filled..]) {
            Ok(0) => break,
            Ok(more) => filled += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
