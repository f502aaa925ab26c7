//! A consumer that reads committed records from the offsets that it is given.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::OnceLock;
use std::task::Waker;
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList, bindings as c};

use super::owned::{Owned, text};
use crate::closing::BackgroundClose;
use crate::listener::Listener;

/// What a poll gives.
pub enum Event<'a> {
    /// A committed record.
    Message(Fetched<'a>),
    /// The partition holds nothing from this offset on, for now.
    End(Place),
    /// An error.
    Trouble(Trouble),
}

/// An offset in a partition.
#[derive(Debug)]
pub struct Place {
    /// The topic's name.
    pub topic: String,
    /// The partition's number.
    pub partition: i32,
    /// The offset.
    pub offset: i64,
}

/// An error, which the listener has heard too.
#[derive(Debug)]
pub struct Trouble {
    /// What went wrong.
    pub code: Code,
    /// Where, if it is about one partition.
    pub place: Option<Place>,
    /// If the log no longer holds what was read from it: the first offset that differs.
    pub cut_at: Option<i64>,
}

/// It commits no offsets: while a commit waits for a coordinator, librdkafka starts no partition.
pub struct Fetcher {
    // The first two must be freed before the consumer.
    /// The last message and its event.
    last: Option<(NonNull<c::rd_kafka_message_t>, Owned<c::rd_kafka_event_t>)>,
    queue: Owned<c::rd_kafka_queue_t>,
    consumer: BackgroundClose,
    repeats_last: bool,
}

impl Fetcher {
    /// The settings that its consumer must have.
    pub const SETTINGS: [(&str, &str); 4] = [
        ("auto.offset.reset", "error"),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("isolation.level", "read_committed"),
    ];

    /// Wakes `waker` whenever there is something to poll. It is `None` if the consumer has no
    /// `group.id`, without which librdkafka assigns no partitions.
    pub fn new(mut consumer: BaseConsumer<Listener>, waker: Option<Waker>) -> Option<Self> {
        if let Some(waker) = waker {
            consumer.set_nonempty_callback(move || waker.wake_by_ref());
        }
        // SAFETY: the client is live, and the handle is ours to destroy.
        let queue = unsafe {
            let queue = c::rd_kafka_queue_get_consumer(consumer.client().native_ptr());
            Owned::new(queue, c::rd_kafka_queue_destroy)
        }?;
        let consumer = BackgroundClose::new(consumer, Duration::from_millis(500));
        Some(Self { last: None, queue, consumer, repeats_last: false })
    }

    /// What hears its client.
    pub fn listener(&self) -> &Listener {
        self.consumer.context()
    }

    /// Starts to read a partition. Given the leader epoch of the record before `offset`, it first has
    /// the broker confirm that the log up to there is the one that was read.
    pub fn start(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        epoch: Option<i32>,
    ) -> KafkaResult<()> {
        let list = list_at(topic, partition, offset)?;
        self.consumer.incremental_assign(&list)?;
        if epoch.is_some() { self.seek(list, epoch) } else { Ok(()) }
    }

    /// Stops fetching a partition for a while, and drops what was fetched from it.
    pub fn pause(&mut self, topic: &str, partition: i32) -> KafkaResult<()> {
        self.consumer.pause(&list_of(topic, partition))
    }

    /// Goes on with a paused partition, as [`start`](Self::start) would.
    pub fn resume(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        epoch: Option<i32>,
    ) -> KafkaResult<()> {
        let list = list_at(topic, partition, offset)?;
        self.consumer.resume(&list)?;
        // By itself librdkafka takes up to a second to notice, and skips what the pause dropped if no
        // message had been polled yet.
        self.seek(list, epoch)
    }

