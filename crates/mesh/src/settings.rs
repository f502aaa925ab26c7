use std::fmt;
use std::time::Duration;

use crate::MeshError;

/// Where the processes are, and how this one reaches them.
#[derive(Clone)]
pub struct Settings {
    /// The `HOST:PORT` of every process, in the same order for all.
    pub hosts: Vec<String>,
    /// Which of them this process is.
    pub index: usize,
    /// Where to listen, if not on this process's entry in `hosts`.
    pub listen_on: Option<String>,
    /// The source of every connection's keys. It may be empty only on loopback.
    pub secret: String,
    /// How long a peer may be silent before it counts as lost.
    pub timeout: Duration,
}

impl Settings {
    /// No secret, and a timeout of 5 seconds.
    pub fn new(hosts: Vec<String>, index: usize) -> Self {
        let timeout = Duration::from_secs(5);
        Self { hosts, index, listen_on: None, secret: String::new(), timeout }
    }

    /// Finds the mistakes that show without a socket.
    ///
    /// # Errors
    /// [`MeshError::Usage`], for the first.
    pub fn check(&self) -> Result<(), MeshError> {
        let wrong = |message| Err(MeshError::Usage(message));
        let (count, index) = (self.hosts.len(), self.index);
        if index >= count {
            return wrong(format!("there is no process {index} among {count} hosts"));
        }
        if self.timeout < Duration::from_millis(50) {
            return wrong("the peer timeout must be at least 50 milliseconds".to_owned());
        }
        for host in self.hosts.iter().chain(&self.listen_on) {
            let port = host.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
            if port.is_none_or(|port| port == 0) {
                return wrong(format!("the host `{host}` is not of the form HOST:PORT"));
            }
        }
        for (place, host) in self.hosts.iter().enumerate() {
            if self.hosts[..place].contains(host) {
                return wrong(format!("the host `{host}` is listed twice"));
            }
        }
        Ok(())
    }
}

/// Leaves the secret out.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("hosts", &self.hosts)
            .field("index", &self.index)
            .finish_non_exhaustive()
    }
}
