//! Fills a user's struct from a line of JSON, faster than serde_json does.
//!
//! This crate is internal to holdpoint and may change in any release.
//!
//! It reads only what is common and simple: the struct's own members, whole numbers, and text without
//! escapes. Each other value is handed to serde_json where it stands.
//!
//! Invariant: it makes the calls to a visitor that serde_json would, or else it declines the line. It
//! words no error, since serde_json then reads the line again.
//!
//! ```
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     cents: u64,
//! }
//!
//! let read = holdpoint_quick_json::read::<Order>;
//! assert_eq!(read(br#"{"customer":"ada","cents":250}"#).unwrap().cents, 250);
//! assert!(read(br#"{"cents":"many"}"#).is_none());
//! ```

pub mod word;

use std::fmt;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, Visitor};
use serde_json::de::StrRead;

/// Deeper structs are left to serde_json, which limits their depth.
const MOST_DEPTH: u8 = 4;
const POWERS: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The record in `line`, unless it is declined.
#[inline]
pub fn read<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let mut rest = Rest { text: str::from_utf8(line).ok()?, at: 0, depth: 0 };
    T::deserialize(&mut rest).ok().filter(|_| rest.peek().is_none())
}

#[derive(Debug, thiserror::Error)]
#[error("the line is left to serde_json")]
struct Declined;

impl de::Error for Declined {
    fn custom<M: fmt::Display>(_: M) -> Self {
        Self
    }
}

type Result<T> = std::result::Result<T, Declined>;

/// What is left of a line.
struct Rest<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
}

impl<'a> Rest<'a> {
    /// The next byte that is not a space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.text.as_bytes().get(self.at) == Some(&byte) || self.peek() == Some(byte);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// The eight bytes from `at`, with zeros past the end. In a shorter line, all are zeros.
    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        let bytes = self.text.as_bytes();
        let start = at.min(bytes.len().saturating_sub(8));
        word::load(bytes, start).unwrap_or(0).unbounded_shr(8 * (at - start) as u32)
    }

    /// Takes a string, if one is next and has no escapes.
    #[inline(always)]
    fn plain_text(&mut self) -> Option<&'a str> {
        self.peek().filter(|byte| *byte == b'"')?;
        let (start, mut end) = (self.at + 1, self.at + 1);
        loop {
            let word = self.word(end);
            let stops = word::equal(word, b'"') | word::equal(word, b'\\') | word::below(word, 32);
            end += word::first(stops);
            if stops != 0 {
                break;
            }
        }
        self.text.as_bytes().get(end).filter(|byte| **byte == b'"')?;
        self.at = end + 1;
        self.text.get(start..end)
    }

    /// As [`plain_text`](Self::plain_text), a byte at a time. Names are the same in each line, so the
    /// processor foresees where they end, and need not wait for that.
    #[inline(always)]
    fn plain_name(&mut self) -> Option<&'a str> {
        let start = self.eat(b'"').then_some(self.at)?;
        let rest = self.text.as_bytes().get(start..)?;
        let length = rest.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..32))?;
        self.at = start + length + 1;
        self.text.get(start..start + length).filter(|_| rest[length] == b'"')
    }

    /// Takes a whole number, if one is next, is not negative and has at most 16 digits.
    #[inline(always)]
    fn whole_number(&mut self) -> Option<u64> {
        let first = self.peek()?;
        let (mut number, mut length) = leading_digits(self.word(self.at));
        if length == 8 {
            let (lower, more) = leading_digits(self.word(self.at + 8));
            (number, length) = (number * POWERS[more] + lower, 8 + more);
        }
        let next = self.text.as_bytes().get(self.at + length);
        let goes_on = matches!(next, Some(b'0'..=b'9' | b'.' | b'e' | b'E'));
        if length == 0 || goes_on || first == b'0' && length > 1 {
            return None;
        }
        self.at += length;
        Some(number)
    }

    #[inline(never)]
    fn by_serde_json<T>(
        &mut self,
        read: impl FnOnce(&mut serde_json::Deserializer<StrRead<'a>>) -> serde_json::Result<T>,
    ) -> Result<T> {
        let mut json =
            serde_json::Deserializer::from_str(self.text.get(self.at..).ok_or(Declined)?);
        let value = read(&mut json).map_err(|_| Declined)?;
        self.at += json.into_iter::<IgnoredAny>().byte_offset();
        Ok(value)
    }
}

