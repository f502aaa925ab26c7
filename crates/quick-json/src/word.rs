//! Looks at eight bytes at once. Fields are too short for a call to `memchr` to pay.
//!
//! Each test gives a mask with the top bit set in every byte that passes, and in no other.

const ONES: u64 = 0x0101_0101_0101_0101;
const TOPS: u64 = ONES * 0x80;

/// The eight bytes from `at`, the first in the lowest place.
#[inline(always)]
pub fn load(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// The bytes under `limit`, which is at most 128.
#[inline(always)]
pub fn below(word: u64, limit: u8) -> u64 {
    !(((word & !TOPS) + ONES * u64::from(0x80 - limit)) | word) & TOPS
}

/// The bytes that are `byte`.
#[inline(always)]
pub fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// The bytes that are no ASCII digit.
#[inline(always)]
pub fn not_digit(word: u64) -> u64 {
    !below(word ^ (ONES * u64::from(b'0')), 10) & TOPS
}

/// The place of the first byte in `mask`, or 8 if it is empty.
#[inline(always)]
pub fn first(mask: u64) -> usize {
    (mask.trailing_zeros() / 8) as usize
}
