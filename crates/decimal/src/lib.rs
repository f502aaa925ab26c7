//! Exact decimal numbers.
//!
//! This crate is internal to holdpoint and may change in any release. `holdpoint::file` re-exports
//! its stable part.
//!
//! Invariant: a sum is never rounded and never overflows. This crate knows no file format.
//!
//! ```
//! let sum = "0.1".parse::<holdpoint_decimal::Decimal>()? + "0.2".parse::<holdpoint_decimal::Decimal>()?;
//! assert_eq!(sum.to_string(), "0.3");
//! # Ok::<(), holdpoint_decimal::ParseDecimalError>(())
//! ```

use std::cmp::Ordering;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, ToPrimitive};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The most digits on either side of the decimal point, which admits every 64-bit float.
pub const MAX_DIGITS: i64 = 400;
/// Sums outgrow their terms, and must still be read back from a checkpoint.
const MAX_SUM_DIGITS: i64 = MAX_DIGITS + 40;
const MAX_SMALL_SCALE: u32 = 18;
const SCALE_BITS: u32 = 5;
/// By this name a CSV column knows to read its value as a number, with the file's decimal mark.
pub const SERDE_NAME: &str = "HoldpointDecimal";

/// An exact decimal number. Adding never rounds or overflows, so a sum does not depend on the
/// order of its terms.
///
/// It is serialized as text, and displayed without an exponent or trailing zeros.
///
/// ```
/// # use holdpoint_decimal::Decimal;
/// let sum = "0.10".parse::<Decimal>()? + "2e-1".parse::<Decimal>()?;
/// assert_eq!(sum.to_string(), "0.3");
/// # Ok::<(), holdpoint_decimal::ParseDecimalError>(())
/// ```
#[derive(Clone)]
pub struct Decimal(Repr);

/// Each form is one word, so a number travels in two registers. With a separate scale, moving it
/// through memory took longer than parsing it.
#[derive(Clone)]
enum Repr {
    Whole(i64),
    /// Units, divided by ten to the power that the lowest [`SCALE_BITS`] hold.
    Scaled(i64),
    Big(Box<BigDecimal>),
}

/// The text is not a decimal number, or has more than 440 digits on one side of the point.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a decimal number")]
#[non_exhaustive]
pub struct ParseDecimalError;

impl Decimal {
    /// Its value, if that is a whole number that fits.
    pub fn to_i64(&self) -> Option<i64> {
        match self.parts() {
            Ok((units, 0)) => Some(units),
            Ok((units, scale)) => {
                (units % 10_i64.pow(scale) == 0).then(|| units / 10_i64.pow(scale))
            }
            Err(big) => big.is_integer().then(|| big.to_i64()).flatten(),
        }
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        match self.0 {
            Repr::Whole(units) => units as f64,
            _ => self.to_string().parse().expect("a decimal displays as a valid float"),
        }
    }

    /// The number `whole.fraction` times ten to the `exponent`, from ASCII digits. `None` if it
    /// has more than `limit` digits on one side of the point.
    #[doc(hidden)]
    pub fn from_digits(
        negative: bool,
        whole: &[u8],
        fraction: &[u8],
        exponent: i32,
        limit: i64,
    ) -> Option<Self> {
        let scale = fraction.len() as i64 - i64::from(exponent);
        let written = (whole.len() + fraction.len()) as i64;
        if scale > limit || whole.len() as i64 + i64::from(exponent) > limit || written > 2 * limit
        {
            return None;
        }
        let digits = whole.iter().chain(fraction).map(|digit| digit - b'0');
        let small = || {
            let mut units = digits
                .clone()
                .try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
            if scale < 0 {
                units = units.checked_mul(10_i64.checked_pow(u32::try_from(-scale).ok()?)?)?;
            }
            Self::from_parts(if negative { -units } else { units }, scale.max(0).try_into().ok()?)
        };
        if let Some(small) = small() {
            return Some(small);
        }
        let sign = if negative { Sign::Minus } else { Sign::Plus };
        let units = BigInt::from_radix_be(sign, &digits.collect::<Vec<_>>(), 10)?;
        Some(Self(Repr::Big(Box::new(BigDecimal::new(units, scale)))))
    }

