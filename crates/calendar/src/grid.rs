//! Where tumbling and sliding windows begin and end.
//!
//! Windows are evenly spaced on a wall clock, and are known by its reading at their start. Without
//! a time zone, a reading is just the time.

use std::ops::Range;
use std::time::Duration;

use holdpoint_core::Timestamp;

use crate::zone::Zone;

const DAY_MS: i64 = 24 * 3600 * 1000;

/// The starts of the last and the first of some neighbouring windows. In this order, runs sort by
/// when they are no longer needed.
pub type Run = (i64, i64);

/// Evenly spaced windows.
#[derive(Debug)]
pub struct Grid {
    size: i64,
    /// How far apart windows start.
    pub slide: i64,
    /// Whether windows go by processing time.
    pub by_clock: bool,
    /// Where one window starts, from 0 up to a slide.
    origin: i64,
    zone: Option<Zone>,
    /// Most records fall into the same slide as the one before, which saves a division.
    last: Range<i64>,
}

fn millis(span: Duration) -> i64 {
    (Timestamp::default() + span).as_millis()
}

impl Grid {
    /// Windows of a size, that start a slide apart from an offset on.
    pub fn new(
        (size, slide, offset): (Duration, Duration, Duration),
        mut zone: Option<Zone>,
        by_clock: bool,
    ) -> Self {
        // A slide of nothing is refused before any record comes.
        let (size, slide) = (millis(size), millis(slide).max(1));
        let mut origin = millis(offset) % slide;
        if zone.is_some() && slide % (7 * DAY_MS) == 0 {
            // 1970 began on a Thursday.
            origin = origin.saturating_add(4 * DAY_MS);
        }
        // Short windows that no change of the clocks shifts keep their length through it.
        let steady = zone.as_ref().filter(|_| size < DAY_MS).and_then(|it| it.steady_offset(slide));
        if let Some(offset) = steady {
            (origin, zone) = (origin.saturating_sub(offset), None);
        }
        Self { size, slide, by_clock, origin: origin.rem_euclid(slide), zone, last: 0..0 }
    }

    /// Whether readings can differ from times.
    pub fn has_zone(&self) -> bool {
        self.zone.is_some()
    }

    /// What the wall clock shows at `time`.
    #[inline]
    pub fn reading(&mut self, time: Timestamp) -> i64 {
        self.zone.as_mut().map_or(time.as_millis(), |zone| zone.reading(time.as_millis()))
    }

    /// When it first shows `reading`.
    #[inline]
    pub fn instant(&self, reading: i64) -> Timestamp {
        Timestamp::from_millis(self.zone.as_ref().map_or(reading, |zone| zone.instant(reading)))
    }

    /// The reading at the end of the window.
    #[inline]
    pub fn end(&self, start: i64) -> i64 {
        start.saturating_add(self.size)
    }

    fn slide_around(&self, reading: i64) -> Range<i64> {
        let past = reading.rem_euclid(self.slide) - self.origin;
        let past = if past < 0 { past + self.slide } else { past };
        reading.saturating_sub(past)..reading.saturating_add(self.slide - past)
    }

    /// The windows that hold `reading` and end after `bound`, which is no earlier.
    #[inline]
    pub fn holding(&mut self, reading: i64, bound: i64) -> Option<Run> {
        if !self.last.contains(&reading) {
            self.last = self.slide_around(reading);
        }
        let last = self.last.start;
        let room = self.end(last).saturating_sub(bound);
        if room <= 0 || last == i64::MIN {
            return None;
        }
        let earlier = if room <= self.slide { 0 } else { (room - 1) / self.slide };
        Some((last, last.saturating_sub(earlier * self.slide)))
    }

    /// The start of the first window that ends after `reading`.
    pub fn first_ending_after(&self, reading: i64) -> i64 {
        self.slide_around(reading.saturating_sub(self.size)).end
    }

    /// The starts of the windows in `run`, first to last.
    #[inline]
    pub fn starts(&self, (last, first): Run) -> impl DoubleEndedIterator<Item = i64> + use<> {
        let (slide, earlier) =
            (self.slide, if first == last { 0 } else { (last - first) / self.slide });
        (-earlier..1).map(move |index| last + index * slide)
    }
}
