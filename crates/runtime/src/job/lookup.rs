use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use holdpoint_keyed_state::{Data, Key, decode};
use holdpoint_lookups::{Lookups, Question};
use holdpoint_worker::Classify;
use holdpoint_worker::api::{Error, ErrorKind};
use serde::Serialize;

/// Reads the values of type `V` that one step of a running job holds for keys of type `K`. It comes
/// from [`JobHandle::lookup`](crate::JobHandle::lookup).
#[must_use]
pub struct Lookup<K, V> {
    lookups: Arc<Lookups>,
    step: String,
    state: String,
    types: PhantomData<fn(K) -> V>,
}

impl<K: Key, V: Data> Lookup<K, V> {
    pub(super) fn new(lookups: Arc<Lookups>, step: String) -> Self {
        Self { lookups, step, state: "value".to_owned(), types: PhantomData }
    }

    /// Reads the value that an operator declared under `name`. The default is the one value of
    /// `process`, `process_async` and `fold`.
    pub fn state(self, name: impl Into<String>) -> Self {
        Self { state: name.into(), ..self }
    }

    /// The key's value now, if it has one, from the worker that owns the key in whichever process.
    /// The future runs on any executor, and waits while the job starts or restarts.
    ///
    /// The value may be ahead of the last checkpoint, so after a crash it can go back.
    ///
    /// # Errors
    /// Of the kind [`Usage`](ErrorKind::Usage) if there is no such step or value, or the types are
    /// not the step's. Of the kind [`NotRunning`](ErrorKind::NotRunning) if the job has ended.
    pub fn get<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Future<Output = Result<Option<V>, Error>> + Send + use<K, V, Q>
    where
        K: Borrow<Q>,
    {
        let answer = Question::new(&self.step, &self.state, key).map(|it| self.lookups.ask(it));
        let step = self.step.clone();
        async move {
            let mistake =
                |cause: String| Error::usage(format!("cannot look a key up in `{step}`: {cause}"));
            let Some(answer) = answer.map_err(mistake)?.await else {
                return Err(Error::new(ErrorKind::NotRunning, "the job has ended"));
            };
            answer.map_err(mistake)?.map(|bytes| decode(&bytes)).transpose().map_err(|cause| {
                mistake(format!("its value is no `{}`: {cause}", std::any::type_name::<V>()))
            })
        }
    }
}

impl<K, V> Clone for Lookup<K, V> {
    fn clone(&self) -> Self {
        let (step, state) = (self.step.clone(), self.state.clone());
        Self { lookups: Arc::clone(&self.lookups), step, state, types: PhantomData }
    }
}

impl<K, V> fmt::Debug for Lookup<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup").field("step", &self.step).field("state", &self.state).finish()
    }
}
