//! Times as people and programs write them. A value that depends on a guess is refused.

use std::str::FromStr;

use holdpoint_core::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::decimal::MAX_DIGITS;
use super::{Decimal, Unreadable, parse_integer};
use crate::{ParseOptionError, Setting};

/// How a time is written. A time without a zone is in UTC.
///
/// It parses from `auto`, `dmy`, `mdy`, `s`, `ms`, `us`, `ns`, `excel`, or a pattern with a `%`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeFormat {
    /// RFC 3339, year-first and month-name spellings, and numbers since 1970 whose size gives
    /// their unit.
    #[default]
    Auto,
    /// As `Auto`, and `01/02/2024` is the first of February.
    DayFirst,
    /// As `Auto`, and `01/02/2024` is the second of January.
    MonthFirst,
    /// Seconds since 1970.
    Seconds,
    /// Milliseconds since 1970.
    Millis,
    /// Microseconds since 1970.
    Micros,
    /// Nanoseconds since 1970.
    Nanos,
    /// Days since 30 December 1899, as spreadsheets count them.
    SpreadsheetDays,
    /// A `strptime` pattern, such as `%d/%m/%y %H:%M`.
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = ParseOptionError;

    fn from_str(text: &str) -> Result<Self, ParseOptionError> {
        Ok(match text {
            "auto" => Self::Auto,
            "dmy" => Self::DayFirst,
            "mdy" => Self::MonthFirst,
            "s" | "seconds" => Self::Seconds,
            "ms" | "millis" => Self::Millis,
            "us" | "micros" => Self::Micros,
            "ns" | "nanos" => Self::Nanos,
            "excel" => Self::SpreadsheetDays,
            _ if text.contains('%') => Self::Pattern(text.to_owned()),
            _ => {
                let expected = "auto, dmy, mdy, s, ms, us, ns, excel or a pattern such as %d/%m/%Y";
                return Err(ParseOptionError { expected });
            }
        })
    }
}

/// What a field's first values say about its times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum TimeHint {
    #[default]
    None,
    DayFirst,
    MonthFirst,
    /// Every number was a date such as `20240201`.
    CompactDates,
    /// Every number would be a recent date to a spreadsheet, and one day of 1970 to us.
    MaybeSpreadsheet,
    /// Numbers that count from 1970.
    Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimeEvidence {
    day_first: bool,
    month_first: bool,
    compact: bool,
    spreadsheet: bool,
    counts: bool,
}

impl TimeEvidence {
    pub(crate) fn observe(&mut self, bytes: &[u8]) {
        let whole = bytes.split(|&byte| byte == b'.').next().and_then(parse_integer);
        if let Some(whole) = whole.filter(|_| Decimal::from_plain(bytes, MAX_DIGITS).is_some()) {
            match whole {
                _ if compact(whole).is_some() => self.compact = true,
                // From 1990 to 2050.
                32_874..54_789 => self.spreadsheet = true,
                _ => self.counts = true,
            }
        } else {
            let day = written(bytes, Some(true)).is_ok();
            let month = written(bytes, Some(false)).is_ok();
            self.day_first |= day && !month;
            self.month_first |= month && !day;
        }
    }

    pub(crate) fn hint(self) -> TimeHint {
        match self {
            Self { day_first: true, month_first: false, .. } => TimeHint::DayFirst,
            Self { day_first: false, month_first: true, .. } => TimeHint::MonthFirst,
            Self { counts: true, .. } => TimeHint::Counts,
            Self { compact: true, .. } => TimeHint::CompactDates,
            Self { spreadsheet: true, .. } => TimeHint::MaybeSpreadsheet,
            _ => TimeHint::None,
        }
    }
}

const NOT_A_TIME: Unreadable =
    Unreadable::without(Setting::TimeFormat, "is not a time in a known spelling");
const OUT_OF_RANGE: Unreadable =
    Unreadable::without(Setting::TimeFormat, "is not a time in the years 1 to 9999");
const SWAPPABLE: Unreadable =
    Unreadable::without(Setting::TimeFormat, "is ambiguous: day and month could be swapped");
const DATE_OR_COUNT: Unreadable =
    Unreadable::without(Setting::TimeFormat, "is ambiguous: it may be a date or a count from 1970");
const DAY_MILLIS: i64 = 86_400_000;
/// From the year 1 to the year 9999.
const RANGE_MILLIS: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;

