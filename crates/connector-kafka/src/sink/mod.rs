//! Writes topics exactly once.
//!
//! librdkafka cannot resume a transaction after a crash, and a broker aborts one that is left open.
//! So output waits in the checkpoint. Once that commits, each worker sends its part in a
//! transaction, together with a *marker* in a compacted topic that says how far it has published.
//! Whoever is unsure whether a part was sent fences the earlier sender and then reads the marker.

mod commit;
mod marker;
mod marker_topic;
mod message;
mod messages;
mod options;
mod producer;
mod publisher;
mod refusals;
mod set_aside;
mod topic_settings;
mod transaction;
mod writer;

use std::fmt;

use holdpoint_runtime::{BoxError, Sink, StepContext};
use serde::Serialize;

pub use self::message::Message;
use self::options::Options;
use self::publisher::KafkaPublisher;
use self::writer::{Encode, Writer};
use crate::cluster::{Cluster, MARKER_TOPIC_PREFIX, check_topic};
use crate::error::KafkaError;

/// Writes to a topic, or to the one that [each message names](Message::topic), exactly once for a
/// reader of committed records, however long the job is down.
///
/// Output appears when its checkpoint commits. The topic must exist. The sink also keeps a small
/// compacted topic of its own: see [`marker_topic`](Self::marker_topic).
pub struct KafkaSink<T> {
    options: Options,
    encode: Encode<T>,
}

impl<T: Serialize + 'static> KafkaSink<T> {
    /// Writes each record as a JSON value without a key, so records keep no order across partitions.
    pub fn json(cluster: &Cluster, topic: impl Into<String>) -> Self {
        Self::new(cluster, topic, |record| Message::json(&record))
    }
}

impl<T> KafkaSink<T> {
    /// Writes the message that `encode` makes of each record. An error fails the job.
    ///
    /// A key picks the partition that Kafka's Java client would pick, and one worker's messages
    /// with the same key stay in order.
    pub fn new(
        cluster: &Cluster,
        topic: impl Into<String>,
        encode: impl FnMut(T) -> Result<Message, BoxError> + 'static,
    ) -> Self {
        let topic = topic.into();
        let options = Options {
            cluster: cluster.clone(),
            marker_topic: format!("{MARKER_TOPIC_PREFIX}{topic}"),
            dead_letter_topic: None,
            allows_lost_markers: false,
            topic,
            transaction_prefix: "holdpoint".into(),
            buffer_bytes: 4 << 20,
        };
        Self { options, encode: Box::new(encode) }
    }

    /// The topic in whose first partition the sink notes what it has published. The default is
    /// `holdpoint-markers.TOPIC`.
    ///
    /// It is created if missing, and refused if it would delete old records. Jobs may share one.
    #[must_use]
    pub fn marker_topic(mut self, topic: impl Into<String>) -> Self {
        self.options.marker_topic = topic.into();
        self
    }

    /// Where to send a message that its own topic refuses, for its size, its timestamp or a missing
    /// key. By default that is a [`KafkaError::Undeliverable`].
    ///
    /// It gets the headers `holdpoint.topic`, `holdpoint.cause` and, in place of a timestamp,
    /// `holdpoint.timestamp`. This applies to output that checkpoints already hold too.
    #[must_use]
    pub fn dead_letter_topic(mut self, topic: impl Into<String>) -> Self {
        self.options.dead_letter_topic = Some(topic.into());
        self
    }

    /// Sends output whose marker was lost, with a warning, though it may then appear twice. By
    /// default that fails the job.
    #[must_use]
    pub fn allow_lost_markers(mut self, allow: bool) -> Self {
        self.options.allows_lost_markers = allow;
        self
    }

    /// How transactional ids begin. They are `PREFIX-JOB-STEP-TOPIC-WORKER`, and the default is
    /// `holdpoint`. Two running jobs with equal ids stay exact, but keep fencing each other.
    #[must_use]
    pub fn transaction_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.transaction_prefix = prefix.into();
        self
    }

    /// How much output a worker gathers before it asks for an early checkpoint. Sources pause then,
    /// and while four times as much is unpublished. The default is 4 MiB.
    #[must_use]
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.options.buffer_bytes = bytes.max(1);
        self
    }
}

impl<T: 'static> Sink<T> for KafkaSink<T> {
    type Writer = Writer<T>;
    type Publisher = KafkaPublisher;

    fn open(self, context: &mut StepContext) -> Result<(Writer<T>, KafkaPublisher), BoxError> {
        let Self { options, encode } = self;
        for topic in
            [&options.topic, &options.marker_topic].into_iter().chain(&options.dead_letter_topic)
        {
            check_topic(topic).map_err(KafkaError::for_job)?;
        }
        if options.topic == options.marker_topic
            || options.dead_letter_topic.as_ref() == Some(&options.marker_topic)
        {
            return Err(KafkaError::setting("markers need a topic of their own").for_job());
        }
        let writer = Writer::new(&options, encode, context.waker());
        Ok((writer, KafkaPublisher::new(options, context)))
    }
}

impl<T> fmt::Debug for KafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSink").field("options", &self.options).finish_non_exhaustive()
    }
}
