//! Times as people and programs write them. A value that the field's first values leave two
//! readings is refused.

use std::fmt;
use std::str::FromStr;

use holdpoint_core::Timestamp;
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Weekday};
use jiff::fmt::strtime;
use jiff::tz::AmbiguousOffset;

use super::{Decimal, Unreadable, parse_integer};
use crate::error::quoted;
use crate::warning::Warning;
use crate::{ParseOptionError, Setting};
use holdpoint_decimal::MAX_DIGITS;

/// How a time is written. A time without a zone is in UTC, or in the
/// [zone that was named](crate::ReadOptions::time_zone).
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
    /// A `strptime` pattern, such as `%d/%m/%y %H:%M`. What it leaves out at the end is the first of
    /// its kind, so `%Y%m` gives the start of a month.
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

impl TimeFormat {
    /// What it parses from, unless it is the default.
    pub(crate) fn name(&self) -> Option<&str> {
        Some(match self {
            Self::Auto => return None,
            Self::DayFirst => "dmy",
            Self::MonthFirst => "mdy",
            Self::Seconds => "s",
            Self::Millis => "ms",
            Self::Micros => "us",
            Self::Nanos => "ns",
            Self::SpreadsheetDays => "excel",
            Self::Pattern(pattern) => pattern,
        })
    }
}

/// A time zone, parsed from its name in the system's database, such as `Europe/Berlin`.
#[derive(Clone, Debug)]
pub struct TimeZone(jiff::tz::TimeZone);

impl FromStr for TimeZone {
    type Err = ParseOptionError;

    fn from_str(name: &str) -> Result<Self, ParseOptionError> {
        let expected = "the name of a zone in this system's database, such as Europe/Berlin";
        jiff::tz::TimeZone::get(name).map(Self).map_err(|_| ParseOptionError { expected })
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.iana_name().unwrap_or("UTC"))
    }
}

/// What a field's first values say about its times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TimeHint {
    day_first: Option<bool>,
    numbers: Option<Number>,
}

/// What a number in place of a time looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Number {
    /// A count from 1970 that gives a time of our days, and spells no date.
    Count,
    /// A count that gives another time, such as the seconds since some start.
    Unlikely,
    /// A recent date to a spreadsheet.
    SpreadsheetDay,
    /// Such as `2024`, `202402` or `2024020110`, which may as well be counts.
    PartialDate,
    /// Such as `20240201` or `20240201103000`.
    Date,
}

impl Number {
    const ALL: [Self; 5] =
        [Self::Count, Self::Unlikely, Self::SpreadsheetDay, Self::PartialDate, Self::Date];

    fn of(whole: i64) -> Self {
        let is_partial = match whole {
            1900..2100 => true,
            190_000..210_000 => compact(whole * 100 + 1).is_some(),
            1_900_000_000..2_100_000_000 => compact(whole * 100).is_some(),
            _ => compact(whole / 1000).is_some() && whole > 10_i64.pow(16),
        };
        match whole {
            _ if is_partial => Self::PartialDate,
            _ if compact(whole).is_some() => Self::Date,
            // From 1990 to 2050.
            32_874..54_789 => Self::SpreadsheetDay,
            _ if is_recent(whole) => Self::Count,
            _ => Self::Unlikely,
        }
    }
}

/// The power of ten that turns a count into milliseconds. Each unit takes over in 1973, where the
/// coarser one would be past the year 5000.
fn power_of(whole: i64) -> i32 {
    match whole.unsigned_abs() {
        0..100_000_000_000 => 3,
        100_000_000_000..100_000_000_000_000 => 0,
        100_000_000_000_000..100_000_000_000_000_000 => -3,
        _ => -6,
    }
}

