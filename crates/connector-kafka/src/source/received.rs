use std::fmt;

use holdpoint_runtime::Timestamp;
use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};

/// A message that a [`KafkaSource`](crate::KafkaSource) has read.
pub struct Received<'a>(pub(super) &'a BorrowedMessage<'a>);

impl Received<'_> {
    /// Its key, if it has one.
    pub fn key(&self) -> Option<&[u8]> {
        self.0.key()
    }

    /// Its value. A tombstone has none.
    pub fn value(&self) -> Option<&[u8]> {
        self.0.payload()
    }

    /// The value of its last header with this name.
    ///
    /// # Panics
    /// If the name of one of its headers is not UTF-8, which Kafka's protocol forbids.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.0.headers()?.iter().filter(|header| header.key == name).last()?.value
    }

    /// The time that its producer or the broker gave it.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.0.timestamp().to_millis().map(Timestamp::from_millis)
    }

    /// The partition that it came from.
    pub fn partition(&self) -> i32 {
        self.0.partition()
    }

    /// Its place in that partition.
    pub fn offset(&self) -> i64 {
        self.0.offset()
    }
}

impl fmt::Debug for Received<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received")
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}