    /// Reads `-12.5e3` and the like: a point is the only mark.
    #[doc(hidden)]
    pub fn from_plain(bytes: &[u8], limit: i64) -> Option<Self> {
        let (negative, bytes) = match bytes {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, bytes),
        };
        let (mantissa, exponent) = split_exponent(bytes)?;
        let (whole, fraction) = match mantissa.iter().position(|&byte| byte == b'.') {
            Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
            None => (mantissa, &[][..]),
        };
        let mut digits = whole.iter().chain(fraction).peekable();
        (digits.peek().is_some() && digits.all(u8::is_ascii_digit)).then_some(())?;
        Self::from_digits(negative, whole, fraction, exponent, limit)
    }

    /// The greatest whole number not above this times ten to the `power`, if it fits.
    #[doc(hidden)]
    pub fn floor_scaled(&self, power: i32) -> Option<i64> {
        let (units, scale) = self.to_big().into_bigint_and_exponent();
        let scaled = BigDecimal::new(units, scale - i64::from(power));
        scaled.with_scale_round(0, bigdecimal::RoundingMode::Floor).to_i64()
    }

    /// `units` divided by ten to the `scale`, if that fits a word.
    fn from_parts(units: i64, scale: u32) -> Option<Self> {
        match scale {
            0 => Some(Repr::Whole(units)),
            1..=MAX_SMALL_SCALE => {
                Some(Repr::Scaled(units.checked_mul(1 << SCALE_BITS)? | i64::from(scale)))
            }
            _ => None,
        }
        .map(Self)
    }

    /// Its units and scale, or else its large form.
    #[inline]
    fn parts(&self) -> Result<(i64, u32), &BigDecimal> {
        match &self.0 {
            Repr::Whole(units) => Ok((*units, 0)),
            Repr::Scaled(both) => Ok((both >> SCALE_BITS, *both as u32 % (1 << SCALE_BITS))),
            Repr::Big(big) => Err(big),
        }
    }

    fn to_big(&self) -> BigDecimal {
        match self.parts() {
            Ok((units, scale)) => BigDecimal::new(units.into(), scale.into()),
            Err(big) => big.clone(),
        }
    }

    #[inline(never)]
    fn add_rescaled(&mut self, other: &Self) {
        if let (Ok(a), Ok(b)) = (self.parts(), other.parts()) {
            let scale = a.1.max(b.1);
            let widen = |(units, from)| i128::from(units) * i128::from(10_i64.pow(scale - from));
            let units = i64::try_from(widen(a) + widen(b)).ok();
            if let Some(sum) = units.and_then(|units| Self::from_parts(units, scale)) {
                *self = sum;
                return;
            }
        }
        match &mut self.0 {
            Repr::Big(big) => **big += other.to_big(),
            _ => self.0 = Repr::Big(Box::new(self.to_big() + other.to_big())),
        }
    }
}

/// Splits `1.5e3` into `1.5` and 3.
pub fn split_exponent(bytes: &[u8]) -> Option<(&[u8], i32)> {
    match bytes.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        None => Some((bytes, 0)),
        Some(at) => Some((&bytes[..at], str::from_utf8(&bytes[at + 1..]).ok()?.parse().ok()?)),
    }
}

impl Default for Decimal {
    fn default() -> Self {
        Self::from(0)
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(units: i64) -> Self {
        Self(Repr::Whole(units))
    }
}

impl AddAssign<&Decimal> for Decimal {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        if let (Repr::Whole(units), Repr::Whole(more)) = (&mut self.0, &other.0)
            && let Some(sum) = units.checked_add(*more)
        {
            *units = sum;
        } else {
            self.add_rescaled(other);
        }
    }
}

impl Add<&Decimal> for Decimal {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Decimal {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self += &other;
    }
}

impl Add for Decimal {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self + &other
    }
}

impl Sum for Decimal {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl<'a> Sum<&'a Decimal> for Decimal {
    fn sum<I: Iterator<Item = &'a Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.parts(), other.parts()) {
            (Ok((a, scale)), Ok((b, same))) if scale == same => a.cmp(&b),
            _ => self.to_big().cmp(&other.to_big()),
        }
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl FromStr for Decimal {
    type Err = ParseDecimalError;

    fn from_str(text: &str) -> Result<Self, ParseDecimalError> {
        Self::from_plain(text.as_bytes(), MAX_SUM_DIGITS).ok_or(ParseDecimalError)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut units, mut scale) = match self.parts() {
            Ok(parts) => parts,
            Err(big) => return big.normalized().write_plain_string(f),
        };
        while scale > 0 && units % 10 == 0 {
            (units, scale) = (units / 10, scale - 1);
        }
        if scale == 0 {
            return f.write_str(itoa::Buffer::new().format(units));
        }
        let (sign, one) = (if units < 0 { "-" } else { "" }, 10_u64.pow(scale));
        let (whole, fraction) = (units.unsigned_abs() / one, units.unsigned_abs() % one);
        write!(f, "{sign}{whole}.{fraction:0width$}", width = scale as usize)
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Repr::Whole(units) => {
                serializer.serialize_newtype_struct(SERDE_NAME, itoa::Buffer::new().format(units))
            }
            _ => serializer.serialize_newtype_struct(SERDE_NAME, &self.to_string()),
        }
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Decimal;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a decimal number as text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Decimal, E> {
                text.parse().map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(
                self,
                text: D,
            ) -> Result<Decimal, D::Error> {
                text.deserialize_str(self)
            }
        }

        deserializer.deserialize_newtype_struct(SERDE_NAME, Visitor)
    }
}
/// `number` times ten to the `places`, if that is a whole number of at most 38 digits.
pub fn units_of(number: &Decimal, places: u8) -> Option<i128> {
    let units = match number.parts() {
        Ok((units, scale)) if scale <= places.into() => {
            10_i128.checked_pow(u32::from(places) - scale)?.checked_mul(units.into())?
        }
        _ => {
            let (units, scale) = number.to_big().into_bigint_and_exponent();
            let scaled = BigDecimal::new(units, scale - i64::from(places));
            scaled.is_integer().then(|| scaled.to_i128())??
        }
    };
    (units.unsigned_abs() < 10_u128.pow(38)).then_some(units)
}
