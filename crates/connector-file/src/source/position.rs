use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use encoding_rs::UTF_8;
use holdpoint_formats::is_parquet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use super::ranges::Done;
use crate::input::{FileId, Listed, MARK_BYTES, Window, name_of};

/// How far one file has been read, and enough of its content to know it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePosition {
    /// The name under which the job knows the file, which survives a rename.
    pub(super) input: String,
    /// Where it was last seen, and its size and id there.
    pub(super) path: String,
    pub(super) size: u64,
    pub(super) id: Option<FileId>,
    pub(super) done: Done,
    /// Whether `done` counts decoded bytes, not the file's own.
    pub(super) decoded: bool,
    /// The name of the encoding from which those were converted, unless it is UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) encoding: Option<String>,
    /// How many rows it has, if it is Parquet. `done` then counts rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rows: Option<u64>,
    /// Whether one reader found no more rows in a file of this size.
    pub(super) drained: bool,
    pub(super) marks: Vec<Mark>,
    /// Whether the file has vanished, and is remembered only in case it comes back.
    #[serde(default)]
    pub(super) gone: bool,
}

impl FilePosition {
    pub(super) fn new(input: String, file: &Listed) -> Self {
        Self {
            input,
            path: name_of(&file.path),
            size: file.size,
            id: file.id,
            done: Done::default(),
            decoded: false,
            encoding: None,
            rows: None,
            drained: false,
            marks: Vec::new(),
            gone: false,
        }
    }

    /// One position a file, from those of all workers.
    pub(super) fn merge(saved: Vec<Self>) -> Vec<Self> {
        let mut merged = BTreeMap::<String, Self>::new();
        for position in saved {
            let Some(all) = merged.get_mut(&position.input) else {
                merged.insert(position.input.clone(), position);
                continue;
            };
            let before = all.done.clone();
            all.done.add_all(&position.done);
            // A worker that has not read on may not have seen a change of the encoding.
            if all.done != before {
                (all.decoded, all.encoding) = (position.decoded, position.encoding);
            }
            all.rows = all.rows.or(position.rows);
            all.drained |= position.drained;
            all.marks.extend(position.marks);
            all.marks.sort_unstable();
            all.marks.dedup();
        }
        merged.into_values().collect()
    }

    pub(super) fn found_at(&mut self, file: &Listed) {
        self.drained &= self.size == file.size;
        (self.path, self.size, self.id) = (name_of(&file.path), file.size, file.id);
    }

    pub(super) fn encoding(&self) -> &str {
        self.encoding.as_deref().unwrap_or(UTF_8.name())
    }

    /// Notes that `done` counts the bytes of the text in `window`.
    pub(super) fn counts_text_of(&mut self, window: &Window) {
        self.decoded = window.is_decoded();
        if self.encoding() != window.encoding().name() {
            let converted = Some(window.encoding()).filter(|encoding| *encoding != UTF_8);
            self.encoding = converted.map(|encoding| encoding.name().to_owned());
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.drained || !self.decoded && self.done.gap(0).start >= self.rows.unwrap_or(self.size)
    }

    /// Keeps the marks nearest to the start and to the end. An edit between them that moves any
    /// row moves the last.
    pub(super) fn add_mark(&mut self, mark: Mark) {
        self.marks.push(mark);
        self.marks.sort_unstable_by_key(|mark| mark.end);
        let head = self.marks.iter().rposition(|mark| mark.start == 0).map(|at| self.marks[at]);
        let tail = self.marks.last().copied();
        self.marks = head.into_iter().chain(tail).collect();
        self.marks.dedup();
    }

    /// Whether the text `start` begins with the first rows that were read.
    pub(super) fn starts_like(&self, start: &[u8]) -> bool {
        let is_same = |mark: &Mark| {
            let bytes = usize::try_from(mark.end).ok().and_then(|end| start.get(..end));
            mark.start == 0 && bytes.is_some_and(|bytes| xxh64(bytes, 0) == mark.hash)
        };
        self.marks.iter().any(is_same)
    }

    /// Whether `file` holds the bytes that were read.
    pub(super) fn matches(&self, file: &File) -> io::Result<bool> {
        self.marks.iter().try_fold(true, |all, mark| Ok(all && mark.matches(file)?))
    }
}

/// The checksum of some of a file's bytes, as they lie on disk.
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

    /// The mark of the bytes of `file` just before `end`.
    pub(super) fn read(file: &File, end: u64) -> io::Result<Self> {
        let start = end.saturating_sub(MARK_BYTES as u64);
        let bytes = read_at(file, start, end - start)?;
        Ok(Self { start, end, hash: xxh64(&bytes, 0), open_row: false })
    }

    fn matches(&self, file: &File) -> io::Result<bool> {
        let length = self.end.saturating_sub(self.start).min(MARK_BYTES as u64);
        let bytes = read_at(file, self.start, length + 1)?;
        Ok(bytes.split_at_checked(length as usize).is_some_and(|(marked, next)| {
            xxh64(marked, 0) == self.hash
                && (!self.open_row || matches!(next, [] | [b'\n' | b'\r']))
        }))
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

pub(super) fn has_parquet(file: &File, path: &Path) -> io::Result<bool> {
    Ok(is_parquet(path, &read_at(file, 0, 8)?))
}
