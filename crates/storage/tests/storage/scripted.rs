//! A server on loopback that gives the answers that a healthy one does not.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use holdpoint_storage::{S3Storage, StorageError};
use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub(crate) const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "s")];

/// Writes all of one answer to the connection.
pub(crate) type Answer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

pub(crate) fn head(status: &str, length: usize) -> String {
    format!(
        "HTTP/1.1 {status}\r\netag: \"1\"\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    )
}

pub(crate) fn whole(status: &str, body: &str) -> Answer {
    let bytes = head(status, body.len()) + body;
    Box::new(move |to| to.write_all(bytes.as_bytes()))
}

pub(crate) struct Server {
    pub(crate) endpoint: String,
    /// Of the requests so far.
    pub(crate) heads: Receiver<String>,
}

trait Connection: Read + Write + Send {}

impl<T: Read + Write + Send> Connection for T {}

fn read_request(stream: &mut dyn Connection) -> io::Result<String> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    reader.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())])?;
    Ok(head)
}

impl Server {
    /// `script` gets each request's head.
    pub(crate) fn new(script: impl FnMut(&str) -> Answer + Send + 'static) -> Self {
        Self::start(None, script)
    }

    /// With TLS. Also returns a file with the certificate, which no system trusts.
    pub(crate) fn secure(
        script: impl FnMut(&str) -> Answer + Send + 'static,
    ) -> (Self, tempfile::NamedTempFile) {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(made.cert.pem().as_bytes()).unwrap();
        let key = made.signing_key.serialize_der().try_into().unwrap();
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let config = ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
        (Self::start(Some(Arc::new(config)), script), file)
    }

    fn start(
        tls: Option<Arc<ServerConfig>>,
        script: impl FnMut(&str) -> Answer + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let endpoint = format!("{scheme}://{}", listener.local_addr().unwrap());
        let ((seen, heads), script) = (channel(), Arc::new(Mutex::new(script)));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream: Box<dyn Connection> = match tls.clone() {
                    Some(tls) => {
                        Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket))
                    }
                    None => Box::new(socket),
                };
                let (seen, script) = (seen.clone(), script.clone());
                thread::spawn(move || {
                    let head = read_request(&mut *stream)?;
                    let answer = script.lock()(&head);
                    let _ = seen.send(head);
                    answer(&mut stream).and_then(|()| stream.flush())
                });
            }
        });
        Self { endpoint, heads }
    }

    pub(crate) fn always(status: &'static str, body: &'static str) -> Self {
        Self::new(move |request| match request.starts_with("HEAD") {
            true => Box::new(move |to| to.write_all(head(status, body.len()).as_bytes())),
            false => whole(status, body),
        })
    }

    /// Every search for credentials ends at this server too.
    pub(crate) fn try_open(&self, variables: &[(&str, &str)]) -> Result<S3Storage, StorageError> {
        let names = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "AWS_METADATA_ENDPOINT"];
        let here = names.map(|name| (name, &*self.endpoint));
        S3Storage::with_variables("s3://b/job", here.iter().chain(variables).copied())
    }

    pub(crate) fn open(&self, variables: &[(&str, &str)]) -> S3Storage {
        self.try_open(variables).unwrap()
    }

    pub(crate) fn storage(&self) -> S3Storage {
        self.open(&KEYS)
    }
}
