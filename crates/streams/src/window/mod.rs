//! Windows, built on keyed state and timers.
//!
//! Whether a record is on time is judged by its own input's watermark, which is the same on every
//! run. The step's watermark can be further back, so a late record may come before its window has
//! closed. It is then kept apart, and a window's on-time result never depends on how workers ran.

mod count;
mod fixed;
mod fold;
mod open;
mod session;
mod session_fold;
mod shape;
mod versions;

use std::time::Duration;

pub use count::{CountWindows, Counted};
pub use fixed::Windows;
use holdpoint_calendar::Grid;
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::Key;
use holdpoint_worker::api::{BoxError, Error, Output, Permanent};
use serde::{Deserialize, Serialize};
pub use session::Sessions;

use self::shape::Shape;
use crate::flow::{Either, Stream};
use crate::keyed::{KeyScope, KeyedContext, KeyedStream, Timer};

/// The value of one key in one window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Windowed<K, V> {
    /// The key.
    pub key: K,
    /// The first moment in the window.
    pub start: Timestamp,
    /// The first moment after it.
    pub end: Timestamp,
    /// What its records were folded into.
    pub value: V,
    /// Which of the window's results this is. `None`, and left out when serialized, if the step has
    /// neither early firings nor allowed lateness.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firing: Option<Firing>,
    /// With allowed lateness, the watermark from which on no result can follow this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Timestamp>,
}

impl<K, V> Windowed<K, V> {
    /// The only result of a window.
    pub fn new(key: K, start: Timestamp, end: Timestamp, value: V) -> Self {
        Self { key, start, end, value, firing: None, kept_until: None }
    }

    /// Changes the value, and keeps the rest.
    pub fn map<U>(self, change: impl FnOnce(V) -> U) -> Windowed<K, U> {
        let Self { key, start, end, value, firing, kept_until } = self;
        Windowed { key, start, end, value: change(value), firing, kept_until }
    }
}

/// Which of a window's results one is. Each holds the whole value, and replaces those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Firing {
    /// The window is still open.
    Early,
    /// The window has closed. It holds all the records that were on time, and no other.
    OnTime,
    /// It also holds records that came within the allowed lateness.
    Late,
}

/// When a step emits beside the moment at which a window closes.
#[derive(Clone, Copy, Debug, Default)]
struct Firings {
    allowed_lateness: Duration,
    early_every: Option<Duration>,
}

impl Firings {
    #[inline]
    fn keeps(self) -> bool {
        !self.allowed_lateness.is_zero()
    }

    /// `complete` is the watermark at which the window closes.
    #[inline]
    fn label<K, V>(
        self,
        window: Windowed<K, V>,
        firing: Firing,
        complete: Timestamp,
    ) -> Windowed<K, V> {
        Windowed {
            firing: (self.keeps() || self.early_every.is_some()).then_some(firing),
            kept_until: self.keeps().then(|| complete + self.allowed_lateness),
            ..window
        }
    }

    /// The next early firing after `now`. All keys have theirs at the same moments.
    fn next_early(self, now: Timestamp) -> Option<Timer> {
        let every = self.early_every?;
        let every_ms = (Timestamp::default() + every).as_millis();
        let past = now.as_millis().rem_euclid(every_ms).unsigned_abs();
        Some(Timer::ProcessingTime(now - Duration::from_millis(past) + every))
    }

    fn spans(self) -> impl Iterator<Item = Duration> {
        self.keeps().then_some(self.allowed_lateness).into_iter().chain(self.early_every)
    }
}

/// The records that came too late for their windows, with their keys.
pub type Late<K, T> = Stream<(K, T)>;

/// A window's result, or a late record.
type Emitted<K, V, T> = Either<Windowed<K, V>, (K, T)>;

/// How many windows one record may fall into.
const MAX_OVERLAP: u32 = 100_000;

const MILLISECOND: Duration = Duration::from_millis(1);

/// The timer that closes the window with this start.
fn closing(grid: &Grid, start: i64) -> Timer {
    let end = grid.instant(grid.end(start));
    if grid.by_clock { Timer::ProcessingTime(end) } else { Timer::EventTime(end) }
}

/// Checks that the windows are the saved ones.
fn check_shape<K: Key>(context: &mut KeyedContext<'_, K>, shape: Shape) -> Result<(), Error> {
    context.setting("shape", shape)
}

fn emit_late<K: Key, V, T>(record: T, scope: &KeyScope<'_, K>, out: &mut Output<Emitted<K, V, T>>) {
    out.count_late();
    out.emit(Either::Right((scope.key().clone(), record)));
}

/// A window's result counts as happening in its last moment, so a later window of it includes it.
fn emit_result<K, V, T>(window: Windowed<K, V>, out: &mut Output<Emitted<K, V, T>>) {
    out.emit_at(window.end - MILLISECOND, Either::Left(window));
}

fn time_of<T>(out: &Output<T>) -> Result<Timestamp, BoxError> {
    out.time()
        .ok_or_else(|| Permanent::new("a record without an event time reached a window").into())
}

fn check_event_time<K, T>(stream: &KeyedStream<K, T>, name: &str) {
    if !stream.has_event_time() {
        stream.refuse(format!("step `{name}` has windows, but its source has no event time"));
    }
}

fn check_spans<K, T>(
    stream: &KeyedStream<K, T>,
    name: &str,
    spans: impl IntoIterator<Item = Duration>,
) {
    let whole = |span: &Duration| !span.is_zero() && span.subsec_nanos().is_multiple_of(1_000_000);
    if let Some(span) = spans.into_iter().find(|span| !whole(span)) {
        stream.refuse(format!(
            "step `{name}`: {span:?} is not a whole number of milliseconds above 0"
        ));
    }
}

fn refuse_overlap<K, T>(stream: &KeyedStream<K, T>, name: &str) {
    stream.refuse(format!("step `{name}` puts each record in over {MAX_OVERLAP} windows"));
}
