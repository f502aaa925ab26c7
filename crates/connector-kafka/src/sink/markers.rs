//! The topic in which each lane notes how far it has published.
//!
//! A group's offsets could join the transaction just as well, but the broker forgets those after a
//! week, and a job that was down for longer would repeat its last output.

use std::time::{Duration, Instant};

use futures::executor::block_on;
use holdpoint_runtime::HistoryId;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset};
use serde::{Deserialize, Serialize};

use super::message::Message;
use crate::listener::{Listener, is_outage};
use crate::scout::{self, EXACT_READER, Isolation, Scout};
use crate::{Cluster, KafkaError};

pub(super) const PARTITION: i32 = 0;
const VERSION: u32 = 1;

/// Orders the commits of one history in one lane. The default comes before all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) epoch: u64,
    pub(super) checkpoint: u64,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
    #[serde(default)]
    published: Option<Mark>,
}

pub(super) fn key(lane_id: &str, history: HistoryId) -> String {
    format!("{lane_id}-{history}")
}

pub(super) fn marker(key: &str, published: Mark) -> Message {
    let marker = Marker { version: VERSION, published: Some(published) };
    Message::json(&marker).expect("numbers are always JSON").key(key)
}

fn parse(value: &[u8]) -> Result<Mark, String> {
    match serde_json::from_slice(value) {
        Ok(Marker { version: VERSION, published: Some(mark) }) => Ok(mark),
        Ok(Marker { version, .. }) if version > VERSION => {
            Err(format!("its marker has version {version}, and this holdpoint reads {VERSION}"))
        }
        _ => Err("its marker is damaged".into()),
    }
}

/// Creates the topic if it is missing, and refuses one that would forget markers.
pub(super) fn prepare_topic(
    cluster: &Cluster,
    scout: &Scout,
    topic: &str,
) -> Result<(), KafkaError> {
    let admin: AdminClient<Listener> = cluster.client(&[], &[])?;
    let listener = admin.inner().context();
    let options = AdminOptions::new().request_timeout(Some(cluster.call_timeout()));
    if scout.find(topic)?.is_none() {
        // The broker's replication, and segments small enough that compaction keeps reads short.
        let new = NewTopic::new(topic, 1, TopicReplication::Fixed(-1));
        let new = new.set("cleanup.policy", "compact").set("segment.bytes", "16777216");
        let created = block_on(admin.create_topics([&new], &options)).and_then(|outcomes| {
            match outcomes.into_iter().find_map(Result::err) {
                None | Some((_, Code::TopicAlreadyExists)) => Ok(()),
                Some((_, code)) => Err(ClientError::AdminOp(code)),
            }
        });
        let doing = format!("create the compacted topic `{topic}` for markers");
        created.map_err(|error| listener.explain(&doing, &error))?;
        // No output may reach a checkpoint before the topic is certain to exist.
        scout.partitions(topic)?;
    }

    let doing = format!("keep markers in topic `{topic}`");
    // Not every cluster lets a client ask this, or answers it.
    let options =
        options.request_timeout(Some(cluster.call_timeout().min(Duration::from_secs(10))));
    let described = block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
    let settings = described.ok().and_then(|mut topics| topics.pop()?.ok());
    let setting = |name| settings.as_ref()?.get(name)?.value.as_deref();
    let is_unlimited = |name| setting(name).is_none_or(|limit| limit == "-1");
    match setting("cleanup.policy") {
        None => tracing::warn!(topic, "cannot check that the topic for markers is compacted"),
        Some("compact") => {}
        Some(_) if is_unlimited("retention.ms") && is_unlimited("retention.bytes") => {}
        Some(_) => {
            return Err(listener
                .refused(&doing, "it deletes old records; set its cleanup.policy to compact"));
        }
    }
    Ok(())
}

/// How far the marker with this key says that its lane has published. The lane's earlier producers
/// must have been fenced.
pub(super) fn read(cluster: &Cluster, topic: &str, key: &str) -> Result<Mark, KafkaError> {
    let doing = format!("read what `{key}` has published from topic `{topic}`");
    // A reader of committed records is stopped by any open transaction, also another lane's that
    // lies before our marker. So only the end of all records shows that nothing is left to see.
    let scout = Scout::new(cluster, Isolation::Uncommitted)?;
    if scout.find(topic)?.is_none() {
        let cause = "the topic is gone; to go on, create it again, compacted, and accept that the \
                     last checkpoint's output may appear twice";
        return Err(scout.listener().unavailable(&doing, cause));
    }
    let first = scout.firsts(topic, &[PARTITION])?[0];
    let end = scout.ends(topic, &[PARTITION])?[0];

    let defaults = [("group.id", key), ("check.crcs", "true")];
    let fixed = [&EXACT_READER[..], &[("fetch.wait.max.ms", "50")]].concat();
    let consumer: BaseConsumer<Listener> = cluster.client(&defaults, &fixed)?;
    let listener = consumer.context();
    let start = scout::list(topic, [(PARTITION, Offset::Offset(first))].into_iter());
    consumer.assign(&start).map_err(|error| listener.explain(&doing, &error))?;

    let (mut newest, mut offset, mut moved) = (None, first, Instant::now());
    while offset < end {
        match consumer.poll(Duration::from_millis(20)) {
            Some(Ok(message)) => {
                if message.key() == Some(key.as_bytes()) {
                    newest = Some(message.payload().unwrap_or_default().to_vec());
                }
                (offset, moved) = (message.offset() + 1, Instant::now());
            }
            None | Some(Err(ClientError::PartitionEOF(_))) => {
                offset = offset.max(scout::consumed(&consumer, topic, PARTITION).unwrap_or(0));
            }
            Some(Err(ClientError::MessageConsumption(Code::GroupAuthorizationFailed))) => {}
            Some(Err(ClientError::MessageConsumption(code))) if is_outage(code) => {}
            Some(Err(error)) => return Err(listener.explain(&doing, &error)),
        }
        if offset < end && moved.elapsed() > cluster.call_timeout() {
            let cause = format!("an open transaction or an outage holds it at offset {offset}");
            return Err(listener.unavailable(&doing, cause));
        }
    }
    let mark = newest.map_or(Ok(Mark::default()), |value| parse(&value));
    mark.map_err(|cause| listener.refused(&doing, cause))
}

#[cfg(test)]
mod kafka_tests {
    use super::*;

    #[test]
    fn a_newer_or_damaged_marker_is_never_taken_for_none() {
        let stored = br#"{"version":1,"published":{"epoch":2,"checkpoint":7}}"#;
        assert_eq!(parse(stored), Ok(Mark { epoch: 2, checkpoint: 7 }));
        assert!((0..stored.len()).all(|length| parse(&stored[..length]).is_err()));
        assert!(parse(br#"{"version":1}"#).unwrap_err().contains("damaged"));
        assert!(parse(br#"{"version":2}"#).unwrap_err().contains("version 2"));
    }
}
