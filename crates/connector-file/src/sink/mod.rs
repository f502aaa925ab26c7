//! The sink: output is staged under a hidden name, and renamed once its checkpoint has committed.

mod folder;
mod marker;
mod publisher;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use folder::OutputError;
use folder::OutputFolder;
use holdpoint_core::{CheckpointId, HistoryId};
use holdpoint_runtime::{
    BoxError, HookContext, HookError, Permanent, Publisher, Sink, SinkWriter, StepContext,
};
use holdpoint_storage::FileSystem;
use publisher::{FileCommit, FilePublisher};
use serde::Serialize;
use writer::{SealedFile, StagingWriter};

const BUFFER_BYTES: usize = 64 << 10;

type Encode<T> = Box<dyn FnMut(&T, &mut Vec<u8>) -> Result<(), BoxError>>;

/// Writes records to files in a folder, each record exactly once.
///
/// Each worker makes one file for each checkpoint in which it had output. A visible file is
/// complete and never changes, and may be moved away. The empty hidden file `.holdpoint-*` must stay:
/// by it a restart knows the folder. A sink fails with an [`OutputError`].
pub struct FileSink<T> {
    folder: OutputFolder,
    encode: Encode<T>,
}

impl<T> FileSink<T> {
    /// Writes each record as a line of JSON, to `part-*.jsonl` in `folder`.
    pub fn json_lines(folder: impl Into<PathBuf>) -> Self
    where
        T: Serialize,
    {
        Self::new(folder, "jsonl", |record, bytes| {
            serde_json::to_writer(&mut *bytes, record)?;
            bytes.push(b'\n');
            Ok(())
        })
    }

    /// Writes what `encode` appends for each record, which must include any line end, to
    /// `part-*.EXTENSION` in `folder`. An error of `encode` fails the job.
    pub fn new(
        folder: impl Into<PathBuf>,
        extension: impl Into<String>,
        encode: impl FnMut(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
    ) -> Self {
        Self { folder: OutputFolder::new(folder).extension(extension), encode: Box::new(encode) }
    }

    /// What the files' names start with, in place of `part`: letters, digits, `-`, `_` and `.`.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { folder: self.folder.prefix(prefix), ..self }
    }

    /// Writes through this file system in place of the operating system's, such as one that
    /// injects faults.
    #[must_use]
    pub fn file_system(self, file_system: Arc<dyn FileSystem>) -> Self {
        Self { folder: self.folder.file_system(file_system), ..self }
    }
}

impl<T> fmt::Debug for FileSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("folder", &self.folder).finish_non_exhaustive()
    }
}

impl<T: 'static> Sink<T> for FileSink<T> {
    type Writer = FileSinkWriter<T>;
    type Publisher = FileSinkPublisher;

    fn open(self, context: &mut StepContext) -> Result<(Self::Writer, Self::Publisher), BoxError> {
        // With the step's name mixed in, two sinks of one job can share a folder and a prefix.
        let step = u64::from(crc32fast::hash(context.step().as_bytes()));
        let history = HistoryId::new(context.history().get() ^ step);
        let (writer, publisher) =
            self.folder.open(history, context.epoch(), context.worker()).map_err(failure)?;
        let writer = FileSinkWriter { writer, encode: self.encode, buffer: Vec::new() };
        Ok((
            writer,
            FileSinkPublisher { publisher, worker: context.worker(), workers: context.workers() },
        ))
    }
}

/// The half of a [`FileSink`] that runs on the worker.
pub struct FileSinkWriter<T> {
    writer: StagingWriter,
    encode: Encode<T>,
    buffer: Vec<u8>,
}

impl<T> FileSinkWriter<T> {
    fn flush(&mut self) -> Result<(), BoxError> {
        self.writer.write(&self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

impl<T> fmt::Debug for FileSinkWriter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSinkWriter").field("writer", &self.writer).finish_non_exhaustive()
    }
}

impl<T: 'static> SinkWriter<T> for FileSinkWriter<T> {
    type Sealed = SealedFile;

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        for record in &records {
            (self.encode)(record, &mut self.buffer).map_err(Permanent::new)?;
            if self.buffer.len() >= BUFFER_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn seal(&mut self, _: CheckpointId) -> Result<Option<SealedFile>, BoxError> {
        self.flush()?;
        Ok(self.writer.seal())
    }
}

/// The half of a [`FileSink`] that runs off the worker.
#[derive(Debug)]
pub struct FileSinkPublisher {
    publisher: FilePublisher,
    worker: usize,
    workers: usize,
}

impl Publisher for FileSinkPublisher {
    type Sealed = SealedFile;
    type Commit = FileCommit;

    fn prepare(
        &mut self,
        sealed: &mut SealedFile,
        _: &HookContext,
    ) -> Result<FileCommit, HookError> {
        // Only writing the output again, from the last checkpoint, mends a failed sync.
        self.publisher.prepare(sealed).map_err(HookError::fatal)
    }

    fn publish(&mut self, commit: &FileCommit) -> Result<(), BoxError> {
        self.publisher.publish(commit).map_err(failure)
    }

    fn discard_stale(&mut self) -> Result<(), BoxError> {
        self.publisher.discard_stale(|old| old % self.workers == self.worker).map_err(failure)
    }

    fn set_aside(&mut self, commit: &FileCommit, folder: &Path) -> Result<(), BoxError> {
        self.publisher.set_aside(commit, folder).map_err(failure)
    }
}

fn failure(error: OutputError) -> BoxError {
    match error {
        // A volume may yet be mounted.
        OutputError::Io { .. } | OutputError::WrongFolder { .. } => error.into(),
        _ => Permanent::new(error).into(),
    }
}
