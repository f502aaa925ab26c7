use std::fmt;

use holdpoint_watermarks::{InputId, Inputs};

use crate::records::{Batch, Stamp};

/// Stamps records of the selected input. It takes many, so that the user's function is inlined.
pub(super) type Stamper<T> = Box<dyn FnMut(&[T], &mut Inputs, &mut Vec<Stamp>)>;

/// Takes the records of a [`SourceReader`](super::SourceReader).
///
/// An *input* is a piece of the source with an order of its own, such as a file or a partition.
/// Each has its own watermark. A reader that declares none has one input, which
/// holds the watermark back from its first record on.
///
/// After a restore, the inputs that were open at the checkpoint hold the watermark back until some
/// worker's reader declares them again, or they turn idle.
pub struct SourceOutput<T> {
    /// The records pushed since an input was last selected have no stamps yet.
    pub(super) batch: Batch<T>,
    pub(super) limit: usize,
    pub(super) wants_checkpoint: bool,
    pub(super) inputs: Inputs,
    pub(super) stamper: Option<Stamper<T>>,
    pub(super) progress: Option<(u64, u64)>,
    /// In the read under way.
    pub(super) rejected: u64,
}

impl<T> SourceOutput<T> {
    /// How many more records this read may push.
    pub fn wanted(&self) -> usize {
        self.limit.saturating_sub(self.batch.len())
    }

    /// Adds a record of the selected input.
    #[inline(always)]
    pub fn push(&mut self, record: T) {
        self.batch.records.push(record);
    }

    /// Declares an input, which holds the watermark back until it ends or turns idle.
    ///
    /// `name` must be the same after a restart and on any worker, since the input's highest time is
    /// saved under it. Declare every known input in the first read, those that have already ended
    /// too: a new one that is declared later may find that its windows have closed.
    pub fn add_input(&mut self, name: &str) -> InputId {
        self.inputs.add(name)
    }

    /// Says that this reader has declared every input of its own that exists now. Restored inputs
    /// that have gone, such as a file that was deleted while the job was down, then stop holding the
    /// watermark back. More inputs may still be declared as they appear.
    pub fn inputs_declared(&mut self) {
        self.inputs.all_declared();
    }

    /// Makes `input` the one that pushed records belong to, in this read and later ones.
    pub fn select(&mut self, input: InputId) {
        self.stamp();
        self.inputs.select(input);
    }

    /// Says that `input` has nothing waiting just now. Only such reports make an input idle, so
    /// time that a busy job spends not reading never does.
    pub fn caught_up(&mut self, input: InputId) {
        self.inputs.caught_up(input);
    }

    /// Whether `input` has run too far ahead of the inputs that it is
    /// [aligned](super::EventTime::align) with. A reader with several inputs should then read its
    /// others, and return [`Blocked`](super::ReadStatus::Blocked) if those have nothing. A reader
    /// whose inputs are all ahead is not read at all.
    pub fn is_ahead(&self, input: InputId) -> bool {
        self.inputs.is_ahead(input)
    }

    /// Says that `input` will give no more records.
    pub fn end_input(&mut self, input: InputId) {
        self.inputs.end(input);
    }

    /// Says that `input` no longer exists, such as a file that was deleted. It ends, and unlike an
    /// input that has only ended, it is left out of checkpoints. Its id must not be used again.
    pub fn remove_input(&mut self, input: InputId) {
        self.stamp();
        self.inputs.remove(input);
    }

    /// Counts so many of this read's records as dead letters, for the job's totals.
    pub fn count_rejected(&mut self, records: u64) {
        self.rejected += records;
    }

    /// Asks for a checkpoint as soon as the job's least pause allows, for a reader on whose
    /// [`committed`](super::SourceReader::committed) somebody waits. It covers this read's records.
    pub fn want_checkpoint(&mut self) {
        self.wants_checkpoint = true;
    }

    /// Reports how much of this worker's share is read, in any unit, for progress bars.
    pub fn set_progress(&mut self, done: u64, total: u64) {
        self.progress = Some((done, total));
    }

    pub(super) fn take_batch(&mut self) -> Batch<T> {
        self.stamp();
        std::mem::take(&mut self.batch)
    }

    fn stamp(&mut self) {
        if let Some(stamper) = &mut self.stamper {
            let Batch { records, stamps } = &mut self.batch;
            stamper(&records[stamps.len()..], &mut self.inputs, stamps);
        }
    }
}

impl<T> fmt::Debug for SourceOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOutput").field("wanted", &self.wanted()).finish_non_exhaustive()
    }
}
