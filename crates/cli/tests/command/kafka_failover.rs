//! Flights through three brokers, while the job and the brokers are killed and paused.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{env, thread};

use nix::sys::signal::{SIGCONT, SIGKILL, SIGSTOP};
use xtask_services::{Kafka, KafkaClient, KafkaJars};

use crate::kafka::{Flights, assert_updates};
use crate::scene::{Running, Scene, wait_until};

const MARKERS: &str = "holdpoint-markers.delays";
const TOPICS: [&str; 4] = ["flights", "delays", MARKERS, "__transaction_state"];
const QUICK_FAILOVER: &str = "broker.session.timeout.ms=2500\nreplica.fetch.backoff.ms=100";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillJob,
    PauseJob,
    Kill(Role),
    Pause(Role),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Leader,
    Coordinator,
}

const CYCLE: [Fault; 10] = [
    Fault::Kill(Role::Coordinator),
    Fault::KillJob,
    Fault::Pause(Role::Leader),
    Fault::PauseJob,
    Fault::Kill(Role::Leader),
    Fault::Pause(Role::Coordinator),
    Fault::KillJob,
    Fault::KillJob,
    Fault::Pause(Role::Leader),
    Fault::KillJob,
];

/// `HOLDPOINT_TEST_FLIGHTS` can name the whole table, and `HOLDPOINT_TEST_FAULTS` a longer run.
#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn flights_survive_failover_exactly() {
    let faults: usize =
        env::var("HOLDPOINT_TEST_FAULTS").map_or(6, |faults| faults.parse().unwrap());
    let (flights, scene, jars) = (Flights::load(), Scene::new(), KafkaJars::installed().unwrap());
    let mut kafka = Kafka::start(&jars, 3, QUICK_FAILOVER).unwrap();
    let java = KafkaClient::start(&jars, &kafka.servers()).unwrap();
    java.create_topic("flights", 4, &[]).unwrap();
    java.create_topic("delays", 3, &[]).unwrap();
    scene.write("kafka.properties", "reconnect.backoff.max.ms=500\ntransaction.timeout.ms=6000\n");
    let command = format!(
        "aggregate --input kafka://{0}/flights --output kafka://{0}/delays --checkpoints checkpoints \
         --key carrier --sum dep_delay --emit updates --interval 100ms --kafka-settings kafka.properties",
        kafka.servers()
    );

    // Each fault has rows of its own, which take the job two seconds.
    let share = flights.rows.len().div_ceil(faults);
    let mut dice = fastrand::Rng::with_seed(1);
    let start = |workers: usize| {
        scene.start(&format!("{command} --follow --rate {} --workers {workers}", share / 2))
    };
    let kill = |job: Running| {
        let ended = job.signal(SIGKILL).wait();
        assert_eq!(ended.code, None, "it ended by itself: {}", ended.said);
    };
    let published = || java.committed_end("delays").unwrap_or(0);
    let is_healthy =
        |topic| java.replicas(topic).is_ok_and(|all| all.iter().all(|one| one.in_sync == 3));

    let (mut job, mut done) = (start(2), BTreeMap::<Fault, usize>::new());
    for (rows, fault) in flights.rows.chunks(share).zip(CYCLE.into_iter().cycle()) {
        scene.write(
            "rows",
            rows.iter().map(|row| format!("{}\t{row}\n", row["row"])).collect::<String>(),
        );
        java.stage("flights", &scene.path("rows")).unwrap();
        let before = published();
        java.commit().unwrap();
        wait_until(|| published() > before);
        if done.is_empty() {
            assert_eq!(
                java.replicas(MARKERS).unwrap()[0].all,
                3,
                "markers are kept as safely as the output"
            );
            java.set(
                MARKERS,
                &["segment.ms=1000", "min.cleanable.dirty.ratio=0", "delete.retention.ms=1000"],
            )
            .unwrap();
        }
        let node = |role, dice: &mut fastrand::Rng| match role {
            Role::Coordinator => java.coordinator("holdpoint-aggregate-part-delays-0").unwrap(),
            Role::Leader => {
                let partitions = java.replicas(TOPICS[dice.usize(..3)]).unwrap();
                dice.choice(partitions).unwrap().leader.unwrap()
            }
        };
        // These are the moment and the length of a fault, not waits for anything.
        thread::sleep(Duration::from_millis(dice.u64(..150)));
        match fault {
            Fault::KillJob => {
                kill(job);
                job = start(dice.usize(1..=3));
            }
            Fault::PauseJob => {
                job = job.signal(SIGSTOP);
                thread::sleep(Duration::from_millis(dice.u64(500..8000)));
                job = job.signal(SIGCONT);
            }
            Fault::Kill(role) => kafka.node(node(role, &mut dice)).restart().unwrap(),
            Fault::Pause(role) => {
                let node = kafka.node(node(role, &mut dice));
                node.pause().unwrap();
                thread::sleep(Duration::from_millis(dice.u64(500..5000)));
                node.resume().unwrap();
            }
        }
        wait_until(|| TOPICS.into_iter().all(is_healthy));
        *done.entry(fault).or_default() += 1;
        eprintln!("{}: {fault:?}", done.values().sum::<usize>());
    }
    kill(job);
    scene.run(&command).assert(0, &["resumed"]);
    assert_updates(&java, "delays", &flights.totals);

    // A transaction takes two offsets: its marker and the record that ends it.
    let (transactions, mut left) = (java.committed_end(MARKERS).unwrap() / 2, 0);
    java.read(MARKERS, |_, _| left += 1).unwrap();
    assert!(
        left < transactions / 2,
        "{left} markers are left of {transactions}, so they were not compacted"
    );
    eprintln!(
        "{} rows exact after {done:?}; {left} markers left of about {transactions}",
        flights.rows.len()
    );
}
