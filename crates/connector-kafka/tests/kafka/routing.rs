//! Several topics in and out, and dead letters at both ends.

use std::time::UNIX_EPOCH;

use holdpoint_connector_kafka::{BadMessage, KafkaError, KafkaSink, KafkaSource, Message, Start};
use holdpoint_runtime::{Flow, Timestamp};
use rdkafka::Message as _;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use xtask_services::{Kafka, KafkaClient, SecureKafka, unique_name};

use crate::job::{LIMIT, Runs, Seen, kafka_error, numbers, source};
use crate::publishing::padded;
use crate::security::login;
use crate::topic::Topic;

fn header(message: &OwnedMessage, name: &str) -> String {
    let found = message.headers().unwrap().iter().find(|header| header.key == name);
    String::from_utf8_lossy(found.unwrap().value.unwrap()).into_owned()
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn several_topics_are_each_read_once_as_workers_and_the_list_change() {
    let (topics, runs) = ([1, 2, 1].map(Topic::shared), Runs::new());
    let read = |workers, chosen: &[usize], expected: &[u64]| {
        let chosen: Vec<Topic> = chosen.iter().map(|index| topics[*index].clone()).collect();
        let all =
            move || chosen[1..].iter().fold(source(&chosen[0]), |all, topic| all.and(&topic.name));
        let (job, seen) = runs.read(workers, all);
        job.until_read(expected.len() as u64).stop();
        assert_eq!(seen.sorted(), expected);
    };
    let write =
        |first: u64| (first..).zip(&topics).for_each(|(number, topic)| topic.write(0, [number]));
    write(0);
    topics[1].write(1, [5]);
    read(2, &[0, 1], &[0, 1, 5]);
    write(10);
    read(3, &[2, 1, 0], &[2, 10, 11, 12]);
    write(20);
    read(1, &[1], &[21]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_pattern_finds_later_topics_and_reads_them_from_their_start() {
    let (servers, stem, runs) = (Kafka::shared().unwrap(), unique_name("sales"), Runs::new());
    let make = |name: String, number: u64| {
        let topic = Topic { servers: servers.clone(), name };
        topic.create(1, &[]);
        topic.write(0, [number]);
        topic
    };
    let pattern = Topic { servers: servers.clone(), name: format!("{stem}\\.[a-z]+") };
    let matching = |skips| {
        let pattern = pattern.clone();
        move || {
            let source = KafkaSource::new(&pattern.hasty(), &pattern.name, |message| {
                assert!(message.topic().starts_with("sales"));
                Ok(Some(serde_json::from_slice(message.value().unwrap())?))
            });
            source
                .pattern(true)
                .start(Start::Latest)
                .skip_gaps(skips)
                .refresh_interval(std::time::Duration::ZERO)
        }
    };
    let error = runs.read(1, matching(false)).0.end().unwrap_err();
    assert!(error.to_string().contains("none matches"), "{error}");

    let east = make(format!("{stem}.east"), 0);
    let (job, seen) = runs.read(2, matching(false));
    job.handle.checkpoint().unwrap();
    make(format!("{stem}.east2"), 99);
    make(format!("{stem}.west"), 1);
    east.write(0, [2]);
    job.until_read(2).stop();
    assert_eq!(seen.sorted(), [1, 2]);

    make(format!("{stem}.north"), 3);
    east.delete();
    let error = runs.read(1, matching(false)).0.end().unwrap_err();
    assert!(error.to_string().contains(&format!("`{}`", east.name)), "{error}");
    let (job, seen) = runs.read(3, matching(true));
    job.until_read(1).stop();
    assert_eq!(seen.sorted(), [3]);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn each_record_goes_to_the_topic_that_it_names_once_that_exists() {
    let (input, even, runs) = (Topic::shared(1), Topic::shared(2), Runs::new());
    let odd = Topic { name: unique_name("odd"), ..even.clone() };
    input.write(0, 0..100);
    let job = || {
        let (input, even, odd) = (input.clone(), even.clone(), odd.clone());
        move |flow: &Flow| {
            let odd = odd.name.clone();
            let sink = KafkaSink::new(&even.hasty(), &even.name, move |number: u64| {
                let message = Message::json(&number)?;
                Ok(if number % 2 == 1 { message.topic(&odd) } else { message })
            });
            flow.source("in", source(&input).until_end(true)).sink("out", sink);
        }
    };
    let error = runs.start(1, job()).end().unwrap_err();
    assert!(error.to_string().contains(&format!("topic `{}`", odd.name)), "{error}");
    odd.create(1, &[]);
    runs.start(1, job()).end().unwrap();
    assert_eq!(
        [even.settled(), odd.settled()],
        [0, 1].map(|first| Vec::from_iter((first..100).step_by(2)))
    );
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn bad_messages_become_dead_letters_with_their_exact_bytes_and_place() {
    let (input, dead, runs, seen) =
        (Topic::shared(2), Topic::shared(1), Runs::new(), Seen::default());
    input.write(1, [1, 2]);
    let producer: BaseProducer = input.client(&[]);
    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("abc") });
    let bad = BaseRecord::to(&input.name).partition(1).key(&b"\xfe"[..]).payload(&b"\xff\0{"[..]);
    producer.send(bad.headers(headers)).unwrap();
    producer.flush(LIMIT).unwrap();
    input.write(1, [3]);

    let (from, to, noted) = (input.clone(), dead.clone(), seen.clone());
    let job = runs.start(2, move |flow| {
        let (good, bad) = flow.source_and_dead_letters("in", source(&from).until_end(true));
        good.for_each(noted.noter());
        bad.sink(
            "dead",
            KafkaSink::new(&to.cluster(), &to.name, |bad: BadMessage| Ok(bad.into_message())),
        );
    });
    job.end().unwrap();
    dead.settle();
    let [letter] = &dead.messages("read_committed")[..] else { panic!("not one dead letter") };
    assert_eq!(
        (seen.sorted(), letter.key(), letter.payload()),
        (vec![1, 2, 3], Some(&b"\xfe"[..]), Some(&b"\xff\0{"[..]))
    );
    let names =
        ["trace", "holdpoint.topic", "holdpoint.partition", "holdpoint.offset", "holdpoint.cause"];
    assert_eq!(
        names.map(|name| header(letter, name)),
        ["abc", &input.name, "1", "2", "expected value at line 1 column 1"]
    );
}

/// With permission to read the topic's settings, the sink foresees refusals. Without, it searches.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f32_messages_that_a_topic_refuses_are_named_and_can_go_to_another_topic() {
    for may_describe in [true, false] {
        let strict = [("max.message.bytes", "5000"), ("cleanup.policy", "compact")];
        let output = Topic::with(&Kafka::shared().unwrap(), "strict", 1, &strict);
        let (input, dead, runs) = (Topic::shared(1), Topic::shared(1), Runs::new());
        input.write(0, 0..200);
        let permissions = [
            "READ TOPIC test*",
            "WRITE TOPIC test*",
            "WRITE TOPIC strict*",
            "ALL TOPIC holdpoint*",
            "WRITE TRANSACTIONAL_ID holdpoint*",
        ];
        let restricted =
            login(&SecureKafka::shared().unwrap().sasl, &permissions.map(str::to_owned));
        let cluster = if may_describe { output.cluster() } else { restricted };
        let run = |dead_letters: Option<String>| {
            let (input, cluster, name) = (input.clone(), cluster.clone(), output.name.clone());
            let job = runs.start(1, move |flow| {
                let tomorrow = Timestamp::from_millis(
                    UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + 86_400_000,
                );
                let sink = KafkaSink::new(&cluster, &name, move |number: u64| {
                    let keyed = |bytes| {
                        padded(number, bytes).map(|message| message.key(format!("k{number}")))
                    };
                    match number {
                        70 => keyed(100).map(|message| message.timestamp(tomorrow)),
                        71 => keyed(9000),
                        150 => padded(number, 100),
                        _ => keyed(100),
                    }
                });
                let sink = dead_letters.iter().fold(sink, KafkaSink::dead_letter_topic);
                flow.source("in", source(&input).until_end(true)).sink("out", sink);
            });
            job.end()
        };
        let error = run(None).unwrap_err();
        let KafkaError::Undeliverable { message, .. } = kafka_error(&error) else {
            panic!("{error}")
        };
        assert!(error.is_permanent() && message.contains("key \"k70\""), "{error}");
        let states = KafkaClient::shared().transactions(&format!("{}-", output.name)).unwrap();
        assert!(!states.contains(&"Ongoing".into()), "the failed job holds readers back");

        run(Some(dead.name.clone())).unwrap();
        let refused = [70, 71, 150];
        let rest =
            Vec::from_iter(numbers(0..200).into_iter().filter(|number| !refused.contains(number)));
        assert_eq!((output.settled(), dead.settled()), (rest, refused.to_vec()));
        let letters = dead.messages("read_committed");
        assert!(letters.iter().all(|letter| header(letter, "holdpoint.topic") == output.name));
        assert!(header(&letters[0], "holdpoint.cause").contains("imestamp"));
    }
}
