//! Operators that tell what a key has had before from what is new.

use std::ops::Bound::Excluded;
use std::time::Duration;

use holdpoint_runtime::{
    BoxError, Data, Either, Key, KeyScope, KeyedOperator, MapState, Output, Timer, Timestamp,
    ValueState,
};

use crate::time::time_of;

/// Passes each key's first record. A repeat only reads state, so checkpoints do not pay for it.
pub(crate) struct First(pub(crate) ValueState<()>);

impl<K: Key, T: 'static> KeyedOperator<K, T> for First {
    type Output = T;

    #[inline]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<T>,
    ) -> Result<(), BoxError> {
        if self.0.get(scope)?.is_none() {
            self.0.set(scope, ())?;
            out.emit(record);
        }
        Ok(())
    }
}

/// Passes a record unless one that it passed is less than `span` away.
pub(crate) struct FirstWithin {
    /// Each has a timer a span later.
    pub(crate) passed: MapState<Timestamp, ()>,
    pub(crate) span: Duration,
}

impl<K: Key, T: 'static> KeyedOperator<K, T> for FirstWithin {
    type Output = Either<T, (K, T)>;

    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let time = time_of(out)?;
        let near = (Excluded(time - self.span), Excluded(time + self.span));
        if time < scope.watermark() {
            out.count_late();
            out.emit(Either::Right((scope.key().clone(), record)));
        } else if self.passed.first_in(scope, near)?.is_none() {
            self.passed.insert(scope, time, ())?;
            out.set_timer(Timer::EventTime(time + self.span));
            out.emit(Either::Left(record));
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        _: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        while self.passed.first(scope)?.is_some_and(|(time, ())| *time + self.span <= timer.time())
        {
            self.passed.pop_first(scope)?;
        }
        Ok(())
    }
}

/// Passes each record that is not before the last one that it passed.
pub(crate) struct Latest<S, F> {
    pub(crate) latest: ValueState<S>,
    pub(crate) order: F,
}

impl<K: Key, T: 'static, S: Data + Ord, F: Fn(&T) -> S + 'static> KeyedOperator<K, T>
    for Latest<S, F>
{
    type Output = T;

    #[inline]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<T>,
    ) -> Result<(), BoxError> {
        let order = (self.order)(&record);
        match self.latest.get_mut(scope)? {
            Some(latest) if *latest > order => return Ok(()),
            Some(latest) => *latest = order,
            None => self.latest.set(scope, order)?,
        }
        out.emit(record);
        Ok(())
    }
}

/// Emits how many different values a key has had, each time that it has a new one.
pub(crate) struct Distinct<D, F> {
    pub(crate) seen: MapState<D, ()>,
    pub(crate) value_of: F,
}

impl<K: Key, T: 'static, D: Key + Ord, F: Fn(&T) -> D + 'static> KeyedOperator<K, T>
    for Distinct<D, F>
{
    type Output = (K, u64);

    #[inline]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<(K, u64)>,
    ) -> Result<(), BoxError> {
        let value = (self.value_of)(&record);
        if self.seen.get(scope, &value)?.is_none() {
            self.seen.insert(scope, value, ())?;
            out.emit((scope.key().clone(), self.seen.len(scope)? as u64));
        }
        Ok(())
    }
}
