//! Takes a step's barriers through its tables, one after the other, and on to the uploads.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::lock::Mutex;
use holdpoint_core::CheckpointId;
use holdpoint_state_files::{CapturedState, FileChain};

use crate::error::Result;
use crate::table::{DynTable, TableContext};
use crate::upload::{FILE_SIZES, Upload};
use crate::upload_queue::UploadQueue;

/// When this many barriers wait for uploads that are all gone, one full checkpoint replaces them.
/// That bounds memory while storage is down.
const ABANDONED_BARRIERS: usize = 8;

pub(crate) struct Barriers {
    /// The sequence number of the next barrier.
    pub(crate) generation: u64,
    /// Those whose capture has not finished, oldest first.
    open: VecDeque<OpenBarrier>,
    pub(crate) queue: Arc<UploadQueue>,
    chain: Arc<Mutex<FileChain>>,
}

struct OpenBarrier {
    sequence: u64,
    /// How many tables there were. They are captured in turn.
    tables: usize,
    captured: Vec<CapturedState>,
}

impl Barriers {
    pub(crate) fn new() -> Self {
        let chain = Arc::new(Mutex::new(FileChain::new(FILE_SIZES)));
        Self { generation: 1, open: VecDeque::new(), queue: Arc::default(), chain }
    }

    /// Carries on from the files of a checkpoint.
    pub(crate) fn resume(&mut self, generation: u64, chain: FileChain) {
        (self.generation, self.chain) = (generation, Arc::new(Mutex::new(chain)));
    }

    pub(crate) fn begin<K>(
        &mut self,
        id: CheckpointId,
        tables: &mut [DynTable<K>],
        context: &TableContext,
    ) -> Upload {
        let Self { generation, open, queue, chain } = self;
        if open.len() >= ABANDONED_BARRIERS && queue.clear_if_abandoned() {
            open.clear();
            tables.iter_mut().for_each(|table| table.abandon_snapshots());
        }
        if queue.take_rewrite_request() {
            tables.iter_mut().for_each(|table| table.request_rewrite());
        }
        tables.iter_mut().for_each(|table| table.barrier());
        let sequence = *generation;
        *generation += 1;
        open.push_back(OpenBarrier { sequence, tables: tables.len(), captured: Vec::new() });
        Upload::new(id, sequence, context.step.clone(), context.range, queue.clone(), chain.clone())
    }

    #[inline]
    pub(crate) fn any_is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Does one slice of the capture of the oldest open barrier.
    pub(crate) fn capture<K>(&mut self, tables: &mut [DynTable<K>]) -> Result<()> {
        let barrier = &mut self.open[0];
        barrier.captured.extend(tables[barrier.captured.len()].capture(&self.queue)?);
        if barrier.captured.len() == barrier.tables {
            self.queue.push_end(barrier.sequence, std::mem::take(&mut barrier.captured));
            self.open.pop_front();
        }
        Ok(())
    }
}

impl Drop for Barriers {
    fn drop(&mut self) {
        self.queue.close();
    }
}
