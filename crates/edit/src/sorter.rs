//! Sorts any number of records by their keys' bytes, in bounded memory.
//!
//! Records gather in a buffer, which is sorted and written to a temporary file whenever it is full.
//! The files have no name, so they go with the process, however it ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use crate::error::{Error, Result};

/// How much one sorter holds in memory.
pub(crate) const SORT_BYTES: usize = 48 << 20;
/// So many files of one size are merged into one, which bounds the files that are open.
const FILES_AT_ONCE: usize = if cfg!(test) { 3 } else { 64 };
const BUFFER_BYTES: usize = 64 << 10;
/// A record starts with the lengths of its key and of its payload.
const HEAD_BYTES: usize = 8;

type TakeParts<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;
type Take<'a> = &'a mut dyn FnMut(Stored<'_>) -> Result<()>;

/// Bytes that start with a record.
#[derive(Clone, Copy)]
struct Stored<'a>(&'a [u8]);

impl<'a> Stored<'a> {
    fn lengths(self) -> (usize, usize) {
        let both = u64::from_le_bytes(*self.0.first_chunk().expect("a record has its head"));
        (both as u32 as usize, (both >> 32) as usize)
    }

    fn key(self) -> &'a [u8] {
        &self.0[HEAD_BYTES..][..self.lengths().0]
    }

    fn whole(self) -> &'a [u8] {
        let (key, payload) = self.lengths();
        &self.0[..HEAD_BYTES + key + payload]
    }

    /// The start of its key, which nearly always decides a comparison.
    fn prefix(self) -> [u64; 2] {
        let (key, mut bytes) = (self.key(), [0; 16]);
        bytes[..key.len().min(16)].copy_from_slice(&key[..key.len().min(16)]);
        let prefix = u128::from_be_bytes(bytes);
        [(prefix >> 64) as u64, prefix as u64]
    }
}

/// A record's prefix, and where it starts in the buffer.
type Place = ([u64; 2], usize);

#[derive(Debug)]
pub(crate) struct Sorter {
    limit_bytes: usize,
    buffer: Vec<u8>,
    places: Vec<Place>,
    /// Each with how often its records have been merged. That number never rises along them.
    files: Vec<(u32, File)>,
}

impl Sorter {
    pub(crate) fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, buffer: Vec::new(), places: Vec::new(), files: Vec::new() }
    }

    /// Adds a record whose key and payload are these pieces, joined.
    pub(crate) fn push(&mut self, key: &[&[u8]], payload: &[&[u8]]) -> Result<()> {
        let length = |pieces: &[&[u8]]| {
            u32::try_from(pieces.iter().map(|piece| piece.len()).sum::<usize>())
                .map_err(|_| Error::refused("an entry has more than 4 GiB"))
        };
        let (key_bytes, payload_bytes) = (length(key)?, length(payload)?);
        let held_bytes = self.buffer.len() + size_of_val(&*self.places);
        if held_bytes + key_bytes as usize + payload_bytes as usize > self.limit_bytes {
            self.spill()?;
        }
        if self.buffer.capacity() == 0 {
            // Growing would hold two copies for a moment, and room that is never touched costs nothing.
            self.buffer.reserve(self.limit_bytes + HEAD_BYTES);
            self.places.reserve(self.limit_bytes / (size_of::<Place>() + HEAD_BYTES));
        }
        let start = self.buffer.len();
        let head = u64::from(key_bytes) | u64::from(payload_bytes) << 32;
        self.buffer.extend_from_slice(&head.to_le_bytes());
        key.iter().chain(payload).for_each(|piece| self.buffer.extend_from_slice(piece));
        self.places.push((Stored(&self.buffer[start..]).prefix(), start));
        Ok(())
    }

    /// Gives `take` each key and payload, in the order of the keys.
    pub(crate) fn drain(mut self, take: TakeParts<'_>) -> Result<()> {
        let take: Take<'_> = &mut |record| {
            let key = record.key();
            take(key, &record.whole()[HEAD_BYTES + key.len()..])
        };
        if self.files.is_empty() {
            return self.drain_buffer(take);
        }
        self.spill()?;
        (self.buffer, self.places) = Default::default();
        merge(self.files, take)
    }

    fn drain_buffer(&mut self, take: Take<'_>) -> Result<()> {
        let at = |start: usize| Stored(&self.buffer[start..]);
        self.places
            .sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| at(a.1).key().cmp(at(b.1).key())));
        self.places.drain(..).try_for_each(|(_, start)| take(at(start)))?;
        self.buffer.clear();
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        let file = write_file(|take| self.drain_buffer(take))?;
        self.files.push((0, file));
        while let Some(first) = self.files.len().checked_sub(FILES_AT_ONCE)
            && self.files[first].0 == self.files[self.files.len() - 1].0
        {
            let (merges, files) = (self.files[first].0 + 1, self.files.split_off(first));
            self.files.push((merges, write_file(|take| merge(files, take))?));
        }
        Ok(())
    }
}

