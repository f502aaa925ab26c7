use std::collections::BTreeMap;
use std::fmt;

use holdpoint_coordinator::{Barrier, EndMode};
use holdpoint_core::{CheckpointId, CheckpointKind};
use holdpoint_keyed_state::Upload;
use serde::Serialize;

use super::encode_section;
use super::saved::STATE_PREFIX;
use crate::{BoxError, Error, Permanent};

/// What a step puts into one checkpoint, in its sync phase.
pub struct StepSnapshot {
    barrier: Barrier,
    pub(super) sections: BTreeMap<String, Vec<u8>>,
    pub(crate) entries: u64,
    pub(crate) upload: Option<Upload>,
}

impl StepSnapshot {
    pub(super) fn new(barrier: Barrier) -> Self {
        Self { barrier, sections: BTreeMap::new(), entries: 0, upload: None }
    }

    /// The checkpoint.
    pub fn checkpoint(&self) -> CheckpointId {
        self.barrier.id
    }

    /// Whether a savepoint is to be made of it.
    pub fn kind(&self) -> CheckpointKind {
        self.barrier.kind
    }

    /// Saves this worker's `items` under `name`, for [`StepContext::restored`] to give back. Each
    /// checkpoint holds only what was saved for it. The items are encoded at once, on the worker.
    ///
    /// # Errors
    /// If an item cannot be serialized, or `name` was saved already.
    ///
    /// [`StepContext::restored`]: crate::StepContext::restored
    pub fn save<T: Serialize>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = T>,
    ) -> Result<(), BoxError> {
        let items: Vec<T> = items.into_iter().collect();
        self.entries += items.len() as u64;
        self.section(&format!("{STATE_PREFIX}{name}"), &items)
    }

    pub(crate) fn section(&mut self, name: &str, value: &impl Serialize) -> Result<(), BoxError> {
        let bytes = encode_section(value)
            .map_err(|cause| Permanent::new(format!("cannot save `{name}`: {cause}")))?;
        if self.sections.insert(name.to_owned(), bytes).is_some() {
            let name = name.strip_prefix(STATE_PREFIX).unwrap_or(name);
            let mistake = format!("it saves `{name}` twice; pass all its items in one call");
            return Err(Error::usage(mistake).into());
        }
        Ok(())
    }

    /// Whether it is what another job would start from: a savepoint, or a finished job's state.
    pub(crate) fn is_for_heirs(&self) -> bool {
        self.barrier.ending == Some(EndMode::Finish) || self.kind() == CheckpointKind::Savepoint
    }
}

impl fmt::Debug for StepSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepSnapshot")
            .field("checkpoint", &self.checkpoint())
            .finish_non_exhaustive()
    }
}
