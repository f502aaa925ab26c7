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

/// The form in which `Dep Delay`, `dep-delay` and `depDelay` are all `dep_delay`.
pub(crate) fn fold_name(name: &str) -> String {
    let joins = |c: &char| c.is_whitespace() || matches!(c, '_' | '-' | '\u{feff}');
    name.nfc().filter(|c| !joins(c)).flat_map(char::to_lowercase).collect()
}

/// Where `name` is among `names`: spelt exactly so, or failing that in another case or spacing.
pub fn places_of(name: &str, names: &[String]) -> Vec<usize> {
    let places = |is_it: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&place| is_it(&names[place])).collect()
    };
    let (exact, folded) = (places(&|other| other == name), fold_name(name));
    if exact.is_empty() { places(&|other| fold_name(other) == folded) } else { exact }
}

/// The UTF-16 unit that follows a backslash, and how many bytes spell it.
pub(crate) fn json_escape(bytes: &[u8]) -> Option<(u16, usize)> {
    let unit = match *bytes.first()? {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'u' => {
            let push = |unit: u16, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16);
            return Some((bytes.get(1..5)?.iter().try_fold(0, push)?, 5));
        }
        _ => return None,
    };
    Some((unit.into(), 1))
}

/// Undoes the escapes of a valid JSON string.
pub(crate) fn unescape_json(mut bytes: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let (mut plain, mut units) = (Vec::with_capacity(bytes.len()), Vec::new());
    while let Some(at) = memchr::memchr(b'\\', bytes) {
        plain.extend_from_slice(&bytes[..at]);
        bytes = &bytes[at..];
        while let [b'\\', rest @ ..] = bytes {
            let (unit, length) = json_escape(rest).expect("the string's escapes were checked");
            units.push(unit);
            bytes = &rest[length..];
        }
        for character in char::decode_utf16(units.drain(..)) {
            let character = character.map_err(|_| Unreadable::new("has half a surrogate pair"))?;
            plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
    plain.extend_from_slice(bytes);
    Ok(plain)
}
