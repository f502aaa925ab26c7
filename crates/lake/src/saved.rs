//! What checkpoints keep.

use std::ops::Range;

use holdpoint_columns::Column;
use holdpoint_core::{CheckpointId, Epoch, HistoryId, Timestamp};
use serde::{Deserialize, Serialize};

/// Which worker of which run writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    /// Different for each sink of a job.
    pub history: HistoryId,
    /// The run.
    pub epoch: Epoch,
    /// This worker.
    pub worker: usize,
    /// How many there are.
    pub workers: usize,
}

/// How a file's content is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// Gzip.
    Gzip,
    /// Zstandard, which is quicker and smaller.
    Zstd,
}

/// What files are called, and how staged rows become one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// What names start with.
    pub prefix: String,
    /// What they end with, before that of any compression.
    pub extension: String,
    /// What the rows are.
    pub content: Content,
    /// Of the whole file, or of Parquet's pages.
    pub compression: Option<Compression>,
}

/// What staged rows are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// The file's own bytes.
    Bytes {
        /// What comes before the first row.
        #[serde(with = "serde_bytes")]
        header: Vec<u8>,
    },
    /// Packed rows, which become Parquet.
    Parquet {
        /// As they were packed.
        columns: Vec<Column>,
        /// Likewise.
        decimal_places: u8,
    },
}

/// Some files of one worker that are staged and not yet published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backlog {
    /// The output that they are staged in.
    pub(crate) location: String,
    pub(crate) seat: Seat,
    /// The checkpoint that saved it.
    pub(crate) checkpoint: CheckpointId,
    pub(crate) layout: Layout,
    /// The serial numbers of the worker's segments, which go on across restarts, by epoch.
    pub(crate) segments: Vec<(Epoch, Range<u64>)>,
    /// Sorted by number.
    pub(crate) files: Vec<File>,
}

impl Backlog {
    /// Each segment's epoch and serial number, oldest first.
    pub(crate) fn segments(&self) -> impl Iterator<Item = (Epoch, u64)> + use<'_> {
        self.segments
            .iter()
            .flat_map(|(epoch, serials)| serials.clone().map(|serial| (*epoch, serial)))
    }

    pub(crate) fn next_segment(&self) -> u64 {
        self.segments.last().map_or(0, |(_, serials)| serials.end)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct File {
    /// Its partition, which is empty or ends in a slash.
    pub(crate) folder: String,
    pub(crate) name: String,
    /// What its pieces are filed under, from its first segment on.
    pub(crate) number: u64,
    pub(crate) first_segment: u64,
    pub(crate) staged_bytes: u64,
    /// The clock at its first checkpoint.
    pub(crate) opened: Option<Timestamp>,
    /// The watermark at which its partition gets a success marker.
    pub(crate) complete_at: Option<Timestamp>,
}

impl File {
    pub(crate) fn path(&self) -> String {
        format!("{}{}", self.folder, self.name)
    }
}

/// What one worker publishes when one checkpoint has committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roll {
    /// The output.
    pub(crate) location: String,
    pub(crate) seat: Seat,
    pub(crate) checkpoint: CheckpointId,
    /// With success markers: no file of a partition that is complete at this time is still open.
    pub(crate) watermark: Option<Timestamp>,
    pub(crate) parts: Vec<Part>,
}

impl Roll {
    pub(crate) fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.watermark.is_none()
    }
}

/// The files of one backlog that roll.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) backlog: Backlog,
    /// The segments before this one are then of no more use.
    pub(crate) keep_from: u64,
}
