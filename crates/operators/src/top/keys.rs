//! Ranks the keys of each window by their results.
//!
//! One worker ranks each window. Where a key has one result, only the best so far are held, and each
//! worker sends on only those that rank among its own. With early or late firings a score can fall
//! again, so every key is held.

use std::rc::Rc;

use holdpoint_runtime::{
    BoxError, Data, Firing, Key, KeyScope, KeyedOperator, MapState, Output, StateError, Stream,
    Timer, Timestamp, ValueState, Windowed,
};
use serde::{Deserialize, Serialize};

use super::Top;
use crate::sealed::Sealed;
use crate::time::{MILLISECOND, need_event_time, time_of};

/// A window's start and end.
type Span = (Timestamp, Timestamp);

type Ranking<K, V> = Windowed<(), Vec<(K, V)>>;

/// Rankings across keys. It is implemented for a [`Stream`] of [`Windowed`] alone.
pub trait WindowedStreamExt<K, V>: Sealed {
    /// For each window of event time, the keys whose values have the highest scores, highest first. Of
    /// two with one score, the lower key ranks higher.
    ///
    /// Early, on-time and late results give rankings with the same [`firing`](Windowed::firing). The
    /// running values of `emit_updates` give one ranking, which is right if scores never fall.
    fn top_keys<S: Ord + 'static>(
        self,
        name: &str,
        top: impl Into<Top>,
        score: impl Fn(&V) -> S + 'static,
    ) -> Stream<Windowed<(), Vec<(K, V)>>>;
}

impl<K: Key + Ord, V: Data + Clone> WindowedStreamExt<K, V> for Stream<Windowed<K, V>> {
    fn top_keys<S: Ord + 'static>(
        self,
        name: &str,
        top: impl Into<Top>,
        score: impl Fn(&V) -> S + 'static,
    ) -> Stream<Ranking<K, V>> {
        let (top, score) = (top.into(), Rc::new(score));
        let (mut sent, score_here) =
            (Sent { span: None, best: Vec::new(), top }, Rc::clone(&score));
        let contenders =
            self.filter(move |it| it.firing.is_some() || sent.admits(it, score_here(&it.value)));
        let by_window = contenders.key_by(|window| (window.start, window.end));
        need_event_time(&by_window, name);
        by_window.operator(name, move |context| {
            context.skip_finish();
            let (best, all) = (context.value("best")?, context.map("keys")?);
            Ok(TopKeys { best, all, due: context.value("due")?, top, score })
        })
    }
}

/// The best that one worker has sent on for its latest window. It only spares work, so it is not saved.
struct Sent<K, S> {
    span: Option<Span>,
    /// At most `n`, highest first.
    best: Vec<(K, S)>,
    top: Top,
}

impl<K: Key, S: Ord> Sent<K, S> {
    #[inline]
    fn admits<V>(&mut self, window: &Windowed<K, V>, new: S) -> bool {
        let (span, n) = (Some((window.start, window.end)), self.top.n());
        if std::mem::replace(&mut self.span, span) != span {
            self.best.clear();
        }
        if let Some((_, least)) = self.best.last().filter(|_| self.best.len() == n)
            && *least >= new
        {
            return *least == new;
        }
        self.best.retain(|(key, _)| *key != window.key);
        let place = self.best.partition_point(|(_, other)| *other >= new);
        self.best.insert(place, (window.key.clone(), new));
        self.best.truncate(n);
        true
    }
}

/// One key's results in a window that has firings.
#[derive(Serialize, Deserialize)]
struct Results<V> {
    on_time: Option<V>,
    latest: V,
}

/// Which of its rankings a window with firings has yet to emit.
#[derive(Default, Serialize, Deserialize)]
struct Due {
    early: bool,
    on_time: bool,
    late: bool,
    kept_until: Option<Timestamp>,
}

