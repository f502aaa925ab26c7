//! A cursor over bytes that Java's `DataOutput` wrote.

use std::fmt::Display;

/// The result of reading from an [`Input`].
pub type Parsed<T> = Result<T, Box<Fault>>;

/// Why bytes cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// Where, from the start of the input.
    pub at: usize,
    /// What is wrong.
    pub cause: String,
    /// If the input only ended too early, how long it must at least be.
    pub needs_bytes: Option<usize>,
}

/// Bytes, and how many of them have been read. Numbers are big-endian.
#[derive(Clone, Debug)]
pub struct Input<'a> {
    rest: &'a [u8],
    total: usize,
}

impl<'a> Input<'a> {
    /// A cursor at the start of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, total: bytes.len() }
    }

    /// How many bytes have been read.
    pub fn position(&self) -> usize {
        self.total - self.rest.len()
    }

    /// The bytes that have not been read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// A fault at the cursor.
    #[cold]
    pub fn fault(&self, cause: impl Display) -> Box<Fault> {
        Box::new(Fault { at: self.position(), cause: cause.to_string(), needs_bytes: None })
    }

    #[cold]
    fn ends_early(&self, count: usize) -> Box<Fault> {
        let mut fault =
            self.fault(format_args!("the data ends inside {count} bytes that begin here"));
        fault.needs_bytes = Some(self.position().saturating_add(count));
        fault
    }

    /// The next `count` bytes.
    #[inline]
    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        self.rest.split_off(..count).ok_or_else(|| self.ends_early(count))
    }

    /// Reads the whole of the next `count` bytes with `read`.
    #[inline]
    pub fn frame<T>(
        &mut self,
        count: usize,
        read: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        let mut inner = Self { rest: self.take(count)?, total: self.position() };
        // More input would not lengthen the frame.
        let found = read(&mut inner).map_err(|fault| Fault { needs_bytes: None, ..*fault })?;
        inner.end()?;
        Ok(found)
    }

    /// Checks that everything has been read.
    #[inline]
    pub fn end(&self) -> Parsed<()> {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(self.fault(format_args!("{left} bytes are left over"))),
        }
    }

    /// Passes over all that is left.
    pub fn skip_rest(&mut self) {
        self.rest = &[];
    }

    /// The next `N` bytes.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or_else(|| self.ends_early(N))?;
        self.rest = rest;
        Ok(*bytes)
    }

    /// One byte.
    #[inline]
    pub fn byte(&mut self) -> Parsed<u8> {
        self.array().map(|[byte]| byte)
    }

    /// A byte that is 0 or 1.
    #[inline]
    pub fn boolean(&mut self) -> Parsed<bool> {
        match self.byte()? {
            byte @ (0 | 1) => Ok(byte == 1),
            byte => Err(self.fault(format_args!("{byte} is neither true nor false"))),
        }
    }

    /// Two bytes, without a sign.
    #[inline]
    pub fn short(&mut self) -> Parsed<u16> {
        self.array().map(u16::from_be_bytes)
    }

    /// Java's `int`.
    #[inline]
    pub fn int(&mut self) -> Parsed<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// Java's `long`.
    #[inline]
    pub fn long(&mut self) -> Parsed<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// An `int` that is a count or a length.
    #[inline]
    pub fn count(&mut self) -> Parsed<usize> {
        let count = self.int()?;
        usize::try_from(count).map_err(|_| self.fault(format_args!("a length or count is {count}")))
    }

    /// A `long` that is a size or an offset.
    pub fn size(&mut self) -> Parsed<u64> {
        let size = self.long()?;
        u64::try_from(size).map_err(|_| self.fault(format_args!("a size or offset is {size}")))
    }

    /// An `int` that must be one of `known`.
    pub fn expect(&mut self, what: &str, known: &[i32]) -> Parsed<i32> {
        let found = self.int()?;
        if known.contains(&found) {
            return Ok(found);
        }
        Err(self.fault(format_args!("{what} is {found}, where Flink 1.18 to 2.3 write {known:?}")))
    }

    /// Bytes behind their length.
    #[inline]
    pub fn bytes(&mut self) -> Parsed<&'a [u8]> {
        let count = self.count()?;
        self.take(count)
    }

    /// Up to 35 bits, seven to a byte, lowest first.
    #[inline]
    pub(crate) fn varint(&mut self) -> Parsed<u64> {
        let mut number = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(self.fault("a length has too many digits"))
    }

    /// What `writeUTF` wrote: UTF-16 units in one to three bytes each.
    pub fn name(&mut self) -> Parsed<String> {
        let count = self.short()?;
        self.frame(count.into(), |input| {
            let mut units = Vec::with_capacity(count.into());
            while !input.rest.is_empty() {
                let (mut unit, more) = match u16::from(input.byte()?) {
                    first @ 1..0x80 => (first, 0),
                    first @ 0xc0..0xe0 => (first & 0x1f, 1),
                    first @ 0xe0..0xf0 => (first & 0x0f, 2),
                    _ => return Err(input.fault("a name is not text")),
                };
                for &byte in input.take(more)? {
                    unit = unit << 6 | u16::from(byte & 0x3f);
                }
                units.push(unit);
            }
            String::from_utf16(&units).map_err(|_| input.fault("a name is not text"))
        })
    }

    /// Flink's own form of a string: its length plus one, or 0 for null, and a varint for each UTF-16 unit.
    pub(crate) fn string(&mut self) -> Parsed<Option<String>> {
        let Some(units) = self.varint()?.checked_sub(1) else { return Ok(None) };
        let mut left = usize::try_from(units).unwrap_or(usize::MAX);
        if left > self.rest.len() {
            return Err(self.ends_early(left));
        }
        let mut text = String::new();
        loop {
            let next = &self.rest[..left.min(self.rest.len())];
            let ascii = if next.is_ascii() {
                next.len()
            } else {
                next.iter().take_while(|it| it.is_ascii()).count()
            };
            if text.is_empty() {
                text.reserve_exact(if ascii == left { left } else { left + left / 4 + 4 });
            }
            text.push_str(str::from_utf8(self.take(ascii)?).expect("ASCII is UTF-8"));
            left -= ascii;
            if left == 0 {
                return Ok(Some(text));
            }
            let mut point = self.varint()?;
            left -= 1;
            if (0xd800..0xdc00).contains(&point) && left > 0 {
                let low = self.varint()?;
                left -= 1;
                if (0xdc00..0xe000).contains(&low) {
                    point = 0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00);
                }
            } else if point > 0xffff {
                return Err(self.fault("a string holds a number that is no character"));
            }
            text.push(self.character(point as u32)?);
        }
    }

    pub(crate) fn character(&self, point: u32) -> Parsed<char> {
        let cause = "text holds half of a surrogate pair, which Java allows and Rust does not";
        char::from_u32(point).ok_or_else(|| self.fault(cause))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn written(units: &[u16]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for mut number in [units.len() + 1].into_iter().chain(units.iter().map(|&it| it.into())) {
            while number > 0x7f {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
        }
        bytes
    }

    proptest! {
        #[test]
        fn a_string_is_read_as_utf16_is(
            units in prop::collection::vec(prop_oneof![4 => 0..128_u16, 1 => 0xdbfe..0xdc02_u16, 1 => any::<u16>()], 0..12),
        ) {
            let bytes = written(&units);
            let mut input = Input::new(&bytes);
            let read = input.string().ok().flatten();
            prop_assert_eq!(&read, &String::from_utf16(&units).ok());
            if read.is_some() {
                prop_assert!(input.end().is_ok());
                for cut in 0..bytes.len() {
                    let needs = Input::new(&bytes[..cut]).string().unwrap_err().needs_bytes;
                    prop_assert!(needs.is_some_and(|needs| cut < needs && needs <= bytes.len()));
                }
            }
        }
    }
}
