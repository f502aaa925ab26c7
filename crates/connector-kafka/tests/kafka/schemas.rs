//! Avro and Protobuf, against a stand-in for the registry and Confluent's Python serializers.

use std::fmt::Debug;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, net};

use holdpoint_connector_kafka::{
    AvroDecoder, BadMessage, Cluster, KafkaError, KafkaSink, KafkaSource,
};
use holdpoint_runtime::Error;
use parking_lot::Mutex;
use rdkafka::Message as _;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xtask_services::{Behaviour, SchemaRegistry, SecureKafka, serialize_with_confluent};

use crate::job::{Running, Runs, kafka_error, source, wait_until};
use crate::topic::Topic;

const ORDER_1: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "int"}, {"name": "customer", "type": "string"},
    {"name": "dropped", "type": {"type": "enum", "name": "Size", "symbols": ["S", "L"]}}]}"#;
const ORDER_2: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "id", "type": "long"}, {"name": "customer", "type": "string"},
    {"name": "note", "type": ["null", "string"], "default": null},
    {"name": "cents", "type": {"type": "array", "items": "long"}, "default": [7]}]}"#;
const SHOP: &str = r#"syntax = "proto3"; package shop;
    message Order { int64 id = 1; string customer = 2; }
    message Batch { message Note { string text = 1; } message Refund { int64 id = 1; string customer = 2; } }"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u64,
    customer: String,
    note: Option<String>,
    #[serde(default)]
    cents: Vec<i64>,
}

fn order(id: u64) -> Order {
    Order {
        id,
        customer: "Zoë".into(),
        note: (id % 2 == 1).then(|| "gift".into()),
        cents: vec![-1; id as usize % 3],
    }
}

#[derive(Clone, PartialEq, prost::Message)]
struct ProtoOrder {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(string, tag = "2")]
    customer: String,
}

struct Setup {
    registry: SchemaRegistry,
    topic: Topic,
    cluster: Cluster,
}

type Read<T> = Arc<Mutex<(Vec<T>, Vec<BadMessage>)>>;

impl Setup {
    fn new() -> Self {
        let (registry, topic) = (SchemaRegistry::start().unwrap(), Topic::shared(1));
        let cluster = topic.cluster().set("schema.registry.url", registry.url());
        Self { registry, topic, cluster }
    }

    fn confluent(&self, arguments: &[&str], records: &[Value]) -> Vec<Vec<u8>> {
        let url = self.registry.url();
        serialize_with_confluent(&[&[&*url, &self.topic.name][..], arguments].concat(), records)
            .unwrap()
    }

    fn start_reading<T: Send + 'static>(
        &self,
        runs: &Runs,
        source: fn(&Cluster, &str) -> KafkaSource<T>,
    ) -> (Running, Read<T>) {
        let (cluster, name, read) =
            (self.cluster.clone(), self.topic.name.clone(), Read::default());
        let noted = Arc::clone(&read);
        let job = runs.start(1, move |flow| {
            let (good, bad) =
                flow.source_and_dead_letters("in", source(&cluster, &name).until_end(true));
            let (goods, bads) = (Arc::clone(&noted), Arc::clone(&noted));
            good.for_each(move |record| goods.lock().0.push(record));
            bad.for_each(move |letter| bads.lock().1.push(letter));
        });
        (job, read)
    }

    /// The good records, and the causes of the bad ones.
    fn read<T: Send + 'static>(
        &self,
        source: fn(&Cluster, &str) -> KafkaSource<T>,
    ) -> Result<(Vec<T>, Vec<String>), Error> {
        let runs = Runs::new();
        let (job, read) = self.start_reading(&runs, source);
        job.end()?;
        let (good, bad) = std::mem::take(&mut *read.lock());
        Ok((good, bad.iter().map(|letter| letter.cause().to_owned()).collect()))
    }

    fn start_writing<T: 'static>(
        &self,
        runs: &Runs,
        record: fn(u64) -> T,
        sink: impl Fn(&Cluster, &str) -> KafkaSink<T> + Send + Sync + 'static,
    ) -> Running {
        let (input, cluster, name) =
            (Topic::shared(1), self.cluster.clone(), self.topic.name.clone());
        input.write(0, [0, 1, 2, 3_000_000_000_u64]);
        runs.start(1, move |flow| {
            flow.source("in", source(&input).until_end(true))
                .map(record)
                .sink("out", sink(&cluster, &name))
        })
    }

    fn values(&self) -> Vec<Vec<u8>> {
        self.topic.settle();
        self.topic
            .messages("read_committed")
            .iter()
            .map(|message| message.payload().unwrap().to_vec())
            .collect()
    }
}

