use std::future::poll_fn;
use std::sync::Arc;

use futures::lock::Mutex;
use holdpoint_codec::WorkerRange;
use holdpoint_core::{CheckpointId, StatePart};
use holdpoint_state_files::{FileChain, Folded, Sizes};
use holdpoint_storage::{FileNames, Storage, StorageError};

use crate::error::{Result, StateError};
use crate::upload_queue::{Captured, UploadQueue};

pub(crate) const FILE_SIZES: Sizes = if cfg!(test) { Sizes::TINY } else { Sizes::REAL };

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
    sequence: u64,
    step: Arc<str>,
    range: WorkerRange,
    queue: Arc<UploadQueue>,
    chain: Arc<Mutex<FileChain>>,
}

impl Upload {
    pub(crate) fn new(
        id: CheckpointId,
        sequence: u64,
        step: Arc<str>,
        range: WorkerRange,
        queue: Arc<UploadQueue>,
        chain: Arc<Mutex<FileChain>>,
    ) -> Self {
        queue.register(sequence);
        Self { id, sequence, step, range, queue, chain }
    }

    /// Writes what [`work`](crate::KeyedState::work) captures, as it comes, and describes the
    /// result. The part has the kind `keyed` and one section of that name, and its files are shared.
    ///
    /// # Errors
    /// [`StateError::Storage`] if a write fails. [`StateError::Invalid`] if the state was dropped
    /// before it had captured the barrier.
    pub async fn run(self, storage: Arc<dyn Storage>, names: FileNames) -> Result<StatePart> {
        poll_fn(|context| self.queue.poll_turn(self.sequence, context)).await;
        let mut chain = self.chain.lock().await;
        let states = loop {
            if chain.has_full_file() {
                chain.write(&*storage, names.next(self.id), Folded::default()).await?;
            }
            match poll_fn(|context| self.queue.poll_next(self.sequence, context)).await {
                Some(Captured::Block(block)) => chain.add(block),
                Some(Captured::End(sequence, states)) => {
                    chain.end_barrier(sequence, &states);
                    if sequence == self.sequence {
                        break states;
                    }
                }
                None => {
                    return Err(StateError::invalid(
                        &self.step,
                        "it was dropped during a checkpoint",
                    ));
                }
            }
        };
        if chain.unwritten_bytes() > 0 {
            let folded = match chain.read_foldable(&*storage).await {
                Ok(folded) => folded,
                Err(error) if error.is_retriable() => Folded::default(),
                Err(error) => {
                    // This checkpoint could not be restored. The worker still has everything.
                    self.queue.ask_for_rewrite();
                    return Err(StorageError::unavailable(
                        error.file(),
                        format_args!("{error}; the next checkpoint replaces it"),
                    )
                    .into());
                }
            };
            chain.write(&*storage, names.next(self.id), folded).await?;
        }
        let mut part = StatePart::new(&*self.step, self.range.worker);
        chain.describe(&mut part, self.range.span(), self.sequence, states);
        Ok(part)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.queue.unregister(self.sequence);
    }
}
