use std::collections::{BTreeMap, VecDeque};
use std::task::{Context, Poll, Waker};

use holdpoint_state_files::{CapturedState, RawBlock};
use parking_lot::{Mutex, MutexGuard};

/// Capture pauses while this much waits to be uploaded.
const LIMIT_BYTES: usize = if cfg!(test) { 512 } else { 8 << 20 };

#[derive(Debug)]
pub(crate) enum Captured {
    Block(RawBlock),
    /// Follows all blocks of the barrier with this sequence number.
    End(u64, Vec<CapturedState>),
}

/// The queue from a worker to its uploads. It belongs to no one upload: what one leaves in it, the
/// next takes, so a failed or dropped upload loses no change.
#[derive(Debug, Default)]
pub(crate) struct UploadQueue(Mutex<Inner>);

#[derive(Debug, Default)]
struct Inner {
    items: VecDeque<Captured>,
    bytes: usize,
    /// The uploads that exist, by sequence number. Only the first may take items.
    uploads: BTreeMap<u64, Option<Waker>>,
    worker: Option<Waker>,
    is_closed: bool,
    wants_rewrite: bool,
}

fn wake_upload(mut queue: MutexGuard<'_, Inner>) {
    let waker = queue.uploads.values_mut().next().and_then(Option::take);
    drop(queue);
    waker.into_iter().for_each(Waker::wake);
}

impl UploadQueue {
    pub(crate) fn push_block(&self, block: RawBlock) {
        let mut queue = self.0.lock();
        queue.bytes += block.records.len();
        queue.items.push_back(Captured::Block(block));
        wake_upload(queue);
    }

    pub(crate) fn push_end(&self, sequence: u64, states: Vec<CapturedState>) {
        let mut queue = self.0.lock();
        queue.items.push_back(Captured::End(sequence, states));
        wake_upload(queue);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.lock().bytes >= LIMIT_BYTES
    }

    /// `waker` is woken when the queue stops being full.
    pub(crate) fn set_waker(&self, waker: Waker) {
        self.0.lock().worker = Some(waker);
    }

    /// Says that no more items will come.
    pub(crate) fn close(&self) {
        let mut queue = self.0.lock();
        queue.is_closed = true;
        wake_upload(queue);
    }

    /// Empties the queue if no upload exists, and returns whether it did.
    pub(crate) fn clear_if_abandoned(&self) -> bool {
        let mut queue = self.0.lock();
        if queue.uploads.is_empty() {
            (queue.items, queue.bytes) = (VecDeque::new(), 0);
        }
        queue.uploads.is_empty()
    }

    pub(crate) fn ask_for_rewrite(&self) {
        self.0.lock().wants_rewrite = true;
    }

    pub(crate) fn take_rewrite_request(&self) -> bool {
        std::mem::take(&mut self.0.lock().wants_rewrite)
    }

    pub(crate) fn register(&self, sequence: u64) {
        self.0.lock().uploads.insert(sequence, None);
    }

    pub(crate) fn unregister(&self, sequence: u64) {
        let mut queue = self.0.lock();
        queue.uploads.remove(&sequence);
        wake_upload(queue);
    }

    /// Ready once all earlier uploads are gone.
    pub(crate) fn poll_turn(&self, sequence: u64, context: &Context<'_>) -> Poll<()> {
        let mut queue = self.0.lock();
        if queue.uploads.keys().next() == Some(&sequence) {
            return Poll::Ready(());
        }
        queue.uploads.insert(sequence, Some(context.waker().clone()));
        Poll::Pending
    }

    /// The next item, for the upload whose turn it is, unless the worker has gone.
    pub(crate) fn poll_next(&self, sequence: u64, context: &Context<'_>) -> Poll<Option<Captured>> {
        let mut queue = self.0.lock();
        let item = queue.items.pop_front();
        if item.is_none() && !queue.is_closed {
            queue.uploads.insert(sequence, Some(context.waker().clone()));
            return Poll::Pending;
        }
        if let Some(Captured::Block(block)) = &item {
            let was_full = queue.bytes >= LIMIT_BYTES;
            queue.bytes -= block.records.len();
            let worker = queue.worker.clone().filter(|_| was_full && queue.bytes < LIMIT_BYTES);
            drop(queue);
            worker.into_iter().for_each(Waker::wake);
        }
        Poll::Ready(item)
    }
}
