use holdpoint_runtime::{BoxError, Timestamp};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most that Kafka's framing adds to a message, and to each of its headers.
const FRAMING_BYTES: usize = 36;
const HEADER_FRAMING_BYTES: usize = 10;

/// A message for a [`KafkaSink`](crate::KafkaSink) to write.
///
/// ```
/// # use holdpoint_connector_kafka::Message;
/// let message = Message::json(&[1, 2])?.key("ada").header("source", "totals");
/// # Ok::<(), holdpoint_runtime::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(pub(super) Stored);

impl Message {
    /// A message with this value and no key.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self(Stored { value: Some(ByteBuf::from(value)), ..Stored::default() })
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
        Self(Stored::default()).key(key)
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

/// A message in a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stored {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, ByteBuf)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time_ms: Option<i64>,
}

impl Stored {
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

    pub(super) fn to<'a>(&'a self, topic: &'a str) -> BaseRecord<'a, [u8], [u8]> {
        let add = |headers: OwnedHeaders, (name, value): &(String, ByteBuf)| {
            headers.insert(Header { key: name, value: Some(value.as_slice()) })
        };
        BaseRecord {
            key: self.key.as_ref().map(|key| key.as_slice()),
            payload: self.value.as_ref().map(|value| value.as_slice()),
            timestamp: self.time_ms,
            headers: (!self.headers.is_empty())
                .then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::to(topic)
        }
    }
}
