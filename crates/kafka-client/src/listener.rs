//! Hears what a librdkafka client says, and turns its failures into ours.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, TopicPartitionList};

use crate::secrets::Secrets;

/// A call to the cluster that failed. It holds no secret.
#[derive(Debug, thiserror::Error)]
#[error("cannot {doing} on Kafka at {servers}: {cause}")]
pub struct CallError {
    /// The bootstrap servers.
    pub servers: String,
    /// What was tried.
    pub doing: String,
    /// The last thing that went wrong.
    pub cause: String,
    /// Whether asking again would get the same answer.
    pub is_refusal: bool,
}

/// All of a client's text passes through here, and loses its secrets.
pub struct Listener {
    servers: String,
    secrets: Secrets,
    /// The latest error event. A failed call says only "timed out"; this says why.
    last_error: Mutex<Option<(Code, String)>>,
    /// The number of the first message that was not delivered, and why.
    undelivered: Mutex<Option<(usize, ClientError)>>,
    /// How many events it has taken that a poll does not return.
    served: AtomicU64,
}

impl Listener {
    /// A listener for one client of these bootstrap servers.
    pub fn new(servers: String, secrets: Secrets) -> Self {
        Self {
            servers,
            secrets,
            last_error: Mutex::default(),
            undelivered: Mutex::default(),
            served: AtomicU64::new(0),
        }
    }

    /// An error that may pass.
    pub fn unavailable(&self, doing: &str, cause: impl Into<String>) -> CallError {
        let (servers, doing) = (self.servers.clone(), doing.to_owned());
        CallError { servers, doing, cause: cause.into(), is_refusal: false }
    }

    /// An error that will not pass.
    pub fn refused(&self, doing: &str, cause: impl Into<String>) -> CallError {
        CallError { is_refusal: true, ..self.unavailable(doing, cause) }
    }

    /// Explains a failed call. Poll the client first, since its errors arrive as events.
    pub fn explain(&self, doing: &str, error: &ClientError) -> CallError {
        let last_error = self.last_error.lock().take();
        let code = match error {
            ClientError::AdminOp(code) => Some(*code),
            other => other.rdkafka_error_code(),
        };
        // Only the error event tells a wrong password from a connection that broke during the login.
        let codes = [
            code.filter(|code| *code != Code::Authentication),
            last_error.as_ref().map(|(code, _)| *code),
        ];
        let cause = match (error, last_error) {
            (ClientError::Transaction(error), None) => error.to_string(),
            (error, None) => code.map_or_else(|| error.to_string(), |code| code.to_string()),
            (_, Some((_, reason))) if code.is_some_and(is_outage) => reason,
            (error, Some((_, reason))) => format!("{error}; {reason}"),
        };
        let cause = self.secrets.hide(&cause);
        if codes.into_iter().flatten().any(is_refusal) {
            self.refused(doing, cause)
        } else {
            self.unavailable(doing, cause)
        }
    }

    /// Says that a call has succeeded, so earlier errors explain no later one.
    pub fn forget_last_error(&self) {
        *self.last_error.lock() = None;
    }

    /// Whether a message that its producer sent was not delivered.
    pub fn has_undelivered(&self) -> bool {
        self.undelivered.lock().is_some()
    }

    /// The number of the first such message, and why. A refused message comes before a purged one.
    pub fn take_undelivered(&self) -> Option<(usize, ClientError)> {
        self.undelivered.lock().take()
    }
}

/// Empties the queue of a consumer that reads no records. A poll also gives `None` when it has only
/// served an event, such as a log line.
pub fn serve_events(consumer: &BaseConsumer<Listener>) {
    let served = || consumer.context().served.load(Ordering::Relaxed);
    loop {
        let before = served();
        if consumer.poll(Duration::ZERO).is_none() && served() == before {
            return;
        }
    }
}

/// Whether librdkafka is reconnecting, and will carry on by itself.
pub fn is_outage(code: Code) -> bool {
    matches!(
        code,
        Code::AllBrokersDown
            | Code::BrokerTransportFailure
            | Code::DestroyBroker
            | Code::OperationTimedOut
            | Code::RequestTimedOut
            | Code::Resolve
    )
}

/// librdkafka reports any failure of the SASL handshake as one of authentication, and gives the real
/// cause only in the text.
fn tells_of_outage(reason: &str) -> bool {
    ["Local: Broker transport failure", "Local: Timed out", "Local: Broker handle destroyed"]
        .iter()
        .any(|cause| reason.contains(cause))
}

/// Whether a topic's rules refuse a message, or the batch that it is in.
pub fn is_bad_content(code: Code) -> bool {
    is_too_large(code) || matches!(code, Code::InvalidRecord | Code::InvalidTimestamp)
}

/// Whether a message, or the batch that it is in, is over a topic's limit.
pub fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MessageBatchTooLarge | Code::MessageSizeTooLarge)
}

/// Whether asking again would get the same answer.
pub fn is_refusal(code: Code) -> bool {
    is_bad_content(code)
        || matches!(
            code,
            Code::Authentication
                | Code::ClusterAuthorizationFailed
                | Code::InvalidTopic
                | Code::InvalidTransactionTimeout
                | Code::PolicyViolation
                | Code::SaslAuthenticationFailed
                | Code::TopicAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed
                | Code::UnsupportedFeature
        )
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.served.fetch_add(1, Ordering::Relaxed);
        let is_detail = matches!(
            level,
            RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info | RDKafkaLogLevel::Debug
        );
        // Consumers and producers share settings, and each remarks on those of the other.
        if is_detail || facility == "CONFWARN" {
            tracing::debug!(facility, "librdkafka: {}", self.secrets.hide(line));
        } else {
            tracing::warn!(facility, "librdkafka: {}", self.secrets.hide(line));
        }
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.served.fetch_add(1, Ordering::Relaxed);
        tracing::debug!("librdkafka: {}", self.secrets.hide(&String::from_utf8_lossy(statistics)));
    }

    fn error(&self, error: ClientError, reason: &str) {
        // "All brokers are down" follows, and would hide, the error event that says why.
        let is_news = |code: &Code| !matches!(code, Code::AllBrokersDown | Code::PartitionEOF);
        let mut last_error = self.last_error.lock();
        let is_settled = last_error.as_ref().is_some_and(|(code, _)| is_refusal(*code));
        if let Some(code) = error.rdkafka_error_code().filter(|code| is_news(code) && !is_settled) {
            let is_cut = code == Code::Authentication && tells_of_outage(reason);
            let code = if is_cut { Code::BrokerTransportFailure } else { code };
            *last_error = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Listener {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        self.served.fetch_add(1, Ordering::Relaxed);
        if let Err(error) = result {
            tracing::warn!(%error, "cannot report offsets to the group; only lag monitors need them");
        }
    }
}

impl ProducerContext for Listener {
    /// The message's number in its commit.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let Err((error, _)) = result else { return };
        // A refusal purges the other messages, and their reports can come first.
        let rank = |number, error: &ClientError| {
            (!error.rdkafka_error_code().is_some_and(is_refusal), number)
        };
        let mut undelivered = self.undelivered.lock();
        if undelivered.as_ref().is_none_or(|first| rank(number, error) < rank(first.0, &first.1)) {
            *undelivered = Some((number, error.clone()));
        }
    }
}
