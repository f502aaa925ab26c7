//! The hidden folder of one sink's history, `.holdpoint/HISTORY`.
//!
//! | Name | Holds |
//! |---|---|
//! | `rows/EPOCH_WORKER_SERIAL` | a segment |
//! | `files/EPOCH_WORKER_SERIAL` | a file that is about to be renamed |
//! | `done/EPOCH_WORKER_CHECKPOINT_WATERMARK` | nothing: the receipt for this worker's rolls up to that checkpoint |
//! | `due/EPOCH_WORKER_CHECKPOINT_WATERMARK` | the partitions to mark once every worker has a receipt with that watermark |

use std::collections::BTreeMap;
use std::str::FromStr;

use holdpoint_core::{CheckpointId, Epoch, FileHandle, HistoryId, Timestamp};
use holdpoint_storage::{StorageError, unfinished_target};

use crate::place::Place;
use crate::saved::{Backlog, Roll};

pub(crate) const ROWS: &str = "rows";
pub(crate) const FILES: &str = "files";
pub(crate) const DONE: &str = "done";
pub(crate) const DUE: &str = "due";

#[derive(Clone, Debug)]
pub(crate) struct Staging {
    pub(crate) place: Place,
    folder: String,
}

/// A file of the hidden folder.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) file: FileHandle,
    pub(crate) epoch: Epoch,
    pub(crate) worker: usize,
    /// A serial number, or a checkpoint's.
    pub(crate) number: u64,
    pub(crate) watermark: Timestamp,
    /// A write that is under way or was cut off.
    pub(crate) is_unfinished: bool,
}

impl Entry {
    fn parse(file: FileHandle) -> Option<Self> {
        fn next<T: FromStr>(parts: &mut std::str::Split<'_, char>) -> Option<T> {
            parts.next()?.parse().ok()
        }
        let target = unfinished_target(file.path());
        let parts = &mut target.unwrap_or(file.path()).rsplit('/').next()?.split('_');
        let (epoch, worker, number) = (Epoch::new(next(parts)?), next(parts)?, next(parts)?);
        let watermark = next(parts).map_or(Timestamp::MIN, Timestamp::from_millis);
        Some(Self { is_unfinished: target.is_some(), file, epoch, worker, number, watermark })
    }
}

impl Staging {
    pub(crate) fn new(place: Place, history: HistoryId) -> Self {
        Self { place, folder: format!(".holdpoint/{history}") }
    }

    /// Where `history` staged its output, which was at `location`. That may since have been moved or
    /// copied to `own`, so that goes first.
    pub(crate) async fn find(
        own: &Place,
        history: HistoryId,
        location: &str,
    ) -> Result<Self, StorageError> {
        let here = Self::new(own.clone(), history);
        if location == own.storage.location() || !own.storage.list(&here.folder).await?.is_empty() {
            return Ok(here);
        }
        Ok(Self::new(own.other(location)?, history))
    }

    pub(crate) fn path(&self, kind: &str, epoch: Epoch, worker: usize, number: u64) -> String {
        format!("{}/{kind}/{}_{worker}_{number}", self.folder, epoch.get())
    }

    /// The name of a receipt or a note of `roll`.
    pub(crate) fn path_for(&self, kind: &str, roll: &Roll, watermark: Timestamp) -> String {
        let stem = self.path(kind, roll.seat.epoch, roll.seat.worker, roll.checkpoint.get());
        format!("{stem}_{}", watermark.as_millis())
    }

    pub(crate) async fn list_all(&self, kind: &str) -> Result<Vec<Entry>, StorageError> {
        let files = self.place.storage.list(&format!("{}/{kind}", self.folder)).await?;
        Ok(files.into_iter().filter_map(Entry::parse).collect())
    }

    pub(crate) async fn list(&self, kind: &str) -> Result<Vec<Entry>, StorageError> {
        Ok(self.list_all(kind).await?.into_iter().filter(|entry| !entry.is_unfinished).collect())
    }

    /// Whether a roll of a later checkpoint than `id` has been published.
    pub(crate) async fn is_past(&self, id: CheckpointId) -> Result<bool, StorageError> {
        Ok(self.list(DONE).await?.iter().any(|receipt| receipt.number > id.get()))
    }

    /// The segments of `backlog` that are there, by serial number.
    pub(crate) async fn segments(
        &self,
        backlog: &Backlog,
    ) -> Result<BTreeMap<u64, FileHandle>, StorageError> {
        let listed = self.list(ROWS).await?.into_iter().filter(|entry| holds(backlog, entry));
        Ok(listed.map(|entry| (entry.number, entry.file)).collect())
    }

    pub(crate) async fn delete(
        &self,
        paths: impl Iterator<Item = String>,
    ) -> Result<(), StorageError> {
        self.place.storage.delete(&Vec::from_iter(paths)).await.into_iter().collect()
    }

    pub(crate) fn lacks_rows(&self) -> StorageError {
        let cause = "rows that a checkpoint staged here are missing; mount the volume, or put the output \
                     back with its hidden files";
        StorageError::unavailable(self.place.storage.describe(&self.folder), cause)
    }
}

/// Whether `entry` is a segment of `backlog`.
pub(crate) fn holds(backlog: &Backlog, entry: &Entry) -> bool {
    let mut segments = backlog.segments.iter();
    entry.worker == backlog.seat.worker
        && !entry.is_unfinished
        && segments.any(|(epoch, serials)| *epoch == entry.epoch && serials.contains(&entry.number))
}
