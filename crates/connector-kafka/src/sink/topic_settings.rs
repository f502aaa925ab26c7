use std::collections::BTreeMap;
use std::time::Duration;

use futures::executor::block_on;
use holdpoint_kafka_client::Listener;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};

use crate::cluster::Cluster;
use crate::error::KafkaError;

/// A topic's settings. There are none if the cluster does not let this client ask.
#[derive(Debug)]
pub(super) struct TopicSettings(BTreeMap<String, String>);

impl TopicSettings {
    pub(super) fn of(cluster: &Cluster, topic: &str) -> Result<Self, KafkaError> {
        let admin: AdminClient<Listener> = cluster.client(&[], &[])?;
        let timeout = cluster.call_timeout().min(Duration::from_secs(10));
        let options = AdminOptions::new().request_timeout(Some(timeout));
        let described =
            block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
        let entries = described.into_iter().flatten().flatten().flat_map(|topic| topic.entries);
        Ok(Self(entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }
}
