//! Sends each commit once, off the worker.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::{fmt, mem};

use holdpoint_runtime::{BoxError, HistoryId, HookContext, HookError, Publisher, StepContext};

use super::commit::{Commit, transactional_id};
use super::marker::{Mark, Marker};
use super::options::Options;
use super::producer::{Failure, Producer};
use super::refusals::Refusals;
use super::transaction::{Experience, Transaction};
use super::writer::{BacklogShare, Sealed};
use super::{marker_topic, set_aside};
use crate::cluster::Isolation;
use crate::error::KafkaError;

/// The half of a [`KafkaSink`](crate::KafkaSink) that runs off the worker.
pub struct KafkaPublisher {
    options: Options,
    id_prefix: String,
    worker: usize,
    workers: usize,
    history: HistoryId,
    epoch: u64,
    is_restored: bool,
    marker_topic_id: Option<String>,
    last_prepared: Option<Mark>,
    /// By transactional id.
    producers: BTreeMap<String, Producer>,
    refusals: Refusals,
    experience: Experience,
    unpublished: VecDeque<(Mark, BacklogShare)>,
}

impl KafkaPublisher {
    pub(super) fn new(options: Options, context: &StepContext) -> Self {
        let Options { transaction_prefix: prefix, topic, .. } = &options;
        Self {
            id_prefix: format!("{prefix}-{}-{}-{topic}", context.job(), context.step()),
            refusals: Refusals::new(&options),
            options,
            worker: context.worker(),
            workers: context.workers(),
            history: context.history(),
            epoch: context.epoch().get(),
            is_restored: context.is_restored(),
            marker_topic_id: None,
            last_prepared: None,
            producers: BTreeMap::new(),
            experience: Experience::default(),
            unpublished: VecDeque::new(),
        }
    }

    /// Removes a producer from those held, so that an error drops it. Makes one if need be.
    fn take_producer(&mut self, id: &str) -> Result<Producer, KafkaError> {
        let fence = || Producer::fence(&self.options.cluster, id, self.refusals.batch_bytes);
        self.producers.remove(id).map_or_else(fence, Ok)
    }

    /// Ends any transaction that an earlier producer of this id left open.
    fn hold_producer(&mut self, id: String) -> Result<&mut Producer, KafkaError> {
        let producer = self.take_producer(&id)?;
        Ok(self.producers.entry(id).or_insert(producer))
    }

    fn publish_whole(&mut self, commit: &Commit) -> Result<(), KafkaError> {
        let cluster = self.options.cluster.clone();
        self.refusals.forget_commit();
        while !cluster.persist(|| self.publish_part(commit))? {}
        self.unpublished.retain(|(mark, _)| *mark > commit.mark);
        Ok(())
    }

    /// The producer of a commit's transactional id, and how far that id has published.
    fn take_marker(
        &mut self,
        commit: &Commit,
        may_be_lost: bool,
    ) -> Result<(Producer, Marker), KafkaError> {
        // After a rescale this worker answers for several ids. A transaction left open under one
        // would hold up the reading of another's marker, so all are fenced first.
        for worker in (self.worker..commit.workers).step_by(self.workers) {
            self.hold_producer(transactional_id(&commit.id_prefix, worker))?;
        }
        let mut producer = self.take_producer(&commit.transactional_id())?;
        let marker = match producer.markers.get(&commit.history) {
            Some(known) => *known,
            None => self.read_marker(&producer, commit, may_be_lost)?,
        };
        producer.markers.insert(commit.history, marker);
        Ok((producer, marker))
    }

    /// Tries one transaction, and says whether all of the commit is now published.
    fn publish_part(&mut self, commit: &Commit) -> Result<bool, KafkaError> {
        let (producer, marker) = self.take_marker(commit, self.options.allows_lost_markers)?;
        self.send_part(commit, producer, marker.first_unsent(commit.mark))
    }

    /// Like [`publish_part`](Self::publish_part), but sends only the marker that says that all is out.
    /// `keep` first gets the number of the first message that will then never be sent.
    fn step_over(
        &mut self,
        commit: &Commit,
        keep: impl FnOnce(usize) -> Result<(), KafkaError>,
    ) -> Result<bool, KafkaError> {
        let (producer, marker) = self.take_marker(commit, true)?;
        let first = marker.first_unsent(commit.mark);
        first.map_or(Ok(()), keep)?;
        self.send_part(commit, producer, first.map(|_| commit.messages.len()))
    }

