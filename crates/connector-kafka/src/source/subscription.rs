//! Which topics a source reads, and which worker reads each of their partitions.

use std::collections::BTreeSet;

use regex_lite::Regex;

use super::options::Options;
use crate::cluster::{MARKER_TOPIC_PREFIX, check_topic};
use crate::error::KafkaError;

#[derive(Clone, Debug)]
enum Topics {
    Named(BTreeSet<String>),
    Matching(Vec<Regex>),
}

/// One worker's view of what the source reads.
#[derive(Clone, Debug)]
pub(super) struct Subscription {
    topics: Topics,
    worker: usize,
    workers: usize,
}

impl Subscription {
    pub(super) fn new(
        options: &Options,
        worker: usize,
        workers: usize,
    ) -> Result<Self, KafkaError> {
        let whole_name = |pattern: &String| {
            // Alone first, or `a)(b` would pass between the brackets.
            Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).map_err(
                |error| {
                    KafkaError::setting(format!("{pattern:?} is no regular expression: {error}"))
                },
            )
        };
        let topics = if options.are_patterns {
            Topics::Matching(options.topics.iter().map(whole_name).collect::<Result<_, _>>()?)
        } else {
            options.topics.iter().try_for_each(|topic| check_topic(topic))?;
            Topics::Named(options.topics.iter().cloned().collect())
        };
        Ok(Self { topics, worker, workers })
    }

    /// The topics, unless they are given by patterns.
    pub(super) fn names(&self) -> Option<&BTreeSet<String>> {
        match &self.topics {
            Topics::Named(names) => Some(names),
            Topics::Matching(_) => None,
        }
    }

    pub(super) fn includes(&self, topic: &str) -> bool {
        match &self.topics {
            Topics::Named(names) => names.contains(topic),
            Topics::Matching(patterns) => {
                let is_internal = topic.starts_with("__") || topic.starts_with(MARKER_TOPIC_PREFIX);
                !is_internal && patterns.iter().any(|pattern| pattern.is_match(topic))
            }
        }
    }

    /// Each topic starts at another worker, so that many topics of one partition are spread too.
    /// The answer must not depend on which other topics exist, since workers find them at different times.
    pub(super) fn owns(&self, topic: &str, partition: i32) -> bool {
        let first_worker = match &self.topics {
            Topics::Named(names) => names.iter().take_while(|name| *name != topic).count(),
            Topics::Matching(_) => topic.bytes().map(usize::from).sum(),
        };
        (first_worker + partition as usize) % self.workers == self.worker
    }
}
