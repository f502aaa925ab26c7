use std::fmt;
use std::ops::{Deref, DerefMut};

use holdpoint_core::Timestamp;

use super::Timer;
use crate::records::{Batch, Stamp};

/// Takes the records that a step emits. They inherit the event time of the record or timer at hand.
pub struct Output<T> {
    batch: Batch<T>,
    timed: bool,
    stamp: Stamp,
    late: u64,
    /// The step's own.
    watermark: Timestamp,
    now: Timestamp,
    /// Each with whether to set it or to cancel it.
    timers: Vec<(Timer, bool)>,
}

impl<T> Output<T> {
    /// Sends `record` on.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.batch.push(record, self.stamp, self.timed);
    }

    /// Sends `record` on with another event time. If that is before the step's watermark, the record
    /// is late for the steps that follow. On a stream without event time, `time` is dropped.
    #[inline]
    pub fn emit_at(&mut self, time: Timestamp, record: T) {
        self.batch.push(record, Stamp::at(time), self.timed);
    }

    /// The event time of the record or timer at hand, if it has one.
    pub fn time(&self) -> Option<Timestamp> {
        self.stamp.time()
    }

    /// Changes the [`time`](Self::time) that emitted records inherit, for the rest of this call.
    #[inline]
    pub fn set_time(&mut self, time: Timestamp) {
        self.stamp = Stamp::new(time, self.stamp.watermark());
    }

    /// How far event time has come. For a record, this is at least its own input's watermark.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.watermark.max(self.stamp.watermark())
    }

    /// The processing time, read once for each batch.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Sets a timer once this call returns: for the key at hand, or for a step without keys. Unlike
    /// a `KeyScope`, the output is free while state is borrowed.
    pub fn set_timer(&mut self, timer: Timer) {
        self.timers.push((timer, true));
    }

    /// Cancels a timer once this call returns, if it is set.
    pub fn cancel_timer(&mut self, timer: Timer) {
        self.timers.push((timer, false));
    }

    /// Counts the record at hand among the step's [late records](crate::api::StepStatus::late_records).
    pub fn count_late(&mut self) {
        self.late += 1;
    }
}

impl<T> fmt::Debug for Output<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("time", &self.time()).finish_non_exhaustive()
    }
}

/// An [`Output`] as the step that lends it to a user's operator sees it.
pub struct Emitter<T>(Output<T>);

impl<T> Emitter<T> {
    pub(super) fn new(timed: bool) -> Self {
        let (batch, late, now, timers) = Default::default();
        let (stamp, watermark) = (Stamp::NONE, Timestamp::MIN);
        Self(Output { batch, timed, stamp, late, watermark, now, timers })
    }

    /// Sets the step's watermark and the processing time.
    pub fn set_times(&mut self, watermark: Timestamp, now: Timestamp) {
        (self.0.watermark, self.0.now) = (watermark, now);
    }

    /// Whether the operator has asked to set or cancel timers.
    #[inline]
    pub fn has_timers(&self) -> bool {
        !self.0.timers.is_empty()
    }

    /// Those timers, in order, each with whether to set it.
    pub fn take_timers(&mut self) -> impl Iterator<Item = (Timer, bool)> {
        self.0.timers.drain(..)
    }

    /// Sets what emitted records inherit.
    #[inline]
    pub fn set_stamp(&mut self, stamp: Stamp) {
        self.0.stamp = stamp;
    }

    /// How many records wait to be sent on.
    pub fn waiting(&self) -> usize {
        self.0.batch.len()
    }

    /// Makes room for that many more.
    pub fn reserve(&mut self, records: usize) {
        self.0.batch.records.reserve(records);
    }

    /// What was emitted, and how many records were counted as late.
    pub(super) fn take(&mut self) -> (Batch<T>, u64) {
        self.0.stamp = Stamp::NONE;
        (std::mem::take(&mut self.0.batch), std::mem::take(&mut self.0.late))
    }
}

impl<T> Deref for Emitter<T> {
    type Target = Output<T>;

    fn deref(&self) -> &Output<T> {
        &self.0
    }
}

impl<T> DerefMut for Emitter<T> {
    fn deref_mut(&mut self) -> &mut Output<T> {
        &mut self.0
    }
}
