//! Decides which runs of a tree's base each checkpoint merges. It does no I/O.
//!
//! There are two kinds of merge, and both go through the ranks in steps, so that a checkpoint never
//! costs much more than what changed:
//!
//! - The *turn* merges all runs into the oldest. It goes round and round, as fast as changes come,
//!   and so bounds storage.
//! - When there are too many runs, the newest few are merged into one, which bounds a read.

use std::ops::RangeInclusive;

use holdpoint_state_files::{Ranks, Run, Sizes, Turn};

/// A checkpoint that finds more runs than this begins to merge some.
pub(crate) const MOST_RUNS: usize = 9;
/// So many runs that came since a merge began are merged among themselves.
const MOST_NEWER_RUNS: usize = 3;
/// How many bytes the turn writes for each byte of changes. Storage settles below `1 + 1 / RATE`
/// times the live state.
const RATE: f64 = 1.0;
/// A step writes at most this many times the checkpoint's changes, unless that is very little.
const STEP_RATE: u64 = 5;
/// The turn waits until it has one part in this many to write, which bounds the number of files.
const MOST_STEPS: u64 = 128;

/// Tells a tree's runs apart, and orders them by age.
pub(crate) type RunId = u64;

/// One step of merging.
#[derive(Debug)]
pub(crate) struct Merge {
    /// The result takes their place, under the first id.
    pub(crate) runs: RangeInclusive<RunId>,
    pub(crate) ranks: Ranks,
    /// It stops once it has written this much.
    pub(crate) most_bytes: u64,
    pub(crate) is_turn: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    pub(crate) turn: Turn,
    /// The runs of a merge that has been begun.
    begun: Option<RangeInclusive<RunId>>,
}

/// Of runs with these sizes, oldest first, the first of the newest few that are best merged: those
/// that make a run the most times larger than the largest of them. So each byte is copied about as
/// seldom as a fixed number of runs allows.
pub(crate) fn first_to_merge(sizes: &[u64]) -> usize {
    let (mut sum, mut largest, mut best) = (0.0, 1.0_f64, (0.0, 0));
    for (index, &bytes) in sizes.iter().enumerate().rev() {
        (sum, largest) = (sum + bytes as f64, largest.max(bytes as f64));
        // A larger merge must be clearly better.
        if index + 2 == sizes.len() || sum / largest > best.0 * 1.05 {
            best = (sum / largest, index);
        }
    }
    best.1
}

impl Schedule {
    /// Takes account of bytes that make as many older ones useless.
    pub(crate) fn note_changes(&mut self, bytes: u64) {
        self.turn.due_bytes = self.turn.due_bytes.saturating_add((bytes as f64 * RATE) as u64);
    }

    /// Takes account of a step of the turn.
    pub(crate) fn note_turn(&mut self, ranks: Ranks, bytes: u64) {
        self.turn = Turn {
            next: ranks.end % Ranks::END,
            due_bytes: self.turn.due_bytes.saturating_sub(bytes),
        };
    }

    /// The merges for a checkpoint with so many bytes of changes. They have no run in common.
    pub(crate) fn plan(
        &mut self,
        base: &[(RunId, Run)],
        change_bytes: u64,
        sizes: Sizes,
    ) -> Vec<Merge> {
        if base.len() < 2 {
            *self = Self::default();
            return Vec::new();
        }
        let run_bytes = Vec::from_iter(base.iter().map(|(_, run)| run.bytes()));
        let (all_bytes, newest) = (run_bytes.iter().sum::<u64>(), base[base.len() - 1].0);
        let most_bytes =
            (STEP_RATE * change_bytes).max(all_bytes / 64).max(2 * sizes.lone_segment_bytes);
        let due_bytes = self.turn.due_bytes.min(all_bytes);
        self.turn.due_bytes = due_bytes;

        let among = |ids: &RangeInclusive<RunId>| {
            Vec::from_iter(base.iter().filter(|it| ids.contains(&it.0)))
        };
        self.begun.take_if(|ids| among(ids).len() < 2);
        if self.begun.is_none() && base.len() > MOST_RUNS {
            self.begun = Some(base[1 + first_to_merge(&run_bytes[1..])].0..=newest);
        }
        // A turn that is far behind goes first, or storage would grow while the runs stay few.
        let is_behind = due_bytes >= all_bytes / 4 && base.len() <= MOST_RUNS + MOST_NEWER_RUNS;
        if let Some(ids) = self.begun.as_ref().filter(|_| !is_behind) {
            let (runs, newer) = (among(ids), ids.end() + 1..=newest);
            // Where only the oldest has records, the merge has been, or has nothing to do.
            let others = runs[1..].iter().map(|(_, run)| run.ranks());
            let others =
                others.reduce(|a, b| Ranks { start: a.start.min(b.start), end: a.end.max(b.end) });
            let ranks = others.filter(|_| runs[0].1.bytes() > most_bytes / 2).unwrap_or(Ranks::ALL);
            let mut merges =
                vec![Merge { runs: runs[0].0..=*ids.end(), ranks, most_bytes, is_turn: false }];
            if let newer @ [first, ..] = &among(&newer)[..]
                && newer.len() >= MOST_NEWER_RUNS
            {
                let newer_bytes: u64 = newer.iter().map(|(_, run)| run.bytes()).sum();
                merges[0].most_bytes -= newer_bytes.min(most_bytes / 2);
                merges.push(Merge {
                    runs: first.0..=newest,
                    ranks: Ranks::ALL,
                    most_bytes: u64::MAX,
                    is_turn: false,
                });
            }
            return merges;
        }
        if due_bytes < (all_bytes / MOST_STEPS).max(sizes.lone_segment_bytes).min(all_bytes / 4) {
            return Vec::new();
        }
        let (ranks, most_bytes) = (Ranks::from(self.turn.next), most_bytes.min(due_bytes));
        vec![Merge { runs: base[0].0..=newest, ranks, most_bytes, is_turn: true }]
    }
}
