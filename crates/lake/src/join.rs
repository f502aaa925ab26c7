//! Joins the pieces of rolled files.
//!
//! Files are joined in *passes*, each of which reads the segments once. The first file of a pass may be
//! of any size, since its pieces are written as they arrive. Those of the others are held until then.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::{StreamExt, TryStreamExt, stream};
use holdpoint_core::FileHandle;
use holdpoint_storage::{Bytes, StorageError, Upload};

use crate::encoder::Encoder;
use crate::place::Place;
use crate::saved::{Backlog, File, Layout, Seat};
use crate::segment;
use crate::staging::{FILES, Staging};

/// What one pass holds, at most.
const HELD_BYTES: u64 = 32 << 20;
const HELD_FILES: usize = 1024;
/// A file of this size or more is sent in parts.
const PART_BYTES: usize = 8 << 20;
pub(crate) const REQUESTS_AT_ONCE: usize = 16;

pub(crate) struct Join<'a> {
    pub(crate) from: &'a Staging,
    pub(crate) to: &'a Staging,
    /// Who does the work. Its hidden files are named after it.
    pub(crate) seat: Seat,
    /// Whether an earlier run may have done a part of it.
    pub(crate) is_repeat: bool,
}

impl Join<'_> {
    /// Publishes the files of `backlog`, durably.
    pub(crate) async fn run(&self, backlog: &Backlog) -> Result<(), StorageError> {
        let files = match self.is_repeat {
            true => absent(&self.to.place, &backlog.files).await?,
            false => backlog.files.iter().collect(),
        };
        let (segments, mut rest) = (self.from.segments(backlog).await?, &files[..]);
        while !rest.is_empty() {
            let mut held = 0;
            let fits = |file: &&&File| {
                held += file.staged_bytes;
                held <= HELD_BYTES
            };
            let count = 1 + rest[1..].iter().take(HELD_FILES).take_while(fits).count();
            self.pass(backlog, &segments, &rest[..count]).await?;
            rest = &rest[count..];
        }
        self.to.place.sync(backlog.files.iter().map(|file| &*file.folder))
    }

    async fn pass(
        &self,
        backlog: &Backlog,
        segments: &BTreeMap<u64, FileHandle>,
        files: &[&File],
    ) -> Result<(), StorageError> {
        let (storage, needed) =
            (&self.from.place.storage, segments.range(files[0].first_segment..));
        let largest = needed.clone().map(|(_, segment)| segment.size_bytes()).max().unwrap_or(1);
        let read = |(&serial, segment): (&u64, &FileHandle)| {
            segment::read(storage.clone(), segment.clone(), move |number| {
                // A restart may give a number that an earlier file had.
                let place = files.binary_search_by_key(&number, |file| file.number).ok();
                place.filter(|&place| files[place].first_segment <= serial)
            })
        };
        let at_once = ((HELD_BYTES / largest.max(1)) as usize).clamp(1, REQUESTS_AT_ONCE);
        let mut arriving = pin!(stream::iter(needed).map(read).buffered(at_once));
        let mut first = self.start(files[0], &backlog.layout)?;
        let mut held = vec![Vec::new(); files.len()];
        while first.left_bytes > 0
            || files[1..]
                .iter()
                .zip(&held[1..])
                .any(|(file, rows)| file.staged_bytes > rows.len() as u64)
        {
            for (place, rows) in arriving.try_next().await?.ok_or_else(|| self.from.lacks_rows())? {
                match place {
                    0 => first.push(&rows).await?,
                    _ => held[place].extend_from_slice(&rows),
                }
            }
        }
        first.finish().await?;
        let write = async |(file, rows): (&&File, Vec<u8>)| {
            let mut writing = self.start(file, &backlog.layout)?;
            writing.push(&rows).await?;
            writing.finish().await
        };
        let written = stream::iter(files.iter().zip(held).skip(1)).map(write);
        written.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    fn start(&self, file: &File, layout: &Layout) -> Result<Writing<'_>, StorageError> {
        let (place, path) = (&self.to.place, file.path());
        let encoder = Encoder::new(layout)
            .map_err(|error| StorageError::refused(place.storage.describe(&path), error))?;
        let hidden = place
            .needs_rename()
            .then(|| self.to.path(FILES, self.seat.epoch, self.seat.worker, file.number));
        Ok(Writing { place, path, hidden, encoder, upload: None, left_bytes: file.staged_bytes })
    }
}

/// Those of `files` that `place` does not have.
pub(crate) async fn absent<'a>(
    place: &Place,
    files: &'a [File],
) -> Result<Vec<&'a File>, StorageError> {
    let look = async |file: &'a File| Ok((!place.has(&file.path()).await?).then_some(file));
    let found: Result<Vec<_>, _> =
        stream::iter(files).map(look).buffered(REQUESTS_AT_ONCE).try_collect().await;
    found.map(|found| found.into_iter().flatten().collect())
}

/// One file on its way out.
struct Writing<'a> {
    place: &'a Place,
    path: String,
    hidden: Option<String>,
    encoder: Encoder,
    upload: Option<Box<dyn Upload>>,
    /// Of staged rows.
    left_bytes: u64,
}

impl Writing<'_> {
    async fn push(&mut self, rows: &[u8]) -> Result<(), StorageError> {
        let damaged = |cause: &dyn std::fmt::Display| {
            StorageError::damaged(
                format!("what was staged for {}", self.place.storage.describe(&self.path)),
                cause,
            )
        };
        let left = self.left_bytes.checked_sub(rows.len() as u64);
        self.left_bytes =
            left.ok_or_else(|| damaged(&"it has more rows than its checkpoint says"))?;
        let ready = self.encoder.push(rows).map_err(|error| damaged(&error))?;
        if ready.len() >= PART_BYTES {
            let upload = match &mut self.upload {
                Some(upload) => upload,
                none => none.insert(
                    self.place.storage.upload(self.hidden.as_ref().unwrap_or(&self.path)).await?,
                ),
            };
            upload.write(std::mem::take(ready).into()).await?;
        }
        Ok(())
    }

    async fn finish(self) -> Result<(), StorageError> {
        let storage = &self.place.storage;
        let rest = self
            .encoder
            .finish()
            .map_err(|error| StorageError::damaged(storage.describe(&self.path), error))?;
        match self.upload {
            None => {
                storage.put(self.hidden.as_ref().unwrap_or(&self.path), Bytes::from(rest)).await?
            }
            Some(mut upload) => {
                upload.write(rest.into()).await?;
                upload.finish().await?;
            }
        }
        self.hidden.map_or(Ok(()), |hidden| self.place.rename(&hidden, &self.path))
    }
}
