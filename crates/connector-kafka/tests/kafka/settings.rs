//! Settings pass through, wrong ones get clear errors, and secrets stay secret.

use std::fmt::{self, Write};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use holdpoint_connector_kafka::{Cluster, KafkaSink, KafkaSource};
use holdpoint_runtime::Error;
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};
use xtask_services::{Fault, Kafka, Request};

use crate::job::Runs;
use crate::topic::Topic;

const PASSWORD: &str = "correct-horse-battery";

static LOG: Mutex<String> = Mutex::new(String::new());

/// Writes every event of every level to [`LOG`].
struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            writeln!(LOG.lock(), "{field}={value:?}").unwrap();
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn copy(runs: &Runs, cluster: Cluster, [from, to]: [&str; 2]) -> Result<u64, Error> {
    let (from, to) = (from.to_owned(), to.to_owned());
    let job = runs.start(1, move |flow| {
        let source = KafkaSource::<u64>::json(&cluster, &from).until_end(true);
        flow.source("in", source).sink("out", KafkaSink::json(&cluster, &to));
    });
    Ok(job.end()?.records_read)
}

fn all_bytes(folder: &Path) -> Vec<u8> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { all_bytes(&path) } else { fs::read(path).unwrap() })
        .collect()
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn a_password_reaches_the_broker_and_no_log_error_or_checkpoint() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let broker = Kafka::start().unwrap();
    let (input, output) = (Topic::on(&broker.address(), 1), Topic::on(&broker.address(), 1));
    input.write(0, 0..3);
    broker.require_password(PASSWORD);
    let (runs, topics) = (Runs::new(), [&*input.name, &*output.name]);
    let with = |key: &str, password: &str| {
        let cluster =
            input.cluster().set("security.protocol", "sasl_plaintext").set("debug", "all");
        cluster.set("sasl.mechanism", "PLAIN").set("sasl.username", "totals-job").set(key, password)
    };

    // The broker's refusal quotes the password that it was given.
    let wrong = copy(&runs, with("sasl.password", &format!("{PASSWORD}!")), topics).unwrap_err();
    assert!(
        wrong.is_permanent() && wrong.to_string().contains("[hidden] is not the password"),
        "{wrong}"
    );
    let misspelt = copy(&runs, with("sasl.pasword", PASSWORD), topics).unwrap_err();
    assert!(misspelt.to_string().contains("sasl.pasword"), "{misspelt}");
    let in_address = Cluster::new(format!("totals:{PASSWORD}@{}", broker.address()));
    let shown = format!(
        "{:?} {:?}",
        KafkaSource::<u64>::json(&in_address, "t"),
        with("sasl.password", PASSWORD)
    );
    let in_address = copy(&runs, in_address, topics).unwrap_err();
    assert_eq!(copy(&runs, with("sasl.password", PASSWORD), topics).unwrap(), 3);

    let stored = String::from_utf8_lossy(&all_bytes(runs.0.path())).into_owned();
    let log = LOG.lock().clone();
    assert!(
        stored.contains(&output.name) && log.contains("SASL"),
        "the search looks in the right places"
    );
    for text in [format!("{wrong:?} {misspelt:?} {in_address:?}"), shown, stored, log] {
        assert_eq!(text.lines().find(|line| line.contains(PASSWORD)), None);
    }
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn a_connection_that_breaks_during_the_login_is_no_wrong_password() {
    let broker = Kafka::start().unwrap();
    let topic = Topic::on(&broker.address(), 1);
    topic.write(0, 0..3);
    broker.require_password("right");
    let cluster = topic.cluster().set("security.protocol", "sasl_plaintext");
    let cluster = cluster.set("sasl.mechanism", "PLAIN").set("sasl.username", "totals-job");
    let (cluster, runs) = (cluster.set("sasl.password", "right"), Runs::new());
    let job = runs.read(1, move || KafkaSource::json(&cluster, &topic.name)).0.until_read(3);

    broker.go_down();
    let (logins, fetches) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let fetched = Arc::clone(&fetches);
    broker.inject(move |request| {
        if request == Request::SaslHandshake && logins.fetch_add(1, SeqCst) < 6 {
            return Fault::LoseRequest;
        }
        fetched.fetch_add(usize::from(request == Request::Fetch), SeqCst);
        Fault::None
    });
    broker.come_up();
    job.until("it fetches again", |_| fetches.load(SeqCst) > 3).stop();
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn each_wrong_setting_gets_an_error_that_names_it() {
    let broker = Kafka::start().unwrap();
    let topic = Topic::on(&broker.address(), 1);
    let (cluster, name) = (topic.cluster().patience(Duration::from_secs(1)), &*topic.name);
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
#[ignore = "needs librdkafka; run cargo xtask services"]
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
