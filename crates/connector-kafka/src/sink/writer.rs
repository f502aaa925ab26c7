//! Gathers messages on the worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::{fmt, mem};

use holdpoint_runtime::{BoxError, CheckpointId, SinkWriter};

use super::message::Message;
use super::messages::Messages;
use super::options::Options;
use crate::cluster::check_topic;
use crate::error::KafkaError;

pub(super) type Encode<T> = Box<dyn FnMut(T) -> Result<Message, BoxError>>;

/// librdkafka's default for `message.max.bytes`.
const MAX_MESSAGE_BYTES: u64 = 1_000_000;

/// The bytes that are sealed and not yet published.
#[derive(Debug)]
struct Backlog {
    bytes: AtomicUsize,
    waker: Waker,
}

/// Counts some bytes in the backlog for as long as it lives.
#[derive(Debug)]
pub(super) struct BacklogShare {
    bytes: usize,
    backlog: Arc<Backlog>,
}

impl Drop for BacklogShare {
    fn drop(&mut self) {
        self.backlog.bytes.fetch_sub(self.bytes, Ordering::Relaxed);
        self.backlog.waker.wake_by_ref();
    }
}

/// The messages between two barriers.
#[derive(Debug)]
pub struct Sealed {
    pub(super) id: CheckpointId,
    pub(super) messages: Messages,
    pub(super) share: Option<BacklogShare>,
}

/// The half of a [`KafkaSink`](crate::KafkaSink) that runs on the worker.
pub struct Writer<T> {
    topic: String,
    marker_topic: String,
    encode: Encode<T>,
    max_message_bytes: usize,
    buffer_bytes: usize,
    messages: Messages,
    backlog: Arc<Backlog>,
}

impl<T> Writer<T> {
    pub(super) fn new(options: &Options, encode: Encode<T>, waker: Waker) -> Self {
        Self {
            topic: options.topic.clone(),
            marker_topic: options.marker_topic.clone(),
            encode,
            max_message_bytes: options.cluster.number("message.max.bytes", MAX_MESSAGE_BYTES)
                as usize,
            buffer_bytes: options.buffer_bytes,
            messages: Messages::default(),
            backlog: Arc::new(Backlog { bytes: AtomicUsize::new(0), waker }),
        }
    }

    /// Refuses here what no broker could take, since one that a checkpoint holds can no longer be left out.
    fn add(&mut self, record: T) -> Result<(), BoxError> {
        let message = (self.encode)(record)?.0;
        let (bytes, limit) = (message.bytes(), self.max_message_bytes);
        if bytes > limit {
            return Err(
                format!("its message has {bytes} bytes, and message.max.bytes is {limit}").into()
            );
        }
        if let Some(topic) = &message.topic {
            check_topic(topic)?;
            if *topic == self.marker_topic {
                return Err("its message names the topic for markers".into());
            }
        }
        self.messages.push(&message);
        Ok(())
    }
}

impl<T: 'static> SinkWriter<T> for Writer<T> {
    type Sealed = Sealed;

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        let added = records.into_iter().try_for_each(|record| self.add(record));
        added.map_err(|source| match source.downcast::<KafkaError>() {
            // An outage of the registry is no fault of the record.
            Ok(error) if matches!(*error, KafkaError::Registry { .. }) => error.for_job(),
            Ok(source) => KafkaError::Encode { topic: self.topic.clone(), source }.for_job(),
            Err(source) => KafkaError::Encode { topic: self.topic.clone(), source }.for_job(),
        })
    }

    fn seal(&mut self, id: CheckpointId) -> Result<Option<Sealed>, BoxError> {
        if self.messages.len() == 0 {
            return Ok(None);
        }
        let bytes = self.messages.size_bytes();
        self.backlog.bytes.fetch_add(bytes, Ordering::Relaxed);
        let share = BacklogShare { bytes, backlog: Arc::clone(&self.backlog) };
        Ok(Some(Sealed { id, messages: mem::take(&mut self.messages), share: Some(share) }))
    }

    fn is_full(&self) -> bool {
        self.messages.size_bytes() >= self.buffer_bytes
            || self.backlog.bytes.load(Ordering::Relaxed) / 4 >= self.buffer_bytes
    }
}

impl<T> fmt::Debug for Writer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("topic", &self.topic)
            .field("bytes", &self.messages.size_bytes())
            .finish_non_exhaustive()
    }
}