/// Whether it counts to a time from 1980 to 2039, in some unit.
fn is_recent(whole: i64) -> bool {
    [1, 1000, 1_000_000, 1_000_000_000]
        .iter()
        .any(|unit| (315_532_800 * unit..2_208_988_800 * unit).contains(&whole))
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TimeEvidence {
    day_first: bool,
    month_first: bool,
    /// How many there are of each kind of [`Number`].
    numbers: [u32; Number::ALL.len()],
}

impl TimeEvidence {
    pub(crate) fn observe(&mut self, bytes: &[u8]) {
        if let Some(whole) = whole_part(bytes) {
            self.numbers[whole.map_or(Number::Unlikely, Number::of) as usize] += 1;
        } else {
            let day = written(bytes, Some(true)).is_ok();
            let month = written(bytes, Some(false)).is_ok();
            self.day_first |= day && !month;
            self.month_first |= month && !day;
        }
    }

    /// Most of the numbers decide, so that a `0` for a missing date does not. Among counts some
    /// spell a partial date by chance, while among partial dates there is no count.
    pub(crate) fn hint(mut self) -> TimeHint {
        if self.numbers[Number::Count as usize] > 0 {
            self.numbers[Number::Count as usize] +=
                std::mem::take(&mut self.numbers[Number::PartialDate as usize]);
        }
        let seen = Number::ALL.into_iter().filter(|kind| self.numbers[*kind as usize] > 0);
        TimeHint {
            day_first: (self.day_first != self.month_first).then_some(self.day_first),
            numbers: seen.max_by_key(|kind| self.numbers[*kind as usize]),
        }
    }
}

/// `None` if `bytes` are no number, and `Some(None)` if it is too large.
#[inline]
fn whole_part(bytes: &[u8]) -> Option<Option<i64>> {
    match parse_integer(bytes) {
        Some(whole) => Some(Some(whole)),
        None if bytes.get(4) == Some(&b'-') => None,
        None => Some(Decimal::from_plain(bytes, MAX_DIGITS)?.floor_scaled(0)),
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
const DAY_OR_COUNT: Unreadable = Unreadable::without(
    Setting::TimeFormat,
    "is ambiguous: it may be a spreadsheet's day number or seconds since 1970",
);
const DAY_MILLIS: i64 = 86_400_000;
/// From the year 1 to the year 9999.
const RANGE_MILLIS: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

/// Milliseconds since 1970.
enum Time {
    Utc(i64),
    /// On the clocks of a zone that the value does not name.
    Local(i64),
}

/// What the user has said of times.
#[derive(Clone, Debug)]
pub(crate) struct TimeRules {
    pub(crate) format: TimeFormat,
    pub(crate) zone: Option<TimeZone>,
}

impl TimeRules {
    /// Reads trimmed `bytes` of `file` as a time, rounded down to a millisecond.
    pub(crate) fn parse(
        &self,
        bytes: &[u8],
        format: &TimeFormat,
        hint: TimeHint,
        file: &str,
    ) -> Result<Timestamp, Unreadable> {
        let time = match format {
            TimeFormat::Auto => automatic(bytes, hint, file)?,
            TimeFormat::DayFirst | TimeFormat::MonthFirst => {
                let day_first = Some(*format == TimeFormat::DayFirst);
                automatic(bytes, TimeHint { day_first, ..hint }, file)?
            }
            TimeFormat::Seconds => count(bytes, 3)?,
            TimeFormat::Millis => count(bytes, 0)?,
            TimeFormat::Micros => count(bytes, -3)?,
            TimeFormat::Nanos => count(bytes, -6)?,
            TimeFormat::SpreadsheetDays => {
                // A fraction of a day is seldom exact, so it is rounded to the nearest second.
                let days = Decimal::from_plain(bytes, MAX_DIGITS).ok_or(NOT_A_TIME)?.to_f64();
                Time::Local((((days - 25_569.0) * 86_400.0).round() as i64).saturating_mul(1000))
            }
            TimeFormat::Pattern(pattern) => {
                by_pattern(bytes, pattern).map_err(|error| Unreadable {
                    cause: format!("does not match the pattern {pattern:?}: {error}").into(),
                    setting: None,
                })?
            }
        };
        let millis = match (time, &self.zone) {
            (Time::Utc(millis), _) | (Time::Local(millis), None) => millis,
            (Time::Local(millis), Some(zone)) => {
                let shown = EPOCH.checked_add(SignedDuration::from_millis(millis));
                let (AmbiguousOffset::Unambiguous { offset }
                | AmbiguousOffset::Fold { before: offset, .. }
                | AmbiguousOffset::Gap { before: offset, .. }) =
                    zone.0.to_ambiguous_timestamp(shown.map_err(|_| OUT_OF_RANGE)?).offset();
                millis - i64::from(offset.seconds()) * 1000
            }
        };
        RANGE_MILLIS.contains(&millis).then(|| Timestamp::from_millis(millis)).ok_or(OUT_OF_RANGE)
    }
}

fn automatic(bytes: &[u8], hint: TimeHint, file: &str) -> Result<Time, Unreadable> {
    let Some(whole) = whole_part(bytes) else { return written(bytes, hint.day_first) };
    let whole = whole.ok_or(OUT_OF_RANGE)?;
    if hint.numbers == Some(Number::Count) && is_recent(whole) {
        return count(bytes, power_of(whole));
    }
    match (hint.numbers, Number::of(whole)) {
        (Some(Number::Date), _) => return compact(whole).map(Time::Local).ok_or(DATE_OR_COUNT),
        (_, Number::Count) => {}
        (Some(Number::SpreadsheetDay), _) => return Err(DAY_OR_COUNT),
        (Some(Number::PartialDate), _)
        | (None | Some(Number::Count), Number::Date | Number::PartialDate) => {
            return Err(DATE_OR_COUNT);
        }
        _ => Warning::UnlikelyTime.give(file, || {
            let value = quoted(bytes);
            format!("the time {value} is read as a count from 1970, which is not from 1980 to 2039")
        }),
    }
    count(bytes, power_of(whole))
}

/// The number in `bytes` times ten to the `power`.
fn count(bytes: &[u8], power: i32) -> Result<Time, Unreadable> {
    let factor = 10_i64.pow(power.unsigned_abs());
    match parse_integer(bytes) {
        Some(whole) if power >= 0 => whole.checked_mul(factor),
        Some(whole) => Some(whole.div_euclid(factor)),
        None => Decimal::from_plain(bytes, MAX_DIGITS).ok_or(NOT_A_TIME)?.floor_scaled(power),
    }
    .map(Time::Utc)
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

fn by_pattern(bytes: &[u8], pattern: &str) -> Result<Time, Box<dyn std::error::Error>> {
    let mut parsed = strtime::parse(pattern, bytes)?;
    if let Some(time) = parsed.timestamp() {
        return Ok(Time::Utc(time.as_nanosecond().div_euclid(1_000_000) as i64));
    }
    if parsed.iso_week().or(parsed.monday_based_week()).is_some() {
        parsed.set_weekday(parsed.weekday().or(Some(Weekday::Monday)));
    } else if parsed.sunday_based_week().is_some() {
        parsed.set_weekday(parsed.weekday().or(Some(Weekday::Sunday)));
    } else if parsed.day().is_none() && parsed.day_of_year().is_none() && parsed.hour().is_none() {
        parsed.set_month(parsed.month().or(Some(1)))?;
        parsed.set_day(Some(1))?;
    }
    let local = parsed.to_datetime()?.duration_since(EPOCH).as_nanos().div_euclid(1_000_000) as i64;
    match (parsed.offset(), parsed.iana_time_zone()) {
        (Some(offset), _) => Ok(Time::Utc(local - i64::from(offset.seconds()) * 1000)),
        (None, Some("UTC" | "Etc/UTC")) => Ok(Time::Utc(local)),
        (None, Some(_)) => Err("a zone's name needs its offset beside it".into()),
        (None, None) => Ok(Time::Local(local)),
    }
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

fn written(bytes: &[u8], day_first: Option<bool>) -> Result<Time, Unreadable> {
    let mut text = holdpoint_calendar::Spelling::new(bytes);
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
    let local = local.0 + local.1 + clock.millis;
    Ok(clock.offset_seconds.map_or(Time::Local(local), |offset| Time::Utc(local - offset * 1000)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, format: &str) -> Result<String, Unreadable> {
        read_among(text, &[text], format, None)
    }

    fn read_among(
        text: &str,
        first: &[&str],
        format: &str,
        zone: Option<&str>,
    ) -> Result<String, Unreadable> {
        let mut evidence = TimeEvidence::default();
        first.iter().for_each(|value| evidence.observe(value.as_bytes()));
        let rules =
            TimeRules { format: format.parse().unwrap(), zone: zone.map(|it| it.parse().unwrap()) };
        let time = rules.parse(text.as_bytes(), &rules.format, evidence.hint(), "")?;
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
    fn a_number_that_may_spell_a_date_is_no_count() {
        for (text, pattern, time) in [
            ("2024", "%Y", "2024-01-01T00:00:00Z"),
            ("202403", "%Y%m", "2024-03-01T00:00:00Z"),
            ("2024030110", "%Y%m%d%H", "2024-03-01T10:00:00Z"),
            ("20240301103000250", "%Y%m%d%H%M%S%f", "2024-03-01T10:30:00.25Z"),
        ] {
            assert_eq!(read(text, "auto"), Err(DATE_OR_COUNT), "{text}");
            assert_eq!(read_among(text, &[], "auto", None), Err(DATE_OR_COUNT), "{text}");
            assert_eq!(read(text, pattern).as_deref(), Ok(time));
        }
        assert_eq!(read("2024-W10", "%G-W%V").as_deref(), Ok("2024-03-04T00:00:00Z"));
        assert_eq!(read("2024061", "%Y%j").as_deref(), Ok("2024-03-01T00:00:00Z"));
    }

    #[test]
    fn the_first_numbers_of_a_field_settle_what_the_others_are() {
        for (text, first, time) in [
            ("20240301", &["20240301", "0"][..], Ok("2024-03-01T00:00:00Z")),
            ("0", &["20240301", "0"], Err(DATE_OR_COUNT)),
            ("45323", &["45323", "0", "45324"], Err(DAY_OR_COUNT)),
            ("2024030110", &["2024030110", "2024030111", "2024030199"], Ok("2034-02-20T06:35:10Z")),
            ("20240301", &["1709251200"], Err(DATE_OR_COUNT)),
            ("2000", &["0", "1000", "2000"], Ok("1970-01-01T00:33:20Z")),
        ] {
            assert_eq!(read_among(text, first, "auto", None), time.map(str::to_owned), "{text}");
        }
    }

    #[test]
    fn only_a_time_without_a_zone_is_in_the_named_one() {
        for (text, format, time) in [
            ("2024-07-01 12:00", "auto", "2024-07-01T10:00:00Z"),
            ("20240101", "auto", "2023-12-31T23:00:00Z"),
            ("01.01.24", "%d.%m.%y", "2023-12-31T23:00:00Z"),
            ("45292", "excel", "2023-12-31T23:00:00Z"),
            ("2024-10-27 02:30", "auto", "2024-10-27T00:30:00Z"),
            ("2024-03-31 02:30", "auto", "2024-03-31T01:30:00Z"),
            ("2024-07-01 12:00Z", "auto", "2024-07-01T12:00:00Z"),
            ("2024-07-01Z", "auto", "2024-07-01T00:00:00Z"),
            ("2024-07-01 12:00 +0000", "%F %R %z", "2024-07-01T12:00:00Z"),
            ("2024-07-01 12:00 UTC", "%F %R %Q", "2024-07-01T12:00:00Z"),
            ("1719835200", "auto", "2024-07-01T12:00:00Z"),
        ] {
            let read = read_among(text, &[text], format, Some("Europe/Berlin"));
            assert_eq!(read.as_deref(), Ok(time), "{text}");
        }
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
