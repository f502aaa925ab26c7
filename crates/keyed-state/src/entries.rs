use std::sync::Arc;

use holdpoint_core::StatePart;
use holdpoint_state_files::{EntryReader, SavedEntry, Sizes};
use holdpoint_storage::Storage;

use crate::error::Result;

/// Reads the entries of one worker's part without the job's code, in bounded memory.
///
/// They come state by state, each in the order of its keys' hashes.
#[derive(Debug)]
pub struct SavedEntries {
    reader: EntryReader,
}

impl SavedEntries {
    /// Prepares to read `part`, which has the kind `keyed`. Nothing is read yet.
    pub fn new(storage: Arc<dyn Storage>, part: &StatePart) -> Self {
        Self { reader: EntryReader::new(storage, part, Sizes::REAL) }
    }

    /// The next entry, if there is one.
    ///
    /// # Errors
    /// [`StateError::Storage`](crate::StateError::Storage) if a file is missing or damaged.
    pub async fn next(&mut self) -> Result<Option<SavedEntry>> {
        Ok(self.reader.next().await?)
    }
}
