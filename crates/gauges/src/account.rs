//! Turns counts that run on across restarts into totals in which no record counts twice.
//!
//! The first worker carries a step's restored totals, and each worker adds what it has counted since
//! the run began. Their sum is the step's total, whatever the number of workers was before.

use std::collections::VecDeque;

use holdpoint_core::{CheckpointId, Totals};

/// How many checkpoints are remembered that a restart may go back to.
const MAX_BARRIERS: usize = 1024;

/// Of one step on one worker. Its methods take the step's `counts` since the process started.
#[derive(Debug, Default)]
pub(crate) struct Account {
    carried: Totals,
    /// The counts when the run began.
    began: Totals,
    /// How many late records of this process were undone by restarts.
    undone: u64,
    /// The most that [`late`](Self::late) has been before a restart.
    most_late: u64,
    /// The late records that counted at the newest committed checkpoint, and at each later one.
    barriers: VecDeque<(CheckpointId, u64)>,
}

impl Account {
    /// A run begins at the checkpoint `restored`.
    pub(crate) fn begin(
        &mut self,
        restored: Option<CheckpointId>,
        carried: Totals,
        counts: Totals,
    ) {
        self.most_late = self.late(counts);
        self.barriers.retain(|(id, _)| Some(*id) <= restored);
        self.undone = counts.late - self.barriers.back().map_or(0, |(_, late)| *late);
        (self.carried, self.began) = (carried, counts);
    }

    /// This worker's share of the totals of checkpoint `id`.
    pub(crate) fn at_barrier(&mut self, id: CheckpointId, counts: Totals) -> Totals {
        if self.barriers.len() == MAX_BARRIERS {
            self.barriers.remove(1);
        }
        self.barriers.push_back((id, counts.late - self.undone));
        let mut own = Totals::default();
        (own.read, own.rejected) =
            (counts.read - self.began.read, counts.rejected - self.began.rejected);
        (own.late, own.written) =
            (counts.late - self.began.late, counts.written - self.began.written);
        self.carried + own
    }

    pub(crate) fn committed(&mut self, committed: CheckpointId) {
        self.barriers.retain(|(id, _)| *id >= committed);
    }

    /// The late records since the process started. It never falls: after a restart it stands still
    /// until the records that are repeated have caught up with it.
    pub(crate) fn late(&self, counts: Totals) -> u64 {
        self.most_late.max(counts.late - self.undone)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        /// Every record is late, and the model is the position in the input.
        #[test]
        fn no_record_counts_twice(
            first in 0..50u64,
            steps in prop::collection::vec((0..5u8, 1..9u64), 0..60),
        ) {
            let (mut account, mut counts, mut saved) = <(Account, Totals, Totals)>::default();
            (saved.read, saved.late) = (first, first);
            let mut durable = (CheckpointId::new(1), saved);
            account.begin(Some(durable.0), saved, counts);
            let (mut position, mut furthest, mut id) = (first, first, 1);
            for (action, amount) in steps {
                match action {
                    0 => {
                        account.begin(Some(durable.0), durable.1, counts);
                        (position, id) = (durable.1.read, durable.0.get());
                    }
                    1 | 2 => {
                        id += 1;
                        let id = CheckpointId::new(id);
                        let totals = account.at_barrier(id, counts);
                        prop_assert_eq!((totals.read, totals.late), (position, position));
                        if action == 1 {
                            durable = (id, totals);
                            // The notice of a commit can be lost.
                            if amount > 3 {
                                account.committed(id);
                            }
                        }
                    }
                    _ => {
                        (counts.read, counts.late) = (counts.read + amount, counts.late + amount);
                        position += amount;
                        furthest = furthest.max(position);
                    }
                }
                prop_assert_eq!(account.late(counts), furthest - first);
            }
        }
    }
}
