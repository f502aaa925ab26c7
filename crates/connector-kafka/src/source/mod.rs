//! Reads topics, with their offsets in the checkpoint.

mod bad_message;
mod options;
mod partitions;
mod position;
mod reader;
mod reporter;
mod starting;
mod subscription;
mod survey;

use std::fmt;
use std::time::Duration;

use holdpoint_runtime::{BoxError, DeadLetterSource, Source, SourceContext};
use serde::de::DeserializeOwned;

pub use self::bad_message::BadMessage;
use self::options::Options;
pub use self::options::Start;
use self::position::Position;
use self::reader::{Decode, Reader};
use crate::cluster::Cluster;
use crate::error::KafkaError;
use crate::received::Received;

/// Reads the committed records of one or more topics.
///
/// Partitions are spread over the workers, and each is an input with a watermark of its own. After
/// each checkpoint the offsets are reported to a consumer group, for lag monitors; they are never
/// read back.
pub struct KafkaSource<T> {
    options: Options,
    decode: Decode<T>,
}

impl<T: DeserializeOwned + 'static> KafkaSource<T> {
    /// Reads each message's value as JSON, and skips those that have none.
    pub fn json(cluster: &Cluster, topic: impl Into<String>) -> Self {
        Self::new(cluster, topic, |message| {
            Ok(message.value().map(serde_json::from_slice).transpose()?)
        })
    }
}

impl<T> KafkaSource<T> {
    /// Reads each message with `decode`, which skips it by giving `None`. An error fails the job,
    /// and names the partition and the offset, unless the source is added with its
    /// [dead letters](DeadLetterSource).
    pub fn new(
        cluster: &Cluster,
        topic: impl Into<String>,
        decode: impl FnMut(&Received<'_>) -> Result<Option<T>, BoxError> + 'static,
    ) -> Self {
        let options = Options {
            cluster: cluster.clone(),
            topics: vec![topic.into()],
            are_patterns: false,
            start: Start::default(),
            until_end: false,
            skip_gaps: false,
            refresh_interval: Duration::from_secs(1),
        };
        Self { options, decode: Box::new(decode) }
    }

    /// Reads this topic too. One that is added after the job's first start is read from its oldest
    /// record, and the offsets of one that is no longer named are forgotten.
    #[must_use]
    pub fn and(mut self, topic: impl Into<String>) -> Self {
        self.options.topics.push(topic.into());
        self
    }

    /// Takes the topics' names as regular expressions, each for a whole name, and also reads
    /// matching topics that appear later. At the first start, one at least must match. Kafka's
    /// internal topics and the sinks' default marker topics never do.
    #[must_use]
    pub fn pattern(mut self, are_patterns: bool) -> Self {
        self.options.are_patterns = are_patterns;
        self
    }

    /// Where to start if there is no checkpoint. The default is the oldest record.
    #[must_use]
    pub fn start(mut self, start: Start) -> Self {
        self.options.start = start;
        self
    }

    /// Ends at the offsets that the topic had when the job first started, and so lets the job
    /// finish. By default the source never ends.
    #[must_use]
    pub fn until_end(mut self, until_end: bool) -> Self {
        self.options.until_end = until_end;
        self
    }

    /// Goes on with the first record that it has not read, and warns, when a partition has lost its
    /// next record, was cut back or was made again. By default that is a [`KafkaError::Gap`].
    #[must_use]
    pub fn skip_gaps(mut self, skip_gaps: bool) -> Self {
        self.options.skip_gaps = skip_gaps;
        self
    }

    /// The consumer group that offsets are reported to, which the source does not join. The
    /// default is the cluster's `group.id`, or else `holdpoint-JOB-STEP`.
    #[must_use]
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.options.cluster = self.options.cluster.set("group.id", group);
        self
    }

    /// How often each worker looks for new partitions, and for partitions that have nothing to
    /// read and may turn idle. The default is a second, and the least is 10 ms. It looks for new
    /// topics every tenth time.
    #[must_use]
    pub fn refresh_interval(mut self, interval: Duration) -> Self {
        self.options.refresh_interval = interval.max(Duration::from_millis(10));
        self
    }
}

impl<T: 'static> Source for KafkaSource<T> {
    type Record = T;
    type Position = Position;
    type Reader = Reader<T>;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<Position>,
    ) -> Result<Reader<T>, BoxError> {
        Reader::open(self.options, self.decode, context, &saved).map_err(KafkaError::for_job)
    }
}

impl<T: 'static> DeadLetterSource for KafkaSource<T> {
    type DeadLetter = BadMessage;
    type WithDeadLetters = KafkaSource<Result<T, BadMessage>>;

    fn with_dead_letters(self) -> Self::WithDeadLetters {
        let Self { options, mut decode } = self;
        let decode = move |message: &Received<'_>| {
            let decoded = decode(message).inspect_err(|_| message.count_rejected());
            Ok(decoded.map_err(|error| BadMessage::new(message, &*error)).transpose())
        };
        KafkaSource { options, decode: Box::new(decode) }
    }
}

impl<T> fmt::Debug for KafkaSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSource").field("options", &self.options).finish_non_exhaustive()
    }
}
