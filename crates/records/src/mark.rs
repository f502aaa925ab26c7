use holdpoint_core::Timestamp;
use serde::{Deserialize, Serialize};

/// How far event time has come on a stream. A stream that has ended is at [`Timestamp::MAX`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// No record before this time is still expected.
    pub watermark: Timestamp,
    /// The stream is quiet, and others need not wait for it.
    pub idle: bool,
}

impl Mark {
    /// The mark of a stream that has said nothing yet.
    pub const START: Self = Self { watermark: Timestamp::MIN, idle: false };
    /// The mark of a stream that has ended.
    pub const END: Self = Self { watermark: Timestamp::MAX, idle: false };

    /// The mark of several streams taken together: the slowest of those that are live.
    ///
    /// A stream that has ended says nothing about one that is only idle, so time ends when all have.
    pub fn combine(marks: impl IntoIterator<Item = Self>) -> Self {
        let (mut slowest_live, mut fastest_idle) = (Timestamp::MAX, None);
        for mark in marks {
            if mark.idle {
                fastest_idle = fastest_idle.max(Some(mark.watermark));
            } else {
                slowest_live = slowest_live.min(mark.watermark);
            }
        }
        match fastest_idle {
            Some(watermark) if slowest_live == Timestamp::MAX => Self { watermark, idle: true },
            _ => Self { watermark: slowest_live, idle: false },
        }
    }

    /// Moves to `next` without going back in time, and returns the new mark if it differs.
    pub fn advance(&mut self, next: Self) -> Option<Self> {
        let next = Self { watermark: self.watermark.max(next.watermark), idle: next.idle };
        (std::mem::replace(self, next) != next).then_some(next)
    }
}

/// The marks of the streams that meet at one place.
#[derive(Debug)]
pub struct Marks {
    each: Vec<Mark>,
    combined: Mark,
}

impl Marks {
    /// For that many streams, all at their start.
    pub fn new(streams: usize) -> Self {
        Self { each: vec![Mark::START; streams], combined: Mark::START }
    }

    /// Notes the mark of one stream, and returns the combined mark if that has changed.
    pub fn update(&mut self, stream: usize, mark: Mark) -> Option<Mark> {
        self.each[stream].advance(mark)?;
        self.combined.advance(Mark::combine(self.each.iter().copied()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn mark(millis: i64, idle: bool) -> Mark {
        Mark { watermark: Timestamp::from_millis(millis), idle }
    }

    #[test]
    fn an_ended_stream_does_not_end_time_for_an_idle_one() {
        assert_eq!(Mark::combine([Mark::END, mark(5, true)]), mark(5, true));
        assert_eq!(Mark::combine([Mark::END, Mark::END]), Mark::END);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn time_only_rises_and_never_passes_a_live_stream(
            updates in prop::collection::vec((0..3usize, 0..20i64, any::<bool>()), 0..40),
        ) {
            let (mut marks, mut model, mut seen) = (Marks::new(3), [Mark::START; 3], Mark::START);
            for (stream, millis, idle) in updates {
                model[stream] = mark(millis.max(model[stream].watermark.as_millis()), idle);
                let live = model.iter().filter(|mark| !mark.idle).map(|mark| mark.watermark).min();
                let reached = live.or(model.iter().map(|mark| mark.watermark).max()).unwrap();
                let expected = Mark { watermark: seen.watermark.max(reached), idle: live.is_none() };
                seen = marks.update(stream, mark(millis, idle)).unwrap_or(seen);
                prop_assert_eq!(seen, expected);
            }
        }
    }
}
