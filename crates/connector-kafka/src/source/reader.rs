//! One worker's consumer.

use std::fmt;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use holdpoint_kafka_client::{Event, Fetcher, Place, Trouble, is_outage};
use holdpoint_runtime::{
    BoxError, CheckpointId, InputId, ReadStatus, SourceOutput, SourceReader, StepContext,
    StepSnapshot,
};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};

use super::options::Options;
use super::partitions::{Fetching, Partition, Partitions};
use super::position::Position;
use super::reporter::Reporter;
use super::starting;
use super::subscription::Subscription;
use super::survey::{Surveyor, Surveys};
use crate::cluster::Isolation;
use crate::error::KafkaError;
use crate::received::{Interruption, Offer, Received};

/// librdkafka and the surveys wake the worker, so this is only a safety net.
const POLL_AGAIN: Duration = Duration::from_secs(1);
const AWAIT_SCHEMA: Duration = Duration::from_millis(5);

pub(super) type Decode<T> = Box<dyn FnMut(&Received<'_>) -> Result<Option<T>, BoxError>>;

/// One worker's share of a [`KafkaSource`](crate::KafkaSource).
pub struct Reader<T> {
    options: Options,
    decode: Decode<T>,
    fetcher: Fetcher,
    surveys: Surveys,
    reporter: Reporter,
    /// Until the first read, which declares them as inputs: the positions, and the name of an input
    /// that stands in if there are none.
    undeclared: Option<(Vec<Position>, String)>,
    partitions: Partitions,
    selected: Option<InputId>,
}

impl<T> Reader<T> {
    pub(super) fn open(
        options: Options,
        decode: Decode<T>,
        context: &StepContext,
        saved: &[Position],
    ) -> Result<Self, KafkaError> {
        let subscription = Subscription::new(&options, context.worker(), context.workers())?;
        let lookup = options.cluster.lookup(Isolation::Committed)?;
        let saved_topics = saved.iter().map(|position| &position.topic);
        let mut surveyor = Surveyor::new(lookup, subscription, &options, saved_topics);
        let at_start = options.cluster.at_start(context.is_restored());
        let positions = at_start.persist(|| starting::positions(&mut surveyor, &options, saved))?;

        let group = format!("holdpoint-{}-{}", context.job(), context.step());
        let defaults = [
            ("group.id", group.as_str()),
            // librdkafka's own defaults hold 64 MiB, and then stop fetching for a second.
            ("queued.max.messages.kbytes", "16384"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let fetcher = options.cluster.fetcher(&defaults, Some(context.waker()))?;
        let surveys = surveyor.spawn(&options, context.waker());
        let surveys = surveys
            .map_err(|error| fetcher.listener().unavailable("start a thread", error.to_string()))?;
        Ok(Self {
            undeclared: Some((
                positions,
                format!("{}/none-{}", options.topics[0], context.worker()),
            )),
            reporter: Reporter::new(&options.cluster, &group)?,
            partitions: Partitions::default(),
            selected: None,
            options,
            decode,
            fetcher,
            surveys,
        })
    }

    fn explain(&self, topic: Option<&str>, error: &ClientError) -> KafkaError {
        let topic = topic.map_or_else(|| self.options.topics.join("`, `"), str::to_owned);
        self.fetcher.listener().explain(&format!("read topic `{topic}`"), error).into()
    }

    fn read_batch(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, KafkaError> {
        self.update_partitions(out)?;
        self.partitions
            .align(&mut self.fetcher, out)
            .map_err(|error| self.explain(None, &error))?;
        let status = self.push_messages(out)?;
        let has_ended =
            self.options.until_end && self.partitions.positions().all(Position::has_ended);
        Ok(if has_ended { ReadStatus::End } else { status })
    }

    fn update_partitions(&mut self, out: &mut SourceOutput<T>) -> Result<(), KafkaError> {
        let (undeclared, survey) = (self.undeclared.take(), self.surveys.latest()?);
        if undeclared.is_none() && survey.is_none() {
            return Ok(());
        }
        if let Some((positions, stand_in)) = undeclared {
            if positions.is_empty() {
                let input = out.add_input(&stand_in);
                out.end_input(input);
            }
            positions.into_iter().for_each(|position| self.partitions.add(position, out));
            // They come from a survey, so a restored input that is not among them has gone, or is
            // another worker's.
            out.inputs_declared();
        }
        if let Some(survey) = survey {
            self.partitions.apply(&survey, &self.options, &mut self.fetcher, out)?;
        }
        self.selected = None;
        self.partitions
            .start_wanted(&mut self.fetcher, out)
            .map_err(|error| self.explain(None, &error))
    }

    fn push_messages(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, KafkaError> {
        for _ in 0..out.wanted() {
            let message = match self.fetcher.poll(0) {
                Some(Event::Message(message)) => message,
                Some(Event::End(place)) => {
                    self.reached_end(&place, out);
                    continue;
                }
                Some(Event::Trouble(trouble)) => {
                    self.handle(&trouble)?;
                    continue;
                }
                // Whether anything waits is for surveys to say.
                None if self.partitions.positions().next().is_some() => {
                    return Ok(ReadStatus::Blocked(POLL_AGAIN));
                }
                None => return Ok(ReadStatus::Wait(POLL_AGAIN)),
            };
            let (partition, offset) = (message.partition(), message.offset());
            let own = self.partitions.find(message.topic(), partition);
            let Some(own) = own
                .filter(|own| own.fetching == Fetching::Running && offset >= own.position.offset)
            else {
                continue;
            };
            if own.position.end.is_none_or(|end| offset < end) {
                let topic = &own.position.topic;
                let (interruption, is_rejected) = (OnceLock::new(), false.into());
                let offer = Offer { topic, message: &message, interruption, is_rejected };
                let decoded = (self.decode)(&Received(&offer));
                match (offer.interruption.into_inner(), decoded) {
                    (Some(Interruption::Waiting), _) => {
                        self.fetcher.put_back();
                        return Ok(ReadStatus::Blocked(AWAIT_SCHEMA));
                    }
                    (Some(Interruption::Failed(error)), _) => return Err(*error),
                    (None, Err(source)) => {
                        return Err(KafkaError::Decode {
                            topic: topic.clone(),
                            partition,
                            offset,
                            source,
                        });
                    }
                    (None, Ok(Some(record))) => {
                        if self.selected.replace(own.input) != Some(own.input) {
                            out.select(own.input);
                        }
                        if offer.is_rejected.into_inner() {
                            out.count_rejected(1);
                        }
                        out.push(record);
                    }
                    (None, Ok(None)) => {}
                }
            }
            if own.advance(offset + 1, message.leader_epoch()) {
                out.end_input(own.input);
                // If this fails, the partition's later messages are fetched and dropped.
                let _ = own.stop(&mut self.fetcher, Fetching::Ended);
            }
        }
        Ok(ReadStatus::More)
    }

    /// A position must also pass what no reader is given: the marks that end transactions, and
    /// records that were aborted or compacted away. Otherwise a bounded job would never end, and any
    /// job would show a lag for ever, and a gap once retention had removed them.
    fn reached_end(&mut self, place: &Place, out: &mut SourceOutput<T>) {
        let own = self.partitions.find(place.topic.as_bytes(), place.partition);
        let is_behind = |own: &&mut Partition| {
            own.fetching == Fetching::Running && own.position.offset < place.offset
        };
        let Some(own) = own.filter(is_behind) else { return };
        let passed = self.fetcher.position(&place.topic, place.partition);
        let leader_epoch =
            passed.filter(|(offset, _)| *offset == place.offset).and_then(|(_, epoch)| epoch);
        if own.advance(place.offset, leader_epoch) {
            out.end_input(own.input);
            let _ = own.stop(&mut self.fetcher, Fetching::Ended);
        }
    }

    fn handle(&mut self, Trouble { code, place, cut_at }: &Trouble) -> Result<(), KafkaError> {
        let topic = place.as_ref().map(|place| &*place.topic);
        let error = self.explain(topic, &ClientError::MessageConsumption(*code));
        let own = place
            .as_ref()
            .and_then(|place| self.partitions.find(place.topic.as_bytes(), place.partition));
        match (*code, own) {
            (_, Some(own)) if own.fetching != Fetching::Running => {}
            (Code::AutoOffsetReset, Some(own)) => {
                own.fetching = Fetching::Halted { since: Instant::now(), cut_at: *cut_at };
                self.surveys.hurry();
            }
            // Surveys fail for the same causes, and end the job if those last.
            (Code::UnknownPartition | Code::UnknownTopic | Code::UnknownTopicOrPartition, _) => {}
            (code, _) if is_outage(code) => {}
            (Code::Authentication, _) if error.may_pass() => {}
            (Code::GroupAuthorizationFailed, _) => {
                tracing::warn!(%error, "cannot report offsets to the group")
            }
            // After a broker's error librdkafka asks for the same offset again. After one of its own,
            // such as a batch that it cannot decompress, it goes on past the records.
            (code, own) if code as i32 >= Code::Unknown as i32 && error.may_pass() => {
                if own.is_some_and(|own| own.note_failure() > self.options.cluster.call_timeout()) {
                    return Err(error);
                }
                tracing::warn!(%error, "trying again");
            }
            _ => return Err(error),
        }
        Ok(())
    }
}

impl<T: 'static> SourceReader for Reader<T> {
    type Record = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        self.read_batch(out).map_err(KafkaError::for_job)
    }

    fn positions(&mut self) -> Vec<Position> {
        let undeclared = self.undeclared.iter().flat_map(|(positions, _)| positions);
        undeclared.chain(self.partitions.positions()).cloned().collect()
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        self.reporter.note(snapshot.checkpoint(), self.partitions.positions());
        Ok(())
    }

    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        self.reporter.committed(id);
        Ok(())
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.reporter.aborted(id);
    }
}

impl<T> fmt::Debug for Reader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("options", &self.options).finish_non_exhaustive()
    }
}
