//! One connection: one request, one response, within fixed time and memory.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::page;
use crate::routes::{Response, Routes};

const DEADLINE: Duration = Duration::from_secs(10);

/// Browsers send `localhost` the cookies of every program that ever ran there.
const MAX_REQUEST_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 100;

pub(crate) async fn serve(stream: TcpStream, routes: Arc<Routes>) {
    let result = tokio::time::timeout(DEADLINE, exchange(stream, &routes)).await;
    if let Err(error) = result.unwrap_or_else(|late| Err(late.into())) {
        tracing::debug!(%error, "a client of the status page went unanswered");
    }
}

async fn exchange(mut stream: TcpStream, routes: &Routes) -> io::Result<()> {
    let (mut buffer, mut filled) = (vec![0; MAX_REQUEST_BYTES], 0);
    let reply = loop {
        match stream.read(&mut buffer[filled..]).await? {
            0 => return Ok(()),
            count => filled += count,
        }
        if let Some(reply) = answer(&buffer[..filled], routes) {
            break reply;
        }
    };
    stream.write_all(reply.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with bytes unread resets the connection, and the client may lose the response.
    tokio::io::copy(&mut stream.take(1 << 20), &mut tokio::io::sink()).await.map(drop)
}

/// The reply to what has come so far, or `None` if more is needed.
fn answer(bytes: &[u8], routes: &Routes) -> Option<String> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let response = match request.parse(bytes) {
        Ok(httparse::Status::Complete(_)) => {
            let hosts = request.headers.iter().filter(|h| h.name.eq_ignore_ascii_case("host"));
            let hosts: Vec<_> = hosts.map(|host| String::from_utf8_lossy(host.value)).collect();
            routes.respond(request.method?, request.path?, &hosts)
        }
        Ok(httparse::Status::Partial) if bytes.len() < MAX_REQUEST_BYTES => return None,
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            Response::text("431 Request Header Fields Too Large", "the request is too large")
        }
        Err(_) => Response::text("400 Bad Request", "this is not an HTTP/1 request"),
    };
    let Response { status, media_type, body } = response;
    Some(format!(
        "HTTP/1.1 {status}\r\n\
         Content-Type: {media_type}\r\n\
         Content-Length: {}\r\n\
         Allow: GET, HEAD\r\n\
         Cache-Control: no-store\r\n\
         Connection: close\r\n\
         Content-Security-Policy: {}\r\n\
         Cross-Origin-Resource-Policy: same-origin\r\n\
         Referrer-Policy: no-referrer\r\n\
         X-Content-Type-Options: nosniff\r\n\r\n{}",
        body.len(),
        *page::POLICY,
        if request.method == Some("HEAD") { "" } else { &body },
    ))
}
