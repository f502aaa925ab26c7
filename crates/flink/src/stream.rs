//! Parses a range of a file piece by piece, in bounded memory.
//!
//! Most of Flink's values do not say how long they are. A parser therefore runs on what is buffered,
//! and runs again on more if it reaches the end of that.

use std::fmt::Display;
use std::io::{self, Chain, Read, Take};
use std::ops::Range;
use std::sync::Arc;

use holdpoint_flink_values::{Input, Parsed};
use holdpoint_storage::{Storage, StorageError};
use snap::read::FrameDecoder;

use crate::blocks::Blocks;
use crate::error::Error;

/// The most that one piece may take as stored.
const MAX_PIECE_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 128 << 10;
/// An operator's list starts in the middle of a Snappy stream, behind this.
const SNAPPY_START: &[u8] = b"\xff\x06\0\0sNaPpY";

enum Source {
    Plain(Take<Blocks>),
    Snappy(Box<FrameDecoder<Chain<&'static [u8], Take<Blocks>>>>),
}

/// A range of a file, as one or more sections. Each is compressed by itself, or none is.
pub(crate) struct Stream {
    file: String,
    source: Source,
    /// The current section, in the file.
    section: Range<u64>,
    buffer: Vec<u8>,
    /// How much of the buffer has been parsed.
    parsed: usize,
    /// How much of the section lies before the buffer.
    dropped: u64,
}

impl Stream {
    /// The whole range is one section, until [`next_section`](Self::next_section) says otherwise.
    pub(crate) fn new(
        storage: &Arc<dyn Storage>,
        path: &str,
        range: Range<u64>,
        is_compressed: bool,
    ) -> Result<Self, Error> {
        let blocks = Blocks::new(storage, path, range.clone())?.take(range.end - range.start);
        let source = match is_compressed {
            true => Source::Snappy(Box::new(FrameDecoder::new(SNAPPY_START.chain(blocks)))),
            false => Source::Plain(blocks),
        };
        Ok(Self {
            file: storage.describe(path),
            source,
            section: range,
            buffer: Vec::new(),
            parsed: 0,
            dropped: 0,
        })
    }

    /// Goes on with `section`, which starts where reading has got to.
    pub(crate) fn next_section(&mut self, section: Range<u64>) {
        let blocks = match &mut self.source {
            Source::Plain(blocks) => blocks,
            Source::Snappy(decoder) => decoder.get_mut().get_mut().1,
        };
        blocks.set_limit(section.end - section.start);
        self.buffer.clear();
        (self.section, self.parsed, self.dropped) = (section, 0, 0);
    }

    /// How much of the section has been parsed, after decompression.
    pub(crate) fn position(&self) -> u64 {
        self.dropped + self.parsed as u64
    }

    pub(crate) fn damaged(&self, cause: impl Display) -> Error {
        self.damaged_ahead(0, cause)
    }

    fn damaged_ahead(&self, ahead: usize, cause: impl Display) -> Error {
        let (start, at) = (self.section.start, self.position() + ahead as u64);
        let place = match self.source {
            Source::Plain(_) => format!("byte {}", start + at),
            Source::Snappy(_) => format!("byte {at} of what is compressed from byte {start} on"),
        };
        Error::Damaged { file: self.file.clone(), place, cause: cause.to_string() }
    }

