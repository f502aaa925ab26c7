//! Tumbling and sliding windows, aligned to the start of 1970.

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;

use holdpoint_core::Timestamp;
use holdpoint_keyed_state::{Data, Key};
use holdpoint_worker::api::{BoxError, Output};

use super::shape::Shape;
use super::{Emitted, Late, Windowed, check, emit_closed, emit_late, open, time_of};
use crate::flow::{Either, Stream};
use crate::keyed::{KeyScope, KeyedOperator, KeyedStream, MapState, Timer};

/// How many windows one record may fall into.
const MAX_OVERLAP: u32 = 100_000;

/// A keyed stream cut into windows of one size. A window closes when the watermark reaches its end.
#[derive(Debug)]
#[must_use = "windows do nothing until they are folded"]
pub struct Windows<K, T> {
    stream: KeyedStream<K, T>,
    size: Duration,
    slide: Duration,
    updates: bool,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Windows of `size` that follow each other.
    pub fn tumbling(self, size: Duration) -> Windows<K, T> {
        self.sliding(size, size)
    }

    /// Windows of `size`, one starting every `slide`. A record may fall into at most 100,000.
    pub fn sliding(self, size: Duration, slide: Duration) -> Windows<K, T> {
        Windows { stream: self, size, slide, updates: false }
    }
}

impl<K: Key, T: 'static> Windows<K, T> {
    /// Emits a window's running value after each of its records, and nothing when it closes. Like
    /// the size, this cannot change between runs.
    pub fn emit_updates(self) -> Self {
        Self { updates: true, ..self }
    }

    /// Folds the records of each key and window into one value.
    ///
    /// Returns the results, and the late records: those whose windows had all ended at or before
    /// their input's watermark.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn fold<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        let Self { stream, size, slide, updates } = self;
        check(&stream, name, &[size, slide]);
        if size / MAX_OVERLAP > slide {
            let mistake = format!("step `{name}` puts each record in over {MAX_OVERLAP} windows");
            stream.refuse(mistake);
        }
        let emitted = stream.operator(name, move |context| {
            open(context, Shape::fixed(size, slide, updates))?;
            let windows = context.map("windows")?;
            let slides = Slides { slide, last: Timestamp::MIN..Timestamp::MIN };
            Ok(Fold { windows, size, slides, updates, function, record: PhantomData })
        });
        emitted.split(|either| either)
    }
}

/// Cuts time into slides.
struct Slides {
    slide: Duration,
    /// Most records fall into the same slide as the one before, which saves a division.
    last: Range<Timestamp>,
}

impl Slides {
    #[inline]
    fn start_of(&mut self, time: Timestamp) -> Timestamp {
        if !self.last.contains(&time) {
            let slide = (Timestamp::default() + self.slide).as_millis();
            let past = time.as_millis().rem_euclid(slide);
            let span = |millis: i64| Duration::from_millis(millis.unsigned_abs());
            self.last = time - span(past)..time + span(slide - past);
        }
        self.last.start
    }
}

struct Fold<V, T, F> {
    /// By their start. Each has a timer at its end.
    windows: MapState<Timestamp, V>,
    size: Duration,
    slides: Slides,
    updates: bool,
    function: F,
    record: PhantomData<T>,
}

impl<K: Key, T: 'static, V: Data + Default + Clone, F> KeyedOperator<K, T> for Fold<V, T, F>
where
    F: FnMut(&mut V, &T) + 'static,
{
    type Output = Emitted<K, V, T>;

    fn process(
        &mut self,
        record: T,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let (time, key) = (time_of(out)?, scope.key());
        let (size, slide, mut start) = (self.size, self.slides.slide, self.slides.start_of(time));
        if start + size > time && start + size <= scope.watermark() {
            emit_late(record, scope, out);
            return Ok(());
        }
        while start + size > time.max(scope.watermark()) && start > Timestamp::MIN {
            let (end, mut new) = (start + size, false);
            let value = self.windows.get_or_insert_with(scope, start, || {
                new = true;
                V::default()
            })?;
            (self.function)(value, &record);
            if self.updates {
                out.emit(Either::Left(Windowed {
                    key: key.clone(),
                    start,
                    end,
                    value: value.clone(),
                }));
            }
            if new {
                scope.set_timer(Timer::EventTime(end))?;
            }
            start = start - slide;
        }
        Ok(())
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, K>,
        out: &mut Output<Self::Output>,
    ) -> Result<(), BoxError> {
        let (start, end) = (timer.time() - self.size, timer.time());
        if let Some(value) = self.windows.remove(scope, &start)?.filter(|_| !self.updates) {
            emit_closed(Windowed { key: scope.key().clone(), start, end, value }, out);
        }
        Ok(())
    }
}
