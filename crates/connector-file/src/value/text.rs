use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Unreadable;
use crate::Setting;

/// Takes spaces and tabs off both ends.
#[inline]
pub(crate) fn trim(mut bytes: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [rest @ .., b' ' | b'\t'] = bytes {
        bytes = rest;
    }
    bytes
}

/// Reads `bytes` as UTF-8 or, failing that, as Windows-1252, with accents composed (NFC).
///
/// Each value decides for itself, so the result does not depend on where reading began.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    match str::from_utf8(bytes) {
        Ok(text) if text.is_ascii() || is_nfc(text) => Ok(Cow::Borrowed(text)),
        Ok(text) => Ok(Cow::Owned(text.nfc().collect())),
        Err(_) if is_western(bytes) => {
            Ok(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0)
        }
        Err(_) => Err(Unreadable::without(
            Setting::Encoding,
            "is neither UTF-8 nor likely to be Windows-1252",
        )),
    }
}

/// Western text has its accents in ones and twos. Longer runs are another script's code page, and
/// a valid UTF-8 sequence among invalid ones is damage.
fn is_western(bytes: &[u8]) -> bool {
    !bytes.iter().any(|byte| matches!(byte, 0x81 | 0x8D | 0x8F | 0x90 | 0x9D))
        && bytes.split(u8::is_ascii).all(|run| run.len() < 4)
        && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii())
}

/// Turns each pair of quotes into one.
pub(crate) fn unquote_csv(bytes: &[u8]) -> Vec<u8> {
    let mut second = false;
    let keep = |byte: &u8| {
        second = *byte == b'"' && !second;
        *byte != b'"' || second
    };
    bytes.iter().copied().filter(keep).collect()
}

/// The form in which `Dep Delay`, `dep-delay` and `depDelay` are all `dep_delay`.
pub(crate) fn fold_name(name: &str) -> String {
    let joins = |c: &char| c.is_whitespace() || matches!(c, '_' | '-' | '\u{feff}');
    name.nfc().filter(|c| !joins(c)).flat_map(char::to_lowercase).collect()
}
