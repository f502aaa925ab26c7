//! Takes a step's barriers through its tables, one after the other, and on to the uploads.

use std::collections::VecDeque;

use holdpoint_core::CheckpointId;
use holdpoint_state_store::Captured;

use crate::error::Result;
use crate::spec::Key;
use crate::table::{DynTable, TableContext};
use crate::timer_queue::TimerQueue;
use crate::upload::Upload;

/// When this many barriers wait for uploads that are all gone, one full checkpoint replaces them.
/// That bounds memory while storage is down.
const ABANDONED_BARRIERS: usize = 8;

pub(crate) struct Barriers {
    /// The one that the next barrier ends.
    pub(crate) generation: u64,
    /// Those whose capture has not finished, oldest first.
    open: VecDeque<OpenBarrier>,
    context: TableContext,
}

struct OpenBarrier {
    generation: u64,
    /// The tables that have yet to be captured.
    tables: std::ops::Range<usize>,
    /// Each with the index of its tree.
    captured: Vec<(usize, Captured)>,
}

impl Barriers {
    pub(crate) fn new(context: TableContext) -> Self {
        Self { generation: 1, open: VecDeque::new(), context }
    }

    pub(crate) fn begin<K: Key>(
        &mut self,
        id: CheckpointId,
        tables: &mut [DynTable<K>],
        timers: &mut [TimerQueue<K>],
    ) -> Upload {
        let (generation, TableContext { store, budget, .. }) = (self.generation, &self.context);
        let can_rewrite = || budget.is_none() && tables.iter().all(|table| table.is_complete());
        // A timer that cannot be written is reported by the next capture.
        if self.open.len() >= ABANDONED_BARRIERS
            && can_rewrite()
            && !store.has_uploads()
            && timers.iter_mut().all(|queue| queue.encode_frozen().is_ok())
        {
            self.open.clear();
            let mut trees = Vec::new();
            tables.iter_mut().for_each(|table| table.abandon_snapshots(&mut trees));
            store.abandon(generation - 1, trees.into_iter());
        }
        if store.take_rewrite_request() {
            tables.iter_mut().for_each(|table| table.request_rewrite());
            timers.iter_mut().for_each(TimerQueue::request_rewrite);
        }
        tables.iter_mut().for_each(|table| table.barrier());
        let captured = timers.iter_mut().map(TimerQueue::barrier).collect();
        self.generation += 1;
        self.open.push_back(OpenBarrier { generation, tables: 0..tables.len(), captured });
        store.scrub_in_background();
        Upload::new(id, self.context.step.clone(), self.context.range, store.upload(generation))
    }

    #[inline]
    pub(crate) fn any_is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Does one slice of the capture of the oldest open barrier.
    pub(crate) fn capture<K: Key>(
        &mut self,
        tables: &mut [DynTable<K>],
        timers: &mut [TimerQueue<K>],
    ) -> Result<()> {
        let barrier = &mut self.open[0];
        for queue in timers {
            if queue.capture(barrier.generation)? {
                return Ok(());
            }
        }
        if tables[barrier.tables.start].capture(&mut barrier.captured)? {
            barrier.tables.start += 1;
        }
        if barrier.tables.is_empty() {
            let mut barrier = self.open.pop_front().expect("it was just captured");
            barrier.captured.sort_unstable_by_key(|(tree, _)| *tree);
            let trees = barrier.captured.into_iter().map(|(_, captured)| captured).collect();
            self.context.store.end_capture(barrier.generation, trees);
        }
        Ok(())
    }
}

impl Drop for Barriers {
    fn drop(&mut self) {
        self.context.store.close();
    }
}
