//! Looks at the topics again and again, from a thread of its own, since a worker must not wait for
//! the cluster.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::task::Waker;
use std::thread;
use std::time::Instant;

use holdpoint_kafka_client::{Lookup, TopicInfo};
use parking_lot::Mutex;

use super::options::Options;
use super::subscription::Subscription;
use crate::error::KafkaError;

/// Listing every topic of a cluster is heavy, so only each tenth survey does.
const SURVEYS_A_LISTING: u64 = 10;

/// The offsets that a partition holds for a reader of committed records.
#[derive(Clone, Debug)]
pub(super) struct OffsetRange {
    pub(super) topic: String,
    pub(super) topic_id: Option<String>,
    pub(super) partition: i32,
    pub(super) first: i64,
    pub(super) end: i64,
}

/// One look at the topics.
#[derive(Debug)]
pub(super) struct Survey {
    pub(super) began: Instant,
    pub(super) topics: Vec<TopicInfo>,
    /// Of this worker's partitions.
    pub(super) ranges: Vec<OffsetRange>,
}

impl Survey {
    pub(super) fn topic(&self, name: &str) -> Option<&TopicInfo> {
        self.topics.iter().find(|topic| topic.name == name)
    }
}

/// Takes surveys for one worker.
pub(super) struct Surveyor {
    pub(super) lookup: Lookup,
    pub(super) subscription: Subscription,
    /// Every topic that is or was read.
    known: BTreeSet<String>,
    finds_new_topics: bool,
    allows_missing_topics: bool,
    taken: u64,
}

impl Surveyor {
    pub(super) fn new<'a>(
        lookup: Lookup,
        subscription: Subscription,
        options: &Options,
        saved_topics: impl Iterator<Item = &'a String>,
    ) -> Self {
        let saved = saved_topics.filter(|topic| subscription.includes(topic));
        Self {
            known: subscription.names().cloned().unwrap_or_else(|| saved.cloned().collect()),
            finds_new_topics: options.are_patterns,
            allows_missing_topics: options.are_patterns && options.skip_gaps,
            lookup,
            subscription,
            taken: 0,
        }
    }

    pub(super) fn survey(&mut self) -> Result<Survey, KafkaError> {
        let began = Instant::now();
        if self.finds_new_topics
            && (self.known.is_empty() || self.taken.is_multiple_of(SURVEYS_A_LISTING))
        {
            let names = self.lookup.names()?.into_iter();
            self.known.extend(names.filter(|name| self.subscription.includes(name)));
        }
        let topics =
            self.lookup.find_all(&Vec::from_iter(self.known.iter().map(String::as_str)))?;
        if topics.len() < self.known.len() && !self.allows_missing_topics {
            let is_missing = |name: &&String| !topics.iter().any(|topic| topic.name == **name);
            return Err(self
                .lookup
                .missing(self.known.iter().find(is_missing).map_or("", |name| name))
                .into());
        }
        let all = topics
            .iter()
            .flat_map(|topic| (0..topic.partitions).map(move |number| (topic, number)));
        let own: Vec<_> =
            all.filter(|(topic, number)| self.subscription.owns(&topic.name, *number)).collect();
        let names: Vec<_> =
            own.iter().map(|(topic, number)| (topic.name.as_str(), *number)).collect();
        let ranges = own.iter().zip(self.lookup.ranges(&names)?).map(
            |(&(topic, partition), (first, end))| OffsetRange {
                topic: topic.name.clone(),
                topic_id: topic.id.clone(),
                partition,
                first,
                end,
            },
        );
        let ranges = ranges.collect();
        self.taken += 1;
        Ok(Survey { began, topics, ranges })
    }

    /// Goes on in the background until the handle is dropped, or a survey fails for good.
    pub(super) fn spawn(mut self, options: &Options, waker: Waker) -> io::Result<Surveys> {
        self.finds_new_topics &= !options.until_end;
        let (requests, requested) = mpsc::sync_channel(1);
        let surveys = Surveys { latest: Arc::default(), requests };
        let latest = Arc::clone(&surveys.latest);
        let (cluster, interval) = (options.cluster.clone(), options.refresh_interval);
        let mut attempt = move |requested: &mpsc::Receiver<()>| match requested.try_recv() {
            Err(TryRecvError::Disconnected) => Ok(None),
            _ => self.survey().map(Some),
        };
        thread::Builder::new().name("holdpoint-kafka-survey".into()).spawn(move || {
            while let Some(survey) = cluster.persist(|| attempt(&requested)).transpose() {
                let has_failed = survey.is_err();
                *latest.lock() = Some(survey);
                waker.wake_by_ref();
                if has_failed
                    || requested.recv_timeout(interval) == Err(RecvTimeoutError::Disconnected)
                {
                    break;
                }
            }
        })?;
        Ok(surveys)
    }
}

/// The worker's end of a [`Surveyor`]'s thread.
pub(super) struct Surveys {
    latest: Arc<Mutex<Option<Result<Survey, KafkaError>>>>,
    requests: mpsc::SyncSender<()>,
}

impl Surveys {
    /// The newest survey, if there has been one since the last call.
    pub(super) fn latest(&self) -> Result<Option<Survey>, KafkaError> {
        self.latest.lock().take().transpose()
    }

    /// Asks for one at once.
    pub(super) fn hurry(&self) {
        let _ = self.requests.try_send(());
    }
}
