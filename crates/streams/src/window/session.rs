//! Session windows: runs of a key's records with no long gap between them.

use std::marker::PhantomData;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Data, Key};
use holdpoint_worker::api::{BoxError, Output};
use serde::{Deserialize, Serialize};

use super::shape::Shape;
use super::{Emitted, Late, MILLISECOND, Windowed, check, emit_closed, emit_late, open, time_of};
use crate::flow::Stream;
use crate::keyed::{KeyScope, KeyedOperator, KeyedStream, MapState, Timer};

/// A keyed stream cut into sessions. One closes when the watermark has passed its end.
#[derive(Debug)]
#[must_use = "sessions do nothing until they are folded"]
pub struct Sessions<K, T> {
    stream: KeyedStream<K, T>,
    gap: Duration,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Sessions of records that are at most `gap` apart. Each ends `gap` after its last record.
    pub fn sessions(self, gap: Duration) -> Sessions<K, T> {
        Sessions { stream: self, gap }
    }
}

impl<K: Key, T: 'static> Sessions<K, T> {
    /// Folds the records of each session into one value. When a record bridges two sessions,
    /// `merge` adds the later one's value to the earlier one's.
    ///
    /// Returns the results, and the late records: those before their input's watermark, which
    /// could belong to a session that has closed.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn fold<V: Data + Default>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        merge: impl FnMut(&mut V, V) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        let Self { stream, gap } = self;
        check(&stream, name, &[gap]);
        let emitted = stream.operator(name, move |context| {
            open(context, Shape::sessions(gap))?;
            let sessions = context.map("sessions")?;
            Ok(Fold { sessions, gap, function, merge, record: PhantomData })
        });
        emitted.split(|either| either)
    }
}

#[derive(Serialize, Deserialize)]
struct Session<V> {
    end: Timestamp,
    value: V,
}

struct Fold<V, T, F, M> {
    /// By their start; no two touch. Invariant: a key has a timer no later than just after the end
    /// of its first session. A session that grows keeps its timer, which is set again when it fires.
    sessions: MapState<Timestamp, Session<V>>,
    gap: Duration,
    function: F,
    merge: M,
    record: PhantomData<T>,
}

impl<K: Key, T: 'static, V: Data + Default, F, M> KeyedOperator<K, T> for Fold<V, T, F, M>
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
        if time < scope.watermark() {
            emit_late(record, scope, out);
            return Ok(());
        }
        let end = time + self.gap;
        // Every session is at least a gap long, so a record touches at most two.
        let (first, second) = {
            let sessions = self.sessions.iter(scope)?.skip_while(|(_, session)| session.end < time);
            let mut touched = sessions.map(|(start, _)| *start).take_while(|start| *start <= end);
            (touched.next(), touched.next())
        };
        let start = first.map_or(time, |first| first.min(time));
        let moved = match (first, second) {
            (None, _) => scope.set_timer(Timer::EventTime(end + MILLISECOND)).map(|()| None)?,
            (Some(first), _) if first > start => self.sessions.remove(scope, &first)?,
            _ => None,
        };
        let later =
            second.map(|second| self.sessions.remove(scope, &second)).transpose()?.flatten();
        let session = self.sessions.get_or_insert_with(scope, start, || {
            moved.unwrap_or_else(|| Session { end, value: V::default() })
        })?;
        (self.function)(&mut session.value, &record);
        session.end = session.end.max(end);
        if let Some(later) = later {
            session.end = session.end.max(later.end);
            (self.merge)(&mut session.value, later.value);
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        loop {
            let first =
                self.sessions.iter(scope)?.next().map(|(start, session)| (*start, session.end));
            let Some((start, end)) = first else { return Ok(()) };
            if end + MILLISECOND > timer.time() {
                return Ok(scope.set_timer(Timer::EventTime(end + MILLISECOND))?);
            }
            if let Some(Session { value, .. }) = self.sessions.remove(scope, &start)? {
                emit_closed(Windowed { key: scope.key().clone(), start, end, value }, out);
            }
        }
    }
}
