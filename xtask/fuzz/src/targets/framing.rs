//! A framed file with any lengths and offsets, and right checksums. Its three readers agree.

use futures::executor::block_on;
use holdpoint_storage::{BlockEncoder, BlockReader, Bytes, FileHandle, Format, verify_in_pieces};

use super::ok;
use crate::fixtures;
use crate::memory::Memory;

const FORMAT: Format = Format::new(*b"KEYS", 2);

pub(super) fn run(input: &[u8]) -> Option<()> {
    let (&piece_bytes, file) = input.split_first()?;
    let file = Bytes::from(with_checksums(file.to_vec()));
    let storage = Memory::with([("file".to_owned(), file.clone())].into());
    let handle = FileHandle::new("file", file.len() as u64);

    let piece_bytes = usize::from(piece_bytes) + 1;
    let verified = ok(block_on(verify_in_pieces(&*storage, &handle, piece_bytes, &mut |_| {})));
    let format = verified.unwrap_or(FORMAT);
    let decoded = ok(format.decode("file", &file));
    assert_eq!(decoded.is_some(), verified.is_some(), "decoding and verifying");

    let last = ok(block_on(async {
        let reader = BlockReader::open(storage, handle, format).await?;
        reader.read_many(reader.last_block().as_slice()).await
    }));
    assert!(decoded?.payload.ends_with(&last.expect("a whole file opens").concat()));
    Some(())
}

/// Corrects the checksums of the header, of the blocks as far as they fit, and of the trailer.
fn with_checksums(mut file: Vec<u8>) -> Vec<u8> {
    fn correct(file: &mut [u8], start: usize, length: usize) -> Option<usize> {
        let (piece, checksum) = file.get_mut(start..)?.get_mut(..length + 4)?.split_at_mut(length);
        let offset = (start as u64).to_le_bytes();
        checksum.copy_from_slice(&crc32fast::hash(&[&offset, &*piece].concat()).to_le_bytes());
        Some(start + length + 4)
    }
    let mut next = correct(&mut file, 0, 12);
    while let Some(at) = next {
        let length = file[at..].first_chunk().map(|it| u32::from_le_bytes(*it) as usize);
        next = length.and_then(|length| correct(&mut file, at, 4 + length));
    }
    let trailer = file.len().saturating_sub(16);
    correct(&mut file, trailer, 12);
    file
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let files = fixtures::LOCATIONS.into_iter().flat_map(|it| fixtures::files(it).into_values());
    let files = files.filter(|file| file.len() < 200).chain([BlockEncoder::new(FORMAT).finish()]);
    files.map(|file| [&[7], &*file].concat()).collect()
}
