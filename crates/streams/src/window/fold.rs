//! The operator behind tumbling and sliding windows.

use std::marker::PhantomData;

use holdpoint_calendar::{Grid, Run};
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Data, Key, StateError};
use holdpoint_worker::api::{BoxError, Output};

use super::open::{Merge, Open};
use super::versions::Versions;
use super::{
    Emitted, Firing, Firings, MILLISECOND, Windowed, closing, emit_late, emit_result, time_of,
};
use crate::flow::Either;
use crate::keyed::{KeyScope, KeyedContext, KeyedOperator, MapState, Timer};

pub(super) struct Fold<V, T, F> {
    grid: Grid,
    firings: Firings,
    updates: bool,
    /// Only records that were on time.
    open: Open<V>,
    kept: Option<Kept<V>>,
    /// With early firings, the windows that have changed since the last.
    changed: Option<MapState<Run, ()>>,
    /// The latest processing time, which keeps a clock that is put back from opening a window again.
    now: Timestamp,
    function: F,
    record: PhantomData<T>,
}

/// With allowed lateness, the windows that have closed or have a late record, by their start.
struct Kept<V> {
    /// With all their records. Each has a timer at the end of its allowed lateness.
    values: MapState<i64, V>,
    /// Those that are due a late result, with whether they have closed. Each has a timer at its end.
    unsent: MapState<i64, bool>,
}

impl<V: Data + Default + Clone, T, F: FnMut(&mut V, &T)> Fold<V, T, F> {
    /// With `merge`, it folds by panes.
    pub(super) fn open<K: Key>(
        context: &mut KeyedContext<'_, K>,
        (grid, firings, updates): (Grid, Firings, bool),
        versions: &Versions,
        function: F,
        merge: Option<Merge<V>>,
    ) -> Result<Self, BoxError> {
        if !grid.by_clock {
            context.skip_finish();
        }
        let open = match merge {
            Some(merge) => Open::Panes(context.map(versions.spec("panes"))?, merge),
            None => Open::Windows(context.map(versions.spec("windows"))?),
        };
        let kept = match firings.keeps() {
            true => Some(Kept {
                values: context.map(versions.spec("kept"))?,
                unsent: context.map("unsent")?,
            }),
            false => None,
        };
        let changed = firings.early_every.map(|_| context.map("changed")).transpose()?;
        let now = Timestamp::MIN;
        Ok(Self { grid, firings, updates, open, kept, changed, now, function, record: PhantomData })
    }

    fn emit<K: Key>(
        &self,
        (start, value): (i64, V),
        firing: Firing,
        scope: &KeyScope<'_, K>,
        out: &mut Output<Emitted<K, V, T>>,
    ) {
        let window = result(&self.grid, self.firings, scope.key(), (start, value), firing);
        if self.grid.by_clock { out.emit(Either::Left(window)) } else { emit_result(window, out) }
    }

    /// The timer that frees a kept window.
    fn expiry(&self, start: i64) -> Timer {
        Timer::EventTime(closing(&self.grid, start).time() + self.firings.allowed_lateness)
    }

    /// Adds a record to the kept windows of those that are `open` for it, and to those for which it is
    /// late by no more than is allowed. Returns whether there were any of the latter.
    #[inline(never)]
    fn keep<K: Key>(
        &mut self,
        record: &T,
        (reading, open): (i64, Option<Run>),
        scope: &mut KeyScope<'_, K>,
    ) -> Result<bool, StateError> {
        let Some(Kept { values, unsent }) = self.kept else { return Ok(false) };
        if let Some((last, mut from)) = open {
            loop {
                let next = values.first_in(scope, from..=last)?.map(|(start, _)| *start);
                let Some(start) = next else { break };
                (self.function)(values.get_or_default(scope, start)?, record);
                from = start + 1;
            }
        }
        let bound = self.grid.reading(scope.watermark() - self.firings.allowed_lateness);
        let Some(allowed) = self.grid.holding(reading, reading.max(bound)) else {
            return Ok(false);
        };
        let is_late = |start: &i64| open.is_none_or(|(_, first)| *start < first);
        for start in self.grid.starts(allowed).take_while(is_late) {
            let was_kept = values.get(scope, &start)?.is_some();
            if !was_kept {
                let on_time = self.open.value(start, &self.grid, scope)?;
                values.insert(scope, start, on_time.unwrap_or_default())?;
                scope.set_timer(self.expiry(start))?;
            }
            (self.function)(values.get_or_default(scope, start)?, record);
            unsent.get_or_insert_with(scope, start, || was_kept)?;
            scope.set_timer(closing(&self.grid, start))?;
        }
        Ok(is_late(&allowed.1))
    }

