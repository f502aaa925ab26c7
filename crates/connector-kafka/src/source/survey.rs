//! Watches a topic from a thread of its own, since a worker must not wait for the cluster.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::task::Waker;
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::Options;
use super::partition::Position;
use crate::KafkaError;
use crate::scout::Scout;

/// Which partitions one worker reads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub(super) worker: usize,
    pub(super) workers: usize,
}

/// The offsets that a partition holds for a reader of committed records.
#[derive(Debug)]
pub(super) struct Span {
    pub(super) partition: i32,
    pub(super) first: i64,
    pub(super) end: i64,
}

impl Span {
    /// Whether `position` lay outside this span and was moved to its start.
    pub(super) fn check(
        &self,
        position: &mut Position,
        skip_gaps: bool,
    ) -> Result<bool, KafkaError> {
        let Self { partition, first, end } = *self;
        if (first..=end).contains(&position.offset) {
            return Ok(false);
        }
        let (topic, offset) = (position.topic.clone(), position.offset);
        if !skip_gaps {
            return Err(KafkaError::Gap { topic, partition, offset, first, end });
        }
        tracing::warn!(topic, partition, offset, first, end, "skipping a gap in a partition");
        position.offset = first;
        Ok(true)
    }
}

/// One look at a worker's partitions.
#[derive(Debug)]
pub(super) struct Survey {
    pub(super) began: Instant,
    /// How many the topic has in all.
    pub(super) partitions: i32,
    pub(super) spans: Vec<Span>,
}

impl Survey {
    pub(super) fn take(scout: &Scout, topic: &str, share: Share) -> Result<Self, KafkaError> {
        let began = Instant::now();
        let partitions = scout.partitions(topic)?;
        let own: Vec<i32> = (0..partitions).skip(share.worker).step_by(share.workers).collect();
        let (firsts, ends) = (scout.firsts(topic, &own)?, scout.ends(topic, &own)?);
        let spans = own.into_iter().zip(firsts).zip(ends);
        let spans = spans.map(|((partition, first), end)| Span { partition, first, end }).collect();
        Ok(Self { began, partitions, spans })
    }
}

/// Takes surveys until it is dropped, or one fails for good.
pub(super) struct Surveyor {
    latest: Arc<Mutex<Option<Result<Survey, KafkaError>>>>,
    requests: mpsc::SyncSender<()>,
}

impl Surveyor {
    pub(super) fn start(
        scout: Scout,
        options: &Options,
        share: Share,
        waker: Waker,
    ) -> io::Result<Self> {
        let (requests, requested) = mpsc::sync_channel(1);
        let surveyor = Self { latest: Arc::default(), requests };
        let latest = Arc::clone(&surveyor.latest);
        let (cluster, topic) = (options.cluster.clone(), options.topic.clone());
        let interval = options.refresh_interval;
        let attempt = move |requested: &mpsc::Receiver<()>| match requested.try_recv() {
            Err(TryRecvError::Disconnected) => Ok(None),
            _ => Survey::take(&scout, &topic, share).map(Some),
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
        Ok(surveyor)
    }

    /// The newest survey, if there has been one since the last call.
    pub(super) fn latest(&self) -> Result<Option<Survey>, KafkaError> {
        self.latest.lock().take().transpose()
    }

    pub(super) fn hurry(&self) {
        let _ = self.requests.try_send(());
    }
}
