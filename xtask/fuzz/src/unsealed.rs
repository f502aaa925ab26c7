//! Stored files as a fuzzer can change them: without lengths and checksums.
//!
//! An unsealed file is its kind and version, and then its blocks' payloads with a mark before each.
//! Marks also part several files in one input, so inserting a byte moves nothing else.

use holdpoint_storage::{BlockEncoder, Bytes, Format};

const BLOCK: &[u8] = b"\xF5blk";
pub(crate) const FILE: &[u8] = b"\xF5fil";

/// What lies before, between and after the marks.
pub(crate) fn split<'a>(bytes: &'a [u8], mark: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let at = memchr::memmem::find(bytes, mark);
        rest = at.map(|at| &bytes[at + mark.len()..]);
        Some(&bytes[..at.unwrap_or(bytes.len())])
    })
}

pub(crate) fn seal(unsealed: &[u8]) -> Bytes {
    let Some((&[kind @ .., low, high], blocks)) = unsealed.split_first_chunk::<6>() else {
        return Bytes::new();
    };
    let mut encoder = BlockEncoder::new(Format::new(kind, u16::from_le_bytes([low, high])));
    split(blocks, BLOCK).skip(1).for_each(|payload| _ = encoder.push(payload));
    encoder.finish()
}

/// `file` must be whole.
pub(crate) fn unseal(file: &[u8]) -> Vec<u8> {
    let (mut unsealed, mut blocks) = (file[6..12].to_vec(), &file[16..file.len() - 16]);
    while let Some((length, rest)) = blocks.split_first_chunk() {
        let (payload, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
        unsealed.extend([BLOCK, payload].concat());
        blocks = &rest[4..];
    }
    assert!(seal(&unsealed) == file, "a fixture holds the mark of a block");
    unsealed
}
