//! What lies between the client and HTTP, for requests to the store and for credentials alike.
//!
//! It gives every answer a bound, and shows the client the faults that pass in a form that the
//! client repeats.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use reqwest::{Method, StatusCode};
use tokio::time::{Instant, Sleep, sleep};

use super::failure;

/// An answer must bring this much, or end, in each read timeout. Bytes that only drip in would
/// otherwise keep a request alive for ever, while a fixed limit would fail a large healthy file.
const LEAST_BYTES: usize = 256 << 10;

/// While S3 joins the parts of a large upload it answers with blanks, so that gets longer.
const TIMEOUTS_TO_COMPLETE: u32 = 5;

/// For how long a request may go without an answer, unless `AWS_READ_TIMEOUT` says otherwise.
pub(super) const SILENCE: Duration = Duration::from_secs(25);

/// The client's own limit is on a whole request, which a large file on a slow link would miss.
pub(super) fn options() -> ClientOptions {
    ClientOptions::new().with_timeout_disabled().with_read_timeout(SILENCE)
}

#[derive(Debug)]
pub(super) struct Connector {
    /// The HTTP client itself holds the head of an answer to this.
    pub(super) read_timeout: Duration,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // This fails if the program has chosen a provider, which then serves us too.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is quick to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Transport { http, read_timeout: self.read_timeout }))
    }
}

#[derive(Debug)]
struct Transport {
    http: HttpClient,
    read_timeout: Duration,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let asks = |start: &str| query.split('&').any(|pair| pair.starts_with(start));
        let is_listing = asks("list-type=");
        let is_completion = request.method() == Method::POST && asks("uploadId=");
        let is_file = request.method() == Method::GET && !is_listing && !asks("comp=list");
        let period =
            self.read_timeout.saturating_mul(if is_completion { TIMEOUTS_TO_COMPLETE } else { 1 });

        let (mut head, body) = self.http.execute(request).await?.into_parts();
        let deadline = Box::pin(sleep(period));
        let body = HttpResponseBody::new(Paced { body, period, deadline, bytes: 0 });
        // The client resumes a file that breaks off, but repeats another request only if it fails here.
        if is_file && head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let body = body.bytes().await.map_err(interrupted)?;
        let text = String::from_utf8_lossy(&body);
        if is_listing && head.status.is_success() && !is_whole_listing(&text) {
            return Err(interrupted(io::Error::other("the listing was cut short")));
        }
        if head.status == StatusCode::BAD_REQUEST && failure::passes_at_once(&text) {
            head.status = StatusCode::SERVICE_UNAVAILABLE;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

fn interrupted(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Interrupted, cause)
}

/// The client would take a page that has more after it, but does not say where, for the last one.
fn is_whole_listing(xml: &str) -> bool {
    let end = xml.trim_end().rsplit('<').next().unwrap_or_default();
    let is_closed = end.ends_with("ListBucketResult>") && end.starts_with('/')
        || end.starts_with("ListBucketResult") && end.ends_with("/>");
    is_closed && (!xml.contains("<IsTruncated>true") || xml.contains("<NextContinuationToken>"))
}

/// A body that fails when it comes too slowly.
struct Paced {
    body: HttpResponseBody,
    period: Duration,
    deadline: Pin<Box<Sleep>>,
    /// Since the deadline was set.
    bytes: usize,
}

impl Body for Paced {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        // The body goes first, so that a pause of this process is not held against the server.
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
            self.bytes += data.map_or(0, Bytes::len);
            if self.bytes >= LEAST_BYTES
                && let Some(next) = Instant::now().checked_add(self.period)
            {
                self.bytes = 0;
                self.deadline.as_mut().reset(next);
            }
            return Poll::Ready(frame);
        }
        ready!(self.deadline.as_mut().poll(context));
        let cause = format!("the answer is too slow: {} bytes in {:?}", self.bytes, self.period);
        Poll::Ready(Some(Err(HttpError::new(HttpErrorKind::Timeout, io::Error::other(cause)))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
