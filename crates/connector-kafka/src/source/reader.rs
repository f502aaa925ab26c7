//! One worker's consumer.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use holdpoint_runtime::{
    BoxError, CheckpointId, InputId, ReadStatus, SourceOutput, SourceReader, StepContext,
    StepSnapshot,
};
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;

use super::closing::Closing;
use super::partition::{Position, starting_positions};
use super::survey::{Share, Survey, Surveyor};
use super::{Decode, KafkaSource, Options, Received};
use crate::KafkaError;
use crate::cluster::check_topic;
use crate::listener::{self, Listener, is_outage};
use crate::scout::{self, EXACT_READER, Isolation, Scout};

/// librdkafka and the surveyor wake the worker, so this is only a safety net.
const POLL_AGAIN: Duration = Duration::from_secs(1);

struct Partition {
    position: Position,
    /// Set by the first read after the partition is known.
    input: Option<InputId>,
}

/// One worker's share of a [`KafkaSource`].
pub struct Reader<T> {
    options: Options,
    decode: Decode<T>,
    consumer: Rc<Closing>,
    surveyor: Surveyor,
    partitions: BTreeMap<i32, Partition>,
    /// Stands in for the partitions of a worker that has none, and ends at once.
    no_input: Option<String>,
    /// Whether the consumer and the inputs must be brought in line with `partitions`.
    must_assign: bool,
    /// When and why the consumer stopped at an offset that a partition does not hold.
    out_of_range: Option<(Instant, KafkaError)>,
    /// The offsets of each checkpoint that has not committed yet, oldest first.
    unreported: VecDeque<(CheckpointId, Vec<(i32, Offset)>)>,
}

