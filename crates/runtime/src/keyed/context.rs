use std::fmt;
use std::ops::{Deref, DerefMut};

use holdpoint_keyed_state::{KeyedState, StateError, StateSpec};
use pollster::block_on;

use crate::flow::NodeResult;
use crate::{Data, Error, Key, ListState, MapState, StepContext, ValueState};

/// Where a [`KeyedOperator`](crate::KeyedOperator) declares its state. It is also a [`StepContext`].
///
/// Each declaration takes a name, or a [`StateSpec`] with a time to live or a migration.
pub struct KeyedContext<'a, K: 'static> {
    step: &'a mut StepContext,
    state: KeyedState<K>,
    /// Whether to visit every key at the end of input.
    pub(crate) finishes_keys: bool,
}

impl<'a, K: Key> KeyedContext<'a, K> {
    pub(crate) fn new(step: &'a mut StepContext) -> NodeResult<Self> {
        let (worker, run) = (step.worker() as u32, &step.run);
        let mut state =
            KeyedState::new(step.step(), worker, run.workers.get(), &run.config.backend)?;
        state.set_time(run.clock.now());
        state.set_waker(step.waker());
        state.allow_dropped_state(run.config.allow_dropped_state);
        Ok(Self { step, state, finishes_keys: true })
    }

    /// Ends the declarations, and loads this worker's share of the saved state.
    pub(crate) fn restore(mut self) -> Result<KeyedState<K>, Error> {
        let saved = self.step.saved();
        let restored = block_on(self.state.restore(saved.storage, saved.parts));
        restored.map_err(|error| Error::state(&error))?;
        Ok(self.state)
    }

    /// Declares one value for each key.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn value<V: Data>(
        &mut self,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<ValueState<V>, StateError> {
        self.state.declare_value(spec).map(ValueState)
    }

    /// Declares a list for each key.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn list<V: Data>(
        &mut self,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<ListState<V>, StateError> {
        self.state.declare_list(spec).map(ListState)
    }

    /// Declares a map for each key.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn map<M: Key + Ord, V: Data>(
        &mut self,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<MapState<M, V>, StateError> {
        self.state.declare_map(spec).map(MapState)
    }
}

impl<K> Deref for KeyedContext<'_, K> {
    type Target = StepContext;

    fn deref(&self) -> &StepContext {
        self.step
    }
}

impl<K> DerefMut for KeyedContext<'_, K> {
    fn deref_mut(&mut self) -> &mut StepContext {
        self.step
    }
}

impl<K> fmt::Debug for KeyedContext<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedContext").field(&self.step).finish()
    }
}
