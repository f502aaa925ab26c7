//! Undoes compression, and turns other encodings into UTF-8.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::{Problem, Refusal};
use crate::{ReadOptions, Setting};

/// The text of a file that cannot be read as it lies.
pub(super) struct Decoded {
    pub(super) text: Box<dyn Read>,
    pub(super) is_compressed: bool,
    pub(super) encoding: &'static Encoding,
}

/// `None` if the file's bytes are its text. `may_grow` allows it to end inside a character.
pub(super) fn decode(
    mut file: &File,
    options: &ReadOptions,
    may_grow: bool,
) -> Result<Option<Decoded>, Problem> {
    let magic = first_bytes(&mut file)?;
    file.rewind()?;
    let raw = file.try_clone()?;
    let (mut text, is_compressed): (Box<dyn Read>, _) = match magic[..] {
        [0x1F, 0x8B, ..] => (Box::new(flate2::read::MultiGzDecoder::new(raw)), true),
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
            (Box::new(zstd::Decoder::new(raw)?), true)
        }
        _ => (Box::new(raw), false),
    };
    let start = first_bytes(&mut text)?;
    let encoding = encoding_of(&start, options)?;
    text = Box::new(Cursor::new(start).chain(text));
    if encoding != UTF_8 {
        text = Box::new(Transcoder::new(text, encoding, may_grow));
    }
    Ok((is_compressed || encoding != UTF_8).then_some(Decoded { text, is_compressed, encoding }))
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
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet, not CSV or JSON Lines",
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

/// Reads UTF-8 from another encoding. It needs room for a whole character, or reads nothing.
struct Transcoder {
    inner: Box<dyn Read>,
    decoder: Decoder,
    may_grow: bool,
    has_ended: bool,
    raw: Vec<u8>,
    taken: usize,
}

impl Transcoder {
    fn new(inner: Box<dyn Read>, encoding: &'static Encoding, may_grow: bool) -> Self {
        let decoder = encoding.new_decoder_with_bom_removal();
        Self { inner, decoder, may_grow, has_ended: false, raw: Vec::new(), taken: 0 }
    }
}

impl Read for Transcoder {
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while !self.has_ended {
            if self.taken == self.raw.len() {
                self.raw.clear();
                self.taken = 0;
                self.inner.by_ref().take(32 << 10).read_to_end(&mut self.raw)?;
                if self.raw.is_empty() && self.may_grow {
                    break;
                }
                self.has_ended = self.raw.is_empty();
            }
            let raw = &self.raw[self.taken..];
            let (result, taken, written) =
                self.decoder.decode_to_utf8_without_replacement(raw, text, self.has_ended);
            self.taken += taken;
            if let DecoderResult::Malformed(..) = result {
                let cause = format!("it is not valid {}", self.decoder.encoding().name());
                return Err(io::Error::other(Refusal::new(cause).without(Setting::Encoding)));
            }
            if written > 0 || result == DecoderResult::OutputFull {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
