//! What the operators that go by event time share.

use std::time::Duration;

use holdpoint_runtime::{BoxError, KeyedStream, Output, Permanent, Timestamp};

pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);

#[inline]
pub(crate) fn time_of<T>(out: &Output<T>) -> Result<Timestamp, BoxError> {
    out.time().ok_or_else(|| Permanent::new("a record has no event time").into())
}

pub(crate) fn need_event_time<K, T>(stream: &KeyedStream<K, T>, name: &str) {
    if !stream.has_event_time() {
        stream.refuse(format!("step `{name}` goes by event time, but an input of it has none"));
    }
}

/// Whether `span` reaches from any time to the end of time.
pub(crate) fn is_endless(span: Duration) -> bool {
    Timestamp::default() + span == Timestamp::MAX
}

/// As a step's saved settings show it.
pub(crate) fn describe(span: Duration) -> String {
    if is_endless(span) { "any time".to_owned() } else { format!("{} ms", span.as_millis()) }
}