/// Reads trimmed `bytes` as a time, rounded down to a millisecond.
pub(crate) fn parse_time(
    bytes: &[u8],
    format: &TimeFormat,
    hint: TimeHint,
) -> Result<Timestamp, Unreadable> {
    let millis = match format {
        TimeFormat::Auto | TimeFormat::DayFirst | TimeFormat::MonthFirst => {
            let day_first = match (format, hint) {
                (TimeFormat::DayFirst, _) | (TimeFormat::Auto, TimeHint::DayFirst) => Some(true),
                (TimeFormat::MonthFirst, _) | (_, TimeHint::MonthFirst) => Some(false),
                _ => None,
            };
            automatic(bytes, hint, day_first)?
        }
        TimeFormat::Seconds => count(bytes, 3)?,
        TimeFormat::Millis => count(bytes, 0)?,
        TimeFormat::Micros => count(bytes, -3)?,
        TimeFormat::Nanos => count(bytes, -6)?,
        TimeFormat::SpreadsheetDays => {
            // A fraction of a day is seldom exact, so it is rounded to the nearest second.
            let days = Decimal::from_plain(bytes, MAX_DIGITS).ok_or(NOT_A_TIME)?.to_f64();
            (((days - 25_569.0) * 86_400.0).round() as i64).saturating_mul(1000)
        }
        TimeFormat::Pattern(pattern) => by_pattern(bytes, pattern).map_err(|error| Unreadable {
            cause: format!("does not match the pattern {pattern:?}: {error}").into(),
            setting: None,
        })?,
    };
    RANGE_MILLIS.contains(&millis).then(|| Timestamp::from_millis(millis)).ok_or(OUT_OF_RANGE)
}

fn automatic(bytes: &[u8], hint: TimeHint, day_first: Option<bool>) -> Result<i64, Unreadable> {
    let whole = match parse_integer(bytes) {
        Some(whole) => whole,
        None if bytes.get(4) == Some(&b'-') => return written(bytes, day_first),
        None => match Decimal::from_plain(bytes, MAX_DIGITS) {
            Some(number) => number.floor_scaled(0).ok_or(OUT_OF_RANGE)?,
            None => return written(bytes, day_first),
        },
    };
    match (hint, compact(whole)) {
        (TimeHint::CompactDates, date) => return date.ok_or(DATE_OR_COUNT),
        (TimeHint::MaybeSpreadsheet, _) => {
            return Err(Unreadable::without(
                Setting::TimeFormat,
                "is ambiguous: it may be a spreadsheet's day number or seconds since 1970",
            ));
        }
        (TimeHint::Counts, _) | (_, None) => {}
        (_, Some(_)) => return Err(DATE_OR_COUNT),
    }
    // Each unit takes over in 1973, where the coarser one would be past the year 5000.
    let power = match whole.unsigned_abs() {
        0..100_000_000_000 => 3,
        100_000_000_000..100_000_000_000_000 => 0,
        100_000_000_000_000..100_000_000_000_000_000 => -3,
        _ => -6,
    };
    count(bytes, power)
}

/// The number in `bytes` times ten to the `power`.
fn count(bytes: &[u8], power: i32) -> Result<i64, Unreadable> {
    let factor = 10_i64.pow(power.unsigned_abs());
    match parse_integer(bytes) {
        Some(whole) if power >= 0 => whole.checked_mul(factor),
        Some(whole) => Some(whole.div_euclid(factor)),
        None => Decimal::from_plain(bytes, MAX_DIGITS).ok_or(NOT_A_TIME)?.floor_scaled(power),
    }
    .ok_or(OUT_OF_RANGE)
}

/// The time that `20240201`, `202402011030` or `20240201103000` spells, from 1900 to 2099.
fn compact(number: i64) -> Option<i64> {
    let full = match number {
        19_000_000..21_000_000 => number * 1_000_000,
        190_000_000_000..210_000_000_000 => number * 100,
        19_000_000_000_000..21_000_000_000_000 => number,
        _ => return None,
    };
    let pair = |place: u32| full / 100_i64.pow(place) % 100;
    Some(
        day_start(full / 10_000_000_000, pair(4), pair(3))?
            + time_of_day(pair(2), pair(1), pair(0))?,
    )
}

fn by_pattern(bytes: &[u8], pattern: &str) -> Result<i64, Box<dyn std::error::Error>> {
    let parsed = strtime::parse(pattern, bytes)?;
    let time = match (parsed.timestamp(), parsed.offset(), parsed.iana_time_zone()) {
        (Some(time), ..) => time,
        (None, None, Some(zone)) if !matches!(zone, "UTC" | "Etc/UTC") => {
            return Err("a zone's name needs its offset beside it".into());
        }
        (None, offset, _) => offset.unwrap_or(Offset::UTC).to_timestamp(parsed.to_datetime()?)?,
    };
    Ok(time.as_nanosecond().div_euclid(1_000_000) as i64)
}

fn day_start(year: i64, month: i64, day: i64) -> Option<i64> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
    Some(date.ok()?.duration_since(Date::constant(1970, 1, 1)).as_secs() * 1000)
}

fn time_of_day(hour: i64, minute: i64, second: i64) -> Option<i64> {
    // A leap second counts as the second before it.
    let millis = ((hour * 60 + minute) * 60 + second.min(59)) * 1000;
    (minute < 60 && second <= 60 && millis <= DAY_MILLIS).then_some(millis)
}

