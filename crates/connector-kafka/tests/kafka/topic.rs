//! Makes, fills and reads topics with plain librdkafka clients.

use std::time::Duration;

use futures::executor::block_on;
use holdpoint_connector_kafka::Cluster;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use xtask_services::{Kafka, KafkaProxy, unique_name};

use crate::job::{LIMIT, wait_until};

/// A way of its own to the shared broker, for a test that injects faults.
pub(crate) fn proxy() -> KafkaProxy {
    KafkaProxy::to(&Kafka::shared().unwrap()).unwrap()
}

#[derive(Clone)]
pub(crate) struct Topic {
    pub(crate) servers: String,
    pub(crate) name: String,
}

impl Topic {
    pub(crate) fn shared(partitions: i32) -> Self {
        Self::on(&Kafka::shared().unwrap(), partitions)
    }

    pub(crate) fn on(servers: &str, partitions: i32) -> Self {
        Self::with(servers, "test", partitions, &[])
    }

    pub(crate) fn with(
        servers: &str,
        stem: &str,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Self {
        let topic = Self { servers: servers.into(), name: unique_name(stem) };
        topic.create(partitions, settings);
        topic
    }

    pub(crate) fn markers(&self) -> Self {
        Self { name: format!("holdpoint-markers.{}", self.name), ..self.clone() }
    }

    pub(crate) fn cluster(&self) -> Cluster {
        Cluster::new(&self.servers).set("reconnect.backoff.max.ms", "200")
    }

    /// For a job that is meant to give up.
    pub(crate) fn hasty(&self) -> Cluster {
        self.cluster().patience(Duration::from_secs(6))
    }

    pub(crate) fn client<C: FromClientConfig>(&self, settings: &[(&str, &str)]) -> C {
        let mut config = ClientConfig::new();
        config.extend(settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        config
            .set("message.max.bytes", "50000000")
            .set("bootstrap.servers", &self.servers)
            .create()
            .unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    pub(crate) fn partitions(&self) -> usize {
        let client: BaseConsumer = self.client(&[]);
        client.fetch_metadata(Some(&self.name), LIMIT).unwrap().topics()[0].partitions().len()
    }

    pub(crate) fn create(&self, partitions: i32, settings: &[(&str, &str)]) {
        let mut new = NewTopic::new(&self.name, partitions, TopicReplication::Fixed(1));
        new.config = settings.to_vec();
        block_on(self.admin().create_topics([&new], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for_leaders(partitions);
    }

    /// A broker names a partition a moment before it serves it.
    fn wait_for_leaders(&self, partitions: i32) {
        let client: BaseConsumer = self.client(&[]);
        let ends =
            |partition| client.fetch_watermarks(&self.name, partition, Duration::from_secs(1));
        wait_until("the partitions exist", || self.partitions() == partitions as usize);
        wait_until("they are served", || (0..partitions).all(|partition| ends(partition).is_ok()));
    }

    /// Replaces all its settings.
    pub(crate) fn set(&self, settings: &[(&str, &str)]) {
        let mut new = AlterConfig::new(ResourceSpecifier::Topic(&self.name));
        new.entries = settings.iter().copied().collect();
        block_on(self.admin().alter_configs([&new], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub(crate) fn delete(&self) {
        block_on(self.admin().delete_topics(&[&self.name], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        wait_until("the topic is gone", || self.partitions() == 0);
    }

    pub(crate) fn grow(&self, partitions: usize) {
        let new = NewPartitions::new(&self.name, partitions);
        block_on(self.admin().create_partitions([&new], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for_leaders(partitions as i32);
    }

    /// What retention does.
    pub(crate) fn delete_before(&self, partition: i32, offset: Offset) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.name, partition, offset).unwrap();
        let done = block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
        done.elements()[0].error().unwrap();
    }

    pub(crate) fn write(&self, partition: i32, values: impl IntoIterator<Item: ToString>) {
        self.write_with(&self.client(&[]), partition, None, values);
    }

    pub(crate) fn write_bytes<'a>(&self, values: impl IntoIterator<Item = &'a Vec<u8>>) {
        let producer: BaseProducer = self.client(&[]);
        for value in values {
            producer.send(BaseRecord::<str, _>::to(&self.name).payload(value)).unwrap();
        }
        producer.flush(LIMIT).unwrap();
    }

    pub(crate) fn write_at(
        &self,
        partition: i32,
        time_ms: i64,
        values: impl IntoIterator<Item: ToString>,
    ) {
        self.write_with(&self.client(&[]), partition, Some(time_ms), values);
    }

    pub(crate) fn write_compressed(&self, codec: &str, values: impl IntoIterator<Item: ToString>) {
        self.write_with(&self.client(&[("compression.codec", codec)]), 0, None, values);
    }

    /// Leaves the transaction open, for the caller to end.
    pub(crate) fn write_in_transaction(
        &self,
        values: impl IntoIterator<Item: ToString>,
    ) -> BaseProducer {
        let id = unique_name("test-writer");
        let producer: BaseProducer = self.client(&[("transactional.id", &id)]);
        producer.init_transactions(LIMIT).unwrap();
        producer.begin_transaction().unwrap();
        self.write_with(&producer, 0, None, values);
        producer
    }

    pub(crate) fn write_with(
        &self,
        producer: &BaseProducer,
        partition: i32,
        timestamp: Option<i64>,
        values: impl IntoIterator<Item: ToString>,
    ) {
        for value in values {
            let value = value.to_string();
            let record =
                BaseRecord::to(&self.name).partition(partition).key("test").payload(&value);
            producer.send(BaseRecord { timestamp, ..record }).unwrap();
        }
        wait_until("all is delivered", || {
            producer.poll(Duration::ZERO);
            producer.in_flight_count() == 0
        });
    }

    fn all_partitions(&self) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, self.partitions() as i32 - 1);
        list
    }

    pub(crate) fn messages(&self, isolation: &str) -> Vec<OwnedMessage> {
        let consumer: BaseConsumer = self.client(&[
            ("group.id", "test-reader"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
            ("isolation.level", isolation),
        ]);
        let mut list = self.all_partitions();
        list.set_all_offsets(Offset::Beginning).unwrap();
        consumer.assign(&list).unwrap();
        let mut unfinished: Vec<i32> = (0..list.count() as i32).collect();
        let mut messages = Vec::new();
        while !unfinished.is_empty() {
            match consumer.poll(LIMIT).expect("the topic gave no answer") {
                Err(KafkaError::PartitionEOF(ended)) => unfinished.retain(|other| *other != ended),
                message => messages.push(message.unwrap().detach()),
            }
        }
        messages
    }

    fn numbers(&self, isolation: &str) -> Vec<u64> {
        let parse =
            |message: &OwnedMessage| serde_json::from_slice(message.payload().unwrap()).unwrap();
        let mut numbers: Vec<u64> = self.messages(isolation).iter().map(parse).collect();
        numbers.sort_unstable();
        numbers
    }

    /// What a reader of committed records sees, sorted.
    pub(crate) fn committed(&self) -> Vec<u64> {
        self.numbers("read_committed")
    }

    /// Waits until no transaction is open. A broker says that one has committed before it shows it.
    pub(crate) fn settle(&self) {
        let ends = |isolation| {
            let (client, mut list): (BaseConsumer, _) =
                (self.client(&[("isolation.level", isolation)]), self.all_partitions());
            list.set_all_offsets(Offset::End).unwrap();
            client.offsets_for_times(list, LIMIT).unwrap().to_topic_map()
        };
        wait_until("transactions have ended", || {
            ends("read_committed") == ends("read_uncommitted")
        });
    }

    /// Like [`committed`](Self::committed), once no transaction is open.
    pub(crate) fn settled(&self) -> Vec<u64> {
        self.settle();
        self.committed()
    }

    /// Every record ever sent, sorted.
    pub(crate) fn sent(&self) -> Vec<u64> {
        self.numbers("read_uncommitted")
    }

    pub(crate) fn offsets_of(&self, group: &str) -> Vec<Offset> {
        let consumer: BaseConsumer = self.client(&[("group.id", group)]);
        let offsets = consumer.committed_offsets(self.all_partitions(), LIMIT).unwrap();
        offsets.elements().iter().map(|entry| entry.offset()).collect()
    }
}
