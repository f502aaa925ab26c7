//! Line ends, which are `\n`, `\r\n` or `\r`.

use serde::{Deserialize, Serialize};

use crate::warning::Warning;

/// Ctrl-Z, with which DOS and `copy` end a file.
pub(crate) const END_OF_FILE: u8 = 0x1A;

/// How many bytes at the start of a row are left over from joining or truncating files: byte-order
/// marks, ends of files, and NULs.
#[inline]
pub(crate) fn padding(row: &[u8]) -> usize {
    let mut rest = row;
    while let [0 | END_OF_FILE, after @ ..] | [0xEF, 0xBB, 0xBF, after @ ..] = rest {
        rest = after;
    }
    row.len() - rest.len()
}

/// A row of `file` without its [`padding`].
#[inline]
pub(crate) fn unpadded<'a>(row: &'a [u8], file: &str) -> &'a [u8] {
    let (padding, rest) = row.split_at(padding(row));
    if padding.contains(&0) {
        Warning::Nul.give(file, || "NUL bytes before a row are passed over".to_owned());
    }
    rest
}

/// The line that starts `bytes`, and its length with its line end.
pub(crate) fn line(bytes: &[u8], is_last: bool) -> Option<(&[u8], usize)> {
    match memchr::memchr2(b'\n', b'\r', bytes) {
        Some(end) => {
            Some((&bytes[..end], end + 1 + usize::from(bytes[end..].starts_with(b"\r\n"))))
        }
        None => (is_last && !bytes.is_empty()).then_some((bytes, bytes.len())),
    }
}

/// [`Parser::skip`](crate::Parser::skip) where every line end ends a row.
pub(crate) fn skip_lines(bytes: &[u8], target: usize, is_last: bool) -> usize {
    let from = (target - 1).min(bytes.len());
    match memchr::memchr2(b'\n', b'\r', &bytes[from..]) {
        Some(at) => from + at + 1,
        None if is_last => bytes.len(),
        None => memchr::memrchr2(b'\n', b'\r', &bytes[..from]).map_or(0, |at| at + 1),
    }
}

/// A row without the line ends that follow it.
pub fn without_line_end(mut row: &[u8]) -> &[u8] {
    while let [rest @ .., b'\r' | b'\n'] = row {
        row = rest;
    }
    row
}

/// How many lines end before an offset. `\r\n` ends one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineCount {
    /// How many bytes have been counted.
    pub offset: u64,
    /// How many lines ended in them.
    pub ended: u64,
    after_return: bool,
}

impl LineCount {
    /// Counts the next bytes.
    pub fn count(&mut self, bytes: &[u8]) {
        let Some((&first, &last)) = bytes.first().zip(bytes.last()) else { return };
        let feeds = memchr::memchr_iter(b'\n', bytes).count();
        let is_alone = |&at: &usize| bytes.get(at + 1) != Some(&b'\n');
        let returns = memchr::memchr_iter(b'\r', bytes).filter(is_alone).count();
        self.ended += (feeds + returns) as u64 - u64::from(self.after_return && first == b'\n');
        self.after_return = last == b'\r';
        self.offset += bytes.len() as u64;
    }
}
