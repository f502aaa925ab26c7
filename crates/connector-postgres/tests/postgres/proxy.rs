//! Passes connections on to the server, and upsets chosen ones.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use holdpoint_connector_postgres::Database;
use parking_lot::Mutex;
use xtask_services::PostgresDatabase;

/// Each falls on the next transaction that copies rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    CutInCopy,
    CutBeforeCommit,
    /// The server commits, and the client never hears of it.
    CutAfterCommit,
    /// The client's side is cut, and the server's stays open and silent.
    VanishInCopy,
}

pub(crate) struct Proxy {
    pub(crate) database: Database,
    pub(crate) faults: Arc<Mutex<VecDeque<Fault>>>,
}

impl Proxy {
    pub(crate) fn to(server: &PostgresDatabase) -> Self {
        let (listener, faults) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let (target, shared) = (server.address().to_owned(), Arc::clone(&faults));
        let url = server.url.replace(&target, &listener.local_addr().unwrap().to_string());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, faults) = (TcpStream::connect(&target).unwrap(), Arc::clone(&shared));
                thread::spawn(move || relay(&client, &server, &faults));
            }
        });
        Self { database: Database::new(&format!("{url}?sslmode=disable")).unwrap(), faults }
    }
}

fn relay(
    mut client: &TcpStream,
    mut server: &TcpStream,
    faults: &Mutex<VecDeque<Fault>>,
) -> io::Result<()> {
    let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
    [client, server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    thread::spawn(move || {
        _ = io::copy(&mut replies, &mut back);
        back.shutdown(Shutdown::Both)
    });
    // Only the first message has no byte for its type.
    let (mut head, mut fault) = (4, None);
    loop {
        let mut message = vec![0; head];
        if client.read_exact(&mut message).is_err() {
            return server.shutdown(Shutdown::Both);
        }
        let length = u32::from_be_bytes(message[head - 4..].try_into().unwrap());
        client.take(u64::from(length) - 4).read_to_end(&mut message)?;
        head = 5;
        let (is_rows, is_commit) = (message[0] == b'd', message[5..].starts_with(b"COMMIT"));
        if is_rows && fault.is_none() {
            fault = faults.lock().pop_front();
        }
        let passes = match fault {
            Some(Fault::CutInCopy | Fault::VanishInCopy) if is_rows => true,
            Some(Fault::CutBeforeCommit) if is_commit => false,
            Some(Fault::CutAfterCommit) if is_commit => true,
            _ => {
                server.write_all(&message)?;
                continue;
            }
        };
        client.shutdown(Shutdown::Both)?;
        server.write_all(if passes { &message } else { &[] })?;
        if fault == Some(Fault::VanishInCopy) {
            std::mem::forget(server.try_clone()?);
            return Ok(());
        }
        return server.shutdown(Shutdown::Write);
    }
}
