//! Sends each commit once, off the worker.

use std::collections::{BTreeMap, VecDeque};
use std::{fmt, mem};

use holdpoint_runtime::{BoxError, HistoryId, HookContext, HookError, Publisher, StepContext};
use serde::{Deserialize, Serialize};

use super::Options;
use super::lane::Lane;
use super::markers::{self, Mark};
use super::message::Stored;
use super::writer::{Held, Sealed};
use crate::KafkaError;
use crate::scout::{Isolation, Scout};

/// One worker's output for one checkpoint. It names its own topics and lane, so that it is
/// published as it was meant to be even if the job's settings or workers have changed since.
#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    pub(super) topic: String,
    pub(super) marker_topic: String,
    /// The transactional id, without the worker's number.
    lanes: String,
    worker: usize,
    workers: usize,
    pub(super) history: HistoryId,
    pub(super) mark: Mark,
    pub(super) messages: Vec<Stored>,
}

fn lane_id(lanes: &str, worker: usize) -> String {
    format!("{lanes}-{worker}")
}

/// The half of a [`KafkaSink`](crate::KafkaSink) that runs off the worker.
pub struct KafkaPublisher {
    options: Options,
    lanes: String,
    worker: usize,
    workers: usize,
    history: HistoryId,
    epoch: u64,
    is_restored: bool,
    /// The lanes that this worker holds, by transactional id.
    taken: BTreeMap<String, Lane>,
    unpublished: VecDeque<(Mark, Held)>,
}

impl KafkaPublisher {
    pub(super) fn new(options: Options, context: &StepContext) -> Self {
        let Options { transaction_prefix: prefix, topic, .. } = &options;
        Self {
            lanes: format!("{prefix}-{}-{}-{topic}", context.job(), context.step()),
            options,
            worker: context.worker(),
            workers: context.workers(),
            history: context.history(),
            epoch: context.epoch().get(),
            is_restored: context.is_restored(),
            taken: BTreeMap::new(),
            unpublished: VecDeque::new(),
        }
    }

    /// Removes a lane from those held, so that an error drops it. Takes it anew if need be.
    fn lane(&mut self, id: &str) -> Result<Lane, KafkaError> {
        self.taken.remove(id).map_or_else(|| Lane::take(&self.options.cluster, id), Ok)
    }

    fn try_publish(&mut self, commit: &Commit) -> Result<(), KafkaError> {
        // After a rescale this worker answers for several lanes. A transaction left open in one
        // would hold up the reading of another's marker, so all are fenced first.
        for worker in (self.worker..commit.workers).step_by(self.workers) {
            let id = lane_id(&commit.lanes, worker);
            let lane = self.lane(&id)?;
            self.taken.insert(id, lane);
        }

        let id = lane_id(&commit.lanes, commit.worker);
        let mut lane = self.lane(&id)?;
        lane.publish(&self.options.cluster, commit)?;
        self.taken.insert(id, lane);
        Ok(())
    }

    fn start(&mut self) -> Result<(), KafkaError> {
        let Options { cluster, topic, marker_topic, .. } = &self.options;
        let scout = Scout::new(cluster, Isolation::Committed)?;
        cluster.at_start(self.is_restored).persist(|| scout.partitions(topic))?;
        cluster.persist(|| markers::prepare_topic(cluster, &scout, marker_topic))?;

        // Taking the lane aborts a transaction that no checkpoint knows. This epoch has no commits
        // yet, and whoever might publish them in our place must first fence this producer. So
        // until that happens there is no marker worth reading.
        let id = lane_id(&self.lanes, self.worker);
        let mut lane = cluster.clone().persist(|| self.lane(&id))?;
        lane.assume_nothing_published(self.history);
        self.taken = BTreeMap::from([(id, lane)]);
        Ok(())
    }
}

impl Publisher for KafkaPublisher {
    type Sealed = Sealed;
    type Commit = Commit;

    fn prepare(&mut self, sealed: &mut Sealed, _: &HookContext) -> Result<Commit, HookError> {
        let mark = Mark { epoch: self.epoch, checkpoint: sealed.id.get() };
        self.unpublished.extend(sealed.held.take().map(|held| (mark, held)));
        Ok(Commit {
            topic: self.options.topic.clone(),
            marker_topic: self.options.marker_topic.clone(),
            lanes: self.lanes.clone(),
            worker: self.worker,
            workers: self.workers,
            history: self.history,
            mark,
            messages: mem::take(&mut sealed.messages),
        })
    }

    fn publish(&mut self, commit: &Commit) -> Result<(), BoxError> {
        let cluster = self.options.cluster.clone();
        cluster.persist(|| self.try_publish(commit)).map_err(KafkaError::for_job)?;
        self.unpublished.retain(|(mark, _)| *mark > commit.mark);
        Ok(())
    }

    fn discard_stale(&mut self) -> Result<(), BoxError> {
        self.start().map_err(KafkaError::for_job)
    }
}

impl fmt::Debug for KafkaPublisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaPublisher").field("options", &self.options).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod kafka_tests {
    use holdpoint_runtime::Timestamp;

    use super::*;
    use crate::Message;

    /// A field that is not found reads as empty, so a renamed `value` would publish tombstones.
    #[test]
    fn a_commit_of_version_1_means_the_same() {
        let stored = r#"{"topic": "t", "marker_topic": "m", "lanes": "l", "worker": 1, "workers": 2,
            "history": 171, "mark": {"epoch": 3, "checkpoint": 4}, "messages": [
                {"key": [107], "value": [118], "headers": [["h", [120]]], "time_ms": 5},
                {"key": [107]}]}"#;
        let commit: Commit = serde_json::from_str(stored).unwrap();
        assert_eq!((&*commit.topic, &*commit.marker_topic, commit.workers), ("t", "m", 2));
        assert_eq!(commit.mark, Mark { epoch: 3, checkpoint: 4 });
        let full = Message::new("v").key("k").header("h", "x").timestamp(Timestamp::from_millis(5));
        assert_eq!(commit.messages, [full.0, Message::tombstone("k").0]);
        let key = markers::key(&lane_id(&commit.lanes, commit.worker), commit.history);
        assert_eq!(key, "l-1-00000000000000ab");
    }
}
