//! Topics as the input and the output.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use holdpoint::file::FileSource;
use holdpoint::kafka::{Cluster, KafkaSink, KafkaSource, Message};
use holdpoint::{Flow, Job};
use serde_json::{Value, json};
use xtask_services::{Fault, Kafka, Request};

use crate::scene::{FLIGHTS, Scene};

fn run_job(build: impl Fn(&Flow) + Sync) {
    let checkpoints = tempfile::tempdir().unwrap();
    let job = Job::builder("test").checkpoints(checkpoints.path().to_str().unwrap());
    job.workers(1).build().unwrap().run(build).unwrap();
}

fn fill(broker: &Kafka, topic: &str, partitions: usize, rows: &[Value]) {
    let scene = Scene::new();
    scene.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    broker.create_topic(topic, partitions);
    run_job(|flow| {
        let keyed = |row: Value| Ok(Message::json(&row)?.key(row.to_string()));
        let sink = KafkaSink::new(&Cluster::new(broker.address()), topic, keyed);
        flow.source("in", FileSource::json_lines(scene.path("rows.jsonl"))).sink("out", sink);
    });
}

/// The committed values of each key, in order.
fn read(broker: &Kafka, topic: &str) -> BTreeMap<String, Vec<Value>> {
    let (sender, messages) = mpsc::channel();
    run_job(|flow| {
        let source = KafkaSource::new(&Cluster::new(broker.address()), topic, |message| {
            let key = String::from_utf8(message.key().unwrap().to_vec())?;
            Ok(Some((key, serde_json::from_slice(message.value().unwrap())?)))
        });
        let sender = sender.clone();
        flow.source("in", source.until_end(true)).for_each(move |pair| sender.send(pair).unwrap());
    });
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    messages.try_iter().for_each(|(key, value)| by_key.entry(key).or_default().push(value));
    by_key
}

