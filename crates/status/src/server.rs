use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{join_all, select};
use holdpoint_runtime::JobHandle;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::hosts::Hosts;
use crate::routes::Routes;
use crate::{connection, takeover};

/// Past this many the oldest is closed, so clients that stall cannot shut others out.
const MAX_CONNECTIONS: usize = 64;

/// The wait after a failed `accept`, such as when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How often an address is tried that an earlier run still has.
const BIND_EVERY: Duration = Duration::from_millis(100);

/// How long a server stays for those who have yet to learn that its job is over.
const LINGER: Duration = Duration::from_secs(2);

/// How long their answers then have to get out.
const FLUSH: Duration = Duration::from_millis(250);

type Connections = VecDeque<tokio::task::JoinHandle<()>>;

/// Why the page cannot be served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The address is malformed. Mend it.
    #[error("`{address}` is no address for the status page; give PORT or HOST:PORT")]
    #[non_exhaustive]
    Address {
        /// What was given.
        address: String,
    },
    /// The address is taken or is not this machine's, or the system refused. Try another, or later.
    #[error("cannot serve the status page at {address}")]
    #[non_exhaustive]
    Listen {
        /// What was given.
        address: String,
        /// What the system said.
        source: io::Error,
    },
}

/// Where a status page is to be served.
#[derive(Clone, Debug)]
#[must_use]
pub struct StatusPage {
    address: String,
    hosts: Vec<String>,
}

impl StatusPage {
    /// Takes `HOST:PORT`, or a bare port, which is on loopback.
    pub fn at(address: impl Into<String>) -> Self {
        Self { address: address.into(), hosts: Vec::new() }
    }

    /// Lets browsers reach the page by this name, as well as by an IP address, `localhost` and the
    /// name in its address. Others are refused, since a web site could point its own name here.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Starts serving `job`, which need not be running yet.
    ///
    /// If the address is taken, it asks the page there whose it is. If that is an earlier run of the
    /// same job, which this one is about to replace, it [waits](StatusServer::is_waiting) for the address.
    ///
    /// # Errors
    /// [`Error::Address`] or [`Error::Listen`].
    pub fn serve(self, job: JobHandle) -> Result<StatusServer, Error> {
        let (host, port) = self.address.rsplit_once(':').unwrap_or(("", &self.address));
        let port = port.parse::<u16>().ok().filter(|_| !host.contains('/'));
        let port = port.ok_or_else(|| Error::Address { address: self.address.clone() })?;
        let started = match host {
            "" => self.start((Ipv4Addr::LOCALHOST, port), host, job),
            _ => self.start(&self.address, host, job),
        };
        started.map_err(|source| Error::Listen { address: self.address, source })
    }

    fn start(
        &self,
        at: impl ToSocketAddrs,
        host: &str,
        job: JobHandle,
    ) -> io::Result<StatusServer> {
        let (address, listener) = bind(&Vec::from_iter(at.to_socket_addrs()?), &job)?;
        let is_waiting = Arc::new(AtomicBool::new(listener.is_none()));
        let waits = Arc::clone(&is_waiting);
        let names = self.hosts.iter().map(String::as_str).chain([host]);
        let routes = Arc::new(Routes::new(job, Hosts::new(names), address.ip().is_loopback()));
        let ((stop, stopped), (ready, is_ready)) = (oneshot::channel(), std::sync::mpsc::channel());
        // The runtime is made and dropped on its own thread, as the caller's may be in another.
        let thread = thread::Builder::new().name("holdpoint-status".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let served = runtime.and_then(|runtime| {
                runtime.block_on(async {
                    let listener = listener.map(TcpListener::from_std).transpose()?;
                    let _ = ready.send(Ok(()));
                    let (mut open, mut was_watched) = (Connections::new(), false);
                    let serving = async {
                        let listener = match listener {
                            Some(listener) => listener,
                            None => bind_when_free(address).await,
                        };
                        waits.store(false, Ordering::Relaxed);
                        accept(listener, &routes, &mut open).await;
                    };
                    let closing = async {
                        let _ = stopped.await;
                        was_watched = timeout(LINGER, routes.tell_of_the_end()).await != Ok(false);
                    };
                    select(pin!(serving), pin!(closing)).await;
                    if was_watched {
                        let _ = timeout(FLUSH, join_all(open)).await;
                    }
                    Ok(())
                })
            });
            let _ = ready.send(served);
        })?;
        is_ready.recv().map_err(io::Error::other)??;
        Ok(StatusServer { address, is_waiting, running: Some((stop, thread)) })
    }
}

/// The first of `addresses` that can be had, with no listener if an earlier run of `job` has it.
fn bind(
    addresses: &[SocketAddr],
    job: &JobHandle,
) -> io::Result<(SocketAddr, Option<std::net::TcpListener>)> {
    let mut failure = io::Error::other("its host has no address");
    for &address in addresses {
        let mut bound = std::net::TcpListener::bind(address);
        if bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse) {
            if takeover::is_held_by_earlier_run(address, &job.status()) {
                return Ok((address, None));
            }
            // That run may have ended just before it was asked.
            bound = std::net::TcpListener::bind(address);
        }
        match bound {
            Ok(listener) => {
                listener.set_nonblocking(true)?;
                return Ok((listener.local_addr()?, Some(listener)));
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn bind_when_free(address: SocketAddr) -> TcpListener {
    loop {
        match TcpListener::bind(address).await {
            Ok(listener) => return listener,
            Err(_) => sleep(BIND_EVERY).await,
        }
    }
}

async fn accept(listener: TcpListener, routes: &Arc<Routes>, open: &mut Connections) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                open.retain(|connection| !connection.is_finished());
                if open.len() == MAX_CONNECTIONS {
                    open.pop_front().inspect(|oldest| oldest.abort());
                }
                open.push_back(tokio::spawn(connection::serve(stream, Arc::clone(routes))));
                // A request that has come is answered before a flood can make it the oldest.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                tracing::debug!(%error, "the status page cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// A status page that is being served. Dropping it closes the port and every connection.
///
/// If the job is over by then, the drop first waits up to two seconds for open pages, and for other
/// clients that keep asking, to learn how it ended.
#[derive(Debug)]
#[must_use = "the page is served only until this is dropped"]
pub struct StatusServer {
    address: SocketAddr,
    is_waiting: Arc<AtomicBool>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl StatusServer {
    /// The address on which it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether an earlier run of the job still has that address. The page is served as soon as that
    /// run has let it go.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::Relaxed)
    }
}

impl Drop for StatusServer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
