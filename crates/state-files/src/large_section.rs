//! Sections that are too large for a checkpoint's description.
//!
//! A [`SharedSection`] is cut into chunks at places that its content decides, so an insertion moves
//! no other cut. A checkpoint writes the chunks that are new into one file, and names the rest where
//! they already are. That file also takes in the files that are small beside it or half unused, which
//! keeps their number logarithmic and their size within twice the section's.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use fastcdc::v2020::FastCDC;
use holdpoint_core::{FileHandle, Section, StatePart};
use holdpoint_storage::{Bytes, Format, Storage, StorageError};

/// The least, usual and greatest size of a chunk.
const CHUNK_BYTES: (usize, usize, usize) = (512, 1024, 4096);

/// The bytes of `section`, or `None` if it names what `part` does not have.
pub async fn read_section(
    storage: &dyn Storage,
    part: &StatePart,
    section: &Section,
) -> Result<Option<Bytes>, StorageError> {
    let read = async |file: Option<&FileHandle>| match file {
        Some(file) => Format::SECTION.read(storage, file.path()).await.map(|it| Some(it.payload)),
        None => Ok(None),
    };
    let pieces = match section {
        Section::Inline(bytes) => return Ok(Some(Bytes::copy_from_slice(bytes))),
        Section::Private(index) => return read(part.private.get(*index as usize)).await,
        Section::Shared(pieces) => pieces,
        _ => return Ok(None),
    };
    let (mut payloads, mut bytes) = (BTreeMap::new(), Vec::new());
    for &(index, offset, length) in pieces {
        let payload = match payloads.entry(index) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(read(part.shared.get(index as usize)).await?),
        };
        let piece =
            payload.as_ref().and_then(|it| it.get(offset as usize..)?.get(..length as usize));
        let Some(piece) = piece else { return Ok(None) };
        bytes.extend_from_slice(piece);
    }
    Ok(Some(bytes.into()))
}

/// What one checkpoint stored of a section, for the next to build on.
#[derive(Debug, Default)]
pub struct SharedSection {
    /// Each file with the size of its payload, the oldest first.
    files: Vec<(FileHandle, usize)>,
    /// Each chunk's file and offset.
    chunks: BTreeMap<Bytes, (usize, usize)>,
}

impl SharedSection {
    /// Stores `bytes` as the section's next content, in at most one new file, and has `part` name all
    /// the files that hold it.
    pub async fn write(
        self,
        bytes: Bytes,
        storage: &dyn Storage,
        path: impl FnOnce() -> String,
        part: &mut StatePart,
    ) -> Result<(Self, Section), StorageError> {
        let cuts = FastCDC::new(&bytes, CHUNK_BYTES.0, CHUNK_BYTES.1, CHUNK_BYTES.2);
        let chunks = cuts.map(|cut| bytes.slice(cut.offset..cut.offset + cut.length));
        let chunks: Vec<_> =
            chunks.map(|chunk| (self.chunks.get(&chunk).copied(), chunk)).collect();

        let (mut used, mut new_bytes) = (vec![0; self.files.len()], 0);
        for (place, chunk) in &chunks {
            *place.map_or(&mut new_bytes, |(file, _)| &mut used[file]) += chunk.len();
        }
        let mut is_kept = vec![false; used.len()];
        for (file, (_, size)) in self.files.iter().enumerate().rev() {
            is_kept[file] = 2 * used[file] > *size && used[file] > 2 * new_bytes;
            new_bytes += if is_kept[file] { 0 } else { used[file] };
        }

        let (mut next, mut numbers) = (Self::default(), Vec::new());
        for (file, is_kept) in self.files.into_iter().zip(is_kept) {
            numbers.push(is_kept.then_some(next.files.len()));
            next.files.extend(is_kept.then_some(file));
        }
        let (mut payload, mut pieces) = (Vec::new(), Vec::<(u32, u64, u64)>::new());
        for (place, chunk) in chunks {
            let kept = place.and_then(|(file, offset)| Some((numbers[file]?, offset)));
            let (file, offset) = kept.unwrap_or_else(|| {
                payload.extend_from_slice(&chunk);
                (next.files.len(), payload.len() - chunk.len())
            });
            let (index, length) = ((part.shared.len() + file) as u32, chunk.len() as u64);
            match pieces.last_mut() {
                Some(last) if last.0 == index && last.1 + last.2 == offset as u64 => {
                    last.2 += length
                }
                _ => pieces.push((index, offset as u64, length)),
            }
            next.chunks.insert(chunk, (file, offset));
        }
        if !payload.is_empty() {
            let file = Format::SECTION.write(storage, &path(), &payload).await?;
            next.files.push((file, payload.len()));
            part.new_bytes += payload.len() as u64;
        }
        part.shared.extend(next.files.iter().map(|(file, _)| file.clone()));
        Ok((next, Section::Shared(pieces)))
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use holdpoint_storage::MemoryStorage;

    use super::*;

    #[test]
    fn a_list_that_changes_a_little_costs_a_little_and_reads_back_whole() {
        let storage = MemoryStorage::default();
        let item = |number: u64, version: u64| {
            format!(
                "item {number} at {}\n",
                (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ version
            )
        };
        let (mut shared, mut written, rounds) = (SharedSection::default(), Vec::new(), 150);
        for round in 0..rounds {
            // Every other round the list loses its head, gains a tail and changes in the middle.
            let step = round / 2;
            let items = step * 50..step * 50 + 5000;
            let items = items.map(|number| item(number, if number == 4000 { step } else { 0 }));
            let bytes = Bytes::from(items.collect::<String>());
            let mut part = StatePart::new("step", 0);
            part.shared.push(FileHandle::new("another section's", 1));
            let write = shared.write(bytes.clone(), &storage, || round.to_string(), &mut part);
            let section;
            (shared, section) = block_on(write).unwrap();

            assert_eq!(
                block_on(read_section(&storage, &part, &section)).unwrap(),
                Some(bytes.clone())
            );
            let stored: u64 = part.shared.iter().map(FileHandle::size_bytes).sum();
            assert!(stored < 2 * bytes.len() as u64 + 1000 && part.shared.len() < 10, "{part:?}");
            assert!(round % 2 == 0 || part.new_bytes == 0, "round {round}: {part:?}");
            written.push(part.new_bytes);
        }
        assert!(written.iter().sum::<u64>() < written[0] * rounds / 15, "{written:?}");
    }

    #[test]
    fn a_piece_beyond_its_file_is_no_section() {
        let (storage, mut part) = (MemoryStorage::default(), StatePart::new("step", 0));
        part.shared.push(block_on(Format::SECTION.write(&storage, "file", b"four")).unwrap());
        let read = |piece| block_on(read_section(&storage, &part, &Section::Shared(vec![piece])));
        assert_eq!(read((0, 1, 3)).unwrap().unwrap(), &b"our"[..]);
        for piece in [(0, 1, 4), (0, u64::MAX, 1), (1, 0, 1)] {
            assert_eq!(read(piece).unwrap(), None);
        }
    }
}
