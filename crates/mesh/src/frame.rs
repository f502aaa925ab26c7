//! What follows the handshake: frames, each of them one encrypted Noise message.
//!
//! On the wire a frame is two bytes of length and the ciphertext. Inside is a byte that gives its
//! kind, and the body. Each direction has its own key and numbers its frames, so a frame that is
//! changed, dropped, repeated or sent back fails to decrypt.

use std::io::{self, Read, Write};
use std::sync::Arc;

use snow::StatelessTransportState;

const HEARTBEAT: u8 = 0;
const DATA: u8 = 1;
/// A part of a message that goes on in the next frame.
const MESSAGE_PART: u8 = 2;
const MESSAGE_END: u8 = 3;

/// Noise's limit, which includes the tag.
const MAX_FRAME_BYTES: usize = u16::MAX as usize;
const TAG_BYTES: usize = 16;
const MAX_BODY_BYTES: usize = MAX_FRAME_BYTES - TAG_BYTES - 1;

/// A message holds at most a checkpoint's description.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub(crate) enum Received {
    Heartbeat,
    Data(Vec<u8>),
    Message(Vec<u8>),
}

/// The two directions of a connection whose handshake is done.
pub(crate) fn directions(keys: StatelessTransportState) -> (Encrypter, Decrypter) {
    let keys = Arc::new(keys);
    let direction = || Direction {
        keys: Arc::clone(&keys),
        frames: 0,
        plain: vec![0; MAX_FRAME_BYTES],
        wire: vec![0; 2 + MAX_FRAME_BYTES],
    };
    (Encrypter(direction()), Decrypter(direction()))
}

struct Direction {
    keys: Arc<StatelessTransportState>,
    /// The next frame's nonce.
    frames: u64,
    plain: Vec<u8>,
    wire: Vec<u8>,
}

pub(crate) struct Encrypter(Direction);

impl Encrypter {
    pub(crate) fn heartbeat(&mut self, to: impl Write) -> io::Result<()> {
        self.frame(to, HEARTBEAT, &[])
    }

    pub(crate) fn data(&mut self, mut to: impl Write, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(MAX_BODY_BYTES).try_for_each(|body| self.frame(&mut to, DATA, body))
    }

    pub(crate) fn message(&mut self, mut to: impl Write, bytes: &[u8]) -> io::Result<()> {
        let mut parts = bytes.chunks(MAX_BODY_BYTES);
        let last = parts.next_back().unwrap_or_default();
        parts.try_for_each(|part| self.frame(&mut to, MESSAGE_PART, part))?;
        self.frame(to, MESSAGE_END, last)
    }

    fn frame(&mut self, mut to: impl Write, kind: u8, body: &[u8]) -> io::Result<()> {
        let Direction { keys, frames, plain, wire } = &mut self.0;
        plain[0] = kind;
        plain[1..=body.len()].copy_from_slice(body);
        let length = keys.write_message(*frames, &plain[..=body.len()], &mut wire[2..]);
        let length = length.map_err(io::Error::other)?;
        *frames += 1;
        wire[..2].copy_from_slice(&(length as u16).to_be_bytes());
        to.write_all(&wire[..2 + length])
    }
}

pub(crate) struct Decrypter(Direction);

impl Decrypter {
    pub(crate) fn read(&mut self, mut from: impl Read) -> io::Result<Received> {
        let mut message = Vec::new();
        loop {
            match self.frame(&mut from)? {
                [HEARTBEAT] if message.is_empty() => return Ok(Received::Heartbeat),
                [DATA, body @ ..] if message.is_empty() => {
                    return Ok(Received::Data(body.to_vec()));
                }
                [MESSAGE_PART, ..] if message.len() >= MAX_MESSAGE_BYTES => {
                    return Err(io::Error::other("a message is larger than 1 GiB"));
                }
                [MESSAGE_PART, body @ ..] => message.extend_from_slice(body),
                [MESSAGE_END, body @ ..] => {
                    message.extend_from_slice(body);
                    return Ok(Received::Message(message));
                }
                _ => return Err(io::Error::other("a frame is of an unknown kind")),
            }
        }
    }

    fn frame(&mut self, mut from: impl Read) -> io::Result<&[u8]> {
        let Direction { keys, frames, plain, wire } = &mut self.0;
        let mut length = [0; 2];
        from.read_exact(&mut length)?;
        let wire = &mut wire[..usize::from(u16::from_be_bytes(length))];
        from.read_exact(wire)?;
        let length = keys.read_message(*frames, wire, plain);
        let length = length.map_err(|_| io::Error::other("bytes were changed on their way"))?;
        *frames += 1;
        Ok(&plain[..length])
    }
}
