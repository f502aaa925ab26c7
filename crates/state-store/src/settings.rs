use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use holdpoint_state_files::{IndexBudget, Mirror, Scratch, Sizes, StateFile};

/// Runs a task in the background.
pub type Spawn = Arc<dyn Fn(BoxFuture<'static, ()>) + Send + Sync>;

/// The indexes of state in memory are needed only until it has been read in.
const MEMORY_INDEX_BYTES: usize = 32 << 20;

/// What a [`Store`](crate::Store) works with.
#[derive(Clone)]
pub struct Settings {
    /// How large files and reads are.
    pub sizes: Sizes,
    /// The local disk. Without one, the worker's tables keep everything.
    pub scratch: Option<Arc<Scratch>>,
    /// The memory for indexes and filters.
    pub indexes: Arc<IndexBudget>,
    /// Whether files in a folder can be relied on for as long as a checkpoint names them.
    pub reads_in_place: bool,
    /// Without it, the worker does itself what would be done in the background.
    pub spawn: Option<Spawn>,
}

impl Settings {
    /// No disk and no background.
    pub fn in_memory(sizes: Sizes) -> Self {
        let indexes = IndexBudget::new(MEMORY_INDEX_BYTES);
        Self { sizes, scratch: None, indexes, reads_in_place: false, spawn: None }
    }

    /// Where a copy of `file` belongs. `is_needed` says that even state in memory goes on reading it.
    pub(crate) fn mirror(&self, file: &StateFile, is_needed: bool) -> Mirror {
        match &self.scratch {
            Some(_) if self.reads_in_place && file.is_in_place() => Mirror::None,
            Some(scratch) => Mirror::Disk(scratch.clone()),
            None if is_needed => Mirror::Memory,
            None => Mirror::None,
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("scratch", &self.scratch).finish_non_exhaustive()
    }
}
