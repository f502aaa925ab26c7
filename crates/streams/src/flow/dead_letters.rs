//! Sources that set aside the records that they cannot read, and go on.

use holdpoint_worker::api::{Source, SourceOptions};

use super::{Either, Flow, Stream};

/// A source that can hand over a record that it cannot read, and go on: see
/// [`Flow::source_and_dead_letters`].
pub trait DeadLetterSource: Source {
    /// A record that cannot be read: its exact bytes, its place and the cause.
    type DeadLetter: 'static;
    /// The same source with the same positions, so that a job may switch between the two.
    type WithDeadLetters: Source<Record = Result<Self::Record, Self::DeadLetter>, Position = Self::Position>;

    /// Turns each fault of a single record into an `Err`. A fault of the whole input, such as an
    /// outage, still fails the job.
    fn with_dead_letters(self) -> Self::WithDeadLetters;
}

impl Flow {
    /// Reads `source` into two streams: its records, and those that it cannot read. Both are in
    /// every checkpoint, so each record reaches one of them exactly once.
    #[must_use = "the dead letters of an unused stream are thrown away"]
    pub fn source_and_dead_letters<S: DeadLetterSource>(
        &self,
        name: &str,
        source: S,
    ) -> (Stream<S::Record>, Stream<S::DeadLetter>) {
        self.source_and_dead_letters_with(name, source, SourceOptions::new())
    }

    /// Like [`source_and_dead_letters`](Self::source_and_dead_letters), with an event time from
    /// [`EventTime::of_good`](holdpoint_worker::api::EventTime::of_good), or any other [`SourceOptions`].
    #[must_use = "the dead letters of an unused stream are thrown away"]
    pub fn source_and_dead_letters_with<S: DeadLetterSource>(
        &self,
        name: &str,
        source: S,
        options: impl Into<SourceOptions<Result<S::Record, S::DeadLetter>>>,
    ) -> (Stream<S::Record>, Stream<S::DeadLetter>) {
        let read = self.source_with(name, source.with_dead_letters(), options);
        read.split(|record| record.map_or_else(Either::Right, Either::Left))
    }
}
