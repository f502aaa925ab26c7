//! Two processes as threads, on loopback sockets, with a relay between them that sees every byte.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::thread;
use std::time::Duration;

use holdpoint_mesh::{Link, Mesh, MeshError, Settings};
use parking_lot::Mutex;

const PATIENCE: Duration = Duration::from_secs(60);

/// Addresses with ports below those that outgoing connections get.
fn hosts<const N: usize>() -> [String; N] {
    let mut free = std::iter::repeat_with(|| ("127.0.0.1", fastrand::u16(10_000..32_000)))
        .filter_map(|address| TcpListener::bind(address).ok());
    [(); N].map(|()| free.next().unwrap()).map(|held| held.local_addr().unwrap().to_string())
}

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

struct Process {
    mesh: Mesh,
    woken: mpsc::Receiver<()>,
}

impl Process {
    fn open(hosts: &[String], index: usize, listen_on: &str, secret: &str) -> Self {
        let settings = Settings {
            listen_on: Some(listen_on.to_owned()),
            secret: secret.to_owned(),
            timeout: PATIENCE,
            ..Settings::new(hosts.to_vec(), index)
        };
        let facts = [("the job's name".to_owned(), "confidential".to_owned())].into();
        let (wake, woken) = mpsc::channel();
        let mesh = Mesh::open(settings, facts, Waker::from(Arc::new(Bell(wake)))).unwrap();
        mesh.dial(&[0]);
        Self { mesh, woken }
    }

    fn wait<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        loop {
            match found() {
                Some(found) => return found,
                None => self.woken.recv_timeout(PATIENCE).unwrap(),
            }
        }
    }

    fn link(&self) -> Result<Link, MeshError> {
        self.wait(|| self.mesh.take_link().transpose())
    }

    fn receive(&self, link: &Link) -> Result<String, String> {
        self.wait(|| link.receive().transpose()).map(|bytes| String::from_utf8(bytes).unwrap())
    }
}

/// Process 1 reaches process 0 through a relay, which keeps what it passes towards process 0.
struct Pair {
    processes: [Process; 2],
    links: [Link; 2],
    behind_relay: String,
    relay: Arc<Mutex<Relay>>,
}

#[derive(Default)]
struct Relay {
    seen: Vec<u8>,
    /// What to do to the next bytes.
    fault: Option<fn(&mut Vec<u8>)>,
}

impl Pair {
    fn new() -> Self {
        let [first, second, behind_relay] = hosts();
        let (listener, hosts) = (TcpListener::bind(&first).unwrap(), [first, second]);
        let open = |index, address| Process::open(&hosts, index, address, "sesame");
        let processes = [open(0, &behind_relay), open(1, &hosts[1])];
        let relay = Arc::<Mutex<Relay>>::default();
        let (shared, target) = (Arc::clone(&relay), behind_relay.clone());
        thread::spawn(move || {
            let (caller, called) = (listener.accept().unwrap().0, TcpStream::connect(target)?);
            thread::scope(|scope| {
                scope.spawn(|| {
                    let _ = std::io::copy(&mut &called, &mut &caller);
                    caller.shutdown(Shutdown::Write)
                });
                let mut buffer = [0; 4096];
                while let Ok(read @ 1..) = (&caller).read(&mut buffer) {
                    let (mut bytes, mut relay) = (buffer[..read].to_vec(), shared.lock());
                    relay.seen.extend(&bytes);
                    relay.fault.take().inspect(|fault| fault(&mut bytes));
                    drop(relay);
                    let _ = (&called).write_all(&bytes);
                }
                called.shutdown(Shutdown::Write)
            })
        });
        let links = processes.each_ref().map(|process| process.link().unwrap());
        Self { processes, links, behind_relay, relay }
    }

    fn pass(&self, message: &str) -> Result<String, String> {
        self.links[1].send(message.as_bytes());
        self.processes[0].receive(&self.links[0])
    }
}

#[test]
fn messages_and_bytes_of_any_size_arrive_whole_and_in_order() {
    let (mut pair, mut random) = (Pair::new(), fastrand::Rng::with_seed(1));
    let ((_, arrived), (sender, _)) =
        (pair.links[0].data_ends().unwrap(), pair.links[1].data_ends().unwrap());
    let mut sent = Vec::new();
    let around_a_frame = 65_510..65_522;
    let sizes: Vec<_> = (0..20).map(|_| random.usize(..300)).collect();
    for size in [0, 200_000].into_iter().chain(around_a_frame).chain(sizes) {
        let text: String = (0..size).map(|_| random.alphanumeric()).collect();
        sender.send(text.as_bytes());
        sent.extend(text.bytes());
        assert!(pair.pass(&text) == Ok(text), "a message of {size} bytes");
    }
    pair.links[1].close();
    assert!(arrived.iter().flatten().eq(sent));
    assert_eq!(pair.processes[0].receive(&pair.links[0]).unwrap_err(), "connection closed");
}

#[test]
fn nothing_can_be_read_on_the_way() {
    let mut pair = Pair::new();
    pair.links[1].data_ends().unwrap().0.send(b"a card number");
    pair.pass("a private word").unwrap();
    let seen = String::from_utf8_lossy(&pair.relay.lock().seen).into_owned();
    assert!(seen.starts_with("holdpnt2"), "the relay sees the connection");
    for word in ["sesame", "confidential", "card", "private"] {
        assert!(!seen.contains(word), "{word} was sent in the clear");
    }
}

#[test]
fn a_frame_that_is_changed_or_repeated_ends_the_link() {
    let changed = Err("bytes were changed on their way".to_owned());
    let pair = Pair::new();
    pair.relay.lock().fault = Some(|bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_eq!(pair.pass("pay 10"), changed);

    let pair = Pair::new();
    pair.relay.lock().fault = Some(|bytes| bytes.extend_from_within(..));
    assert_eq!(pair.pass("pay 10").unwrap(), "pay 10");
    assert_eq!(pair.processes[0].receive(&pair.links[0]), changed);
}

#[test]
fn a_recorded_connection_makes_no_link_when_it_is_played_again() {
    let pair = Pair::new();
    let mut again = TcpStream::connect(&pair.behind_relay).unwrap();
    again.set_read_timeout(Some(PATIENCE)).unwrap();
    again.write_all(&pair.relay.lock().seen).unwrap();
    again.read_to_end(&mut Vec::new()).unwrap();
    assert!(pair.processes[0].mesh.take_link().unwrap().is_none());
}

#[test]
fn a_dialler_with_another_secret_is_refused_and_the_listener_waits_on() {
    let hosts: [_; 2] = hosts();
    let first = Process::open(&hosts, 0, &hosts[0], "sesame");
    let error = Process::open(&hosts, 1, &hosts[1], "guess").link().unwrap_err();
    assert!(error.to_string().ends_with("it has another secret"), "{error}");
    let second = Process::open(&hosts, 1, &hosts[1], "sesame");
    assert_eq!([second.link().unwrap(), first.link().unwrap()].map(|link| link.peer()), [0, 1]);
}

#[test]
fn a_peer_of_release_1_is_named_as_such() {
    let hosts: [_; 2] = hosts();
    let old = TcpListener::bind(&hosts[0]).unwrap();
    thread::spawn(move || {
        let mut socket = old.accept()?.0;
        socket.write_all(&[&b"holdpnt1"[..], &[7; 32]].concat())?;
        socket.read_to_end(&mut Vec::new())
    });
    let error = Process::open(&hosts, 1, &hosts[1], "sesame").link().unwrap_err();
    assert!(error.to_string().ends_with("upgrade all processes together"), "{error}");
}
