//! Finds out whether an address that is taken will come free.
//!
//! A run that starts beside an earlier one replaces it, and the earlier one then exits. So if the page
//! at the address is that of the same job, the address is worth waiting for.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use holdpoint_runtime::Status;
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_REPLY_BYTES: usize = 16 << 20;

/// Whether `address` serves the page of another run of the job and process that `own` describes.
pub(crate) fn is_held_by_earlier_run(address: SocketAddr, own: &Status) -> bool {
    status_at(address).is_ok_and(|theirs| {
        // The first release told only the job's name.
        let agrees = |key, own: Value| theirs.get(key).is_none_or(|theirs| *theirs == own);
        theirs["job"] == own.job
            && theirs["started_at"] != own.started_at.as_millis()
            && agrees("location", json!(own.location))
            && agrees("process", json!(own.process))
    })
}

fn status_at(mut address: SocketAddr) -> io::Result<Value> {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let deadline = Instant::now() + PATIENCE;
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.write_all(b"GET /status.json HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
    let (mut reply, mut piece) = (Vec::new(), [0; 16 << 10]);
    while reply.len() < MAX_REPLY_BYTES {
        // A timeout of zero is an error, which is the right one here.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut piece)? {
            0 => break,
            length => reply.extend_from_slice(&piece[..length]),
        }
    }
    let reply = String::from_utf8_lossy(&reply);
    Ok(serde_json::from_str(reply.split_once("\r\n\r\n").unwrap_or_default().1)?)
}
