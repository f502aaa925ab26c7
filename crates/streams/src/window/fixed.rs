//! Tumbling and sliding windows, as a job describes them.

use std::time::Duration;

use holdpoint_calendar::{Grid, Zone};
use holdpoint_keyed_state::{Data, Key};

use super::fold::Fold;
use super::open::Merge;
use super::shape::Shape;
use super::versions::{Versions, version_methods};
use super::{
    Firings, Late, MAX_OVERLAP, Windowed, check_event_time, check_shape, check_spans,
    refuse_overlap,
};
use crate::flow::Stream;
use crate::keyed::KeyedStream;

/// A keyed stream cut into windows of one size. A window closes when the watermark reaches its end.
///
/// Of its options, only [`early_every`](Self::early_every) and the version can change between runs.
#[derive(Debug)]
#[must_use = "windows do nothing until they are folded"]
pub struct Windows<K, T> {
    stream: KeyedStream<K, T>,
    size: Duration,
    slide: Duration,
    offset: Duration,
    zone: Option<String>,
    by_clock: bool,
    updates: bool,
    firings: Firings,
    versions: Versions,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Windows of `size` that follow each other.
    pub fn tumbling(self, size: Duration) -> Windows<K, T> {
        self.sliding(size, size)
    }

    /// Windows of `size`, one starting every `slide`. A record may fall into at most 100,000.
    pub fn sliding(self, size: Duration, slide: Duration) -> Windows<K, T> {
        let (offset, zone, by_clock, updates, firings) = Default::default();
        let versions = Versions::new();
        Windows { stream: self, size, slide, offset, zone, by_clock, updates, firings, versions }
    }
}

impl<K: Key, T: 'static> Windows<K, T> {
    /// Emits a window's running value after each of its records, and nothing when it closes. Like
    /// the size, this cannot change between runs.
    pub fn emit_updates(self) -> Self {
        Self { updates: true, ..self }
    }

    /// Starts each window this much later. Without it, one starts at the beginning of 1970.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    /// Aligns windows to the clocks of a zone in the system's database, such as `Europe/Berlin`.
    /// Days begin at midnight and weeks on Monday, so a day may last 23 or 25 hours.
    ///
    /// Windows shorter than a day keep their length if clocks change by a whole number of slides.
    pub fn time_zone(self, name: &str) -> Self {
        Self { zone: Some(name.to_owned()), ..self }
    }

    /// Goes by the clock, so records need no event time, none is late, and results have no time. The
    /// windows that are open when the input ends are emitted then.
    pub fn by_processing_time(self) -> Self {
        Self { by_clock: true, ..self }
    }

    /// Keeps a window until the watermark is this far past its end. Late records until then change
    /// its value and have it emitted again, as [`Firing::Late`](super::Firing::Late). Those that
    /// arrive together may share one result.
    pub fn allowed_lateness(mut self, allowed_lateness: Duration) -> Self {
        self.firings.allowed_lateness = allowed_lateness;
        self
    }

    /// Every `period` of processing time, emits the open windows that have changed, as
    /// [`Firing::Early`](super::Firing::Early).
    pub fn early_every(mut self, period: Duration) -> Self {
        self.firings.early_every = Some(period);
        self
    }

    version_methods!();

    /// Folds the records of each key and window into one value.
    ///
    /// Returns the results, and the late records: those whose windows had all ended, and any allowed
    /// lateness with them, at or before their input's watermark.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn fold<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        self.run(name, function, None)
    }

    /// Like [`fold`](Self::fold), but a record is folded once however many windows it is in, unless
    /// they [emit updates](Self::emit_updates). `merge` adds to a value another of later records.
    ///
    /// Sliding windows cannot switch between this and `fold` from one run to the next.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn fold_merging<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        merge: impl FnMut(&mut V, &V) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        let by_panes = self.size > self.slide && !self.updates;
        self.run(name, function, by_panes.then(|| Box::new(merge) as Merge<V>))
    }

    fn run<V: Data + Default + Clone>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        merge: Option<Merge<V>>,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        self.check(name);
        let Self { stream, size, slide, offset, zone, by_clock, updates, firings, versions } = self;
        versions.check::<K, T, V>(&stream, name);
        let rules = zone.as_deref().map(Zone::named).transpose().unwrap_or_else(|cause| {
            stream.refuse(format!("step `{name}`: {cause}"));
            None
        });
        let shape = Shape::Fixed {
            size_ms: Shape::millis(size),
            slide_ms: Shape::millis(slide),
            updates,
            offset_ms: Shape::millis(offset),
            zone,
            allowed_lateness_ms: Shape::millis(firings.allowed_lateness),
            processing_time: by_clock,
            panes: merge.is_some(),
        };
        let emitted = stream.operator(name, move |context| {
            check_shape(context, shape)?;
            let grid = Grid::new((size, slide, offset), rules, by_clock);
            Fold::open(context, (grid, firings, updates), &versions, function, merge)
        });
        emitted.split(|either| either)
    }

    /// Has the job refuse windows that cannot work.
    fn check(&self, name: &str) {
        let Self { stream, size, slide, offset, firings, .. } = self;
        if !self.by_clock {
            check_event_time(stream, name);
        }
        let offset = Some(*offset).filter(|offset| !offset.is_zero());
        check_spans(stream, name, [*size, *slide].into_iter().chain(offset).chain(firings.spans()));
        if *size / MAX_OVERLAP > *slide {
            refuse_overlap(stream, name);
        }
        if self.by_clock && firings.keeps() {
            stream.refuse(format!(
                "step `{name}` allows lateness, but by processing time nothing is late"
            ));
        }
        if self.updates && firings.early_every.is_some() {
            stream
                .refuse(format!("step `{name}` emits every update, so it cannot also fire early"));
        }
    }
}
