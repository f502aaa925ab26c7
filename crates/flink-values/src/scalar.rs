//! The types that have no parts.

use num_bigint::{BigInt, Sign};

use crate::input::{Input, Parsed};
use crate::value::Value;

/// Turning a number into digits takes time by the square of its length.
const MAX_NUMBER_BYTES: usize = 4096;
/// A decimal that needs more zeros than this is written with an exponent.
const MAX_PLAIN_SCALE: u32 = 1000;

/// A type without parts, by its name in Java.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are Java's")]
pub enum Scalar {
    Boolean,
    Byte,
    Short,
    Integer,
    Long,
    Float,
    Double,
    Character,
    String,
    Bytes,
    BigInteger,
    BigDecimal,
    Date,
    Timestamp,
    Instant,
    LocalDate,
    LocalTime,
    LocalDateTime,
    Void,
}

impl Scalar {
    #[inline]
    pub(crate) fn read(self, input: &mut Input<'_>) -> Parsed<Value> {
        let text = |text: Option<String>| text.map_or(Value::Null, Value::Text);
        Ok(match self {
            Self::Boolean => Value::Bool(input.boolean()?),
            Self::Byte => Value::Integer(input.byte()?.cast_signed().into()),
            Self::Short => Value::Integer(input.short()?.cast_signed().into()),
            Self::Integer => Value::Integer(input.int()?.into()),
            Self::Long => Value::Integer(input.long()?),
            Self::Float => Value::Float(f32::from_be_bytes(input.array()?)),
            Self::Double => Value::Double(f64::from_be_bytes(input.array()?)),
            Self::Character => {
                let unit = input.short()?;
                Value::Text(input.character(unit.into())?.into())
            }
            Self::String => text(input.string()?),
            Self::Bytes => Value::Bytes(input.bytes()?.to_vec()),
            Self::BigInteger | Self::BigDecimal => {
                // Lengths count from 4, below which they stand for null and three constants.
                let units = match input.count()? {
                    0 => return Ok(Value::Null),
                    1 => &[0],
                    2 => &[1],
                    3 => &[10],
                    length => input.take(length - 4)?,
                };
                let scale = if self == Self::BigDecimal { input.int()? } else { 0 };
                decimal(input, units, scale)?
            }
            Self::Date => match input.long()? {
                i64::MIN => Value::Null,
                millis => Value::Integer(millis),
            },
            Self::Timestamp | Self::Instant => match (input.long()?, input.int()?) {
                (i64::MIN, _) => Value::Null,
                (seconds, nanos) if self == Self::Instant => {
                    Value::Text(instant(input, seconds, nanos)?)
                }
                (millis, nanos) => Value::Text(instant(input, millis.div_euclid(1000), nanos)?),
            },
            Self::LocalDate => text(local_date(input)?),
            Self::LocalTime => text(local_time(input)?),
            Self::LocalDateTime => text(
                local_date(input)?
                    .zip(local_time(input)?)
                    .map(|(date, time)| format!("{date}T{time}")),
            ),
            Self::Void => input.byte().map(|_| Value::Null)?,
        })
    }
}

