//! Topics as the input and the output.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use holdpoint::Job;
use holdpoint::file::FileSource;
use holdpoint::kafka::{Cluster, KafkaSink, Message};
use serde_json::{Value, json};
use xtask_services::{
    Fault, Kafka, KafkaClient, KafkaJars, KafkaProxy, Request, SchemaRegistry,
    serialize_with_confluent, unique_name,
};

use crate::scene::{FLIGHTS, Scene, wait_until};

/// Makes a topic on the shared broker, and gives its name.
fn topic(stem: &str, partitions: usize) -> String {
    let name = unique_name(stem);
    KafkaClient::shared().create_topic(&name, partitions, &[]).unwrap();
    name
}

fn fill(topic: &str, values: impl Iterator<Item = Vec<u8>>) {
    let scene = Scene::new();
    scene.write(
        "rows.jsonl",
        values.map(|value| format!("{}\n", json!({"bytes": value}))).collect::<String>(),
    );
    let job = Job::builder("test").checkpoints(scene.path("checkpoints").to_str().unwrap());
    let job = job.workers(1).build().unwrap();
    job.run(|flow| {
        let sink =
            KafkaSink::new(&Cluster::new(Kafka::shared().unwrap()), topic, |mut row: Value| {
                let value: Vec<u8> = serde_json::from_value(row["bytes"].take())?;
                Ok(Message::new(&*value).key(value))
            });
        flow.source("in", FileSource::json_lines(scene.path("rows.jsonl"))).sink("out", sink);
    })
    .unwrap();
    // This waits until the broker shows what was committed.
    KafkaClient::shared().read(topic, |_, _| {}).unwrap();
}

fn fill_with_json(topic: &str, rows: &[Value]) {
    fill(topic, rows.iter().map(|row| row.to_string().into_bytes()));
}

/// The values of each key, in order, that Kafka's Java consumer of committed records gets.
fn read(java: &KafkaClient, topic: &str) -> BTreeMap<String, Vec<Value>> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    let note = |key: &str, value: &str| {
        by_key.entry(key.to_owned()).or_default().push(value.parse().unwrap())
    };
    java.read(topic, note).unwrap();
    by_key
}

/// The sample of flights, or the table that `HOLDPOINT_TEST_FLIGHTS` names.
pub(crate) struct Flights {
    pub(crate) rows: Vec<Value>,
    /// Each carrier's count and sum of delays.
    pub(crate) totals: BTreeMap<String, (u64, i64)>,
}

impl Flights {
    pub(crate) fn load() -> Self {
        let table =
            fs::read_to_string(env::var("HOLDPOINT_TEST_FLIGHTS").as_deref().unwrap_or(FLIGHTS))
                .unwrap();
        let mut lines = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
        let header = lines.next().unwrap();
        let [key, sum] = ["carrier", "dep_delay"]
            .map(|name| header.iter().position(|field| *field == name).unwrap());
        let mut flights = Self { rows: Vec::new(), totals: BTreeMap::new() };
        for (number, cells) in lines.enumerate() {
            flights
                .rows
                .push(json!({"row": number, "carrier": cells[key], "dep_delay": cells[sum]}));
            let total = flights.totals.entry(cells[key].to_owned()).or_default();
            *total = (total.0 + 1, total.1 + cells[sum].parse().unwrap_or(0));
        }
        flights
    }
}

/// Each key must have every update once and in order, and the last must have its count and sum.
pub(crate) fn assert_updates(
    java: &KafkaClient,
    topic: &str,
    totals: &BTreeMap<String, (u64, i64)>,
) {
    let found = read(java, topic).into_iter().map(|(key, updates)| {
        let counts = updates.iter().map(|update| update["count"].as_u64().unwrap());
        assert!(counts.eq(1..=updates.len() as u64), "the counts of {key} are not 1 to n in order");
        (key, (updates.len() as u64, updates.last().unwrap()["sum"].as_i64().unwrap_or(0)))
    });
    assert_eq!(found.collect::<BTreeMap<_, _>>(), *totals);
}

