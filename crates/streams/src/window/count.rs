//! Windows of a number of records.

use std::marker::PhantomData;

use holdpoint_keyed_state::{Data, Key};
use holdpoint_worker::api::{BoxError, Output};
use serde::{Deserialize, Serialize};

use super::shape::Shape;
use super::versions::{Versions, version_methods};
use super::{MAX_OVERLAP, check_shape, refuse_overlap};
use crate::flow::Stream;
use crate::keyed::{KeyScope, KeyedOperator, KeyedStream, MapState, ValueState};

/// A keyed stream cut into windows of a number of records, in the order in which they arrive.
#[derive(Debug)]
#[must_use = "windows do nothing until they are folded"]
pub struct CountWindows<K, T> {
    stream: KeyedStream<K, T>,
    size: u64,
    slide: u64,
    versions: Versions,
}

/// The value of one key in one of its [`CountWindows`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counted<K, V> {
    /// The key.
    pub key: K,
    /// How many records it holds: the windows' size, or fewer if the input ended first.
    pub records: u64,
    /// What they were folded into.
    pub value: V,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Windows of `size` records that follow each other.
    pub fn tumbling_count(self, size: u64) -> CountWindows<K, T> {
        self.sliding_count(size, size)
    }

    /// Windows of `size` records, one starting at a key's first record and at every `slide`th after.
    pub fn sliding_count(self, size: u64, slide: u64) -> CountWindows<K, T> {
        CountWindows { stream: self, size, slide, versions: Versions::new() }
    }
}

impl<K: Key, T: 'static> CountWindows<K, T> {
    version_methods!();

    /// Folds the records of each window into one value, and emits it at the time of its last record.
    /// Windows that are not full when the input ends are emitted then, without a time.
    pub fn fold<V: Data + Default>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
    ) -> Stream<Counted<K, V>> {
        let Self { stream, size, slide, versions } = self;
        if size == 0 || slide == 0 {
            stream.refuse(format!("step `{name}`: a window's size and slide must be above 0"));
        } else if size.div_ceil(slide) > u64::from(MAX_OVERLAP) {
            refuse_overlap(&stream, name);
        }
        versions.check::<K, T, V>(&stream, name);
        stream.operator(name, move |context| {
            check_shape(context, Shape::Count { size, slide })?;
            let (windows, seen) = (context.map(versions.spec("windows"))?, context.value("seen")?);
            Ok(Fold { windows, seen, size, slide, function, record: PhantomData })
        })
    }
}

struct Fold<V, T, F> {
    /// By the number of their first record.
    windows: MapState<u64, V>,
    /// The number of the next record. It starts again at 0 whenever that changes nothing.
    seen: ValueState<u64>,
    size: u64,
    slide: u64,
    function: F,
    record: PhantomData<T>,
}

impl<K: Key, T: 'static, V: Data + Default, F> KeyedOperator<K, T> for Fold<V, T, F>
where
    F: FnMut(&mut V, &T) + 'static,
{
    type Output = Counted<K, V>;

    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let seen = self.seen.get_or_default(scope)?;
        let number = std::mem::replace(seen, *seen + 1);
        let mut next = Some(number - number % self.slide);
        while let Some(start) = next.filter(|start| number - start < self.size) {
            (self.function)(self.windows.get_or_default(scope, start)?, &record);
            if number - start + 1 == self.size
                && let Some(value) = self.windows.remove(scope, &start)?
            {
                out.emit(Counted { key: scope.key().clone(), records: self.size, value });
            }
            next = start.checked_sub(self.slide);
        }
        if self.size <= self.slide && number + 1 == self.slide {
            self.seen.remove(scope)?;
        }
        Ok(())
    }

    fn finish(
        &mut self,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let seen = self.seen.remove(scope)?.unwrap_or(0);
        while let Some((start, value)) = self.windows.pop_first(scope)? {
            out.emit(Counted { key: scope.key().clone(), records: seen - start, value });
        }
        Ok(())
    }
}
