use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_watermarks::TimeRules;

use super::output::Stamper;

/// Gives the records of a source their event time, and its inputs their watermarks.
pub struct EventTime<T> {
    pub(super) stamper: Stamper<T>,
    pub(super) rules: TimeRules,
}

impl<T> EventTime<T> {
    /// Takes each record's time from `time_of`. Until [`lateness`](Self::lateness) is set no record
    /// is late, and windows close when the input ends.
    pub fn new(mut time_of: impl FnMut(&T) -> Timestamp + 'static) -> Self {
        Self::optional(move |record| Some(time_of(record)))
    }

    /// Like [`new`](Self::new), for a source in which some records, such as rejected rows, have no
    /// time. Those must not reach a window.
    pub fn optional(mut time_of: impl FnMut(&T) -> Option<Timestamp> + 'static) -> Self {
        let stamper: Stamper<T> = Box::new(move |records, inputs, stamps| {
            inputs.observe(records.iter().map(&mut time_of), stamps);
        });
        Self { stamper, rules: TimeRules::default() }
    }

    /// Sets each input's watermark to its highest time less `lateness`.
    #[must_use]
    pub fn lateness(mut self, lateness: Duration) -> Self {
        self.rules.lateness = Some(lateness);
        self
    }

    /// Lets an input that has had nothing to read for this long stop holding the watermark back.
    #[must_use]
    pub fn idle_after(mut self, idle_after: Duration) -> Self {
        self.rules.idle_after = Some(idle_after);
        self
    }

    /// Keeps a record whose time is more than this ahead of the clock from moving the watermark,
    /// which would make every later record late. The record goes on with its own time, and the job
    /// warns. By default there is no bound.
    #[must_use]
    pub fn max_ahead(mut self, max_ahead: Duration) -> Self {
        self.rules.max_ahead = Some(max_ahead);
        self
    }

    /// Pauses reading while the watermark is more than `max_drift` ahead of the slowest input of all
    /// the job's aligned sources, which bounds what joins and windows must hold. Idle inputs are not
    /// waited for. A reader can overshoot by a batch. It needs a [`lateness`](Self::lateness).
    #[must_use]
    pub fn align(mut self, max_drift: Duration) -> Self {
        self.rules.max_drift = Some(max_drift);
        self
    }

    /// Moves the watermark on at the pace of the clock while every input is idle, so that the last
    /// windows close. Records that come after such a pause may then be late.
    ///
    /// The inputs are those of all the job's sources that follow the clock or are aligned. It needs
    /// a [`lateness`](Self::lateness) and [`idle_after`](Self::idle_after).
    #[must_use]
    pub fn follow_clock(mut self) -> Self {
        self.rules.follows_clock = true;
        self
    }
}

impl<T, E> EventTime<Result<T, E>> {
    /// Takes each good record's time from `time_of`. Dead letters have no time, so they move no
    /// watermark and must not reach a window.
    pub fn of_good(mut time_of: impl FnMut(&T) -> Timestamp + 'static) -> Self {
        Self::optional(move |record| record.as_ref().ok().map(&mut time_of))
    }
}

impl<T> fmt::Debug for EventTime<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventTime")
            .field("lateness", &self.rules.lateness)
            .field("idle_after", &self.rules.idle_after)
            .field("max_ahead", &self.rules.max_ahead)
            .field("align", &self.rules.max_drift)
            .field("follow_clock", &self.rules.follows_clock)
            .finish_non_exhaustive()
    }
}

/// How a job reads a source: see `Flow::source_with`.
pub struct SourceOptions<T> {
    pub(super) event_time: Option<EventTime<T>>,
    pub(super) rate: Option<NonZeroU64>,
}

impl<T> SourceOptions<T> {
    /// No event time and no limit on speed.
    pub fn new() -> Self {
        Self { event_time: None, rate: None }
    }

    /// Gives records an event time, which windows and event-time timers need.
    #[must_use]
    pub fn event_time(self, event_time: EventTime<T>) -> Self {
        Self { event_time: Some(event_time), ..self }
    }

    /// Reads at most this many records a second, all workers together. Each process of a job
    /// gets an equal share.
    #[must_use]
    pub fn rate(self, records_per_second: NonZeroU64) -> Self {
        Self { rate: Some(records_per_second), ..self }
    }
}

impl<T> Default for SourceOptions<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> From<EventTime<T>> for SourceOptions<T> {
    fn from(event_time: EventTime<T>) -> Self {
        Self::new().event_time(event_time)
    }
}

impl<T> fmt::Debug for SourceOptions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOptions")
            .field("event_time", &self.event_time)
            .field("rate", &self.rate)
            .finish()
    }
}