impl<T> Reader<T> {
    pub(super) fn open(
        source: KafkaSource<T>,
        context: &StepContext,
        saved: &[Position],
    ) -> Result<Self, KafkaError> {
        let KafkaSource { options, decode } = source;
        check_topic(&options.topic)?;
        let share = Share { worker: context.worker(), workers: context.workers() };
        let scout = Scout::new(&options.cluster, Isolation::Committed)?;
        let at_start = options.cluster.at_start(context.is_restored());
        let positions = at_start.persist(|| starting_positions(&scout, &options, share, saved))?;

        let group = format!("holdpoint-{}-{}", context.job(), context.step());
        let defaults = [
            ("group.id", group.as_str()),
            ("check.crcs", "true"),
            // librdkafka's own defaults hold 64 MiB, and then stop fetching for a second.
            ("queued.max.messages.kbytes", "16384"),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let mut consumer: BaseConsumer<Listener> =
            options.cluster.client(&defaults, &EXACT_READER)?;
        let waker = context.waker();
        consumer.set_nonempty_callback(move || waker.wake_by_ref());
        let surveyor = Surveyor::start(scout, &options, share, context.waker())
            .map_err(|error| consumer.context().unavailable("start a thread", error.to_string()))?;

        let no_input =
            positions.is_empty().then(|| format!("{}/none-{}", options.topic, share.worker));
        let partitions = positions
            .into_iter()
            .map(|position| (position.partition, Partition { position, input: None }));
        Ok(Self {
            partitions: partitions.collect(),
            consumer: Rc::new(Closing::new(consumer)),
            options,
            decode,
            surveyor,
            no_input,
            must_assign: true,
            out_of_range: None,
            unreported: VecDeque::new(),
        })
    }

    fn doing(&self) -> String {
        format!("read topic `{}`", self.options.topic)
    }

    fn read_batch(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, KafkaError> {
        if let Some(survey) = self.surveyor.latest()? {
            self.take_in(&survey, out)?;
        }
        if self.must_assign {
            self.assign(out)?;
        }
        let consumer = Rc::clone(&self.consumer);
        let mut status = ReadStatus::More;
        for _ in 0..out.wanted() {
            match listener::poll(&consumer) {
                Some(Ok(message)) => self.push(&message, out)?,
                Some(Err(ClientError::PartitionEOF(partition))) => self.reached_end(partition, out),
                Some(Err(error)) => self.complain(&error)?,
                None => {
                    // Whether anything waits is for surveys to say: see `take_in`.
                    let has_none = self.partitions.is_empty();
                    status = if has_none {
                        ReadStatus::Wait(POLL_AGAIN)
                    } else {
                        ReadStatus::Blocked(POLL_AGAIN)
                    };
                    break;
                }
            }
        }
        let has_ended =
            self.options.until_end && self.partitions.values().all(|own| own.position.has_ended());
        Ok(if has_ended { ReadStatus::End } else { status })
    }

    /// Declares new inputs, and has the consumer read every unfinished partition from its position.
    fn assign(&mut self, out: &mut SourceOutput<T>) -> Result<(), KafkaError> {
        if let Some(name) = self.no_input.take() {
            let input = out.add_input(&name);
            out.end_input(input);
        }
        for Partition { position, input } in self.partitions.values_mut() {
            let name = format!("{}/{}", position.topic, position.partition);
            let input = *input.get_or_insert_with(|| out.add_input(&name));
            if position.has_ended() {
                out.end_input(input);
            }
        }
        let unfinished = self.partitions.iter().filter(|(_, own)| !own.position.has_ended());
        let offsets =
            unfinished.map(|(&number, own)| (number, Offset::Offset(own.position.offset)));
        let assigned = self.consumer.assign(&scout::list(&self.options.topic, offsets));
        self.must_assign = false;
        assigned.map_err(|error| self.consumer.context().explain(&self.doing(), &error))
    }

    fn push(
        &mut self,
        message: &BorrowedMessage<'_>,
        out: &mut SourceOutput<T>,
    ) -> Result<(), KafkaError> {
        let message = Received(message);
        let (partition, offset) = (message.partition(), message.offset());
        let Some(Partition { position, input: Some(input) }) = self.partitions.get(&partition)
        else {
            return Ok(());
        };
        if offset >= position.offset && position.end.is_none_or(|end| offset < end) {
            let topic = &position.topic;
            let record = (self.decode)(&message).map_err(|source| KafkaError::Decode {
                topic: topic.clone(),
                partition,
                offset,
                source,
            })?;
            if let Some(record) = record {
                out.select(*input);
                out.push(record);
            }
        }
        self.advance(partition, offset + 1, out);
        Ok(())
    }

    /// A position must pass the marks that end transactions too. Otherwise it would show a lag for
    /// ever, and a gap once retention had removed them. The end that a broker reports is no reason
    /// to end the partition, since a new leader's can lag.
    fn reached_end(&mut self, partition: i32, out: &mut SourceOutput<T>) {
        if let Some(offset) = scout::consumed(&self.consumer, &self.options.topic, partition) {
            self.advance(partition, offset, out);
        }
    }

    fn advance(&mut self, partition: i32, offset: i64, out: &mut SourceOutput<T>) {
        let Some(Partition { position, input }) = self.partitions.get_mut(&partition) else {
            return;
        };
        if position.has_ended() {
            return;
        }
        position.offset = position.offset.max(offset.min(position.end.unwrap_or(i64::MAX)));
        if let (true, Some(input)) = (position.has_ended(), input) {
            out.end_input(*input);
            // If this fails, the partition's later messages are fetched and dropped.
            let _ = self
                .consumer
                .pause(&scout::list(&position.topic, [(partition, Offset::Invalid)].into_iter()));
        }
    }

    /// Fails on every error that is not known to be harmless, since after some, such as a batch
    /// that cannot be decompressed, librdkafka goes on past the records.
    fn complain(&mut self, error: &ClientError) -> Result<(), KafkaError> {
        let explained = self.consumer.context().explain(&self.doing(), error);
        match error {
            ClientError::MessageConsumption(Code::AutoOffsetReset) => {
                self.out_of_range = Some((Instant::now(), explained));
                self.surveyor.hurry();
            }
            // Surveys fail for the same causes, and end the job if those last.
            ClientError::MessageConsumption(
                Code::UnknownPartition | Code::UnknownTopic | Code::UnknownTopicOrPartition,
            ) => {}
            ClientError::MessageConsumption(code) if is_outage(*code) => {}
            ClientError::MessageConsumption(Code::Authentication) if explained.may_pass() => {}
            ClientError::MessageConsumption(Code::GroupAuthorizationFailed) => {
                tracing::warn!(error = %explained, "cannot report offsets to the group");
            }
            _ => return Err(explained),
        }
        Ok(())
    }

    fn take_in(&mut self, survey: &Survey, out: &mut SourceOutput<T>) -> Result<(), KafkaError> {
        let stopped = self.out_of_range.take_if(|(since, _)| survey.began >= *since);
        let (mut left, mut read) = (0, 0);
        for span in &survey.spans {
            let Some(own) = self.partitions.get_mut(&span.partition) else {
                if !self.options.until_end {
                    let position = Position::of_new_partition(&self.options.topic, span.partition);
                    tracing::info!(topic = position.topic, span.partition, "found a new partition");
                    self.partitions.insert(span.partition, Partition { position, input: None });
                    self.must_assign = true;
                }
                continue;
            };
            // At other times the consumer may already hold records that the broker has deleted.
            if stopped.is_some() && !own.position.has_ended() {
                self.must_assign |= span.check(&mut own.position, self.options.skip_gaps)?;
            }
            let offset = own.position.offset;
            // Only the broker knows that nothing waits: the consumer also gives nothing during an
            // outage, or while other partitions fill its queue.
            if let (true, Some(input)) = (offset >= span.end, own.input) {
                out.caught_up(input);
            }
            read += offset.saturating_sub(span.first).max(0) as u64;
            left += own.position.end.unwrap_or(span.end).saturating_sub(offset).max(0) as u64;
        }
        if self.options.until_end {
            out.set_progress(read, read + left);
        }
        match stopped {
            // The partition has grown back over the offset, so other records lie there now.
            Some((_, error)) if !self.options.skip_gaps => Err(self
                .consumer
                .context()
                .refused(&self.doing(), format!("a partition was cut back: {error}"))),
            Some((_, error)) => {
                tracing::warn!(%error, "going on past a gap");
                self.must_assign = true;
                Ok(())
            }
            None => Ok(()),
        }
    }
}

impl<T: 'static> SourceReader for Reader<T> {
    type Record = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus, BoxError> {
        self.read_batch(out).map_err(KafkaError::for_job)
    }

    fn positions(&mut self) -> Vec<Position> {
        self.partitions.values().map(|own| own.position.clone()).collect()
    }

    fn snapshot(&mut self, snapshot: &mut StepSnapshot) -> Result<(), BoxError> {
        let offsets = self
            .partitions
            .iter()
            .map(|(&number, own)| (number, Offset::Offset(own.position.offset)));
        self.unreported.push_back((snapshot.checkpoint(), offsets.collect()));
        Ok(())
    }

    fn committed(&mut self, id: CheckpointId) -> Result<(), BoxError> {
        let covered = self.unreported.partition_point(|(taken, _)| *taken <= id);
        let newest = self.unreported.drain(..covered).next_back();
        if let Some((_, offsets)) = newest.filter(|(_, offsets)| !offsets.is_empty()) {
            let offsets = scout::list(&self.options.topic, offsets.into_iter());
            if let Err(error) = self.consumer.commit(&offsets, CommitMode::Async) {
                tracing::warn!(%error, "cannot report offsets to the group");
            }
        }
        Ok(())
    }

    fn aborted(&mut self, id: CheckpointId) {
        self.unreported.retain(|(taken, _)| *taken != id);
    }
}

impl<T> fmt::Debug for Reader<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("options", &self.options).finish_non_exhaustive()
    }
}
