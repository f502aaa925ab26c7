use holdpoint_runtime::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most that Kafka's framing adds to a message, and to each of its headers.
pub(super) const FRAMING_BYTES: usize = 36;
const HEADER_FRAMING_BYTES: usize = 10;

/// A message for a [`KafkaSink`](crate::KafkaSink) to write.
///
/// ```
/// # use holdpoint_connector_kafka::Message;
/// let message = Message::json(&[1, 2])?.key("ada").header("source", "totals");
/// # Ok::<(), holdpoint_runtime::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(pub(super) Parts);

impl Message {
    /// A message with this value and no key.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self(Parts { value: Some(ByteBuf::from(value)), ..Parts::default() })
    }

    /// A message whose value is `record` as JSON.
    ///
    /// # Errors
    /// If JSON cannot hold it, as with a map whose keys are not text.
    pub fn json(record: &impl Serialize) -> Result<Self, BoxError> {
        Ok(Self::new(serde_json::to_vec(record)?))
    }

    /// A message without a value, which deletes `key` from a compacted topic.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self(Parts::default()).key(key)
    }

    pub(crate) fn from_parts(
        key: Option<ByteBuf>,
        value: Option<ByteBuf>,
        headers: Vec<(String, ByteBuf)>,
    ) -> Self {
        Self(Parts { key, value, headers, ..Parts::default() })
    }

    /// Sends it to this topic in place of the sink's own, in the same transaction as the others. The
    /// topic must exist when the checkpoint commits.
    #[must_use]
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.0.topic = Some(topic.into());
        self
    }

    /// Sets the key.
    #[must_use]
    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.0.key = Some(ByteBuf::from(key));
        self
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.0.headers.push((name.into(), ByteBuf::from(value)));
        self
    }

    /// Sets the timestamp. Without one that is after 1970, it is the time of publishing.
    #[must_use]
    pub fn timestamp(mut self, time: Timestamp) -> Self {
        self.0.time_ms = Some(time.as_millis()).filter(|time_ms| *time_ms > 0);
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Parts {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) value: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) headers: Vec<(String, ByteBuf)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) time_ms: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) topic: Option<String>,
}

impl Parts {
    /// No less than librdkafka counts against `message.max.bytes`.
    pub(super) fn bytes(&self) -> usize {
        let body: usize =
            [&self.key, &self.value].into_iter().flatten().map(|part| part.len()).sum();
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| HEADER_FRAMING_BYTES + name.len() + value.len());
        FRAMING_BYTES + body + headers.sum::<usize>()
    }
}