/// `units`, in two's complement, divided by ten to the `scale`.
pub(crate) fn decimal(input: &Input<'_>, units: &[u8], scale: i32) -> Parsed<Value> {
    if !(1..=MAX_NUMBER_BYTES).contains(&units.len()) {
        return Err(input
            .fault(format_args!("a number has {} bytes, and may have 1 to 4,096", units.len())));
    }
    let units = BigInt::from_signed_bytes_be(units);
    let (digits, places) = (units.magnitude().to_string(), scale.unsigned_abs() as usize);
    let sign = if units.sign() == Sign::Minus { "-" } else { "" };
    Ok(Value::Decimal(if scale.unsigned_abs() > MAX_PLAIN_SCALE {
        format!("{sign}{digits}e{}", -i64::from(scale))
    } else if scale > 0 {
        let digits = format!("{digits:0>width$}", width = places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        format!("{sign}{whole}.{fraction}")
    } else if digits == "0" {
        digits
    } else {
        format!("{sign}{digits}{}", "0".repeat(places))
    }))
}

fn local_date(input: &mut Input<'_>) -> Parsed<Option<String>> {
    match (input.int()?, input.array::<2>()?) {
        (i32::MIN, _) => Ok(None),
        (year, [month @ 1..=12, day @ 1..=31]) => {
            Ok(Some(date(year.into(), month.into(), day.into())))
        }
        _ => Err(input.fault("a date's month or day is out of range")),
    }
}

fn local_time(input: &mut Input<'_>) -> Parsed<Option<String>> {
    match (input.array::<3>()?, input.int()?) {
        ([0x80, ..], _) => Ok(None),
        (parts, nanos) => time(input, parts.map(i64::from), nanos).map(Some),
    }
}

/// Java's instants span a billion years, and jobs use both ends as marks. Calendar crates stop far short of that.
fn instant(input: &Input<'_>, seconds: i64, nanos: i32) -> Parsed<String> {
    const DAYS_IN_400_YEARS: i64 = 146_097;
    // Counted from 1 March 2000, each period ends with its leap day, if it has one.
    let days = seconds.div_euclid(86_400) - 11_017;
    let (mut year, mut day) =
        (2000 + 400 * days.div_euclid(DAYS_IN_400_YEARS), days.rem_euclid(DAYS_IN_400_YEARS));
    for (years, length, most) in [(100, 36_524, 3), (4, 1461, 24), (1, 365, 3)] {
        let periods = (day / length).min(most);
        (year, day) = (year + periods * years, day - periods * length);
    }
    let month = (5 * day + 2) / 153;
    let date = date(year + month / 10, (month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1);
    let second = seconds.rem_euclid(86_400);
    Ok(format!("{date}T{}Z", time(input, [second / 3600, second / 60 % 60, second % 60], nanos)?))
}

fn date(year: i64, month: i64, day: i64) -> String {
    let sign = match year {
        ..0 => "-",
        0..10_000 => "",
        _ => "+",
    };
    format!("{sign}{:04}-{month:02}-{day:02}", year.abs())
}

fn time(input: &Input<'_>, [hour, minute, second]: [i64; 3], nanos: i32) -> Parsed<String> {
    if hour > 23 || minute > 59 || second > 59 || !(0..1_000_000_000).contains(&nanos) {
        return Err(input.fault("a time of day is out of range"));
    }
    let fraction = format!(".{nanos:09}");
    let fraction = fraction.trim_end_matches("000").trim_end_matches('.');
    Ok(format!("{hour:02}:{minute:02}:{second:02}{fraction}"))
}

#[cfg(test)]
mod tests {
    use holdpoint_decimal::Decimal;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_instant_is_the_one_that_jiff_knows(
            // The second range is around the leap day of 2000, where the periods begin.
            seconds in prop_oneof![-60_000_000_000..250_000_000_000_i64, 951_600_000..952_000_000_i64],
            millis in 0..1000_i32,
        ) {
            let text = instant(&Input::new(&[]), seconds, millis * 1_000_000).unwrap();
            let parsed = text.parse::<jiff::Timestamp>().unwrap();
            prop_assert_eq!(parsed.as_millisecond(), seconds * 1000 + i64::from(millis));
        }

        #[test]
        fn a_decimal_is_its_units_times_a_power_of_ten(units in any::<i64>(), shift in 0..64_u32, scale in -30..30_i32) {
            let units = units >> shift;
            let value = decimal(&Input::new(&[]), &units.to_be_bytes(), scale).unwrap();
            prop_assert_eq!(value.to::<Decimal>().unwrap(), format!("{units}e{}", -scale).parse().unwrap());
        }
    }

    #[test]
    fn a_huge_scale_does_not_become_zeros() {
        let value = decimal(&Input::new(&[]), &[7], i32::MIN).unwrap();
        assert_eq!(value, Value::Decimal("7e2147483648".into()));
    }
}
