//! The way to another process as timely sees it: a connection that never fails.
//!
//! timely's network threads panic on any I/O error, and take its workers with them. So writes are
//! swallowed once the link is lost, only whole messages are handed over, and the end of the link
//! reads as timely's own clean goodbye. The supervisor learns of the loss from the link itself.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::networking::MessageHeader;

/// A stream of bytes to and from one other process.
#[derive(Clone)]
pub struct Wire {
    send: Arc<SendBytes>,
    incoming: Arc<Mutex<Incoming>>,
}

type SendBytes = dyn Fn(&[u8]) + Send + Sync;

struct Incoming {
    frames: mpsc::Receiver<Vec<u8>>,
    buffer: Vec<u8>,
    /// The part of `buffer` that is whole messages not yet handed over.
    ready: std::ops::Range<usize>,
    ended: bool,
}

impl Wire {
    /// `send` may wait, and drops what it cannot send. `frames` ends when the link is lost.
    pub fn new(
        send: impl Fn(&[u8]) + Send + Sync + 'static,
        frames: mpsc::Receiver<Vec<u8>>,
    ) -> Self {
        let incoming = Incoming { frames, buffer: Vec::new(), ready: 0..0, ended: false };
        Self { send: Arc::new(send), incoming: Arc::new(Mutex::new(incoming)) }
    }
}

impl Incoming {
    fn refill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.ready.end);
        match self.frames.recv() {
            Ok(frame) if self.buffer.is_empty() => self.buffer = frame,
            Ok(frame) => self.buffer.extend_from_slice(&frame),
            Err(mpsc::RecvError) => {
                self.buffer.clear();
                let (channel, source, target_lower, target_upper, length, seqno) =
                    (0, 0, 0, 0, 0, 0);
                MessageHeader { channel, source, target_lower, target_upper, length, seqno }
                    .write_to(&mut self.buffer)?;
            }
        }
        self.ready = 0..0;
        while !self.ended
            && let Some(header) = MessageHeader::try_read(&self.buffer[self.ready.end..])
        {
            self.ready.end += header.required_bytes();
            self.ended = header.length == 0;
        }
        Ok(())
    }
}

impl Read for Wire {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let incoming = &mut *self.incoming.lock();
        while incoming.ready.is_empty() && !incoming.ended {
            incoming.refill()?;
        }
        let read = (&incoming.buffer[incoming.ready.clone()]).read(target)?;
        incoming.ready.start += read;
        Ok(read)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.send)(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Wire {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        Ok(())
    }
}
