//! The sink's writer and publisher, which send output the direct way or through segments.

use std::fmt;
use std::iter::repeat;
use std::path::Path;

use holdpoint_core::{CheckpointId, CheckpointKind, Clock, SystemClock, Timestamp};
use holdpoint_lake::{Roll, Seat, Stager};
use holdpoint_runtime::{
    BoxError, HookContext, HookError, Permanent, Publisher, SinkWriter, StepSnapshot,
};
use holdpoint_storage::StorageError;
use serde::{Deserialize, Serialize};

use crate::encoding::Encode;
use crate::folder::OutputError;
use crate::partition::Partitions;
use crate::publisher::{FileCommit, FilePublisher};
use crate::writer::{SealedFile, StagingWriter};

/// The name under which a checkpoint keeps the open files.
pub(crate) const OPEN: &str = "open_files";
const BUFFER_BYTES: usize = 64 << 10;

/// The half of a [`FileSink`](crate::FileSink) that runs on the worker.
pub struct FileSinkWriter<T> {
    /// Takes the records if there is one, and `stager` does otherwise.
    pub(crate) direct: Option<StagingWriter>,
    pub(crate) stager: Stager,
    pub(crate) partitions: Partitions<T>,
    pub(crate) encode: Encode<T>,
    pub(crate) buffer: Vec<u8>,
}

impl<T> fmt::Debug for FileSinkWriter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSinkWriter").field("direct", &self.direct).finish_non_exhaustive()
    }
}

/// The output between two barriers.
#[derive(Debug)]
pub struct Sealed {
    file: Option<SealedFile>,
    staged: Option<holdpoint_lake::Sealed>,
}

/// A file alone is stored as itself, which is all that release 1 knew.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Commit {
    File(FileCommit),
    Roll { roll: Roll, file: Option<FileCommit> },
}

impl Commit {
    fn parts(&self) -> (Option<&Roll>, Option<&FileCommit>) {
        match self {
            Self::File(file) => (None, Some(file)),
            Self::Roll { roll, file } => (Some(roll), file.as_ref()),
        }
    }
}

impl<T: 'static> SinkWriter<T> for FileSinkWriter<T> {
    type Sealed = Sealed;

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        self.write_timed(records, &mut repeat(None))
    }

    fn write_timed(
        &mut self,
        records: Vec<T>,
        times: &mut dyn Iterator<Item = Option<Timestamp>>,
    ) -> Result<(), BoxError> {
        for record in &records {
            (self.encode)(record, &mut self.buffer).map_err(Permanent::new)?;
            match &mut self.direct {
                Some(_) if self.buffer.len() < BUFFER_BYTES => continue,
                Some(direct) => direct.write(&self.buffer)?,
                None => {
                    let (folder, complete_at) =
                        self.partitions.of(record, times.next().flatten()).map_err(failure)?;
                    self.stager.write(folder, complete_at, &self.buffer).map_err(failure)?;
                }
            }
            self.buffer.clear();
        }
        Ok(())
    }

    fn on_watermark(&mut self, watermark: Timestamp) {
        self.stager.advance(self.partitions.last_completion(watermark));
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        // With no file open, a savepoint needs nothing that this job may later delete.
        let rolls_all = snapshot.is_last() || snapshot.kind() == CheckpointKind::Savepoint;
        let open = self.stager.snapshot(snapshot.checkpoint(), SystemClock.now(), rolls_all);
        open.map_or(Ok(()), |open| snapshot.save(OPEN, [open]))
    }

    fn seal(&mut self, _: CheckpointId) -> Result<Option<Sealed>, BoxError> {
        if let Some(direct) = &mut self.direct {
            direct.write(&self.buffer)?;
            self.buffer.clear();
        }
        let (file, staged) =
            (self.direct.as_mut().and_then(StagingWriter::seal), self.stager.seal());
        Ok((file.is_some() || staged.is_some()).then_some(Sealed { file, staged }))
    }

    fn is_full(&self) -> bool {
        self.stager.is_full()
    }
}

/// The half of a [`FileSink`](crate::FileSink) that runs off the worker.
#[derive(Debug)]
pub struct FileSinkPublisher {
    /// Only a folder has one.
    pub(crate) renamer: Option<FilePublisher>,
    pub(crate) joiner: holdpoint_lake::Publisher,
    pub(crate) seat: Seat,
}

impl FileSinkPublisher {
    fn with_renamer(
        &self,
        file: Option<&FileCommit>,
        work: impl FnOnce(&FilePublisher, &FileCommit) -> Result<(), OutputError>,
    ) -> Result<(), BoxError> {
        match (file, &self.renamer) {
            (None, _) => Ok(()),
            (Some(file), Some(renamer)) => work(renamer, file),
            (Some(file), None) => work(&file.publisher(self.seat), file),
        }
        .map_err(failure)
    }
}

impl Publisher for FileSinkPublisher {
    type Sealed = Sealed;
    type Commit = Commit;

    fn prepare(&mut self, sealed: &mut Sealed, _: &HookContext) -> Result<Commit, HookError> {
        let roll = sealed.staged.as_mut().map(|staged| staged.prepare()).transpose();
        let roll = roll.map_err(|error| HookError::retriable(OutputError::from(error)))?;
        let file = sealed
            .file
            .as_mut()
            .zip(self.renamer.as_mut())
            .map(|(file, renamer)| renamer.prepare(file));
        // Only writing the output again, from the last checkpoint, mends a failed sync.
        let file = file.transpose().map_err(HookError::fatal)?;
        Ok(match roll {
            Some(roll) => Commit::Roll { roll, file },
            None => Commit::File(file.expect("nothing is sealed without output")),
        })
    }

    fn publish(&mut self, commit: &Commit) -> Result<(), BoxError> {
        let (roll, file) = commit.parts();
        roll.map_or(Ok(()), |roll| self.joiner.publish(roll)).map_err(failure)?;
        self.with_renamer(file, FilePublisher::publish)
    }

    fn discard_stale(&mut self) -> Result<(), BoxError> {
        self.joiner.discard_stale().map_err(failure)?;
        let is_mine = |old| old % self.seat.workers == self.seat.worker;
        self.renamer
            .as_ref()
            .map_or(Ok(()), |renamer| renamer.discard_stale(is_mine))
            .map_err(failure)
    }

    fn set_aside(&mut self, commit: &Commit, folder: &Path) -> Result<(), BoxError> {
        let (roll, file) = commit.parts();
        roll.map_or(Ok(()), |roll| self.joiner.set_aside(roll, folder)).map_err(failure)?;
        self.with_renamer(file, |renamer, file| renamer.set_aside(file, folder))
    }
}

pub(crate) fn failure(error: impl Into<OutputError>) -> BoxError {
    let error = error.into();
    match &error {
        OutputError::Storage(StorageError::Damaged { .. } | StorageError::NewerVersion { .. }) => {
            Permanent::new(error).into()
        }
        // A volume may yet be mounted, or a permission given.
        OutputError::Io { .. } | OutputError::WrongFolder { .. } | OutputError::Storage(_) => {
            error.into()
        }
        _ => Permanent::new(error).into(),
    }
}
