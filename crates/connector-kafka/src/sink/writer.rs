//! Gathers messages on the worker.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::{fmt, mem};

use holdpoint_runtime::{BoxError, CheckpointId, SinkWriter};

use super::message::Stored;
use super::{Encode, Options};
use crate::KafkaError;

/// librdkafka's default for `message.max.bytes`.
const MAX_MESSAGE_BYTES: usize = 1_000_000;

/// The bytes that are sealed and not yet published.
#[derive(Debug)]
struct Backlog {
    bytes: AtomicUsize,
    waker: Waker,
}

/// Counts some bytes in the backlog for as long as it lives.
#[derive(Debug)]
pub(super) struct Held {
    bytes: usize,
    backlog: Arc<Backlog>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.backlog.bytes.fetch_sub(self.bytes, Ordering::Relaxed);
        self.backlog.waker.wake_by_ref();
    }
}

/// The messages between two barriers.
#[derive(Debug)]
pub struct Sealed {
    pub(super) id: CheckpointId,
    pub(super) messages: Vec<Stored>,
    pub(super) held: Option<Held>,
}

/// The half of a [`KafkaSink`](crate::KafkaSink) that runs on the worker.
pub struct Writer<T> {
    topic: String,
    encode: Encode<T>,
    max_message_bytes: usize,
    buffer_bytes: usize,
    messages: Vec<Stored>,
    bytes: usize,
    backlog: Arc<Backlog>,
}

impl<T> Writer<T> {
    pub(super) fn new(options: &Options, encode: Encode<T>, waker: Waker) -> Self {
        let limit = options.cluster.get("message.max.bytes").and_then(|limit| limit.parse().ok());
        Self {
            topic: options.topic.clone(),
            encode,
            max_message_bytes: limit.unwrap_or(MAX_MESSAGE_BYTES),
            buffer_bytes: options.buffer_bytes,
            messages: Vec::new(),
            bytes: 0,
            backlog: Arc::new(Backlog { bytes: AtomicUsize::new(0), waker }),
        }
    }

    /// Refuses a large message here, since one that a checkpoint holds can no longer be left out.
    fn add(&mut self, record: T) -> Result<(), BoxError> {
        let message = (self.encode)(record)?.0;
        let (bytes, limit) = (message.bytes(), self.max_message_bytes);
        if bytes > limit {
            return Err(
                format!("its message has {bytes} bytes, and message.max.bytes is {limit}").into()
            );
        }
        self.bytes += bytes + mem::size_of::<Stored>();
        self.messages.push(message);
        Ok(())
    }
}

impl<T: 'static> SinkWriter<T> for Writer<T> {
    type Sealed = Sealed;

    fn write(&mut self, records: Vec<T>) -> Result<(), BoxError> {
        let added = records.into_iter().try_for_each(|record| self.add(record));
        added.map_err(|source| KafkaError::Encode { topic: self.topic.clone(), source }.for_job())
    }

    fn seal(&mut self, id: CheckpointId) -> Result<Option<Sealed>, BoxError> {
        if self.messages.is_empty() {
            return Ok(None);
        }
        let bytes = mem::take(&mut self.bytes);
        self.backlog.bytes.fetch_add(bytes, Ordering::Relaxed);
        let held = Held { bytes, backlog: Arc::clone(&self.backlog) };
        Ok(Some(Sealed { id, messages: mem::take(&mut self.messages), held: Some(held) }))
    }

    fn is_full(&self) -> bool {
        self.bytes >= self.buffer_bytes
            || self.backlog.bytes.load(Ordering::Relaxed) / 4 >= self.buffer_bytes
    }
}

impl<T> fmt::Debug for Writer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("topic", &self.topic)
            .field("bytes", &self.bytes)
            .finish_non_exhaustive()
    }
}
