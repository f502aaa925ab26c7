use std::fmt;

use holdpoint_core::Timestamp;

use crate::flow::{Batch, Stamp};

/// Takes the records that a step emits. They inherit the event time of the record or timer at hand.
pub struct Output<T> {
    batch: Batch<T>,
    timed: bool,
    pub(crate) stamp: Stamp,
}

impl<T> Output<T> {
    pub(crate) fn new(timed: bool) -> Self {
        Self { batch: Batch::default(), timed, stamp: Stamp::NONE }
    }

    /// Sends `record` on.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.batch.push(record, self.stamp, self.timed);
    }

    /// The event time of the record or timer at hand, if it has one.
    pub fn time(&self) -> Option<Timestamp> {
        self.stamp.time()
    }

    pub(crate) fn len(&self) -> usize {
        self.batch.len()
    }

    pub(crate) fn reserve(&mut self, records: usize) {
        self.batch.records.reserve(records);
    }

    pub(crate) fn take(&mut self) -> Batch<T> {
        self.stamp = Stamp::NONE;
        std::mem::take(&mut self.batch)
    }
}

impl<T> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("time", &self.time()).finish_non_exhaustive()
    }
}
