//! Pairs of records that are near each other in time.
//!
//! Each record is paired with those of the other side that came before it, and is then held until
//! the watermark shows that no partner can follow. A key has one timer for the first record of each
//! side, not one for each record.

use std::time::Duration;

use holdpoint_runtime::{
    BoxError, Data, Either, Key, KeyScope, KeyedOperator, KeyedStream, Late, Output, StateError,
    Stream, Timer, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::queue::{Place, Queue};
use crate::time::{MILLISECOND, describe, is_endless, need_event_time, time_of};

/// Two streams to be joined within an interval: see
/// [`interval_join`](crate::KeyedStreamExt::interval_join).
///
/// Each method returns the results and the late records: those before their input's watermark. A
/// pair is emitted at once, at the later of its two times. A record without a partner is emitted when
/// the watermark has passed the end of its interval, at that time.
#[derive(Debug)]
#[must_use = "a join does nothing until it is made inner, left or full"]
pub struct IntervalJoin<K, L, R> {
    left: KeyedStream<K, L>,
    right: KeyedStream<K, R>,
    before: Duration,
    after: Duration,
}

impl<K: Key, L: Data, R: Data> IntervalJoin<K, L, R> {
    pub(crate) fn new(
        left: KeyedStream<K, L>,
        right: KeyedStream<K, R>,
        before: Duration,
        after: Duration,
    ) -> Self {
        Self { left, right, before, after }
    }

    /// Emits what `combine` makes of each pair.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn inner<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, &L, &R) -> O + 'static,
    ) -> (Stream<O>, Late<K, Either<L, R>>) {
        self.run(name, "an inner", [false, false], move |key, left, right| {
            Some(combine(key, left?, right?))
        })
    }

    /// Also emits each left record that has no partner.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn left<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, &L, Option<&R>) -> O + 'static,
    ) -> (Stream<O>, Late<K, Either<L, R>>) {
        self.run(name, "a left", [true, false], move |key, left, right| {
            Some(combine(key, left?, right))
        })
    }

    /// Also emits each record of either side that has no partner.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn full<O: 'static>(
        self,
        name: &str,
        mut combine: impl FnMut(&K, Option<&L>, Option<&R>) -> O + 'static,
    ) -> (Stream<O>, Late<K, Either<L, R>>) {
        self.run(name, "a full", [true, true], move |key, left, right| {
            Some(combine(key, left, right))
        })
    }

    fn run<O: 'static>(
        self,
        name: &str,
        kind: &str,
        is_outer: [bool; 2],
        combine: impl FnMut(&K, Option<&L>, Option<&R>) -> Option<O> + 'static,
    ) -> (Stream<O>, Late<K, Either<L, R>>) {
        let Self { left, right, before, after } = self;
        let is_bounded = !is_endless(before) || !is_endless(after);
        if is_bounded {
            need_event_time(&left, name);
            need_event_time(&right, name);
        }
        let shape =
            format!("{kind} join from {} before to {} after", describe(before), describe(after));
        let emitted = left.connect(right).operator(name, move |context| {
            context.skip_finish();
            context.setting("shape", shape)?;
            let left = Side::new(Queue::declare(context, "left")?, after, is_outer[0]);
            let right = Side::new(Queue::declare(context, "right")?, before, is_outer[1]);
            Ok(Join { left, right, is_bounded, combine })
        });
        emitted.split(|either| either)
    }
}

/// A record, and whether it has had a partner. That is kept up to date only on an outer side.
#[derive(Serialize, Deserialize)]
struct Held<T>(T, bool);

struct Side<T> {
    held: Queue<Held<T>>,
    /// How much later than one of its records a partner may be.
    reach: Duration,
    is_outer: bool,
    /// Whether its records ever leave.
    expires: bool,
}

impl<T: Data> Side<T> {
    fn new(held: Queue<Held<T>>, reach: Duration, is_outer: bool) -> Self {
        Self { held, reach, is_outer, expires: is_outer || !is_endless(reach) }
    }

