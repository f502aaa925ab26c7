//! Finds the other processes: each dials those with a lower index, and listens for the rest.

use std::collections::{BTreeMap, VecDeque};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::{Condvar, Mutex};

use crate::handshake::{self, HandshakeError, Hello, Role};
use crate::{Link, MeshError, Settings};

const REDIAL: Duration = Duration::from_millis(50);
const REDIAL_AFTER_REFUSAL: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Callers beyond this many, on top of the peers, push out the one that has been at it longest.
const MAX_HANDSHAKES: usize = 64;

/// Anyone who reaches the port can cause a warning, so they must not be able to fill the log.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);

/// Makes links to all other processes, and new ones after they are lost. It lives as long as the
/// job runs, across restarts.
pub struct Mesh {
    shared: Arc<Shared>,
    listening: Option<(SocketAddr, JoinHandle<()>)>,
}

struct Shared {
    settings: Settings,
    hello: Hello,
    waker: Waker,
    state: Mutex<State>,
    closing: Condvar,
}

struct State {
    /// Links that have not been taken yet.
    fresh: BTreeMap<usize, Link>,
    /// The peers to dial.
    wanted: Vec<usize>,
    has_met: bool,
    refusal: Option<String>,
    /// When a caller that proved nothing was last warned of.
    warned_at: Option<Instant>,
    closed: bool,
}

impl Mesh {
    /// Starts to listen. A peer whose `facts` differ is refused, with the name of the first that
    /// does. `waker` is woken whenever the mesh or one of its links may have news.
    ///
    /// # Errors
    /// If the settings are wrong, or the port cannot be had.
    pub fn open(
        settings: Settings,
        facts: BTreeMap<String, String>,
        waker: Waker,
    ) -> Result<Self, MeshError> {
        settings.check()?;
        let listener = listen(&settings)?;
        let spawn_error =
            |cause| MeshError::System { doing: "start the threads that reach peers".into(), cause };
        let address = listener.local_addr().map_err(spawn_error)?;
        let state = Mutex::new(State {
            fresh: BTreeMap::new(),
            wanted: Vec::new(),
            has_met: false,
            refusal: None,
            warned_at: None,
            closed: false,
        });
        let hello = Hello { process: settings.index, facts };
        let shared = Arc::new(Shared { settings, hello, waker, state, closing: Condvar::new() });
        let accepting = Arc::clone(&shared);
        let thread = spawn("accept", move || accepting.accept(&listener)).map_err(spawn_error)?;
        let mesh = Self { shared, listening: Some((address, thread)) };
        for peer in 0..mesh.shared.settings.index {
            let shared = Arc::clone(&mesh.shared);
            spawn("dial", move || shared.dial(peer)).map_err(spawn_error)?;
        }
        Ok(mesh)
    }

    /// Says which peers this process lacks. Those with a lower index are dialled until their link
    /// has been taken; the others call by themselves.
    pub fn dial(&self, wanted: &[usize]) {
        self.shared.state.lock().wanted = wanted.to_vec();
    }

    /// A new link, if there is one. It replaces any earlier link to the same peer.
    ///
    /// # Errors
    /// [`MeshError::Refused`] if this process differs from a peer, before [`met`](Self::met).
    pub fn take_link(&self) -> Result<Option<Link>, MeshError> {
        let mut state = self.shared.state.lock();
        if let Some(refusal) = state.refusal.take() {
            return Err(MeshError::Refused(refusal));
        }
        state.fresh.retain(|_, link| !link.is_lost());
        let Some((peer, link)) = state.fresh.pop_first() else { return Ok(None) };
        state.wanted.retain(|&wanted| wanted != peer);
        Ok(Some(link))
    }

    /// Says that all processes have met. From now on a peer that differs is the newcomer, and is
    /// turned away with a warning.
    pub fn met(&self) {
        self.shared.state.lock().has_met = true;
    }
}

impl fmt::Debug for Mesh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mesh").field(&self.shared.settings).finish()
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

fn listen(settings: &Settings) -> Result<TcpListener, MeshError> {
    let host = settings.listen_on.as_ref().unwrap_or(&settings.hosts[settings.index]);
    let failed = |cause| MeshError::System { doing: format!("listen on {host}"), cause };
    let addresses: Vec<_> = host.to_socket_addrs().map_err(failed)?.collect();
    if settings.secret.is_empty() && addresses.iter().any(|address| !address.ip().is_loopback()) {
        return Err(MeshError::Usage(format!(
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
            if shaking.len() >= MAX_HANDSHAKES + self.settings.hosts.len()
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
        let later = self.settings.index + 1..self.settings.hosts.len();
        let handle = socket.try_clone();
        match self.connect(socket, Role::Listener, later) {
            Ok(()) => return,
            Err(cause @ HandshakeError::Different(_)) => self.refuse(&caller, &cause),
            Err(HandshakeError::Broken(cause)) => {
                tracing::debug!(caller, %cause, "turned a caller away");
            }
            Err(cause) => self.warn_of(&caller, &cause),
        }
        let _ = handle.and_then(|handle| handle.shutdown(Shutdown::Write));
    }

    /// A caller that has not proved the secret may be a stranger, so it cannot end the job. But it may
    /// also be the peer that this process waits for, and the secret here may be the wrong one.
    fn warn_of(&self, caller: &str, cause: &HandshakeError) {
        let mut state = self.state.lock();
        if state.warned_at.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS) {
            state.warned_at = Some(Instant::now());
            drop(state);
            tracing::warn!(
                "turned away the caller at {caller}: {cause}. If it belongs to this job, the two \
                 cannot meet until one of them is changed"
            );
        }
    }

    fn dial(&self, peer: usize) {
        let host = &self.settings.hosts[peer];
        let mut delay = Duration::ZERO;
        while self.pause(delay) {
            delay = REDIAL;
            let state = self.state.lock();
            if !state.wanted.contains(&peer) || state.fresh.contains_key(&peer) {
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
        let connection = handshake::shake(socket, role, &self.settings.secret, &self.hello)?;
        let peer = connection.peer;
        if !expected.contains(&peer) {
            return Err(HandshakeError::Different(format!("it says that it is process {peer}")));
        }
        let link = Link::start(connection, self.settings.timeout, self.waker.clone())?;
        let mut state = self.state.lock();
        let unused = if state.closed { Some(link) } else { state.fresh.insert(peer, link) };
        drop(state);
        self.waker.wake_by_ref();
        drop(unused);
        Ok(())
    }

    fn refuse(&self, address: &str, cause: &HandshakeError) {
        let message = format!("refused the peer at {address}: {cause}");
        tracing::warn!("{message}");
        let mut state = self.state.lock();
        if !state.has_met {
            state.refusal = Some(message);
            drop(state);
            self.waker.wake_by_ref();
        }
    }

    /// Waits, and returns whether the mesh is still open.
    fn pause(&self, delay: Duration) -> bool {
        let mut state = self.state.lock();
        self.closing.wait_while_for(&mut state, |state| !state.closed, delay);
        !state.closed
    }
}