/// `HOLDPOINT_TEST_KILLS` can name a longer run.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn flights_pass_through_topics_exactly_under_kills_and_outages() {
    let kills: usize = env::var("HOLDPOINT_TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let (flights, scene) = (Flights::load(), Scene::new());
    let broker = KafkaProxy::to(&Kafka::shared().unwrap()).unwrap();
    let (input, output) = (topic("flights", 4), topic("delays", 3));
    fill_with_json(&input, &flights.rows);
    scene.write("kafka.properties", "reconnect.backoff.max.ms=200\n");
    let command = format!(
        "aggregate --input kafka://{0}/{input} --output kafka://{0}/{output} --checkpoints checkpoints \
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
        let rate = (flights.rows.len() / kills).max(1);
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

    assert_updates(KafkaClient::shared(), &output, &flights.totals);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn late_and_rejected_rows_have_topics_of_their_own() {
    let (scene, java, input, out) =
        (Scene::new(), KafkaClient::shared(), topic("in", 1), topic("out", 1));
    let row = |hour: u8, value: Value| json!({"k": "a", "t": format!("2024-05-01T{hour:02}:00:00Z"), "v": value});
    fill_with_json(
        &input,
        &[row(1, json!(1)), row(5, json!(2)), row(1, json!(4)), row(5, json!("x"))],
    );
    let [late, rejected] = ["late", "rejected"].map(|side| format!("{out}-{side}"));
    for topic in [&late, &rejected] {
        java.create_topic(topic, 1, &[]).unwrap();
    }
    let command = format!(
        "aggregate --input kafka://{0}/{input} --output kafka://{0}/{out} --checkpoints checkpoints \
         --key k --sum v --time t --window 1h --lateness 0s --interval 1h",
        Kafka::shared().unwrap()
    );
    scene.run(&command).assert(1, &["offset 3 in partition 0 of topic `in-", "--on-bad-row skip"]);
    scene
        .run(&format!("{command} --on-bad-row skip"))
        .assert(0, &[&format!("topic {late}"), &format!("topic {rejected}")]);
    // Version 1 stores these, and a restore compares them as text.
    let saved = holdpoint::inspect::Checkpoints::open(scene.path("checkpoints")).unwrap();
    let settings = saved.inspect(None).unwrap().settings;
    assert_eq!(
        [&settings["--input"], &settings["--output"]],
        [&format!("topic {input}"), &format!("topic {out}")]
    );

    let sums = |topic, field: &str| {
        read(java, topic)["a"].iter().map(|row| row[field].clone()).collect::<Vec<_>>()
    };
    assert_eq!(
        (sums(&out, "sum"), sums(&late, "value")),
        (vec![json!(1), json!(2)], vec![json!(4)])
    );
    let rejected = read(java, &rejected);
    assert!(
        rejected[""].len() == 1 && rejected[""][0].to_string().contains("partition 0, offset 3")
    );
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn a_topic_goes_to_files_and_files_go_to_a_topic() {
    let (scene, name) = (Scene::with_rows(70), topic("totals", 2));
    let topic = format!("kafka://{}/{name}", Kafka::shared().unwrap());
    scene
        .run(&format!(
            "aggregate --input in.csv --key k --sum v --output {topic} --checkpoints first"
        ))
        .assert_done();

    assert_eq!(read(KafkaClient::shared(), &name).len(), 7);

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
#[ignore = "needs Kafka and Python; run cargo xtask services"]
fn avro_from_confluents_serializer_is_read_across_versions() {
    let (scene, registry, name) =
        (Scene::new(), SchemaRegistry::start().unwrap(), topic("sales", 1));
    let serialize = |amount_type: Value, record: Value| {
        let time = json!({"type": "long", "logicalType": "timestamp-micros"});
        let fields = json!([{"name": "k", "type": ["null", "string"]}, {"name": "v", "type": amount_type}, {"name": "t", "type": time}]);
        let schema = json!({"type": "record", "name": "Sale", "fields": fields}).to_string();
        serialize_with_confluent(&[&registry.url(), &name, "avro", &schema], &[record]).unwrap()
    };
    let old = serialize(json!("int"), json!({"k": "a", "v": 2, "t": 3_600_000_001_u64}));
    let new = serialize(json!("double"), json!({"k": "a", "v": 0.1, "t": 3_700_000_000_u64}));
    fill(&name, [old, vec![b"\0\0\0\0\x01\x02".to_vec()], new].into_iter().flatten());

    let command = format!(
        "aggregate --input kafka://{}/{name} --key k --sum v --time t --window 1h",
        Kafka::shared().unwrap()
    );
    scene
        .run(&format!("{command} --output as-json"))
        .assert(1, &["offset 0", "--kafka-format avro"]);
    let command = format!("{command} --output out --kafka-format avro");
    scene.run(&command).assert(1, &["schema.registry.url"]);
    let command = format!("{command} --kafka-registry {}", registry.url());
    scene.run(&command).assert(1, &["offset 1", "ends before", "--on-bad-row skip"]);
    scene.run(&format!("{command} --on-bad-row skip")).assert(0, &["1 rejected row"]);
    assert_eq!(
        scene.lines("part-"),
        [r#"{"key":"a","window_start":"1970-01-01T01:00:00Z","count":2,"sum":2.1}"#]
    );
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn f32_a_row_that_the_topic_refuses_is_named_and_can_go_to_another_topic() {
    let (scene, java, out, dead) =
        (Scene::new(), KafkaClient::shared(), unique_name("out"), topic("dead", 1));
    java.create_topic(&out, 1, &["max.message.bytes=1000"]).unwrap();
    let long = "x".repeat(2000);
    scene.write("in.csv", format!("k\na\n{long}\nb\n"));
    let command = format!(
        "aggregate --input in.csv --key k --checkpoints c --output kafka://{}/{out}",
        Kafka::shared().unwrap()
    );
    scene.run(&command).assert(1, &["key \"xxx", "--kafka-dead-letters"]);
    scene.run(&format!("{command} --kafka-dead-letters {dead}")).assert_done();
    let counts =
        |topic| Vec::from_iter(read(java, topic).into_iter().map(|(key, rows)| (key, rows.len())));
    assert_eq!(
        (counts(&out), counts(&dead)),
        (vec![("a".into(), 1), ("b".into(), 1)], vec![(long, 1)])
    );
}

/// See `tests/version-1/README.md`. Its topics' names are fixed, so it has a broker of its own.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn positions_commits_and_markers_of_version_1_are_finished() {
    const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1/kafka");
    let (scene, jars) = (Scene::new(), KafkaJars::installed().unwrap());
    for (path, bytes) in scene.files(FIXTURE) {
        scene.write(path.strip_prefix(FIXTURE).unwrap().to_str().unwrap(), bytes);
    }
    let kafka = Kafka::start(&jars, 1, "").unwrap();
    let java = KafkaClient::start(&jars, &kafka.servers()).unwrap();
    java.create_topic("sales", 2, &[]).unwrap();
    java.create_topic("totals", 1, &[]).unwrap();
    java.create_topic("holdpoint-markers.totals", 1, &["cleanup.policy=compact"]).unwrap();
    let later = (40..54).map(|n| (n, json!({"shop": &"abcdefg"[n % 7..][..1], "amount": n})));
    scene.write("later.tsv", later.map(|(n, row)| format!("{n}\t{row}\n")).collect::<String>());
    let files = [
        ("sales", "sales.tsv"),
        ("sales", "later.tsv"),
        ("totals", "totals.tsv"),
        ("holdpoint-markers.totals", "markers.tsv"),
    ];
    for (topic, file) in files {
        java.stage(topic, &scene.path(file)).unwrap();
        java.commit().unwrap();
    }

    let mut totals = BTreeMap::<String, (u64, i64)>::new();
    for row in read(&java, "sales").into_values().flatten() {
        let total = totals.entry(row["shop"].as_str().unwrap().into()).or_default();
        *total = (total.0 + 1, total.1 + row["amount"].as_i64().unwrap());
    }
    let command = format!(
        "aggregate --input kafka://{0}/sales --output kafka://{0}/totals --checkpoints checkpoints \
         --key shop --sum amount --emit updates --workers 3",
        kafka.servers()
    );
    scene.run(&command).assert(0, &["resumed"]);
    assert_eq!(totals.values().map(|total| total.0).sum::<u64>(), 54);
    assert_updates(&java, "totals", &totals);
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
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

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn several_keys_are_a_message_key_and_reading_options_may_not_change() {
    let (scene, java, input, out) =
        (Scene::new(), KafkaClient::shared(), topic("in", 1), topic("out", 1));
    fill_with_json(&input, &[json!({"k": "a", "j": 1, "v": "1,5"})]);
    let command = format!(
        "aggregate --input kafka://{0}/{input} --output kafka://{0}/{out} --checkpoints checkpoints \
         --key k --key j --max v --emit updates --interval 20ms",
        Kafka::shared().unwrap()
    );
    let running = scene.start(&format!("{command} --decimal comma --follow"));
    wait_until(|| !read(java, &out).is_empty());
    running.signal(nix::sys::signal::SIGTERM).wait().assert_done();
    scene.run(&command).assert(1, &["saved with --decimal comma"]);
    scene.run(&format!("{command} --allow-changed-input")).assert(0, &["resumed"]);
    assert_eq!(
        read(java, &out)[r#"["a","1"]"#],
        [json!({"key": ["a", "1"], "count": 1, "max_v": 1.5})]
    );
}
