//! Sends as much of a commit as safely fits one transaction, and a marker that says how much that is.
//!
//! Messages go in rounds, each of which is acknowledged before the next. So the transaction can end
//! well before its timeout however slow the network is, and the marker never gets ahead of its data.

use std::collections::BTreeSet;
use std::time::Instant;

use holdpoint_kafka_client::Plain;
use rdkafka::error::{KafkaError as ClientError, KafkaResult};
use rdkafka::producer::BaseRecord;

use super::commit::Commit;
use super::marker::Marker;
use super::marker_topic;
use super::messages::MessageRef;
use super::options::Options;
use super::producer::{Failure, Producer};
use super::refusals::Refusals;
use crate::cluster::Isolation;

const FIRST_ROUND_BYTES: usize = 64 << 10;
const MOST_ROUND_BYTES: usize = 2 << 20;
const MOST_IN_ONE_CALL: usize = 512;

/// What one transaction leaves for the next.
pub(super) struct Experience {
    round_bytes: usize,
    existing_topics: BTreeSet<String>,
}

impl Default for Experience {
    fn default() -> Self {
        Self { round_bytes: FIRST_ROUND_BYTES, existing_topics: BTreeSet::new() }
    }
}

pub(super) struct Transaction<'a> {
    pub(super) producer: &'a Producer,
    pub(super) options: &'a Options,
    pub(super) commit: &'a Commit,
    pub(super) refusals: &'a Refusals,
    pub(super) experience: &'a mut Experience,
    /// The number of its first message.
    pub(super) first: usize,
    pub(super) sent: usize,
}

impl Transaction<'_> {
    /// Gives the marker that it committed, and whether the producer may be used again.
    pub(super) fn run(&mut self) -> Result<(Marker, bool), Failure> {
        self.producer.begin().map_err(|error| self.failure(&error))?;
        self.send_messages()?;
        let next = self.first + self.sent;
        let marker = Marker {
            mark: self.commit.mark,
            messages: (next < self.commit.messages.len()).then_some(next),
        };
        let is_reusable = self.finish(marker).map_err(|error| self.failure(&error))?;
        Ok((marker, is_reusable))
    }

    fn send_messages(&mut self) -> Result<(), Failure> {
        let (commit, timeout) = (self.commit, self.producer.transaction_timeout);
        let (began, mut round_began, mut round_bytes) = (Instant::now(), Instant::now(), 0);
        // The plain messages for `checked` that are yet to be handed over.
        let (mut checked, mut plain) = ("", Vec::new());
        for message in commit.messages.iter().skip(self.first).take(self.refusals.most_messages) {
            let (number, topic) = (self.first + self.sent, message.topic.unwrap_or(&commit.topic));
            let cause = self.refusals.cause(self.options, number, topic, &message);
            let is_plain =
                cause.is_none() && message.time_ms.is_none() && message.headers.is_empty();
            if !is_plain || topic != checked || plain.len() == MOST_IN_ONE_CALL {
                self.send_plain(checked, &mut plain)?;
            }
            if topic != checked {
                self.require(topic)?;
                checked = topic;
            }
            if is_plain {
                plain.push(Plain { key: message.key, value: message.value, number });
            } else {
                let sent = match cause {
                    None => self.producer.send(message.to_record(topic, number)),
                    Some(cause) => self.send_dead_letter(&message, number, topic, cause),
                };
                sent.map_err(|error| self.failure(&error))?;
            }
            self.sent += 1;
            round_bytes += message.framed_bytes();
            if round_bytes >= self.experience.round_bytes {
                // Halved first, so that it stays so if the round fails by taking too long.
                let size = self.experience.round_bytes;
                self.experience.round_bytes = (size / 2).max(1);
                self.send_plain(checked, &mut plain)?;
                self.producer.flush().map_err(|error| self.failure(&error))?;
                match round_began.elapsed() {
                    taken if taken < timeout / 16 => {
                        self.experience.round_bytes = (size * 2).min(MOST_ROUND_BYTES)
                    }
                    taken if taken < timeout / 8 => self.experience.round_bytes = size,
                    _ => {}
                }
                (round_began, round_bytes) = (Instant::now(), 0);
                if began.elapsed() > timeout / 4 {
                    break;
                }
            }
        }
        self.send_plain(checked, &mut plain)?;
        self.producer.flush().map_err(|error| self.failure(&error))
    }

    fn send_plain(&self, topic: &str, messages: &mut Vec<Plain<'_>>) -> Result<(), Failure> {
        self.producer.send_plain(topic, messages).map_err(|error| self.failure(&error))?;
        messages.clear();
        Ok(())
    }

    /// librdkafka would wait half a minute for a missing topic, and then not name it.
    fn require(&mut self, topic: &str) -> Result<(), Failure> {
        if !self.experience.existing_topics.contains(topic) {
            let lookup = self.options.cluster.lookup(Isolation::Committed);
            lookup.and_then(|lookup| Ok(lookup.require(topic)?)).map_err(Failure::Other)?;
            self.experience.existing_topics.insert(topic.to_owned());
        }
        Ok(())
    }

    fn send_dead_letter(
        &self,
        message: &MessageRef<'_>,
        number: usize,
        topic: &str,
        cause: &str,
    ) -> KafkaResult<()> {
        let time = message.time_ms.map(|time_ms| time_ms.to_string());
        let mut letter = MessageRef { time_ms: None, ..message.clone() };
        letter
            .headers
            .extend([("holdpoint.topic", topic.as_bytes()), ("holdpoint.cause", cause.as_bytes())]);
        letter.headers.extend(time.as_ref().map(|time| ("holdpoint.timestamp", time.as_bytes())));
        let dead_letter_topic =
            self.options.dead_letter_topic.as_deref().expect("a cause needs the topic");
        self.producer.send(letter.to_record(dead_letter_topic, number))
    }

    fn finish(&self, marker: Marker) -> KafkaResult<bool> {
        let (key, value) = (self.commit.marker_key(), marker.to_json());
        let record = BaseRecord::with_opaque_to(&self.commit.marker_topic, usize::MAX);
        self.producer.send(
            record.partition(marker_topic::PARTITION).key(key.as_bytes()).payload(&value[..]),
        )?;
        self.producer.flush()?;
        self.producer.commit()
    }

    fn failure(&self, error: &ClientError) -> Failure {
        let Commit { messages, topic, marker_topic, .. } = self.commit;
        self.producer.failure(error, |number| {
            match number.map(|number| messages.iter().nth(number)) {
                None => topic,
                Some(None) => marker_topic,
                Some(Some(message)) => message.topic.unwrap_or(topic),
            }
        })
    }
}
