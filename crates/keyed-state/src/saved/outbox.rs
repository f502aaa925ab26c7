use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::{Mutex, MutexGuard};

use crate::StateKind;
use crate::span::Span;

/// Capture pauses while this much waits to be uploaded.
const LIMIT_BYTES: usize = if cfg!(test) { 512 } else { 8 << 20 };

/// Records of one state, from one barrier.
#[derive(Debug)]
pub(crate) struct RawBlock {
    pub(crate) state: Arc<str>,
    pub(crate) sequence: u64,
    pub(crate) span: Span,
    pub(crate) dictionary: Vec<u8>,
    pub(crate) records: Vec<u8>,
}

/// Sums up one state at a barrier.
#[derive(Debug)]
pub(crate) struct CapturedState {
    pub(crate) name: Arc<str>,
    pub(crate) kind: StateKind,
    pub(crate) version: u32,
    pub(crate) keys: u64,
    /// Where the barrier's blocks hold everything.
    pub(crate) rewritten: Span,
    pub(crate) debt: f64,
    pub(crate) live_bytes: u64,
}

#[derive(Debug)]
pub(super) enum Parcel {
    Block(RawBlock),
    /// Follows all blocks of the barrier with this sequence number.
    End(u64, Vec<CapturedState>),
}

/// The queue from a worker to its uploads. It belongs to no one upload: what one leaves in it, the
/// next takes, so a failed or dropped upload loses no change.
#[derive(Debug, Default)]
pub(crate) struct Outbox(Mutex<Queue>);

#[derive(Debug, Default)]
struct Queue {
    parcels: VecDeque<Parcel>,
    bytes: usize,
    /// The uploads that exist, by sequence number. Only the first may take parcels.
    uploads: BTreeMap<u64, Option<Waker>>,
    worker: Option<Waker>,
    is_closed: bool,
    wants_rewrite: bool,
}

fn wake_upload(mut queue: MutexGuard<'_, Queue>) {
    let waker = queue.uploads.values_mut().next().and_then(Option::take);
    drop(queue);
    waker.into_iter().for_each(Waker::wake);
}

impl Outbox {
    pub(crate) fn push_block(&self, block: RawBlock) {
        let mut queue = self.0.lock();
        queue.bytes += block.records.len();
        queue.parcels.push_back(Parcel::Block(block));
        wake_upload(queue);
    }

    pub(crate) fn push_end(&self, sequence: u64, states: Vec<CapturedState>) {
        let mut queue = self.0.lock();
        queue.parcels.push_back(Parcel::End(sequence, states));
        wake_upload(queue);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.lock().bytes >= LIMIT_BYTES
    }

    /// `waker` is woken when the queue stops being full.
    pub(crate) fn set_waker(&self, waker: Waker) {
        self.0.lock().worker = Some(waker);
    }

    /// Says that no more parcels will come.
    pub(crate) fn close(&self) {
        let mut queue = self.0.lock();
        queue.is_closed = true;
        wake_upload(queue);
    }

    /// Empties the queue if no upload exists, and returns whether it did.
    pub(crate) fn clear_if_abandoned(&self) -> bool {
        let mut queue = self.0.lock();
        if queue.uploads.is_empty() {
            (queue.parcels, queue.bytes) = (VecDeque::new(), 0);
        }
        queue.uploads.is_empty()
    }

    pub(super) fn ask_for_rewrite(&self) {
        self.0.lock().wants_rewrite = true;
    }

    pub(crate) fn take_rewrite_request(&self) -> bool {
        std::mem::take(&mut self.0.lock().wants_rewrite)
    }

    pub(super) fn enrol(&self, sequence: u64) {
        self.0.lock().uploads.insert(sequence, None);
    }

    pub(super) fn leave(&self, sequence: u64) {
        let mut queue = self.0.lock();
        queue.uploads.remove(&sequence);
        wake_upload(queue);
    }

    /// Ready once all earlier uploads are gone.
    pub(super) fn poll_turn(&self, sequence: u64, context: &Context<'_>) -> Poll<()> {
        let mut queue = self.0.lock();
        if queue.uploads.keys().next() == Some(&sequence) {
            return Poll::Ready(());
        }
        queue.uploads.insert(sequence, Some(context.waker().clone()));
        Poll::Pending
    }

    /// The next parcel, for the upload whose turn it is, unless the worker has gone.
    pub(super) fn poll_parcel(&self, sequence: u64, context: &Context<'_>) -> Poll<Option<Parcel>> {
        let mut queue = self.0.lock();
        let parcel = queue.parcels.pop_front();
        if parcel.is_none() && !queue.is_closed {
            queue.uploads.insert(sequence, Some(context.waker().clone()));
            return Poll::Pending;
        }
        if let Some(Parcel::Block(block)) = &parcel {
            let was_full = queue.bytes >= LIMIT_BYTES;
            queue.bytes -= block.records.len();
            let worker = queue.worker.clone().filter(|_| was_full && queue.bytes < LIMIT_BYTES);
            drop(queue);
            worker.into_iter().for_each(Waker::wake);
        }
        Poll::Ready(parcel)
    }
}
