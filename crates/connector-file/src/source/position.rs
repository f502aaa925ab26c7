use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use encoding_rs::UTF_8;
use holdpoint_formats::is_parquet;
use serde::{Deserialize, Serialize};

use super::content::{Mark, Sample, read_at};
use super::ranges::Done;
use crate::input::{FileId, Listed, Window, name_of};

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
    /// Of its bytes as they lie on disk.
    pub(super) marks: Vec<Mark>,
    /// Whether the file has vanished, and is remembered only in case it comes back.
    #[serde(default)]
    pub(super) gone: bool,
    /// Of its text, if it is decoded. They outlast a change of its packing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) text_marks: Vec<Mark>,
    /// Whether it is compressed. Release 1 did not say, so ask [`is_packed`](Self::is_packed).
    #[serde(default, skip_serializing_if = "is_false")]
    pub(super) packed: bool,
    /// The hash of its text up to the end of the first row, by which copies are looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) first_row: Option<u64>,
    /// When it had last been written as the job began to follow it, in nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) since: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) skipped: Option<Skipped>,
}

/// Why a file is known and yet not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Skipped {
    /// It is no input, but a log's generation from before the job followed that log.
    Older,
    /// Its rows are read in another file.
    Copy,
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
            text_marks: Vec::new(),
            packed: false,
            first_row: None,
            since: None,
            skipped: None,
        }
    }

    /// The path under which the job first knew the file, or its log.
    pub(super) fn origin(&self) -> &Path {
        let input = self.input.trim_end_matches('+');
        let is_time = |time: &str| time.len() > 12 && time.bytes().all(|it| it.is_ascii_digit());
        input.rsplit_once('@').filter(|(_, time)| is_time(time)).map_or(input, |it| it.0).as_ref()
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
            all.packed |= position.packed;
            all.first_row = all.first_row.or(position.first_row);
            for (all, marks) in
                [(&mut all.marks, position.marks), (&mut all.text_marks, position.text_marks)]
            {
                all.extend(marks);
                all.sort_unstable();
                all.dedup();
            }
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
        (self.decoded, self.packed) = (window.is_decoded(), window.is_compressed());
        if self.encoding() != window.encoding().name() {
            let converted = Some(window.encoding()).filter(|encoding| *encoding != UTF_8);
            self.encoding = converted.map(|encoding| encoding.name().to_owned());
        }
    }

    pub(super) fn is_packed(&self) -> bool {
        self.packed || self.decoded && self.encoding.is_none() && self.skipped.is_none()
    }

    pub(super) fn is_complete(&self) -> bool {
        self.drained
            || self.skipped.is_some()
            || !self.decoded && self.done.gap(0).start >= self.rows.unwrap_or(self.size)
    }

    /// The marks of the text, which are the file's own unless it is decoded.
    pub(super) fn marks_of_text(&self) -> &[Mark] {
        if self.decoded { &self.text_marks } else { &self.marks }
    }

    pub(super) fn add_mark_of_text(&mut self, mark: Mark) {
        mark.add_to(if self.decoded { &mut self.text_marks } else { &mut self.marks });
    }

    /// Whether it is tied to some content. Until then, any file of its id will do.
    pub(super) fn has_marks(&self) -> bool {
        !self.marks.is_empty() || !self.marks_of_text().is_empty()
    }

    /// Whether `file` holds the bytes that were read, in the same packing.
    pub(super) fn matches(&self, file: &File) -> io::Result<bool> {
        self.marks.iter().try_fold(true, |all, mark| Ok(all && mark.matches(file)?))
    }

    /// Notes that the text that was read now lies in a file like `sample`'s. The marks of a decoded
    /// file's own bytes come with its next read.
    pub(super) fn repack(&mut self, sample: &Sample) {
        let marks = self.marks_of_text().to_vec();
        (self.marks, self.text_marks) = Default::default();
        (self.decoded, self.packed, self.drained) = (sample.is_decoded, sample.is_packed, false);
        marks.into_iter().for_each(|mark| self.add_mark_of_text(mark));
    }

    /// Ties the position to the start of `sample`, and reads no more of it.
    pub(super) fn skip(&mut self, reason: Skipped, sample: &Sample) {
        self.forget_marks();
        self.repack(sample);
        if !sample.text.is_empty() {
            self.add_mark_of_text(Mark::new(&sample.text, sample.text.len() as u64, false));
        }
        self.skipped = Some(reason);
    }

    /// Makes it the position of a file that is yet to be looked at.
    pub(super) fn forget_marks(&mut self) {
        (self.marks, self.text_marks, self.skipped, self.drained) = Default::default();
    }
}

fn is_false(value: &bool) -> bool {
    !value
}

pub(super) fn has_parquet(file: &File, path: &Path) -> io::Result<bool> {
    Ok(is_parquet(path, &read_at(file, 0, 8)?))
}
