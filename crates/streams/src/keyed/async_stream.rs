use holdpoint_keyed_state::{Data, Key, StateSpec};
use holdpoint_keyed_steps::{
    AsyncKeyedOperator, AsyncOptions, AsyncStep, AsyncValue, KeyTask, ProcessAsync,
};
use holdpoint_worker::api::{BoxError, StepKind};

use super::{KeyedContext, KeyedStream, VALUE};
use crate::flow::Stream;

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Like [`process`](Self::process), with an `async` closure that may await its key's state and
    /// any other future, such as a call to a service. An error fails the job.
    ///
    /// Records of one key run one after another, in order, and those of different keys overlap. A
    /// barrier or a watermark waits for all before it. State and output are exactly once, while a
    /// call to the outside is repeated for the records that a restart replays.
    ///
    /// It restores the state of a `process` step of the same name, and the other way round.
    pub fn process_async<S: Data + Default, O: 'static>(
        self,
        name: &str,
        function: impl AsyncFn(T, &mut AsyncValue<'_, S>, &KeyTask<'_, K, O>) -> Result<(), BoxError>
        + 'static,
    ) -> Stream<O> {
        self.process_async_with(name, AsyncOptions::new(), |state| state, function)
    }

    /// Like [`process_async`](Self::process_async), with other limits, and with a time to live or a
    /// migration that `spec` adds to the state's description.
    pub fn process_async_with<S: Data + Default, O: 'static>(
        self,
        name: &str,
        options: AsyncOptions,
        spec: impl FnOnce(StateSpec<S>) -> StateSpec<S> + 'static,
        function: impl AsyncFn(T, &mut AsyncValue<'_, S>, &KeyTask<'_, K, O>) -> Result<(), BoxError>
        + 'static,
    ) -> Stream<O> {
        self.operator_async(name, options, |context| {
            context.skip_finish();
            let state = context.value(spec(StateSpec::new(VALUE)))?;
            Ok(ProcessAsync::new(state, function))
        })
    }

    /// Runs an [`AsyncKeyedOperator`], which `open` makes on each worker, declaring its state.
    pub fn operator_async<O: AsyncKeyedOperator<K, T>>(
        self,
        name: &str,
        options: AsyncOptions,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> Result<O, BoxError> + 'static,
    ) -> Stream<O::Output> {
        self.into_records()
            .step(name, StepKind::Keyed, |context| AsyncStep::open(context, options, open))
    }
}