struct TopKeys<K, V, F> {
    /// Without firings.
    best: ValueState<Vec<(K, V)>>,
    /// With them.
    all: MapState<K, Results<V>>,
    due: ValueState<Due>,
    top: Top,
    score: Rc<F>,
}

impl<K: Key + Ord, V: Data + Clone, S: Ord, F: Fn(&V) -> S> TopKeys<K, V, F> {
    fn offer(&self, best: &mut Vec<(K, V)>, key: &K, value: &V) {
        let score = |(_, value): &(K, V)| (self.score)(value);
        if let Some(place) =
            self.top.place(best, score, &(self.score)(value), |other| other.0 < *key)
        {
            self.top.insert(best, score, place, (key.clone(), value.clone()));
        }
    }

    fn emit_ranking(
        &self,
        (firing, kept_until): (Firing, Option<Timestamp>),
        scope: &mut KeyScope<'_, Span>,
        out: &mut Output<Ranking<K, V>>,
    ) -> Result<(), StateError> {
        let ((start, end), mut best) = (*scope.key(), Vec::new());
        for (key, Results { on_time, latest }) in self.all.iter(scope)? {
            let value = if firing == Firing::OnTime { on_time.as_ref() } else { Some(latest) };
            value.into_iter().for_each(|value| self.offer(&mut best, key, value));
        }
        let mut ranking = Windowed::new((), start, end, best);
        (ranking.firing, ranking.kept_until) = (Some(firing), kept_until);
        out.emit_at(end - MILLISECOND, ranking);
        Ok(())
    }
}

impl<K: Key + Ord, V: Data + Clone, S: Ord, F> KeyedOperator<Span, Windowed<K, V>>
    for TopKeys<K, V, F>
where
    F: Fn(&V) -> S + 'static,
{
    type Output = Ranking<K, V>;

    fn process(
        &mut self,
        Windowed { key, end, value, firing, kept_until, .. }: Windowed<K, V>,
        scope: &mut KeyScope<'_, Span>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        time_of(out)?;
        scope.set_timer(Timer::EventTime(end))?;
        let Some(firing) = firing else {
            let best = self.best.get_or_default(scope)?;
            best.retain(|(other, _)| *other != key);
            self.offer(best, &key, &value);
            return Ok(());
        };
        let due = self.due.get_or_default(scope)?;
        match firing {
            Firing::OnTime => due.on_time = true,
            Firing::Late => due.late = true,
            // The results that arrive together share one ranking.
            _ if !std::mem::replace(&mut due.early, true) => {
                out.set_timer(Timer::ProcessingTime(out.now()))
            }
            _ => {}
        }
        due.kept_until = kept_until;
        let new = || Results { on_time: None, latest: value.clone() };
        let results = self.all.get_or_insert_with(scope, key, new)?;
        if firing == Firing::OnTime {
            results.on_time = Some(value.clone());
        }
        results.latest = value;
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, Span>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let ((start, end), has_ended) = (*scope.key(), matches!(timer, Timer::EventTime(_)));
        if has_ended && let Some(best) = self.best.remove(scope)? {
            out.emit_at(end - MILLISECOND, Windowed::new((), start, end, best));
        }
        let Some(mut due) = self.due.remove(scope)? else { return Ok(()) };
        // Once results are on time or late, an early ranking would hold those too.
        if std::mem::take(&mut due.early) && !due.on_time && !due.late {
            self.emit_ranking((Firing::Early, due.kept_until), scope, out)?;
        }
        if has_ended {
            for (is_due, firing) in
                [(&mut due.on_time, Firing::OnTime), (&mut due.late, Firing::Late)]
            {
                if std::mem::take(is_due) {
                    self.emit_ranking((firing, due.kept_until), scope, out)?;
                }
            }
            match due.kept_until.filter(|until| *until > timer.time()) {
                Some(until) => scope.set_timer(Timer::EventTime(until))?,
                None => return Ok(self.all.clear(scope)?),
            }
        }
        Ok(self.due.set(scope, due)?)
    }
}
