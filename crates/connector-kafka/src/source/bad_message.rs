use std::error::Error;
use std::{fmt, iter};

use holdpoint_runtime::Timestamp;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::received::Received;
use crate::sink::Message;

/// A dead letter of a [`KafkaSource`](crate::KafkaSource): a message that could not be decoded, with
/// its exact bytes, its place and the cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BadMessage {
    topic: String,
    partition: i32,
    offset: i64,
    time_ms: Option<i64>,
    key: Option<ByteBuf>,
    value: Option<ByteBuf>,
    headers: Vec<(String, Option<ByteBuf>)>,
    cause: String,
}

impl BadMessage {
    pub(super) fn new(message: &Received<'_>, error: &(dyn Error + 'static)) -> Self {
        let causes = iter::successors(Some(error), |error| (*error).source());
        let headers = message.0.message.headers().iter().cloned();
        Self {
            topic: message.topic().to_owned(),
            partition: message.partition(),
            offset: message.offset(),
            time_ms: message.timestamp().map(Timestamp::as_millis),
            key: message.key().map(ByteBuf::from),
            value: message.value().map(ByteBuf::from),
            headers: headers.map(|(name, value)| (name, value.map(ByteBuf::from))).collect(),
            cause: causes.map(ToString::to_string).collect::<Vec<_>>().join(": "),
        }
    }

    /// The topic that it came from.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition that it came from.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// Its place in that partition.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The time that its producer or the broker gave it.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.time_ms.map(Timestamp::from_millis)
    }

    /// Its key, if it has one.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_ref().map(|key| key.as_slice())
    }

    /// Its value, if it has one.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_ref().map(|value| value.as_slice())
    }

    /// The names and values of its headers, in order.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.headers
            .iter()
            .map(|(name, value)| (&**name, value.as_ref().map(|value| value.as_slice())))
    }

    /// What the decoder said.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The same key, value and headers, for a topic of dead letters. The headers `holdpoint.topic`,
    /// `holdpoint.partition`, `holdpoint.offset` and `holdpoint.cause` are added, and a header
    /// without a value gets an empty one.
    pub fn into_message(self) -> Message {
        let headers =
            self.headers.into_iter().map(|(name, value)| (name, value.unwrap_or_default()));
        Message::from_parts(self.key, self.value, headers.collect())
            .header("holdpoint.topic", self.topic)
            .header("holdpoint.partition", self.partition.to_string())
            .header("holdpoint.offset", self.offset.to_string())
            .header("holdpoint.cause", self.cause)
    }
}

impl fmt::Display for BadMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, partition, offset, cause, .. } = self;
        write!(
            f,
            "bad message at offset {offset} in partition {partition} of topic `{topic}`: {cause}"
        )
    }
}

impl Error for BadMessage {}
