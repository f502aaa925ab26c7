//! Windows of event time, built on keyed state and timers.

mod fixed;
mod session;
mod shape;

use std::time::Duration;

pub use fixed::Windows;
use holdpoint_core::Timestamp;
use holdpoint_keyed_state::Key;
use holdpoint_worker::api::{BoxError, Error, Output, Permanent};
use serde::{Deserialize, Serialize};
pub use session::Sessions;

use self::shape::Shape;
use crate::flow::{Either, Stream};
use crate::keyed::{KeyScope, KeyedContext, KeyedStream};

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
}

/// The records that came too late for their windows, with their keys.
pub type Late<K, T> = Stream<(K, T)>;

/// A window's result, or a late record.
type Emitted<K, V, T> = Either<Windowed<K, V>, (K, T)>;

const MILLISECOND: Duration = Duration::from_millis(1);

/// Checks that the windows are the saved ones. Timers close them all, so no key needs finishing.
fn open<K: Key>(context: &mut KeyedContext<'_, K>, shape: Shape) -> Result<(), Error> {
    context.skip_finish();
    context.setting("shape", shape)
}

fn emit_late<K: Key, V, T>(record: T, scope: &KeyScope<'_, K>, out: &mut Output<Emitted<K, V, T>>) {
    out.count_late();
    out.emit(Either::Right((scope.key().clone(), record)));
}

/// A closed window counts as happening in its last moment, so a later window of it includes it.
fn emit_closed<K, V, T>(window: Windowed<K, V>, out: &mut Output<Emitted<K, V, T>>) {
    out.emit_at(window.end - MILLISECOND, Either::Left(window));
}

fn time_of<T>(out: &Output<T>) -> Result<Timestamp, BoxError> {
    out.time()
        .ok_or_else(|| Permanent::new("a record without an event time reached a window").into())
}

/// Has the job refuse a window that cannot work.
fn check<K, T>(stream: &KeyedStream<K, T>, name: &str, spans: &[Duration]) {
    if !stream.has_event_time() {
        stream.refuse(format!("step `{name}` has windows, but its source has no event time"));
    }
    let whole = |span: &&Duration| !span.is_zero() && span.subsec_nanos().is_multiple_of(1_000_000);
    if let Some(span) = spans.iter().find(|span| !whole(span)) {
        stream.refuse(format!(
            "step `{name}`: {span:?} is not a whole number of milliseconds above 0"
        ));
    }
}
