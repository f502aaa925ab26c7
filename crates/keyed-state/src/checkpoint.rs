//! The worker's side of checkpoints: barriers, slices of capture, and the restore.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use futures::TryStreamExt;
use futures::lock::Mutex;
use holdpoint_core::{CheckpointId, StatePart};
use holdpoint_storage::Storage;

use crate::error::Result;
use crate::saved::{CapturedState, Chain, Outbox, SavedPart, resume};
use crate::span::Span;
use crate::{Key, KeyedState, StateError, Upload};

/// When this many barriers wait for uploads that are all gone, one full checkpoint replaces them.
/// That bounds memory while storage is down.
const ABANDONED_BARRIERS: usize = 8;

pub(crate) struct Checkpoints {
    /// The sequence number of the next barrier.
    pub(crate) generation: u64,
    /// Barriers whose capture has not finished, oldest first.
    open: VecDeque<OpenBarrier>,
    outbox: Arc<Outbox>,
    chain: Arc<Mutex<Chain>>,
}

struct OpenBarrier {
    sequence: u64,
    /// How many tables there were. They are captured in turn.
    tables: usize,
    captured: Vec<CapturedState>,
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self { generation: 1, open: VecDeque::new(), outbox: Arc::default(), chain: Arc::default() }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.outbox.close();
    }
}

impl<K: Key> KeyedState<K> {
    /// Fixes what belongs to checkpoint `id`: all that has been written so far. It copies nothing.
    ///
    /// The upload runs off the worker, and ends once [`work`](Self::work) has captured that state.
    pub fn barrier(&mut self, id: CheckpointId) -> Upload {
        let Checkpoints { generation, open, outbox, chain } = &mut self.checkpoints;
        if open.len() >= ABANDONED_BARRIERS && outbox.clear_if_abandoned() {
            open.clear();
            self.tables.iter_mut().for_each(|table| table.abandon_captures());
        }
        if outbox.take_rewrite_request() {
            self.tables.iter_mut().for_each(|table| table.request_rewrite());
        }
        self.tables.iter_mut().for_each(|table| table.barrier());
        let sequence = *generation;
        *generation += 1;
        open.push_back(OpenBarrier { sequence, tables: self.tables.len(), captured: Vec::new() });
        Upload::new(id, sequence, &self.site, outbox.clone(), chain.clone())
    }

    /// Does one short slice of capture or expiry, and returns whether to call again soon.
    ///
    /// After `false`, call it again after a barrier, when the [waker](Self::set_waker) is woken, and
    /// at [`next_expiry`](Self::next_expiry). A call with nothing to do is cheap.
    ///
    /// # Errors
    /// Those of an access.
    pub fn work(&mut self) -> Result<bool> {
        if !self.checkpoints.open.is_empty() && !self.checkpoints.outbox.is_full() {
            return self.capture().map(|()| true);
        }
        for table in &mut self.tables {
            if table.expire_some(self.now)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn capture(&mut self) -> Result<()> {
        let Checkpoints { open, outbox, .. } = &mut self.checkpoints;
        let barrier = &mut open[0];
        barrier.captured.extend(self.tables[barrier.captured.len()].capture(outbox)?);
        if barrier.captured.len() == barrier.tables {
            outbox.push_end(barrier.sequence, std::mem::take(&mut barrier.captured));
            open.pop_front();
        }
        Ok(())
    }

    /// Captures every barrier now, however much then waits in memory. Their uploads can then run on
    /// this thread.
    ///
    /// # Errors
    /// Those of an access.
    pub fn finish_capture(&mut self) -> Result<()> {
        while !self.checkpoints.open.is_empty() {
            self.capture()?;
        }
        Ok(())
    }

    /// Capture pauses when it is far ahead of the upload. `waker` is woken when it can go on.
    pub fn set_waker(&mut self, waker: Waker) {
        self.checkpoints.outbox.set_waker(waker);
    }

    /// Makes the next barrier save everything, so that its checkpoint needs no earlier file.
    pub fn rewrite_all(&mut self) {
        self.tables.iter_mut().for_each(|table| table.request_rewrite());
    }

    /// Whether a restore drops saved states that nothing declares. By default they are an error.
    pub fn allow_dropped_state(&mut self, allow_dropped_state: bool) {
        self.may_drop_state = allow_dropped_state;
    }

    /// Restores this worker's keys from the step's `parts`, one from each worker of a checkpoint.
    ///
    /// It reads only the blocks that reach into this worker's range. Later checkpoints go on
    /// sharing the files. Declare the states and [set the time](Self::set_time) first.
    ///
    /// # Errors
    /// [`StateError::Storage`] names a file that is missing or damaged. [`StateError::Undeclared`]
    /// and [`StateError::Incompatible`] name saved state that does not fit. [`StateError::Invalid`]
    /// if a part is missing or the state has been used. Also those of an access. After an error the
    /// state is incomplete, and must be dropped.
    pub fn restore<'a>(
        &'a mut self,
        storage: &'a Arc<dyn Storage>,
        parts: impl IntoIterator<Item = &'a StatePart>,
    ) -> impl Future<Output = Result<()>> + Send + 'a {
        self.restore_parts(storage, parts.into_iter().collect())
    }

