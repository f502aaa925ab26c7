//! Turns `AWS_*` variables into the client's settings.
//!
//! Invariant: a variable that chooses an identity is honoured, or else no request is sent under the
//! machine's own. The client alone would skip what it does not know and ask the instance.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{Certificate, ClientConfigKey, ClientOptions};
use parking_lot::Mutex;

use crate::cloud::transport::{self, SILENCE};

const CA_BUNDLE: &str = "AWS_CA_BUNDLE";
const METADATA_DISABLED: &str = "AWS_EC2_METADATA_DISABLED";
const METADATA_ENDPOINT: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";

const NO_FILES: &str = "profiles and the files in ~/.aws are not read. `aws configure \
                        export-credentials --format env` prints a profile's keys as variables";
const OLD_NAME: &str =
    "the keys go in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN";
const OWN_ENDPOINT: &str = "name the endpoint in AWS_ENDPOINT_URL";
const OWN_RETRIES: &str = "a request is repeated for 30 seconds";

/// Variables by which Amazon's own tools choose an identity, and which the client does not know.
const UNKNOWN_IDENTITIES: &[(&str, &str)] = &[
    ("AWS_PROFILE", NO_FILES),
    ("AWS_DEFAULT_PROFILE", NO_FILES),
    ("AWS_SHARED_CREDENTIALS_FILE", NO_FILES),
    ("AWS_CONFIG_FILE", NO_FILES),
    ("AWS_ACCESS_KEY", OLD_NAME),
    ("AWS_SECRET_KEY", OLD_NAME),
    ("AWS_SECURITY_TOKEN", OLD_NAME),
    ("AWS_CONTAINER_AUTHORIZATION_TOKEN", "put it in AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
];

/// Other variables of those tools that the client does not know.
const UNKNOWN_SETTINGS: &[(&str, &str)] = &[
    ("AWS_USE_FIPS_ENDPOINT", OWN_ENDPOINT),
    ("AWS_USE_DUALSTACK_ENDPOINT", OWN_ENDPOINT),
    ("AWS_S3_ENDPOINT", OWN_ENDPOINT),
    ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "unset AWS_ENDPOINT_URL instead"),
    ("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "set AWS_EC2_METADATA_SERVICE_ENDPOINT"),
    ("AWS_MAX_ATTEMPTS", OWN_RETRIES),
    ("AWS_RETRY_MODE", OWN_RETRIES),
];

/// Variables that the client knows, but skips unless another is set too.
const PAIRS: &[(&str, &str)] = &[
    ("AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID"),
    ("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
];

/// What the variables come to.
pub(super) struct Settings {
    pub(super) builder: AmazonS3Builder,
    pub(super) read_timeout: Duration,
}

/// Whether `name` means anything to us or to the client.
pub(super) fn is_known(name: &str) -> bool {
    let mut unknown = UNKNOWN_IDENTITIES.iter().chain(UNKNOWN_SETTINGS);
    [CA_BUNDLE, METADATA_DISABLED, METADATA_ENDPOINT].contains(&name)
        || unknown.any(|(unknown, _)| *unknown == name)
        || key(name).is_some()
}

fn key(name: &str) -> Option<Key> {
    name.to_ascii_lowercase().parse().ok()
}

pub(super) fn settings(variables: Vec<(String, String)>) -> Result<Settings, String> {
    let options = transport::options();
    let (mut known, mut others) = (Vec::new(), BTreeMap::new());
    for (name, value) in variables {
        // Templates leave variables empty. Empty keys still choose keys over the machine's identity.
        match key(&name) {
            Some(key @ (Key::AccessKeyId | Key::SecretAccessKey)) => known.push((key, value)),
            None if !is_known(&name) => return Err(format!("{name} is not a setting of S3's")),
            _ if value.is_empty() || value == "/dev/null" => {}
            Some(key) => known.push((key, value)),
            None => drop(others.insert(name, value)),
        }
    }
    let configure = |options| {
        let mut builder = AmazonS3Builder::new().with_client_options(options);
        if let Some(endpoint) = others.get(METADATA_ENDPOINT) {
            builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
        }
        known.iter().fold(builder, |builder, (key, value)| builder.with_config(*key, value))
    };
    let mut builder = configure(options.clone());
    check_identity(&builder, &others)?;

    let setting = |key| builder.get_config_value(&key);
    let read_timeout = setting(Key::Client(ClientConfigKey::ReadTimeout));
    let read_timeout = read_timeout.map_or(Ok(SILENCE), |text| humantime::parse_duration(&text));
    let read_timeout = read_timeout.map_err(|error| format!("AWS_READ_TIMEOUT: {error}"))?;
    let endpoint = setting(Key::S3Endpoint).or_else(|| setting(Key::Endpoint));
    let is_plain = endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    if endpoint.is_some_and(|endpoint| !is_plain && !endpoint.starts_with("https://")) {
        return Err("AWS_ENDPOINT_URL must start with http:// or https://".to_owned());
    }
    // With no token service to call either, a system without certificates will do.
    if is_plain && setting(Key::AccessKeyId).is_some() {
        builder = builder.with_config(Key::Client(ClientConfigKey::NoSystemCertificates), "true");
    } else if let Some(file) = others.get(CA_BUNDLE) {
        let roots = certificates(file).map_err(|cause| format!("{CA_BUNDLE}={file}: {cause}"))?;
        builder = configure(roots.into_iter().fold(options, ClientOptions::with_root_certificate));
    }
    if is_plain {
        builder = builder.with_allow_http(true);
    }
    Ok(Settings { builder, read_timeout })
}

fn certificates(file: &str) -> Result<Vec<Certificate>, String> {
    let pem = fs::read(file).map_err(|error| error.to_string())?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| "it does not hold certificates in PEM form".to_owned())
}

/// Refuses to fall back on the machine's identity when the variables ask for another, and warns of
/// each that has no effect.
fn check_identity(
    builder: &AmazonS3Builder,
    others: &BTreeMap<String, String>,
) -> Result<(), String> {
    let value = |name: &str| match key(name) {
        Some(key) => builder.get_config_value(&key),
        None => others.get(name).cloned(),
    };
    let is_set = |name: &str| value(name).is_some();
    let is_on = |name: &str| value(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let set_among = |table: &[(&str, &str)]| -> Vec<_> {
        let set = table.iter().filter(|(name, _)| value(name).is_some_and(|it| it != "false"));
        set.map(|(name, why)| format!("{name} is ignored: {why}")).collect()
    };
    let alone = PAIRS.iter().filter(|(name, other)| is_set(name) && !is_set(other));
    let alone = alone.map(|(name, other)| format!("{name} is ignored: it needs {other}"));
    let mut ignored = set_among(UNKNOWN_IDENTITIES);
    ignored.extend(alone);

    let has_keys = is_set("AWS_ACCESS_KEY_ID") || is_set("AWS_SECRET_ACCESS_KEY");
    let has_role = is_set("AWS_ROLE_ARN") && is_set("AWS_WEB_IDENTITY_TOKEN_FILE");
    if !(has_keys || has_role || is_on("AWS_SKIP_SIGNATURE")) {
        if let Some(first) = ignored.first() {
            return Err(format!("{first}. Unset it to use this machine's own identity"));
        }
        let in_container = is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")
            || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI");
        if !in_container && is_on(METADATA_DISABLED) {
            return Err(format!(
                "there are no credentials, and {METADATA_DISABLED} forbids asking the instance; \
                 set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ));
        }
    }
    if has_keys && has_role {
        ignored.push("AWS_ROLE_ARN is ignored: AWS_ACCESS_KEY_ID comes first".to_owned());
    }
    ignored.into_iter().chain(set_among(UNKNOWN_SETTINGS)).for_each(warn_once);
    Ok(())
}

/// A job opens its storage again at each restart.
fn warn_once(warning: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if GIVEN.lock().insert(warning.clone()) {
        tracing::warn!("{warning}");
    }
}

/// Amazon's own tools would take the default profile before the machine's identity.
pub(super) fn warn_of_default_profile(variables: &[(String, String)]) {
    let chooses = |name: &str| ["AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN"].contains(&name);
    let file = std::env::home_dir().map(|home| home.join(".aws/credentials"));
    if !variables.iter().any(|(name, _)| chooses(name)) && file.is_some_and(|file| file.exists()) {
        warn_once(format!("~/.aws/credentials is ignored: {NO_FILES}"));
    }
}
