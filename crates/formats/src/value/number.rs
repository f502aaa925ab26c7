//! Numbers as people write them. `1,234` and `1.234` each have two readings, so a value that
//! depends on a guess is refused.

use super::{Decimal, Unreadable};
use crate::Setting;
use holdpoint_decimal::{MAX_DIGITS, split_exponent};

/// The character between a number's whole part and its fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// What is known of the decimal mark in one field of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Marks {
    /// The user or the field's first values have settled it.
    Known(DecimalMark),
    /// A point, as programs write it. That does not prove that a comma groups thousands.
    LikelyPoint,
    /// Only values that have a single reading are accepted.
    Unknown,
}

const NOT_A_NUMBER: Unreadable = Unreadable::new("is not a number");
const NO_VALUE: Unreadable = Unreadable::without(Setting::Null, "is not a number");
const WITH_TEXT: Unreadable = Unreadable::new(
    "is not a number, since it has a currency sign, a unit or other text beside its digits",
);
const TOO_LONG: Unreadable =
    Unreadable::new("has more than 400 digits on one side of the decimal mark");
const AMBIGUOUS: Unreadable = Unreadable::without(
    Setting::DecimalMark,
    "is ambiguous: the mark may group thousands or start a fraction",
);
const OTHER_MARK: Unreadable = Unreadable::without(
    Setting::DecimalMark,
    "does not have the decimal mark that this field is read with",
);

/// Reads up to 18 digits with an optional minus sign.
#[inline]
pub(crate) fn parse_integer(bytes: &[u8]) -> Option<i64> {
    let (negative, digits) = match bytes {
        [b'-', rest @ ..] => (true, rest),
        _ => (false, bytes),
    };
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let mut value = 0_i64;
    for digit in digits {
        let digit = digit.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        value = value * 10 + i64::from(digit);
    }
    Some(if negative { -value } else { value })
}

/// Reads trimmed `bytes` as a number.
pub(crate) fn parse_number(bytes: &[u8], marks: Marks) -> Result<Decimal, Unreadable> {
    if matches!(marks, Marks::Known(DecimalMark::Point) | Marks::LikelyPoint)
        && let Some(number) = Decimal::from_plain(bytes, MAX_DIGITS)
    {
        return Ok(number);
    }
    let written = Written::new(bytes).ok_or_else(|| not_a_number(bytes))?;
    let (point, comma) = (written.read(DecimalMark::Point), written.read(DecimalMark::Comma));
    let parts = match (point, comma, marks) {
        (None, None, _) => return Err(not_a_number(bytes)),
        (Some(parts), _, Marks::Known(DecimalMark::Point))
        | (_, Some(parts), Marks::Known(DecimalMark::Comma))
        | (Some(parts), None, Marks::LikelyPoint | Marks::Unknown)
        | (None, Some(parts), Marks::Unknown) => parts,
        (Some(point), Some(comma), _) if point == comma => point,
        (Some(point), Some(_), Marks::LikelyPoint) if !written.body.contains(&b',') => point,
        (Some(_), Some(_), _) => return Err(AMBIGUOUS),
        _ => return Err(OTHER_MARK),
    };
    let mut whole = parts.0.to_vec();
    whole.retain(u8::is_ascii_digit);
    Decimal::from_digits(written.negative, &whole, parts.1, written.exponent, MAX_DIGITS)
        .ok_or(TOO_LONG)
}

#[cold]
fn not_a_number(bytes: &[u8]) -> Unreadable {
    let is_text = |byte: &u8| !byte.is_ascii_digit();
    let before = bytes.iter().take_while(|byte| is_text(byte)).count();
    let after = bytes.iter().rev().take_while(|byte| is_text(byte)).count();
    match bytes.get(before..bytes.len() - after).filter(|digits| !digits.is_empty()) {
        None => NO_VALUE,
        // A spreadsheet's error, such as `#DIV/0!`.
        _ if bytes[0] == b'#' => NO_VALUE,
        Some(digits) if is_number(digits) => WITH_TEXT,
        Some(_) => NOT_A_NUMBER,
    }
}

/// Whether `bytes` are a number with either decimal mark.
pub(crate) fn is_number(bytes: &[u8]) -> bool {
    Written::new(bytes).is_some_and(|written| {
        written.read(DecimalMark::Point).or(written.read(DecimalMark::Comma)).is_some()
    })
}

/// A number with its sign and exponent taken off.
struct Written<'a> {
    negative: bool,
    body: &'a [u8],
    exponent: i32,
}

impl<'a> Written<'a> {
    fn new(bytes: &'a [u8]) -> Option<Self> {
        let (negative, rest) = match bytes {
            [b'-', rest @ ..] | [0xE2, 0x88, 0x92, rest @ ..] => (true, rest),
            [b'(', rest @ .., b')'] | [rest @ .., b'-'] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, bytes),
        };
        let (body, exponent) = split_exponent(rest)?;
        Some(Self { negative, body, exponent })
    }

    /// The whole part and the fraction, if the number is well formed with this decimal mark.
    fn read(&self, mark: DecimalMark) -> Option<(&'a [u8], &'a [u8])> {
        let (decimal, thousands) = match mark {
            DecimalMark::Point => (b'.', b','),
            DecimalMark::Comma => (b',', b'.'),
        };
        let (whole, fraction) = match self.body.iter().position(|&byte| byte == decimal) {
            Some(at) => (&self.body[..at], &self.body[at + 1..]),
            None => (self.body, &[][..]),
        };
        let plain = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit);
        let well_formed = whole.len() + fraction.len() > 0
            && plain(fraction)
            && (plain(whole) || self.exponent == 0 && is_grouped(whole, thousands));
        well_formed.then_some((whole, fraction))
    }
}

