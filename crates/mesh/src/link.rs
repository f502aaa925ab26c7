//! One encrypted connection to one peer: messages, data, heartbeats, and noticing that it has gone.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, BufReader};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::time::Duration;
use std::{fmt, thread};

use parking_lot::{Condvar, Mutex};

use crate::frame::{Decrypter, Encrypter, Received};
use crate::handshake::Connection;

/// How long a closing link waits for the peer to read its last message.
const LINGER: Duration = Duration::from_secs(1);

/// A connection to one peer. It carries messages, and beside them a stream of bytes.
pub struct Link {
    peer: usize,
    wire: Arc<Wire>,
    inbox: Arc<Inbox>,
    data: Option<mpsc::Receiver<Vec<u8>>>,
}

/// The sending end of a link's stream of bytes.
#[derive(Clone)]
pub struct DataSender(Arc<Wire>);

struct Wire {
    socket: TcpStream,
    encrypter: Mutex<Encrypter>,
}

struct Inbox {
    state: Mutex<InboxState>,
    closed: Condvar,
}

struct InboxState {
    messages: VecDeque<Vec<u8>>,
    lost: Option<String>,
}

impl Link {
    /// Starts the heartbeat. A peer that is silent for `timeout` is lost.
    pub(crate) fn start(
        connection: Connection,
        timeout: Duration,
        waker: Waker,
    ) -> io::Result<Self> {
        let Connection { peer, socket, encrypter, decrypter } = connection;
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(None)?;
        let wire = Arc::new(Wire { socket, encrypter: Mutex::new(encrypter) });
        let state = Mutex::new(InboxState { messages: VecDeque::new(), lost: None });
        let inbox = Arc::new(Inbox { state, closed: Condvar::new() });
        let (to_data, data) = mpsc::channel();
        let link = Self { peer, wire, inbox, data: Some(data) };

        let (wire, inbox) = (Arc::clone(&link.wire), Arc::clone(&link.inbox));
        thread::Builder::new().name(format!("holdpoint-peer-{peer}")).spawn(move || {
            let Err(cause) = inbox.fill(&wire.socket, decrypter, &to_data, &waker);
            inbox.state.lock().lost = Some(match cause.kind() {
                io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                    format!("silent for {timeout:?}")
                }
                io::ErrorKind::UnexpectedEof => "connection closed".to_owned(),
                _ => cause.to_string(),
            });
            // This also frees a writer that is stuck on a full socket.
            let _ = wire.socket.shutdown(Shutdown::Both);
            inbox.closed.notify_all();
            waker.wake_by_ref();
        })?;
        let (wire, inbox) = (Arc::clone(&link.wire), Arc::clone(&link.inbox));
        thread::Builder::new().name(format!("holdpoint-beat-{peer}")).spawn(move || {
            while !inbox.wait_until_lost(timeout / 5) {
                wire.write(|encrypter, socket| encrypter.heartbeat(socket));
            }
        })?;
        Ok(link)
    }

    /// A message that cannot be sent shows as the link being lost.
    pub fn send(&self, message: &[u8]) {
        self.wire.write(|encrypter, socket| encrypter.message(socket, message));
    }

    /// The index of the process at the other end.
    pub fn peer(&self) -> usize {
        self.peer
    }

    /// The next message, if one has come.
    ///
    /// # Errors
    /// Why the link was lost, once all that came before has been taken.
    pub fn receive(&self) -> Result<Option<Vec<u8>>, String> {
        let mut inbox = self.inbox.state.lock();
        match (inbox.messages.pop_front(), &inbox.lost) {
            (None, Some(cause)) => Err(cause.clone()),
            (message, _) => Ok(message),
        }
    }

    /// Sends no more. Closing both ways at once could reset the connection and lose the last message.
    pub fn close(&self) {
        let _ = self.wire.socket.shutdown(Shutdown::Write);
    }

    /// Whether nothing more will come. Messages may still wait to be received.
    pub fn is_lost(&self) -> bool {
        self.inbox.state.lock().lost.is_some()
    }

    /// Both ends of the stream of bytes, the first time that this is called. The bytes arrive in
    /// order but cut anew, and end when the link is lost. Their queue has no limit of its own, so
    /// that heartbeats are always read: the sender must hold back until its bytes have been used.
    pub fn data_ends(&mut self) -> Option<(DataSender, mpsc::Receiver<Vec<u8>>)> {
        Some((DataSender(Arc::clone(&self.wire)), self.data.take()?))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
        self.inbox.wait_until_lost(LINGER);
        let _ = self.wire.socket.shutdown(Shutdown::Both);
    }
}

impl DataSender {
    /// Waits while the socket is full. Bytes that cannot be sent show as the link being lost.
    pub fn send(&self, bytes: &[u8]) {
        self.0.write(|encrypter, socket| encrypter.data(socket, bytes));
    }
}

impl Wire {
    fn write(&self, write: impl FnOnce(&mut Encrypter, &TcpStream) -> io::Result<()>) {
        let mut encrypter = self.encrypter.lock();
        if write(&mut encrypter, &self.socket).is_err() {
            // Nothing may follow a gap. The peer then closes its side, which our reader reports.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
    }
}

impl Inbox {
    fn fill(
        &self,
        socket: &TcpStream,
        mut decrypter: Decrypter,
        to_data: &mpsc::Sender<Vec<u8>>,
        waker: &Waker,
    ) -> io::Result<Infallible> {
        let mut socket = BufReader::with_capacity(1 << 14, socket);
        loop {
            match decrypter.read(&mut socket)? {
                Received::Heartbeat => {}
                // Whoever took the stream may have stopped already.
                Received::Data(bytes) => drop(to_data.send(bytes)),
                Received::Message(message) => {
                    self.state.lock().messages.push_back(message);
                    waker.wake_by_ref();
                }
            }
        }
    }

    fn wait_until_lost(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        self.closed.wait_while_for(&mut state, |state| state.lost.is_none(), timeout);
        state.lost.is_some()
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link").field("peer", &self.peer).finish_non_exhaustive()
    }
}

impl fmt::Debug for DataSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataSender").finish_non_exhaustive()
    }
}
