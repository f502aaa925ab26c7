//! The JSON of each kind of output row. Sums are written digit for digit, never through a float.

use std::io::Write;

use holdpoint::{BoxError, Timestamp};
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::key::Key;
use super::totals::{Amount, Totals};

/// `{"key":"UA","window_start":"2013-01-01T00:00:00Z","count":3,"sum":12.5}`
pub(super) fn totals(
    out: &mut Vec<u8>,
    key: &Key,
    window_start: Option<Timestamp>,
    totals: &Totals,
    has_sum: bool,
) -> Result<(), BoxError> {
    open(out, key)?;
    if let Some(start) = window_start {
        time(out, "window_start", start)?;
    }
    out.extend_from_slice(b",\"count\":");
    out.extend_from_slice(itoa::Buffer::new().format(totals.count).as_bytes());
    close(out, has_sum.then_some((b",\"sum\":", totals.sum.as_ref())))
}

/// `{"key":"UA","time":"2013-01-01T10:00:00Z","value":2}`
pub(super) fn late(
    out: &mut Vec<u8>,
    key: &Key,
    at: Timestamp,
    amount: Option<&Amount>,
    has_sum: bool,
) -> Result<(), BoxError> {
    open(out, key)?;
    time(out, "time", at)?;
    close(out, has_sum.then_some((b",\"value\":", amount)))
}

fn open(out: &mut Vec<u8>, key: &Key) -> Result<(), BoxError> {
    out.extend_from_slice(b"{\"key\":");
    Ok(serde_json::to_writer(out, key)?)
}

fn time(out: &mut Vec<u8>, name: &str, time: Timestamp) -> Result<(), BoxError> {
    // Unlike jiff's timestamps, its civil times reach the last day of 9999.
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let time = EPOCH.checked_add(SignedDuration::from_millis(time.as_millis())).ok();
    let time = time.filter(|time| time.year() >= 0).ok_or("a window starts before the year 0")?;
    Ok(write!(out, ",\"{name}\":\"{time}Z\"")?)
}

fn close(out: &mut Vec<u8>, last: Option<(&[u8], Option<&Amount>)>) -> Result<(), BoxError> {
    if let Some((name, amount)) = last {
        out.extend_from_slice(name);
        match amount {
            Some(Amount(number)) => write!(out, "{number}")?,
            None => out.extend_from_slice(b"null"),
        }
    }
    out.push(b'}');
    Ok(())
}
