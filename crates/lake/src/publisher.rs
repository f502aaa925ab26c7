//! The half off the worker: publishes rolls, marks partitions, and tidies up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use holdpoint_core::Timestamp;
use holdpoint_storage::{Bytes, Format, OsFileSystem, StorageError};
use pollster::block_on;

use crate::join::{Join, REQUESTS_AT_ONCE};
use crate::place::Place;
use crate::saved::{Backlog, Part, Roll, Seat};
use crate::staging::{DONE, DUE, Entry, FILES, ROWS, Staging, holds};

/// The folders of some partitions, each on a line.
const NOTE: Format = Format::new(*b"DUES", 1);

/// Publishes one worker's rolls. Its methods block.
#[derive(Debug)]
pub struct Publisher {
    pub(crate) staging: Staging,
    pub(crate) seat: Seat,
    /// The open files of all workers at the restored checkpoint.
    pub(crate) restored: Vec<Backlog>,
}

impl Publisher {
    /// Makes the files of `roll` appear. A second call changes nothing, even if they were moved away.
    ///
    /// # Errors
    /// Storage fails, or what was staged is missing or damaged.
    pub fn publish(&self, roll: &Roll) -> Result<(), StorageError> {
        if roll.is_empty() { Ok(()) } else { block_on(self.publish_files(roll)) }
    }

