//! A stand-in for one Kafka broker, in memory and in this process.
//!
//! It exists because exactly-once output can only be tested against a broker that hides aborted and
//! open transactions from readers, and fences replaced producers. librdkafka's mock cluster does
//! neither. It speaks one version of each request that librdkafka needs, and has no replication,
//! group membership, compaction or TLS.

mod admin;
mod data;
mod log;
mod transactions;
mod wire;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use self::log::{Topic, Topics};
use self::transactions::Transactions;
use self::wire::{Reader, Writer};

const BROKERS: &str = "HOLDPOINT_TEST_KAFKA";
const MAX_REQUEST_BYTES: usize = 100 << 20;

/// The kinds of request that the broker answers, by their numbers in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are Kafka's")]
pub enum Request {
    Produce = 0,
    Fetch = 1,
    ListOffsets = 2,
    Metadata = 3,
    OffsetCommit = 8,
    OffsetFetch = 9,
    FindCoordinator = 10,
    SaslHandshake = 17,
    ApiVersions = 18,
    CreateTopics = 19,
    DeleteTopics = 20,
    DeleteRecords = 21,
    InitProducerId = 22,
    AddPartitionsToTxn = 24,
    EndTxn = 26,
    DescribeConfigs = 32,
    SaslAuthenticate = 36,
    CreatePartitions = 37,
}

type Handler = fn(&Shared, &mut Reader<'_>, &mut Writer) -> io::Result<()>;

/// Each request with the one version of it that is spoken.
const HANDLERS: &[(Request, i16, Handler)] = &[
    (Request::Produce, 7, data::produce),
    (Request::Fetch, 10, data::fetch),
    (Request::ListOffsets, 2, data::list_offsets),
    (Request::Metadata, 4, admin::metadata),
    (Request::OffsetCommit, 2, data::commit_offsets),
    (Request::OffsetFetch, 1, data::fetch_offsets),
    (Request::FindCoordinator, 1, admin::find_coordinator),
    (Request::SaslHandshake, 1, admin::sasl_handshake),
    (Request::ApiVersions, 3, admin::api_versions),
    (Request::CreateTopics, 4, admin::create_topics),
    (Request::DeleteTopics, 1, admin::delete_topics),
    (Request::DeleteRecords, 0, admin::delete_records),
    (Request::InitProducerId, 0, transactions::init_producer),
    (Request::AddPartitionsToTxn, 0, transactions::add_partitions),
    (Request::EndTxn, 1, transactions::end),
    (Request::DescribeConfigs, 0, admin::describe_configs),
    (Request::SaslAuthenticate, 0, admin::sasl_authenticate),
    (Request::CreatePartitions, 0, admin::create_partitions),
];

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is answered.
    None,
    /// The connection closes before it takes effect.
    LoseRequest,
    /// It takes effect, and the connection closes without an answer.
    LoseReply,
}

type Injector = Arc<dyn Fn(Request) -> Fault + Send + Sync>;

#[derive(Default)]
struct State {
    topics: Topics,
    transactions: Transactions,
    group_offsets: BTreeMap<(String, String, i32), i64>,
    password: Option<String>,
    injector: Option<Injector>,
    connections: HashMap<usize, TcpStream>,
    is_down: bool,
    has_ended: bool,
}

struct Shared {
    address: SocketAddr,
    state: Mutex<State>,
    /// Signalled after each request that may give a waiting fetch something to read.
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut guard = self.state.lock().expect("a handler panicked");
        let State { transactions, topics, .. } = &mut *guard;
        transactions.abort_overdue(topics);
        guard
    }
}

/// A stand-in broker on a free loopback port. As Kafka does by default, it makes a missing topic
/// for any client that allows that.
pub struct Kafka(Arc<Shared>);

impl Kafka {
    /// The `HOST:PORT` of the broker that all tests share, which may be a real one.
    ///
    /// # Errors
    /// Outside `cargo xtask services`.
    pub fn shared() -> io::Result<String> {
        crate::variable(BROKERS)
    }

