//! How two processes prove the secret to each other, and then that they run the same job.
//!
//! Until the proof is checked only bytes of a fixed length are read, and nothing is decoded. The
//! dialler proves first, so that a stranger who connects learns nothing to guess the secret from.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::cbor;

const MAGIC: &[u8; 8] = b"holdpnt1";
const MAX_HELLO_BYTES: u32 = 1 << 20;

/// For the whole handshake, so that a caller who trickles bytes cannot keep a place.
const DEADLINE: Duration = Duration::from_secs(5);

type Nonce = [u8; 32];

/// What a process says about itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) process: usize,
    /// All that must be the same in every process, by the name under which a difference is told.
    pub(crate) facts: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum HandshakeError {
    #[error("{0}")]
    Broken(#[from] io::Error),
    #[error("it has another secret")]
    WrongSecret,
    #[error("{0}")]
    Different(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Dialler,
    Listener,
}

/// Returns the peer's index.
pub(super) fn shake(
    socket: &TcpStream,
    role: Role,
    secret: &[u8],
    ours: &Hello,
) -> Result<usize, HandshakeError> {
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(DEADLINE))?;
    let mut socket = Timed { socket, deadline: Instant::now() + DEADLINE };
    prove(&mut socket, role, secret)?;

    let hello = cbor::encode(ours).map_err(io::Error::other)?;
    let length = u32::try_from(hello.len()).unwrap_or(u32::MAX);
    socket.socket.write_all(&[&length.to_le_bytes(), &hello[..]].concat())?;
    let length = u32::from_le_bytes(socket.array()?);
    if length > MAX_HELLO_BYTES {
        return Err(io::Error::other(format!("a greeting of {length} bytes is too large")).into());
    }
    let mut hello = vec![0; length as usize];
    socket.read_exact(&mut hello)?;
    let theirs: Hello = cbor::decode(&hello).map_err(io::Error::other)?;
    match difference(ours, &theirs) {
        Some(difference) => Err(HandshakeError::Different(difference)),
        None => Ok(theirs.process),
    }
}

fn prove(socket: &mut Timed<'_>, role: Role, secret: &[u8]) -> Result<(), HandshakeError> {
    let mut ours = Nonce::default();
    getrandom::fill(&mut ours).map_err(|cause| io::Error::other(cause.to_string()))?;
    socket.socket.write_all(&[&MAGIC[..], &ours].concat())?;
    if socket.array()? != *MAGIC {
        return Err(io::Error::other("it is not a holdpoint process").into());
    }
    let theirs: Nonce = socket.array()?;

    // The role is part of the proof, so that one cannot be played back to its sender.
    let mac = |prover: Role, prover_nonce: &Nonce, challenge: &Nonce| {
        let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
        mac.chain_update([prover as u8]).chain_update(prover_nonce).chain_update(challenge)
    };
    let proof: [u8; 32] = mac(role, &ours, &theirs).finalize().into_bytes().into();
    if role == Role::Dialler {
        socket.socket.write_all(&proof)?;
    }
    let peer = if role == Role::Dialler { Role::Listener } else { Role::Dialler };
    let proved = mac(peer, &theirs, &ours).verify_slice(&socket.array::<32>()?).is_ok();
    if role == Role::Listener {
        socket.socket.write_all(if proved { &proof } else { &[0; 32] })?;
    }
    if proved { Ok(()) } else { Err(HandshakeError::WrongSecret) }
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