    fn send_part(
        &mut self,
        commit: &Commit,
        mut producer: Producer,
        first_unsent: Option<usize>,
    ) -> Result<bool, KafkaError> {
        let id = commit.transactional_id();
        let Some(first) = first_unsent else {
            tracing::debug!(id, commit.mark.checkpoint, "this output was already published");
            self.producers.insert(id, producer);
            return Ok(true);
        };

        let Self { options, refusals, experience, .. } = self;
        let mut transaction = Transaction {
            producer: &producer,
            options,
            commit,
            refusals,
            experience,
            first,
            sent: 0,
        };
        let (outcome, sent) = (transaction.run(), transaction.sent);
        match outcome {
            Ok((marker, is_reusable)) => {
                self.refusals.note_success();
                producer.markers.insert(commit.history, marker);
                self.producers.extend(is_reusable.then_some((id, producer)));
                Ok(marker.messages.is_none())
            }
            Err(Failure::Refused { number, code }) => {
                let learnt =
                    self.refusals.learn(&self.options, commit, (first, sent), number, code);
                // Even if the job is to fail, its transaction should not hold readers back.
                let fenced = self.hold_producer(id).map(drop);
                learnt.and(fenced).map(|()| false)
            }
            Err(Failure::Other(error)) => Err(error),
        }
    }

    fn read_marker(
        &self,
        producer: &Producer,
        commit: &Commit,
        may_be_lost: bool,
    ) -> Result<Marker, KafkaError> {
        let (topic, checkpoint) = (&commit.marker_topic, commit.mark.checkpoint);
        let (found, topic_id) =
            marker_topic::read(&self.options.cluster, topic, &commit.marker_key())?;
        if commit.has_lost_its_marker(found, topic_id.as_ref()) {
            let cause = format!(
                "its markers were lost, and the output of checkpoint {checkpoint} may have been published"
            );
            if !may_be_lost {
                let cause = cause + "; allow lost markers to send it again";
                return Err(producer
                    .listener()
                    .refused(&format!("rely on topic `{topic}`"), cause)
                    .into());
            }
            tracing::warn!(topic, "going on, though {cause}");
        }
        Ok(found.unwrap_or_default())
    }

    fn start(&mut self) -> Result<(), KafkaError> {
        let Options { cluster, topic, marker_topic, dead_letter_topic, .. } = &self.options;
        let (lookup, at_start) =
            (cluster.lookup(Isolation::Committed)?, cluster.at_start(self.is_restored));
        let replicas = at_start.persist(|| Ok(lookup.require(topic)?))?.replicas;
        dead_letter_topic
            .iter()
            .try_for_each(|topic| at_start.persist(|| Ok(lookup.require(topic)?)).map(drop))?;
        self.marker_topic_id =
            cluster.persist(|| marker_topic::prepare(cluster, &lookup, marker_topic, replicas))?.id;

        // Fencing aborts a transaction that no checkpoint knows. This epoch has no commits yet, and
        // whoever might publish them in our place must first fence this producer. So until that
        // happens there is no marker worth reading.
        let id = transactional_id(&self.id_prefix, self.worker);
        let mut producer = cluster.clone().persist(|| self.take_producer(&id))?;
        producer.markers.entry(self.history).or_default();
        self.producers = BTreeMap::from([(id, producer)]);
        Ok(())
    }
}

impl Publisher for KafkaPublisher {
    type Sealed = Sealed;
    type Commit = Commit;

    fn prepare(&mut self, sealed: &mut Sealed, _: &HookContext) -> Result<Commit, HookError> {
        let mark = Mark { epoch: self.epoch, checkpoint: sealed.id.get() };
        self.unpublished.extend(sealed.share.take().map(|share| (mark, share)));
        Ok(Commit {
            topic: self.options.topic.clone(),
            marker_topic: self.options.marker_topic.clone(),
            id_prefix: self.id_prefix.clone(),
            worker: self.worker,
            workers: self.workers,
            history: self.history,
            mark,
            previous: self.last_prepared.replace(mark),
            marker_topic_id: self.marker_topic_id.clone(),
            messages: mem::take(&mut sealed.messages),
        })
    }

    fn publish(&mut self, commit: &Commit) -> Result<(), BoxError> {
        self.publish_whole(commit).map_err(KafkaError::for_job)
    }

    fn discard_stale(&mut self) -> Result<(), BoxError> {
        self.start().map_err(KafkaError::for_job)
    }

    fn set_aside(&mut self, commit: &Commit, folder: &Path) -> Result<(), BoxError> {
        let cluster = self.options.cluster.clone();
        let keep = |first| set_aside::write(commit, first, folder);
        while !cluster.persist(|| self.step_over(commit, keep)).map_err(KafkaError::for_job)? {}
        Ok(())
    }
}

impl fmt::Debug for KafkaPublisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaPublisher").field("options", &self.options).finish_non_exhaustive()
    }
}