    /// Emits the on-time result of a window that has ended, and its late one, if they are still due.
    fn close<K: Key>(
        &mut self,
        start: i64,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Emitted<K, V, T>>,
    ) -> Result<(), StateError> {
        let (mut unsent, mut is_kept) = (None, false);
        if let Some(kept) = &self.kept {
            unsent = kept.unsent.remove(scope, &start)?;
            is_kept = kept.values.get(scope, &start)?.is_some();
        }
        if !unsent.unwrap_or(is_kept)
            && let Some(value) = self.open.close(start, &self.grid, scope)?
        {
            if let Some(kept) = self.kept.as_ref().filter(|_| !is_kept) {
                kept.values.insert(scope, start, value.clone())?;
                scope.set_timer(self.expiry(start))?;
            }
            if !self.updates {
                self.emit((start, value), Firing::OnTime, scope, out);
            }
        }
        if let Some(kept) = self.kept.as_ref().filter(|_| unsent.is_some())
            && let Some(value) = kept.values.get(scope, &start)?.cloned()
        {
            self.emit((start, value), Firing::Late, scope, out);
        }
        Ok(())
    }

    /// Closes the windows that end at `time`, and frees those whose allowed lateness does.
    fn reach<K: Key>(
        &mut self,
        time: Timestamp,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Emitted<K, V, T>>,
    ) -> Result<(), StateError> {
        let (before, reading) = (self.grid.reading(time - MILLISECOND), self.grid.reading(time));
        let mut next = Some(self.grid.first_ending_after(before));
        // A zone's rules can change between runs, and with them the ends of the saved windows.
        if self.grid.has_zone()
            && let Some((last, _)) = self.open.oldest(scope)?
        {
            next = next.min(Some(last));
        }
        while let Some(start) = next.filter(|start| self.grid.end(*start) <= reading) {
            self.close(start, scope, out)?;
            next = start.checked_add(self.grid.slide);
        }
        if self.grid.has_zone()
            && let Some((last, _)) = self.open.oldest(scope)?
        {
            scope.set_timer(closing(&self.grid, last))?;
        }
        while let Some(kept) = &self.kept
            && let Some(start) = kept.values.first(scope)?.map(|(start, _)| *start)
            && self.expiry(start).time() <= time
        {
            kept.values.remove(scope, &start)?;
        }
        Ok(())
    }

    /// Emits the windows that have changed, if they end after `time`.
    fn fire_early<K: Key>(
        &mut self,
        time: Timestamp,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Emitted<K, V, T>>,
    ) -> Result<(), StateError> {
        let Some(changed) = self.changed else { return Ok(()) };
        let mut starts = Vec::new();
        changed.iter(scope)?.for_each(|(run, ())| starts.extend(self.grid.starts(*run)));
        changed.clear(scope)?;
        starts.sort_unstable();
        starts.dedup();
        let reading = self.grid.reading(time);
        for start in starts {
            if self.grid.end(start) > reading
                && let Some(value) = self.open.value(start, &self.grid, scope)?
            {
                self.emit((start, value), Firing::Early, scope, out);
            }
        }
        Ok(())
    }
}

#[inline]
fn result<K: Key, V>(
    grid: &Grid,
    firings: Firings,
    key: &K,
    (start, value): (i64, V),
    firing: Firing,
) -> Windowed<K, V> {
    let (start, end) = (grid.instant(start), grid.instant(grid.end(start)));
    firings.label(Windowed::new(key.clone(), start, end, value), firing, end)
}

impl<K: Key, T: 'static, V: Data + Default + Clone, F> KeyedOperator<K, T> for Fold<V, T, F>
where
    F: FnMut(&mut V, &T) + 'static,
{
    type Output = Emitted<K, V, T>;

    #[inline]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let (time, watermark) = if self.grid.by_clock {
            self.now = self.now.max(scope.now());
            (self.now, self.now)
        } else {
            (time_of(out)?, scope.watermark())
        };
        let (reading, bound) = (self.grid.reading(time), self.grid.reading(time.max(watermark)));
        let open = self.grid.holding(reading, bound);
        if let Some(run) = open {
            let key = scope.key();
            self.open.add(run, &self.grid, scope, |start, value| {
                (self.function)(value, &record);
                if self.updates {
                    let value = (start, value.clone());
                    out.emit(Either::Left(result(
                        &self.grid,
                        self.firings,
                        key,
                        value,
                        Firing::Early,
                    )));
                }
            })?;
            if let Some(changed) = self.changed
                && changed.insert(scope, run, ())?.is_none()
                && let Some(timer) = self.firings.next_early(self.now.max(scope.now()))
            {
                scope.set_timer(timer)?;
            }
        }
        let is_allowed = self.kept.is_some() && self.keep(&record, (reading, open), scope)?;
        // A record in the gap between two windows is in none, and is not late.
        if open.is_none() && !is_allowed && self.grid.holding(reading, reading).is_some() {
            emit_late(record, scope, out);
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        match timer {
            Timer::EventTime(time) => self.reach(time, scope, out)?,
            _ if self.grid.by_clock => {
                self.now = self.now.max(timer.time());
                self.reach(timer.time(), scope, out)?;
                self.fire_early(timer.time(), scope, out)?;
            }
            _ => self.fire_early(scope.watermark(), scope, out)?,
        }
        Ok(())
    }

    /// Only windows by processing time are still open now.
    fn finish(
        &mut self,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        while let Some(run) = self.open.oldest(scope)? {
            for start in self.grid.starts(run) {
                // The first windows of a pane may have closed already.
                if start == run.0 || scope.has_timer(closing(&self.grid, start))? {
                    self.close(start, scope, out)?;
                    scope.cancel_timer(closing(&self.grid, start))?;
                }
            }
        }
        Ok(())
    }
}
