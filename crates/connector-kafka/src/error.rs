use std::io;
use std::path::PathBuf;

use holdpoint_kafka_client::CallError;
use holdpoint_runtime::{BoxError, Permanent};

/// Why a source or a sink failed. No message holds a secret.
///
/// A job restarts only after [`Unavailable`](Self::Unavailable) and an outage of the
/// [`Registry`](Self::Registry); the others need a person.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KafkaError {
    /// A setting, an address or a topic's name is wrong.
    #[error("bad Kafka setting: {reason}")]
    #[non_exhaustive]
    Setting {
        /// What is wrong with which one.
        reason: String,
    },
    /// A file of settings could not be read.
    #[error("cannot read Kafka settings from {}", path.display())]
    #[non_exhaustive]
    SettingsFile {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The cluster gave no useful answer for as long as [`Cluster::patience`](crate::Cluster::patience).
    #[error("cannot {doing} on Kafka at {servers}: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// The bootstrap servers.
        servers: String,
        /// What was tried.
        doing: String,
        /// The last thing that went wrong.
        cause: String,
    },
    /// The cluster refused, or is not in the state that the checkpoint needs.
    #[error("cannot {doing} on Kafka at {servers}: {cause}")]
    #[non_exhaustive]
    Refused {
        /// The bootstrap servers.
        servers: String,
        /// What was tried.
        doing: String,
        /// Why it cannot be done.
        cause: String,
    },
    /// A partition no longer holds the next record to read. See
    /// [`KafkaSource::skip_gaps`](crate::KafkaSource::skip_gaps).
    #[error(
        "partition {partition} of topic `{topic}` must be read from offset {offset}, but now starts \
         at {first} and ends at {end}: {cause}; choose to skip gaps to go on with what it holds"
    )]
    #[non_exhaustive]
    Gap {
        /// The topic.
        topic: String,
        /// The partition.
        partition: i32,
        /// The next offset that the job would have read.
        offset: i64,
        /// The first offset that the partition holds.
        first: i64,
        /// The offset after its last.
        end: i64,
        /// What became of the partition.
        cause: String,
    },
    /// A source could not make a record of a message.
    #[error("bad message at offset {offset} in partition {partition} of topic `{topic}`")]
    #[non_exhaustive]
    Decode {
        /// The topic.
        topic: String,
        /// The partition.
        partition: i32,
        /// The message's offset.
        offset: i64,
        /// The decoder's error.
        source: BoxError,
    },
    /// A sink could not make a message of a record, or the message is too large.
    #[error("cannot write a record to topic `{topic}`")]
    #[non_exhaustive]
    Encode {
        /// The topic.
        topic: String,
        /// The cause.
        source: BoxError,
    },
    /// A topic refuses a message that a checkpoint holds. See
    /// [`KafkaSink::dead_letter_topic`](crate::KafkaSink::dead_letter_topic).
    #[error(
        "topic `{topic}` refuses {message}: {cause}; change the topic's settings, or give the sink a \
         topic for dead letters that takes it, and start the job again"
    )]
    #[non_exhaustive]
    Undeliverable {
        /// The topic.
        topic: String,
        /// Which message it is: its checkpoint, number, key, size and timestamp.
        message: String,
        /// The broker's reason.
        cause: String,
    },
    /// Output that was to be set aside could not be written. It is still in its checkpoint.
    #[error("cannot set messages aside in {}", path.display())]
    #[non_exhaustive]
    SetAside {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The schema registry refused, or gave no useful answer for as long as
    /// [`Cluster::patience`](crate::Cluster::patience).
    #[error("cannot {doing} in the schema registry at {url}: {cause}")]
    #[non_exhaustive]
    Registry {
        /// The registry's address.
        url: String,
        /// What was tried.
        doing: String,
        /// The last thing that went wrong.
        cause: String,
        /// Whether the registry was away, so that a restart may help.
        is_outage: bool,
    },
}

impl KafkaError {
    pub(crate) fn setting(reason: impl Into<String>) -> Self {
        Self::Setting { reason: reason.into() }
    }

    pub(crate) fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::Registry { is_outage: true, .. })
    }

    /// As a step returns it, marked if a restart would not help.
    pub(crate) fn for_job(self) -> BoxError {
        if self.may_pass() { self.into() } else { Permanent::new(self).into() }
    }
}

#[doc(hidden)]
impl From<CallError> for KafkaError {
    fn from(CallError { servers, doing, cause, is_refusal }: CallError) -> Self {
        if is_refusal {
            Self::Refused { servers, doing, cause }
        } else {
            Self::Unavailable { servers, doing, cause }
        }
    }
}