fn write_file(fill: impl FnOnce(Take<'_>) -> Result<()>) -> Result<File> {
    let file = tempfile::tempfile().map_err(Error::temporary)?;
    let mut out = BufWriter::with_capacity(4 * BUFFER_BYTES, file);
    fill(&mut |record| out.write_all(record.whole()).map_err(Error::temporary))?;
    let mut file = out.into_inner().map_err(|error| Error::temporary(error.into_error()))?;
    file.rewind().map_err(Error::temporary)?;
    Ok(file)
}

/// The next record of one file.
#[derive(Default, PartialEq, Eq)]
struct Next {
    prefix: [u64; 2],
    bytes: Vec<u8>,
}

impl Ord for Next {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        let by_keys = || Stored(&self.bytes).key().cmp(Stored(&other.bytes).key());
        self.prefix.cmp(&other.prefix).then_with(by_keys)
    }
}

impl PartialOrd for Next {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Next {
    /// Returns whether there was one more.
    fn read(&mut self, file: &mut BufReader<File>) -> io::Result<bool> {
        if file.fill_buf()?.is_empty() {
            return Ok(false);
        }
        self.bytes.resize(HEAD_BYTES, 0);
        self.bytes.shrink_to(BUFFER_BYTES);
        file.read_exact(&mut self.bytes)?;
        let (key, payload) = Stored(&self.bytes).lengths();
        self.bytes.resize(HEAD_BYTES + key + payload, 0);
        file.read_exact(&mut self.bytes[HEAD_BYTES..])?;
        self.prefix = Stored(&self.bytes).prefix();
        Ok(true)
    }
}

fn merge(files: Vec<(u32, File)>, take: Take<'_>) -> Result<()> {
    let open = |(_, file)| BufReader::with_capacity(BUFFER_BYTES, file);
    let (mut files, mut heap) = (Vec::from_iter(files.into_iter().map(open)), BinaryHeap::new());
    for (index, file) in files.iter_mut().enumerate() {
        let mut next = Next::default();
        if next.read(file).map_err(Error::temporary)? {
            heap.push(Reverse((next, index)));
        }
    }
    while let Some(mut lowest) = heap.peek_mut() {
        let (next, index) = &mut lowest.0;
        take(Stored(&next.bytes))?;
        if !next.read(&mut files[*index]).map_err(Error::temporary)? {
            PeekMut::pop(lowest);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_a_sort_in_memory_gives_and_holds_little() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let limit_bytes = random.usize(..2000);
            let (mut sorter, mut model) = (Sorter::new(limit_bytes), Vec::new());
            for number in 0..random.u32(..300) {
                let start = vec![0; random.usize(..20)];
                let key = [&start[..], &[random.u8(..3)], &number.to_be_bytes()].concat();
                let payload = vec![random.u8(..); random.usize(..50)];
                sorter.push(&[&key], &[&payload]).unwrap();
                model.push((key, payload));
                assert!(sorter.buffer.len() <= limit_bytes.max(100) && sorter.files.len() < 16);
            }
            let mut sorted = Vec::new();
            let take = &mut |key: &[u8], payload: &[u8]| {
                sorted.push((key.to_vec(), payload.to_vec()));
                Ok(())
            };
            sorter.drain(take).unwrap();
            model.sort();
            assert_eq!(sorted, model, "seed {seed}");
        }
    }
}
