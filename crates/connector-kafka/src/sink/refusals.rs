//! Finds out which messages of a commit a topic refuses.
//!
//! A broker refuses a whole batch, and the transaction is then lost. So batches shrink until the limit
//! on their size is met, and transactions shrink until one holds nothing but the refused message.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use holdpoint_kafka_client::is_too_large;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::commit::Commit;
use super::messages::MessageRef;
use super::options::Options;
use super::topic_settings::TopicSettings;
use crate::error::KafkaError;

const LEAST_BATCH_BYTES: usize = 128;

pub(super) struct Refusals {
    pub(super) batch_bytes: usize,
    /// How many messages the next transaction may hold.
    pub(super) most_messages: usize,
    /// The messages of the present commit that were refused alone, and why.
    refused: BTreeMap<usize, String>,
    /// Of the topics that have refused a part of the present commit. With these, a thousand bad
    /// messages do not cost a thousand transactions.
    settings: BTreeMap<String, TopicSettings>,
}

impl Refusals {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            batch_bytes: options.cluster.number("batch.size", 1_000_000) as usize,
            most_messages: usize::MAX,
            refused: BTreeMap::new(),
            settings: BTreeMap::new(),
        }
    }

    pub(super) fn note_success(&mut self) {
        self.most_messages = self.most_messages.saturating_mul(2);
    }

    pub(super) fn forget_commit(&mut self) {
        self.most_messages = usize::MAX;
        self.refused.clear();
        self.settings.clear();
    }

    /// Why a message is to go to the topic for dead letters, if it is.
    #[inline]
    pub(super) fn cause(
        &self,
        options: &Options,
        number: usize,
        topic: &str,
        message: &MessageRef<'_>,
    ) -> Option<&str> {
        options.dead_letter_topic.as_ref()?;
        let foreseen = || broken_rule(options, self.settings.get(topic)?, message);
        self.refused.get(&number).map(String::as_str).or_else(foreseen)
    }

    /// Takes in that message `number` was refused, in a transaction of `sent` messages from `first` on.
    /// Fails if that message can never be written.
    pub(super) fn learn(
        &mut self,
        options: &Options,
        commit: &Commit,
        (first, sent): (usize, usize),
        number: usize,
        code: Code,
    ) -> Result<(), KafkaError> {
        let Some(message) = commit.messages.iter().nth(number) else {
            let (topic, message) = (commit.marker_topic.clone(), "a marker".into());
            return Err(KafkaError::Undeliverable { topic, message, cause: code.to_string() });
        };
        let own_topic = message.topic.unwrap_or(&commit.topic);
        let is_dead_letter = self.cause(options, number, own_topic, &message).is_some();
        let topic =
            options.dead_letter_topic.as_deref().filter(|_| is_dead_letter).unwrap_or(own_topic);
        if !self.settings.contains_key(topic) {
            self.settings.insert(topic.to_owned(), TopicSettings::of(&options.cluster, topic)?);
        }
        let limit = self.settings[topic].number("max.message.bytes").map(|limit| limit as usize);
        if let Some(limit) = limit.filter(|limit| is_too_large(code) && *limit < self.batch_bytes) {
            self.batch_bytes = limit.max(LEAST_BATCH_BYTES);
            if sent > 1 && limit >= LEAST_BATCH_BYTES {
                return Ok(());
            }
        }

        if !is_dead_letter && self.cause(options, number, own_topic, &message).is_some() {
            // The settings explain it, and every other like it.
        } else if sent > 1
            && is_too_large(code)
            && message.framed_bytes() < self.batch_bytes
            && self.batch_bytes > LEAST_BATCH_BYTES
        {
            // Its batch was no larger than `batch_bytes`, so the limit is lower.
            self.batch_bytes =
                (self.batch_bytes.min(commit.messages.size_bytes()) / 2).max(LEAST_BATCH_BYTES);
        } else if sent > 1 {
            self.most_messages = (number - first).max(1);
        } else if options.dead_letter_topic.is_some() && !is_dead_letter {
            self.refused.insert(number, code.to_string());
        } else {
            let (topic, message) = (topic.to_owned(), describe(commit, number, &message));
            return Err(KafkaError::Undeliverable { topic, message, cause: code.to_string() });
        }
        Ok(())
    }
}

/// The setting of a topic that a message breaks.
fn broken_rule(
    options: &Options,
    settings: &TopicSettings,
    message: &MessageRef<'_>,
) -> Option<&'static str> {
    let exceeds =
        |amount: i64, setting| settings.number(setting).is_some_and(|limit| amount > limit);
    // The limit is on the size after compression.
    let is_compressed = ["compression.codec", "compression.type"]
        .iter()
        .any(|key| options.cluster.get(key).is_some());
    let now_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
    let time_ms =
        message.time_ms.filter(|_| settings.get("message.timestamp.type") == Some("CreateTime"));
    let ahead_ms = time_ms.map_or(0, |time_ms| time_ms.saturating_sub(now_ms));
    if !is_compressed && exceeds(message.body_bytes() as i64, "max.message.bytes") {
        Some("it is larger than max.message.bytes")
    } else if exceeds(ahead_ms, "message.timestamp.after.max.ms") {
        Some("its timestamp is further ahead than message.timestamp.after.max.ms")
    } else if exceeds(-ahead_ms, "message.timestamp.before.max.ms") {
        Some("its timestamp is older than message.timestamp.before.max.ms")
    } else if message.key.is_none() && settings.get("cleanup.policy")?.contains("compact") {
        Some("it has no key, and the topic is compacted")
    } else {
        None
    }
}

fn describe(commit: &Commit, number: usize, message: &MessageRef<'_>) -> String {
    let key = message.key.map_or("no key".into(), |key| {
        format!("key \"{}\"", key[..key.len().min(100)].escape_ascii())
    });
    let time = message.time_ms.map_or(String::new(), |time_ms| format!(", timestamp {time_ms}"));
    let (checkpoint, worker, bytes) = (commit.mark.checkpoint, commit.worker, message.body_bytes());
    format!(
        "message {number} of worker {worker} in checkpoint {checkpoint} ({key}, {bytes} bytes{time})"
    )
}
