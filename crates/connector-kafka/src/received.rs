use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use holdpoint_kafka_client::Fetched;
use holdpoint_runtime::Timestamp;

use crate::error::KafkaError;

/// Why a message could not be decoded through no fault of its own. Whatever the decoder then
/// returns is ignored, so that no handling of errors can turn an outage into a bad record.
#[cfg_attr(not(any(feature = "avro", feature = "protobuf")), expect(dead_code))]
pub(crate) enum Interruption {
    /// Its schema is being fetched, and it is to be offered again.
    Waiting,
    Failed(Box<KafkaError>),
}

/// One offer of a message to a decoder.
pub(crate) struct Offer<'a> {
    pub(crate) topic: &'a str,
    pub(crate) message: &'a Fetched<'a>,
    pub(crate) interruption: OnceLock<Interruption>,
    pub(crate) is_rejected: AtomicBool,
}

/// A message that a [`KafkaSource`](crate::KafkaSource) has read.
pub struct Received<'a>(pub(crate) &'a Offer<'a>);

impl Received<'_> {
    /// Its key, if it has one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.0.message.key()
    }

    /// Its value. A tombstone has none.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.0.message.value()
    }

    /// The value of its last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.0.message.headers().iter().rfind(|header| header.0 == name)?.1.as_deref()
    }

    /// The time that its producer or the broker gave it.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.0.message.time_ms().map(Timestamp::from_millis)
    }

    /// The topic that it came from.
    pub fn topic(&self) -> &str {
        self.0.topic
    }

    /// The partition that it came from.
    pub fn partition(&self) -> i32 {
        self.0.message.partition()
    }

    /// Its place in that partition.
    pub fn offset(&self) -> i64 {
        self.0.message.offset()
    }

    /// Counts the record that is made of it as a dead letter, for the job's totals. A source
    /// [with dead letters](holdpoint_runtime::DeadLetterSource) does that by itself.
    pub fn count_rejected(&self) {
        self.0.is_rejected.store(true, Ordering::Relaxed);
    }
}

impl fmt::Debug for Received<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}
