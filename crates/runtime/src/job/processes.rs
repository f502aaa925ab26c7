use std::fmt;
use std::time::Duration;

use holdpoint_mesh::{MeshError, Settings};
use holdpoint_worker::Classify;
use holdpoint_worker::api::{Error, ErrorKind};

/// The processes that run one job together: see [`JobBuilder::processes`](crate::JobBuilder::processes).
#[derive(Clone)]
pub struct Processes {
    pub(crate) settings: Settings,
}

impl Processes {
    /// `hosts` gives the `HOST:PORT` of every process, in the same order for all, and `index` says
    /// which is this one. Process 0 coordinates.
    pub fn new(hosts: impl IntoIterator<Item = impl Into<String>>, index: usize) -> Self {
        Self { settings: Settings::new(hosts.into_iter().map(Into::into).collect(), index) }
    }

    /// The `HOST:PORT` to listen on, if not this process's entry in `hosts`: behind a container's
    /// port mapping, a tunnel or a proxy.
    #[must_use]
    pub fn listen_on(self, address: impl Into<String>) -> Self {
        Self { settings: Settings { listen_on: Some(address.into()), ..self.settings } }
    }

    /// The secret from which the keys are made that encrypt and authenticate all that processes
    /// send each other. It is needed to listen anywhere but on loopback, and is never sent. Make it
    /// long and random, since a weak one can be guessed from a recorded handshake.
    #[must_use]
    pub fn secret(self, secret: impl Into<String>) -> Self {
        Self { settings: Settings { secret: secret.into(), ..self.settings } }
    }

    /// How long a peer may be silent before it counts as lost: 5 seconds by default, 50
    /// milliseconds at the least, and the same in every process.
    #[must_use]
    pub fn peer_timeout(self, timeout: Duration) -> Self {
        Self { settings: Settings { timeout, ..self.settings } }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.settings.check().map_err(mesh_error)
    }
}

pub(crate) fn mesh_error(error: MeshError) -> Error {
    let kind = match error {
        MeshError::Usage(_) => ErrorKind::Usage,
        MeshError::System { .. } => ErrorKind::System,
        MeshError::Refused(_) => ErrorKind::Incompatible,
    };
    Error::new(kind, error.to_string())
}

/// Leaves the secret out.
impl fmt::Debug for Processes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Processes")
            .field("hosts", &self.settings.hosts)
            .field("index", &self.settings.index)
            .finish_non_exhaustive()
    }
}
