//! The keyed operators that are a closure over one value for each key.

use std::fmt;
use std::marker::PhantomData;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Data, Key};
use holdpoint_worker::api::{BoxError, Output};

use super::{KeyScope, KeyedOperator, ValueState};

/// What the closure of `KeyedStream::process` emits into.
pub struct KeyedOutput<'a, K, O> {
    key: &'a K,
    out: &'a mut Output<O>,
    failure: Option<BoxError>,
    remove: bool,
}

impl<'a, K: Key, O> KeyedOutput<'a, K, O> {
    /// Calls `function` with the key's value in `state`, and then does what it asked for.
    #[doc(hidden)]
    #[inline(always)]
    pub fn lend<S: Data + Default>(
        state: ValueState<S>,
        scope: &mut KeyScope<'a, K>,
        out: &mut Output<O>,
        function: impl FnOnce(&mut S, &mut KeyedOutput<'_, K, O>),
    ) -> Result<(), BoxError> {
        let mut out = KeyedOutput { key: scope.key(), out, failure: None, remove: false };
        function(state.get_or_default(scope)?, &mut out);
        if out.remove {
            state.remove(scope)?;
        }
        out.failure.map_or(Ok(()), Err)
    }
}

impl<'a, K, O> KeyedOutput<'a, K, O> {
    /// Sends `record` on.
    #[inline]
    pub fn emit(&mut self, record: O) {
        self.out.emit(record);
    }

    /// Sends `record` on with another event time, as [`Output::emit_at`] does.
    #[inline]
    pub fn emit_at(&mut self, time: Timestamp, record: O) {
        self.out.emit_at(time, record);
    }

    /// As [`KeyScope::watermark`].
    pub fn watermark(&self) -> Timestamp {
        self.out.watermark()
    }

    /// The processing time, read once for each batch.
    pub fn now(&self) -> Timestamp {
        self.out.now()
    }

    /// The key at hand.
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The event time of the record at hand, if it has one.
    pub fn time(&self) -> Option<Timestamp> {
        self.out.time()
    }

    /// Frees this key's state once the closure returns. Its next record starts from the default.
    pub fn remove_state(&mut self) {
        self.remove = true;
    }

    /// Fails the job once the closure returns.
    pub fn fail(&mut self, error: impl Into<BoxError>) {
        self.failure.get_or_insert_with(|| error.into());
    }
}

impl<K, O> fmt::Debug for KeyedOutput<'_, K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedOutput").finish_non_exhaustive()
    }
}

/// The operator of `KeyedStream::process`.
pub struct Process<S, O, F> {
    state: ValueState<S>,
    function: F,
    output: PhantomData<O>,
}

impl<S, O, F> Process<S, O, F> {
    /// Calls `function` with each record and its key's value in `state`.
    pub fn new(state: ValueState<S>, function: F) -> Self {
        Self { state, function, output: PhantomData }
    }
}

impl<K: Key, T, S: Data + Default, O: 'static, F> KeyedOperator<K, T> for Process<S, O, F>
where
    F: FnMut(T, &mut S, &mut KeyedOutput<'_, K, O>) + 'static,
{
    type Output = O;

    #[inline(always)]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<O>,
    ) -> Result<(), BoxError> {
        KeyedOutput::lend(self.state, scope, out, |state, out| (self.function)(record, state, out))
    }
}

/// The operator of `KeyedStream::fold`.
pub struct Fold<S, F> {
    /// Each key's value.
    pub state: ValueState<S>,
    /// Adds a record to a value.
    pub function: F,
}

impl<K: Key, T, S: Data + Default + Clone, F> KeyedOperator<K, T> for Fold<S, F>
where
    F: FnMut(&mut S, T) + 'static,
{
    type Output = (K, S);

    #[inline(always)]
    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        _: &mut Output<(K, S)>,
    ) -> Result<(), BoxError> {
        (self.function)(self.state.get_or_default(scope)?, record);
        Ok(())
    }

    fn finish(
        &mut self,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<(K, S)>,
    ) -> Result<(), BoxError> {
        let key = scope.key();
        if let Some(value) = self.state.get(scope)? {
            out.emit((key.clone(), value.clone()));
        }
        Ok(())
    }
}
