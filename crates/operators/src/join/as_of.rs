//! Each record with the row that its key had at the record's time.

use std::ops::Bound;
use std::time::Duration;

use holdpoint_runtime::{
    BoxError, Data, Either, Key, KeyScope, KeyedOperator, KeyedStream, Late, MapState, Output,
    StateError, Stream, Timer, Timestamp,
};

use super::queue::Queue;
use crate::time::{MILLISECOND, need_event_time, time_of};

/// A stream to be joined to a changing table: see [`as_of_join`](crate::KeyedStreamExt::as_of_join).
///
/// Each method returns the results, which keep their records' times, and the late records: those
/// before their input's watermark. A late row is not lost: it counts from its input's watermark on.
#[derive(Debug)]
#[must_use = "a join does nothing until it is made inner or left"]
pub struct AsOfJoin<K, L, R> {
    records: KeyedStream<K, L>,
    table: KeyedStream<K, R>,
    valid_for: Option<Duration>,
}

impl<K: Key, L: Data, R: Data> AsOfJoin<K, L, R> {
    pub(crate) fn new(records: KeyedStream<K, L>, table: KeyedStream<K, R>) -> Self {
        Self { records, table, valid_for: None }
    }

    /// Joins a row only to records at most this much later, and then frees it. Without this, each
    /// key's last row is kept for ever.
    pub fn valid_for(self, span: Duration) -> Self {
        Self { valid_for: Some(span), ..self }
    }

    /// Emits what `combine` makes of each record that has a row.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn inner<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, L, &R) -> O + 'static,
    ) -> (Stream<O>, Late<K, L>) {
        self.run(name, move |key, record, row| Some(combine(key, record, row?)))
    }

    /// Emits what `combine` makes of each record, with its row if it has one.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn left<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, L, Option<&R>) -> O + 'static,
    ) -> (Stream<O>, Late<K, L>) {
        self.run(name, move |key, record, row| Some(combine(key, record, row)))
    }

    fn run<O: 'static>(
        self,
        name: &str,
        combine: impl FnMut(&K, L, Option<&R>) -> Option<O> + 'static,
    ) -> (Stream<O>, Late<K, L>) {
        let Self { records, table, valid_for } = self;
        need_event_time(&records, name);
        if valid_for.is_some() {
            need_event_time(&table, name);
        }
        let emitted = records.connect(table).operator(name, move |context| {
            context.skip_finish();
            let (waiting, rows) = (Queue::declare(context, "waiting")?, context.map("rows")?);
            Ok(Join { waiting, rows, valid_for, combine })
        });
        emitted.split(|either| either)
    }
}

/// From when a row counts, and its own time. They differ only if it was late.
type Version = (Timestamp, Timestamp);

struct Join<L, R, F> {
    waiting: Queue<L>,
    rows: MapState<Version, R>,
    valid_for: Option<Duration>,
    combine: F,
}

impl<L: Data, R: Data, F> Join<L, R, F> {
    fn first_two<K: Key>(
        &self,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<(Option<Version>, Option<Version>), StateError> {
        let Some(first) = self.rows.first(scope)?.map(|(version, _)| *version) else {
            return Ok((None, None));
        };
        let later = (Bound::Excluded(first), Bound::Unbounded);
        Ok((Some(first), self.rows.first_in(scope, later)?.map(|(version, _)| *version)))
    }

    /// Of the rows that count at `time`, keeps only the latest, which is then the first.
    fn prune<K: Key>(
        &self,
        time: Timestamp,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<(), StateError> {
        while let (Some(first), Some(second)) = self.first_two(scope)?
            && second.0 <= time
        {
            self.rows.remove(scope, if first.1 <= second.1 { &first } else { &second })?;
        }
        Ok(())
    }

    /// When a row has become too old for any record.
    fn expiry(&self, (_, time): Version) -> Option<Timestamp> {
        self.valid_for.map(|span| time + span + MILLISECOND)
    }

    /// Sets a timer for when the next row can be freed.
    fn await_rows<K: Key>(&self, scope: &mut KeyScope<'_, K>) -> Result<(), StateError> {
        let next = match self.first_two(scope)? {
            (_, Some((from, _))) => Some(from),
            (only, None) => only.and_then(|only| self.expiry(only)),
        };
        next.map_or(Ok(()), |next| scope.set_timer(Timer::EventTime(next)))
    }
}

impl<K: Key, L: Data, R: Data, O: 'static, F> KeyedOperator<K, Either<L, R>> for Join<L, R, F>
where
    F: FnMut(&K, L, Option<&R>) -> Option<O> + 'static,
{
    type Output = Either<O, (K, L)>;

    fn process(
        &mut self,
        record: Either<L, R>,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        match record {
            Either::Left(record) => {
                let time = time_of(out)?;
                if time < scope.watermark() {
                    out.count_late();
                    out.emit(Either::Right((scope.key().clone(), record)));
                } else if self.waiting.push(scope, time, record)? {
                    scope.set_timer(Timer::EventTime(time + MILLISECOND))?;
                }
            }
            Either::Right(row) => {
                let time = out.time().unwrap_or(Timestamp::MIN);
                self.rows.insert(scope, (time.max(scope.watermark()), time), row)?;
                self.await_rows(scope)?;
            }
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let (key, watermark) = (scope.key(), scope.watermark());
        while let Some((time, record)) =
            self.waiting.pop_if(scope, |time| time + MILLISECOND <= watermark)?
        {
            self.prune(time, scope)?;
            let counts = |version: Version| {
                version.0 <= time && self.expiry(version).is_none_or(|at| time < at)
            };
            let row = self.rows.first(scope)?.filter(|(version, _)| counts(**version));
            if let Some(result) = (self.combine)(key, record, row.map(|(_, row)| row)) {
                out.emit_at(time, Either::Left(result));
            }
        }
        if let Some(first) = self.waiting.first_time(scope)? {
            scope.set_timer(Timer::EventTime(first + MILLISECOND))?;
        }
        self.prune(watermark, scope)?;
        if let (Some(only), None) = self.first_two(scope)?
            && self.expiry(only).is_some_and(|at| at <= watermark)
        {
            self.rows.clear(scope)?;
        }
        Ok(self.await_rows(scope)?)
    }
}