fn avro_orders(cluster: &Cluster, topic: &str) -> KafkaSource<Order> {
    KafkaSource::avro(cluster, topic)
}

fn framed(id: u32, data: &[u8]) -> Vec<u8> {
    [&[0][..], &id.to_be_bytes(), data].concat()
}

#[track_caller]
fn assert_causes(causes: &[String], expected: &[&str]) {
    let is_as_expected = causes.iter().zip(expected).all(|(cause, part)| cause.contains(part));
    assert!(causes.len() == expected.len() && is_as_expected, "{causes:#?}");
}

#[test]
#[ignore = "needs Kafka and Python; run cargo xtask services"]
fn avro_has_confluents_bytes_and_is_read_across_versions() {
    let (setup, runs) = (Setup::new(), Runs::new());
    let old =
        setup.confluent(&["avro", ORDER_1], &[json!({"id": 9, "customer": "Ada", "dropped": "L"})]);
    setup
        .start_writing(&runs, order, |cluster, topic| KafkaSink::avro(cluster, topic, ORDER_2))
        .end()
        .unwrap();
    let orders = [0, 1, 2, 3_000_000_000].map(order);
    let theirs = setup.confluent(&["avro", ORDER_2], &orders.each_ref().map(|order| json!(order)));
    // The stand-in gives the same schema in other white space another id.
    let without_id = |values: &[Vec<u8>]| {
        Vec::from_iter(values.iter().map(|value| [&value[..4], &value[5..]].concat()))
    };
    assert_eq!(without_id(&setup.values()), without_id(&theirs));

    setup.topic.write_bytes([&old[0], &theirs[1]]);
    let expected = |cents| {
        let ada = Order { id: 9, customer: "Ada".into(), note: None, cents };
        ([&orders[..], &[ada, order(1)]].concat(), vec![])
    };
    assert_eq!(setup.read(avro_orders).unwrap(), expected(vec![]));
    let with_defaults = |cluster: &Cluster, topic: &str| {
        let mut decoder = AvroDecoder::new(cluster).reader_schema(ORDER_2);
        KafkaSource::<Order>::new(cluster, topic, move |message| decoder.value(message))
    };
    assert_eq!(setup.read(with_defaults).unwrap(), expected(vec![7]));
}

