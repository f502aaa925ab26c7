//! Asks the cluster about topics and offsets.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::listener::{self, Listener};
use crate::{Cluster, KafkaError};

/// A client that reads no records, so that its questions never wait behind a fetch.
pub(crate) struct Scout {
    client: BaseConsumer<Listener>,
    timeout: Duration,
}

/// Where a partition ends for a reader.
#[derive(Clone, Copy)]
pub(crate) enum Isolation {
    /// Before the first open transaction.
    Committed,
    /// After the last record.
    Uncommitted,
}

impl Scout {
    pub(crate) fn new(cluster: &Cluster, isolation: Isolation) -> Result<Self, KafkaError> {
        let level = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let fixed = [("isolation.level", level)];
        let timeout = cluster.call_timeout().min(Duration::from_secs(5));
        Ok(Self { client: cluster.client(&[], &fixed)?, timeout })
    }

    pub(crate) fn listener(&self) -> &Listener {
        self.client.context()
    }

    /// How many partitions a topic has, or `None` if there is no such topic.
    pub(crate) fn find(&self, topic: &str) -> Result<Option<i32>, KafkaError> {
        let found = self.client.fetch_metadata(Some(topic), self.timeout).and_then(|metadata| {
            let Some(topic) = metadata.topics().first() else { return Ok(None) };
            match topic.error().map(Code::from) {
                None => Ok(Some(topic.partitions().len() as i32)),
                Some(Code::UnknownTopicOrPartition) => Ok(None),
                Some(code) => Err(ClientError::MetadataFetch(code)),
            }
        });
        self.explained(found, &format!("look up topic `{topic}`"))
    }

    /// Like [`find`](Self::find). A missing topic may pass, since news of a topic takes a moment to
    /// reach every broker.
    pub(crate) fn partitions(&self, topic: &str) -> Result<i32, KafkaError> {
        let doing = format!("look up topic `{topic}`");
        self.find(topic)?.ok_or_else(|| self.listener().unavailable(&doing, "it does not exist"))
    }

    /// For each partition, its `Beginning`, its `End`, or the first offset at or after a time in
    /// milliseconds, which is `None` if no record is that new.
    fn look_up(
        &self,
        topic: &str,
        partitions: &[i32],
        at: Offset,
    ) -> Result<Vec<Option<i64>>, KafkaError> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = list(topic, partitions.iter().map(|&partition| (partition, at)));
        let offsets = self.client.offsets_for_times(wanted, self.timeout).and_then(|found| {
            let offset_of = |&partition: &i32| {
                let entry = found.find_partition(topic, partition);
                let entry = entry.ok_or(ClientError::MetadataFetch(Code::UnknownPartition))?;
                entry.error()?;
                Ok(entry.offset().to_raw().filter(|offset| *offset >= 0))
            };
            partitions.iter().map(offset_of).collect()
        });
        self.explained(offsets, &format!("look up the offsets of topic `{topic}`"))
    }

    fn look_up_all(
        &self,
        topic: &str,
        partitions: &[i32],
        at: Offset,
    ) -> Result<Vec<i64>, KafkaError> {
        let offsets: Option<_> = self.look_up(topic, partitions, at)?.into_iter().collect();
        let doing = format!("look up the offsets of topic `{topic}`");
        offsets.ok_or_else(|| self.listener().unavailable(&doing, "a partition gave none"))
    }

    pub(crate) fn firsts(&self, topic: &str, partitions: &[i32]) -> Result<Vec<i64>, KafkaError> {
        self.look_up_all(topic, partitions, Offset::Beginning)
    }

    pub(crate) fn ends(&self, topic: &str, partitions: &[i32]) -> Result<Vec<i64>, KafkaError> {
        self.look_up_all(topic, partitions, Offset::End)
    }

    pub(crate) fn offsets_at(
        &self,
        topic: &str,
        partitions: &[i32],
        time_ms: i64,
    ) -> Result<Vec<Option<i64>>, KafkaError> {
        self.look_up(topic, partitions, Offset::Offset(time_ms.max(0)))
    }

    /// Serves the client's events, which would otherwise pile up, and which say why a call failed.
    fn explained<T>(&self, outcome: Result<T, ClientError>, doing: &str) -> Result<T, KafkaError> {
        while listener::poll(&self.client).is_some() {}
        if outcome.is_ok() {
            self.listener().forget_complaint();
        }
        outcome.map_err(|error| self.listener().explain(doing, &error))
    }
}

pub(crate) fn list(
    topic: &str,
    offsets: impl Iterator<Item = (i32, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // Only a negative offset, from a damaged position, is refused. That leaves the entry
        // without one, which librdkafka reports since it may not reset offsets.
        let _ = list.add_partition(topic, partition).set_offset(offset);
    }
    list
}

/// The offset after all that `consumer` has handed out of a partition or passed over, such as the
/// marks that end transactions.
pub(crate) fn consumed(
    consumer: &BaseConsumer<Listener>,
    topic: &str,
    partition: i32,
) -> Option<i64> {
    consumer
        .position()
        .ok()?
        .find_partition(topic, partition)?
        .offset()
        .to_raw()
        .filter(|at| *at >= 0)
}

/// The settings of a consumer that reads committed records from the offsets that it is given.
pub(crate) const EXACT_READER: [(&str, &str); 4] = [
    ("auto.offset.reset", "error"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("isolation.level", "read_committed"),
];
