//! Numbers and text, which values and dictionaries are both made of.

use crate::error::CodecError;
use crate::tag;

type Read<T> = Result<T, CodecError>;

#[inline]
pub(crate) fn put_magnitude(out: &mut Vec<u8>, first_tag: u8, number: u64) {
    let length = (71 - (number | 1).leading_zeros() as usize) / 8;
    // One store of a fixed size, then the unused high bytes are taken back.
    let mut bytes = [first_tag + length as u8 - 1; 9];
    bytes[1..].copy_from_slice(&number.to_le_bytes());
    let end = out.len() + 1 + length;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

#[inline]
pub(crate) fn put_unsigned(out: &mut Vec<u8>, number: u64) {
    if number <= u64::from(tag::SMALL_MAX) {
        out.push(number as u8);
    } else {
        put_magnitude(out, tag::UNSIGNED, number);
    }
}

#[inline]
pub(crate) fn put_text(out: &mut Vec<u8>, text: &str) {
    if text.len() < tag::SHORT_TEXTS {
        out.push(tag::SHORT_TEXT + text.len() as u8);
    } else {
        out.push(tag::TEXT);
        put_unsigned(out, text.len() as u64);
    }
    out.extend_from_slice(text.as_bytes());
}

/// Bytes that have yet to be read.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Whether all have been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes that are left.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// Takes the next byte if it is `tag`.
    #[inline]
    pub fn eat(&mut self, tag: u8) -> bool {
        let found = self.0.first() == Some(&tag);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(CodecError::cut)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    pub(crate) fn bytes(&mut self, length: u64) -> Read<&'a [u8]> {
        let split = usize::try_from(length).ok().and_then(|at| self.0.split_at_checked(at));
        let (bytes, rest) = split.ok_or_else(CodecError::cut)?;
        self.0 = rest;
        Ok(bytes)
    }

    /// A number of 1 to 8 bytes.
    #[inline]
    pub(crate) fn magnitude(&mut self, length: u8) -> Read<u64> {
        let word = self.0.first_chunk().copied();
        let bytes = self.bytes(length.into())?;
        Ok(match word {
            Some(word) => u64::from_le_bytes(word) & (u64::MAX >> (64 - 8 * u32::from(length))),
            None => bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)),
        })
    }

    #[inline]
    pub(crate) fn next_is_unsigned(&self) -> bool {
        self.0.first().is_some_and(|&first| first < tag::NEGATIVE)
    }

    #[inline]
    pub(crate) fn unsigned(&mut self) -> Read<u64> {
        match self.array()? {
            [small @ ..=tag::SMALL_MAX] => Ok(small.into()),
            [first @ tag::UNSIGNED..tag::NEGATIVE] => self.magnitude(first - tag::UNSIGNED + 1),
            _ => Err(CodecError::new("expected a length or a number")),
        }
    }

    #[inline]
    pub(crate) fn text(&mut self) -> Read<&'a str> {
        let length = match self.array()? {
            [first @ tag::SHORT_TEXT..tag::SHORT_STRUCT] => (first - tag::SHORT_TEXT).into(),
            [tag::TEXT] => self.unsigned()?,
            _ => return Err(CodecError::new("expected text")),
        };
        str::from_utf8(self.bytes(length)?).map_err(CodecError::new)
    }
}
