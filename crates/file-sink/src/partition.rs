//! Which `name=value` folders a record goes into.

use std::fmt::{self, Write};
use std::time::Duration;

use holdpoint_core::Timestamp;
use jiff::SignedDuration;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::folder::{OutputError, is_name};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// What Hive, Spark, DuckDB and Arrow read as null.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";
/// File systems take 255 bytes in a name, and storage 512 in a path.
const MAX_LEVEL_BYTES: usize = 255;
const MAX_BYTES: usize = 400;

/// The folders of a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TimeFolders {
    /// `date=2024-05-01`
    Date,
    /// `date=2024-05-01/hour=09`
    Hour,
}

impl TimeFolders {
    fn millis(self) -> i64 {
        match self {
            Self::Date => 86_400_000,
            Self::Hour => 3_600_000,
        }
    }

    fn start(self, time: Timestamp) -> Timestamp {
        Timestamp::from_millis(
            time.as_millis().saturating_sub(time.as_millis().rem_euclid(self.millis())),
        )
    }

    fn write(self, time: Timestamp, out: &mut String) -> Option<()> {
        let time = jiff::civil::date(1970, 1, 1)
            .at(0, 0, 0, 0)
            .checked_add(SignedDuration::from_millis(time.as_millis()));
        let time = time.ok().filter(|time| time.year() >= 0)?;
        write!(out, "date={}/", time.date()).ok()?;
        if self == Self::Hour { write!(out, "hour={:02}/", time.hour()).ok() } else { Some(()) }
    }
}

type WriteValue<T> = Box<dyn Fn(&T, &mut String) -> fmt::Result>;
type TimeOf<T> = Box<dyn Fn(&T) -> Timestamp>;

pub(crate) enum Level<T> {
    Value(String, WriteValue<T>),
    Time(TimeFolders),
}

pub(crate) struct Partitions<T> {
    pub(crate) levels: Vec<Level<T>>,
    pub(crate) time_of: Option<TimeOf<T>>,
    pub(crate) success_delay: Option<Duration>,
    folder: String,
    value: String,
    /// The start of the last time's partition, and its folders.
    last_time: (Option<Timestamp>, String),
}

impl<T> Default for Partitions<T> {
    fn default() -> Self {
        let (levels, time_of, success_delay, folder, value, last_time) = Default::default();
        Self { levels, time_of, success_delay, folder, value, last_time }
    }
}

fn unfit(cause: impl Into<String>) -> OutputError {
    OutputError::Unfit { cause: cause.into() }
}

impl<T> Partitions<T> {
    fn by_time(&self) -> impl Iterator<Item = TimeFolders> {
        self.levels.iter().filter_map(|level| {
            if let Level::Time(folders) = level { Some(*folders) } else { None }
        })
    }

    pub(crate) fn check(&self) -> Result<(), OutputError> {
        for level in &self.levels {
            // Readers pass over a folder that starts with `_`.
            if let Level::Value(name, _) = level
                && (!is_name(name) || name.starts_with('_'))
            {
                return Err(OutputError::Name { text: name.clone() });
            }
        }
        match self.by_time().count() {
            0 if self.success_delay.is_some() || self.time_of.is_some() => {
                Err(unfit("`success_marker` and `time_of` need `partition_by_time`"))
            }
            2.. => Err(unfit("`partition_by_time` is called twice")),
            _ => Ok(()),
        }
    }

    /// The folder of a record with this event `time`, and the watermark at which it is to be marked.
    pub(crate) fn of(
        &mut self,
        record: &T,
        time: Option<Timestamp>,
    ) -> Result<(&str, Option<Timestamp>), OutputError> {
        self.folder.clear();
        let mut complete_at = None;
        for level in &self.levels {
            let before = self.folder.len();
            match level {
                Level::Value(name, write) => {
                    self.value.clear();
                    write(record, &mut self.value)
                        .map_err(|_| unfit(format!("the value of `{name}` cannot be shown")))?;
                    self.folder.extend([name, "="]);
                    self.folder.extend(utf8_percent_encode(&self.value, ENCODED));
                    self.folder.extend([if self.value.is_empty() { NO_VALUE } else { "" }, "/"]);
                }
                Level::Time(folders) => {
                    let time = self.time_of.as_ref().map(|time_of| time_of(record)).or(time);
                    let start = folders.start(time.ok_or_else(|| {
                        unfit("a record has no time to partition by; give the source an `EventTime`, or the sink `time_of`")
                    })?);
                    if self.last_time.0.replace(start) != Some(start) {
                        self.last_time.1.clear();
                        let written = folders.write(start, &mut self.last_time.1);
                        written.ok_or_else(|| {
                            unfit("a partition's time must lie in the years 0 to 9999")
                        })?;
                    }
                    self.folder.push_str(&self.last_time.1);
                    let length = Duration::from_millis(folders.millis().unsigned_abs());
                    complete_at = self.success_delay.map(|delay| start + length + delay);
                }
            }
            if self.folder.len() - before > MAX_LEVEL_BYTES || self.folder.len() > MAX_BYTES {
                let start: String = self.folder.chars().take(80).collect();
                return Err(unfit(format!(
                    "the partition {start}... has a folder of over {MAX_LEVEL_BYTES} bytes, or over {MAX_BYTES} in all"
                )));
            }
        }
        Ok((&self.folder, complete_at))
    }

    /// The last time up to `watermark` at which partitions became complete. It moves seldom, and each
    /// move costs a receipt.
    pub(crate) fn last_completion(&self, watermark: Timestamp) -> Timestamp {
        match self.by_time().next().zip(self.success_delay) {
            Some((folders, delay)) if watermark != Timestamp::MAX => {
                watermark.min(folders.start(watermark - delay) + delay)
            }
            _ => watermark,
        }
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_record_lies_under_its_own_value_and_hour(
            records in prop::collection::vec(("[a/=%. \\\\é]{1,12}", -9..9_i64, 0..3_600_000_i64), 1..20),
        ) {
            let value = Level::Value("name".into(), Box::new(|text: &String, out| out.write_str(text)));
            let levels = vec![value, Level::Time(TimeFolders::Hour)];
            let mut partitions = Partitions { levels, ..Partitions::default() };
            for (text, hour, millis) in records {
                let time = Timestamp::from_millis(hour * 3_600_000 + millis);
                let (name, rest) = partitions.of(&text, Some(time)).unwrap().0.split_once('/').unwrap();
                prop_assert_eq!(percent_decode_str(name).decode_utf8().unwrap(), format!("name={text}"));
                let date = if hour < 0 { "1969-12-31" } else { "1970-01-01" };
                prop_assert_eq!(rest, format!("date={date}/hour={:02}/", hour.rem_euclid(24)));
            }
        }
    }
}
