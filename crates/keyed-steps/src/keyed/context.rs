use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use holdpoint_codec::WorkerRange;
use holdpoint_keyed_state::{Data, Host, Key, KeyedState, StateError, StateSpec};
use holdpoint_worker::api::{Error, StepContext};
use holdpoint_worker::{Classify, NodeResult, Saved};

use super::{ListState, Lookups, MapState, ValueState};

/// Where a [`KeyedOperator`](crate::KeyedOperator) declares its state. It is also a [`StepContext`].
///
/// Each declaration takes a name, or a [`StateSpec`] with a time to live or a migration.
pub struct KeyedContext<'a, K: 'static> {
    step: &'a mut StepContext,
    state: KeyedState<K>,
    lookups: Lookups<K>,
    /// Whether to visit every key at the end of input.
    finishes_keys: bool,
}

impl<'a, K: Key> KeyedContext<'a, K> {
    pub(super) fn new(step: &'a mut StepContext) -> NodeResult<Self> {
        let (run, worker) = (Saved::of(step).run, step.worker() as u32);
        let (job, executor) = (&run.job, Arc::clone(&run.executor));
        let host =
            Host { spawn: Some(Arc::new(move |task| executor.spawn(task))), ..job.options.host };
        let range = WorkerRange { worker, workers: job.workers.get() };
        let mut state = KeyedState::hosted(step.step(), range, &job.options.backend, host)?;
        state.set_time(job.clock.now());
        state.set_waker(step.waker());
        state.allow_dropped_state(job.options.allow_dropped_state);
        state.strict_state(job.options.strict_state);
        Ok(Self { lookups: Lookups::new(step.serve_lookups()), step, state, finishes_keys: true })
    }

    /// Ends the declarations, and loads this worker's share of the saved state. Also says whether
    /// to visit every key at the end of input.
    pub(super) fn restore(mut self) -> Result<(KeyedState<K>, Lookups<K>, bool), Error> {
        let Saved { run, parts, .. } = Saved::of(self.step);
        run.wait(self.state.restore(&run.storage, parts))?.map_err(|error| Error::state(&error))?;
        Ok((self.state, self.lookups, self.finishes_keys))
    }

    /// Says that the operator has no [`finish`](crate::KeyedOperator::finish), which spares a visit
    /// to every key at the end of input.
    pub fn skip_finish(&mut self) {
        self.finishes_keys = false;
    }

    /// Declares one value for each key.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn value<V: Data>(
        &mut self,
        spec: impl Into<StateSpec<V>>,
    ) -> Result<ValueState<V>, StateError> {
        let spec = spec.into();
        let (name, value) = (spec.name().to_owned(), self.state.declare_value::<V>(spec)?);
        self.lookups.add(name, value);
        Ok(ValueState(value))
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
