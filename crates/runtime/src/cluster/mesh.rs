//! Finds the other processes: each dials those with a lower index, and listens for the rest.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::handshake::{self, HandshakeError, Role};
use super::{Hello, Link, Processes};
use crate::signal::Signal;
use crate::{Error, ErrorKind};

const REDIAL: Duration = Duration::from_millis(50);
const REDIAL_AFTER_REFUSAL: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Callers beyond this many, on top of the peers, push out the one that has been at it longest.
const MAX_HANDSHAKES: usize = 64;

/// Lives as long as the job runs, across restarts.
pub(crate) struct Mesh {
    shared: Arc<Shared>,
    listening: Option<(SocketAddr, JoinHandle<()>)>,
}

struct Shared {
    processes: Processes,
    hello: Hello,
    signal: Signal,
    state: Mutex<State>,
    closing: Condvar,
}

#[derive(Default)]
struct State {
    /// Links that no run has used yet.
    fresh: BTreeMap<usize, Link>,
    dialling: bool,
    /// Once the processes have met, a peer that differs is the newcomer, and it is the one to go.
    has_met: bool,
    refusal: Option<Error>,
    closed: bool,
}

impl Mesh {
    pub(crate) fn open(processes: Processes, hello: Hello, signal: Signal) -> Result<Self, Error> {
        let listener = listen(&processes)?;
        let spawn_error = |cause| Error::system("start the threads that reach peers", &cause);
        let address = listener.local_addr().map_err(spawn_error)?;
        let state = Mutex::default();
        let shared = Arc::new(Shared { processes, hello, signal, state, closing: Condvar::new() });
        let accepting = Arc::clone(&shared);
        let thread = spawn("accept", move || accepting.accept(&listener)).map_err(spawn_error)?;
        let mesh = Self { shared, listening: Some((address, thread)) };
        for peer in 0..mesh.shared.processes.index {
            let shared = Arc::clone(&mesh.shared);
            spawn("dial", move || shared.dial(peer)).map_err(spawn_error)?;
        }
        Ok(mesh)
    }

    /// A link to every peer in order, or the peers that are still missing. The signal is raised
    /// when the answer may have changed.
    pub(crate) fn gather(&self) -> Result<Result<Vec<Link>, Vec<usize>>, Error> {
        let processes = &self.shared.processes;
        let mut state = self.shared.state.lock();
        if let Some(refusal) = state.refusal.take() {
            return Err(refusal);
        }
        state.fresh.retain(|_, link| !link.is_lost());
        let peers = (0..processes.hosts.len()).filter(|&peer| peer != processes.index);
        let missing: Vec<_> = peers.filter(|peer| !state.fresh.contains_key(peer)).collect();
        state.dialling = !missing.is_empty();
        if state.dialling {
            return Ok(Err(missing));
        }
        state.has_met = true;
        Ok(Ok(std::mem::take(&mut state.fresh).into_values().collect()))
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.shared.closing.notify_all();
        drop(std::mem::take(&mut self.shared.state.lock().fresh));
        // Only a caller ends a wait in `accept`, and the port is free once that thread has gone.
        if let Some((mut address, thread)) = self.listening.take() {
            if address.ip().is_unspecified() {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            if TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).is_ok() {
                let _ = thread.join();
            }
        }
    }
}

fn listen(processes: &Processes) -> Result<TcpListener, Error> {
    let host = processes.listen_on.as_ref().unwrap_or(&processes.hosts[processes.index]);
    let failed = |cause| Error::system(&format!("listen on {host}"), &cause);
    let addresses: Vec<_> = host.to_socket_addrs().map_err(failed)?.collect();
    if processes.secret.is_empty() && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(Error::usage(format!(
            "{host} can be reached from other machines, so the job needs a secret"
        )));
    }
    TcpListener::bind(&addresses[..]).map_err(failed)
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(format!("holdpoint-{name}")).spawn(body)
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        let mut shaking = VecDeque::<(JoinHandle<()>, TcpStream)>::new();
        for socket in listener.incoming() {
            if self.state.lock().closed {
                return;
            }
            shaking.retain(|(thread, _)| !thread.is_finished());
            if shaking.len() >= MAX_HANDSHAKES + self.processes.hosts.len()
                && let Some((_, oldest)) = shaking.pop_front()
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            let shared = Arc::clone(&self);
            let started = socket.and_then(|socket| {
                let handle = socket.try_clone()?;
                Ok((spawn("greet", move || shared.greet(socket))?, handle))
            });
            match started {
                Ok(started) => shaking.push_back(started),
                Err(cause) => {
                    tracing::warn!(%cause, "cannot take a connection");
                    self.pause(REDIAL);
                }
            }
        }
    }

    fn greet(&self, socket: TcpStream) {
        let caller = socket.peer_addr().map_or_else(|_| "a caller".into(), |at| at.to_string());
        let later = self.processes.index + 1..self.processes.hosts.len();
        let handle = socket.try_clone();
        match self.connect(socket, Role::Listener, later) {
            Ok(()) => return,
            Err(cause @ HandshakeError::Different(_)) => self.refuse(&caller, &cause),
            Err(cause) => tracing::debug!(caller, %cause, "turned a caller away"),
        }
        let _ = handle.and_then(|handle| handle.shutdown(Shutdown::Write));
    }

    fn dial(&self, peer: usize) {
        let host = &self.processes.hosts[peer];
        let mut delay = Duration::ZERO;
        while self.pause(delay) {
            delay = REDIAL;
            let state = self.state.lock();
            if !state.dialling || state.fresh.contains_key(&peer) {
                continue;
            }
            drop(state);
            let mut addresses = host.to_socket_addrs().into_iter().flatten();
            let socket =
                addresses.find_map(|at| TcpStream::connect_timeout(&at, CONNECT_TIMEOUT).ok());
            match socket.map(|socket| self.connect(socket, Role::Dialler, peer..peer + 1)) {
                None | Some(Ok(())) => {}
                Some(Err(HandshakeError::Broken(cause))) => {
                    tracing::debug!(host, %cause, "a peer did not answer");
                }
                Some(Err(cause)) => {
                    self.refuse(host, &cause);
                    delay = REDIAL_AFTER_REFUSAL;
                }
            }
        }
    }

    fn connect(
        &self,
        socket: TcpStream,
        role: Role,
        expected: std::ops::Range<usize>,
    ) -> Result<(), HandshakeError> {
        let peer = handshake::shake(&socket, role, self.processes.secret.as_bytes(), &self.hello)?;
        if !expected.contains(&peer) {
            return Err(HandshakeError::Different(format!("it says that it is process {peer}")));
        }
        let link = Link::start(peer, socket, self.processes.timeout, self.signal.clone())?;
        let mut state = self.state.lock();
        let unused = if state.closed { Some(link) } else { state.fresh.insert(peer, link) };
        drop(state);
        self.signal.raise();
        drop(unused);
        Ok(())
    }

    fn refuse(&self, address: &str, cause: &HandshakeError) {
        let message = format!("refused the peer at {address}: {cause}");
        tracing::warn!("{message}");
        let mut state = self.state.lock();
        if !state.has_met {
            state.refusal = Some(Error::new(ErrorKind::Incompatible, message));
            self.signal.raise();
        }
    }

    /// Waits, and returns whether the mesh is still open.
    fn pause(&self, delay: Duration) -> bool {
        let mut state = self.state.lock();
        self.closing.wait_while_for(&mut state, |state| !state.closed, delay);
        !state.closed
    }
}
