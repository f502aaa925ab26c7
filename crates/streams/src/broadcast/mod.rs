//! A stream that every worker sees, beside a keyed one.
//!
//! Updates travel in two hops: all go to the first worker, which sends them on to everyone. So all
//! workers see them in one order and are in one state at each barrier, and one of them can save it.

mod step;
mod table;

use std::fmt;

use holdpoint_keyed_state::{Data, Key};
use holdpoint_worker::api::{BoxError, StepKind};
use holdpoint_worker::{Batch, exchange};
pub use step::BroadcastOperator;

use self::step::BroadcastStep;
use self::table::Table;
use crate::flow::{Either, Stream};
use crate::keyed::{KeyedContext, KeyedOutput, KeyedStep, KeyedStream};

/// A keyed stream, and a stream of updates of type `U` that reach every worker.
#[must_use = "the records of an unused stream are thrown away"]
pub struct WithBroadcast<K, T, U> {
    records: KeyedStream<K, T>,
    updates: Stream<U>,
    in_event_time: bool,
}

impl<K: Key, T: Data> KeyedStream<K, T> {
    /// Brings in rules or a small table, of which every worker gets all the `updates`, in one order.
    ///
    /// A record sees the updates that happened to reach its worker before it, and event time does
    /// not wait for updates. [`in_event_time`](WithBroadcast::in_event_time) changes both.
    ///
    /// ```
    /// # use holdpoint_streams::Stream;
    /// fn large(payments: Stream<(u32, u64)>, limits: Stream<u64>) -> Stream<u32> {
    ///     payments.keyed().with_broadcast(limits).process(
    ///         "over the limit",
    ///         |limit: &mut u64, new| *limit = new,
    ///         |cents, limit, total: &mut u64, out| {
    ///             *total += cents;
    ///             if *total > *limit {
    ///                 out.emit(*out.key());
    ///             }
    ///             Ok(())
    ///         },
    ///     )
    /// }
    /// ```
    pub fn with_broadcast<U: Data + Clone>(self, updates: Stream<U>) -> WithBroadcast<K, T, U> {
        WithBroadcast { records: self, updates, in_event_time: false }
    }
}

impl<K: Key, T: Data, U: Data + Clone> WithBroadcast<K, T, U> {
    /// Has event time wait for the updates too. [`process`](Self::process) then holds each record
    /// until the watermark has passed it, and shows it exactly the updates up to its own time.
    ///
    /// Updates without an event time come before all records, so their stream must end. A late
    /// update counts from the watermark on. A late record is taken at once, with the table as it is.
    pub fn in_event_time(self) -> Self {
        Self { in_event_time: true, ..self }
    }

    /// Keeps a table of type `B`, which starts as the default and which `apply` changes by each
    /// update. Calls `function` with each record, the table and its key's state. An error fails the job.
    ///
    /// The table is in memory on every worker. One worker saves it, whole, at each checkpoint.
    pub fn process<B: Data + Default, S: Data + Default, O: 'static>(
        self,
        name: &str,
        apply: impl FnMut(&mut B, U) + 'static,
        function: impl FnMut(T, &B, &mut S, &mut KeyedOutput<'_, K, O>) -> Result<(), BoxError>
        + 'static,
    ) -> Stream<O> {
        let in_event_time = self.in_event_time;
        self.operator(name, move |context| Table::open(context, in_event_time, apply, function))
    }

    /// Runs a [`BroadcastOperator`], which `open` makes on each worker, declaring its keyed state.
    pub fn operator<O: BroadcastOperator<K, T, U>>(
        self,
        name: &str,
        open: impl FnOnce(&mut KeyedContext<'_, K>) -> Result<O, BoxError> + 'static,
    ) -> Stream<O::Output> {
        let Self { records, updates, in_event_time } = self;
        let timed = records.has_event_time();
        if in_event_time && !timed {
            records.refuse(format!("step `{name}` goes by event time, but its source has none"));
        }
        let gathered = send(updates, "gather", |batch, workers| {
            std::iter::once(batch).chain((1..workers).map(|_| Batch::default())).collect()
        });
        let mut updates = send(gathered, "broadcast", |Batch { records, stamps }, workers| {
            (0..workers)
                .map(|_| Batch { records: records.clone(), stamps: stamps.clone() })
                .collect()
        });
        if !in_event_time {
            updates = updates.without_watermarks();
        }
        let both = records.into_records().map(Either::Left).merge(updates.map(Either::Right));
        Stream { timed, ..both }.step(name, StepKind::Keyed, |context| {
            KeyedStep::open(context, open).map(BroadcastStep::new)
        })
    }
}

fn send<U: Data>(
    input: Stream<U>,
    name: &str,
    route: fn(Batch<U>, u32) -> Vec<Batch<U>>,
) -> Stream<U> {
    let (output, stream) = input.flow.stream(input.timed);
    input.flow.add_node(name, exchange(input.pipe, output, route));
    stream
}

impl<K, T, U> fmt::Debug for WithBroadcast<K, T, U> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WithBroadcast")
            .field("in_event_time", &self.in_event_time)
            .finish_non_exhaustive()
    }
}
