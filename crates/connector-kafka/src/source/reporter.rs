//! Reports each checkpoint's offsets to a consumer group, for lag monitors.

use std::collections::VecDeque;
use std::time::Duration;

use holdpoint_kafka_client::{BackgroundClose, partition_list, serve_events};
use holdpoint_runtime::CheckpointId;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::position::Position;
use crate::cluster::Cluster;
use crate::error::KafkaError;

/// How long a worker that ends waits for its last offsets to reach the group.
const LAST_REPORT: Duration = Duration::from_secs(2);

/// It has a client of its own, so that a group without a coordinator holds up no reading.
pub(super) struct Reporter {
    client: BackgroundClose,
    /// The offsets of each checkpoint that has not committed yet, oldest first.
    unreported: VecDeque<(CheckpointId, TopicPartitionList)>,
}

impl Reporter {
    pub(super) fn new(cluster: &Cluster, default_group: &str) -> Result<Self, KafkaError> {
        let client =
            cluster.client(&[("group.id", default_group)], &[("enable.auto.commit", "false")])?;
        Ok(Self { client: BackgroundClose::new(client, LAST_REPORT), unreported: VecDeque::new() })
    }

    pub(super) fn note<'a>(
        &mut self,
        id: CheckpointId,
        positions: impl Iterator<Item = &'a Position>,
    ) {
        let offsets = positions.map(|one| (&*one.topic, one.partition, Offset::Offset(one.offset)));
        self.unreported.push_back((id, partition_list(offsets)));
    }

    pub(super) fn committed(&mut self, id: CheckpointId) {
        serve_events(&self.client);
        let covered = self.unreported.partition_point(|(taken, _)| *taken <= id);
        let newest = self.unreported.drain(..covered).next_back();
        if let Some((_, offsets)) = newest.filter(|(_, offsets)| offsets.count() > 0)
            && let Err(error) = self.client.commit(&offsets, CommitMode::Async)
        {
            tracing::warn!(%error, "cannot report offsets to the group");
        }
    }

    pub(super) fn aborted(&mut self, id: CheckpointId) {
        self.unreported.retain(|(taken, _)| *taken != id);
    }
}
