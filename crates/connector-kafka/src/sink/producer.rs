//! One epoch of one transactional id.
//!
//! The id outlasts the job's history, so that a start from an older checkpoint or a savepoint still
//! ends the transaction that the last run left open. Markers are kept apart by history.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use holdpoint_kafka_client::{Listener, Plain, is_bad_content, is_refusal, send_batch};
use holdpoint_runtime::HistoryId;
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::marker::Marker;
use crate::cluster::Cluster;
use crate::error::KafkaError;

const RETRY_BACKOFF_MS: u64 = 250;

pub(super) type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

/// Why a transaction failed.
pub(super) enum Failure {
    /// A topic's rules refuse the batch that begins with, or holds, the message with this number.
    Refused {
        number: usize,
        code: Code,
    },
    Other(KafkaError),
}

/// The right to write under a transactional id. After any error it is dropped, never repaired: the
/// next one fences it, which settles its transaction one way or the other.
pub(super) struct Producer {
    client: BaseProducer<Listener>,
    patience: Duration,
    pub(super) transaction_timeout: Duration,
    /// librdkafka waits at least this long before it sends a request again.
    least_retry_pause: Duration,
    /// Known for as long as nobody else has taken the id, and nothing commits once they have.
    pub(super) markers: BTreeMap<HistoryId, Marker>,
}

impl Producer {
    /// Fences the id's earlier producers, and has the broker end their open transaction.
    pub(super) fn fence(
        cluster: &Cluster,
        id: &str,
        batch_bytes: usize,
    ) -> Result<Self, KafkaError> {
        let (backoff, batch_bytes) = (RETRY_BACKOFF_MS.to_string(), batch_bytes.to_string());
        let defaults = [
            // The partitions that the Java client picks.
            ("partitioner", "murmur2_random"),
            ("retry.backoff.ms", &backoff),
        ];
        let fixed = [
            ("transactional.id", id),
            ("batch.size", &batch_bytes),
            ("delivery.report.only.error", "true"),
        ];
        // Its jitter takes off a fifth at most.
        let pause_ms = cluster
            .number("retry.backoff.ms", RETRY_BACKOFF_MS)
            .min(cluster.number("retry.backoff.max.ms", 1000));
        let producer = Self {
            client: cluster.client(&defaults, &fixed)?,
            patience: cluster.call_timeout(),
            transaction_timeout: Duration::from_millis(
                cluster.number("transaction.timeout.ms", 60_000),
            ),
            least_retry_pause: Duration::from_millis(pause_ms * 3 / 4),
            markers: BTreeMap::new(),
        };
        let fenced =
            producer.client.init_transactions(producer.patience.min(Duration::from_secs(10)));
        fenced.map_err(|error| {
            producer.client.poll(Duration::from_millis(5));
            producer.listener().explain(&format!("start transactions as `{id}`"), &error)
        })?;
        Ok(producer)
    }

    pub(super) fn listener(&self) -> &Listener {
        self.client.context()
    }

    pub(super) fn begin(&self) -> KafkaResult<()> {
        self.client.begin_transaction()
    }

    #[inline]
    pub(super) fn send(&self, mut record: Record<'_>) -> KafkaResult<()> {
        while let Err((error, returned)) = self.client.send(record) {
            if error != ClientError::MessageProduction(Code::QueueFull)
                || self.client.in_flight_count() == 0
            {
                return Err(error);
            }
            record = returned;
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn send_plain(&self, topic: &str, mut messages: &[Plain<'_>]) -> KafkaResult<()> {
        while !messages.is_empty() {
            let was_empty = self.client.in_flight_count() == 0;
            let queued = send_batch(&self.client, topic, messages)?;
            if queued == 0 && was_empty {
                return Err(ClientError::MessageProduction(Code::QueueFull));
            } else if queued < messages.len() {
                self.flush()?;
            }
            messages = &messages[queued..];
        }
        Ok(())
    }

    /// Waits until the brokers have acknowledged all that was sent. The client's own flush waits
    /// in steps of 100 ms.
    pub(super) fn flush(&self) -> KafkaResult<()> {
        let started = Instant::now();
        loop {
            let is_done = self.client.in_flight_count() == 0;
            self.client.poll(Duration::ZERO);
            if self.listener().has_undelivered() {
                return Err(ClientError::Flush(Code::Fail));
            } else if is_done {
                return Ok(());
            } else if started.elapsed() > self.patience {
                return Err(ClientError::Flush(Code::OperationTimedOut));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Says whether this producer may go on to another transaction.
    ///
    /// librdkafka keeps one epoch for all its transactions. So if it sent the request to commit twice,
    /// the first copy could still arrive, and commit the next transaction half-written. It does not
    /// say when it has, but it cannot have in less time than its pause before a retry.
    pub(super) fn commit(&self) -> KafkaResult<bool> {
        let started = Instant::now();
        self.client.commit_transaction(self.patience.min(self.transaction_timeout))?;
        self.listener().forget_last_error();
        Ok(started.elapsed() < self.least_retry_pause)
    }

    /// Once a message has failed, calls say only that the transaction is spoilt, so this waits for
    /// the reports. `topic_of` gives a message's topic by its number.
    pub(super) fn failure<'a>(
        &self,
        error: &ClientError,
        topic_of: impl Fn(Option<usize>) -> &'a str,
    ) -> Failure {
        for _ in 0..50 {
            self.client.poll(Duration::from_millis(5));
            if self.client.in_flight_count() == 0 {
                break;
            }
        }
        // No transaction can begin inside this one, and the answer says what has spoilt it.
        let spoilt = self.client.begin_transaction().err();
        let is_denial = |error: &&ClientError| {
            error.rdkafka_error_code().is_some_and(|code| is_refusal(code) && !is_bad_content(code))
        };
        let error = spoilt.as_ref().filter(is_denial).unwrap_or(error);
        let is_explained = is_denial(&error);
        let undelivered = self.listener().take_undelivered().filter(|_| !is_explained);
        let (number, error) =
            undelivered.as_ref().map_or((None, error), |(number, error)| (Some(*number), error));
        match number.zip(error.rdkafka_error_code()) {
            Some((number, code)) if is_bad_content(code) => Failure::Refused { number, code },
            _ => Failure::Other(
                self.listener()
                    .explain(&format!("write to topic `{}`", topic_of(number)), error)
                    .into(),
            ),
        }
    }
}
