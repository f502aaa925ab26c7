//! Describes topics, with their ids.

use std::ffi::CString;
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};

use super::owned::{Owned, text};
use crate::listener::Listener;

/// A topic that exists.
#[derive(Clone, Debug)]
pub struct TopicInfo {
    /// Its name.
    pub name: String,
    /// Tells it from an earlier topic of the same name. Brokers before Kafka 2.8 give none.
    pub id: Option<String>,
    /// How many partitions it has.
    pub partitions: i32,
    /// How many replicas its first partition has.
    pub replicas: usize,
}

/// A topic, or its name and the broker's reason for not describing it.
type Described = Result<TopicInfo, (String, Code)>;

/// The names must differ.
pub(crate) fn describe(
    client: &Client<Listener>,
    names: &[&str],
    timeout: Duration,
) -> Result<Vec<Described>, ClientError> {
    let names: Result<Vec<_>, _> = names.iter().map(|name| CString::new(*name)).collect();
    let names = names?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let timeout_ms = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
    let client = client.native_ptr();
    // SAFETY: the client and the names outlive the call, which copies its arguments. Each object is
    // freed by its own function, and the descriptions are read while their event lives.
    unsafe {
        let operation = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = c::rd_kafka_AdminOptions_new(client, operation);
        let options =
            Owned::new(options, c::rd_kafka_AdminOptions_destroy).expect("a known operation");
        let mut reason = [0; 256];
        c::rd_kafka_AdminOptions_set_request_timeout(
            options.get(),
            timeout_ms,
            reason.as_mut_ptr(),
            reason.len(),
        );
        let topics = c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), names.len());
        let topics = Owned::new(topics, c::rd_kafka_TopicCollection_destroy).expect("never null");
        let queue = Owned::new(c::rd_kafka_queue_new(client), c::rd_kafka_queue_destroy)
            .expect("never null");
        c::rd_kafka_DescribeTopics(client, topics.get(), options.get(), queue.get());

        let event = c::rd_kafka_queue_poll(queue.get(), timeout_ms.saturating_add(1000));
        let event = Owned::new(event, c::rd_kafka_event_destroy);
        let event = event.ok_or(ClientError::MetadataFetch(Code::OperationTimedOut))?;
        let code = Code::from(c::rd_kafka_event_error(event.get()));
        let result = c::rd_kafka_event_DescribeTopics_result(event.get());
        if code != Code::NoError || result.is_null() {
            return Err(ClientError::MetadataFetch(code));
        }
        let mut count = 0;
        let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let descriptions =
            if count == 0 { &[] } else { slice::from_raw_parts(descriptions, count) };
        Ok(descriptions.iter().map(|description| read(*description)).collect())
    }
}

/// # Safety
/// `topic` is a live description.
unsafe fn read(topic: *const c::rd_kafka_TopicDescription_t) -> Described {
    // SAFETY: all of these borrow from the description, and the list has `partitions` entries.
    unsafe {
        let name = text(c::rd_kafka_TopicDescription_name(topic)).into_owned();
        let error = c::rd_kafka_TopicDescription_error(topic);
        if !error.is_null() {
            return Err((name, c::rd_kafka_error_code(error).into()));
        }
        let id = c::rd_kafka_TopicDescription_topic_id(topic);
        let halves = [
            c::rd_kafka_Uuid_most_significant_bits(id),
            c::rd_kafka_Uuid_least_significant_bits(id),
        ];
        let id = (halves != [0, 0]).then(|| format!("{:016x}{:016x}", halves[0], halves[1]));
        let (mut partitions, mut replicas) = (0, 0);
        let list = c::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
        if partitions > 0 {
            c::rd_kafka_TopicPartitionInfo_replicas(ptr::read(list), &mut replicas);
        }
        Ok(TopicInfo { name, id, partitions: partitions as i32, replicas })
    }
}
