use holdpoint_core::{CheckpointId, Timestamp};
use holdpoint_keyed_state::TimeDomain;
use holdpoint_worker::api::{BoxError, Output, StepSnapshot, Timer};

use super::KeyScope;

#[inline]
pub(crate) fn timer_parts(timer: Timer) -> (TimeDomain, Timestamp) {
    match timer {
        Timer::EventTime(at) => (TimeDomain::Event, at),
        _ => (TimeDomain::Processing, timer.time()),
    }
}

/// A step with state and timers for each key, all of which are part of every checkpoint.
///
/// An error from any method fails the job. See
/// `KeyedStream::operator`.
#[allow(clippy::missing_errors_doc, reason = "said once, above")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `KeyedOperator` for keys of type `{K}` and records of type `{T}`",
    note = "for a closure, use `process`; for an `AsyncKeyedOperator`, use `operator_async`"
)]
pub trait KeyedOperator<K, T>: 'static {
    /// What it emits.
    type Output: 'static;

    /// Takes one record. Those of one key that come from one input keep their order.
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError>;

    /// Called when a timer of this key is due, earliest first.
    ///
    /// When the input has ended the watermark is [`Timestamp::MAX`] and every event-time timer is
    /// due, so one that sets itself again must check [`KeyScope::watermark`] or it never stops.
    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let _ = (timer, scope, out);
        Ok(())
    }

    /// Called once for each key that has state, when all input has ended and its timers have fired.
    fn finish(
        &mut self,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let _ = (scope, out);
        Ok(())
    }

    /// As [`Operator::snapshot`](holdpoint_worker::api::Operator::snapshot). Keyed state needs nothing from it.
    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        let _ = snapshot;
        Ok(())
    }

    /// As [`Operator::committed`](holdpoint_worker::api::Operator::committed).
    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        let _ = id;
        Ok(())
    }

    /// As [`Operator::aborted`](holdpoint_worker::api::Operator::aborted).
    fn aborted(&mut self, id: CheckpointId) {
        let _ = id;
    }
}
