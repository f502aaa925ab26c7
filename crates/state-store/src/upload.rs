//! Makes a checkpoint of the changes up to one barrier.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use holdpoint_codec::Span;
use holdpoint_core::{CheckpointId, FileHandle, StatePart};
use holdpoint_state_files::{Error, Purpose, Ranks, Run, SavedTree, Scan, describe};
use holdpoint_storage::{FileNames, Storage, StorageError};

use crate::output::{Groups, Output, Work};
use crate::schedule::{MOST_RUNS, Merge, RunId};
use crate::state::{Captured, Shared};
use crate::store::Store;
use crate::tree::{Layers, Replaced, Tree};

/// Why an upload gave no part.
#[derive(Debug)]
pub enum UploadError {
    /// A file could not be read or written.
    Files(Error),
    /// The worker went before it had captured the barrier.
    Closed,
}

impl From<Error> for UploadError {
    fn from(error: Error) -> Self {
        Self::Files(error)
    }
}

/// Saves the state at one barrier. Uploads run in the order of their barriers, and one that fails or
/// is dropped leaves the rest of its layers to the next.
#[derive(Debug)]
pub struct Upload {
    shared: Arc<Shared>,
    generation: u64,
}

enum Next {
    Stream(Work),
    Finish(Vec<Captured>),
}

/// No run of the base.
fn no_runs() -> std::ops::RangeInclusive<RunId> {
    0..=0
}

impl Store {
    /// The upload for the barrier that ends `generation`. Call it at that barrier.
    pub fn upload(&self, generation: u64) -> Upload {
        self.0.state.lock().uploads.entry(generation).or_default();
        Upload { shared: self.0.clone(), generation }
    }
}

impl Upload {
    /// Writes the files of checkpoint `id`, and fills in `part` for the worker that owns `span`.
    pub async fn run(
        self,
        (storage, names): (Arc<dyn Storage>, FileNames),
        id: CheckpointId,
        part: &mut StatePart,
        span: Span,
    ) -> Result<(), UploadError> {
        let (mut output, mut streamed_bytes) = (Output::new(&self.shared, storage, names, id), 0);
        let trees = loop {
            match poll_fn(|context| self.poll_next(context)).await? {
                Next::Finish(trees) => break trees,
                Next::Stream(work) => {
                    output.write(work).await??;
                    output.flush().await?;
                    streamed_bytes = output.files.iter().map(FileHandle::size_bytes).sum();
                }
            }
        };
        for (index, captured) in trees.iter().enumerate() {
            for work in self.plan(index, streamed_bytes, captured.awaits_whole) {
                output.write(work).await.map_err(|error| self.explain(error, captured))??;
            }
        }
        output.flush().await?;

        let state = &mut *self.shared.state.lock();
        let saved = |(captured, tree): (Captured, &mut Tree)| {
            tree.rewrites.retain(|at| *at > self.generation);
            let runs = tree.base().iter().map(|(_, run)| run.clone()).collect();
            SavedTree { summary: captured.summary, runs, turn: tree.schedule.turn }
        };
        describe(part, span, trees.into_iter().zip(&mut state.trees).map(saved).collect());
        state.stored_bytes = part.files().map(FileHandle::size_bytes).sum();
        // A file that this upload wrote and then merged away must be named once, or nothing deletes it.
        output.files.retain(|file| !part.shared.contains(file));
        part.shared.append(&mut output.files);
        part.new_bytes = std::mem::take(&mut state.new_bytes);
        part.is_unchecked |= !state.unchecked.is_empty();
        Ok(())
    }

    /// A lost file need not end a job whose worker still has everything.
    fn explain(&self, error: Error, captured: &Captured) -> Error {
        match error {
            Error::Storage(
                error @ (StorageError::NotFound { .. } | StorageError::Damaged { .. }),
            ) if captured.is_complete => {
                self.shared.state.lock().wants_rewrite = true;
                StorageError::unavailable(
                    error.file(),
                    format_args!("{error}; the next checkpoint replaces it"),
                )
                .into()
            }
            error => error,
        }
    }

