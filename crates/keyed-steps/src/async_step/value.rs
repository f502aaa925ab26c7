//! The async keyed operator that is a closure over one value for each key.

use std::fmt;
use std::marker::PhantomData;

use holdpoint_async_state::Answer;
use holdpoint_keyed_state::{Data, Key, StateError};
use holdpoint_worker::api::BoxError;

use super::{AsyncKeyedOperator, KeyTask};
use crate::keyed::ValueState;

/// The state of the key at hand in `KeyedStream::process_async`.
///
/// The value is out of the table from the first access until the closure ends. No checkpoint can
/// miss it, since a barrier waits for the closure.
pub struct AsyncValue<'a, S> {
    place: &'a dyn Place<S>,
    held: Held<S>,
}

enum Held<S> {
    Untouched,
    Value(S),
    Removed,
}

/// Keeps the types of the key and the output out of the closure's annotations.
trait Place<S> {
    fn load(&self) -> Option<Answer<()>>;
    fn take(&self) -> Result<S, StateError>;
}

impl<K: Key, O: 'static, S: Data + Default> Place<S> for (ValueState<S>, &KeyTask<'_, K, O>) {
    fn load(&self) -> Option<Answer<()>> {
        self.1.load()
    }

    fn take(&self) -> Result<S, StateError> {
        self.1.scope_now(|scope| self.0.get_or_default(scope).map(std::mem::take))
    }
}

impl<S: Default> AsyncValue<'_, S> {
    /// The value to change in place, which starts as the default. It may be held across awaits.
    /// It counts as a write: the next checkpoint saves it, and its time to live starts anew.
    ///
    /// # Errors
    /// If the disk back end fails.
    pub async fn get_or_default(&mut self) -> Result<&mut S, StateError> {
        match self.held {
            Held::Untouched => {
                if let Some(loaded) = self.place.load() {
                    loaded.await;
                }
                self.held = Held::Value(self.place.take()?);
            }
            Held::Removed => self.held = Held::Value(S::default()),
            Held::Value(_) => {}
        }
        let Held::Value(value) = &mut self.held else { unreachable!("it was set above") };
        Ok(value)
    }

    /// Frees this key's state. The next access starts from the default.
    pub fn remove(&mut self) {
        self.held = Held::Removed;
    }
}

impl<S> fmt::Debug for AsyncValue<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncValue").finish_non_exhaustive()
    }
}

/// The operator of `KeyedStream::process_async`.
pub struct ProcessAsync<S, O, F> {
    state: ValueState<S>,
    function: F,
    output: PhantomData<O>,
}

impl<S, O, F> ProcessAsync<S, O, F> {
    /// Calls `function` with each record and its key's value in `state`.
    pub fn new(state: ValueState<S>, function: F) -> Self {
        Self { state, function, output: PhantomData }
    }
}

impl<K: Key, T, S: Data + Default, O: 'static, F> AsyncKeyedOperator<K, T> for ProcessAsync<S, O, F>
where
    F: AsyncFn(T, &mut AsyncValue<'_, S>, &KeyTask<'_, K, O>) -> Result<(), BoxError> + 'static,
{
    type Output = O;

    async fn process(&self, record: T, task: &KeyTask<'_, K, O>) -> Result<(), BoxError> {
        let mut value = AsyncValue { place: &(self.state, task), held: Held::Untouched };
        (self.function)(record, &mut value, task).await?;
        match value.held {
            Held::Untouched => {}
            Held::Value(value) => task.scope(|scope| self.state.set(scope, value)).await?,
            Held::Removed => drop(task.scope(|scope| self.state.remove(scope)).await?),
        }
        Ok(())
    }
}