    /// `read` may run several times.
    #[inline]
    pub(crate) fn parse<T>(
        &mut self,
        read: impl FnMut(&mut Input<'_>) -> Parsed<T>,
    ) -> Result<T, Error> {
        self.parse_within(usize::MAX, read)
    }

    /// Like [`parse`](Self::parse), on the next `limit` bytes at most.
    #[inline]
    pub(crate) fn parse_within<T>(
        &mut self,
        limit: usize,
        mut read: impl FnMut(&mut Input<'_>) -> Parsed<T>,
    ) -> Result<T, Error> {
        loop {
            let buffered = &self.buffer[self.parsed..];
            let mut input = Input::new(&buffered[..limit.min(buffered.len())]);
            match read(&mut input) {
                Ok(found) => {
                    self.parsed += input.position();
                    return Ok(found);
                }
                Err(fault) => match fault.needs_bytes {
                    Some(needs) if needs <= limit && self.fill(needs)? => {}
                    _ => return Err(self.damaged_ahead(fault.at, fault.cause)),
                },
            }
        }
    }

    pub(crate) fn skip(&mut self, count: usize) -> Result<(), Error> {
        let (start, mut left) = (self.position(), count);
        while left > self.buffer.len() - self.parsed {
            left -= self.buffer.len() - self.parsed;
            self.parsed = self.buffer.len();
            if !self.fill(1)? {
                (self.dropped, self.parsed) = (start, 0);
                self.buffer.clear();
                return Err(self
                    .damaged(format_args!("the data ends inside {count} bytes that begin here")));
            }
        }
        self.parsed += left;
        Ok(())
    }

    /// Checks that the section has been read to its end.
    pub(crate) fn end(&mut self) -> Result<(), Error> {
        if self.parsed < self.buffer.len() || self.fill(1)? {
            return Err(self.damaged("the data should end here, and goes on"));
        }
        Ok(())
    }

    /// Buffers at least `needs` bytes, if the section has that many left.
    fn fill(&mut self, needs: usize) -> Result<bool, Error> {
        self.buffer.drain(..self.parsed);
        (self.dropped, self.parsed) = (self.position(), 0);
        let buffered = self.buffer.len();
        let source: &mut dyn Read = match &mut self.source {
            Source::Plain(blocks) if needs as u64 > buffered as u64 + blocks.limit() => {
                return Ok(false);
            }
            Source::Plain(blocks) => blocks,
            Source::Snappy(decoder) => decoder,
        };
        if needs > MAX_PIECE_BYTES {
            return Err(self.damaged(format_args!(
                "one value would take {needs} bytes, above the limit of 64 MiB"
            )));
        }
        // Doubling keeps the parsers' repeated runs linear.
        let target = needs.max(2 * buffered).clamp(READ_BYTES, MAX_PIECE_BYTES);
        match source.take((target - buffered) as u64).read_to_end(&mut self.buffer) {
            Ok(_) => Ok(self.buffer.len() >= needs),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        error
            .downcast::<StorageError>()
            .map_or_else(|error| self.damaged_ahead(self.buffer.len(), error), Error::Storage)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use holdpoint_storage::FileStorage;

    use super::*;

    fn written(pieces: &[Vec<u8>], is_compressed: bool) -> Vec<u8> {
        let plain = Vec::from_iter(
            pieces.iter().map(|it| [&(it.len() as u32).to_be_bytes(), &it[..]].concat()),
        )
        .concat();
        if !is_compressed {
            return plain;
        }
        let mut encoder = snap::write::FrameEncoder::new(Vec::new());
        encoder.write_all(&plain).unwrap();
        encoder.into_inner().unwrap()
    }

    fn stream_of(folder: &tempfile::TempDir, bytes: &[u8], is_compressed: bool) -> Stream {
        std::fs::write(folder.path().join("file"), bytes).unwrap();
        let storage: Arc<dyn Storage> = Arc::new(FileStorage::new(folder.path()).unwrap());
        Stream::new(&storage, "file", 0..bytes.len() as u64, is_compressed).unwrap()
    }

    #[test]
    fn pieces_come_back_across_buffers_blocks_and_sections() {
        let folder = tempfile::tempdir().unwrap();
        for seed in 0..4 {
            let (mut dice, is_compressed) = (fastrand::Rng::with_seed(seed), seed % 2 == 1);
            let mut piece = |_| {
                let most = 1 << dice.u32(..20);
                let mut piece = vec![0; dice.usize(..most)];
                dice.fill(&mut piece);
                piece
            };
            let sections = Vec::from_iter((0..5).map(|_| Vec::from_iter((0..20).map(&mut piece))));
            let stored =
                Vec::from_iter(sections.iter().map(|pieces| written(pieces, is_compressed)));
            assert!(stored.concat().len() > 1 << 20, "seed {seed} fills no block");
            let (mut stream, mut start) = (stream_of(&folder, &stored.concat(), is_compressed), 0);
            for (pieces, stored) in sections.iter().zip(&stored) {
                stream.next_section(start..start + stored.len() as u64);
                start += stored.len() as u64;
                for piece in pieces {
                    if dice.bool() {
                        assert!(
                            stream.parse(|input| Ok(input.bytes()? == piece)).unwrap(),
                            "seed {seed}"
                        );
                    } else {
                        stream.skip(4 + piece.len()).unwrap();
                    }
                }
                stream.end().unwrap();
                assert!(stream.skip(1).is_err(), "seed {seed} read past a section");
            }
        }
    }

    #[test]
    fn a_length_above_the_limit_is_refused_before_it_is_read() {
        let (folder, mut encoder) =
            (tempfile::tempdir().unwrap(), snap::write::FrameEncoder::new(Vec::new()));
        encoder.write_all(&i32::MAX.to_be_bytes()).unwrap();
        let mut stream = stream_of(&folder, &encoder.into_inner().unwrap(), true);
        let error = stream.parse(|input| input.bytes().map(drop)).unwrap_err().to_string();
        assert!(error.ends_with("above the limit of 64 MiB"), "{error}");
    }
}
