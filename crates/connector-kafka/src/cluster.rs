use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use holdpoint_kafka_client::{Fetcher, HIDDEN, Listener, Lookup, Secrets};
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError as ClientError;

use crate::error::KafkaError;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// What the name of a sink's marker topic starts with, unless the user names it.
pub(crate) const MARKER_TOPIC_PREFIX: &str = "holdpoint-markers.";

/// The settings that the guarantees rest on, under all of librdkafka's names for them.
const RESERVED: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.idempotence",
    "enable.partition.eof",
    "isolation.level",
    "metadata.broker.list",
    "request.required.acks",
    "transactional.id",
];

/// Named as in Confluent's clients, so that one file serves both. The last is accepted and unused.
const REGISTRY_SETTINGS: [&str; 4] = [
    "schema.registry.url",
    "schema.registry.ssl.ca.location",
    "basic.auth.user.info",
    "basic.auth.credentials.source",
];

fn is_for_registry(key: &str) -> bool {
    key.starts_with("schema.registry.") || key.starts_with("basic.auth.")
}

/// Where a partition ends for a reader.
#[derive(Clone, Copy)]
pub(crate) enum Isolation {
    /// Before the first open transaction.
    Committed,
    /// After the last record.
    Uncommitted,
}

/// How to reach a Kafka cluster. It connects to nothing until a job opens a source or a sink.
///
/// None of it goes into a checkpoint, and its `Debug` form shows no setting's value.
///
/// ```
/// # use holdpoint_connector_kafka::Cluster;
/// let cluster = Cluster::new("kafka-1:9093,kafka-2:9093")
///     .set("security.protocol", "sasl_ssl")
///     .set("sasl.mechanism", "SCRAM-SHA-512")
///     .set("sasl.username", "totals")
///     .set("sasl.password", "open sesame");
/// assert!(!format!("{cluster:?}").contains("sesame"));
/// ```
#[derive(Clone)]
pub struct Cluster {
    servers: String,
    settings: BTreeMap<String, String>,
    patience: Duration,
}

impl Cluster {
    /// A cluster with these bootstrap servers: `HOST:PORT`, separated by commas.
    pub fn new(servers: impl Into<String>) -> Self {
        Self {
            servers: servers.into(),
            settings: BTreeMap::new(),
            patience: Duration::from_secs(120),
        }
    }

    /// Replaces the bootstrap servers, so that one set of settings can serve several clusters.
    #[must_use]
    pub fn servers(self, servers: impl Into<String>) -> Self {
        Self { servers: servers.into(), ..self }
    }

    /// Passes a setting to librdkafka, or to the client of the schema registry:
    /// `schema.registry.url`, `schema.registry.ssl.ca.location` and `basic.auth.user.info`.
    ///
    /// One that it does not know fails the job, as does one that the guarantees rest on: those for
    /// offset commits and resets, isolation, acknowledgements, transactional ids and making topics.
    #[must_use]
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Takes settings from a file of `KEY=VALUE` lines, in which `#` starts a line of comment.
    /// Servers that it names give way to those of [`new`](Self::new).
    ///
    /// # Errors
    /// If the file cannot be read, is over 1 MiB, or has a line of another form.
    pub fn load(mut self, path: impl AsRef<Path>) -> Result<Self, KafkaError> {
        let path = path.as_ref();
        let settings = read_settings(path);
        let settings =
            settings.map_err(|source| KafkaError::SettingsFile { path: path.into(), source });
        self.settings.extend(settings?.into_iter().filter(|(key, _)| key != "bootstrap.servers"));
        Ok(self)
    }

    /// How long a source or a sink waits out an outage before it fails the job, whose restart
    /// policy then applies. The default is two minutes. Keep it above `transaction.timeout.ms`.
    ///
    /// A job that has no checkpoint yet waits ten seconds at most for its topics, since a wrong
    /// name or address is then the likelier cause.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    /// A setting that is a number, or else librdkafka's default.
    pub(crate) fn number(&self, key: &str, default: u64) -> u64 {
        self.get(key).and_then(|value| value.parse().ok()).unwrap_or(default)
    }

    /// The patience for a first look at a topic.
    pub(crate) fn at_start(&self, is_restored: bool) -> Self {
        let limit = if is_restored { self.patience } else { Duration::from_secs(10) };
        self.clone().patience(self.patience.min(limit))
    }

    /// The longest that one call to the cluster may block.
    pub(crate) fn call_timeout(&self) -> Duration {
        self.patience.clamp(Duration::from_secs(1), Duration::from_secs(3600))
    }

