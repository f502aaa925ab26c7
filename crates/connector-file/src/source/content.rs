//! Knows a file by its text, however that is packed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use holdpoint_formats::decode;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use super::position::FilePosition;
use crate::input::{Listed, MARK_BYTES, Problem, Window};
use crate::{InputError, ReadOptions};

/// So much of a longer first row stands for all of it.
const FIRST_ROW_BYTES: usize = 1024;

/// The checksum of some bytes of a file, or of its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mark {
    start: u64,
    end: u64,
    /// Not a CRC, which is blind to edits in gzip data that ends in its own CRC.
    hash: u64,
    /// They end a row that had no line end. Anything but a line end after them changes that row.
    open_row: bool,
}

impl Mark {
    /// The mark of `bytes`, which end at `end`.
    pub(super) fn new(bytes: &[u8], end: u64, open_row: bool) -> Self {
        Self { start: end - bytes.len() as u64, end, hash: xxh64(bytes, 0), open_row }
    }

    pub(super) fn of_head(bytes: &[u8]) -> Self {
        Self::new(bytes, bytes.len() as u64, false)
    }

    /// The mark of the bytes of `file` just before `end`.
    pub(super) fn read(file: &File, end: u64) -> io::Result<Self> {
        let start = end.saturating_sub(MARK_BYTES as u64);
        let bytes = read_at(file, start, end - start)?;
        Ok(Self { start, end, hash: xxh64(&bytes, 0), open_row: false })
    }

    /// Keeps the `marks` nearest to the start and to the end. An edit between them that moves any
    /// row moves the last.
    pub(super) fn add_to(self, marks: &mut Vec<Self>) {
        marks.push(self);
        marks.sort_unstable_by_key(|mark| mark.end);
        let head = marks.iter().rfind(|mark| mark.start == 0).copied();
        *marks = head.into_iter().chain(marks.last().copied()).collect();
        marks.dedup();
    }

    pub(super) fn matches(&self, file: &File) -> io::Result<bool> {
        Ok(self.is_of(&read_at(file, self.start, self.length() as u64 + 1)?) == Some(true))
    }

    fn length(&self) -> usize {
        self.end.saturating_sub(self.start).min(MARK_BYTES as u64) as usize
    }

    /// `bytes` begin at its start, and go one past its end if there are so many. `None` if they are
    /// too few.
    fn is_of(&self, bytes: &[u8]) -> Option<bool> {
        let (marked, next) = bytes.split_at_checked(self.length())?;
        Some(
            xxh64(marked, 0) == self.hash
                && (!self.open_row || matches!(next, [] | [b'\n' | b'\r'])),
        )
    }
}

/// The hash of the first line of JSON, or of the first two of anything else, since a header alone
/// does not tell one file from another. It stays the same as the file grows.
pub(super) fn hash_first_row(text: &[u8]) -> Option<u64> {
    let text = &text[..text.len().min(FIRST_ROW_BYTES)];
    let is_json = matches!(text.iter().find(|byte| byte.is_ascii_graphic()), Some(b'{' | b'['));
    let is_end = |at: usize| matches!(text[at], b'\n' | b'\r');
    let mut ends = (1..text.len()).filter(|&at| is_end(at) && !is_end(at - 1));
    let end = ends.nth(usize::from(!is_json));
    Some(xxh64(&text[..end.or((text.len() == FIRST_ROW_BYTES).then_some(text.len()))?], 0))
}

/// The start of a file's text.
#[derive(Debug, Default)]
pub(super) struct Sample {
    pub(super) text: Vec<u8>,
    pub(super) is_decoded: bool,
    pub(super) is_packed: bool,
}

impl Sample {
    /// As much as can be read. What is wrong with a file is reported when its turn comes.
    pub(super) fn of(file: &Listed, options: &ReadOptions) -> Self {
        let mut sample = Self::default();
        let _ = sample.fill(file, options);
        sample
    }

    fn fill(&mut self, file: &Listed, options: &ReadOptions) -> io::Result<()> {
        let Some(file) = file.open()? else { return Ok(()) };
        match decode(file.try_clone()?, options, true)? {
            None => self.text = read_at(&file, 0, MARK_BYTES as u64)?,
            Some(decoded) => {
                (self.is_decoded, self.is_packed) = (true, decoded.is_compressed);
                decoded.text.take(MARK_BYTES as u64).read_to_end(&mut self.text)?;
            }
        }
        Ok(())
    }

    pub(super) fn first_row(&self) -> Option<u64> {
        hash_first_row(&self.text)
    }
}

/// How a file compares with what a position vouches for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    Same,
    /// It has that text in other bytes.
    Repacked,
    /// It agrees as far as it goes, and ends before the position.
    Shorter,
    Other,
    /// It has moved since it was listed, or is an archive that is still being written.
    Unsure,
}

impl Fit {
    pub(super) fn of(
        file: &Listed,
        position: &FilePosition,
        options: &ReadOptions,
    ) -> Result<Self, InputError> {
        match Self::compare(file, position, options) {
            Ok(fit) => Ok(fit),
            Err(Problem::Io(error)) => Err(InputError::io(&file.path)(error)),
            Err(Problem::Cut(_) | Problem::Changed) => Ok(Self::Unsure),
            Err(_) => Ok(Self::Other),
        }
    }

    fn compare(
        file: &Listed,
        position: &FilePosition,
        options: &ReadOptions,
    ) -> Result<Self, Problem> {
        let file = file.open()?.ok_or(Problem::Changed)?;
        if !position.marks.is_empty() && position.matches(&file)? {
            return Ok(Self::Same);
        }
        if position.marks_of_text().is_empty() || position.rows.is_some() {
            return Ok(Self::Other);
        }
        let mut window = Window::open(file, options, true)?;
        let mut marks = position.marks_of_text().to_vec();
        marks.sort_unstable();
        for mark in marks {
            match mark.is_of(window.bytes_at(mark.start, mark.length() + 1)?) {
                Some(true) => {}
                Some(false) => return Ok(Self::Other),
                None => return Ok(Self::Shorter),
            }
        }
        Ok(Self::Repacked)
    }
}

/// Leaves the file's own position as it was, since a decoder may share it.
pub(super) fn read_at(mut file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let (before, mut bytes) = (file.stream_position()?, Vec::with_capacity(length as usize));
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes)?;
    file.seek(SeekFrom::Start(before))?;
    Ok(bytes)
}
