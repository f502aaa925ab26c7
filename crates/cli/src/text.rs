//! Keeps users' text from acting on a terminal.

use std::fmt::Write;

use serde::Serialize;

/// Whether `c` can start an escape, break a line or reorder what follows it.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with its control characters spelled out.
pub(crate) fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// One line of JSON. It escapes more than JSON asks for, which leaves the value the same.
pub(crate) fn json(value: &impl Serialize) -> serde_json::Result<String> {
    let line = serde_json::to_string(value)?;
    if line.bytes().all(|byte| byte < 0x7f) {
        return Ok(line);
    }
    let mut escaped = String::with_capacity(line.len());
    for c in line.chars() {
        if is_active(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped)
}