    /// Repeats `attempt` for as long as its error may pass and patience lasts.
    pub(crate) fn persist<T>(
        &self,
        mut attempt: impl FnMut() -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(20);
        loop {
            match attempt() {
                Err(error) if error.may_pass() && started.elapsed() < self.patience => {
                    tracing::warn!(%error, "trying again");
                    thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_secs(1));
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn lookup(&self, isolation: Isolation) -> Result<Lookup, KafkaError> {
        let level = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        // Without a group it looks for no coordinator, and closes at once.
        let mut groupless = self.clone();
        groupless.settings.remove("group.id");
        let client = groupless.client(&[], &[("isolation.level", level)])?;
        Ok(Lookup::new(client, self.call_timeout().min(Duration::from_secs(5))))
    }

    /// `defaults` must hold a `group.id`.
    pub(crate) fn fetcher(
        &self,
        defaults: &[(&str, &str)],
        waker: Option<Waker>,
    ) -> Result<Fetcher, KafkaError> {
        let defaults =
            [defaults, &[("check.crcs", "true"), ("enable.auto.offset.store", "false")]].concat();
        let fetcher = Fetcher::new(self.client(&defaults, &Fetcher::SETTINGS)?, waker);
        fetcher.ok_or_else(|| KafkaError::setting("`group.id` is empty"))
    }

    /// A client with the user's settings over `defaults`, and `fixed` over those.
    pub(crate) fn client<C: FromClientConfigAndContext<Listener>>(
        &self,
        defaults: &[(&str, &str)],
        fixed: &[(&str, &str)],
    ) -> Result<C, KafkaError> {
        self.check()?;
        // Left to librdkafka, OpenSSL frees its tables as the process exits, and that crashes any
        // client that is still closing. This starts it without the exit handler.
        openssl_sys::init();
        let mut config = ClientConfig::new();
        let users = self.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let users = users.filter(|(key, _)| !is_for_registry(key));
        let common = [
            ("bootstrap.servers", self.servers.as_str()),
            ("client.id", "holdpoint"),
            // A producer would otherwise have a deleted topic made again with the broker's
            // defaults, under which markers expire.
            ("allow.auto.create.topics", "false"),
        ];
        for (key, value) in common.iter().chain(defaults).copied().chain(users) {
            config.set(key, value);
        }
        for &(key, value) in fixed {
            config.set(key, value);
        }
        let is_debugging = self.get("debug").is_some();
        config.set_log_level(if is_debugging {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Warning
        });
        let secrets = Secrets::among(self.settings.iter());
        let listener = Listener::new(self.servers.clone(), secrets.clone());
        config.create_with_context(listener).map_err(|error| match error {
            // The client's own message ends with the value, which under a misspelt key is not
            // known to be secret.
            ClientError::ClientConfig(_, reason, key, _) => {
                KafkaError::setting(format!("`{key}`: {}", secrets.hide(&reason)))
            }
            other => KafkaError::setting(secrets.hide(&other.to_string())),
        })
    }

    fn check(&self) -> Result<(), KafkaError> {
        if self.servers.contains('@') || self.servers.trim().is_empty() {
            return Err(KafkaError::setting(
                "give servers as HOST:PORT, and credentials as sasl.username and sasl.password",
            ));
        }
        // librdkafka also takes each setting of a topic with this prefix.
        let is_reserved = |key: &&String| RESERVED.contains(&key.trim_start_matches("topic."));
        let is_unknown =
            |key: &&String| is_for_registry(key) && !REGISTRY_SETTINGS.contains(&key.as_str());
        if let Some(key) = self.settings.keys().find(is_unknown) {
            let known = REGISTRY_SETTINGS.join(", ");
            return Err(KafkaError::setting(format!(
                "`{key}` is not among the registry's settings: {known}"
            )));
        }
        match self.settings.keys().find(is_reserved) {
            Some(key) => {
                Err(KafkaError::setting(format!("holdpoint sets `{key}` itself; remove it")))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers = if self.servers.contains('@') { HIDDEN } else { &self.servers };
        f.debug_struct("Cluster")
            .field("servers", &servers)
            .field("settings", &self.settings.keys())
            .field("patience", &self.patience)
            .finish()
    }
}

/// Errors give a line's number and never its text, which may be a secret.
fn read_settings(path: &Path) -> io::Result<Vec<(String, String)>> {
    let invalid = |reason: String| io::Error::new(io::ErrorKind::InvalidData, reason);
    let mut text = String::new();
    File::open(path)?.take(MAX_SETTINGS_BYTES + 1).read_to_string(&mut text)?;
    if text.len() as u64 > MAX_SETTINGS_BYTES {
        return Err(invalid("the file is over 1 MiB".into()));
    }
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let settings = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let parse = |(line, number): (&str, u32)| {
        let pair = line.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
        let pair = pair.filter(|(key, _)| is_name(key));
        let (key, value) =
            pair.ok_or_else(|| invalid(format!("line {number} is not KEY=VALUE")))?;
        Ok((key.to_owned(), value.to_owned()))
    };
    settings.map(parse).collect()
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

pub(crate) fn check_topic(topic: &str) -> Result<(), KafkaError> {
    if is_name(topic) && topic.len() <= 249 {
        return Ok(());
    }
    Err(KafkaError::setting(format!(
        "{topic:?} is no topic's name: use 1 to 249 letters, digits, dots, underscores and hyphens"
    )))
}
