//! A page: some records in the order of their ranks, which are read and checked as one.

use holdpoint_codec::CodecError;
use holdpoint_storage::{Block, Bytes};

use crate::rank::{Rank, Ranks};

/// The first byte of a page's payload.
pub(crate) const PLAIN: u8 = 0;
const LZ4: u8 = 1;

/// One key's record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Its place in its tree.
    pub rank: Rank,
    /// The key, and then the body.
    pub bytes: &'a [u8],
    /// How long the key is.
    pub key_bytes: usize,
}

impl<'a> Record<'a> {
    /// The encoded key.
    #[inline]
    pub fn key(self) -> &'a [u8] {
        &self.bytes[..self.key_bytes]
    }

    /// What follows the key.
    #[inline]
    pub fn body(self) -> &'a [u8] {
        &self.bytes[self.key_bytes..]
    }

    /// Appends it to a page whose last record has the rank `before`, or to an empty one if that is 0.
    #[inline(always)]
    pub(crate) fn write(self, before: Rank, out: &mut Vec<u8>) {
        let (step, body_bytes) = (self.rank - before, self.bytes.len() - self.key_bytes);
        if step < 1 << 21 && self.key_bytes | body_bytes < 0x80 {
            // One store of a fixed size and no branch on the step's length, which is random.
            let (step, more) =
                (step as u64, u64::from(step >= 1 << 7) + u64::from(step >= 1 << 14));
            let digits = step & 0x7F | (step >> 7 & 0x7F) << 8 | step >> 14 << 16;
            let lengths = (self.key_bytes | body_bytes << 8) as u64;
            let word = digits | 0x8080 >> (16 - 8 * more) | lengths << (8 + 8 * more);
            let end = out.len() + 3 + more as usize;
            out.extend_from_slice(&word.to_le_bytes());
            out.truncate(end);
        } else {
            [step, self.key_bytes as u128, body_bytes as u128]
                .into_iter()
                .for_each(|it| put_number(out, it));
        }
        out.extend_from_slice(self.bytes);
    }

    /// Reads the record at the start of `page`, after one with the rank `before`, and gives the rest.
    #[inline(always)]
    pub(crate) fn read(page: &'a [u8], before: Rank) -> Result<(Self, &'a [u8]), CodecError> {
        let (step, key_bytes, body_bytes, rest) = match short_numbers(page) {
            Some(numbers) => numbers,
            None => long_numbers(page).ok_or_else(impossible)?,
        };
        let (bytes, rest) = rest.split_at_checked(key_bytes + body_bytes).ok_or_else(impossible)?;
        let rank = before + step;
        if rank < Ranks::END {
            Ok((Self { rank, bytes, key_bytes }, rest))
        } else {
            Err(impossible())
        }
    }
}

/// A record's step in rank, the lengths of its key and body, and what follows those.
type Numbers<'a> = (Rank, usize, usize, &'a [u8]);

/// The usual case, of a step of up to three bytes and lengths of one.
#[inline(always)]
fn short_numbers(page: &[u8]) -> Option<Numbers<'_>> {
    let word = u64::from_le_bytes(*page.first_chunk()?);
    let bits = (!word & 0x80_8080 | 1 << 31).trailing_zeros() + 1;
    let (digits, lengths) = (word & ((1 << bits) - 1), word >> bits);
    let step = digits & 0x7F | digits >> 1 & 0x7F << 7 | digits >> 2 & 0x7F << 14;
    let (key_bytes, body_bytes) = (lengths as u8 as usize, (lengths >> 8) as u8 as usize);
    (bits < 32 && lengths & 0x8080 == 0)
        .then(|| (step.into(), key_bytes, body_bytes, &page[bits as usize / 8 + 2..]))
}

/// The number that starts and ends in these bytes, if one does, and its length. It has no loop, since
/// the lengths are random.
#[inline(always)]
fn word_number(bytes: &[u8; 8]) -> Option<(u64, usize)> {
    let word = u64::from_le_bytes(*bytes);
    let ends = Some(!word & 0x8080_8080_8080_8080).filter(|ends| *ends != 0)?;
    let digits = word & (ends ^ (ends - 1));
    let pairs = digits & 0x007F_007F_007F_007F | (digits & 0x7F00_7F00_7F00_7F00) >> 1;
    let fours = pairs & 0x0000_3FFF_0000_3FFF | (pairs & 0x3FFF_0000_3FFF_0000) >> 2;
    Some((fours & 0x0FFF_FFFF | fours >> 32 << 28, ends.trailing_zeros() as usize / 8 + 1))
}

