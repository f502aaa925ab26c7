//! Asks the cluster about topics and offsets.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::ffi::{self, TopicInfo};
use crate::listener::{self, CallError, Listener};

/// A client that reads no records, so that its questions never wait behind a fetch.
pub struct Lookup {
    client: BaseConsumer<Listener>,
    timeout: Duration,
}

impl Lookup {
    /// Each call waits for `timeout` at most. The client's `isolation.level` says where partitions end.
    pub fn new(client: BaseConsumer<Listener>, timeout: Duration) -> Self {
        Self { client, timeout }
    }

    /// What hears its client.
    pub fn listener(&self) -> &Listener {
        self.client.context()
    }

    /// The names of all topics that the client may see.
    pub fn names(&self) -> Result<Vec<String>, CallError> {
        let metadata = self.client.fetch_metadata(None, self.timeout);
        let metadata = self.explained(metadata, "list the topics")?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// Those of `names` that exist.
    pub fn find_all(&self, names: &[&str]) -> Result<Vec<TopicInfo>, CallError> {
        let Some(first) = names.first() else { return Ok(Vec::new()) };
        let doing = |name: &str| format!("look up topic `{name}`");
        let described = ffi::describe(self.client.client(), names, self.timeout);
        let topics = self.explained(described, &doing(first))?.into_iter();
        let existing =
            topics.filter(|topic| !matches!(topic, Err((_, Code::UnknownTopicOrPartition))));
        let explain = |(name, code): (String, Code)| {
            self.listener().explain(&doing(&name), &ClientError::MetadataFetch(code))
        };
        existing.map(|topic| topic.map_err(explain)).collect()
    }

    /// The topic, if it exists.
    pub fn find(&self, name: &str) -> Result<Option<TopicInfo>, CallError> {
        Ok(self.find_all(&[name])?.pop())
    }

    /// The topic, which must exist.
    pub fn require(&self, name: &str) -> Result<TopicInfo, CallError> {
        self.find(name)?.ok_or_else(|| self.missing(name))
    }

    /// A missing topic may pass, since news of a topic takes a moment to reach every broker.
    pub fn missing(&self, name: &str) -> CallError {
        self.listener().unavailable(&format!("look up topic `{name}`"), "it does not exist")
    }

    /// For each partition, its `Beginning`, its `End`, or the first offset at or after a time in
    /// milliseconds, which is `None` if no record is that new.
    fn offsets(
        &self,
        partitions: &[(&str, i32)],
        at: Offset,
    ) -> Result<Vec<Option<i64>>, CallError> {
        let Some((first, _)) = partitions.first() else { return Ok(Vec::new()) };
        let wanted =
            partition_list(partitions.iter().map(|&(topic, partition)| (topic, partition, at)));
        let offsets = self.client.offsets_for_times(wanted, self.timeout).and_then(|found| {
            let offset_of = |&(topic, partition): &(&str, i32)| {
                let entry = found.find_partition(topic, partition);
                let entry = entry.ok_or(ClientError::MetadataFetch(Code::UnknownPartition))?;
                entry.error()?;
                Ok(entry.offset().to_raw().filter(|offset| *offset >= 0))
            };
            partitions.iter().map(offset_of).collect()
        });
        self.explained(offsets, &format!("look up the offsets of topic `{first}`"))
    }

    /// For each partition, the first offset that it holds and the one at which it ends.
    pub fn ranges(&self, partitions: &[(&str, i32)]) -> Result<Vec<(i64, i64)>, CallError> {
        let firsts = self.offsets(partitions, Offset::Beginning)?;
        let ranges = firsts.into_iter().zip(self.offsets(partitions, Offset::End)?).zip(partitions);
        let whole = |((first, end), (topic, _)): ((Option<i64>, _), &(&str, i32))| {
            first.zip(end).ok_or_else(|| {
                let doing = format!("look up the offsets of topic `{topic}`");
                self.listener().unavailable(&doing, "a partition gave none")
            })
        };
        ranges.map(whole).collect()
    }

    /// For each partition, the first offset at or after a time, unless no record is that new.
    pub fn offsets_at(
        &self,
        partitions: &[(&str, i32)],
        time_ms: i64,
    ) -> Result<Vec<Option<i64>>, CallError> {
        self.offsets(partitions, Offset::Offset(time_ms.max(0)))
    }

    /// Serves the client's events, which would otherwise pile up, and which say why a call failed.
    fn explained<T>(&self, outcome: Result<T, ClientError>, doing: &str) -> Result<T, CallError> {
        listener::serve_events(&self.client);
        if outcome.is_ok() {
            self.listener().forget_last_error();
        }
        outcome.map_err(|error| self.listener().explain(doing, &error))
    }
}

/// Topics, partitions and offsets in librdkafka's form.
pub fn partition_list<'a>(
    offsets: impl Iterator<Item = (&'a str, i32, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in offsets {
        // Only a negative offset is refused, which leaves the entry without one.
        let _ = list.add_partition(topic, partition).set_offset(offset);
    }
    list
}
