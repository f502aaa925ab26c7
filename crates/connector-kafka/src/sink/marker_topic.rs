//! The compacted topic that holds markers.
//!
//! A group's offsets could join the transaction just as well, but the broker forgets those after a
//! week, and a job that was down for longer would repeat its last output.

use std::ops::Range;
use std::time::Instant;

use futures::executor::block_on;
use holdpoint_kafka_client::{Event, Listener, Lookup, TopicInfo, is_outage};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};

use super::marker::Marker;
use super::topic_settings::TopicSettings;
use crate::cluster::{Cluster, Isolation};
use crate::error::KafkaError;

pub(super) const PARTITION: i32 = 0;

/// How many offsets at the topic's end are searched first. Each further search covers 16 times more.
const FIRST_SEARCH: i64 = 1024;

/// Creates the topic with this many replicas if it is missing, and refuses one that would forget markers.
pub(super) fn prepare(
    cluster: &Cluster,
    lookup: &Lookup,
    topic: &str,
    replicas: usize,
) -> Result<TopicInfo, KafkaError> {
    if lookup.find(topic)?.is_none() {
        create(cluster, topic, replicas)?;
    }
    // No output may reach a checkpoint before the topic is certain to exist.
    let found = lookup.require(topic)?;
    let settings = TopicSettings::of(cluster, topic)?;
    let is_unlimited = |name| settings.number(name).is_none_or(|limit| limit == -1);
    match settings.get("cleanup.policy") {
        None => tracing::warn!(topic, "cannot check that the topic for markers is compacted"),
        Some("compact") => {}
        Some(_) if is_unlimited("retention.ms") && is_unlimited("retention.bytes") => {}
        Some(_) => {
            let cause = "it deletes old records; set its cleanup.policy to compact";
            return Err(lookup
                .listener()
                .refused(&format!("keep markers in topic `{topic}`"), cause)
                .into());
        }
    }
    if found.replicas < replicas {
        tracing::warn!(
            topic,
            found.replicas,
            "the topic for markers has fewer replicas than the output"
        );
    }
    Ok(found)
}

fn create(cluster: &Cluster, topic: &str, replicas: usize) -> Result<(), KafkaError> {
    let admin: AdminClient<Listener> = cluster.client(&[], &[])?;
    let options = AdminOptions::new().request_timeout(Some(cluster.call_timeout()));
    let attempt = |settings: &[(&str, &str)]| {
        let mut new = NewTopic::new(topic, 1, TopicReplication::Fixed(replicas as i32));
        new.config = settings.to_vec();
        match block_on(admin.create_topics([&new], &options))?.into_iter().find_map(Result::err) {
            None | Some((_, Code::TopicAlreadyExists)) => Ok(()),
            Some((_, code)) => Err(ClientError::AdminOp(code)),
        }
    };
    // Small segments are compacted sooner, but hosted clusters have a least size.
    let settings = [("cleanup.policy", "compact"), ("segment.bytes", "16777216")];
    let created = match attempt(&settings) {
        Err(ClientError::AdminOp(
            Code::PolicyViolation | Code::InvalidConfig | Code::InvalidRequest,
        )) => attempt(&settings[..1]),
        other => other,
    };
    let doing = format!("create the compacted topic `{topic}` for markers");
    created.map_err(|error| admin.inner().context().explain(&doing, &error).into())
}

/// The newest marker with this key, and the topic's id. The earlier producers of such markers must
/// have been fenced.
pub(super) fn read(
    cluster: &Cluster,
    topic: &str,
    key: &str,
) -> Result<(Option<Marker>, Option<String>), KafkaError> {
    let doing = format!("read what `{key}` has published from topic `{topic}`");
    // A reader of committed records is stopped by any open transaction, also another's that lies
    // before our marker. So only the end of all records shows that nothing is left to see.
    let lookup = cluster.lookup(Isolation::Uncommitted)?;
    let Some(found) = lookup.find(topic)? else {
        let cause = "the topic is gone, and the last checkpoint's output may have been published; to go \
                     on, create it again, compacted, and allow lost markers";
        return Err(lookup.listener().unavailable(&doing, cause).into());
    };
    let (first, mut end) = lookup.ranges(&[(topic, PARTITION)])?[0];
    let cluster = cluster.clone().set("fetch.wait.max.ms", "10");
    let (mut newest, mut length) = (None, FIRST_SEARCH);
    while newest.is_none() && end > first {
        let start = end.saturating_sub(length).max(first);
        newest = search(&cluster, topic, key, start..end, &doing)?;
        (end, length) = (start, length.saturating_mul(16));
    }
    let marker = newest.map(|value| Marker::parse(&value)).transpose();
    Ok((marker.map_err(|cause| lookup.listener().refused(&doing, cause))?, found.id))
}

/// The last value of `key` among these offsets.
fn search(
    cluster: &Cluster,
    topic: &str,
    key: &str,
    offsets: Range<i64>,
    doing: &str,
) -> Result<Option<Vec<u8>>, KafkaError> {
    let mut fetcher = cluster.fetcher(&[("group.id", key)], None)?;
    let started = fetcher.start(topic, PARTITION, offsets.start, None);
    started.map_err(|error| fetcher.listener().explain(doing, &error))?;
    let (mut newest, mut offset, mut moved) = (None, offsets.start, Instant::now());
    while offset < offsets.end {
        let reached = match fetcher.poll(20) {
            Some(Event::Message(message)) => {
                if message.key() == Some(key.as_bytes()) {
                    newest = Some(message.value().unwrap_or_default().to_vec());
                }
                message.offset() + 1
            }
            Some(Event::End(place)) => place.offset,
            Some(Event::Trouble(trouble))
                if trouble.code != Code::GroupAuthorizationFailed && !is_outage(trouble.code) =>
            {
                return Err(fetcher
                    .listener()
                    .explain(doing, &ClientError::MessageConsumption(trouble.code))
                    .into());
            }
            // The marks that end transactions pass without an event.
            _ => fetcher.position(topic, PARTITION).map_or(0, |(offset, _)| offset),
        };
        if reached > offset {
            (offset, moved) = (reached, Instant::now());
        } else if moved.elapsed() > cluster.call_timeout() {
            let cause = format!("an open transaction or an outage holds it at offset {offset}");
            return Err(fetcher.listener().unavailable(doing, cause).into());
        }
    }
    Ok(newest)
}