fn written(bytes: &[u8], day_first: Option<bool>) -> Result<i64, Unreadable> {
    let mut text = super::spelling::Spelling::new(bytes);
    let date = text.date().ok_or(NOT_A_TIME)?;
    let clock = text.clock().ok_or(NOT_A_TIME)?;
    let (month, day) = match (date.is_ordered, day_first) {
        (true, _) | (false, Some(false)) => (date.month, date.day),
        (false, Some(true)) => (date.day, date.month),
        (false, None) if date.day == date.month => (date.month, date.day),
        (false, None) => return Err(SWAPPABLE),
    };
    let start = day_start(date.year, month, day);
    let since = time_of_day(clock.hour, clock.minute, clock.second);
    let local = start.zip(since).ok_or(Unreadable::new("is not a date and time that exists"))?;
    Ok(local.0 + local.1 + clock.millis - clock.offset_seconds * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, format: &str) -> Result<String, Unreadable> {
        let mut evidence = TimeEvidence::default();
        evidence.observe(text.as_bytes());
        let time = parse_time(text.as_bytes(), &format.parse().unwrap(), evidence.hint())?;
        Ok(jiff::Timestamp::from_millisecond(time.as_millis()).unwrap().to_string())
    }

    #[test]
    fn usual_spellings_agree() {
        for text in [
            "2013-02-01T15:04:00Z",
            "2013-02-01t15:04:00.000400z",
            "2013-02-01 15:04",
            "2013/2/1 3:04 PM",
            "2013.02.01 15:04:00 UTC",
            "2013-02-01T20:34:00+05:30",
            "2013-02-01 10:04:00 -0500",
            "2013-02-01 16:04:00+01",
            "2013-02-01T16:04:00+01:00[Europe/Paris]",
            "20130201T150400Z",
            "20130201150400",
            "1 Feb 2013 15:04",
            "01-FEB-2013 15:04:00",
            "February 1st, 2013 at 3:04pm",
            "Fri, 01 Feb 2013 15:04:00 GMT",
            "01/Feb/2013:16:04:00 +0100",
            "Fri Feb  1 15:04:00 2013",
            "Fri Feb 01 16:04:00 +0100 2013",
            "1359731040",
            "1359731040.0004",
            "1.35973104e9",
            "1359731040000",
            "1359731040000000",
            "1359731040000000000",
        ] {
            assert_eq!(read(text, "auto").as_deref(), Ok("2013-02-01T15:04:00Z"), "{text}");
        }
        for text in ["2013-02-13", "20130213", "Feb 13, 2013", "13.02.2013", "2/13/2013 12:00 AM"] {
            assert_eq!(read(text, "auto").as_deref(), Ok("2013-02-13T00:00:00Z"), "{text}");
        }
        assert_eq!(read("-0.0005", "auto").as_deref(), Ok("1969-12-31T23:59:59.999Z"));
    }

    #[test]
    fn ambiguous_times_need_a_format() {
        assert_eq!(read("01/02/2013", "auto"), Err(SWAPPABLE));
        assert!(read("41306.5", "auto").unwrap_err().cause.contains("spreadsheet"));
        for (text, format) in [
            ("01/02/2013 12:00", "dmy"),
            ("02/01/2013 12:00", "mdy"),
            ("01/02/13 12h", "%d/%m/%y %Hh"),
            ("41306.5", "excel"),
            ("1359720000000", "ms"),
        ] {
            assert_eq!(read(text, format).as_deref(), Ok("2013-02-01T12:00:00Z"), "{text}");
        }
        assert_eq!(read("01/02/2013", "%d/%m/%Y").as_deref(), Ok("2013-02-01T00:00:00Z"));
    }

    #[test]
    fn other_text_is_refused() {
        for text in [
            "2013-02-30",
            "2013-02-01 25:00",
            "2013-02-01 13:00 AM",
            "2013-02-01 10:00 EST",
            "2013-02-01T10:00[Europe/Paris]",
            "2013-02-01T10:00:00Z!",
            "01/02/13",
            "10:00",
            "1e30",
            "Feb 1 13 1504",
            "Fri Feb  1 15:04:00 CET 2013",
        ] {
            assert!(read(text, "auto").is_err(), "{text}");
        }
    }

    #[test]
    fn a_pattern_does_not_take_a_named_zone_for_utc() {
        let refused = read("2013-02-01 23:00 America/New_York", "%F %R %Q").unwrap_err();
        assert!(refused.cause.contains("needs its offset"), "{refused:?}");
        for (text, pattern) in [
            ("2013-02-02 04:00 UTC", "%F %R %Q"),
            ("2013-02-01 23:00 -0500 America/New_York", "%F %R %z %Q"),
        ] {
            assert_eq!(read(text, pattern).as_deref(), Ok("2013-02-02T04:00:00Z"), "{text}");
        }
    }
}
