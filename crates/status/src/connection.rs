//! One connection: one request, one response, within fixed time and memory.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::page;
use crate::routes::{Reply, Routes};

const DEADLINE: Duration = Duration::from_secs(10);

/// Browsers send `localhost` the cookies of every program that ever ran there.
const MAX_REQUEST_BYTES: usize = 32 << 10;

pub(crate) async fn serve(stream: TcpStream, routes: Arc<Routes>) {
    let result = tokio::time::timeout(DEADLINE, exchange(stream, &routes)).await;
    if let Err(error) = result.unwrap_or_else(|late| Err(late.into())) {
        tracing::debug!(%error, "a client of the status page went unanswered");
    }
}

async fn exchange(mut stream: TcpStream, routes: &Routes) -> io::Result<()> {
    let service = service_fn(|request: Request<_>| {
        let hosts = request.headers().get_all(header::HOST).iter().map(HeaderValue::as_bytes);
        let hosts: Vec<_> = hosts.map(|host| String::from_utf8_lossy(host).into_owned()).collect();
        let (method, uri) = (request.method().clone(), request.uri().clone());
        async move { response(routes.respond(&method, &uri, &hosts).await) }
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    http.title_case_headers(true).auto_date_header(false);
    let served = http.serve_connection(TokioIo::new(&mut stream), service).await;
    // Closing with bytes unread resets the connection, and the client may lose the response.
    let _ = stream.shutdown().await;
    tokio::io::copy(&mut stream.take(1 << 20), &mut tokio::io::sink()).await?;
    served.map_err(io::Error::other)
}

fn response(Reply { status, media_type, body }: Reply) -> hyper::http::Result<Response<String>> {
    Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, media_type)
        .header(header::ALLOW, "GET, HEAD")
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::CONTENT_SECURITY_POLICY, &*page::POLICY)
        .header("cross-origin-resource-policy", "same-origin")
        .header(header::REFERRER_POLICY, "no-referrer")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .body(body)
}