    /// The latest time of a partner of a record at `time`.
    #[inline]
    fn deadline(&self, time: Timestamp) -> Timestamp {
        if is_endless(self.reach) { Timestamp::MAX } else { time + self.reach }
    }

    fn timer(&self, time: Timestamp) -> Timer {
        Timer::EventTime(self.deadline(time) + MILLISECOND)
    }

    /// Calls `pair` for each partner in `other`, with the pair's time, and then holds the record.
    #[inline]
    fn arrive<K: Key, U: Data>(
        &self,
        (time, record): (Timestamp, T),
        other: &Side<U>,
        scope: &mut KeyScope<'_, K>,
        mut pair: impl FnMut(Timestamp, &T, &U),
    ) -> Result<(), StateError> {
        let from = if is_endless(other.reach) { Timestamp::MIN } else { time - other.reach };
        let (mut is_matched, mut newly_matched) = (false, Vec::<Place>::new());
        for (place, Held(partner, had_partner)) in
            other.held.0.range(scope, (from, 0)..=(self.deadline(time), u64::MAX))?
        {
            pair(time.max(place.0), &record, partner);
            is_matched = true;
            if other.is_outer && !had_partner {
                newly_matched.push(*place);
            }
        }
        for place in newly_matched {
            other.held.0.get_mut(scope, &place)?.into_iter().for_each(|held| held.1 = true);
        }
        if self.held.push(scope, time, Held(record, is_matched))? && self.expires {
            scope.set_timer(self.timer(time))?;
        }
        Ok(())
    }

    /// Frees the records that the watermark has passed, and calls `alone` for those of an outer side
    /// that had no partner.
    fn expire<K: Key>(
        &self,
        scope: &mut KeyScope<'_, K>,
        mut alone: impl FnMut(Timestamp, &T),
    ) -> Result<(), StateError> {
        if !self.expires {
            return Ok(());
        }
        let watermark = scope.watermark();
        while let Some((time, Held(record, had_partner))) =
            self.held.pop_if(scope, |time| self.timer(time).time() <= watermark)?
        {
            if self.is_outer && !had_partner {
                alone(self.timer(time).time() - MILLISECOND, &record);
            }
        }
        self.held.first_time(scope)?.map_or(Ok(()), |first| scope.set_timer(self.timer(first)))
    }
}

struct Join<L, R, F> {
    left: Side<L>,
    right: Side<R>,
    /// Otherwise nothing is freed before the input ends, and so nothing is late.
    is_bounded: bool,
    combine: F,
}

#[inline]
fn emit<O, X>(out: &mut Output<Either<O, X>>, time: Timestamp, result: Option<O>) {
    if let Some(result) = result {
        out.emit_at(time, Either::Left(result));
    }
}

impl<K: Key, L: Data, R: Data, O: 'static, F> KeyedOperator<K, Either<L, R>> for Join<L, R, F>
where
    F: FnMut(&K, Option<&L>, Option<&R>) -> Option<O> + 'static,
{
    type Output = Either<O, (K, Either<L, R>)>;

    #[inline]
    fn process(
        &mut self,
        record: Either<L, R>,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let (Self { left, right, is_bounded, combine }, key) = (self, scope.key());
        let time = if *is_bounded { time_of(out)? } else { out.time().unwrap_or(Timestamp::MIN) };
        if *is_bounded && time < scope.watermark() {
            out.count_late();
            out.emit(Either::Right((key.clone(), record)));
            return Ok(());
        }
        Ok(match record {
            Either::Left(record) => {
                left.arrive((time, record), right, scope, |time, left, right| {
                    emit(out, time, combine(key, Some(left), Some(right)));
                })
            }
            Either::Right(record) => {
                right.arrive((time, record), left, scope, |time, right, left| {
                    emit(out, time, combine(key, Some(left), Some(right)));
                })
            }
        }?)
    }

    fn on_timer(
        &mut self,
        _: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let (Self { left, right, combine, .. }, key) = (self, scope.key());
        left.expire(scope, |time, left| emit(out, time, combine(key, Some(left), None)))?;
        Ok(right.expire(scope, |time, right| emit(out, time, combine(key, None, Some(right))))?)
    }
}
