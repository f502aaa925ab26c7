//! A client of the schema registry's HTTP interface. Its calls block.

use std::fs;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider, parse_pem};

use crate::cluster::Cluster;
use crate::error::KafkaError;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// A schema as the registry holds it.
#[derive(Debug, Deserialize)]
pub(super) struct Registered {
    pub(super) schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    #[serde(default)]
    #[cfg_attr(not(feature = "avro"), expect(dead_code))]
    references: Vec<Reference>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

impl Registered {
    /// `AVRO`, `PROTOBUF` or `JSON`.
    pub(super) fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("AVRO")
    }
}

pub(super) struct Registry {
    agent: Agent,
    url: String,
    authorization: Option<String>,
}

impl Registry {
    pub(super) fn new(cluster: &Cluster) -> Result<Self, KafkaError> {
        let url = cluster.get("schema.registry.url").unwrap_or_default().trim_end_matches('/');
        if !(url.starts_with("http://") || url.starts_with("https://"))
            || url.contains(['@', '?', ','])
        {
            return Err(KafkaError::setting(
                "set schema.registry.url to one address like https://HOST:PORT, and give credentials as basic.auth.user.info",
            ));
        }
        let roots =
            cluster.get("schema.registry.ssl.ca.location").map(read_certificates).transpose()?;
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(roots.unwrap_or(RootCerts::PlatformVerifier));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .timeout_global(Some((cluster.call_timeout() / 3).min(Duration::from_secs(10))));
        let login = cluster.get("basic.auth.user.info");
        let authorization = login.map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        Ok(Self { agent: config.build().into(), url: url.to_owned(), authorization })
    }

    /// The schema with this id, if the registry says that there is one.
    pub(super) fn schema(&self, id: u32) -> Result<Option<Registered>, KafkaError> {
        self.call(&format!("look up schema {id}"), &format!("/schemas/ids/{id}"), None)
    }

    /// The texts of all the schemas that one refers to, directly or not.
    #[cfg(feature = "avro")]
    pub(super) fn references(&self, schema: &Registered) -> Result<Vec<String>, KafkaError> {
        const MOST: usize = 1000;
        let (mut wanted, mut seen, mut texts) = (schema.references.clone(), Vec::new(), Vec::new());
        while let Some(reference) = wanted.pop() {
            if seen.contains(&reference) {
                continue;
            }
            let Reference { subject, version } = &reference;
            let doing = format!("look up version {version} of subject `{subject}`");
            if seen.len() == MOST {
                return Err(self.error(
                    &doing,
                    format!("a schema refers to over {MOST} others"),
                    false,
                ));
            }
            let path = format!("{}/versions/{version}?deleted=true", subject_path(subject));
            let found: Option<Registered> = self.call(&doing, &path, None)?;
            let found =
                found.ok_or_else(|| self.error(&doing, "it does not exist".into(), false))?;
            wanted.extend(found.references);
            texts.push(found.schema);
            seen.push(reference);
        }
        Ok(texts)
    }

    /// The id of a schema under a subject. It looks first, which needs no permission to write.
    pub(super) fn register(
        &self,
        subject: &str,
        kind: &str,
        schema: &str,
    ) -> Result<u32, KafkaError> {
        #[derive(Deserialize)]
        struct Answer {
            id: u32,
        }
        let (doing, path) =
            (format!("register the schema of subject `{subject}`"), subject_path(subject));
        let body = json!({"schema": schema, "schemaType": kind}).to_string();
        let mut answer: Option<Answer> = self.call(&doing, &path, Some(&body))?;
        if answer.is_none() {
            answer = self.call(&doing, &format!("{path}/versions"), Some(&body))?;
        }
        answer
            .map(|answer| answer.id)
            .ok_or_else(|| self.error(&doing, "it gave no id".into(), false))
    }

    /// `None` is the registry's own "not found", which a proxy's 404 is not.
    fn call<T: for<'de> Deserialize<'de>>(
        &self,
        doing: &str,
        path: &str,
        body: Option<&str>,
    ) -> Result<Option<T>, KafkaError> {
        let method = if body.is_some() { "POST" } else { "GET" };
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Accept", MEDIA_TYPE).header("Content-Type", MEDIA_TYPE);
        let request = self
            .authorization
            .iter()
            .fold(request, |request, value| request.header("Authorization", value));
        let bad_url =
            |error: ureq::http::Error| KafkaError::setting(format!("schema.registry.url: {error}"));
        let answer = match body {
            Some(body) => self.agent.run(request.body(body).map_err(bad_url)?),
            None => self.agent.run(request.body(()).map_err(bad_url)?),
        };
        let answer =
            answer.and_then(|mut answer| Ok((answer.status(), answer.body_mut().read_to_vec()?)));
        let (status, body) = answer.map_err(|error| self.error(doing, error.to_string(), true))?;
        if status.is_success() {
            let unreadable =
                |error| self.error(doing, format!("its answer is not a registry's: {error}"), true);
            return serde_json::from_slice(&body).map(Some).map_err(unreadable);
        }
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        if matches!(said["error_code"].as_u64(), Some(40401..=40403)) {
            return Ok(None);
        }
        // A refused login may quote the credentials.
        let is_denied = matches!(status.as_u16(), 401 | 403);
        let message = said["message"].as_str().filter(|_| !is_denied);
        let cause = format!(
            "it answered {status}{}",
            message.map_or(String::new(), |text| format!(": {text}"))
        );
        Err(self.error(doing, cause, !is_denied && !matches!(status.as_u16(), 409 | 422)))
    }

    fn error(&self, doing: &str, cause: String, is_outage: bool) -> KafkaError {
        KafkaError::Registry { url: self.url.clone(), doing: doing.to_owned(), cause, is_outage }
    }
}

fn subject_path(subject: &str) -> String {
    format!("/subjects/{}", utf8_percent_encode(subject, NON_ALPHANUMERIC))
}

fn read_certificates(path: &str) -> Result<RootCerts, KafkaError> {
    let bad = |cause: String| {
        KafkaError::setting(format!("schema.registry.ssl.ca.location: {path}: {cause}"))
    };
    let pem = fs::read(path).map_err(|error| bad(error.to_string()))?;
    let mut certificates = Vec::new();
    for item in parse_pem(&pem) {
        if let PemItem::Certificate(certificate) = item.map_err(|error| bad(error.to_string()))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        Err(bad("it holds no certificate".into()))
    } else {
        Ok(certificates.into())
    }
}
