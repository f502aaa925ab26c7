//! What the worker, its uploads and its background tasks share.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::task::Waker;

use holdpoint_state_files::{Error, Piece, StateFile, TreeSummary};
use parking_lot::Mutex;

use crate::settings::Settings;
use crate::tree::{Layer, Tree};

/// Sums up one tree at a barrier.
#[derive(Clone, Debug)]
pub struct Captured {
    /// What the checkpoint is to say of it.
    pub summary: TreeSummary,
    /// How many saved keys were removed since the barrier before.
    pub removed_keys: u64,
    /// Whether the worker had all of it in memory, and so could save it again.
    pub is_complete: bool,
    /// Whether so much changes that the worker will soon save all of it, so merging can wait.
    pub awaits_whole: bool,
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    /// It is never held across I/O.
    pub(crate) state: Mutex<State>,
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub(crate) trees: Vec<Tree>,
    /// All changes of the generations up to this one have been added.
    pub(crate) captured: u64,
    /// The uploads that exist, by generation. Only the first runs.
    pub(crate) uploads: BTreeMap<u64, Waiting>,
    pub(crate) worker: Option<Waker>,
    /// Whether the worker has been told to stop capturing, and must be woken.
    pub(crate) is_paused: bool,
    pub(crate) is_closed: bool,
    pub(crate) wants_rewrite: bool,
    /// What went wrong in the background.
    pub(crate) failure: Option<Error>,
    /// The restored files that have yet to be checked, each with whether it stays in use.
    pub(crate) unchecked: Vec<(Weak<StateFile>, bool)>,
    pub(crate) is_scrubbing: bool,
    pub(crate) is_tidying: bool,
    /// What was written since the last part.
    pub(crate) new_bytes: u64,
    /// The size of the last part's files.
    pub(crate) stored_bytes: u64,
}

/// An upload.
#[derive(Debug, Default)]
pub(crate) struct Waiting {
    pub(crate) waker: Option<Waker>,
    /// The trees at its barrier, once that is captured.
    pub(crate) trees: Option<Vec<Captured>>,
}

impl State {
    /// How large a new file is. It is kept until all of it is void, so it is no large part of the whole.
    pub(crate) fn file_bytes(&self, settings: &Settings) -> u64 {
        let (least, most) = settings.sizes.file_bytes;
        // It is built in memory, which the disk back end must spare.
        let most = if settings.scratch.is_some() { most / 2 } else { most };
        (self.stored_bytes.max(self.new_bytes) / 4).clamp(least, most)
    }

    /// How much may wait before the upload writes it, without waiting for the end of the capture.
    pub(crate) fn streamed_bytes(&self, settings: &Settings) -> u64 {
        let most =
            if settings.scratch.is_some() { settings.sizes.held_bytes / 2 } else { u64::MAX };
        self.file_bytes(settings).min(most)
    }

    /// The memory of the `chosen` layers.
    pub(crate) fn held_bytes(&self, chosen: impl Fn(&Layer) -> bool) -> u64 {
        self.trees
            .iter()
            .flat_map(Tree::layers)
            .filter(|it| chosen(it))
            .map(Layer::held_bytes)
            .sum()
    }

    /// The memory of what has been captured, up to the barrier that is being captured now.
    pub(crate) fn captured_bytes(&self) -> u64 {
        self.held_bytes(|layer| layer.generation <= self.captured + 1)
    }

    pub(crate) fn uses(&self, file: &Arc<StateFile>) -> bool {
        let pieces = self.trees.iter().flat_map(Tree::base).flat_map(|(_, run)| run.pieces());
        pieces.filter_map(Piece::file).any(|used| Arc::ptr_eq(used, file))
    }

    pub(crate) fn wake_upload(&mut self) {
        let waker = self.uploads.values_mut().next().and_then(|first| first.waker.take());
        waker.into_iter().for_each(Waker::wake);
    }

    /// Memory has been freed.
    pub(crate) fn resume_worker(&mut self) {
        if std::mem::take(&mut self.is_paused) {
            self.worker.iter().for_each(Waker::wake_by_ref);
        }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.worker.iter().for_each(Waker::wake_by_ref);
    }
}
