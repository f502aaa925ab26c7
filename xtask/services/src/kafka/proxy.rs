//! Stands between one test's clients and a broker, and loses, holds back or spoils their requests.
//!
//! A broker tells clients its own address, so the proxy puts its own port in those answers. That
//! gives each test a network of its own in front of the broker that all share.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, mem, thread};

/// The kinds of request that tests tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are Kafka's")]
pub enum Request {
    Produce,
    Fetch,
    ListOffsets,
    Metadata,
    FindCoordinator,
    SaslHandshake,
    InitProducerId,
    AddPartitionsToTxn,
    EndTxn,
    Other,
}

impl Request {
    fn of(frame: &[u8]) -> Self {
        match frame.get(4..6) {
            Some([0, 0]) => Self::Produce,
            Some([0, 1]) => Self::Fetch,
            Some([0, 2]) => Self::ListOffsets,
            Some([0, 3]) => Self::Metadata,
            Some([0, 10]) => Self::FindCoordinator,
            Some([0, 17]) => Self::SaslHandshake,
            Some([0, 22]) => Self::InitProducerId,
            Some([0, 24]) => Self::AddPartitionsToTxn,
            Some([0, 26]) => Self::EndTxn,
            _ => Self::Other,
        }
    }
}

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is answered.
    None,
    /// The connection closes before it takes effect.
    LoseRequest,
    /// It takes effect, and the connection closes without an answer.
    LoseReply,
    /// The connection closes, and the request arrives at [`KafkaProxy::deliver_delayed`].
    Delay,
    /// The first partition in the answer to a fetch gets this error code.
    FailFetch(i16),
}

type Injector = Arc<dyn Fn(Request) -> Fault + Send + Sync>;

#[derive(Default)]
struct State {
    injector: Option<Injector>,
    connections: HashMap<usize, TcpStream>,
    /// Requests that are still on their way, each with its connection to the broker.
    delayed: Vec<(TcpStream, Vec<u8>)>,
    is_down: bool,
    has_ended: bool,
}

struct Shared {
    address: SocketAddr,
    broker: SocketAddr,
    state: Mutex<State>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with the lock")
    }
}

/// A proxy for one broker's listener without TLS, on a free loopback port.
pub struct KafkaProxy(Arc<Shared>);

impl KafkaProxy {
    /// Starts a proxy for the broker at `127.0.0.1:PORT`.
    ///
    /// # Errors
    /// If that is no address, or no port is free.
    pub fn to(broker: &str) -> io::Result<Self> {
        let broker = broker.parse().map_err(io::Error::other)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let shared =
            Arc::new(Shared { address: listener.local_addr()?, broker, state: Mutex::default() });
        let proxy = Self(Arc::clone(&shared));
        thread::spawn(move || accept(&listener, &shared));
        Ok(proxy)
    }

    /// Its `HOST:PORT`.
    pub fn address(&self) -> String {
        self.0.address.to_string()
    }

    /// Asks `injector` about each request from now on. It may block, to hold that request back.
    pub fn inject(&self, injector: impl Fn(Request) -> Fault + Send + Sync + 'static) {
        self.0.lock().injector = Some(Arc::new(injector));
    }

    /// Lets the [delayed](Fault::Delay) requests arrive, waits for their answers, and counts them.
    ///
    /// # Errors
    /// If the broker has gone.
    pub fn deliver_delayed(&self) -> io::Result<usize> {
        let mut delayed = mem::take(&mut self.0.lock().delayed);
        for (broker, request) in &mut delayed {
            broker.write_all(request)?;
            read_frame(broker)?;
        }
        Ok(delayed.len())
    }

    /// Cuts every connection, and each new one until [`come_up`](Self::come_up).
    pub fn go_down(&self) {
        let mut state = self.0.lock();
        state.is_down = true;
        for (_, connection) in state.connections.drain() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Ends an outage.
    pub fn come_up(&self) {
        self.0.lock().is_down = false;
    }
}

impl fmt::Debug for KafkaProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaProxy").field(&self.0.address).finish()
    }
}

impl Drop for KafkaProxy {
    fn drop(&mut self) {
        self.go_down();
        self.0.lock().has_ended = true;
        // Wakes the thread that accepts, so that it sees the flag.
        let _ = TcpStream::connect(self.0.address);
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for (number, client) in listener.incoming().flatten().enumerate() {
        let mut state = shared.lock();
        if state.has_ended {
            return;
        }
        if let (false, Ok(clone)) = (state.is_down, client.try_clone()) {
            state.connections.insert(number, clone);
            let shared = Arc::clone(shared);
            thread::spawn(move || {
                // Either side may hang up at any time.
                let _ = relay(&shared, client);
                shared.lock().connections.remove(&number);
            });
        }
    }
}

/// Takes one request at a time, as the broker does on each connection.
fn relay(shared: &Shared, mut client: TcpStream) -> io::Result<()> {
    let mut broker = TcpStream::connect(shared.broker)?;
    client.set_nodelay(true)?;
    broker.set_nodelay(true)?;
    loop {
        let frame = read_frame(&mut client)?;
        let request = Request::of(&frame);
        let injector = shared.lock().injector.clone();
        let fault = injector.map_or(Fault::None, |injector| injector(request));
        match fault {
            Fault::LoseRequest => return Ok(()),
            Fault::Delay => {
                shared.lock().delayed.push((broker, frame));
                return Ok(());
            }
            _ => broker.write_all(&frame)?,
        }
        let mut reply = read_frame(&mut broker)?;
        match (fault, request) {
            (Fault::LoseReply, _) => return Ok(()),
            (Fault::FailFetch(code), Request::Fetch) => {
                // From version 13 on, topics are named by 16 bytes, so the place is fixed.
                if let Some(error) = reply.get_mut(41..43) {
                    error.copy_from_slice(&code.to_be_bytes());
                }
            }
            (_, Request::Metadata | Request::FindCoordinator) => readdress(shared, &mut reply),
            _ => {}
        }
        client.write_all(&reply)?;
    }
}

/// A request or an answer, with the length that precedes it.
fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
    stream.read_exact(&mut frame[4..])?;
    Ok(frame)
}

/// Every version of both answers has a host's name and then its port in four bytes.
fn readdress(shared: &Shared, reply: &mut [u8]) {
    let [from, to] = [shared.broker, shared.address]
        .map(|address| [&b"127.0.0.1\0\0"[..], &address.port().to_be_bytes()].concat());
    while let Some(at) = reply.windows(from.len()).position(|window| window == from) {
        reply[at..at + to.len()].copy_from_slice(&to);
    }
}
