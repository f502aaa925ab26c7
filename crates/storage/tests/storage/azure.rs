use futures::executor::block_on;
use holdpoint_storage::testing::conformance;
use holdpoint_storage::{Bytes, StorageError, open_with};
use xtask_services::Azurite;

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
    let server = crate::scripted::Server::always("403 Forbidden", "");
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
