//! Splits a written date and time into its numbers.

#![allow(missing_docs, reason = "the names of a date's parts say it all")]

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Debug)]
pub struct WrittenDate {
    pub year: i64,
    pub month: i64,
    pub day: i64,
    /// False for `01/02/2024`, where `month` is merely the first number and `day` the second.
    pub is_ordered: bool,
}

#[derive(Debug, Default)]
pub struct WrittenClock {
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub millis: i64,
    /// `None` if it names no zone.
    pub offset_seconds: Option<i64>,
}

/// The part of the text that has not been taken yet.
#[derive(Debug)]
pub struct Spelling<'a>(&'a [u8]);

impl Spelling<'_> {
    pub fn new(bytes: &[u8]) -> Spelling<'_> {
        Spelling(bytes)
    }

    pub fn date(&mut self) -> Option<WrittenDate> {
        let ordered = |year, month, day| Some(WrittenDate { year, month, day, is_ordered: true });
        if self.name(&WEEKDAYS).is_some() {
            self.gap();
        }
        if let Some(month) = self.name(&MONTHS) {
            let day = self.gap().day()?;
            let year = self.year_after_clock().or_else(|| self.gap().digits(4, 4))?;
            return ordered(year, month, day);
        }
        if let Some(year) = self.digits(4, 4) {
            if let Some(packed) = self.digits(4, 4) {
                return ordered(year, packed / 100, packed % 100);
            }
            self.one_of(b"-/. ")?;
            let month = self.name(&MONTHS).or_else(|| self.digits(1, 2))?;
            self.one_of(b"-/. ")?;
            return ordered(year, month, self.digits(1, 2)?);
        }
        let first = self.day()?;
        if let Some(month) = self.gap().name(&MONTHS) {
            return ordered(self.gap().digits(4, 4)?, month, first);
        }
        let day = self.digits(1, 2)?;
        self.one_of(b"-/.")?;
        Some(WrittenDate { year: self.digits(4, 4)?, month: first, day, is_ordered: false })
    }

    /// Takes the year off the end of ` 15:04:05 2024`, where C's `ctime` puts it.
    fn year_after_clock(&mut self) -> Option<i64> {
        let mut clock = Spelling(self.0);
        clock.spaces().digits(1, 2)?;
        clock.one_of(b":")?;
        let (rest, last) = self.0.split_last_chunk::<5>()?;
        let year = Spelling(last.strip_prefix(b" ")?).digits(4, 4)?;
        self.0 = rest;
        Some(year)
    }

    /// Takes all that follows the date.
    pub fn clock(&mut self) -> Option<WrittenClock> {
        let mut clock = WrittenClock::default();
        if self.0.is_empty() || self.0 == b"Z" {
            return Some(WrittenClock { offset_seconds: (self.0 == b"Z").then_some(0), ..clock });
        }
        self.one_of(b"Tt ,:_")?;
        self.spaces().word("at");
        clock.hour = self.spaces().digits(1, 2)?;
        if let Some(minute) = self.part() {
            clock.minute = minute;
            if let Some(second) = self.part() {
                clock.second = second;
                if self.one_of(b".,").is_some() {
                    clock.millis = self.fraction()?;
                }
            }
        }
        self.spaces();
        let afternoon = self.word("pm");
        if afternoon || self.word("am") {
            (1..=12).contains(&clock.hour).then_some(())?;
            clock.hour = clock.hour % 12 + if afternoon { 12 } else { 0 };
        }
        clock.offset_seconds = self.spaces().zone()?;
        Some(clock)
    }

    fn zone(&mut self) -> Option<Option<i64>> {
        let mut known = self.word("z") || self.word("utc") || self.word("gmt");
        let mut seconds = 0;
        if let Some(sign) = self.one_of(b"+-") {
            let (hours, minutes) = (self.digits(1, 2)?, self.part().unwrap_or(0));
            (hours < 24 && minutes < 60).then_some(())?;
            seconds = (hours * 60 + minutes) * if sign == b'-' { -60 } else { 60 };
            known = true;
        }
        // A zone's name only repeats an offset. Without the offset it would have to be looked up.
        match self.spaces().0 {
            [] => Some(known.then_some(seconds)),
            [b'[', .., b']'] | [b'(', .., b')'] if known => Some(Some(seconds)),
            name if known && name.iter().all(u8::is_ascii_uppercase) && name.len() > 2 => {
                Some(Some(seconds))
            }
            _ => None,
        }
    }

    /// Two digits, after a colon or not.
    fn part(&mut self) -> Option<i64> {
        let mut rest = Spelling(self.0.strip_prefix(b":").unwrap_or(self.0));
        let value = rest.digits(2, 2)?;
        self.0 = rest.0;
        Some(value)
    }

    fn fraction(&mut self) -> Option<i64> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let rest = &self.0[length..];
        let millis = self.digits(1, 3)? * 10_i64.pow(3 - length.min(3) as u32);
        self.0 = rest;
        Some(millis)
    }

    fn day(&mut self) -> Option<i64> {
        let day = self.digits(1, 2)?;
        let _ = self.word("st") || self.word("nd") || self.word("rd") || self.word("th");
        Some(day)
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<i64> {
        let length = self.0.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        (length >= least).then_some(())?;
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        Some(digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')))
    }

    /// The place, from 1, of the name that the next word is or abbreviates.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let length = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        (length >= 3).then_some(())?;
        let (word, rest) = self.0.split_at(length);
        let place = names.iter().position(|name| {
            name.as_bytes().get(..length).is_some_and(|start| start.eq_ignore_ascii_case(word))
        })?;
        self.0 = rest;
        Some(place as i64 + 1)
    }

    fn word(&mut self, word: &str) -> bool {
        match self.0.split_at_checked(word.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(word.as_bytes()) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn gap(&mut self) -> &mut Self {
        while self.one_of(b" ,-/.").is_some() {}
        self
    }

    fn spaces(&mut self) -> &mut Self {
        while self.one_of(b" ").is_some() || self.word("\u{202f}") || self.word("\u{a0}") {}
        self
    }
}
