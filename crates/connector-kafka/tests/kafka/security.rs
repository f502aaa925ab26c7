//! TLS, logins and permissions, and that secrets stay secret.

use std::fmt::{self, Write};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use holdpoint_connector_kafka::{Cluster, KafkaSource};
use parking_lot::Mutex;
use rdkafka::Offset;
use tracing::field::Field;
use tracing::{Event, Metadata, Subscriber, span};
use xtask_services::{Fault, KafkaClient, KafkaProxy, Request, SecureKafka, unique_name};

use crate::job::{Runs, numbers, wait_until};
use crate::settings::copy;
use crate::topic::Topic;

pub(crate) const PASSWORD: &str = "correct-horse-battery";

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

/// Makes a user with these permissions, and logs in as that user at `servers`, without TLS.
pub(crate) fn login(servers: &str, permissions: &[String]) -> Cluster {
    let (user, java) = (unique_name("user"), KafkaClient::shared());
    // Changes reach the broker in order, so whoever can see this topic has all the rest too.
    let witness = Topic::shared(1);
    let last = format!("DESCRIBE TOPIC {}", witness.name);
    java.add_user(&user, PASSWORD, &Vec::from_iter(permissions.iter().map(String::as_str)))
        .unwrap();
    java.add_user(&user, PASSWORD, &[&last]).unwrap();
    witness.grow(2);
    let cluster = Cluster::new(servers).set("security.protocol", "sasl_plaintext");
    let cluster = cluster.set("sasl.mechanism", "SCRAM-SHA-512").set("sasl.username", user);
    cluster.set("sasl.password", PASSWORD).set("reconnect.backoff.max.ms", "200")
}

/// What docs/kafka.md lists for a job that copies `input` to `output`. Each is needed.
fn needed(input: &Topic, output: &Topic) -> Vec<String> {
    let (from, to, markers) = (&input.name, &output.name, output.markers().name);
    vec![
        format!("READ TOPIC {from}"),
        format!("WRITE TOPIC {to}"),
        "WRITE TRANSACTIONAL_ID holdpoint-*".into(),
        format!("WRITE TOPIC {markers}"),
        format!("CREATE TOPIC {markers}"),
        format!("READ TOPIC {markers}"),
    ]
}