/// Whether `whole` is digits in groups of three (or, as in India, of two before the last).
fn is_grouped(whole: &[u8], thousands: u8) -> bool {
    const OTHERS: [&[u8]; 7] =
        [b" ", b"'", b"\xA0", b"\xC2\xA0", b"\xE2\x80\xAF", b"\xE2\x80\x89", b"\xE2\x80\x99"];
    let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let first = digits(whole);
    let mut rest = &whole[first..];
    let own = [thousands];
    let Some(mark) = OTHERS.into_iter().chain([&own[..]]).find(|mark| rest.starts_with(mark))
    else {
        return false;
    };
    let mut inner = None;
    while let Some(group) = rest.strip_prefix(mark) {
        let length = digits(group);
        rest = &group[length..];
        if rest.is_empty() {
            return length == 3 && (1..=inner.unwrap_or(3)).contains(&first) && whole[0] != b'0';
        }
        if !(length == 3 || length == 2 && mark == b",") || *inner.get_or_insert(length) != length {
            return false;
        }
    }
    false
}

/// Which decimal marks a field's first values prove.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NumberEvidence {
    point: bool,
    comma: bool,
}

impl NumberEvidence {
    pub(crate) fn observe(&mut self, bytes: &[u8]) {
        if bytes.iter().any(|byte| matches!(byte, b'.' | b','))
            && let Some(written) = Written::new(bytes)
        {
            let point = written.read(DecimalMark::Point).is_some();
            let comma = written.read(DecimalMark::Comma).is_some();
            self.point |= point && !comma;
            self.comma |= comma && !point;
        }
    }

    pub(crate) fn has_decimal_comma(self) -> bool {
        self.comma
    }

    pub(crate) fn has_decimal_point(self) -> bool {
        self.point
    }

    /// `commas_likely` says that the rest of the file points to a land of decimal commas.
    pub(crate) fn marks(self, commas_likely: bool) -> Marks {
        match (self.point, self.comma) {
            (true, false) => Marks::Known(DecimalMark::Point),
            (false, true) => Marks::Known(DecimalMark::Comma),
            (false, false) if !commas_likely => Marks::LikelyPoint,
            _ => Marks::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINT: Marks = Marks::Known(DecimalMark::Point);
    const COMMA: Marks = Marks::Known(DecimalMark::Comma);

    fn read(text: &str, marks: Marks) -> Result<String, Unreadable> {
        parse_number(text.as_bytes(), marks).map(|number| number.to_string())
    }

    #[test]
    fn spellings_with_one_reading_need_no_hint() {
        for (text, value) in [
            ("+12", "12"),
            ("-0.50", "-0.5"),
            (".5", "0.5"),
            ("1.4000E+03", "1400"),
            ("1,5e-3", "0.0015"),
            ("12,5", "12.5"),
            ("0,125", "0.125"),
            ("1234,567", "1234.567"),
            ("1,234.5", "1234.5"),
            ("1.234,5", "1234.5"),
            ("1,234,567", "1234567"),
            ("12,34,567.5", "1234567.5"),
            ("1\u{a0}234,5", "1234.5"),
            ("1 234", "1234"),
            ("1'234.5", "1234.5"),
            ("\u{2212}7", "-7"),
            ("(7.5)", "-7.5"),
            ("7-", "-7"),
        ] {
            assert_eq!(read(text, Marks::Unknown).as_deref(), Ok(value), "{text}");
        }
    }

    #[test]
    fn two_readings_need_a_known_mark() {
        assert_eq!(read("1,234", Marks::Unknown), Err(AMBIGUOUS));
        assert_eq!(read("1.234", Marks::Unknown), Err(AMBIGUOUS));
        assert_eq!(read("1,234", Marks::LikelyPoint), Err(AMBIGUOUS));
        assert_eq!(read("(1.234)", Marks::LikelyPoint).as_deref(), Ok("-1.234"));
        assert_eq!(read("1,234", POINT).as_deref(), Ok("1234"));
        assert_eq!(read("1,234", COMMA).as_deref(), Ok("1.234"));
        assert_eq!(read("1.234", COMMA).as_deref(), Ok("1234"));
        assert_eq!(read("12,5", Marks::LikelyPoint), Err(OTHER_MARK));
        assert_eq!(read("12.5", COMMA), Err(OTHER_MARK));
    }

    #[test]
    fn other_text_is_refused() {
        for (texts, problem) in [
            (&["-", ".", "NaN", "inf", "N/A", "#DIV/0!"][..], NO_VALUE),
            (&["e5", "1e", "--1", "12 kg", "-$5.00", "1.200,50 €", "7%"], WITH_TEXT),
            (&["1 2", "1,23,4", "1.2.3", "0x1F"], NOT_A_NUMBER),
        ] {
            for marks in [POINT, COMMA, Marks::LikelyPoint, Marks::Unknown] {
                for text in texts {
                    assert_eq!(read(text, marks), Err(problem.clone()), "{text}");
                }
            }
        }
        assert_eq!(read("1e999999999", POINT), Err(TOO_LONG));
        assert_eq!(read("1e-401", POINT), Err(TOO_LONG));
    }
}
