use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures::channel::oneshot;
use holdpoint_runtime::JobHandle;
use tokio::net::TcpListener;

use crate::connection;
use crate::hosts::Hosts;
use crate::routes::Routes;

/// Past this many the oldest is closed, so clients that stall cannot shut others out.
const MAX_CONNECTIONS: usize = 64;

/// The wait after a failed `accept`, such as when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
        let listener = std::net::TcpListener::bind(at)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let names = self.hosts.iter().map(String::as_str).chain([host]);
        let routes = Routes::new(job, Hosts::new(names), address.ip().is_loopback());
        let ((stop, stopped), (ready, is_ready)) = (oneshot::channel(), std::sync::mpsc::channel());
        // The runtime is made and dropped on its own thread, as the caller's may be in another.
        let thread = thread::Builder::new().name("holdpoint-status".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let served = runtime.and_then(|runtime| {
                runtime.block_on(async {
                    let accepting = accept(TcpListener::from_std(listener)?, Arc::new(routes));
                    let _ = ready.send(Ok(()));
                    futures::future::select(pin!(accepting), stopped).await;
                    Ok(())
                })
            });
            let _ = ready.send(served);
        })?;
        is_ready.recv().map_err(io::Error::other)??;
        Ok(StatusServer { address, running: Some((stop, thread)) })
    }
}

async fn accept(listener: TcpListener, routes: Arc<Routes>) {
    let mut open = VecDeque::<tokio::task::JoinHandle<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                open.retain(|connection| !connection.is_finished());
                if open.len() == MAX_CONNECTIONS {
                    open.pop_front().inspect(|oldest| oldest.abort());
                }
                open.push_back(tokio::spawn(connection::serve(stream, routes.clone())));
                // A request that has come is answered before a flood can make it the oldest.
                tokio::task::yield_now().await;
            }
            Err(error) => {
                tracing::debug!(%error, "the status page cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// A status page that is being served. Dropping it closes the port and every connection.
#[derive(Debug)]
#[must_use = "the page is served only until this is dropped"]
pub struct StatusServer {
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl StatusServer {
    /// The address on which it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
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