fn all_bytes(folder: &Path) -> Vec<u8> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { all_bytes(&path) } else { fs::read(path).unwrap() })
        .collect()
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_password_passes_through_tls_and_reaches_no_log_error_or_checkpoint() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let (secure, input, output) =
        (SecureKafka::shared().unwrap(), Topic::shared(1), Topic::shared(1));
    input.write(0, 0..3);
    let (runs, topics) = (Runs::new(), [&*input.name, &*output.name]);
    let untrusting =
        login(&secure.tls, &needed(&input, &output)).set("security.protocol", "sasl_ssl");
    let trusting =
        untrusting.clone().set("ssl.ca.location", &secure.certificate).set("debug", "all");
    let with = |key: &str, password: &str| trusting.clone().set(key, password);

    let stranger = copy(&runs, untrusting.patience(Duration::from_secs(3)), topics).unwrap_err();
    assert!(stranger.to_string().contains("certificate verify failed"), "{stranger}");
    let wrong = copy(&runs, with("sasl.password", &format!("{PASSWORD}!")), topics).unwrap_err();
    assert!(wrong.is_permanent() && wrong.to_string().contains("invalid credentials"), "{wrong}");
    let misspelt = copy(&runs, with("sasl.pasword", PASSWORD), topics).unwrap_err();
    assert!(misspelt.to_string().contains("sasl.pasword"), "{misspelt}");
    let in_address = Cluster::new(format!("totals:{PASSWORD}@{}", secure.tls));
    let shown = format!(
        "{:?} {:?}",
        KafkaSource::<u64>::json(&in_address, "t"),
        with("sasl.password", PASSWORD)
    );
    let in_address = copy(&runs, in_address, topics).unwrap_err();
    assert_eq!(copy(&runs, with("sasl.password", PASSWORD), topics).unwrap(), 3);
    assert_eq!(output.settled(), numbers(0..3));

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
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_connection_that_breaks_during_the_login_is_no_wrong_password() {
    let broker = KafkaProxy::to(&SecureKafka::shared().unwrap().sasl).unwrap();
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, 0..3);
    let cluster = login(&broker.address(), &[format!("READ TOPIC {}", topic.name)]);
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
#[ignore = "needs Kafka; run cargo xtask services"]
fn the_listed_permissions_are_enough_and_each_is_needed() {
    let secure = SecureKafka::shared().unwrap();
    let attempt = |left_out: Option<usize>| {
        let (input, output, runs) = (Topic::shared(1), Topic::shared(1), Runs::new());
        input.write(0, 0..3);
        let mut permissions = needed(&input, &output);
        let left_out = left_out.map(|index| permissions.remove(index));
        // A lost answer to every first commit makes the sink read its marker too.
        let (broker, ends) = (KafkaProxy::to(&secure.sasl).unwrap(), AtomicUsize::new(0));
        let inits = AtomicUsize::new(0);
        broker.inject(move |request| {
            inits.fetch_add(
                usize::from(request == Request::InitProducerId && ends.load(SeqCst) > 0),
                SeqCst,
            );
            if request == Request::EndTxn && inits.load(SeqCst) == 0 {
                ends.fetch_add(1, SeqCst);
                return Fault::LoseReply;
            }
            Fault::None
        });
        let cluster = login(&broker.address(), &permissions).set("transaction.timeout.ms", "5000");
        match (copy(&runs, cluster, [&input.name, &output.name]), left_out) {
            (Ok(_), None) => assert_eq!(output.settled(), numbers(0..3)),
            (Err(error), Some(_)) if error.is_permanent() => {
                assert!(
                    error.to_string().to_lowercase().contains("authorization failed"),
                    "{error}"
                );
            }
            (outcome, left_out) => panic!("without {left_out:?}: {outcome:?}"),
        }
    };
    attempt(None);
    (0..6).for_each(|index| attempt(Some(index)));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn the_two_optional_permissions_report_offsets_and_check_the_marker_topic() {
    let (input, output) = (Topic::shared(1), Topic::shared(1));
    input.write(0, 0..3);
    output.markers().create(1, &[("cleanup.policy", "delete")]);
    let mut permissions = needed(&input, &output);
    permissions.retain(|permission| !permission.starts_with("CREATE"));
    let run = |permissions: &[String]| {
        let cluster = login(&SecureKafka::shared().unwrap().sasl, permissions);
        copy(&Runs::new(), cluster.set("group.id", &input.name), [&input.name, &output.name])
    };
    run(&permissions).unwrap();
    assert_eq!(input.offsets_of(&input.name), [Offset::Invalid]);

    permissions.push(format!("READ GROUP {}", input.name));
    run(&permissions).unwrap();
    wait_until("offsets are reported", || input.offsets_of(&input.name) == [Offset::Offset(3)]);

    permissions.push(format!("DESCRIBE_CONFIGS TOPIC {}", output.markers().name));
    assert!(run(&permissions).unwrap_err().to_string().contains("cleanup.policy"));
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f28_a_new_partition_is_read_without_permission_on_the_group() {
    let (topic, runs) = (Topic::shared(1), Runs::new());
    topic.write(0, [0]);
    let cluster =
        login(&SecureKafka::shared().unwrap().sasl, &[format!("READ TOPIC {}", topic.name)]);
    let name = topic.name.clone();
    let (job, seen) = runs.read(1, move || KafkaSource::json(&cluster, &name));
    let job = job.until_read(1);
    job.handle.checkpoint().unwrap();
    topic.grow(2);
    topic.write(1, [1]);
    topic.write(0, [2]);
    // Each checkpoint leaves offsets that wait for a coordinator.
    job.until("both partitions are read", |job| {
        job.checkpoint().unwrap();
        seen.sorted() == [0, 1, 2]
    })
    .stop();
}
