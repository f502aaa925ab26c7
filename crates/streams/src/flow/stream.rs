use std::fmt;

use holdpoint_worker::api::{BoxError, EventTime, Operator, Sink, StepContext, StepKind};
use holdpoint_worker::{
    self as worker, Batch, Checkpoints, NodeResult, Pipe, Records, SinkStep, TimeStep,
};
use serde::{Deserialize, Serialize};

use super::Flow;
use super::operator_step::OperatorStep;

/// One of two things: the sides of a [split](Stream::split) or of a [join](crate::KeyedStream::connect).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Either<L, R> {
    /// Of the first stream.
    Left(L),
    /// Of the second stream.
    Right(R),
}

/// Records of type `T`, spread over all workers. Each method adds a step and takes the stream.
///
/// Closures are made once on each worker and stay there, so they need not be `Send`. What they
/// capture is in no checkpoint. The records of a stream that is dropped are thrown away.
#[must_use = "the records of an unused stream are thrown away"]
pub struct Stream<T> {
    pub(crate) flow: Flow,
    pub(crate) pipe: Pipe<T>,
    /// Whether batches carry stamps.
    pub(crate) timed: bool,
}

impl<T: 'static> Stream<T> {
    /// Changes each record.
    pub fn map<U: 'static>(self, mut change: impl FnMut(T) -> U + 'static) -> Stream<U> {
        self.batches("map", move |batch| Ok(batch.map(&mut change)))
    }

    /// Changes each record, or fails the job.
    pub fn try_map<U: 'static, E: Into<BoxError>>(
        self,
        mut change: impl FnMut(T) -> Result<U, E> + 'static,
    ) -> Stream<U> {
        self.batches("try_map", move |Batch { records, stamps }| {
            let records: Result<_, _> = records.into_iter().map(&mut change).collect();
            Ok(Batch { records: records.map_err(Into::into)?, stamps })
        })
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(self, mut keep: impl FnMut(&T) -> bool + 'static) -> Self {
        self.expand("filter", move |record| keep(&record).then_some(record))
    }

    /// Changes each record, and drops those that become `None`.
    pub fn filter_map<U: 'static>(self, change: impl FnMut(T) -> Option<U> + 'static) -> Stream<U> {
        self.expand("filter_map", change)
    }

    /// Turns each record into any number of records, which keep its event time.
    pub fn flat_map<I>(self, change: impl FnMut(T) -> I + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: 'static>,
    {
        self.expand("flat_map", change)
    }

    /// Sends each record to one of two streams.
    pub fn split<L: 'static, R: 'static>(
        self,
        mut side: impl FnMut(T) -> Either<L, R> + 'static,
    ) -> (Stream<L>, Stream<R>) {
        self.fork("split", move |batch| {
            let timed = batch.is_timed();
            let (mut left, mut right) =
                (Batch::with_capacity(batch.len(), timed), Batch::default());
            for (record, stamp) in batch.into_stamped() {
                match side(record) {
                    Either::Left(record) => left.push(record, stamp, timed),
                    Either::Right(record) => right.push(record, stamp, timed),
                }
            }
            Ok((left, right))
        })
    }

    /// Sends every record to two streams.
    pub fn tee(self) -> (Self, Self)
    where
        T: Clone,
    {
        self.fork("tee", |batch| {
            Ok((Batch { records: batch.records.clone(), stamps: batch.stamps.clone() }, batch))
        })
    }

    /// The records of both streams, in no set order. Event time follows the slower one, so a stream
    /// without event time holds it back until that stream ends.
    pub fn merge(self, other: Self) -> Self {
        let (output, mut stream) = self.flow.stream(self.timed || other.timed);
        stream.flow.0.feeders.extend(other.flow.0.feeders);
        self.flow.add_node("merge", worker::merge([self.pipe, other.pipe], output));
        stream
    }

    /// Gives the records an event time, in place of any that they had.
    ///
    /// Each worker's records count as one input, so which are late can depend on how they were spread
    /// over workers, and a worker that gets none holds time back until it is
    /// [idle](EventTime::idle_after). Where you can, give the source the time instead.
    pub fn event_time(self, name: &str, time: EventTime<T>) -> Self {
        if let Some(mistake) = TimeStep::mistake(&time) {
            self.flow.refuse(format!("step `{name}`: {mistake}"));
        }
        let stream = Self { timed: true, ..self };
        stream.step(name, StepKind::Operator, |context| TimeStep::open(time, context))
    }

    /// Keeps this stream from holding back the event time of the streams that it meets: it counts as
    /// idle until it ends. It is for a table that seldom changes. Records keep their own times.
    pub fn without_watermarks(self) -> Self {
        let (output, stream) = self.flow.stream(self.timed);
        self.flow.add_node("without_watermarks", worker::without_watermarks(self.pipe, output));
        stream
    }

    /// Calls `action` for each record: at least once, since a restart repeats the records since the
    /// last checkpoint. For exactly once, use a [`sink`](Self::sink).
    pub fn for_each(self, mut action: impl FnMut(T) + 'static) {
        drop(self.batches::<()>("for_each", move |batch| {
            batch.records.into_iter().for_each(&mut action);
            Ok(Batch::default())
        }));
    }

    /// Runs an [`Operator`], which `open` makes on each worker from its restored state.
    pub fn operator<O: Operator<T>>(
        self,
        name: &str,
        open: impl FnOnce(&mut StepContext) -> Result<O, BoxError> + 'static,
    ) -> Stream<O::Output> {
        self.step(name, StepKind::Operator, |context| OperatorStep::open(context, open))
    }

    /// Writes the records to `sink`, exactly once.
    pub fn sink(self, name: &str, sink: impl Sink<T>) {
        drop(self.step(name, StepKind::Sink, |context| SinkStep::open(sink, context)));
    }

    pub(crate) fn step<S: Records<T> + Checkpoints + 'static>(
        self,
        name: &str,
        kind: StepKind,
        open: impl FnOnce(&mut StepContext) -> NodeResult<S> + 'static,
    ) -> Stream<S::Output> {
        let ((output, mut stream), Self { pipe, timed, .. }) = (self.flow.stream(self.timed), self);
        stream.flow.add_step((name, kind), |step| worker::host(step, open, (pipe, output), timed));
        stream
    }

    fn expand<I>(self, name: &str, mut change: impl FnMut(T) -> I + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: 'static>,
    {
        self.batches(name, move |batch| {
            let timed = batch.is_timed();
            let mut changed = Batch::with_capacity(batch.len(), timed);
            for (record, stamp) in batch.into_stamped() {
                change(record).into_iter().for_each(|record| changed.push(record, stamp, timed));
            }
            Ok(changed)
        })
    }

    fn batches<U: 'static>(
        self,
        name: &str,
        change: impl FnMut(Batch<T>) -> NodeResult<Batch<U>> + 'static,
    ) -> Stream<U> {
        let (output, stream) = self.flow.stream(self.timed);
        self.flow.add_node(name, worker::map(self.pipe, output, change));
        stream
    }

    fn fork<A: 'static, B: 'static>(
        self,
        name: &str,
        change: impl FnMut(Batch<T>) -> NodeResult<(Batch<A>, Batch<B>)> + 'static,
    ) -> (Stream<A>, Stream<B>) {
        let ((a, first), (b, second)) =
            (self.flow.stream(self.timed), self.flow.stream(self.timed));
        self.flow.add_node(name, worker::fork(self.pipe, (a, b), change));
        (first, second)
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").field("timed", &self.timed).finish_non_exhaustive()
    }
}
