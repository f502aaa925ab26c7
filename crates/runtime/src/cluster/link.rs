//! One authenticated connection to one peer: frames, heartbeats, and noticing that it has gone.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Message;
use crate::cbor;
use crate::signal::Signal;

const HEARTBEAT: u8 = 0;
const MESSAGE: u8 = 1;
const DATA: u8 = 2;

/// The largest frame. Engine data is cut to fit; a message holds at most a checkpoint's description.
const MAX_FRAME_BYTES: usize = 1 << 30;

/// How long a closing link waits for the peer to read its last message.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Link {
    pub(crate) peer: usize,
    wire: Arc<Wire>,
    data: Option<mpsc::Receiver<Vec<u8>>>,
}

pub(super) struct Wire {
    socket: TcpStream,
    writing: Mutex<()>,
    inbox: Mutex<Inbox>,
    closed: Condvar,
}

#[derive(Default)]
struct Inbox {
    messages: VecDeque<Message>,
    lost: Option<String>,
}

impl Link {
    /// Starts the heartbeat. A peer that is silent for `timeout` is lost.
    pub(super) fn start(
        peer: usize,
        socket: TcpStream,
        timeout: Duration,
        signal: Signal,
    ) -> io::Result<Self> {
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(None)?;
        let wire = Arc::new(Wire {
            socket,
            writing: Mutex::default(),
            inbox: Mutex::default(),
            closed: Condvar::new(),
        });
        let (to_engine, data) = mpsc::channel();
        let link = Self { peer, wire: Arc::clone(&wire), data: Some(data) };
        let beating = Arc::clone(&wire);
        thread::Builder::new().name(format!("holdpoint-peer-{peer}")).spawn(move || {
            let Err(cause) = wire.read(&to_engine, &signal);
            wire.inbox.lock().lost = Some(match cause.kind() {
                io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                    format!("silent for {timeout:?}")
                }
                io::ErrorKind::UnexpectedEof => "connection closed".to_owned(),
                _ => cause.to_string(),
            });
            // This also frees a writer that is stuck on a full socket.
            let _ = wire.socket.shutdown(Shutdown::Both);
            wire.closed.notify_all();
            signal.raise();
        })?;
        thread::Builder::new().name(format!("holdpoint-beat-{peer}")).spawn(move || {
            while !beating.wait_until_lost(timeout / 5) {
                beating.write(HEARTBEAT, &[]);
            }
        })?;
        Ok(link)
    }

    /// A message that cannot be sent shows as the link being lost.
    pub(crate) fn send(&self, message: &Message) {
        self.wire.write(MESSAGE, &cbor::encode(message).expect("messages are plain data"));
    }

    /// The next message, or why the link was lost once all that came before has been taken.
    pub(crate) fn receive(&self) -> Result<Option<Message>, String> {
        let mut inbox = self.wire.inbox.lock();
        match (inbox.messages.pop_front(), &inbox.lost) {
            (None, Some(cause)) => Err(cause.clone()),
            (message, _) => Ok(message),
        }
    }

    /// Sends no more. Closing both ways at once could reset the connection and lose the last message.
    pub(super) fn close(&self) {
        let _ = self.wire.socket.shutdown(Shutdown::Write);
    }

    pub(super) fn is_lost(&self) -> bool {
        self.wire.inbox.lock().lost.is_some()
    }

    /// The engine's side of the link. There is only one.
    pub(super) fn engine_ends(&mut self) -> (Arc<Wire>, mpsc::Receiver<Vec<u8>>) {
        (Arc::clone(&self.wire), self.data.take().expect("a link serves one run of the engine"))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
        self.wire.wait_until_lost(LINGER);
        let _ = self.wire.socket.shutdown(Shutdown::Both);
    }
}

impl Wire {
    pub(super) fn write_data(&self, bytes: &[u8]) {
        bytes.chunks(MAX_FRAME_BYTES).for_each(|chunk| self.write(DATA, chunk));
    }

    fn write(&self, kind: u8, body: &[u8]) {
        let mut header = [kind; 5];
        header[1..].copy_from_slice(&u32::try_from(body.len()).unwrap_or(u32::MAX).to_le_bytes());
        let _whole_frame = self.writing.lock();
        // A connection that cannot be written fails the reader too, which reports it.
        let _ = (&self.socket).write_all(&header).and_then(|()| (&self.socket).write_all(body));
    }

    fn read(
        &self,
        to_engine: &mpsc::Sender<Vec<u8>>,
        signal: &Signal,
    ) -> io::Result<std::convert::Infallible> {
        let mut socket = BufReader::with_capacity(1 << 16, &self.socket);
        loop {
            let mut header = [0; 5];
            socket.read_exact(&mut header)?;
            let [kind, length @ ..] = header;
            let length = u32::from_le_bytes(length) as usize;
            if length > MAX_FRAME_BYTES {
                return Err(io::Error::other(format!("a frame of {length} bytes is too large")));
            }
            let mut body = vec![0; length];
            socket.read_exact(&mut body)?;
            match kind {
                HEARTBEAT => {}
                // The engine may have stopped already. Its backpressure bounds this queue.
                DATA => drop(to_engine.send(body)),
                MESSAGE => {
                    let message = cbor::decode(&body).map_err(io::Error::other)?;
                    self.inbox.lock().messages.push_back(message);
                    signal.raise();
                }
                _ => return Err(io::Error::other(format!("unknown frame kind {kind}"))),
            }
        }
    }

    fn wait_until_lost(&self, timeout: Duration) -> bool {
        let mut inbox = self.inbox.lock();
        self.closed.wait_while_for(&mut inbox, |inbox| inbox.lost.is_none(), timeout);
        inbox.lost.is_some()
    }
}
