//! The broadcast operator that is two closures over a table and one value for each key.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Data, Key};
use holdpoint_worker::api::{BoxError, Output, Permanent, StepSnapshot};

use super::BroadcastOperator;
use crate::keyed::{
    KeyScope, KeyedContext, KeyedOperator, KeyedOutput, MapState, Timer, VALUE, ValueState,
};

const TABLE: &str = "table";
const PENDING: &str = "pending";
const MILLISECOND: Duration = Duration::from_millis(1);

pub(super) struct Table<T, U, B, S, O, A, F> {
    table: B,
    /// The updates that event time has not reached. Timers fire in the order of time, whatever their
    /// keys, so one table that only moves forward serves all the held records.
    pending: BTreeMap<Timestamp, Vec<U>>,
    /// In event time, the records that wait. Each time has a timer just after it.
    held: Option<MapState<Timestamp, Vec<T>>>,
    state: ValueState<S>,
    saves: bool,
    apply: A,
    function: F,
    output: PhantomData<O>,
}

impl<T: Data, U: Data, B: Data + Default, S: Data, O: 'static, A, F> Table<T, U, B, S, O, A, F>
where
    A: FnMut(&mut B, U),
{
    pub(super) fn open<K: Key>(
        context: &mut KeyedContext<'_, K>,
        in_event_time: bool,
        apply: A,
        function: F,
    ) -> Result<Self, BoxError> {
        context.skip_finish();
        let pending = if in_event_time { context.restored_all(PENDING)? } else { Vec::new() };
        Ok(Self {
            table: context.restored_all(TABLE)?.pop().unwrap_or_default(),
            pending: pending.into_iter().collect(),
            held: in_event_time.then(|| context.map("held")).transpose()?,
            state: context.value(VALUE)?,
            saves: context.worker() == 0,
            apply,
            function,
            output: PhantomData,
        })
    }

    fn apply_before(&mut self, time: Timestamp) {
        while let Some(due) = self.pending.first_entry().filter(|first| *first.key() < time) {
            due.remove().into_iter().for_each(|update| (self.apply)(&mut self.table, update));
        }
    }

    #[inline]
    fn call<K: Key>(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<O>,
    ) -> Result<(), BoxError>
    where
        S: Default,
        F: FnMut(T, &B, &mut S, &mut KeyedOutput<'_, K, O>) -> Result<(), BoxError>,
    {
        KeyedOutput::lend(self.state, scope, out, |state, out| {
            (self.function)(record, &self.table, state, out)
                .unwrap_or_else(|error| out.fail(error));
        })
    }
}

impl<K: Key, T: Data, U: Data, B: Data + Default, S: Data + Default, O: 'static, A, F>
    KeyedOperator<K, T> for Table<T, U, B, S, O, A, F>
where
    A: FnMut(&mut B, U) + 'static,
    F: FnMut(T, &B, &mut S, &mut KeyedOutput<'_, K, O>) -> Result<(), BoxError> + 'static,
{
    type Output = O;

    #[inline]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<O>,
    ) -> Result<(), BoxError> {
        let Some(held) = self.held else { return self.call(record, scope, out) };
        let time = out.time().ok_or_else(|| Permanent::new("a record has no event time"))?;
        if time < scope.watermark() {
            out.count_late();
            return self.call(record, scope, out);
        }
        held.get_or_insert_with(scope, time, || Vec::with_capacity(1))?.push(record);
        Ok(scope.set_timer(Timer::EventTime(time + MILLISECOND))?)
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<O>,
    ) -> Result<(), BoxError> {
        let Some(held) = self.held else { return Ok(()) };
        let Some((time, records)) = held.pop_first(scope)? else { return Ok(()) };
        self.apply_before(timer.time());
        out.set_time(time);
        records.into_iter().try_for_each(|record| self.call(record, scope, out))
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        if self.saves {
            snapshot.save(TABLE, [&self.table])?;
        }
        if self.saves && !self.pending.is_empty() {
            snapshot.save(PENDING, &self.pending)?;
        }
        Ok(())
    }
}

impl<K: Key, T: Data, U: Data, B: Data + Default, S: Data + Default, O: 'static, A, F>
    BroadcastOperator<K, T, U> for Table<T, U, B, S, O, A, F>
where
    A: FnMut(&mut B, U) + 'static,
    F: FnMut(T, &B, &mut S, &mut KeyedOutput<'_, K, O>) -> Result<(), BoxError> + 'static,
{
    fn on_broadcast(&mut self, update: U, out: &mut Output<O>) -> Result<(), BoxError> {
        match out.time().filter(|_| self.held.is_some()) {
            Some(time) => self.pending.entry(time.max(out.watermark())).or_default().push(update),
            None => (self.apply)(&mut self.table, update),
        }
        Ok(())
    }

    fn on_watermark(&mut self, watermark: Timestamp) -> Result<(), BoxError> {
        self.apply_before(watermark);
        Ok(())
    }
}
