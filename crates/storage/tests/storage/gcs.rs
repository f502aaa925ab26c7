//! No emulator honours conditional writes, so these answers are scripted after Google's XML API.

use std::collections::HashSet;
use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_storage::{Bytes, Created, Storage, StorageError, open_with};

use crate::scripted::{Server, whole};

fn storage(honours_conditions: bool) -> (Server, Arc<dyn Storage>) {
    let mut names = HashSet::new();
    let server = Server::new(move |request| {
        let words: Vec<_> = request.split(' ').collect();
        let is_conditional =
            honours_conditions && request.contains("x-goog-if-generation-match: 0");
        match words[0] {
            "PUT" if !names.insert(words[1].to_owned()) && is_conditional => {
                whole("412 Precondition Failed", "")
            }
            "PUT" => whole("200 OK", ""),
            "DELETE" if names.remove(words[1]) => whole("204 No Content", ""),
            _ => whole(
                "404 Not Found",
                "<Error><Code>NoSuchKey</Code><Message>No.</Message></Error>",
            ),
        }
    });
    let variables = [("GOOGLE_BASE_URL", &*server.endpoint), ("GOOGLE_BEARER_TOKEN", "token")];
    let storage = open_with("gs://b/job", variables).unwrap();
    (server, storage)
}

#[test]
#[ignore = "needs the feature gcs; run cargo xtask services"]
fn the_first_create_wins_after_one_probe() {
    let (server, storage) = storage(true);
    for expected in [Created::New, Created::AlreadyThere] {
        assert_eq!(block_on(storage.create("leader", Bytes::new())).unwrap(), expected);
    }
    let methods = server.heads.try_iter().map(|head| head[..3].to_owned());
    assert_eq!(Vec::from_iter(methods), ["PUT", "PUT", "DEL", "PUT", "PUT"]);
    assert!(block_on(storage.get("absent")).unwrap_err().is_not_found());
    assert_eq!(block_on(storage.delete(&["absent".to_owned()])), [Ok(())]);
}

#[test]
#[ignore = "needs the feature gcs; run cargo xtask services"]
fn a_server_that_ignores_the_condition_is_refused() {
    let (_server, storage) = storage(false);
    let error = block_on(storage.create("leader", Bytes::new())).unwrap_err();
    assert!(matches!(error, StorageError::Refused { .. }), "{error:?}");
    assert!(error.to_string().contains("ignores conditional writes"), "{error}");
}
