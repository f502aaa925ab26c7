//! Settings pass through, and wrong ones get clear errors.

use std::fs;
use std::time::Duration;

use holdpoint_connector_kafka::{Cluster, KafkaSink, KafkaSource};
use holdpoint_runtime::Error;

use crate::job::Runs;
use crate::security::PASSWORD;
use crate::topic::Topic;

pub(crate) fn copy(runs: &Runs, cluster: Cluster, [from, to]: [&str; 2]) -> Result<u64, Error> {
    let (from, to) = (from.to_owned(), to.to_owned());
    let job = runs.start(1, move |flow| {
        let source = KafkaSource::<u64>::json(&cluster, &from).until_end(true);
        flow.source("in", source).sink("out", KafkaSink::json(&cluster, &to));
    });
    Ok(job.end()?.records_read)
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn each_wrong_setting_gets_an_error_that_names_it() {
    let topic = Topic::shared(1);
    let (cluster, name) = (topic.cluster().patience(Duration::from_secs(3)), &*topic.name);
    let tls = cluster.clone().set("security.protocol", "ssl");
    let cases = [
        (cluster.clone(), ["missing", name], "topic `missing` on Kafka at"),
        (cluster.clone(), [name, "missing"], "it does not exist"),
        (cluster.clone(), ["a b", name], "\"a b\" is no topic's name"),
        (
            cluster.clone().set("topic.auto.offset.reset", "latest"),
            [name; 2],
            "sets `topic.auto.offset.reset` itself",
        ),
        (cluster.clone().set("linger.ms", "soon"), [name; 2], "linger.ms"),
        (tls.clone().set("ssl.ca.location", "/no/such.pem"), [name; 2], "ssl.ca.location failed"),
        (tls, [name; 2], "SSL"),
    ];
    for (cluster, topics, expected) in cases {
        let error = copy(&Runs::new(), cluster, topics).unwrap_err().to_string();
        assert!(error.contains(expected), "{expected:?} is not in: {error}");
    }
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_settings_file_is_read_as_people_save_it_and_never_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let load = |text: &str| {
        fs::write(folder.path().join("kafka.properties"), text).unwrap();
        Cluster::new("127.0.0.1:1").load(folder.path().join("kafka.properties"))
    };
    let cluster =
        load("\u{feff}# Ours\r\n\r\nbootstrap.servers=b:1\r\n sasl.password = a=b \r\n").unwrap();
    assert!(format!("{cluster:?}").contains(r#"settings: ["sasl.password"]"#));
    let refusal = |text: &str| {
        let error = load(text).unwrap_err();
        format!("{error}: {}", std::error::Error::source(&error).unwrap())
    };
    let error = refusal(&format!("client.id=a\nsasl.password: {PASSWORD}==\n"));
    assert!(error.ends_with("kafka.properties: line 2 is not KEY=VALUE"), "{error}");
    assert!(refusal(&"#".repeat(2 << 20)).contains("over 1 MiB"));
}
