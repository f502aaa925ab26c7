//! What both ends of a channel share.

use std::collections::VecDeque;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::channel::oneshot;
use futures::task::AtomicWaker;
use holdpoint_core::CheckpointId;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// Why a record that was sent to a channel is not known to be durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChannelError {
    /// The record is in no checkpoint, so it is safe to send it again to a later run.
    #[error("the job or its channel has ended, and the record was not taken")]
    Closed,
    /// The job ended during the record's checkpoint, which may or may not be committed.
    #[error("the job ended while it saved the record, which may or may not be durable")]
    OutcomeUnknown,
}

pub(super) type Outcome = Result<CheckpointId, ChannelError>;

pub(super) struct Queue<T> {
    /// Tells this channel's saved position from those of other processes, and of earlier programs.
    pub(super) id: u64,
    pub(super) capacity: usize,
    pub(super) room: Semaphore,
    pub(super) reader: Arc<Demand>,
    pub(super) state: Mutex<State<T>>,
}

pub(super) struct State<T> {
    /// Those that are not known to be durable.
    pub(super) records: VecDeque<(T, oneshot::Sender<Outcome>)>,
    /// The number of the first of them.
    pub(super) first: u64,
    /// No barrier has ever come behind a record from this number on.
    pub(super) unsaved: u64,
    pub(super) has_ended: bool,
    pub(super) has_reader: bool,
}

/// What senders want of the reader.
#[derive(Debug, Default)]
pub(super) struct Demand {
    pub(super) waker: AtomicWaker,
    /// A checkpoint is wanted for the records below this number.
    pub(super) wanted_below: AtomicU64,
}

impl Demand {
    pub(super) fn want_checkpoint(&self, record: u64) {
        self.wanted_below.fetch_max(record + 1, Ordering::SeqCst);
        self.waker.wake();
    }
}

impl<T> Queue<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let capacity = capacity.clamp(1, Semaphore::MAX_PERMITS);
        let records = VecDeque::new();
        let state = State { records, first: 0, unsaved: 0, has_ended: false, has_reader: false };
        Self {
            id: RandomState::new().hash_one(std::process::id()),
            capacity,
            room: Semaphore::new(capacity),
            reader: Arc::default(),
            state: Mutex::new(state),
        }
    }

    /// Takes no more records.
    pub(super) fn end(&self) {
        self.state.lock().has_ended = true;
        self.room.close();
        self.reader.waker.wake();
    }

    /// Lets go of the records below the number `next`, which checkpoint `id` has made durable.
    pub(super) fn confirm(&self, next: u64, id: CheckpointId) {
        let state = &mut *self.state.lock();
        let count = state.records.len().min(next.saturating_sub(state.first) as usize);
        state.first += count as u64;
        state.records.drain(..count).for_each(|(_, receipt)| _ = receipt.send(Ok(id)));
        self.room.add_permits(count);
    }
}

/// A channel of any type of record.
pub(crate) trait Close: fmt::Debug + Send + Sync {
    /// The job is over, so every sender is told what is known of its records.
    fn close(&self);
}

impl<T: Send> Close for Queue<T> {
    fn close(&self) {
        self.end();
        let State { records, first, unsaved, .. } = &mut *self.state.lock();
        for (number, (_, receipt)) in (*first..).zip(records.drain(..)) {
            let error =
                if number < *unsaved { ChannelError::OutcomeUnknown } else { ChannelError::Closed };
            let _ = receipt.send(Err(error));
        }
    }
}

impl<T> fmt::Debug for Queue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
