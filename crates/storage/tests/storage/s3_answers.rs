//! What S3 storage makes of answers that a healthy server does not give.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use futures::executor::block_on;
use futures::future::{Either, select};
use holdpoint_storage::{Bytes, Created, S3Storage, Storage, StorageError};

const NO_SUCH_KEY: &str = "<Error><Code>NoSuchKey</Code><Message>No</Message></Error>";

/// A server on loopback. `answer` gives a status and a body for a request's head, or `None` to
/// leave it waiting.
struct Server {
    endpoint: String,
    heads: Receiver<String>,
}

fn read_request(stream: &TcpStream) -> String {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    reader.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())]).unwrap();
    head
}

impl Server {
    fn new(
        mut answer: impl FnMut(&str) -> Option<(&'static str, &'static str)> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (seen, heads) = channel();
        thread::spawn(move || {
            let mut waiting = Vec::new();
            for mut stream in listener.incoming().map(Result::unwrap) {
                let head = read_request(&stream);
                let (reply, has_body) = (answer(&head), !head.starts_with("HEAD"));
                let _ = seen.send(head);
                let Some((status, body)) = reply else {
                    waiting.push(stream);
                    continue;
                };
                let headers =
                    format!("etag: \"1\"\r\nconnection: close\r\ncontent-length: {}", body.len());
                let body = if has_body { body } else { "" };
                let _ = write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}");
            }
        });
        Self { endpoint, heads }
    }

    fn always(status: &'static str, body: &'static str) -> Self {
        Self::new(move |_| Some((status, body)))
    }

    /// The search for credentials ends at this server too.
    fn open(&self, variables: &[(&str, &str)]) -> S3Storage {
        let here =
            ["AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT"].map(|name| (name, &*self.endpoint));
        S3Storage::with_variables("s3://b/job", here.iter().chain(variables).copied()).unwrap()
    }

    fn storage(&self) -> S3Storage {
        self.open(&KEYS)
    }
}

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "s")];

#[test]
fn f1_only_a_failed_precondition_proves_that_the_object_exists() {
    let create = |status| {
        let server = Server::always(status, "");
        let created = block_on(server.storage().create("marker", Bytes::new()));
        let heads: Vec<_> = server.heads.try_iter().collect();
        assert!(matches!(&heads[..], [only] if only.contains("if-none-match: *")), "{heads:?}");
        created
    };
    assert_eq!(create("412 Precondition Failed"), Ok(Created::AlreadyThere));
    for unclear in ["409 Conflict", "500 Internal Server Error", "503 Slow Down"] {
        assert!(matches!(create(unclear), Err(StorageError::OutcomeUnknown { .. })), "{unclear}");
    }
    for refusal in ["403 Forbidden", "501 Not Implemented", "301 Moved Permanently"] {
        assert!(matches!(create(refusal), Err(StorageError::Refused { .. })), "{refusal}");
    }
}

#[test]
fn f5_only_no_such_key_proves_that_the_object_is_missing() {
    for (body, is_missing) in [(NO_SUCH_KEY, true), ("404 page not found", false)] {
        let storage = Server::always("404 Not Found", body).storage();
        for error in [
            block_on(storage.get("epochs/2")).unwrap_err(),
            block_on(storage.get_range("epochs/2", 0..1)).unwrap_err(),
            block_on(storage.size("epochs/2")).unwrap_err(),
        ] {
            assert_eq!((error.is_not_found(), error.is_retriable()), (is_missing, !is_missing));
        }
    }
}

#[test]
fn each_key_of_a_delete_has_its_own_result_and_a_missing_one_is_a_success() {
    let errors = "<DeleteResult>\
        <Error><Key>job/gone</Key><Code>NoSuchKey</Code><Message>No</Message></Error>\
        <Error><Key>job/locked</Key><Code>AccessDenied</Code><Message>No</Message></Error>\
        <Error><Key>job/busy</Key><Code>ServiceUnavailable</Code><Message>No</Message></Error>\
        </DeleteResult>";
    let paths = ["fine", "gone", "locked", "busy"].map(String::from);
    let results = block_on(Server::always("200 OK", errors).storage().delete(&paths));
    let retriable = results.into_iter().map(|result| result.map_err(|error| error.is_retriable()));
    assert_eq!(Vec::from_iter(retriable), [Ok(()), Ok(()), Err(false), Err(true)]);

    let one_by_one = Server::always("404 Not Found", NO_SUCH_KEY).open(&[
        KEYS[0],
        KEYS[1],
        ("AWS_DISABLE_BULK_DELETE", "true"),
    ]);
    assert_eq!(block_on(one_by_one.delete(&paths[..2])), [Ok(()), Ok(())]);
}

#[test]
fn an_upload_that_is_dropped_while_it_completes_is_aborted() {
    let (completing, reached) = futures::channel::oneshot::channel();
    let mut completing = Some(completing);
    let server = Server::new(move |head| {
        if head.starts_with("POST") && head.contains("uploadId=") {
            completing.take()?.send(()).unwrap();
            return None;
        }
        Some(("200 OK", "<Result><UploadId>1</UploadId></Result>"))
    });
    let upload = block_on(server.storage().upload("file")).unwrap();
    assert!(matches!(block_on(select(upload.finish(), reached)), Either::Right(_)));
    let patience = std::time::Duration::from_secs(60);
    let mut heads = std::iter::from_fn(|| server.heads.recv_timeout(patience).ok());
    assert!(heads.any(|head| head.starts_with("DELETE /b/job/file?uploadId=1")));
}

#[test]
fn an_empty_session_token_is_not_sent() {
    for token in ["", "t"] {
        let server = Server::always("200 OK", "");
        let storage = server.open(&[KEYS[0], KEYS[1], ("AWS_SESSION_TOKEN", token)]);
        block_on(storage.put("file", Bytes::new())).unwrap();
        assert_eq!(server.heads.recv().unwrap().contains("security-token"), !token.is_empty());
    }
}

#[test]
fn missing_credentials_are_named_and_never_taken_for_a_missing_file() {
    for status in ["403 Forbidden", "404 Not Found"] {
        let error = block_on(Server::always(status, "").open(&[]).get("file")).unwrap_err();
        assert!(
            !error.is_not_found() && error.to_string().contains("AWS_ACCESS_KEY_ID"),
            "{error}"
        );
    }
}
