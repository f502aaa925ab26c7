//! How two processes agree on keys that only the secret's holders can have, and then check that they
//! run the same job.
//!
//! The keys come from a Noise handshake with the secret as its pre-shared key. Until it is done only
//! bytes of a fixed length are read, and nothing is decoded. The dialler speaks first, so that a
//! stranger who connects learns nothing to guess the secret from. Its first message could be a
//! replay, so the listener trusts it only after the greeting, which needs this connection's keys.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::StatelessTransportState;

use crate::frame::{self, Decrypter, Encrypter, Received};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// Both ends start with this. The last byte is the version of all that follows.
const MAGIC: &[u8; 8] = b"holdpnt2";

/// Either of Noise's two messages: an ephemeral key and a tag.
type NoiseMessage = [u8; 48];

/// The listener's answer to a message that was made with another secret.
const REFUSAL: NoiseMessage = [0; 48];

/// For the whole handshake, so that a caller who trickles bytes cannot keep a place.
const DEADLINE: Duration = Duration::from_secs(5);

/// What a process says about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) process: usize,
    /// All that must be the same in every process, by the name under which a difference is told.
    pub(crate) facts: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HandshakeError {
    #[error("{0}")]
    Broken(#[from] io::Error),
    #[error("it runs another release of holdpoint; upgrade all processes together")]
    OtherRelease,
    #[error("it has another secret")]
    WrongSecret,
    /// The only refusal of a peer that has proved the secret.
    #[error("{0}")]
    Different(String),
}

impl From<snow::Error> for HandshakeError {
    fn from(error: snow::Error) -> Self {
        match error {
            snow::Error::Decrypt => Self::WrongSecret,
            other => io::Error::other(other).into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Dialler,
    Listener,
}

/// A connection to a peer that knows the secret and runs the same job.
pub(crate) struct Connection {
    pub(crate) peer: usize,
    pub(crate) socket: TcpStream,
    pub(crate) encrypter: Encrypter,
    pub(crate) decrypter: Decrypter,
}

pub(crate) fn shake(
    socket: TcpStream,
    role: Role,
    secret: &str,
    ours: &Hello,
) -> Result<Connection, HandshakeError> {
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(DEADLINE))?;
    let mut timed = Timed { socket: &socket, deadline: Instant::now() + DEADLINE };
    (&socket).write_all(MAGIC)?;
    match timed.array::<8>()? {
        magic if magic == *MAGIC => {}
        magic if magic[..7] == MAGIC[..7] => return Err(HandshakeError::OtherRelease),
        _ => return Err(io::Error::other("it is not a holdpoint process").into()),
    }
    let (mut encrypter, mut decrypter) = frame::directions(agree_keys(&mut timed, role, secret)?);
    let mut hello = Vec::new();
    ciborium::into_writer(ours, &mut hello).map_err(io::Error::other)?;
    encrypter.message(&socket, &hello)?;
    let Received::Message(theirs) = decrypter.read(&mut timed)? else {
        return Err(io::Error::other("it sent no greeting").into());
    };
    let theirs: Hello = ciborium::from_reader(&theirs[..]).map_err(io::Error::other)?;
    match difference(ours, &theirs) {
        Some(difference) => Err(HandshakeError::Different(difference)),
        None => Ok(Connection { peer: theirs.process, socket, encrypter, decrypter }),
    }
}

fn agree_keys(
    timed: &mut Timed<'_>,
    role: Role,
    secret: &str,
) -> Result<StatelessTransportState, HandshakeError> {
    let key = Sha256::new().chain_update(MAGIC).chain_update(secret).finalize().into();
    let builder = snow::Builder::new(PROTOCOL.parse()?).prologue(MAGIC)?.psk(0, &key)?;
    let mut ours = REFUSAL;
    let noise = match role {
        Role::Dialler => {
            let mut noise = builder.build_initiator()?;
            noise.write_message(&[], &mut ours)?;
            timed.socket.write_all(&ours)?;
            let theirs: NoiseMessage = timed.array()?;
            if theirs == REFUSAL {
                return Err(HandshakeError::WrongSecret);
            }
            noise.read_message(&theirs, &mut [])?;
            noise
        }
        Role::Listener => {
            let mut noise = builder.build_responder()?;
            let theirs: NoiseMessage = timed.array()?;
            if let Err(error) = noise.read_message(&theirs, &mut []) {
                timed.socket.write_all(&REFUSAL)?;
                return Err(error.into());
            }
            noise.write_message(&[], &mut ours)?;
            timed.socket.write_all(&ours)?;
            noise
        }
    };
    Ok(noise.into_stateless_transport_mode()?)
}

fn difference(ours: &Hello, theirs: &Hello) -> Option<String> {
    let mut names = ours.facts.keys().chain(theirs.facts.keys());
    let name = names.find(|name| ours.facts.get(*name) != theirs.facts.get(*name))?;
    let [here, there] = [ours, theirs].map(|hello| match hello.facts.get(name) {
        Some(value) => format!("`{value}`"),
        None => "not set".to_owned(),
    });
    Some(format!("{name} is {there} in process {} and {here} here", theirs.process))
}

struct Timed<'a> {
    socket: &'a TcpStream,
    deadline: Instant,
}

impl Timed<'_> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes).map(|()| bytes)
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.socket.set_read_timeout(Some(left))?;
        self.socket.read(target)
    }
}
