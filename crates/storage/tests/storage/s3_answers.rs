//! What S3 storage makes of answers that a healthy server does not give.

use futures::executor::block_on;
use futures::future::{Either, select};
use holdpoint_storage::{Bytes, Created, Storage, StorageError};

use crate::scripted::{KEYS, Server, head, whole};

const NO_SUCH_KEY: &str = "<Error><Code>NoSuchKey</Code><Message>No</Message></Error>";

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
            let _ = completing.take().map(|completing| completing.send(()));
            return Box::new(|_| {
                loop {
                    std::thread::park()
                }
            });
        }
        whole("200 OK", "<Result><UploadId>1</UploadId></Result>")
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

#[test]
fn an_error_that_passes_is_ridden_out_and_never_taken_as_final() {
    for code in ["IncompleteBody", "Throttling", "ThrottlingException", "RequestTimeout"] {
        let mut count = 0;
        let storage = Server::new(move |_| {
            count += 1;
            let error = format!("<Error><Code>{code}</Code><Message>No</Message></Error>");
            if count <= 2 { whole("400 Bad Request", &error) } else { whole("200 OK", "") }
        })
        .storage();
        let sent_once = block_on(storage.create("file", Bytes::new())).unwrap_err();
        assert!(sent_once.is_retriable() && sent_once.to_string().contains(code), "{sent_once}");
        assert_eq!(block_on(storage.put("file", Bytes::new())), Ok(()), "{code}");
    }
    let wrong = "<Error><Code>InvalidArgument</Code><Message>No</Message></Error>";
    let storage = Server::always("400 Bad Request", wrong).storage();
    assert!(!block_on(storage.put("file", Bytes::new())).unwrap_err().is_retriable());
}

#[test]
fn a_listing_that_is_cut_short_is_asked_for_again_and_never_taken_as_whole() {
    let entry = |name| {
        let time = "<LastModified>2020-01-01T00:00:00Z</LastModified>";
        format!("<Contents><Key>job/{name}</Key><Size>1</Size>{time}</Contents>")
    };
    let first = format!("<ListBucketResult>{}", entry("a"));
    let listing = format!("{first}{}</ListBucketResult>", entry("b"));
    let broken_off = head("200 OK", listing.len()) + &first;
    let ends_at_close = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{first}");
    let no_token = format!("{first}<IsTruncated>true</IsTruncated></ListBucketResult>");
    let no_token = head("200 OK", no_token.len()) + &no_token;
    for fault in [broken_off, ends_at_close, no_token, head("200 OK", 0)] {
        let (mut once, listing) = (Some(fault.clone()), listing.clone());
        let server = Server::new(move |_| match once.take() {
            Some(fault) => Box::new(move |to| to.write_all(fault.as_bytes())),
            None => whole("200 OK", &listing),
        });
        assert_eq!(block_on(server.storage().list("")).map(|files| files.len()), Ok(2), "{fault}");
    }
}
