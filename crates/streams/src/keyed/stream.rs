use std::fmt;
use std::hash::Hash;

use holdpoint_keyed_state::{Data, Key, StateSpec};
use holdpoint_keyed_steps::{Fold, KeyedStep, Process};
use holdpoint_worker::Keyed;
use holdpoint_worker::api::{BoxError, StepKind};

use super::combine::combine;
use super::{KeyedContext, KeyedOperator, KeyedOutput};
use crate::flow::{Either, Stream};

/// The name of the one state that [`KeyedStream::process`] and [`KeyedStream::fold`] keep.
pub(crate) const VALUE: &str = "value";

/// Records of type `T` that are on the worker that owns their key, of type `K`.
#[must_use = "the records of an unused stream are thrown away"]
pub struct KeyedStream<K, T>(Stream<Keyed<K, T>>);

impl<T: 'static> Stream<T> {
    /// Sends the records of each key to one worker, where steps can keep state for that key.
    pub fn key_by<K: Key>(self, mut key_of: impl FnMut(&T) -> K + 'static) -> KeyedStream<K, T>
    where
        T: Data,
    {
        KeyedStream::exchange(self, move |record| Keyed::new(key_of(&record), record))
    }
}

impl<K: Key, V: Data> Stream<(K, V)> {
    /// Like [`key_by`](Self::key_by) for pairs, without a copy of the key.
    pub fn keyed(self) -> KeyedStream<K, V> {
        KeyedStream::exchange(self, |(key, record)| Keyed::new(key, record))
    }
}

impl<K: Key + Hash, T: 'static> Stream<(K, T)> {
    /// Like [`keyed`](Self::keyed) and then [`fold`](KeyedStream::fold), with the same saved state,
    /// but faster when keys repeat: each worker first folds what it reads, for up to 200,000 keys,
    /// and `merge` adds those values to their keys' state at each checkpoint.
    ///
    /// Values are merged in no set order, and merging the default must change nothing.
    pub fn fold_merging<S: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut S, T) + 'static,
        mut merge: impl FnMut(&mut S, &S) + 'static,
    ) -> Stream<(K, S)> {
        let (output, values) = self.flow.stream(false);
        let node = combine(self.pipe, output, self.flow.next_step(), function);
        self.flow.add_node(name, node);
        values.keyed().fold(name, move |value, other| merge(value, &other))
    }
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    fn exchange<I: 'static>(input: Stream<I>, key: impl FnMut(I) -> Keyed<K, T> + 'static) -> Self {
        let (output, stream) = input.flow.stream(input.timed);
        input.flow.add_node("key_by", holdpoint_worker::key_by(input.pipe, output, key));
        Self(stream)
    }
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Calls `function` with each record and its key's state, which starts as the default.
    pub fn process<S: Data + Default, O: 'static>(
        self,
        name: &str,
        function: impl FnMut(T, &mut S, &mut KeyedOutput<'_, K, O>) + 'static,
    ) -> Stream<O> {
        self.process_with(name, |state| state, function)
    }

    /// Like [`process`](Self::process), with a time to live or a migration that `spec` adds to the
    /// state's description.
    pub fn process_with<S: Data + Default, O: 'static>(
        self,
        name: &str,
        spec: impl FnOnce(StateSpec<S>) -> StateSpec<S> + 'static,
        function: impl FnMut(T, &mut S, &mut KeyedOutput<'_, K, O>) + 'static,
    ) -> Stream<O> {
        self.operator(name, |context| {
            context.skip_finish();
            let state = context.value(spec(StateSpec::new(VALUE)))?;
            Ok(Process::new(state, function))
        })
    }

    /// Like [`process`](Self::process), with a closure that may use `?`. An error fails the job.
    pub fn try_process<S: Data + Default, O: 'static>(
        self,
        name: &str,
        function: impl FnMut(T, &mut S, &mut KeyedOutput<'_, K, O>) -> Result<(), BoxError> + 'static,
    ) -> Stream<O> {
        self.try_process_with(name, |state| state, function)
    }

    /// Like [`process_with`](Self::process_with), with a closure that may use `?`.
    pub fn try_process_with<S: Data + Default, O: 'static>(
        self,
        name: &str,
        spec: impl FnOnce(StateSpec<S>) -> StateSpec<S> + 'static,
        mut function: impl FnMut(T, &mut S, &mut KeyedOutput<'_, K, O>) -> Result<(), BoxError>
        + 'static,
    ) -> Stream<O> {
        self.process_with(name, spec, move |record, state, out| {
            function(record, state, out).unwrap_or_else(|error| out.fail(error));
        })
    }

    /// Folds each key's records into one value, and emits them all when the input has ended.
    pub fn fold<S: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut S, T) + 'static,
    ) -> Stream<(K, S)> {
        self.operator(name, |context| Ok(Fold { state: context.value(VALUE)?, function }))
    }

    /// Runs a [`KeyedOperator`], which `open` makes on each worker, declaring its state.
    pub fn operator<O: KeyedOperator<K, T>>(
        self,
        name: &str,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> Result<O, BoxError> + 'static,
    ) -> Stream<O::Output> {
        self.0.step(name, StepKind::Keyed, |context| KeyedStep::open(context, open))
    }

    /// Brings two streams to one step, where they share each key's state: the start of a join.
    pub fn connect<U: 'static>(self, other: KeyedStream<K, U>) -> KeyedStream<K, Either<T, U>> {
        let left = self.0.map(|keyed| keyed.map(Either::Left));
        KeyedStream(left.merge(other.0.map(|keyed| keyed.map(Either::Right))))
    }
}

impl<K, T> KeyedStream<K, T> {
    /// Whether its records come from a source with an event time.
    pub fn has_event_time(&self) -> bool {
        self.0.timed
    }

    /// Has the job refuse to start, with `mistake` as its error, before it touches any checkpoint.
    /// It is for a step whose options cannot work.
    pub fn refuse(&self, mistake: impl Into<String>) {
        self.0.flow.refuse(mistake.into());
    }

    pub(crate) fn into_records(self) -> Stream<Keyed<K, T>> {
        self.0
    }
}

impl<K, T> fmt::Debug for KeyedStream<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedStream").field(&self.0).finish()
    }
}
