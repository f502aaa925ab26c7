use std::sync::Arc;

use holdpoint_codec::WorkerRange;
use holdpoint_core::{CheckpointId, StatePart};
use holdpoint_state_store::UploadError;
use holdpoint_storage::{FileNames, Storage};

use crate::error::{Result, StateError, from_files};

/// Saves the state at one barrier. It shares no table with the worker, and runs on any executor.
///
/// The uploads of one [`KeyedState`](crate::KeyedState) run in the order of their barriers: each
/// waits until the earlier ones have ended or been dropped. One that fails or is dropped loses
/// nothing, since the next carries on from it. That one also names the files that it wrote, so
/// they must not be deleted.
#[derive(Debug)]
#[must_use = "nothing is saved until the upload runs"]
pub struct Upload {
    id: CheckpointId,
    step: Arc<str>,
    range: WorkerRange,
    /// Only [`run`](Self::run) takes it out.
    upload: Option<holdpoint_state_store::Upload>,
}

impl Upload {
    pub(crate) fn new(
        id: CheckpointId,
        step: Arc<str>,
        range: WorkerRange,
        upload: holdpoint_state_store::Upload,
    ) -> Self {
        Self { id, step, range, upload: Some(upload) }
    }

    /// Writes what [`work`](crate::KeyedState::work) captures, merges older files as is due, and
    /// describes the result. The part has the kind `keyed` and one section of that name, and its files
    /// are shared.
    ///
    /// # Errors
    /// [`StateError::Storage`] if a write or a read fails. [`StateError::Disk`] if the disk back end's
    /// folder does. [`StateError::Invalid`] if the state was dropped before it had captured the barrier.
    pub async fn run(mut self, storage: Arc<dyn Storage>, names: FileNames) -> Result<StatePart> {
        let mut part = StatePart::new(&*self.step, self.range.worker);
        let upload = self.upload.take().expect("an upload runs once");
        match upload.run((storage, names), self.id, &mut part, self.range.span()).await {
            Ok(()) => Ok(part),
            Err(UploadError::Files(error)) => Err(from_files(error)),
            Err(UploadError::Closed) => {
                Err(StateError::invalid(&self.step, "it was dropped during a checkpoint"))
            }
        }
    }
}

// Released programs may rely on this impl. Dropping the field is what lets the next upload start.
impl Drop for Upload {
    fn drop(&mut self) {}
}
