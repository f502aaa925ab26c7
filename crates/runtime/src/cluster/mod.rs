//! One job in several processes: finding each other, and staying in touch.

mod engine_stream;
mod handshake;
mod link;
mod mesh;
mod peers;

use std::fmt;
use std::time::Duration;

use holdpoint_coordinator::CheckpointStats;
use holdpoint_core::Epoch;
use holdpoint_driver::Plan;
use serde::{Deserialize, Serialize};

pub(crate) use engine_stream::EngineStream;
pub(crate) use handshake::Hello;
pub(crate) use link::Link;
pub(crate) use mesh::Mesh;
pub(crate) use peers::{Peers, Stopped};

use crate::{Ending, Error, ErrorKind};

/// The processes that run one job together: see [`JobBuilder::processes`](crate::JobBuilder::processes).
#[derive(Clone)]
pub struct Processes {
    pub(crate) hosts: Vec<String>,
    pub(crate) index: usize,
    listen_on: Option<String>,
    secret: String,
    timeout: Duration,
}

impl Processes {
    /// `hosts` gives the `HOST:PORT` of every process, in the same order for all, and `index` says
    /// which is this one. Process 0 coordinates.
    pub fn new(hosts: impl IntoIterator<Item = impl Into<String>>, index: usize) -> Self {
        let hosts = hosts.into_iter().map(Into::into).collect();
        let timeout = Duration::from_secs(5);
        Self { hosts, index, listen_on: None, secret: String::new(), timeout }
    }

    /// The `HOST:PORT` to listen on, if not this process's entry in `hosts`: behind a container's
    /// port mapping, a tunnel or a proxy.
    #[must_use]
    pub fn listen_on(self, address: impl Into<String>) -> Self {
        Self { listen_on: Some(address.into()), ..self }
    }

    /// The secret that processes prove to each other when they connect. It is needed to listen
    /// anywhere but on loopback. It is never sent, and it does not encrypt what follows.
    #[must_use]
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { secret: secret.into(), ..self }
    }

    /// How long a peer may be silent before it counts as lost: 5 seconds by default, 50
    /// milliseconds at the least, and the same in every process.
    #[must_use]
    pub fn peer_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let (count, index) = (self.hosts.len(), self.index);
        if index >= count {
            return Err(Error::usage(format!("there is no process {index} among {count} hosts")));
        }
        if self.timeout < Duration::from_millis(50) {
            return Err(Error::usage("the peer timeout must be at least 50 milliseconds"));
        }
        for host in self.hosts.iter().chain(&self.listen_on) {
            let port = host.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
            if port.is_none_or(|port| port == 0) {
                return Err(Error::usage(format!(
                    "the host `{host}` is not of the form HOST:PORT"
                )));
            }
        }
        for (place, host) in self.hosts.iter().enumerate() {
            if self.hosts[..place].contains(host) {
                return Err(Error::usage(format!("the host `{host}` is listed twice")));
            }
        }
        Ok(())
    }
}

/// Leaves the secret out.
impl fmt::Debug for Processes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Processes")
            .field("hosts", &self.hosts)
            .field("index", &self.index)
            .finish_non_exhaustive()
    }
}

/// What supervisors say to each other. Records, commands and reports go through the engine.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Message {
    /// To process 0: the sender has a link to every other process.
    Ready,
    /// From process 0, once it has claimed an epoch.
    Plan(Box<Plan>),
    /// Between the others, so that none mixes the engines of two runs.
    Running(Epoch),
    /// To process 0: the user asked the sender to stop.
    Stop,
    /// From process 0, for status pages and summaries.
    Checkpoint(Box<CheckpointStats>),
    Ended(Ending),
    /// No restart can help, so nobody should wait for the sender.
    Failed(ErrorKind, String),
}