    /// Starts a broker for one test, which may inject faults.
    ///
    /// # Errors
    /// If no port is free.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared { address, state: Mutex::default(), changed: Condvar::new() });
        let broker = Self(Arc::clone(&shared));
        thread::spawn(move || accept(&listener, &shared));
        Ok(broker)
    }

    /// Its `HOST:PORT`.
    pub fn address(&self) -> String {
        self.0.address.to_string()
    }

    /// The variable that makes this the shared broker of a child process's tests.
    pub fn test_variable(&self) -> (&'static str, String) {
        (BROKERS, self.address())
    }

    /// Makes an empty topic, for a test that has no client of its own.
    pub fn create_topic(&self, name: &str, partitions: usize) {
        self.0.lock().topics.0.insert(name.to_owned(), Topic::new(partitions));
    }

    /// Asks `injector` about each request from now on. It may block, to hold that request back.
    pub fn inject(&self, injector: impl Fn(Request) -> Fault + Send + Sync + 'static) {
        self.0.lock().injector = Some(Arc::new(injector));
    }

    /// Cuts every connection, and each new one until [`come_up`](Self::come_up).
    pub fn go_down(&self) {
        let mut state = self.0.lock();
        state.is_down = true;
        for (_, connection) in state.connections.drain() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Ends an outage, with all data as it was.
    pub fn come_up(&self) {
        self.0.lock().is_down = false;
    }

    /// Does what a month without clients does: aborts open transactions, and forgets transactional
    /// ids and groups' offsets.
    pub fn let_a_month_pass(&self) {
        let state = &mut *self.0.lock();
        state.transactions.forget_all(&mut state.topics);
        state.group_offsets.clear();
    }

    /// How many transactions hold readers back.
    pub fn open_transactions(&self) -> usize {
        self.0.lock().transactions.open()
    }

    /// Makes new connections prove this password, with SASL PLAIN and any user name.
    pub fn require_password(&self, password: &str) {
        self.0.lock().password = Some(password.to_owned());
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kafka").field(&self.0.address).finish()
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        self.go_down();
        self.0.lock().has_ended = true;
        // Wakes the thread that accepts, so that it sees the flag.
        let _ = TcpStream::connect(self.0.address);
    }
}

fn accept(listener: &TcpListener, shared: &Arc<Shared>) {
    for (number, stream) in listener.incoming().flatten().enumerate() {
        let mut state = shared.lock();
        if state.has_ended {
            return;
        }
        if let (false, Ok(clone)) = (state.is_down, stream.try_clone()) {
            state.connections.insert(number, clone);
            let shared = Arc::clone(shared);
            thread::spawn(move || {
                // Like a real broker, it answers anything wrong by hanging up.
                let _ = serve(&shared, stream);
                shared.lock().connections.remove(&number);
            });
        }
    }
}

fn serve(shared: &Shared, mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut is_trusted = shared.lock().password.is_none();
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > MAX_REQUEST_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut frame = vec![0; length];
        stream.read_exact(&mut frame)?;

        let mut body = Reader::new(&frame);
        let (key, version, correlation) = (body.i16()?, body.i16()?, body.i32()?);
        let _client = body.string()?;
        let known = HANDLERS.iter().find(|entry| (entry.0 as i16, entry.1) == (key, version));
        let &(request, _, handler) = known.ok_or(io::ErrorKind::Unsupported)?;
        let is_greeting = matches!(
            request,
            Request::ApiVersions | Request::SaslHandshake | Request::SaslAuthenticate
        );
        let injector = shared.lock().injector.clone();
        let fault = injector.map_or(Fault::None, |injector| injector(request));
        if fault == Fault::LoseRequest || !(is_trusted || is_greeting) {
            return Ok(());
        }

        let mut reply = Writer::default();
        handler(shared, &mut body, reply.i32(correlation))?;
        if request == Request::SaslAuthenticate {
            is_trusted = reply.0[4..6] == wire::NO_ERROR.to_be_bytes();
        } else if request != Request::Fetch {
            shared.changed.notify_all();
        }
        if fault == Fault::LoseReply {
            return Ok(());
        }
        stream.write_all(&Writer::default().bytes(&reply.0).0)?;
    }
}