#[test]
#[ignore = "needs Kafka and Python; run cargo xtask services"]
fn protobuf_has_confluents_bytes_and_no_other_type_is_misread() {
    let setup = Setup::new();
    let record = |id| ProtoOrder { id: id as i64, customer: "Zoë".into() };
    let records = [0, 1, 2, 3_000_000_000_u64];
    let mut theirs = Vec::new();
    for name in ["shop.Order", "shop.Batch.Refund"] {
        let runs = Runs::new();
        setup
            .start_writing(&runs, record, move |cluster, topic| {
                KafkaSink::protobuf(cluster, topic, SHOP, name)
            })
            .end()
            .unwrap();
        theirs.extend(setup.confluent(
            &["protobuf", SHOP, name],
            &records.map(|id| json!({"id": id, "customer": "Zoë"})),
        ));
    }
    assert_eq!(setup.values(), theirs);

    // A later version has another type in front, and a new field.
    let later = r#"syntax = "proto3"; package shop; message New {} message Order { int64 id = 1; bool paid = 3; }"#;
    let id = setup.registry.add("other", json!({"schema": later, "schemaType": "PROTOBUF"}));
    setup.topic.write_bytes([
        &framed(id, b"\x02\x02\x08\x05\x18\x01"),
        &framed(id, b"\x02\x08"),
        &framed(id, b"\x7e"),
    ]);
    let (good, causes) = setup
        .read(|cluster, topic| KafkaSource::<ProtoOrder>::protobuf(cluster, topic, "shop.Order"))
        .unwrap();
    assert_eq!(
        good,
        [&records.map(record)[..], &[ProtoOrder { id: 5, customer: String::new() }]].concat()
    );
    assert_causes(
        &causes,
        &[&["it is a shop.Batch.Refund, not a shop.Order"; 4][..], &["no such type", "damaged"]]
            .concat(),
    );
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn referenced_schemas_and_logical_types_become_plain_json() {
    let setup = Setup::new();
    let money = r#"{"type": "record", "name": "Money", "fields": [
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}}]}"#;
    let sale = r#"{"type": "record", "name": "Sale", "fields": [
        {"name": "price", "type": "Money"}, {"name": "tax", "type": ["null", "Money"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "tags", "type": {"type": "map", "values": "float"}}]}"#;
    setup.registry.add("money", json!({"schema": money}));
    let references = json!([{"name": "Money", "subject": "money", "version": 1}]);
    let id = setup.registry.add("sales", json!({"schema": sale, "references": references}));
    setup.topic.write_bytes([&framed(
        id,
        b"\x04\x04\xd3\x02\x02\xfb\x02\x04\x02\x02a\xcd\xcc\xcc\x3d\x00",
    )]);
    let as_json = |cluster: &Cluster, topic: &str| {
        let mut decoder = AvroDecoder::new(cluster);
        KafkaSource::new(cluster, topic, move |message| {
            Ok(decoder.value_as_json(message)?.map(String::from_utf8).transpose()?)
        })
    };
    let expected = r#"{"price":{"amount":12.35},"tax":{"amount":-0.05},"at":"1970-01-01T00:00:00.000001Z","day":"1970-01-03","tags":{"a":0.1}}"#;
    assert_eq!(setup.read(as_json).unwrap(), (vec![expected.to_owned()], vec![]));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn each_kind_of_bad_avro_is_a_dead_letter_with_its_cause() {
    let setup = Setup::new();
    let id = setup.registry.add("orders", json!({"schema": ORDER_2}));
    let protobuf = setup.registry.add("other", json!({"schema": SHOP, "schemaType": "PROTOBUF"}));
    let list =
        r#"{"type": "record", "name": "L", "fields": [{"name": "next", "type": ["null", "L"]}]}"#;
    let list = setup.registry.add("lists", json!({"schema": list}));
    let good = b"\x00\x08Zo\xc3\xab\x00\x00";
    let deep = [vec![2; 100_000], vec![0]].concat();
    let values = [
        b"{}".to_vec(),
        framed(99, good),
        framed(protobuf, good),
        framed(id, &good[..6]),
        framed(list, &deep),
        framed(id, good),
    ];
    setup.topic.write_bytes(&values);
    let (orders, causes) = setup.read(avro_orders).unwrap();
    assert_eq!(orders, [order(0)]);
    assert_causes(
        &causes,
        &[
            "zero byte",
            "schema 99 is not in the registry",
            "is PROTOBUF, not AVRO",
            "ends before",
            "depth",
        ],
    );
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f35_a_registry_that_is_away_is_waited_for_and_makes_no_record_bad() {
    let mut setup = Setup::new();
    setup.cluster = setup.cluster.patience(Duration::from_secs(24));
    let upset = |job: Running, has_checkpoints: bool| {
        let mut job = job;
        for behaviour in
            [Behaviour::HangUp, Behaviour::Fail(503), Behaviour::Fail(404), Behaviour::Stall]
        {
            setup.registry.behave(behaviour);
            let before = setup.registry.requests();
            job = job.until("it has asked again", |_| setup.registry.requests() > before);
            if has_checkpoints {
                job.handle.checkpoint().unwrap();
            }
        }
        setup.registry.behave(Behaviour::Answer);
        job.end().unwrap();
    };
    let runs = [Runs::new(), Runs::new()];
    setup.registry.behave(Behaviour::HangUp);
    upset(
        setup.start_writing(&runs[0], order, |cluster, topic| {
            KafkaSink::avro(cluster, topic, ORDER_2)
        }),
        false,
    );
    setup.topic.settle();
    setup.registry.behave(Behaviour::HangUp);
    let (job, read) = setup.start_reading(&runs[1], avro_orders);
    upset(job, true);
    assert_eq!(*read.lock(), ([0, 1, 2, 3_000_000_000].map(order).to_vec(), vec![]));

    setup.registry.behave(Behaviour::Fail(503));
    setup.cluster = setup.cluster.patience(Duration::from_secs(4));
    let error = setup.read(avro_orders).unwrap_err();
    assert!(
        !error.is_permanent() && matches!(kafka_error(&error), KafkaError::Registry { .. }),
        "{error}"
    );
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_refused_login_or_schema_fails_the_job_for_good() {
    fn refusal<T: Debug>(outcome: Result<T, Error>) -> String {
        let error = outcome.unwrap_err();
        assert!(error.is_permanent(), "{error}");
        error.to_string()
    }
    let mut setup = Setup::new();
    let id = setup.registry.add("numbers", json!({"schema": "\"long\""}));
    setup.topic.write_bytes([&framed(id, b"\x06")]);
    let numbers = |cluster: &Cluster, topic: &str| KafkaSource::<i64>::avro(cluster, topic);
    setup.registry.require("Basic YWRhOnNlc2FtZQ==");
    assert!(refusal(setup.read(numbers)).contains("401"));
    setup.cluster = setup.cluster.set("basic.auth.user.info", "ada:sesame");
    assert_eq!(setup.read(numbers).unwrap().0, [3]);

    setup.registry.behave(Behaviour::Fail(409));
    let runs = Runs::new();
    let job = setup
        .start_writing(&runs, order, |cluster, topic| KafkaSink::avro(cluster, topic, ORDER_2));
    assert!(refusal(job.end()).contains("409 Conflict"));
    setup.cluster = setup.cluster.set("schema.registry.url", "http://ada:sesame@127.0.0.1:1");
    let error = refusal(setup.read(numbers));
    assert!(error.contains("basic.auth.user.info") && !error.contains("sesame"), "{error}");
}

/// OpenSSL's small web server plays the registry, with the broker's certificate.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_registry_is_reached_through_tls_only_if_its_certificate_is_trusted() {
    struct Server(std::process::Child);
    impl Drop for Server {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let (mut setup, folder) = (Setup::new(), tempfile::tempdir().unwrap());
    let certificate = SecureKafka::shared().unwrap().certificate;
    fs::create_dir_all(folder.path().join("schemas/ids")).unwrap();
    let answer = json!({"schema": "\"long\""}).to_string();
    let answer = format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{answer}", answer.len());
    fs::write(folder.path().join("schemas/ids/1"), answer).unwrap();
    let address = net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut openssl = Command::new("openssl");
    openssl.args([
        "s_server",
        "-HTTP",
        "-accept",
        &address,
        "-cert",
        &certificate.replace("certificate.pem", "keys.pem"),
    ]);
    let _server = Server(
        openssl.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
    );
    wait_until("it listens", || net::TcpStream::connect(&address).is_ok());

    setup.topic.write_bytes([&framed(1, b"\x06")]);
    let numbers = |cluster: &Cluster, topic: &str| KafkaSource::<i64>::avro(cluster, topic);
    let cluster = setup.cluster.clone().set("schema.registry.url", format!("https://{address}"));
    setup.cluster = cluster.clone().patience(Duration::from_secs(4));
    let error = setup.read(numbers).unwrap_err();
    assert!(error.to_string().contains("certificate verify failed"), "{error}");
    setup.cluster = cluster.set("schema.registry.ssl.ca.location", certificate);
    assert_eq!(setup.read(numbers).unwrap().0, [3]);
}
