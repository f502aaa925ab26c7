use std::sync::Arc;

use futures::executor::block_on;
use holdpoint_storage::testing::conformance;
use holdpoint_storage::{Bytes, Storage, StorageError, open_with};
use xtask_services::Azurite;

use crate::scripted::{Server, head, whole};

#[test]
#[ignore = "needs Azurite; run cargo xtask services"]
fn azure_conforms_and_tells_a_refusal_from_a_missing_file() {
    let azurite = Azurite::start().unwrap();
    let location = format!("az://{}/job", Azurite::CONTAINER);
    conformance::run_all(&*open_with(&location, azurite.variables()).unwrap());

    let [(_, account), (_, key), (_, endpoint)] = azurite.variables();
    let by_string = |location: &str, key: &str| {
        let text = format!("AccountName={account};AccountKey={key};BlobEndpoint={endpoint};");
        open_with(location, [("AZURE_STORAGE_CONNECTION_STRING", text)]).unwrap()
    };
    assert!(block_on(by_string(&location, &key).get("absent")).unwrap_err().is_not_found());
    let wrong_key = "d3Jvbmc=";
    for storage in [by_string("az://absent/job", &key), by_string(&location, wrong_key)] {
        for result in [
            block_on(storage.get("file")).map(drop),
            block_on(storage.list("")).map(drop),
            block_on(storage.create("file", Bytes::new())).map(drop),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, StorageError::Refused { .. }), "{error:?}");
            let shown = format!("{error} {storage:?}");
            assert!(!shown.contains(&key) && !shown.contains(wrong_key), "{shown}");
        }
    }
}

#[test]
#[ignore = "needs the feature azure; run cargo xtask services"]
fn a_signature_stays_out_of_errors() {
    let server = Server::always("403 Forbidden", "");
    let variables = [
        ("AZURE_STORAGE_ACCOUNT_NAME", "a"),
        ("AZURE_STORAGE_SAS_TOKEN", "sv=1&sig=hidden"),
        ("AZURE_STORAGE_ENDPOINT", &server.endpoint),
    ];
    let error = block_on(open_with("az://c/job", variables).unwrap().get("file")).unwrap_err();
    assert!(server.heads.recv().unwrap().contains("sig=hidden"));
    assert!(!error.to_string().contains("hidden"), "{error}");
    let error = open_with("az://c?sig=hidden", variables).unwrap_err();
    assert!(!error.to_string().contains("hidden"), "{error}");
}

/// With the connection string that the portal gives for a signature.
fn by_signature(server: &Server) -> Arc<dyn Storage> {
    let text = format!("BlobEndpoint={}/;SharedAccessSignature=sv=1&sig=s", server.endpoint);
    open_with("az://c/job", [("AZURE_STORAGE_CONNECTION_STRING", text)]).unwrap()
}

#[test]
#[ignore = "needs the feature azure; run cargo xtask services"]
fn an_empty_upload_sends_no_empty_block() {
    // The service refuses one, though Azurite does not.
    let server = Server::new(|request| match request.contains("blockid=") {
        true => whole("400 Bad Request", "<Error><Code>InvalidHeaderValue</Code></Error>"),
        false => whole("201 Created", ""),
    });
    block_on(block_on(by_signature(&server).upload("empty")).unwrap().finish()).unwrap();
    assert!(server.heads.recv().unwrap().contains("comp=blocklist"));
}

#[test]
#[ignore = "needs the feature azure; run cargo xtask services"]
fn a_listing_that_breaks_off_is_asked_for_again() {
    const LISTING: &str = "<EnumerationResults><Blobs></Blobs></EnumerationResults>";
    let mut is_first = true;
    let server = Server::new(move |_| match std::mem::take(&mut is_first) {
        true => Box::new(|to| to.write_all(head("200 OK", LISTING.len()).as_bytes())),
        false => whole("200 OK", LISTING),
    });
    assert_eq!(block_on(by_signature(&server).list("")), Ok(vec![]));
}

#[test]
#[ignore = "needs the feature azure; run cargo xtask services"]
fn the_variables_of_azures_command_serve_and_an_archived_blob_is_not_waited_for() {
    let server = Server::always("409 Conflict", "<Error><Code>BlobArchived</Code></Error>");
    let variables = [
        ("AZURE_STORAGE_ACCOUNT", "shop"),
        ("AZURE_STORAGE_KEY", "a2V5"),
        ("AZURE_STORAGE_ENDPOINT", &server.endpoint),
    ];
    let error = block_on(open_with("az://c/job", variables).unwrap().get("file")).unwrap_err();
    assert!(matches!(error, StorageError::Refused { .. }), "{error:?}");
    assert!(server.heads.recv().unwrap().contains("SharedKey shop:"));
}