/// The number that the digits at the start of `word` spell, and how many they are.
#[inline(always)]
fn leading_digits(word: u64) -> (u64, usize) {
    let length = word::first(word::not_digit(word));
    let digits = (word & 0x0F0F_0F0F_0F0F_0F0F).unbounded_shl(64 - 8 * length as u32);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_FFFF_0000_FFFF;
    ((fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF, length)
}

/// Methods that try `$quick` if it is given, and else leave the value to serde_json.
macro_rules! methods {
    ($($method:ident($($name:ident: $kind:ty),*) $($quick:ident => $visit:ident)?;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $($name: $kind,)* visitor: V) -> Result<V::Value> {
            $(if let Some(value) = self.$quick() {
                return visitor.$visit(value);
            })?
            self.by_serde_json(|json| json.$method($($name,)* visitor))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Rest<'de> {
    type Error = Declined;

    methods! {
        deserialize_u8() whole_number => visit_u64;
        deserialize_u16() whole_number => visit_u64;
        deserialize_u32() whole_number => visit_u64;
        deserialize_u64() whole_number => visit_u64;
        deserialize_i8() whole_number => visit_u64;
        deserialize_i16() whole_number => visit_u64;
        deserialize_i32() whole_number => visit_u64;
        deserialize_i64() whole_number => visit_u64;
        deserialize_str() plain_text => visit_borrowed_str;
        deserialize_string() plain_text => visit_borrowed_str;
        deserialize_any(); deserialize_bool(); deserialize_char(); deserialize_identifier();
        deserialize_i128(); deserialize_u128(); deserialize_f32(); deserialize_f64();
        deserialize_bytes(); deserialize_byte_buf(); deserialize_seq(); deserialize_map();
        deserialize_unit(); deserialize_unit_struct(name: &'static str);
        deserialize_newtype_struct(name: &'static str); deserialize_tuple(length: usize);
        deserialize_tuple_struct(name: &'static str, length: usize);
        deserialize_enum(name: &'static str, variants: &'static [&'static str]);
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            Some(b'n') => self.by_serde_json(|json| json.deserialize_option(visitor)),
            _ => visitor.visit_some(self),
        }
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.plain_text().is_none() && self.whole_number().is_none() {
            return self.by_serde_json(|json| json.deserialize_ignored_any(visitor));
        }
        visitor.visit_unit()
    }

    #[inline(always)]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.depth == MOST_DEPTH || !self.eat(b'{') {
            return self.by_serde_json(|json| json.deserialize_struct(name, fields, visitor));
        }
        self.depth += 1;
        let value = visitor.visit_map(Members { rest: &mut *self, is_first: true })?;
        self.depth -= 1;
        if self.eat(b'}') { Ok(value) } else { Err(Declined) }
    }
}

struct Members<'a, 'de> {
    rest: &'a mut Rest<'de>,
    is_first: bool,
}

impl<'de> de::MapAccess<'de> for Members<'_, 'de> {
    type Error = Declined;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let has_more = match std::mem::take(&mut self.is_first) {
            true => self.rest.peek() != Some(b'}'),
            false => self.rest.eat(b','),
        };
        if !has_more {
            return Ok(None);
        }
        let name = self.rest.plain_name().ok_or(Declined)?;
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        if self.rest.eat(b':') { seed.deserialize(&mut *self.rest) } else { Err(Declined) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Record {
        id: Option<u64>,
        small: Option<i8>,
        name: Option<String>,
        price: Option<f64>,
        inner: Option<Box<Record>>,
        list: Option<Vec<u32>>,
    }

    fn object(depth: u32) -> BoxedStrategy<String> {
        let text = r#""([a-zé ]|\\n|\\u00e9|\\ud800){0,20}""#;
        let member = prop_oneof![
            r#""(id|small|price|other)" ?: ?(-?[0-9]{1,3}|[0-9]{1,21}|[1-9]\.[0-9]e?1|null)"#,
            text.prop_map(|text| format!(r#""name":{text}"#)),
            text.prop_map(|text| format!("{text}:{text}")),
            r#""(list|other)":\[(1|2,30)?\]"#,
            match depth {
                0 => Just(r#""inner":null"#.to_owned()).boxed(),
                _ => object(depth - 1).prop_map(|inner| format!(r#""inner": {inner}"#)).boxed(),
            },
        ];
        prop::collection::vec(member, 0..4).prop_map(|all| format!("{{{}}}", all.join(","))).boxed()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_line_is_read_as_serde_json_reads_it_or_not_at_all(
            line in object(5),
            slip in prop::option::of((any::<prop::sample::Index>(), r#"[{}",:\\ 0.\x00]?"#)),
        ) {
            let mut line = line.into_bytes();
            if let Some((at, other)) = slip {
                let at = at.index(line.len());
                line.splice(at..=at, other.bytes());
            }
            if let Some(record) = read::<Record>(&line) {
                prop_assert_eq!(Some(record), serde_json::from_slice(&line).ok());
            }
        }
    }

    #[test]
    fn common_lines_are_not_declined() {
        for digits in 1..=20 {
            let id = &"12345678901234567890"[..digits];
            let line = format!(r#"{{"x":[1], "name": "é{id}","small":-3,"inner":{{}},"id":{id}}}"#);
            let record = read::<Record>(line.as_bytes()).expect(&line);
            assert_eq!((record.id, record.name), (id.parse().ok(), Some(format!("é{id}"))));
        }
    }
}
