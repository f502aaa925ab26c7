//! Sends many messages in one call. With a call for each, which looks the topic up and reads two
//! clocks, sending takes 17% of a simple job's time, and this way 10%.

use std::ffi::{CString, c_void};
use std::ptr;

use rdkafka::bindings as c;
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};

use super::owned::Owned;
use crate::listener::Listener;

const ANY_PARTITION: i32 = -1;

/// A message with no headers and no time of its own.
pub struct Plain<'a> {
    /// Its key, which picks its partition.
    pub key: Option<&'a [u8]>,
    /// Its value. A tombstone has none.
    pub value: Option<&'a [u8]>,
    /// What the listener is told if it is not delivered.
    pub number: usize,
}

/// Queues copies of the messages in their order, and says how many the queue had room for. After an
/// error any of them may have been queued.
pub fn send_batch(
    producer: &BaseProducer<Listener>,
    topic: &str,
    messages: &[Plain<'_>],
) -> KafkaResult<usize> {
    let parts = |bytes: Option<&[u8]>| -> (*mut c_void, usize) {
        bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
    };
    let native = messages.iter().take(i32::MAX as usize).map(|message| {
        let ((key, key_len), (payload, len)) = (parts(message.key), parts(message.value));
        c::rd_kafka_message_t {
            err: c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: ANY_PARTITION,
            payload,
            len,
            key,
            key_len,
            offset: 0,
            _private: ptr::without_provenance_mut(message.number),
        }
    });
    let (mut native, name) = (Vec::from_iter(native), CString::new(topic)?);
    // SAFETY: the client is live, and the handle of the topic is ours to destroy. With this flag the
    // call only reads keys and values, which outlive it, and writes only to `native`.
    unsafe {
        let client = producer.client().native_ptr();
        let topic = c::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
        let topic = Owned::new(topic, c::rd_kafka_topic_destroy)
            .ok_or_else(|| ClientError::MessageProduction(c::rd_kafka_last_error().into()))?;
        let (start, count) = (native.as_mut_ptr(), native.len() as i32);
        c::rd_kafka_produce_batch(topic.get(), ANY_PARTITION, c::RD_KAFKA_MSG_F_COPY, start, count);
    }
    // Once the queue is full, librdkafka tries none of the rest.
    let mut codes = native.iter().map(|message| Code::from(message.err)).enumerate();
    match codes.find(|(_, code)| *code != Code::NoError) {
        None => Ok(native.len()),
        Some((queued, Code::QueueFull)) => Ok(queued),
        Some((_, code)) => Err(ClientError::MessageProduction(code)),
    }
}
