use std::thread;

use futures::executor::block_on;
use holdpoint_storage::testing::conformance;
use holdpoint_storage::{Bytes, S3Storage, Storage, StorageError};
use xtask_services::{Minio, S3, unique_name};

fn open(s3: &S3) -> S3Storage {
    let location = format!("s3://{}/{}/job", s3.bucket, unique_name("storage"));
    S3Storage::with_variables(&location, s3.aws_variables()).unwrap()
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn s3_conforms() {
    conformance::run_all(&open(&S3::shared().unwrap()));
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_missing_bucket_or_a_wrong_key_is_refused_and_never_taken_for_a_missing_file() {
    let shared = S3::shared().unwrap();
    let no_bucket = S3 { bucket: "no-such-bucket".into(), ..shared.clone() };
    let wrong_key = S3 { secret_key: "a-wrong-secret".into(), ..shared };
    for (s3, code) in [(no_bucket, "NoSuchBucket"), (wrong_key, "SignatureDoesNotMatch")] {
        let storage = open(&s3);
        for result in [
            block_on(storage.get("file")).map(drop),
            block_on(storage.list("")).map(drop),
            block_on(storage.put("file", Bytes::new())),
            block_on(storage.create("file", Bytes::new())).map(drop),
            block_on(storage.delete(&["a".to_owned(), "b".to_owned()])).remove(1),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, StorageError::Refused { .. }), "{error:?}");
            assert!(error.to_string().contains(code), "{error}");
            assert!(!format!("{error} {storage:?}").contains(&s3.secret_key));
        }
    }
}

#[test]
#[ignore = "needs MinIO; run cargo xtask services"]
fn a_write_outlasts_a_restart_of_the_server() {
    let mut minio = Minio::start().unwrap();
    let storage = open(minio.s3());
    minio.server().stop().unwrap();
    let created = block_on(storage.create("marker", Bytes::new()));
    assert!(matches!(created, Err(StorageError::OutcomeUnknown { .. })), "{created:?}");
    thread::scope(|scope| {
        let put = scope.spawn(|| block_on(storage.put("file", "patient".into())));
        minio.server().restart().unwrap();
        put.join().unwrap().unwrap();
    });
    assert_eq!(block_on(storage.get("file")).unwrap(), "patient");
}

#[test]
fn a_malformed_location_or_endpoint_is_refused_without_showing_a_secret() {
    let open = |location, endpoint| {
        let keys = [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "s")];
        S3Storage::with_variables(
            location,
            keys.into_iter().chain([("AWS_ENDPOINT_URL", endpoint)]),
        )
    };
    let endpoint = "http://127.0.0.1:9000";
    assert_eq!(open("s3://bucket/a/b/", endpoint).unwrap().location(), "s3://bucket/a/b");
    assert_eq!(open("s3://bucket", endpoint).unwrap().describe("x"), "s3://bucket/x");
    for location in ["s3://", "s3:///x", "s3://b/../x", "s3://key:hidden@b/x", "s3://host:9000/b"] {
        assert!(!open(location, endpoint).unwrap_err().to_string().contains("hidden"));
    }
    assert!(open("s3://bucket", "127.0.0.1:9000").is_err());
}