    fn seek(&self, list: TopicPartitionList, epoch: Option<i32>) -> KafkaResult<()> {
        assert_eq!(list.count(), 1);
        let epoch = epoch.unwrap_or(-1);
        // SAFETY: the list has one entry.
        unsafe { c::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems, epoch) };
        // Only a seek checks the epoch. It drops whatever was fetched before it, and waits for
        // librdkafka's own thread, not for the broker.
        let sought = self.consumer.seek_partitions(list, Duration::from_secs(60))?;
        sought.elements().iter().try_for_each(|entry| entry.error())
    }

    /// Stops reading a partition. No later poll gives a message that was fetched from it so far.
    pub fn stop(&mut self, topic: &str, partition: i32) -> KafkaResult<()> {
        let is_of_it =
            |last: Fetched<'_>| last.partition() == partition && last.topic() == topic.as_bytes();
        self.repeats_last &= !self.last().is_some_and(is_of_it);
        let list = list_of(topic, partition);
        // A pause would outlast the assignment.
        self.consumer.resume(&list)?;
        self.consumer.incremental_unassign(&list)
    }

    /// Makes the next poll give the last message again.
    pub fn put_back(&mut self) {
        self.repeats_last = self.last.is_some();
    }

    /// The offset after the last record handed out or passed over, such as one that ends a
    /// transaction, and that record's leader epoch.
    pub fn position(&self, topic: &str, partition: i32) -> Option<(i64, Option<i32>)> {
        let list = list_of(topic, partition);
        // SAFETY: the client is live, and the list has one entry, which the call fills in.
        let (offset, epoch) = unsafe {
            c::rd_kafka_position(self.consumer.client().native_ptr(), list.ptr());
            let entry = (*list.ptr()).elems;
            ((*entry).offset, c::rd_kafka_topic_partition_get_leader_epoch(entry))
        };
        (offset >= 0).then_some((offset, (epoch >= 0).then_some(epoch)))
    }

    /// The next event, or `None` if none comes within `wait_ms`.
    #[inline]
    pub fn poll(&mut self, wait_ms: i32) -> Option<Event<'_>> {
        if std::mem::take(&mut self.repeats_last) {
            return self.last().map(Event::Message);
        }
        self.last = None;
        loop {
            // SAFETY: the queue is live and the event is ours. A fetch event holds one message,
            // which is kept beside it.
            unsafe {
                let event = c::rd_kafka_queue_poll(self.queue.get(), wait_ms);
                let event = Owned::new(event, c::rd_kafka_event_destroy)?;
                match c::rd_kafka_event_type(event.get()) {
                    c::RD_KAFKA_EVENT_FETCH => {
                        let message = c::rd_kafka_event_message_next(event.get()).cast_mut();
                        if let Some(message) = NonNull::new(message) {
                            self.last = Some((message, event));
                            return self.last().map(Event::Message);
                        }
                    }
                    c::RD_KAFKA_EVENT_ERROR => return Some(self.read_error(&event)),
                    kind => self.pass_on_text(kind, &event),
                }
            }
        }
    }

    #[inline]
    fn last(&self) -> Option<Fetched<'_>> {
        let (message, _) = self.last.as_ref()?;
        Some(Fetched { message: *message, headers: OnceLock::new(), event: PhantomData })
    }

    fn read_error(&self, event: &Owned<c::rd_kafka_event_t>) -> Event<'static> {
        // SAFETY: the event is a live error. Its text lives as long, and its partition is a copy for us.
        let (code, reason, place) = unsafe {
            let place = c::rd_kafka_event_topic_partition(event.get());
            let place = Owned::new(place, c::rd_kafka_topic_partition_destroy).map(|place| {
                let c::rd_kafka_topic_partition_s { topic, partition, offset, .. } = *place.get();
                Place { topic: text(topic).into_owned(), partition, offset }
            });
            let reason = text(c::rd_kafka_event_error_string(event.get()));
            (Code::from(c::rd_kafka_event_error(event.get())), reason, place)
        };
        match (code, place) {
            (Code::PartitionEOF, Some(place)) => Event::End(place),
            (_, place) => {
                self.listener().error(ClientError::Global(code), reason.trim());
                Event::Trouble(Trouble { code, place, cut_at: cut_at(&reason) })
            }
        }
    }

    fn pass_on_text(&self, kind: i32, event: &Owned<c::rd_kafka_event_t>) {
        let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the event is live and of the kind asked about, and its texts live as long.
        unsafe {
            if kind == c::RD_KAFKA_EVENT_STATS {
                self.listener().stats_raw(text(c::rd_kafka_event_stats(event.get())).as_bytes());
            } else if c::rd_kafka_event_log(event.get(), &mut facility, &mut line, &mut level) == 0
            {
                let level =
                    if level <= 4 { RDKafkaLogLevel::Warning } else { RDKafkaLogLevel::Debug };
                self.listener().log(level, &text(facility), &text(line));
            }
        }
    }
}

