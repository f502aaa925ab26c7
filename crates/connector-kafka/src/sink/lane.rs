//! A *lane* is one worker's series of transactions, under one transactional id.
//!
//! The id outlasts the job's history, so that a start from an older checkpoint or a savepoint still
//! ends the transaction that the last run left open. Markers are kept apart by history.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use holdpoint_runtime::HistoryId;
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::markers::{self, Mark};
use super::publisher::Commit;
use crate::listener::Listener;
use crate::{Cluster, KafkaError};

const DEFAULTS: [(&str, &str); 2] = [
    // The partitions that the Java client picks.
    ("partitioner", "murmur2_random"),
    // The messages are in memory already; a second copy of all of them would gain nothing.
    ("queue.buffering.max.kbytes", "16384"),
];

/// The right to write a lane. After any error it is dropped, never repaired: the next one fences
/// it, which settles its transaction one way or the other.
pub(super) struct Lane {
    id: String,
    producer: BaseProducer<Listener>,
    timeout: Duration,
    /// Known for as long as nobody else has taken the lane, and nothing commits once they have.
    published: BTreeMap<HistoryId, Mark>,
}

impl Lane {
    /// Fences the lane's earlier producers, and has the broker end their open transaction.
    pub(super) fn take(cluster: &Cluster, id: &str) -> Result<Self, KafkaError> {
        let producer = cluster.client(&DEFAULTS, &[("transactional.id", id)])?;
        let lane = Self {
            id: id.to_owned(),
            producer,
            timeout: cluster.call_timeout(),
            published: BTreeMap::new(),
        };
        let taken = lane.producer.init_transactions(lane.timeout.min(Duration::from_secs(10)));
        taken.map_err(|error| lane.explain(&format!("start transactions as `{id}`"), &error))?;
        Ok(lane)
    }

    /// Saves reading the marker of a history whose commits are all still to come.
    pub(super) fn assume_nothing_published(&mut self, history: HistoryId) {
        self.published.entry(history).or_default();
    }

    /// Sends the commit's messages and its marker in one transaction, unless that has been done.
    pub(super) fn publish(&mut self, cluster: &Cluster, commit: &Commit) -> Result<(), KafkaError> {
        let Commit { topic, marker_topic, history, mark, messages, .. } = commit;
        let key = markers::key(&self.id, *history);
        if !self.published.contains_key(history) {
            self.published.insert(*history, markers::read(cluster, marker_topic, &key)?);
        }
        if self.published[history] >= *mark {
            tracing::debug!(lane = self.id, mark.checkpoint, "this output was already published");
            return Ok(());
        }

        let marker = markers::marker(&key, *mark).0;
        let records = messages.iter().map(|message| message.to(topic));
        let sent =
            self.transact(records.chain([marker.to(marker_topic).partition(markers::PARTITION)]));
        sent.map_err(|error| self.explain(&format!("write to topic `{topic}`"), &error))?;
        self.producer.context().forget_complaint();
        self.published.insert(*history, *mark);
        Ok(())
    }

    fn transact<'a>(
        &self,
        records: impl Iterator<Item = BaseRecord<'a, [u8], [u8]>>,
    ) -> KafkaResult<()> {
        let started = Instant::now();
        self.producer.begin_transaction()?;
        for mut record in records {
            while let Err((error, returned)) = self.producer.send(record) {
                if error != ClientError::MessageProduction(Code::QueueFull) {
                    return Err(error);
                }
                record = returned;
                self.await_deliveries(started)?;
            }
        }
        // Committing waits for these too, but in steps of 100 ms.
        while self.producer.in_flight_count() > 0 {
            self.await_deliveries(started)?;
        }
        self.producer.commit_transaction(self.timeout)
    }

    fn await_deliveries(&self, started: Instant) -> KafkaResult<()> {
        self.producer.poll(Duration::from_millis(2));
        match self.producer.context().take_undelivered() {
            Some(error) => Err(error),
            None if started.elapsed() > self.timeout => {
                Err(ClientError::Flush(Code::OperationTimedOut))
            }
            None => Ok(()),
        }
    }

    fn explain(&self, doing: &str, error: &ClientError) -> KafkaError {
        self.producer.poll(Duration::from_millis(5));
        let listener = self.producer.context();
        // Once a message has failed, calls say only that the transaction is spoilt.
        let undelivered = listener.take_undelivered().filter(|_| !is_refusal(error));
        listener.explain(doing, undelivered.as_ref().unwrap_or(error))
    }
}

fn is_refusal(error: &ClientError) -> bool {
    error.rdkafka_error_code().is_some_and(crate::listener::is_refusal)
}
