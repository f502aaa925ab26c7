//! librdkafka's own mock cluster: another implementation of the protocol, with several brokers and
//! newer versions of each request. It shows aborted records, so no transaction may fail here.

use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use holdpoint_connector_kafka::KafkaSink;

use crate::job::{Runs, numbers, source};
use crate::topic::Topic;

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn records_pass_once_while_leaders_move_and_requests_fail() {
    let mock = MockCluster::new(3).unwrap();
    let topic = |name: &str, partitions| {
        mock.create_topic(name, partitions, 3).unwrap();
        Topic { servers: mock.bootstrap_servers(), name: name.into() }
    };
    let (input, output) = (topic("in", 3), topic("out", 3));
    topic(&output.markers().name, 1);

    let (runs, from, to) = (Runs::new(), input.clone(), output.clone());
    let mut job = runs.start(2, move |flow| {
        flow.source("in", source(&from)).sink("out", KafkaSink::json(&to.cluster(), &to.name));
    });
    for round in 0..3 {
        input.write(round as i32, round * 100..(round + 1) * 100);
        for (name, partition) in [("in", 0), ("in", 1), ("in", 2), ("out", 0), ("out", 1)] {
            mock.partition_leader(name, partition, Some(1 + (partition + round as i32) % 3))
                .unwrap();
        }
        let passing = [RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION];
        mock.request_errors(RDKafkaApiKey::Fetch, &passing);
        mock.request_errors(RDKafkaApiKey::Produce, &passing);
        mock.request_errors(
            RDKafkaApiKey::EndTxn,
            &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_CONCURRENT_TRANSACTIONS],
        );
        job = job.until_read((round + 1) * 100);
        job.handle.checkpoint().unwrap();
    }
    job.stop();
    assert_eq!(output.sent(), numbers(0..300));
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn a_topic_that_may_not_be_read_fails_the_job_at_once() {
    let mock = MockCluster::new(1).unwrap();
    mock.topic_error("in", RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED).unwrap();
    let (topic, runs) =
        (Topic { servers: mock.bootstrap_servers(), name: "in".into() }, Runs::new());
    let error = runs.read(1, move || source(&topic)).0.end().unwrap_err();
    assert!(error.is_permanent() && error.to_string().contains("authorization failed"), "{error}");
}
