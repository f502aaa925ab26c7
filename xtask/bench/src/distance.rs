//! Puts a server on this machine as far away as a real bucket is.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// Forwards HTTP to `server` for as long as the process lives, and holds each request for `delay`.
pub(crate) fn forward(server: SocketAddr, delay: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            // The client sees its connection close.
            thread::spawn(move || _ = serve(client, server, delay));
        }
    });
    Ok(address)
}

fn serve(client: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    let (server, is_answered) = (TcpStream::connect(server)?, Arc::new(AtomicBool::new(true)));
    let (from, to, answers) = (server.try_clone()?, client.try_clone()?, is_answered.clone());
    thread::spawn(move || _ = pump(&from, &to, || answers.store(true, SeqCst)));
    // The first bytes after an answer begin a request.
    pump(&client, &server, || {
        thread::sleep(if is_answered.swap(false, SeqCst) { delay } else { Duration::ZERO })
    })
}

fn pump(mut from: &TcpStream, mut to: &TcpStream, before_each: impl Fn()) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 256 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        before_each();
        to.write_all(&buffer[..count])?;
    }
    to.shutdown(Shutdown::Both)
}
