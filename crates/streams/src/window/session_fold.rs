//! The operator behind session windows.

use std::marker::PhantomData;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Data, Key, StateError, decode, encode};
use holdpoint_worker::api::{BoxError, Output, Permanent};
use serde::{Deserialize, Serialize};

use super::{Emitted, Firing, Firings, MILLISECOND, Windowed, emit_late, emit_result, time_of};
use crate::keyed::{KeyScope, KeyedOperator, MapState, Timer};

#[derive(Serialize, Deserialize)]
pub(super) struct Session<V> {
    pub(super) end: Timestamp,
    pub(super) value: V,
    /// An open session is due an early result, and a kept one a late result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) unsent: bool,
}

/// By their start; no two touch.
type SessionMap<V> = MapState<Timestamp, Session<V>>;

pub(super) struct SessionFold<V, T, F, M> {
    /// Of the records that were on time. Invariant: a key has a timer no later than just after the
    /// end of its first one. A session that grows keeps its timer, which is set again when it fires.
    open: SessionMap<V>,
    /// With allowed lateness, the sessions of all records. Each timer sets the next that they need.
    kept: Option<SessionMap<V>>,
    gap: Duration,
    firings: Firings,
    function: F,
    merge: M,
    record: PhantomData<T>,
}

/// What became of the session that a record was added to.
struct Added {
    is_new: bool,
    was_unsent: bool,
    end: Timestamp,
}

impl<V: Data + Default, T, F: FnMut(&mut V, &T), M: FnMut(&mut V, V)> SessionFold<V, T, F, M> {
    pub(super) fn new(
        (open, kept): (SessionMap<V>, Option<SessionMap<V>>),
        gap: Duration,
        firings: Firings,
        function: F,
        merge: M,
    ) -> Self {
        Self { open, kept, gap, firings, function, merge, record: PhantomData }
    }

    #[inline]
    fn add<K: Key>(
        &mut self,
        sessions: SessionMap<V>,
        (time, record): (Timestamp, &T),
        unsent: bool,
        scope: &mut KeyScope<'_, K>,
    ) -> Result<Added, StateError> {
        let end = time + self.gap;
        // Every session is at least a gap long, so a record touches at most two.
        let touched =
            |(start, session): (&Timestamp, &Session<V>)| (session.end >= time).then_some(*start);
        let later = sessions.last_in(scope, ..=end)?.and_then(touched);
        let earlier = match later.filter(|later| *later > time || self.kept.is_some()) {
            Some(later) => sessions.last_in(scope, ..later)?.and_then(touched),
            None => None,
        };
        let (first, second) = if earlier.is_some() { (earlier, later) } else { (later, None) };
        let start = first.map_or(time, |first| first.min(time));
        let mut take = |start: Option<Timestamp>| {
            start.map_or(Ok(None), |start| sessions.remove(scope, &start))
        };
        let (moved, later) = (take(first.filter(|first| *first > start))?, take(second)?);
        let session = sessions.get_or_insert_with(scope, start, || {
            moved.unwrap_or_else(|| Session { end, value: V::default(), unsent: false })
        })?;
        let was_unsent = session.unsent;
        (self.function)(&mut session.value, record);
        (session.end, session.unsent) = (session.end.max(end), was_unsent || unsent);
        if let Some(later) = later {
            (session.end, session.unsent) =
                (session.end.max(later.end), session.unsent || later.unsent);
            (self.merge)(&mut session.value, later.value);
        }
        Ok(Added { is_new: first.is_none(), was_unsent, end: session.end })
    }

    fn emit<K: Key>(
        &self,
        window: Windowed<K, V>,
        firing: Firing,
        out: &mut Output<Emitted<K, V, T>>,
    ) {
        let complete = window.end + MILLISECOND;
        emit_result(self.firings.label(window, firing, complete), out);
    }

    /// Emits the unsent ones among those of `sessions` that end before `bound`, and keeps them.
    fn emit_unsent<K: Key>(
        &self,
        (sessions, bound): (SessionMap<V>, Option<Timestamp>),
        firing: Firing,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Emitted<K, V, T>>,
    ) -> Result<(), BoxError> {
        let is_due =
            |it: &Session<V>| it.unsent && bound.is_none_or(|bound| it.end + MILLISECOND <= bound);
        let due: Vec<_> = sessions.iter(scope)?.filter(|it| is_due(it.1)).map(|it| *it.0).collect();
        let (key, mut bytes) = (scope.key(), Vec::new());
        for start in due {
            let Some(session) = sessions.get_mut(scope, &start)? else { continue };
            session.unsent = false;
            // A session's value need not be `Clone`, so it is copied as a checkpoint would.
            bytes.clear();
            encode(&session.value, &mut bytes).map_err(Permanent::new)?;
            let value = decode(&bytes).map_err(Permanent::new)?;
            self.emit(Windowed::new(key.clone(), start, session.end, value), firing, out);
        }
        Ok(())
    }
}

impl<K: Key, T: 'static, V: Data + Default, F, M> KeyedOperator<K, T> for SessionFold<V, T, F, M>
where
    F: FnMut(&mut V, &T) + 'static,
    M: FnMut(&mut V, V) + 'static,
{
    type Output = Emitted<K, V, T>;

    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let time = time_of(out)?;
        let is_late = time < scope.watermark();
        if is_late && time + self.firings.allowed_lateness < scope.watermark() {
            emit_late(record, scope, out);
            return Ok(());
        }
        if !is_late {
            let added =
                self.add(self.open, (time, &record), self.firings.early_every.is_some(), scope)?;
            if added.is_new {
                scope.set_timer(Timer::EventTime(added.end + MILLISECOND))?;
            }
            if !added.was_unsent
                && let Some(timer) = self.firings.next_early(scope.now())
            {
                scope.set_timer(timer)?;
            }
        }
        if let Some(kept) = self.kept {
            let added = self.add(kept, (time, &record), is_late, scope)?;
            if is_late {
                scope.set_timer(Timer::EventTime(added.end + MILLISECOND))?;
            }
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let Timer::EventTime(time) = timer else {
            return self.emit_unsent((self.open, None), Firing::Early, scope, out);
        };
        while let Some((start, end)) = self.open.first(scope)?.map(|(start, it)| (*start, it.end)) {
            if end + MILLISECOND > time {
                scope.set_timer(Timer::EventTime(end + MILLISECOND))?;
                break;
            }
            if let Some(Session { value, .. }) = self.open.remove(scope, &start)? {
                self.emit(
                    Windowed::new(scope.key().clone(), start, end, value),
                    Firing::OnTime,
                    out,
                );
            }
        }
        let Some(kept) = self.kept else { return Ok(()) };
        self.emit_unsent((kept, Some(time)), Firing::Late, scope, out)?;
        let due = |it: &Session<V>| {
            it.end
                + MILLISECOND
                + if it.unsent { Duration::ZERO } else { self.firings.allowed_lateness }
        };
        while kept.first(scope)?.is_some_and(|(_, session)| due(session) <= time) {
            kept.pop_first(scope)?;
        }
        let next = kept.iter(scope)?.map(|(_, session)| due(session)).min();
        Ok(next.map_or(Ok(()), |next| scope.set_timer(Timer::EventTime(next)))?)
    }
}
