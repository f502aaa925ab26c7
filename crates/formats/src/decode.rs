//! Undoes compression, and turns other encodings into UTF-8.

use std::fmt;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_rw::{DecodingReader, MalformedError};

use crate::error::{Refusal, Setting};
use crate::options::ReadOptions;

/// The text of an input that cannot be read as it lies.
pub struct Decoded {
    /// UTF-8, unless the input was only compressed.
    pub text: Box<dyn Read>,
    /// Whether the input is gzip or zstd.
    pub is_compressed: bool,
    /// What the text is converted from.
    pub encoding: &'static Encoding,
}

impl fmt::Debug for Decoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoded").field("encoding", &self.encoding).finish_non_exhaustive()
    }
}

/// `None` if the bytes of `raw` are its text. `may_grow` allows it to end inside a character.
///
/// # Errors
/// Those of `raw` and of its decompression. Here and in the text, an error may hold a [`Refusal`].
pub fn decode(
    raw: impl Read + 'static,
    options: &ReadOptions,
    may_grow: bool,
) -> io::Result<Option<Decoded>> {
    let decoded = text_of(raw, options, may_grow)?;
    Ok((decoded.is_compressed || decoded.encoding != UTF_8).then_some(decoded))
}

pub(crate) fn text_of(
    mut raw: impl Read + 'static,
    options: &ReadOptions,
    may_grow: bool,
) -> io::Result<Decoded> {
    let magic = first_bytes(&mut raw)?;
    let raw = Cursor::new(magic.clone()).chain(raw);
    let (mut text, is_compressed): (Box<dyn Read>, _) = match magic[..] {
        [0x1F, 0x8B, ..] => (Box::new(flate2::read::MultiGzDecoder::new(raw)), true),
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
            (Box::new(zstd::Decoder::new(raw)?), true)
        }
        _ => (Box::new(raw), false),
    };
    let start = first_bytes(&mut text)?;
    let encoding = encoding_of(&start, options).map_err(io::Error::other)?;
    text = Box::new(Cursor::new(start).chain(text));
    if encoding != UTF_8 {
        let raw = BufReader::with_capacity(32 << 10, text);
        let reader = DecodingReader::new(raw, encoding.new_decoder_with_bom_removal());
        text = Box::new(Converted { reader, encoding, may_grow });
    }
    Ok(Decoded { text, is_compressed, encoding })
}

/// Whether the file `name`, which begins with `start`, is Parquet or what is left of it.
pub fn is_parquet(name: &Path, start: &[u8]) -> bool {
    start.starts_with(b"PAR1\x15") || name.extension().is_some_and(|it| it == "parquet")
}

fn first_bytes(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    reader.take(264).read_to_end(&mut start)?;
    Ok(start)
}

fn encoding_of(start: &[u8], options: &ReadOptions) -> Result<&'static Encoding, Refusal> {
    let other = match start {
        [b'P', b'K', 3, 4, ..] => "a zip archive or a spreadsheet; unpack it, or save it as CSV",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "a spreadsheet; save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "compressed Parquet; unpack it",
        [0xFD, b'7', b'z', b'X', b'Z', ..] => "compressed with xz; unpack it, or use gzip or zstd",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "compressed with bzip2; unpack it, or use gzip or zstd"
        }
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => "UTF-32; save it as UTF-8",
        _ if start.get(257..262) == Some(b"ustar") && start[99] == 0 => "a tar archive; unpack it",
        _ => "",
    };
    if !other.is_empty() {
        return Err(Refusal::new(format!("it is {other}")));
    }
    Ok(match (Encoding::for_bom(start), options.encoding, start) {
        (Some((marked, _)), ..) => marked,
        (_, Some(chosen), _) => chosen.0,
        (_, _, [1..=255, 0, 1..=255, 0, ..]) => UTF_16LE,
        (_, _, [0, 1..=255, 0, 1..=255, ..]) => UTF_16BE,
        _ => UTF_8,
    })
}

/// Text from another encoding, whose errors name that.
struct Converted {
    reader: DecodingReader<BufReader<Box<dyn Read>>>,
    encoding: &'static Encoding,
    may_grow: bool,
}

impl Read for Converted {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        let read =
            if self.may_grow { self.reader.unfused().read(text) } else { self.reader.read(text) };
        read.map_err(|error| match MalformedError::wrapped_in(&error) {
            Some(_) => {
                let cause = format!("it is not valid {}", self.encoding.name());
                io::Error::other(Refusal::new(cause).without(Setting::Encoding))
            }
            None => error,
        })
    }
}