    async fn restore_parts(
        &mut self,
        storage: &Arc<dyn Storage>,
        parts: Vec<&StatePart>,
    ) -> Result<()> {
        if self.checkpoints.generation != 1 || self.entries() > 0 {
            return Err(StateError::invalid(
                &self.site.step,
                "only an unused state can be restored",
            ));
        }
        if parts.is_empty() {
            return Ok(());
        }
        let (span, mut saved) = (self.site.share.span(), Vec::new());
        for part in parts {
            let part = SavedPart::open(storage, part, span).await?;
            self.check_declared(&part)?;
            saved.push(part);
        }
        let generation = saved.iter().map(SavedPart::sequence).max().unwrap_or(0) + 1;
        saved.retain(|part| !part.span.is_empty());
        saved.sort_by_key(|part| part.span.start);
        let adjoin = |end, part: &SavedPart| (part.span.start == end).then_some(part.span.end);
        if saved.iter().try_fold(span.start, adjoin) != Some(span.end) {
            return Err(StateError::invalid(
                &self.site.step,
                "the checkpoint does not have one part from each worker",
            ));
        }

        let names: Vec<_> = self.tables.iter().map(|table| table.name()).collect();
        let (chain, resumed) = resume(&saved, span, &names);
        (self.checkpoints.generation, self.checkpoints.chain) =
            (generation, Arc::new(Mutex::new(chain)));
        self.tables
            .iter_mut()
            .zip(resumed)
            .for_each(|(table, resumed)| table.begin_restore(generation, resumed));
        for part in &saved {
            let mut reads = part.fetch(storage, Span::ALL, |name| self.table_named(name).is_some());
            while let Some(fetched) = reads.try_next().await? {
                for block in part.unpack(&fetched) {
                    let block = block?;
                    let index =
                        self.table_named(block.state).expect("only declared states are read");
                    self.tables[index].restore_block(&block, self.now)?;
                    self.evict(usize::MAX)?;
                }
            }
        }
        self.queue_restored_timers()
    }

    fn table_named(&self, name: &str) -> Option<usize> {
        self.tables.iter().position(|table| table.name() == name)
    }

    fn check_declared(&self, part: &SavedPart) -> Result<()> {
        part.states().iter().try_for_each(|saved| match self.table_named(&saved.name) {
            Some(index) => self.tables[index].accepts(saved.kind, saved.version),
            None if self.may_drop_state => Ok(()),
            None => Err(StateError::Undeclared {
                step: self.site.step.to_string(),
                state: saved.name.to_string(),
            }),
        })
    }
}
