//! Reads a topic, with its offsets in the checkpoint.

mod closing;
mod partition;
mod reader;
mod received;
mod survey;

use std::fmt;
use std::time::Duration;

use holdpoint_runtime::{BoxError, Source, SourceContext, Timestamp};
use serde::de::DeserializeOwned;

use self::partition::Position;
use self::reader::Reader;
pub use self::received::Received;
use crate::{Cluster, KafkaError};

type Decode<T> = Box<dyn FnMut(&Received<'_>) -> Result<Option<T>, BoxError>>;

/// Where a job that has no checkpoint starts to read.
///
/// A partition that appears later is always read from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest record.
    #[default]
    Earliest,
    /// After the newest record.
    Latest,
    /// At each partition's first record whose timestamp is not before this.
    Time(Timestamp),
}

/// Reads the committed records of one topic.
///
/// Partitions are spread over the workers, and each is an input with a watermark of its own. After
/// each checkpoint the offsets are reported to a consumer group, for lag monitors; they are never
/// read back.
pub struct KafkaSource<T> {
    options: Options,
    decode: Decode<T>,
}

#[derive(Debug)]
struct Options {
    cluster: Cluster,
    topic: String,
    start: Start,
    until_end: bool,
    skip_gaps: bool,
    refresh_interval: Duration,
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
    /// and names the partition and the offset.
    pub fn new(
        cluster: &Cluster,
        topic: impl Into<String>,
        decode: impl FnMut(&Received<'_>) -> Result<Option<T>, BoxError> + 'static,
    ) -> Self {
        let options = Options {
            cluster: cluster.clone(),
            topic: topic.into(),
            start: Start::default(),
            until_end: false,
            skip_gaps: false,
            refresh_interval: Duration::from_secs(1),
        };
        Self { options, decode: Box::new(decode) }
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

    /// Goes on from a partition's start, with a warning, when the next record is gone. By default
    /// that is a [`KafkaError::Gap`].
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
    /// read and may turn idle. The default is a second, and the least is 10 ms.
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
        Reader::open(self, context, &saved).map_err(KafkaError::for_job)
    }
}

impl<T> fmt::Debug for KafkaSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSource").field("options", &self.options).finish_non_exhaustive()
    }
}
