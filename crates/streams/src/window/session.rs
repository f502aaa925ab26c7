//! Session windows: runs of a key's records with no long gap between them.

use std::time::Duration;

use holdpoint_keyed_state::{Data, Key};

use super::session_fold::SessionFold;
use super::shape::Shape;
use super::versions::{Versions, version_methods};
use super::{Firings, Late, Windowed, check_event_time, check_shape, check_spans};
use crate::flow::Stream;
use crate::keyed::KeyedStream;

/// A keyed stream cut into sessions. One closes when the watermark has passed its end.
///
/// Sessions grow and merge, so with early or late firings a result replaces all earlier ones of its
/// key that lie within it.
#[derive(Debug)]
#[must_use = "sessions do nothing until they are folded"]
pub struct Sessions<K, T> {
    stream: KeyedStream<K, T>,
    gap: Duration,
    firings: Firings,
    versions: Versions,
}

impl<K: Key, T: 'static> KeyedStream<K, T> {
    /// Sessions of records that are at most `gap` apart. Each ends `gap` after its last record.
    pub fn sessions(self, gap: Duration) -> Sessions<K, T> {
        Sessions { stream: self, gap, firings: Firings::default(), versions: Versions::new() }
    }
}

impl<K: Key, T: 'static> Sessions<K, T> {
    /// Takes records that are up to this far behind their input's watermark, and emits the session
    /// that each ends up in as [`Firing::Late`](super::Firing::Late). Every record is then folded
    /// twice. It cannot change between runs.
    pub fn allowed_lateness(mut self, allowed_lateness: Duration) -> Self {
        self.firings.allowed_lateness = allowed_lateness;
        self
    }

    /// Every `period` of processing time, emits the open sessions that have changed, as
    /// [`Firing::Early`](super::Firing::Early).
    pub fn early_every(mut self, period: Duration) -> Self {
        self.firings.early_every = Some(period);
        self
    }

    version_methods!();

    /// Folds the records of each session into one value. When a record bridges two sessions,
    /// `merge` adds the later one's value to the earlier one's.
    ///
    /// Returns the results, and the late records: those before their input's watermark, less any
    /// allowed lateness, which could belong to a session that is gone.
    #[must_use = "the records of an unused stream are thrown away"]
    pub fn fold<V: Data + Default>(
        self,
        name: &str,
        function: impl FnMut(&mut V, &T) + 'static,
        merge: impl FnMut(&mut V, V) + 'static,
    ) -> (Stream<Windowed<K, V>>, Late<K, T>) {
        let Self { stream, gap, firings, versions } = self;
        check_event_time(&stream, name);
        check_spans(&stream, name, firings.spans().chain([gap]));
        versions.check::<K, T, V>(&stream, name);
        let emitted = stream.operator(name, move |context| {
            let allowed_lateness_ms = Shape::millis(firings.allowed_lateness);
            check_shape(
                context,
                Shape::Sessions { gap_ms: Shape::millis(gap), allowed_lateness_ms },
            )?;
            context.skip_finish();
            let open = context.map(versions.session_spec("sessions"))?;
            let kept =
                firings.keeps().then(|| context.map(versions.session_spec("kept"))).transpose()?;
            Ok(SessionFold::new((open, kept), gap, firings, function, merge))
        });
        emitted.split(|either| either)
    }
}