/// `HOLDPOINT_TEST_FLIGHTS` can name the whole table, and `HOLDPOINT_TEST_KILLS` a longer run.
#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn flights_pass_through_topics_exactly_under_kills_and_outages() {
    let table =
        fs::read_to_string(env::var("HOLDPOINT_TEST_FLIGHTS").as_deref().unwrap_or(FLIGHTS))
            .unwrap();
    let kills: usize = env::var("HOLDPOINT_TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let mut lines = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let header = lines.next().unwrap();
    let [key, sum] = ["carrier", "dep_delay"]
        .map(|name| header.iter().position(|field| *field == name).unwrap());
    let (mut rows, mut expected) = (Vec::new(), BTreeMap::<String, (u64, i64)>::new());
    for (number, cells) in lines.enumerate() {
        rows.push(json!({"row": number, "carrier": cells[key], "dep_delay": cells[sum]}));
        let total = expected.entry(cells[key].to_owned()).or_default();
        *total = (total.0 + 1, total.1 + cells[sum].parse().unwrap_or(0));
    }

    let (scene, broker) = (Scene::new(), Kafka::start().unwrap());
    fill(&broker, "flights", 4, &rows);
    broker.create_topic("delays", 3);
    scene.write("kafka.properties", "reconnect.backoff.max.ms=200\n");
    let command = format!(
        "aggregate --input kafka://{0}/flights --output kafka://{0}/delays --checkpoints checkpoints \
         --key carrier --sum dep_delay --emit updates --interval 50ms --kafka-settings kafka.properties",
        broker.address()
    );

    let (mut dice, mut killed_in_requests) = (fastrand::Rng::with_seed(1), 0);
    for kill in 0..kills {
        // The request at which it dies waits until then, and may still take effect.
        let moment = [
            Request::EndTxn,
            Request::Produce,
            Request::EndTxn,
            Request::InitProducerId,
            Request::Fetch,
        ][kill % 5];
        let fate = if dice.bool() { Fault::None } else { Fault::LoseRequest };
        let (arrived, arrivals) = mpsc::channel();
        broker.inject(move |request| {
            let (release, released) = mpsc::channel::<Fault>();
            let is_held = request == moment && arrived.send(release).is_ok();
            if is_held { released.recv().unwrap_or(Fault::None) } else { Fault::None }
        });
        // Following, and slow enough that most kills find rows left to read.
        let rate = (rows.len() / kills).max(1);
        let running = scene
            .start(&format!("{command} --follow --rate {rate} --workers {}", dice.usize(1..=3)));
        let next = || arrivals.recv_timeout(Duration::from_secs(5)).ok();
        if kill % 4 == 1 {
            let held = next();
            broker.go_down();
            drop(held);
            // The length of the outage, not a wait for anything.
            thread::sleep(Duration::from_millis(500));
            broker.come_up();
        }
        (0..dice.usize(..5)).map_while(|_| next()).for_each(drop);
        let held = next();
        let ended = running.signal(nix::sys::signal::SIGKILL).wait();
        assert_eq!(ended.code, None, "it ended by itself: {}", ended.said);
        killed_in_requests += usize::from(held.is_some());
        held.into_iter().for_each(|release| release.send(fate).unwrap());
    }
    assert!(killed_in_requests > 0, "no kill met its request");
    broker.inject(|_| Fault::None);
    scene.run(&command).assert(0, &["resumed"]);

    assert_eq!(broker.open_transactions(), 0);
    let found = read(&broker, "delays").into_iter().map(|(carrier, updates)| {
        let counts = updates.iter().map(|update| update["count"].as_u64().unwrap());
        assert!(
            counts.eq(1..=updates.len() as u64),
            "the counts of {carrier} are not 1 to n in order"
        );
        (carrier, (updates.len() as u64, updates.last().unwrap()["sum"].as_i64().unwrap_or(0)))
    });
    assert_eq!(found.collect::<BTreeMap<_, _>>(), expected);
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn late_and_rejected_rows_have_topics_of_their_own() {
    let (scene, broker) = (Scene::new(), Kafka::start().unwrap());
    let row = |hour: u8, value: Value| json!({"k": "a", "t": format!("2024-05-01T{hour:02}:00:00Z"), "v": value});
    fill(
        &broker,
        "in",
        1,
        &[row(1, json!(1)), row(5, json!(2)), row(1, json!(4)), row(5, json!("x"))],
    );
    for topic in ["out", "out-late", "out-rejected"] {
        broker.create_topic(topic, 1);
    }
    let command = format!(
        "aggregate --input kafka://{0}/in --output kafka://{0}/out --checkpoints checkpoints \
         --key k --sum v --time t --window 1h --lateness 0s --interval 1h",
        broker.address()
    );
    scene.run(&command).assert(1, &["offset 3 in partition 0 of topic `in`", "--on-bad-row skip"]);
    scene
        .run(&format!("{command} --on-bad-row skip"))
        .assert(0, &["topic out-late", "topic out-rejected"]);
    // Version 1 stores these, and a restore compares them as text.
    let saved = holdpoint::inspect::Checkpoints::open(scene.path("checkpoints")).unwrap();
    let settings = saved.inspect(None).unwrap().settings;
    assert_eq!([&settings["--input"], &settings["--output"]], ["topic in", "topic out"]);

    let sums = |topic, field: &str| {
        read(&broker, topic)["a"].iter().map(|row| row[field].clone()).collect::<Vec<_>>()
    };
    assert_eq!(
        (sums("out", "sum"), sums("out-late", "value")),
        (vec![json!(1), json!(2)], vec![json!(4)])
    );
    let rejected = read(&broker, "out-rejected");
    assert!(
        rejected[""].len() == 1 && rejected[""][0].to_string().contains("partition 0, offset 3")
    );
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn a_topic_goes_to_files_and_files_go_to_a_topic() {
    let (scene, broker) = (Scene::with_rows(70), Kafka::start().unwrap());
    broker.create_topic("totals", 2);
    let topic = format!("kafka://{}/totals", broker.address());
    scene
        .run(&format!(
            "aggregate --input in.csv --key k --sum v --output {topic} --checkpoints first"
        ))
        .assert_done();

    let command = format!("aggregate --input {topic} --key count --sum sum --output out");
    scene.run(&command).assert_done();
    assert_eq!(scene.lines("part-"), [r#"{"key":"10","count":7,"sum":70}"#]);
    let misspelt = format!("{command}-null").replace("--key count", "--key cuont");
    scene.run(&misspelt).assert(0, &["no field \"cuont\"; the fields are: count, key, sum"]);
    scene.run(&command.replace(&topic, "in.csv")).assert(1, &["--input"]);
    scene.run(&format!("{command}-none --kafka-start 2999-01-01T00:00:00Z")).assert_done();
    assert_eq!(scene.lines_in("out-none", "part-"), [""; 0]);
}

#[test]
#[ignore = "needs librdkafka; run cargo xtask services"]
fn wrong_usage_is_refused_without_repeating_a_password() {
    let scene = Scene::with_rows(1);
    for (places, expected) in [
        ("kafka://ada:hunter2@127.0.0.1:1/in --output out", "--kafka-settings"),
        ("kafka://127.0.0.1:1 --output out", "kafka://HOST:PORT/TOPIC"),
        ("kafka://127.0.0.1:1/in in.csv --output out", "the only --input"),
        ("kafka://127.0.0.1:1/in --output kafka://127.0.0.1:1/in", "its own results"),
        ("in.csv --output kafka://127.0.0.1:1/out", "--checkpoints is needed"),
        ("in.csv --output kafka://127.0.0.1:1/out --checkpoints c --state disk", "--state-dir"),
    ] {
        let ended = scene.run(&format!("aggregate --key k --input {places}"));
        ended.assert(2, &[expected]);
        assert!(!ended.said.contains("hunter2"));
    }
}
