use holdpoint_connector_kafka::KafkaSink;
use holdpoint_runtime::conformance::{check_sink, check_source};

use crate::job::{numbers, source};
use crate::topic::Topic;

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn the_sink_conforms() {
    let topic = Topic::shared(3);
    let sink = || KafkaSink::json(&topic.cluster(), &topic.name);
    check_sink(sink, |number| number, || Ok(topic.settled())).unwrap();
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn the_source_conforms() {
    let (topic, all) = (Topic::shared(5), numbers(0..20_000));
    (0..).zip(all.chunks(4000)).for_each(|(partition, values)| topic.write(partition, values));
    check_source(|| source(&topic), &all).unwrap();
}
