//! A time zone's wall clock, as a count of milliseconds that never goes back.
//!
//! When clocks are put back, this count stands still until they have caught up. So a repeated hour
//! belongs to the window that was open when it began, and a window that has closed stays closed.

use std::ops::Range;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

/// Changes of offset are searched up to the year 2100, by when the rules only repeat.
const HORIZON_MS: i64 = 4_102_444_800_000;

/// The rules of a time zone.
#[derive(Debug)]
pub struct Zone {
    zone: TimeZone,
    /// The time between two changes of offset that was last asked for.
    period: Range<i64>,
    offset: i64,
    /// What the clock showed just before that period.
    floor: i64,
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

impl Zone {
    /// The zone with this IANA name.
    ///
    /// # Errors
    /// If the system's database does not have it.
    pub fn named(name: &str) -> Result<Self, jiff::Error> {
        TimeZone::get(name).map(|zone| Self { zone, period: 0..0, offset: 0, floor: 0 })
    }

    /// The zone's offset, if all its changes since 1970 are by multiples of `step`.
    pub(crate) fn steady_offset(&self, step: i64) -> Option<i64> {
        let first = millis(self.zone.to_offset(jiff::Timestamp::UNIX_EPOCH));
        let changes = self.zone.following(jiff::Timestamp::UNIX_EPOCH);
        let mut changes = changes.take_while(|it| it.timestamp().as_millisecond() < HORIZON_MS);
        changes.all(|change| (millis(change.offset()) - first) % step == 0).then_some(first)
    }

    /// The most that the clock has shown up to `instant`.
    #[inline]
    pub(crate) fn reading(&mut self, instant: i64) -> i64 {
        if self.period.contains(&instant) || self.move_to(instant).is_some() {
            return (instant + self.offset).max(self.floor);
        }
        instant
    }

    /// `None` beyond the years -9999 to 9999, where the zone counts as UTC.
    fn move_to(&mut self, instant: i64) -> Option<()> {
        // Offsets change only on whole seconds.
        let second = |second| jiff::Timestamp::from_second(second).ok();
        let (at, next) = (second(instant.div_euclid(1000))?, second(instant.div_euclid(1000) + 1)?);
        let began = self.zone.preceding(next).next().map(|change| change.timestamp());
        let ends = self.zone.following(at).next().map(|change| change.timestamp());
        self.floor = match began {
            Some(began) => {
                let before = self.zone.to_offset(second(began.as_second() - 1)?);
                began.as_millisecond() - 1 + millis(before)
            }
            None => i64::MIN,
        };
        self.offset = millis(self.zone.to_offset(at));
        self.period = began.unwrap_or(jiff::Timestamp::MIN).as_millisecond()
            ..ends.unwrap_or(jiff::Timestamp::MAX).as_millisecond();
        Some(())
    }

    /// The first instant at which the clock has come to `reading`.
    pub(crate) fn instant(&self, reading: i64) -> i64 {
        let instant = reading.saturating_sub(self.offset);
        if reading > self.floor && self.period.contains(&instant) {
            return instant;
        }
        self.search(reading).unwrap_or(reading)
    }

    fn search(&self, reading: i64) -> Option<i64> {
        let second = |millis: i64| jiff::Timestamp::from_second(millis.div_euclid(1000)).ok();
        let shown = Offset::UTC.to_datetime(second(reading)?);
        match self.zone.to_ambiguous_timestamp(shown).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => Some(reading - millis(offset)),
            AmbiguousOffset::Gap { after, .. } => {
                let jump = self.zone.following(second(reading - millis(after))?).next()?;
                Some(jump.timestamp().as_millisecond())
            }
        }
    }
}
