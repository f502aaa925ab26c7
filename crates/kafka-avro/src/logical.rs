//! Decimals, dates and times, which Avro keeps as bytes and counts.

use apache_avro::schema::DecimalSchema;
use apache_avro::types::Value;
use apache_avro::{BigDecimal, Schema};
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

use crate::BoxError;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const NANOS_A_MILLI: i128 = 1_000_000;
const NANOS_A_DAY: i128 = 86_400_000 * NANOS_A_MILLI;

/// A type that counts from the start of 1970.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    nanos_each: i128,
    is_utc: bool,
}

impl Clock {
    pub(crate) fn of(schema: &Schema) -> Option<Self> {
        let (nanos_each, is_utc) = match schema {
            Schema::Date => (NANOS_A_DAY, false),
            Schema::TimestampMillis => (NANOS_A_MILLI, true),
            Schema::TimestampMicros => (1000, true),
            Schema::TimestampNanos => (1, true),
            Schema::LocalTimestampMillis => (NANOS_A_MILLI, false),
            Schema::LocalTimestampMicros => (1000, false),
            Schema::LocalTimestampNanos => (1, false),
            _ => return None,
        };
        Some(Self { nanos_each, is_utc })
    }

    /// The count for a time in RFC 3339, rounded down.
    pub(crate) fn parse(self, text: &str) -> Result<Value, BoxError> {
        let since = match self.is_utc {
            true => text.parse::<jiff::Timestamp>()?.as_duration(),
            false if self.nanos_each == NANOS_A_DAY => {
                text.parse::<Date>()?.duration_since(EPOCH.date())
            }
            false => text.parse::<DateTime>()?.duration_since(EPOCH),
        };
        self.count(since.as_nanos())
    }

    /// The count for milliseconds since 1970.
    pub(crate) fn count_millis(self, millis: i64) -> Result<Value, BoxError> {
        let nanos = i128::from(millis) * NANOS_A_MILLI;
        // A number of microseconds, which would else be scaled again, fails here.
        if self.nanos_each < NANOS_A_MILLI && civil(nanos).is_err() {
            return Err(format!("{millis} is no time, since an integer counts milliseconds").into());
        }
        self.count(nanos)
    }

    fn count(self, nanos: i128) -> Result<Value, BoxError> {
        let count = i64::try_from(nanos.div_euclid(self.nanos_each));
        let count = count.map_err(|_| "the time lies beyond what its unit can count")?;
        Ok(i32::try_from(count).map_or(Value::Long(count), Value::Int))
    }
}

/// A date or a timestamp, as nanoseconds since 1970.
fn nanos(value: &Value, schema: &Schema) -> Option<(i128, Clock)> {
    let count = match *value {
        Value::Date(days) => days.into(),
        Value::TimestampMillis(count)
        | Value::TimestampMicros(count)
        | Value::TimestampNanos(count)
        | Value::LocalTimestampMillis(count)
        | Value::LocalTimestampMicros(count)
        | Value::LocalTimestampNanos(count) => count,
        _ => return None,
    };
    Clock::of(schema).map(|clock| (i128::from(count) * clock.nanos_each, clock))
}

/// A date or a timestamp, as milliseconds since 1970, rounded down.
pub(crate) fn millis(value: &Value, schema: &Schema) -> Option<i64> {
    nanos(value, schema).and_then(|(nanos, _)| nanos.div_euclid(NANOS_A_MILLI).try_into().ok())
}

/// A date or a timestamp, as in RFC 3339.
pub(crate) fn time_text(value: &Value, schema: &Schema) -> Option<Result<String, BoxError>> {
    let (nanos, clock) = nanos(value, schema)?;
    Some(civil(nanos).map(|time| match clock {
        Clock { nanos_each: NANOS_A_DAY, .. } => time.date().to_string(),
        Clock { is_utc: true, .. } => format!("{time}Z"),
        Clock { is_utc: false, .. } => time.to_string(),
    }))
}

/// Unlike jiff's timestamps, its civil times reach the last day of 9999, which tables use for "never".
fn civil(nanos: i128) -> Result<DateTime, BoxError> {
    let seconds = i64::try_from(nanos / 1_000_000_000)?;
    let since = SignedDuration::new(seconds, (nanos % 1_000_000_000) as i32);
    Ok(EPOCH.checked_add(since).map_err(|_| "a time lies beyond the year 9999")?)
}

/// A decimal with all its digits.
pub(crate) fn decimal_text(value: &Value, schema: &Schema) -> Option<String> {
    match (value, schema) {
        (Value::Decimal(units), Schema::Decimal(decimal)) => {
            Some(BigDecimal::new(units.clone().into(), decimal.scale as i64).to_plain_string())
        }
        (Value::BigDecimal(number), _) => Some(number.to_string()),
        _ => None,
    }
}

pub(crate) fn parse_decimal(text: &str) -> Result<BigDecimal, BoxError> {
    Ok(text.parse().map_err(|_| format!("{text:?} is not a decimal number"))?)
}

/// The bytes for a number, which is never rounded.
pub(crate) fn decimal_bytes(text: &str, schema: &DecimalSchema) -> Result<Value, BoxError> {
    let (number, scale) = (parse_decimal(text)?.normalized(), schema.scale as i64);
    let (places, precision) = (number.fractional_digit_count(), schema.precision.get());
    // Judged before it is scaled, since an exponent can stand for any number of digits.
    let digits = i128::from(number.digits()) + i128::from(scale) - i128::from(places);
    if places > scale || digits > precision as i128 && number != 0 {
        return Err(format!("{text} does not fit {precision} digits with {scale} places").into());
    }
    Ok(Value::Bytes(number.with_scale(scale).into_bigint_and_exponent().0.to_signed_bytes_be()))
}
