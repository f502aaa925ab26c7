//! The JSON of each kind of output row. Sums are written digit for digit, never through a float.

use std::io::Write;

use holdpoint::{BoxError, Timestamp};
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::key::Key;
use super::query::Query;
use super::totals::{Group, Totals, Value};

/// Writes the lines of one query.
#[derive(Clone)]
pub(super) struct Lines {
    /// What comes before each measure, such as `,"sum":`.
    labels: Vec<String>,
    has_end: bool,
}

impl Lines {
    /// Only sessions have an end that their start does not give.
    pub(super) fn new(query: &Query, has_end: bool) -> Self {
        let label = |name: &str| format!(",{}:", serde_json::Value::from(name));
        Self { labels: query.measures.iter().map(|it| label(&it.column)).collect(), has_end }
    }

    /// `{"key":"UA","window_start":"2013-01-01T00:00:00Z","count":3,"sum":12.5}`
    pub(super) fn totals<S: Totals>(
        &self,
        out: &mut Vec<u8>,
        Group { key, window, totals }: Group<'_, S>,
    ) -> Result<(), BoxError> {
        open(out, key)?;
        if let Some((start, end)) = window {
            time(out, "window_start", start)?;
            out.push(b',');
            if self.has_end {
                time(out, "window_end", end)?;
                out.push(b',');
            }
        }
        out.extend_from_slice(b"\"count\":");
        out.extend_from_slice(itoa::Buffer::new().format(totals.count()).as_bytes());
        close(out, self.labels.iter().map(String::as_str).zip(totals.results()))
    }

    /// `{"key":"UA","time":"2013-01-01T10:00:00Z","value":2}`
    pub(super) fn late<S: Totals>(
        &self,
        out: &mut Vec<u8>,
        key: &[Key],
        (at, input): &(Timestamp, S::Input),
    ) -> Result<(), BoxError> {
        open(out, key)?;
        time(out, "time", *at)?;
        let labels =
            self.labels.iter().map(|it| if it == ",\"sum\":" { ",\"value\":" } else { it });
        close(out, labels.zip(S::inputs(input)))
    }
}

fn open(out: &mut Vec<u8>, key: &[Key]) -> Result<(), BoxError> {
    if key.is_empty() {
        out.push(b'{');
        return Ok(());
    }
    out.extend_from_slice(b"{\"key\":");
    match key {
        [one] => serde_json::to_writer(&mut *out, one)?,
        several => serde_json::to_writer(&mut *out, several)?,
    }
    out.push(b',');
    Ok(())
}

fn time(out: &mut Vec<u8>, name: &str, time: Timestamp) -> Result<(), BoxError> {
    // Unlike jiff's timestamps, its civil times reach the last day of 9999.
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let time = EPOCH.checked_add(SignedDuration::from_millis(time.as_millis())).ok();
    let time = time.filter(|time| time.year() >= 0);
    let time = time.ok_or("a window reaches beyond the years 0 to 9999")?;
    Ok(write!(out, "\"{name}\":\"{time}Z\"")?)
}

fn close<'a>(
    out: &mut Vec<u8>,
    values: impl Iterator<Item = (&'a str, Value<'a>)>,
) -> Result<(), BoxError> {
    for (label, value) in values {
        out.extend_from_slice(label.as_bytes());
        match value {
            Value::Number(number) => write!(out, "{number}")?,
            Value::Float(mean) if !mean.is_finite() => {
                return Err("the sum for a mean is beyond the range of a float".into());
            }
            Value::Float(mean) => write!(out, "{mean}")?,
            _ => serde_json::to_writer(&mut *out, &value)?,
        }
    }
    out.push(b'}');
    Ok(())
}
