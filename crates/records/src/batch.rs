use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

/// A record's event time, and its own input's watermark when it was read.
///
/// Lateness is judged by that watermark, which depends on the input alone. The watermark of a step
/// also depends on how fast each worker happened to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(Timestamp, Timestamp);

impl Stamp {
    /// For a record that has no time.
    pub const NONE: Self = Self(Timestamp::MIN, Timestamp::MIN);

    /// For a record of an input.
    #[inline]
    pub fn new(time: Timestamp, watermark: Timestamp) -> Self {
        Self(time, watermark)
    }

    /// For a record that a step made, and that came from no input.
    #[inline]
    pub fn at(time: Timestamp) -> Self {
        Self(time, Timestamp::MIN)
    }

    /// The event time, if there is one.
    #[inline]
    pub fn time(self) -> Option<Timestamp> {
        (self.0 != Timestamp::MIN).then_some(self.0)
    }

    /// The watermark of the record's own input.
    #[inline]
    pub fn watermark(self) -> Timestamp {
        self.1
    }
}

/// Records that travel together.
///
/// Invariant: there is a stamp for each record, or none at all on a stream without event time.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch<T> {
    /// In order.
    pub records: Vec<T>,
    /// In the same order.
    pub stamps: Vec<Stamp>,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { records: Vec::new(), stamps: Vec::new() }
    }
}

impl<T> Batch<T> {
    /// An empty batch with room for that many records, and for their stamps if it is `timed`.
    pub fn with_capacity(records: usize, timed: bool) -> Self {
        let stamps = Vec::with_capacity(if timed { records } else { 0 });
        Self { records: Vec::with_capacity(records), stamps }
    }

    /// How many records it has.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether its records have stamps.
    pub fn is_timed(&self) -> bool {
        !self.stamps.is_empty()
    }

    /// Each record with its stamp, which is [`Stamp::NONE`] on a stream without event time.
    pub fn into_stamped(self) -> impl Iterator<Item = (T, Stamp)> {
        let mut stamps = self.stamps.into_iter();
        self.records.into_iter().map(move |record| (record, stamps.next().unwrap_or(Stamp::NONE)))
    }

    /// Adds a record, with its stamp if the stream is `timed`.
    #[inline]
    pub fn push(&mut self, record: T, stamp: Stamp, timed: bool) {
        self.records.push(record);
        if timed {
            self.stamps.push(stamp);
        }
    }

    /// Changes each record, and keeps the stamps.
    pub fn map<U>(self, change: impl FnMut(T) -> U) -> Batch<U> {
        Batch { records: self.records.into_iter().map(change).collect(), stamps: self.stamps }
    }
}
