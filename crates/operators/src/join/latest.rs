//! Each record with the row that its key has when the record arrives.

use std::time::Duration;

use holdpoint_runtime::{
    BoxError, Data, Either, Key, KeyScope, KeyedOperator, KeyedStream, Output, Stream, Timer,
    Timestamp, ValueState,
};

use super::queue::Queue;
use crate::time::{MILLISECOND, is_endless, need_event_time};

/// A stream to be joined to each key's latest row: see
/// [`latest_join`](crate::KeyedStreamExt::latest_join). No record is late.
#[derive(Debug)]
#[must_use = "a join does nothing until it is made inner or left"]
pub struct LatestJoin<K, L, R> {
    records: KeyedStream<K, L>,
    table: KeyedStream<K, R>,
    valid_for: Option<Duration>,
    wait: Option<Duration>,
}

impl<K: Key, L: Data, R: Data> LatestJoin<K, L, R> {
    pub(crate) fn new(records: KeyedStream<K, L>, table: KeyedStream<K, R>) -> Self {
        Self { records, table, valid_for: None, wait: None }
    }

    /// Joins a row only to records at most this much later, and frees it when the watermark has passed
    /// that time. Without this, each key's row is kept for ever.
    pub fn valid_for(self, span: Duration) -> Self {
        Self { valid_for: Some(span), ..self }
    }

    /// Holds a record whose key has no row until one comes, or until the watermark is more than `span`
    /// past the record. Its result then has the time at which the wait ended. With [`Duration::MAX`] it
    /// waits until the input ends, and needs no event time.
    pub fn wait(self, span: Duration) -> Self {
        Self { wait: Some(span), ..self }
    }

    /// Emits what `combine` makes of each record that has a row.
    pub fn inner<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, L, &R) -> O + 'static,
    ) -> Stream<O> {
        self.run(name, move |key, record, row| Some(combine(key, record, row?)))
    }

    /// Emits what `combine` makes of each record, with its row if it has one.
    pub fn left<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, L, Option<&R>) -> O + 'static,
    ) -> Stream<O> {
        self.run(name, move |key, record, row| Some(combine(key, record, row)))
    }

    fn run<O: 'static>(
        self,
        name: &str,
        combine: impl FnMut(&K, L, Option<&R>) -> Option<O> + 'static,
    ) -> Stream<O> {
        let Self { records, table, valid_for, wait } = self;
        if valid_for.is_some() {
            need_event_time(&table, name);
        }
        if valid_for.is_some() || wait.is_some_and(|wait| !is_endless(wait)) {
            need_event_time(&records, name);
        }
        records.connect(table).operator(name, move |context| {
            context.skip_finish();
            let waiting = wait
                .map(|wait| Queue::declare(context, "waiting").map(|it| (it, wait)))
                .transpose()?;
            Ok(Join { row: context.value("row")?, waiting, valid_for, combine })
        })
    }
}

struct Join<L, R, F> {
    /// With its time.
    row: ValueState<(Timestamp, R)>,
    /// With how long they wait.
    waiting: Option<(Queue<L>, Duration)>,
    valid_for: Option<Duration>,
    combine: F,
}

/// The first moment that is more than `span` after `time`.
#[inline]
fn beyond(time: Timestamp, span: Duration) -> Timestamp {
    if is_endless(span) { Timestamp::MAX } else { time + span + MILLISECOND }
}

impl<K: Key, L: Data, R: Data, O: 'static, F> KeyedOperator<K, Either<L, R>> for Join<L, R, F>
where
    F: FnMut(&K, L, Option<&R>) -> Option<O> + 'static,
{
    type Output = O;

    #[inline]
    fn process(
        &mut self,
        record: Either<L, R>,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<O>,
    ) -> Result<(), BoxError> {
        let (key, time) = (scope.key(), out.time().unwrap_or(Timestamp::MIN));
        let fits = |row: Timestamp, record: Timestamp| {
            self.valid_for.is_none_or(|span| record < beyond(row, span))
        };
        match record {
            Either::Left(record) => {
                let row = self.row.get(scope)?.filter(|(since, _)| fits(*since, time));
                if row.is_none()
                    && let Some((waiting, wait)) = &self.waiting
                {
                    if waiting.push(scope, time, record)? {
                        scope.set_timer(Timer::EventTime(beyond(time, *wait)))?;
                    }
                } else if let Some(result) = (self.combine)(key, record, row.map(|(_, row)| row)) {
                    out.emit(result);
                }
            }
            Either::Right(row) => {
                let replaced = self.row.get(scope)?.map(|(since, _)| *since);
                if replaced.is_some_and(|since| since > time) {
                    return Ok(());
                }
                while let Some((waiting, _)) = &self.waiting
                    && let Some((at, record)) = waiting.pop_if(scope, |at| fits(time, at))?
                {
                    if let Some(result) = (self.combine)(key, record, Some(&row)) {
                        out.emit_at(at.max(time), result);
                    }
                }
                self.row.set(scope, (time, row))?;
                if let Some(span) = self.valid_for.filter(|_| replaced.is_none()) {
                    scope.set_timer(Timer::EventTime(beyond(time, span)))?;
                }
            }
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        _: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<O>,
    ) -> Result<(), BoxError> {
        let (key, watermark) = (scope.key(), scope.watermark());
        if let Some((waiting, wait)) = &self.waiting {
            while let Some((time, record)) =
                waiting.pop_if(scope, |time| beyond(time, *wait) <= watermark)?
            {
                if let Some(result) = (self.combine)(key, record, None) {
                    out.emit_at(beyond(time, *wait) - MILLISECOND, result);
                }
            }
            if let Some(first) = waiting.first_time(scope)? {
                scope.set_timer(Timer::EventTime(beyond(first, *wait)))?;
            }
        }
        if let Some(span) = self.valid_for
            && let Some(expiry) = self.row.get(scope)?.map(|(since, _)| beyond(*since, span))
        {
            if expiry <= watermark {
                self.row.remove(scope)?;
            } else {
                scope.set_timer(Timer::EventTime(expiry))?;
            }
        }
        Ok(())
    }
}