fn long_numbers(mut page: &[u8]) -> Option<Numbers<'_>> {
    let mut number = |bits: u32| {
        if let Some((number, bytes)) = page.first_chunk().and_then(word_number) {
            page = &page[bytes..];
            return Some(number.into());
        }
        let last = page.iter().take(bits.div_ceil(7) as usize).position(|byte| *byte < 0x80)?;
        let digits = page.split_off(..=last)?.iter().rev();
        Some(digits.fold(0_u128, |number, byte| number << 7 | u128::from(byte & 0x7F)))
    };
    let (step, key_bytes, body_bytes) = (number(96)?, number(30)?, number(30)?);
    (key_bytes + body_bytes <= Block::MAX_PAYLOAD_BYTES as u128).then_some((
        step,
        key_bytes as usize,
        body_bytes as usize,
        page,
    ))
}

/// LEB128.
fn put_number(out: &mut Vec<u8>, mut number: u128) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[cold]
fn impossible() -> CodecError {
    CodecError::new("a page has an impossible record")
}

/// The records of a page. It ends after an error.
#[derive(Clone, Debug)]
pub(crate) struct Records<'a> {
    pub(crate) rest: &'a [u8],
    /// The rank of the record before.
    pub(crate) rank: Rank,
}

impl<'a> Records<'a> {
    pub(crate) fn new(page: &'a [u8]) -> Self {
        Self { rest: page, rank: 0 }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, CodecError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let page = Some(std::mem::take(&mut self.rest)).filter(|page| !page.is_empty())?;
        Some(Record::read(page, self.rank).map(|(record, rest)| {
            (self.rest, self.rank) = (rest, record.rank);
            record
        }))
    }
}

/// The most that so many compressed bytes may stand for, which bounds what a small file can make a
/// reader allocate. Records that would shrink further are stored plain.
pub(crate) fn most_records_bytes(compressed_bytes: usize) -> usize {
    compressed_bytes.saturating_mul(32).clamp(4 << 20, Block::MAX_PAYLOAD_BYTES)
}

/// Compresses pages. That costs more than encoding them, and small numbers hardly shrink, so it is
/// done only while it saves a quarter.
#[derive(Debug, Default)]
pub(crate) struct Packer {
    /// How many more pages stay plain, since the last one hardly shrank.
    skipped: u32,
    packed: Vec<u8>,
}

impl Packer {
    /// The payload to store in place of a plain one.
    pub(crate) fn pack<'a>(&'a mut self, plain: &'a [u8]) -> &'a [u8] {
        if self.skipped > 0 {
            self.skipped -= 1;
            return plain;
        }
        let records = &plain[1..];
        let compressed = lz4_flex::block::compress(records);
        if compressed.len() > records.len() / 4 * 3
            || records.len() > most_records_bytes(compressed.len())
        {
            self.skipped = 63;
            return plain;
        }
        self.packed = [&[LZ4][..], &(records.len() as u32).to_le_bytes(), &compressed].concat();
        &self.packed
    }
}

/// The records in a page's payload.
pub(crate) fn unpack(mut payload: Bytes) -> Result<Bytes, CodecError> {
    match *payload {
        [PLAIN, ..] => Ok(payload.split_off(1)),
        [LZ4, a, b, c, d, ref compressed @ ..] => {
            decompress(compressed, u32::from_le_bytes([a, b, c, d]) as usize)
        }
        _ => Err(CodecError::new("a page's compression is impossible")),
    }
}

pub(crate) fn decompress(compressed: &[u8], bytes: usize) -> Result<Bytes, CodecError> {
    if bytes > most_records_bytes(compressed.len()) {
        return Err(CodecError::new("its compression or its size is impossible"));
    }
    let records = lz4_flex::block::decompress(compressed, bytes).map_err(CodecError::new)?;
    if records.len() != bytes {
        return Err(CodecError::new("it is not of the size that it states"));
    }
    Ok(records.into())
}
