/// Reads packed rows, whose columns the caller knows. Every method gives `None` if they end too early.
///
/// Values follow each other in the order of the columns, with numbers in little-endian order.
///
/// | Column | Bytes |
/// |---|---|
/// | optional | 0; or 1, then the value |
/// | boolean | one |
/// | integer, time in milliseconds | eight; sixteen for 128 bits |
/// | float | four or eight |
/// | text, bytes | a length of four bytes, then so many |
/// | decimal | its units, in sixteen |
/// | instant, date | microseconds or days since 1970, in eight |
/// | list, map | 1 before each item or entry, then 0 |
/// | struct | its fields |
///
/// A packer without decimal places leaves decimals, instants and dates as text.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a>(pub &'a [u8]);

impl<'a> Packed<'a> {
    /// A boolean, or whether a value or an item follows.
    pub fn flag(&mut self) -> Option<bool> {
        self.fixed().map(|[byte]| byte != 0)
    }

    /// The bytes of a number.
    pub fn fixed<const BYTES: usize>(&mut self) -> Option<[u8; BYTES]> {
        self.0.split_off(..BYTES)?.try_into().ok()
    }

    /// Text or bytes.
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.fixed()?);
        self.0.split_off(..length as usize)
    }
}
