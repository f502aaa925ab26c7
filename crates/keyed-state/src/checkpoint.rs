//! What a worker calls to take checkpoints.

use std::task::Waker;

use holdpoint_core::CheckpointId;

use crate::error::{Result, from_files};
use crate::spec::Key;
use crate::state::KeyedState;
use crate::upload::Upload;

impl<K: Key> KeyedState<K> {
    /// Fixes what belongs to checkpoint `id`: all that has been written so far. It copies nothing.
    ///
    /// The upload runs off the worker, and ends once [`work`](Self::work) has captured that state.
    pub fn barrier(&mut self, id: CheckpointId) -> Upload {
        self.fill_in_background();
        self.barriers.begin(id, &mut self.tables, &mut self.timers)
    }

    /// Does one short slice of capture or expiry, and returns whether to call again soon.
    ///
    /// After `false`, call it again after a barrier, when the [waker](Self::set_waker) is woken, and
    /// at [`next_expiry`](Self::next_expiry). A call with nothing to do is cheap.
    ///
    /// # Errors
    /// Those of an access.
    pub fn work(&mut self) -> Result<bool> {
        self.context.store.check().map_err(from_files)?;
        if self.barriers.any_is_open() && !self.context.store.is_full() {
            return self.barriers.capture(&mut self.tables, &mut self.timers).map(|()| true);
        }
        for table in &mut self.tables {
            if table.fill_some(&self.waker)? || table.expire_some(self.now)? {
                return self.evict().map(|()| true);
            }
        }
        Ok(false)
    }

    /// Captures every barrier now, however much then waits in memory. Their uploads can then run on
    /// this thread.
    ///
    /// # Errors
    /// Those of an access.
    pub fn finish_capture(&mut self) -> Result<()> {
        while self.barriers.any_is_open() {
            self.barriers.capture(&mut self.tables, &mut self.timers)?;
        }
        Ok(())
    }

    /// Capture pauses when it is far ahead of the upload. `waker` is woken when it can go on.
    pub fn set_waker(&mut self, waker: Waker) {
        self.context.store.set_waker(waker.clone());
        self.waker = waker;
    }

    /// Makes the next barrier save everything, so that its checkpoint needs no earlier file.
    pub fn rewrite_all(&mut self) {
        self.tables.iter_mut().for_each(|table| table.request_rewrite());
        self.timers.iter_mut().for_each(|queue| queue.request_rewrite());
    }
}
