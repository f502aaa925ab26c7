//! The part of a step's checkpoint that runs off the worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryFutureExt;
use futures::channel::oneshot;
use futures::future::{join, try_join_all};
use holdpoint_core::{CheckpointId, Section, StatePart};
use holdpoint_keyed_state::{StateError, Upload};
use holdpoint_operator_async_snapshot::{Outcome, SnapshotError};
use holdpoint_state_files::SharedSection;
use holdpoint_storage::{FileNames, Format, Storage, StorageError};
use serde_bytes::ByteBuf;

use super::encode_section;
use crate::error::{BoxError, Classify, Error, describe};

/// The section that holds what users' hooks attached.
pub(super) const ATTACHMENTS: &str = "attachments";

/// A larger section gets a file of its own, which keeps acknowledgements and metadata small.
const MAX_INLINE_BYTES: usize = 64 << 10;

/// What a step's checkpoints have stored of its large sections, by name.
pub(super) type Stored = BTreeMap<String, SharedSection>;

/// Hands what is stored from one async phase to the next. Going in order, each names only files that
/// the one before it named or that it wrote itself, so none has been released. After a failure the
/// next starts afresh.
pub(super) struct Relay {
    pub(super) from: Option<oneshot::Receiver<Stored>>,
    pub(super) to: oneshot::Sender<Stored>,
}

pub(super) struct AsyncPhase {
    pub(super) id: CheckpointId,
    pub(super) sections: BTreeMap<String, Vec<u8>>,
    pub(super) upload: Option<Upload>,
    pub(super) hooks: Vec<(Option<&'static str>, Outcome)>,
    pub(super) storage: Arc<dyn Storage>,
    pub(super) names: FileNames,
    /// Only a step whose sections change little has one, since it keeps a copy of them.
    pub(super) relay: Option<Relay>,
}

pub(super) enum Failure {
    /// This checkpoint fails, and the next may succeed.
    Declined(String),
    Fatal(BoxError),
}

impl AsyncPhase {
    /// Fills in `part`. After a failure it names the files that were written.
    pub(super) async fn run(mut self, part: &mut StatePart) -> Result<(), Failure> {
        let hooks = std::mem::take(&mut self.hooks).into_iter();
        let hooks = hooks.map(|(section, outcome)| outcome.map_ok(move |report| (section, report)));
        // An upload runs to its end even if the checkpoint fails, for the next one builds on it.
        let upload = self.upload.take();
        let (hooks, uploaded) = join(try_join_all(hooks), self.upload(upload, part)).await;
        uploaded?;

        let mut attachments = Vec::new();
        for (section, report) in hooks.map_err(hook_failure)? {
            match (section, report.attachment) {
                (Some(section), Some(bytes)) => drop(self.sections.insert(section.into(), bytes)),
                (None, Some(bytes)) => attachments.push(ByteBuf::from(bytes)),
                (_, None) => {}
            }
        }
        if !attachments.is_empty() {
            let bytes =
                encode_section(&attachments).map_err(|error| Failure::Fatal(error.into()))?;
            self.sections.insert(ATTACHMENTS.to_owned(), bytes);
        }
        self.write_sections(part).await
    }

    async fn upload(&self, upload: Option<Upload>, part: &mut StatePart) -> Result<(), Failure> {
        let Some(upload) = upload else { return Ok(()) };
        match upload.run(Arc::clone(&self.storage), self.names.clone()).await {
            Ok(uploaded) => {
                let entries = part.entries;
                *part = uploaded;
                part.entries += entries;
                Ok(())
            }
            // Storage that refuses a write in mid-run may take the next.
            Err(error) if error.is_retriable() || is_refused(&error) => {
                Err(Failure::Declined(describe(&error)))
            }
            Err(error) => Err(Failure::Fatal(Error::state(&error).into())),
        }
    }

    async fn write_sections(mut self, part: &mut StatePart) -> Result<(), Failure> {
        let declined = |error| Failure::Declined(describe(&error));
        let (mut before, mut stored) = (Stored::new(), Stored::new());
        if let Some(from) = self.relay.as_mut().and_then(|relay| relay.from.take()) {
            before = from.await.unwrap_or_default();
        }
        for (name, bytes) in self.sections {
            let (size, path) = (bytes.len(), || self.names.next(self.id));
            let section = if size <= MAX_INLINE_BYTES {
                part.new_bytes += size as u64;
                Section::Inline(bytes)
            } else if self.relay.is_some() {
                let shared = before.remove(&name).unwrap_or_default();
                let written = shared.write(bytes.into(), &*self.storage, path, part).await;
                let (shared, section) = written.map_err(declined)?;
                stored.insert(name.clone(), shared);
                section
            } else {
                part.new_bytes += size as u64;
                let written = Format::SECTION.write(&*self.storage, &path(), &bytes).await;
                part.private.push(written.map_err(declined)?);
                Section::Private(part.private.len() as u32 - 1)
            };
            part.sections.insert(name, section);
        }
        let _ = self.relay.map(|relay| relay.to.send(stored));
        Ok(())
    }
}

fn is_refused(error: &StateError) -> bool {
    matches!(error, StateError::Storage(StorageError::Refused { .. }))
}

fn hook_failure(error: SnapshotError) -> Failure {
    match error {
        SnapshotError::Fatal { .. } => Failure::Fatal(error.into()),
        _ => Failure::Declined(describe(&error)),
    }
}
