//! Hears what a librdkafka client says, and turns its failures into ours.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, TopicPartitionList};

use crate::KafkaError;
use crate::secrets::Secrets;

/// All of a client's text passes through here, and loses its secrets.
pub(crate) struct Listener {
    servers: String,
    secrets: Secrets,
    /// The latest complaint. A failed call says only "timed out"; this says why.
    complaint: Mutex<Option<(Code, String)>>,
    /// Why the first message that was not delivered failed.
    undelivered: Mutex<Option<ClientError>>,
    /// How many events it has taken that a poll does not return.
    heard: AtomicU64,
}

impl Listener {
    pub(crate) fn new(servers: String, secrets: Secrets) -> Self {
        Self {
            servers,
            secrets,
            complaint: Mutex::default(),
            undelivered: Mutex::default(),
            heard: AtomicU64::new(0),
        }
    }

    pub(crate) fn unavailable(&self, doing: &str, cause: impl Into<String>) -> KafkaError {
        let (servers, doing) = (self.servers.clone(), doing.to_owned());
        KafkaError::Unavailable { servers, doing, cause: cause.into() }
    }

    pub(crate) fn refused(&self, doing: &str, cause: impl Into<String>) -> KafkaError {
        let (servers, doing) = (self.servers.clone(), doing.to_owned());
        KafkaError::Refused { servers, doing, cause: cause.into() }
    }

    /// Explains a failed call. Poll the client first, since complaints arrive as events.
    pub(crate) fn explain(&self, doing: &str, error: &ClientError) -> KafkaError {
        let complaint = self.complaint.lock().take();
        let code = match error {
            ClientError::AdminOp(code) => Some(*code),
            other => other.rdkafka_error_code(),
        };
        // Only the complaint tells a wrong password from a connection that broke during the login.
        let codes = [
            code.filter(|code| *code != Code::Authentication),
            complaint.as_ref().map(|(code, _)| *code),
        ];
        let cause = match (error, complaint) {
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

    pub(crate) fn forget_complaint(&self) {
        *self.complaint.lock() = None;
    }

    pub(crate) fn take_undelivered(&self) -> Option<ClientError> {
        self.undelivered.lock().take()
    }
}

/// The next message or error, or `None` if the consumer's queue is empty. A plain poll also gives
/// `None` when it has only served an event, such as a log line.
pub(crate) fn poll(consumer: &BaseConsumer<Listener>) -> Option<KafkaResult<BorrowedMessage<'_>>> {
    let heard = || consumer.context().heard.load(Ordering::Relaxed);
    loop {
        let before = heard();
        let polled = consumer.poll(Duration::ZERO);
        if polled.is_some() || heard() == before {
            return polled;
        }
    }
}

/// Whether librdkafka is reconnecting, and will carry on by itself.
pub(crate) fn is_outage(code: Code) -> bool {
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

/// Whether asking again would get the same answer.
pub(crate) fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::Authentication
            | Code::ClusterAuthorizationFailed
            | Code::InvalidRecord
            | Code::InvalidTimestamp
            | Code::InvalidTopic
            | Code::InvalidTransactionTimeout
            | Code::MessageBatchTooLarge
            | Code::MessageSizeTooLarge
            | Code::PolicyViolation
            | Code::SaslAuthenticationFailed
            | Code::TopicAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::UnsupportedFeature
    )
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.heard.fetch_add(1, Ordering::Relaxed);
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
        self.heard.fetch_add(1, Ordering::Relaxed);
        tracing::debug!("librdkafka: {}", self.secrets.hide(&String::from_utf8_lossy(statistics)));
    }

    fn error(&self, error: ClientError, reason: &str) {
        // "All brokers are down" follows, and would hide, the complaint that says why.
        let is_news = |code: &Code| !matches!(code, Code::AllBrokersDown | Code::PartitionEOF);
        let mut complaint = self.complaint.lock();
        let is_settled = complaint.as_ref().is_some_and(|(code, _)| is_refusal(*code));
        if let Some(code) = error.rdkafka_error_code().filter(|code| is_news(code) && !is_settled) {
            let is_cut = code == Code::Authentication && tells_of_outage(reason);
            let code = if is_cut { Code::BrokerTransportFailure } else { code };
            *complaint = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Listener {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        self.heard.fetch_add(1, Ordering::Relaxed);
        if let Err(error) = result {
            tracing::warn!(%error, "cannot report offsets to the group; only lag monitors need them");
        }
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            let mut undelivered = self.undelivered.lock();
            // A failure purges the other messages, and their reports can come first.
            if undelivered.is_none() || error.rdkafka_error_code().is_some_and(is_refusal) {
                *undelivered = Some(error.clone());
            }
        }
    }
}