    /// Waits for its turn, and then for the end of the capture or for a file's worth of it.
    fn poll_next(&self, context: &Context<'_>) -> Poll<Result<Next, UploadError>> {
        let (settings, state) = (&self.shared.settings, &mut *self.shared.state.lock());
        if state.uploads.keys().next() == Some(&self.generation) {
            let newest = self.generation.min(state.captured + 1);
            state.trees.iter_mut().for_each(|tree| tree.apply_voids(newest));
            if let Some(trees) =
                state.uploads.get_mut(&self.generation).and_then(|it| it.trees.take())
            {
                return Poll::Ready(Ok(Next::Finish(trees)));
            }
            if state.is_closed {
                return Poll::Ready(Err(UploadError::Closed));
            }
            if state.captured_bytes() < state.streamed_bytes(settings) {
                state.resume_worker();
            } else if let Some(work) = stream(&mut state.trees, newest, settings.scratch.is_some())
            {
                return Poll::Ready(Ok(Next::Stream(work)));
            }
        }
        state.uploads.entry(self.generation).or_default().waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// The merges that are due in a tree, and last the one that saves its changes.
    fn plan(&self, index: usize, streamed_bytes: u64, awaits_whole: bool) -> Vec<Work> {
        let (sizes, state) = (self.shared.settings.sizes, &mut *self.shared.state.lock());
        let (tree, layers) = (&mut state.trees[index], Layers::UpTo(self.generation));
        let changes = tree.layers().iter().filter(|layer| layers.include(layer));
        let changes = Vec::from_iter(changes.map(|layer| layer.run.clone()));
        let rewrites = tree.rewrites.iter().any(|at| *at <= self.generation);
        let change_bytes = streamed_bytes + changes.iter().map(Run::bytes).sum::<u64>();
        let (base, schedule) = tree.planning();
        // A job that restarts again and again may never come to save all of it.
        let waits = rewrites || awaits_whole && base.len() <= MOST_RUNS / 2;
        let merges = if waits { Vec::new() } else { schedule.plan(base, change_bytes, sizes) };

        let has_filters = tree.has_filters();
        let scan = |tree: &Tree, ids: &std::ops::RangeInclusive<RunId>, changes: &[Run], ranks| {
            let runs = tree.base().iter().filter(|(id, _)| ids.contains(id)).map(|(_, run)| run);
            let runs = Vec::from_iter(runs.chain(changes).cloned());
            let is_bottom = tree.base().first().is_none_or(|(oldest, _)| ids.contains(oldest));
            Groups::Merged(Box::new(Scan::new(
                &runs,
                ranks,
                Purpose { is_bottom, has_filters },
                sizes,
            )))
        };
        let work = |Merge { runs, ranks, most_bytes, is_turn }| Work {
            tree: index,
            groups: scan(tree, &runs, &[], ranks),
            replaced: Replaced { target: *runs.start(), runs, layers: Layers::None },
            most_bytes,
            is_turn,
        };
        let mut works = Vec::from_iter(merges.into_iter().map(work));
        if changes.is_empty() && !rewrites {
            return works;
        }

        let has_changes = changes.iter().any(|run| !run.is_empty());
        let is_taken_in = |run: &Run| {
            rewrites || has_changes && works.is_empty() && run.bytes() < sizes.tiny_run_bytes
        };
        let oldest = tree.base().iter().rev().take_while(|(_, run)| is_taken_in(run)).last();
        let runs =
            oldest.map_or_else(no_runs, |(id, _)| *id..=tree.base()[tree.base().len() - 1].0);
        let (groups, target) =
            if oldest.is_none() && changes.len() == 1 && tree.layers()[0].is_all_held() {
                // A merge must not find more in one of its runs than it has read.
                let target = if works.is_empty() { tree.target_of(0) } else { tree.new_id() };
                (Groups::Held(changes[0].pieces().iter().cloned().collect(), Ranks::END), target)
            } else {
                (scan(tree, &runs, &changes, Ranks::ALL), tree.new_id())
            };
        let replaced = Replaced { runs, layers, target };
        works.push(Work { tree: index, groups, replaced, most_bytes: u64::MAX, is_turn: false });
        works
    }
}

/// Takes the largest oldest layer as it is, to free its memory. With a disk there is no such need, so
/// it leaves layers that are better merged.
fn stream(trees: &mut [Tree], newest: u64, has_disk: bool) -> Option<Work> {
    let oldest = |tree: &Tree| {
        let layers =
            &tree.layers()[..tree.layers().partition_point(|layer| layer.generation <= newest)];
        let index = layers.iter().position(|layer| !layer.run.is_empty())?;
        (layers[index].is_all_held() && (!has_disk || layers.len() == 1))
            .then(|| (layers[index].held_bytes(), index))
    };
    let oldest = trees.iter().enumerate().filter_map(|(index, tree)| Some((oldest(tree)?, index)));
    let ((_, layer), index) = oldest.max()?;
    let target = trees[index].target_of(layer);
    let layer = &trees[index].layers()[layer];
    let groups = Groups::Held(layer.run.pieces().iter().cloned().collect(), layer.run.ranks().end);
    let replaced = Replaced { runs: no_runs(), layers: Layers::One(layer.id), target };
    Some(Work { tree: index, groups, replaced, most_bytes: u64::MAX, is_turn: false })
}

impl Drop for Upload {
    fn drop(&mut self) {
        let state = &mut *self.shared.state.lock();
        state.uploads.remove(&self.generation);
        state.wake_upload();
    }
}
