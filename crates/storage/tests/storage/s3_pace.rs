//! Answers that come slowly. Each drips faster than the read timeout, so that alone never ends one.

use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use holdpoint_storage::{Bytes, S3Storage, Storage, StorageError};

use crate::scripted::{Answer, KEYS, Server, head, whole};

const TIMEOUT: (&str, &str) = ("AWS_READ_TIMEOUT", "1s");
const UPLOAD: &str = "<Result><UploadId>1</UploadId><ETag>1</ETag></Result>";

/// Sends `start`, and then a byte at a time until the client goes.
fn drip(start: String) -> Answer {
    Box::new(move |to| {
        to.write_all(start.as_bytes())?;
        loop {
            thread::sleep(Duration::from_millis(50));
            to.write_all(b" ")?;
        }
    })
}

type Call = fn(&S3Storage) -> Result<(), StorageError>;

/// The first request whose head holds `marker` drips. A call that has no bound never returns.
fn outlasts_one_drip(marker: &'static str, start: String, variables: &[(&str, &str)], call: Call) {
    let mut start = Some(start);
    let server = Server::new(move |request| match start.take_if(|_| request.contains(marker)) {
        Some(start) => drip(start),
        None if request.contains("/latest/") => whole("200 OK", "role"),
        None => whole("200 OK", UPLOAD),
    });
    let storage = server.open(&[variables, &[TIMEOUT]].concat());
    let (done, result) = std::sync::mpsc::channel();
    thread::spawn(move || done.send(call(&storage)));
    let result = result.recv_timeout(Duration::from_secs(100)).expect(marker);
    assert!(result.as_ref().err().is_none_or(StorageError::is_retriable), "{marker}: {result:?}");
}

#[test]
fn no_call_waits_for_ever_on_an_answer_that_drips() {
    let get: Call = |storage| block_on(storage.get("file")).map(drop);
    let create: Call = |storage| block_on(storage.create("file", Bytes::new())).map(drop);
    let upload: Call = |storage| block_on(async { storage.upload("file").await?.finish().await });
    let delete: Call = |storage| block_on(storage.delete(&["file".to_owned()])).remove(0);
    let body = |status| head(status, 1 << 20);
    let cases: [(_, _, &[_], _); 8] = [
        ("PUT", "HTTP/1.1 200 OK\r\nx-slow:".to_owned(), &KEYS, create),
        ("PUT", body("500 Internal Server Error"), &KEYS, create),
        ("GET", body("200 OK"), &KEYS, get),
        ("?uploads", body("200 OK"), &KEYS, upload),
        ("POST /b/job/file?uploadId", body("200 OK"), &KEYS, upload),
        ("?delete", body("200 OK"), &KEYS, delete),
        ("/latest/api/token", body("200 OK"), &[], get),
        ("/latest/meta-data", body("200 OK"), &[], get),
    ];
    thread::scope(|scope| {
        for (marker, start, variables, call) in cases {
            scope.spawn(move || outlasts_one_drip(marker, start, variables, call));
        }
    });
}

#[test]
fn a_listing_that_drips_is_given_up_and_asked_for_again() {
    let mut start = Some(head("200 OK", 1 << 20));
    let empty = "<ListBucketResult></ListBucketResult>";
    let server = Server::new(move |_| start.take().map_or_else(|| whole("200 OK", empty), drip));
    assert_eq!(block_on(server.open(&[KEYS[0], KEYS[1], TIMEOUT]).list("")), Ok(Vec::new()));
}

#[test]
fn a_large_file_may_take_many_read_timeouts() {
    const PIECE: usize = 256 << 10;
    let server = Server::new(|_| {
        Box::new(|to| {
            to.write_all(head("200 OK", 60 * PIECE).as_bytes())?;
            (0..60).try_for_each(|_| {
                thread::sleep(Duration::from_millis(100));
                to.write_all(&vec![7; PIECE])
            })
        })
    });
    let storage = server.open(&[KEYS[0], KEYS[1], ("AWS_READ_TIMEOUT", "3s")]);
    assert_eq!(block_on(storage.get("file")).map(|bytes| bytes.len()), Ok(60 * PIECE));
    assert_eq!(server.heads.try_iter().count(), 1);
}
