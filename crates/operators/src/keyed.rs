use std::time::Duration;

use holdpoint_runtime::{Data, Key, KeyedStream, Late, Stream};

use crate::distinct::{Distinct, First, FirstWithin, Latest};
use crate::join::{AsOfJoin, IntervalJoin, LatestJoin};
use crate::sealed::Sealed;
use crate::time::{describe, need_event_time};
use crate::top::{Ranked, TopByKey};

/// Joins, rankings and deduplication by key. It is implemented for [`KeyedStream`] alone.
pub trait KeyedStreamExt<K: Key, T: Data>: Sealed {
    /// Pairs each record with those of `right` that have its key and a time from `before` it to `after`
    /// it, both ends included. Records are held until the watermark has passed their intervals.
    ///
    /// With [`Duration::MAX`] for both, it is a join without bounds, which holds every record and needs
    /// no event time. The bounds and the kind of join cannot change between runs.
    fn interval_join<R: Data>(
        self,
        right: KeyedStream<K, R>,
        before: Duration,
        after: Duration,
    ) -> IntervalJoin<K, T, R>;

    /// Pairs each record with the row that its key had at the record's time: the one in `table` with the
    /// latest time that is not after it. Records wait until the watermark of both has passed them, so
    /// the results are the same on every run. Rows are freed once they are replaced.
    ///
    /// Rows without an event time come before all records, so their stream must end. For a table whose
    /// rows can be deleted, make them `Option`s.
    #[allow(clippy::wrong_self_convention, reason = "the name of the join, not a conversion")]
    fn as_of_join<R: Data>(self, table: KeyedStream<K, R>) -> AsOfJoin<K, T, R>;

    /// Pairs each record at once with the latest row of its key that has arrived, so the results depend
    /// on how the two streams ran. A row replaces the one before, unless that has a later event time.
    ///
    /// Event time follows the slower stream, unless the table is
    /// [`without_watermarks`](Stream::without_watermarks).
    fn latest_join<R: Data>(self, table: KeyedStream<K, R>) -> LatestJoin<K, T, R>;

    /// Keeps each key's `n` records with the highest scores; of equal ones, the earlier to arrive ranks
    /// higher. Emits a [`Ranked`] for each rank that changes hands, which replaces the one before with
    /// that key and rank. `n` cannot change between runs.
    fn top<S: Ord>(
        self,
        name: &str,
        n: usize,
        score: impl Fn(&T) -> S + 'static,
    ) -> Stream<Ranked<K, T>>
    where
        T: Clone;

    /// Like [`top`](Self::top), but emits what `result` makes of the key, the rank and the record. A
    /// record that enters the top moves all below it, and this spares a copy of each.
    fn top_with<S: Ord, O: 'static>(
        self,
        name: &str,
        n: usize,
        score: impl Fn(&T) -> S + 'static,
        result: impl FnMut(&K, usize, &T) -> O + 'static,
    ) -> Stream<O>;

    /// Passes only the first record of each key to arrive. It remembers every key for ever.
    fn deduplicate(self, name: &str) -> Stream<T>;

    /// Drops a record if one of its key was passed whose time is less than `span` from its own. Keys
    /// are forgotten as the watermark passes.
    ///
    /// Also returns the late records: those before their input's watermark.
    #[must_use = "the records of an unused stream are thrown away"]
    fn deduplicate_within(self, name: &str, span: Duration) -> (Stream<T>, Late<K, T>);

    /// Passes a record unless its key has had one that is later by `order`, so the last one that it
    /// passes is the key's latest. It remembers each key's highest `order` for ever.
    fn keep_latest<S: Data + Ord>(self, name: &str, order: impl Fn(&T) -> S + 'static)
    -> Stream<T>;

    /// Emits the exact number of different values that a key has had, each time that it grows. It
    /// remembers every value for ever.
    fn count_distinct<D: Key + Ord>(
        self,
        name: &str,
        value_of: impl Fn(&T) -> D + 'static,
    ) -> Stream<(K, u64)>;
}

impl<K: Key, T: Data> KeyedStreamExt<K, T> for KeyedStream<K, T> {
    fn interval_join<R: Data>(
        self,
        right: KeyedStream<K, R>,
        before: Duration,
        after: Duration,
    ) -> IntervalJoin<K, T, R> {
        IntervalJoin::new(self, right, before, after)
    }

    fn as_of_join<R: Data>(self, table: KeyedStream<K, R>) -> AsOfJoin<K, T, R> {
        AsOfJoin::new(self, table)
    }

    fn latest_join<R: Data>(self, table: KeyedStream<K, R>) -> LatestJoin<K, T, R> {
        LatestJoin::new(self, table)
    }

    fn top<S: Ord>(
        self,
        name: &str,
        n: usize,
        score: impl Fn(&T) -> S + 'static,
    ) -> Stream<Ranked<K, T>>
    where
        T: Clone,
    {
        let ranked =
            |key: &K, rank, record: &T| Ranked { key: key.clone(), rank, record: record.clone() };
        self.top_with(name, n, score, ranked)
    }

    fn top_with<S: Ord, O: 'static>(
        self,
        name: &str,
        n: usize,
        score: impl Fn(&T) -> S + 'static,
        result: impl FnMut(&K, usize, &T) -> O + 'static,
    ) -> Stream<O> {
        self.operator(name, move |context| {
            context.skip_finish();
            context.setting("shape", format!("a top {n}"))?;
            Ok(TopByKey { best: context.value("best")?, top: n.into(), score, result })
        })
    }

    fn deduplicate(self, name: &str) -> Stream<T> {
        self.operator(name, |context| {
            context.skip_finish();
            Ok(First(context.value("seen")?))
        })
    }

    fn deduplicate_within(self, name: &str, span: Duration) -> (Stream<T>, Late<K, T>) {
        need_event_time(&self, name);
        if span.as_millis() == 0 {
            self.refuse(format!("step `{name}`: no two records are less than {span:?} apart"));
        }
        let emitted = self.operator(name, move |context| {
            context.skip_finish();
            context.setting("shape", format!("duplicates within {}", describe(span)))?;
            Ok(FirstWithin { passed: context.map("passed")?, span })
        });
        emitted.split(|either| either)
    }

    fn keep_latest<S: Data + Ord>(
        self,
        name: &str,
        order: impl Fn(&T) -> S + 'static,
    ) -> Stream<T> {
        self.operator(name, |context| {
            context.skip_finish();
            Ok(Latest { latest: context.value("latest")?, order })
        })
    }

    fn count_distinct<D: Key + Ord>(
        self,
        name: &str,
        value_of: impl Fn(&T) -> D + 'static,
    ) -> Stream<(K, u64)> {
        self.operator(name, |context| {
            context.skip_finish();
            Ok(Distinct { seen: context.map("seen")?, value_of })
        })
    }
}
