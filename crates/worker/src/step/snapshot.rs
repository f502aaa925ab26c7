use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};

use holdpoint_coordinator::{Barrier, EndMode};
use holdpoint_core::{CheckpointId, CheckpointKind};
use holdpoint_keyed_state::Upload;
use serde::Serialize;

use super::encode_section;
use super::saved::STATE_PREFIX;
use crate::error::{BoxError, Classify, Error, Permanent};

/// What a step puts into one checkpoint, in its sync phase.
pub struct StepSnapshot {
    barrier: Barrier,
    sections: BTreeMap<String, Vec<u8>>,
    entries: u64,
}

impl StepSnapshot {
    /// The checkpoint.
    pub fn checkpoint(&self) -> CheckpointId {
        self.barrier.id
    }

    /// Whether a savepoint is to be made of it.
    pub fn kind(&self) -> CheckpointKind {
        self.barrier.kind
    }

    /// Whether the job stops or finishes with it.
    pub fn is_last(&self) -> bool {
        self.barrier.ending.is_some()
    }

    /// Saves this worker's `items` under `name`, for [`StepContext::restored`] to give back. Each
    /// checkpoint holds only what was saved for it. The items are encoded at once, on the worker.
    ///
    /// # Errors
    /// If an item cannot be serialized, or `name` was saved already.
    ///
    /// [`StepContext::restored`]: super::StepContext::restored
    pub fn save<T: Serialize>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
    ) -> Result<(), BoxError> {
        let items: Vec<T> = items.into_iter().collect();
        self.entries += items.len() as u64;
        self.section(&format!("{STATE_PREFIX}{name}"), &items)
    }

    fn section(&mut self, name: &str, value: &impl Serialize) -> Result<(), BoxError> {
        let bytes = encode_section(value)
            .map_err(|cause| Permanent::new(format!("cannot save `{name}`: {cause}")))?;
        if self.sections.insert(name.to_owned(), bytes).is_some() {
            let name = name.strip_prefix(STATE_PREFIX).unwrap_or(name);
            let mistake = format!("it saves `{name}` twice; pass all its items in one call");
            return Err(Error::usage(mistake).into());
        }
        Ok(())
    }
}

impl fmt::Debug for StepSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepSnapshot")
            .field("checkpoint", &self.checkpoint())
            .finish_non_exhaustive()
    }
}

/// A [`StepSnapshot`] as the step that lends it to a user's operator sees it.
pub struct SyncPhase {
    snapshot: StepSnapshot,
    /// The keyed state at the barrier, to be written in the async phase.
    pub upload: Option<Upload>,
}

impl SyncPhase {
    /// It starts with the sections that are the same in every checkpoint.
    pub(super) fn new(barrier: Barrier, sections: BTreeMap<String, Vec<u8>>) -> Self {
        Self { snapshot: StepSnapshot { barrier, sections, entries: 0 }, upload: None }
    }

    /// Saves one of holdpoint's own sections.
    pub fn save_section(&mut self, name: &str, value: &impl Serialize) -> Result<(), BoxError> {
        self.snapshot.section(name, value)
    }

    pub(crate) fn count_entries(&mut self, entries: usize) {
        self.snapshot.entries += entries as u64;
    }

    /// Whether another job may start from it: it is a savepoint, or a finished job's state.
    pub fn may_start_another_job(&self) -> bool {
        let Barrier { ending, kind, .. } = self.snapshot.barrier;
        ending == Some(EndMode::Finish) || kind == CheckpointKind::Savepoint
    }

    /// The sections, how many entries they hold, and the keyed state.
    pub(super) fn into_parts(self) -> (BTreeMap<String, Vec<u8>>, u64, Option<Upload>) {
        (self.snapshot.sections, self.snapshot.entries, self.upload)
    }
}

impl Deref for SyncPhase {
    type Target = StepSnapshot;

    fn deref(&self) -> &StepSnapshot {
        &self.snapshot
    }
}

impl DerefMut for SyncPhase {
    fn deref_mut(&mut self) -> &mut StepSnapshot {
        &mut self.snapshot
    }
}
