//! Many messages in one buffer, which costs no allocation for each and is stored by one copy.
//!
//! A message is a byte of flags and then the parts that the flags name, in the order of the flags.
//! Bytes and text follow their length in four bytes, and headers their count.

use std::fmt;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
#[cfg(test)]
use serde_bytes::ByteBuf;

use super::message::{FRAMING_BYTES, Parts};

const KEY: u8 = 1;
const VALUE: u8 = 2;
const TIME: u8 = 4;
const TOPIC: u8 = 8;
const HEADERS: u8 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Messages {
    bytes: Vec<u8>,
    count: usize,
}

/// One of [`Messages`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct MessageRef<'a> {
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) time_ms: Option<i64>,
    pub(super) topic: Option<&'a str>,
    pub(super) headers: Vec<(&'a str, &'a [u8])>,
}

impl Messages {
    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Each part must be under 4 GiB, as `message.max.bytes` ensures.
    #[inline]
    pub(super) fn push(&mut self, message: &Parts) {
        fn put(out: &mut Vec<u8>, part: &[u8]) {
            out.extend_from_slice(&(part.len() as u32).to_le_bytes());
            out.extend_from_slice(part);
        }
        let Parts { key, value, time_ms, topic, headers } = message;
        let has = [
            key.is_some(),
            value.is_some(),
            time_ms.is_some(),
            topic.is_some(),
            !headers.is_empty(),
        ];
        let out = &mut self.bytes;
        out.push(has.iter().rfold(0, |flags, has| flags << 1 | u8::from(*has)));
        [key, value].into_iter().flatten().for_each(|part| put(out, part));
        time_ms.iter().for_each(|time_ms| out.extend_from_slice(&time_ms.to_le_bytes()));
        topic.iter().for_each(|topic| put(out, topic.as_bytes()));
        if !headers.is_empty() {
            out.extend_from_slice(&(headers.len() as u32).to_le_bytes());
        }
        for (name, value) in headers {
            put(out, name.as_bytes());
            put(out, value);
        }
        self.count += 1;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = MessageRef<'_>> {
        let mut rest = Cursor(&self.bytes);
        (0..self.count)
            .map(move |_| rest.message().expect("messages are checked when they are read"))
    }

    fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let (mut rest, mut count) = (Cursor(&bytes), 0);
        while !rest.0.is_empty() {
            rest.message()?;
            count += 1;
        }
        Some(Self { bytes, count })
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn fixed<const BYTES: usize>(&mut self) -> Option<[u8; BYTES]> {
        self.0.split_off(..BYTES)?.try_into().ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.fixed()?);
        self.0.split_off(..length as usize)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    #[inline]
    fn message(&mut self) -> Option<MessageRef<'a>> {
        let [flags] = self.fixed().filter(|[flags]| *flags < HEADERS << 1)?;
        let has = |flag| flags & flag != 0;
        Some(MessageRef {
            key: if has(KEY) { Some(self.bytes()?) } else { None },
            value: if has(VALUE) { Some(self.bytes()?) } else { None },
            time_ms: if has(TIME) { Some(i64::from_le_bytes(self.fixed()?)) } else { None },
            topic: if has(TOPIC) { Some(self.text()?) } else { None },
            headers: if has(HEADERS) {
                let count = u32::from_le_bytes(self.fixed()?);
                (0..count).map(|_| self.text().zip(self.bytes())).collect::<Option<_>>()?
            } else {
                Vec::new()
            },
        })
    }
}

impl<'a> MessageRef<'a> {
    /// The bytes of its key, value and headers.
    pub(super) fn body_bytes(&self) -> usize {
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.len());
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + headers.sum::<usize>()
    }

    /// About what it takes in a batch.
    pub(super) fn framed_bytes(&self) -> usize {
        FRAMING_BYTES + self.body_bytes()
    }

    /// `number` comes back if it is not delivered.
    #[inline]
    pub(super) fn to_record(
        &self,
        topic: &'a str,
        number: usize,
    ) -> BaseRecord<'a, [u8], [u8], usize> {
        let add = |headers: OwnedHeaders, &(key, value): &(&str, &[u8])| {
            headers.insert(Header { key, value: Some(value) })
        };
        BaseRecord {
            key: self.key,
            payload: self.value,
            timestamp: self.time_ms,
            headers: (!self.headers.is_empty())
                .then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::with_opaque_to(topic, number)
        }
    }

    #[cfg(test)]
    fn to_parts(&self) -> Parts {
        Parts {
            key: self.key.map(ByteBuf::from),
            value: self.value.map(ByteBuf::from),
            headers: self
                .headers
                .iter()
                .map(|&(name, value)| (name.to_owned(), ByteBuf::from(value)))
                .collect(),
            time_ms: self.time_ms,
            topic: self.topic.map(str::to_owned),
        }
    }
}

impl Serialize for Messages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.bytes)
    }
}

/// Reads the buffer, or the list of messages that version 1 stored.
impl<'de> Deserialize<'de> for Messages {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;

        impl<'de> Visitor<'de> for EitherForm {
            type Value = Messages;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("Kafka messages")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Messages, E> {
                Messages::from_bytes(bytes.to_vec())
                    .ok_or_else(|| E::custom("the Kafka messages are damaged"))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Messages, A::Error> {
                let mut messages = Messages::default();
                while let Some(message) = list.next_element()? {
                    messages.push(&message);
                }
                Ok(messages)
            }
        }

        deserializer.deserialize_any(EitherForm)
    }
}

#[cfg(test)]
mod kafka_tests {
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;

    fn any_message() -> impl Strategy<Value = Parts> {
        let bytes = || vec(any::<u8>(), 0..5).prop_map(ByteBuf::from);
        (
            of(bytes()),
            of(bytes()),
            vec(("[aé]{0,2}", bytes()), 0..3),
            of(any::<i64>()),
            of("[a-z]{1,3}"),
        )
            .prop_map(|(key, value, headers, time_ms, topic)| Parts {
                key,
                value,
                headers,
                time_ms,
                topic,
            })
    }

    #[test]
    fn the_packed_form_never_changes() {
        let stored = b"\x1f\x01\0\0\0k\x01\0\0\0v\x05\0\0\0\0\0\0\0\x01\0\0\0t\x01\0\0\0\x01\0\0\0h\0\0\0\0\0";
        let full = MessageRef {
            key: Some(b"k"),
            value: Some(b"v"),
            time_ms: Some(5),
            topic: Some("t"),
            headers: vec![("h", b"")],
        };
        let read: Vec<_> = Messages::from_bytes(stored.to_vec())
            .unwrap()
            .iter()
            .map(|one| one.to_parts())
            .collect();
        assert_eq!(read, [full.to_parts(), Parts::default()]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        /// The model is a list.
        #[test]
        fn messages_come_back_whole_and_a_cut_buffer_gives_no_other(list in vec(any_message(), 0..6)) {
            let mut messages = Messages::default();
            list.iter().for_each(|message| messages.push(message));
            let json: Messages = serde_json::from_str(&serde_json::to_string(&list).unwrap()).unwrap();
            prop_assert_eq!(&json, &messages);
            for length in 0..=messages.bytes.len() {
                let cut = Messages::from_bytes(messages.bytes[..length].to_vec());
                let read: Vec<_> = cut.iter().flat_map(Messages::iter).map(|one| one.to_parts()).collect();
                prop_assert!(list.starts_with(&read));
                prop_assert_eq!(read.len() == list.len(), length == messages.bytes.len());
            }
        }
    }
}