    async fn publish_files(&self, roll: &Roll) -> Result<(), StorageError> {
        let home = self.find(roll.seat, &roll.location).await?;
        let is_done = |receipts: &[Entry]| {
            receipts
                .iter()
                .any(|it| it.worker == roll.seat.worker && it.number >= roll.checkpoint.get())
        };
        let receipts = home.list(DONE).await?;
        if !is_done(&receipts) {
            match self.join_all(roll, &home).await {
                Ok(()) => write_receipt(roll, &home).await?,
                // A run that was replaced has finished first, and deleted the segments.
                Err(_) if is_done(&home.list(DONE).await?) => {}
                Err(error) if error == home.lacks_rows() && self.is_another_jobs(roll) => {
                    tracing::warn!(
                        "output of the savepoint is not in {}, and is left to its job",
                        roll.location
                    );
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        let older = receipts
            .iter()
            .filter(|it| it.worker == roll.seat.worker && it.number < roll.checkpoint.get());
        home.delete(older.map(|receipt| receipt.file.path().to_owned())).await?;
        for Part { backlog, keep_from } in &roll.parts {
            let from = self.source(backlog, roll, &home).await?;
            let spent = backlog.segments().take_while(|(_, serial)| serial < keep_from);
            from.delete(
                spent.map(|(epoch, serial)| from.path(ROWS, epoch, backlog.seat.worker, serial)),
            )
            .await?;
        }
        if roll.watermark.is_some() { self.mark_partitions(roll.seat, &home).await } else { Ok(()) }
    }

    /// A job that starts from another's savepoint, elsewhere, need not see that job's output.
    fn is_another_jobs(&self, roll: &Roll) -> bool {
        roll.seat.history != self.seat.history
            && roll.location != self.staging.place.storage.location()
    }

    async fn find(&self, seat: Seat, location: &str) -> Result<Staging, StorageError> {
        Staging::find(&self.staging.place, seat.history, location).await
    }

    async fn source(
        &self,
        backlog: &Backlog,
        roll: &Roll,
        home: &Staging,
    ) -> Result<Staging, StorageError> {
        match backlog.location == roll.location {
            true => Ok(Staging::new(home.place.clone(), backlog.seat.history)),
            false => self.find(backlog.seat, &backlog.location).await,
        }
    }

    async fn join_all(&self, roll: &Roll, home: &Staging) -> Result<(), StorageError> {
        let to = Staging::new(home.place.clone(), self.seat.history);
        for Part { backlog, .. } in &roll.parts {
            let from = self.source(backlog, roll, home).await?;
            match (Join {
                from: &from,
                to: &to,
                seat: self.seat,
                is_repeat: roll.seat != self.seat,
            })
            .run(backlog)
            .await
            {
                // The job that staged them is still running, and has published them.
                Err(_)
                    if backlog.seat.history != roll.seat.history
                        && from.is_past(backlog.checkpoint).await? => {}
                joined => joined?,
            }
        }
        Ok(())
    }

    /// Marks the partitions that every worker of the run has passed. Each worker writes its receipt
    /// before it looks, so the last one sees them all.
    async fn mark_partitions(&self, run: Seat, home: &Staging) -> Result<(), StorageError> {
        let mut watermarks = vec![Timestamp::MIN; run.workers];
        // After a rescale, an earlier run's receipt does not speak for the files that a worker adopted.
        for receipt in home.list(DONE).await?.iter().filter(|receipt| receipt.epoch == run.epoch) {
            if let Some(watermark) = watermarks.get_mut(receipt.worker) {
                *watermark = receipt.watermark.max(*watermark);
            }
        }
        let (passed, storage) =
            (watermarks.into_iter().min().unwrap_or(Timestamp::MIN), &home.place.storage);
        let to = Staging::new(home.place.clone(), self.seat.history);
        for note in home.list(DUE).await?.iter().filter(|note| note.watermark <= passed) {
            let folders = match NOTE.read(&**storage, note.file.path()).await {
                // Another worker was quicker.
                Err(error) if error.is_not_found() => continue,
                read => String::from_utf8_lossy(&read?.payload).into_owned(),
            };
            let mark = async |(number, folder): (u64, &str)| {
                let marker = format!("{folder}_SUCCESS");
                let hidden = to
                    .place
                    .needs_rename()
                    .then(|| to.path(FILES, self.seat.epoch, self.seat.worker, number));
                storage.put(hidden.as_ref().unwrap_or(&marker), Bytes::new()).await?;
                hidden.map_or(Ok(()), |hidden| to.place.rename(&hidden, &marker))
            };
            stream::iter((0..).zip(folders.lines()))
                .map(mark)
                .buffer_unordered(REQUESTS_AT_ONCE)
                .try_collect::<()>()
                .await?;
            to.place.sync(folders.lines())?;
            home.delete([note.file.path().to_owned()].into_iter()).await?;
        }
        Ok(())
    }

    /// Writes the files of `roll` into `folder` in place of the output.
    ///
    /// # Errors
    /// As for [`publish`](Self::publish).
    pub fn set_aside(&self, roll: &Roll, folder: &Path) -> Result<(), StorageError> {
        let to = Staging::new(
            Place::folder(Arc::new(OsFileSystem), folder.to_owned()),
            self.seat.history,
        );
        block_on(async {
            let home = self.find(roll.seat, &roll.location).await?;
            for Part { backlog, .. } in &roll.parts {
                let from = self.source(backlog, roll, &home).await?;
                Join { from: &from, to: &to, seat: self.seat, is_repeat: true }
                    .run(backlog)
                    .await?;
            }
            Ok(())
        })
    }

    /// Removes what lower epochs staged and no checkpoint needs, for the old workers that fall to this
    /// one. Every worker must have published its restored rolls.
    ///
    /// # Errors
    /// Storage fails.
    pub fn discard_stale(&mut self) -> Result<(), StorageError> {
        let (Seat { history, epoch, worker, workers }, restored) =
            (self.seat, std::mem::take(&mut self.restored));
        block_on(async {
            for kind in [ROWS, FILES, DONE, DUE] {
                let is_needed = |entry: &Entry| match kind {
                    ROWS => {
                        restored.iter().any(|it| it.seat.history == history && holds(it, entry))
                    }
                    FILES => false,
                    _ => !entry.is_unfinished,
                };
                let entries = self.staging.list_all(kind).await?;
                let stale = entries.iter().filter(|it| {
                    it.epoch < epoch && it.worker % workers == worker && !is_needed(it)
                });
                self.staging.delete(stale.map(|entry| entry.file.path().to_owned())).await?;
            }
            Ok(())
        })
    }
}

/// Notes the partitions that will need a marker, and then that the roll is done.
async fn write_receipt(roll: &Roll, home: &Staging) -> Result<(), StorageError> {
    let (storage, watermark) = (&home.place.storage, roll.watermark.unwrap_or(Timestamp::MIN));
    let files =
        roll.parts.iter().flat_map(|part| &part.backlog.files).filter(|_| roll.watermark.is_some());
    let partitions: Vec<_> =
        files.filter_map(|file| Some((file.complete_at?, &*file.folder))).collect();
    // Those that this worker has passed share one note.
    let passed = partitions.iter().map(|(time, _)| *time).filter(|time| *time <= watermark).max();
    let mut notes = BTreeMap::<_, BTreeSet<_>>::new();
    for (time, folder) in partitions {
        notes.entry(passed.map_or(time, |passed| passed.max(time))).or_default().insert(folder);
    }
    let write = async |(time, folders): (Timestamp, BTreeSet<&str>)| {
        let text = Vec::from_iter(folders).join("\n");
        storage.put(&home.path_for(DUE, roll, time), NOTE.encode(text.as_bytes())).await
    };
    stream::iter(notes).map(write).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
    storage.put(&home.path_for(DONE, roll, watermark), Bytes::new()).await
}
