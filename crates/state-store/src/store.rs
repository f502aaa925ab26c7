//! What the worker calls.

use std::sync::Arc;
use std::task::Waker;

use futures::FutureExt;
use holdpoint_state_files::{Group, Piece, Rank, Ranks, Role, Run, SavedTree};
use parking_lot::Mutex;

use crate::Result;
use crate::scrub;
use crate::settings::Settings;
use crate::state::{Captured, Shared, State};
use crate::tidy::{self, Need};
use crate::tree::Tree;

/// The trees of one step on one worker. Clones share them.
#[derive(Clone, Debug)]
pub struct Store(pub(crate) Arc<Shared>);

impl Store {
    /// It has no tree yet. Generations count from 1.
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared { settings, state: Mutex::default() }))
    }

    /// What it works with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Whether the two are clones.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Adds an empty tree, and returns its index.
    pub fn add_tree(&self, role: Role) -> usize {
        let trees = &mut self.0.state.lock().trees;
        trees.push(Tree::new(role));
        trees.len() - 1
    }

    /// Makes a tree hold what the `saved` ones do, which are of different workers, and nothing else.
    pub fn adopt(&self, tree: usize, saved: &[&SavedTree]) {
        let mut runs: Vec<Run> = Vec::new();
        for SavedTree { runs: own, .. } in saved {
            let end = runs.iter().map(|run| run.ranks().end).max().unwrap_or(0);
            // In the order of positions, workers' runs lie side by side and need not be stacked.
            let first = if own.iter().all(|run| run.ranks().start >= end) { 0 } else { runs.len() };
            runs.resize_with(runs.len().max(first + own.len()), Run::default);
            for (run, own) in runs[first..].iter_mut().zip(own) {
                own.pieces().iter().cloned().for_each(|piece| run.insert(piece));
            }
        }
        let state = &mut *self.0.state.lock();
        state.stored_bytes += runs.iter().map(Run::bytes).sum::<u64>();
        state.trees[tree].reset(runs);
        let turns = saved.iter().map(|saved| saved.turn);
        state.trees[tree].schedule.turn =
            turns.max_by_key(|turn| turn.due_bytes).unwrap_or_default();
    }

    /// Adds changes of `generation`, which are newer than all others of it.
    pub fn add(&self, tree: usize, generation: u64, group: Group) -> Result<()> {
        let mut state = self.0.state.lock();
        state.trees[tree].add(generation, Piece::held(group));
        if !state.uploads.is_empty()
            && state.captured_bytes() >= state.streamed_bytes(&self.0.settings)
        {
            state.wake_upload();
        }
        let (need, spawn) = (tidy::need(&state, &self.0.settings), &self.0.settings.spawn);
        let begins =
            need == Need::Due && spawn.is_some() && !std::mem::replace(&mut state.is_tidying, true);
        drop(state);
        match (need, spawn) {
            (Need::Due, Some(spawn)) if begins => {
                spawn(tidy::in_background(self.0.clone()).boxed())
            }
            // The background has fallen behind, and memory must not grow.
            (Need::Urgent, Some(_)) => pollster::block_on(tidy::until(&self.0, Need::Due))?,
            (Need::Due | Need::Urgent, None) => {
                pollster::block_on(tidy::until(&self.0, Need::None))?
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes `generation`, the newest, void all of a tree's records so far that lie below `rank`.
    pub fn void(&self, tree: usize, generation: u64, rank: Rank) {
        self.0.state.lock().trees[tree].void(generation, rank);
    }

    /// Makes the checkpoint of `generation` need none of a tree's earlier files.
    pub fn rewrite(&self, tree: usize, generation: u64) {
        self.0.state.lock().trees[tree].rewrites.push(generation);
    }

    /// Says that all changes of `generation` have been added. `trees` are in the order of their indexes.
    pub fn end_capture(&self, generation: u64, trees: Vec<Captured>) {
        let state = &mut *self.0.state.lock();
        for (tree, captured) in
            state.trees.iter_mut().zip(&trees).filter(|it| it.1.removed_keys > 0)
        {
            // A removal costs few bytes but frees many.
            let (base, schedule) = tree.planning();
            let (bytes, records) = base
                .iter()
                .fold((0, 1), |sum, (_, run)| (sum.0 + run.bytes(), sum.1 + run.records()));
            schedule.note_changes(captured.removed_keys * bytes.div_ceil(records));
        }
        state.captured = generation;
        if let Some(upload) = state.uploads.get_mut(&generation) {
            upload.trees = Some(trees);
        }
        state.wake_upload();
    }

    /// Whether capture should wait for the upload. If so, the worker is woken when it can go on.
    pub fn is_full(&self) -> bool {
        let (settings, state) = (&self.0.settings, &mut *self.0.state.lock());
        let limit = state.streamed_bytes(settings) + settings.sizes.held_bytes;
        state.is_paused = settings.scratch.is_none() && state.captured_bytes() >= limit;
        state.is_paused
    }

    /// Whether some upload has neither ended nor been dropped.
    pub fn has_uploads(&self) -> bool {
        !self.0.state.lock().uploads.is_empty()
    }

    /// Gives up the checkpoints up to `generation`, which have no uploads. The next must void the
    /// `whole` trees, whose changes are dropped.
    pub fn abandon(&self, generation: u64, whole: impl Iterator<Item = usize>) {
        let state = &mut *self.0.state.lock();
        whole.for_each(|tree| state.trees[tree].trim(|_| true, Ranks::END));
        state.captured = generation;
    }

    /// Whether an upload has found a file lost, so that everything should be saved again.
    pub fn take_rewrite_request(&self) -> bool {
        std::mem::take(&mut self.0.state.lock().wants_rewrite)
    }

    /// `waker` is woken when capture can go on, or something has failed.
    pub fn set_waker(&self, waker: Waker) {
        self.0.state.lock().worker = Some(waker);
    }

    /// Gives what has failed in the background, if anything.
    pub fn check(&self) -> Result<()> {
        self.0.state.lock().failure.clone().map_or(Ok(()), Err)
    }

    /// Says that the worker has gone.
    pub fn close(&self) {
        let state: &mut State = &mut self.0.state.lock();
        state.is_closed = true;
        state.wake_upload();
    }

    /// Takes note that the files of `trees` have yet to be checked, and returns their size.
    pub fn distrust<'a>(&self, trees: impl Iterator<Item = &'a SavedTree>) -> u64 {
        scrub::enlist(&self.0, trees)
    }

    /// Checks those files, and makes their local copies.
    pub async fn scrub(&self) -> Result<()> {
        scrub::run(&self.0, false).await
    }

    /// Has the background do that, unless it has or does. It gives up while storage is down.
    pub fn scrub_in_background(&self) {
        scrub::begin(&self.0);
    }

    /// Whether all restored files have been checked.
    pub fn is_scrubbed(&self) -> bool {
        self.0.state.lock().unchecked.is_empty()
    }
}
