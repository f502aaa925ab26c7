use std::num::NonZeroUsize;

use holdpoint_async_state::ControllerBuilder;
use holdpoint_worker::api::BoxError;

use super::KeyTask;
use crate::keyed::Timer;

/// A [`KeyedOperator`](crate::KeyedOperator) whose methods may await state or any other future.
///
/// Calls for one key run one after another, in order. Calls for different keys overlap, on the
/// worker's thread, so they must not block and need not be `Send`. A barrier or a watermark passes only
/// when every call before it has ended, so give calls to outside services a timeout.
///
/// An error from any method fails the job. See
/// `KeyedStream::operator_async`.
#[allow(async_fn_in_trait, reason = "the futures never leave the worker")]
#[allow(clippy::missing_errors_doc, reason = "said once, above")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `AsyncKeyedOperator` for keys of type `{K}` and records of type `{T}`",
    note = "for a closure, use `process_async`; for a `KeyedOperator`, use `operator`"
)]
pub trait AsyncKeyedOperator<K: 'static, T>: 'static {
    /// What it emits.
    type Output: 'static;

    /// Takes one record.
    async fn process(&self, record: T, task: &KeyTask<'_, K, Self::Output>)
    -> Result<(), BoxError>;

    /// As [`KeyedOperator::on_timer`](crate::KeyedOperator::on_timer). One key's timers fire
    /// earliest first.
    async fn on_timer(
        &self,
        timer: Timer,
        task: &KeyTask<'_, K, Self::Output>,
    ) -> Result<(), BoxError> {
        let _ = (timer, task);
        Ok(())
    }

    /// Called once for each key that has state, when all input has ended and its timers have fired.
    async fn finish(&self, task: &KeyTask<'_, K, Self::Output>) -> Result<(), BoxError> {
        let _ = task;
        Ok(())
    }
}

/// The limits of an async keyed step, for each worker.
#[derive(Clone, Debug, Default)]
pub struct AsyncOptions(pub(super) ControllerBuilder);

impl AsyncOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many records and timers may be running or waiting for their key, and so how many calls
    /// an outside service can get at once. The default is 6,000.
    #[must_use]
    pub fn max_in_flight(self, records: NonZeroUsize) -> Self {
        Self(self.0.max_in_flight(records))
    }

    /// The most keys that are read from disk in one go. The default is 1,000.
    #[must_use]
    pub fn batch_size(self, keys: NonZeroUsize) -> Self {
        Self(self.0.batch_size(keys))
    }
}
