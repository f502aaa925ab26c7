//! Turns the bytes of one field into text, a number or a time.

mod number;
mod text;
mod time;

pub use holdpoint_decimal::{Decimal, ParseDecimalError, SERDE_NAME as DECIMAL_NAME, units_of};
pub use number::DecimalMark;
pub(crate) use number::{Marks, NumberEvidence, is_number, parse_integer, parse_number};
pub use text::places_of;
pub(crate) use text::{decode_text, fold_name, json_escape, trim, unescape_json};
pub(crate) use time::{TimeEvidence, TimeHint, TimeRules};
pub use time::{TimeFormat, TimeZone};

use crate::error::Setting;

/// Why a value cannot be read. The text follows the value in a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unreadable {
    pub(crate) cause: std::borrow::Cow<'static, str>,
    pub(crate) setting: Option<Setting>,
}

impl Unreadable {
    pub(crate) const fn new(cause: &'static str) -> Self {
        Self { cause: std::borrow::Cow::Borrowed(cause), setting: None }
    }

    pub(crate) const fn without(setting: Setting, cause: &'static str) -> Self {
        Self { cause: std::borrow::Cow::Borrowed(cause), setting: Some(setting) }
    }
}

/// Whether trimmed `bytes` stand for "no value".
pub(crate) fn is_absent(bytes: &[u8]) -> bool {
    matches!(bytes, b"" | b"NA" | b"null" | b"NULL")
}