fn list_of(topic: &str, partition: i32) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition(topic, partition);
    list
}

fn list_at(topic: &str, partition: i32, offset: i64) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, Offset::Offset(offset)).map(|()| list)
}

/// librdkafka gives the offset at which a log was cut only in its text.
fn cut_at(reason: &str) -> Option<i64> {
    let (_, rest) = reason.split_once("broker end offset is ")?;
    rest.split(' ').next()?.parse().ok().filter(|offset| *offset >= 0)
}

/// A message, which lives until the next poll.
pub struct Fetched<'a> {
    message: NonNull<c::rd_kafka_message_t>,
    headers: OnceLock<Vec<(String, Option<Vec<u8>>)>>,
    event: PhantomData<&'a ()>,
}

// SAFETY: only parsing its headers changes a message, and `headers` lets one thread do that, once.
unsafe impl Sync for Fetched<'_> {}

impl Fetched<'_> {
    #[inline]
    fn fields(&self) -> &c::rd_kafka_message_t {
        // SAFETY: the fetcher keeps the message for as long as it is borrowed.
        unsafe { self.message.as_ref() }
    }

    /// # Safety
    /// `start` is null, or `length` bytes that belong to this message.
    #[inline]
    unsafe fn bytes(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: the caller's promise.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
    }

    /// Its topic's name.
    #[inline]
    pub fn topic(&self) -> &[u8] {
        // SAFETY: a fetched message holds a reference to its topic.
        unsafe { CStr::from_ptr(c::rd_kafka_topic_name(self.fields().rkt)) }.to_bytes()
    }

    /// Its partition's number.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    /// Its place in that partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// Its key, if it has one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own.
        unsafe { self.bytes(self.fields().key, self.fields().key_len) }
    }

    /// Its value. A tombstone has none.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: these are the message's own.
        unsafe { self.bytes(self.fields().payload, self.fields().len) }
    }

    /// The epoch of the leader that wrote it, if the broker says.
    #[inline]
    pub fn leader_epoch(&self) -> Option<i32> {
        // SAFETY: the message is live.
        Some(unsafe { c::rd_kafka_message_leader_epoch(self.fields()) }).filter(|epoch| *epoch >= 0)
    }

    /// Its timestamp, if it has one.
    pub fn time_ms(&self) -> Option<i64> {
        // SAFETY: the message is live, and the kind of its timestamp need not be asked for.
        Some(unsafe { c::rd_kafka_message_timestamp(self.fields(), ptr::null_mut()) })
            .filter(|time| *time != -1)
    }

    /// The names and values of its headers, in order.
    pub fn headers(&self) -> &[(String, Option<Vec<u8>>)] {
        self.headers.get_or_init(|| {
            let (mut list, mut found) = (ptr::null_mut(), Vec::new());
            let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
            let is_ok = |error: c::rd_kafka_resp_err_t| Code::from(error) == Code::NoError;
            // SAFETY: the list and all in it belong to the message, and are read only after a success.
            unsafe {
                let has_any = is_ok(c::rd_kafka_message_headers(self.message.as_ptr(), &mut list));
                while has_any
                    && is_ok(c::rd_kafka_header_get_all(
                        list,
                        found.len(),
                        &mut name,
                        &mut value,
                        &mut length,
                    ))
                {
                    found.push((
                        text(name).into_owned(),
                        self.bytes(value, length).map(<[u8]>::to_vec),
                    ));
                }
            }
            found
        })
    }
}
