//! Checks every byte of the restored files, and copies them to where they are read from.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, StreamExt, TryStreamExt};
use holdpoint_state_files::{Error, Piece, Role, SavedTree, StateFile};
use holdpoint_storage::StorageError;

use crate::Result;
use crate::state::Shared;

const FILES_AT_ONCE: usize = 4;
/// In the background, this many files come first and one by one, so that the reads for the first
/// records do not queue behind them.
const FIRST_FILES: usize = 8;

pub(crate) fn enlist<'a>(shared: &Shared, trees: impl Iterator<Item = &'a SavedTree>) -> u64 {
    let mut files = BTreeMap::new();
    for tree in trees {
        for file in tree.runs.iter().flat_map(|run| run.pieces()).filter_map(Piece::file) {
            let handle = file.handle().expect("a checkpoint names its files");
            // The small ones first: they are the newest, which every lookup passes.
            let (_, is_needed) =
                files.entry((handle.size_bytes(), handle.path())).or_insert((file, false));
            *is_needed |= tree.summary.role == Role::Queue;
        }
    }
    let bytes = files.keys().map(|(bytes, _)| *bytes).fold(0, u64::saturating_add);
    let is_small = bytes <= shared.settings.sizes.small_state_bytes;
    let files =
        files.into_values().map(|(file, is_needed)| (Arc::downgrade(file), is_needed || is_small));
    shared.state.lock().unchecked.extend(files);
    bytes
}

/// In the background, a file that has been merged away no longer matters, and may have been deleted.
pub(crate) fn run(shared: &Shared, is_background: bool) -> BoxFuture<'_, Result<()>> {
    let mut files = shared.state.lock().unchecked.clone();
    let check = move |(listed, is_needed): (Weak<StateFile>, bool)| async move {
        let matters = |file: &Arc<StateFile>| {
            let state = shared.state.lock();
            !state.is_closed && (!is_background || state.uses(file))
        };
        if let Some(file) = listed.upgrade().filter(matters) {
            let mirror = shared.settings.mirror(&file, is_needed);
            let checked = file.scrub(&mirror, shared.settings.sizes.read_bytes).await;
            checked.or_else(|error| if matters(&file) { Err(error) } else { Ok(()) })?;
        }
        let state = &mut *shared.state.lock();
        // An upload may outlive the worker, and must not take the files for checked.
        if !state.is_closed {
            state.unchecked.retain(|(other, _)| !other.ptr_eq(&listed));
        }
        Ok(())
    };
    let later = files.split_off(if is_background { FIRST_FILES.min(files.len()) } else { 0 });
    let later = stream::iter(later).map(check).buffer_unordered(FILES_AT_ONCE);
    stream::iter(files).then(check).chain(later).try_collect().boxed()
}

pub(crate) fn begin(shared: &Arc<Shared>) {
    let (Some(spawn), mut state) = (&shared.settings.spawn, shared.state.lock()) else { return };
    if state.unchecked.is_empty() || std::mem::replace(&mut state.is_scrubbing, true) {
        return;
    }
    drop(state);
    let shared = shared.clone();
    spawn(Box::pin(async move {
        let result = run(&shared, true).await;
        let state = &mut *shared.state.lock();
        state.is_scrubbing = false;
        match result {
            Ok(()) => state.worker.iter().for_each(std::task::Waker::wake_by_ref),
            Err(Error::Storage(error))
                if error.is_retriable() || matches!(error, StorageError::Refused { .. }) => {}
            Err(error) => state.fail(error),
        }
    }));
}
