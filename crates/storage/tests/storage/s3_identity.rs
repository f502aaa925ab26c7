//! Whom S3 storage trusts, and as whom it signs. Every endpoint here is a server on loopback.

use futures::executor::block_on;
use holdpoint_storage::{Bytes, S3Storage, Storage};

use crate::scripted::{KEYS, Server, whole};

const ROLE: (&str, &str) = ("AWS_ROLE_ARN", "arn:aws:iam::1:role/job");

#[test]
fn the_certificates_in_aws_ca_bundle_are_trusted() {
    let (server, bundle) = Server::secure(|_| whole("200 OK", ""));
    let create = |variables: &[(&str, &str)]| {
        block_on(server.try_open(&[&KEYS, variables].concat())?.create("file", Bytes::new()))
    };
    assert!(create(&[]).is_err());
    assert!(create(&[("AWS_CA_BUNDLE", bundle.path().to_str().unwrap())]).is_ok());
    let empty = tempfile::NamedTempFile::new().unwrap();
    for file in [empty.path().to_str().unwrap(), "/no/such/file"] {
        let error = create(&[("AWS_CA_BUNDLE", file)]).unwrap_err().to_string();
        assert!(error.contains(&format!("AWS_CA_BUNDLE={file}")), "{error}");
    }
}

#[test]
fn a_variable_that_asks_for_an_identity_never_leads_to_the_machines_own() {
    let server = Server::always("200 OK", "");
    for variable in [
        ROLE,
        ("AWS_PROFILE", "production"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/keys"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "/token"),
        ("AWS_SESSION_TOKEN", "hidden"),
        ("AWS_SECRET_KEY", "hidden"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &server.endpoint),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ] {
        let error = server.try_open(&[variable]).unwrap_err().to_string();
        assert!(error.contains(variable.0) && !error.contains("hidden"), "{error}");
        assert!(server.try_open(&[(variable.0, "")]).is_ok(), "an empty one is not set");

        block_on(server.open(&[KEYS[0], KEYS[1], variable]).put("file", Bytes::new())).unwrap();
        assert!(server.heads.recv().unwrap().contains("Credential=a/"), "keys come first");
    }
}

#[test]
fn the_usual_name_for_the_metadata_endpoint_is_honoured() {
    let server = Server::always("403 Forbidden", "");
    // Should the name be ignored, the proxy still keeps the request on loopback.
    let names = ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_PROXY_URL"];
    let variables = names.map(|name| (name, &*server.endpoint));
    let storage = S3Storage::with_variables("s3://b/job", variables).unwrap();
    block_on(storage.get("file")).unwrap_err();
    let request = server.heads.recv().unwrap();
    assert!(request.starts_with(&format!("PUT {}/latest/api/token", server.endpoint)), "{request}");
}

#[test]
fn a_token_service_that_fails_once_is_asked_again() {
    const GRANTED: &str = "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult>\
        <Credentials><AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
        <SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>\
        </AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>";
    for code in ["InvalidIdentityToken", "IDPCommunicationError", "Throttling"] {
        let mut once = Some(format!("<Error><Code>{code}</Code><Message>No</Message></Error>"));
        let (server, bundle) = Server::secure(move |_| match once.take() {
            Some(error) => whole("400 Bad Request", &error),
            None => whole("200 OK", GRANTED),
        });
        let token = tempfile::NamedTempFile::new().unwrap();
        let storage = server.open(&[
            ROLE,
            ("AWS_WEB_IDENTITY_TOKEN_FILE", token.path().to_str().unwrap()),
            ("AWS_CA_BUNDLE", bundle.path().to_str().unwrap()),
        ]);
        assert_eq!(block_on(storage.put("file", Bytes::new())), Ok(()), "{code}");
        assert!(server.heads.try_iter().last().unwrap().contains("Credential=role/"));
    }
}
