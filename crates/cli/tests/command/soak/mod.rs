//! A job from Kafka, through a join on disk state, into PostgreSQL and Parquet. It runs in two
//! processes that are killed at random. Its output must be exact, and what it holds must not grow.

mod gauges;
mod job;
mod shop;

use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use holdpoint::inspect::Checkpoints;
use xtask_services::{
    Kafka, KafkaClient, PostgresDatabase, SchemaRegistry, lake_peer, unique_name,
};

use self::gauges::Gauges;
use self::job::Plan;
use self::shop::Row;
use crate::scene::{Running, Scene};

/// Makes a copy of the test one of the job's processes.
const PLAN: &str = "HOLDPOINT_TEST_SOAK_PLAN";
/// In a shorter run the job is still warming up, so only its output is checked.
const SECONDS_TO_SETTLE: u64 = 600;
/// A kill frees whatever a process has leaked, so each is also watched while it outlives the other.
const STAGES: [(&str, &[&[usize]]); 4] = [
    ("either or both are killed", &[&[0], &[1], &[0, 1]]),
    ("process 1 is killed", &[&[1]]),
    ("process 0 is killed", &[&[0]]),
    ("neither is killed", &[]),
];

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |number| number.parse().unwrap())
}

fn start(scene: &Scene, plan: &Plan, process: usize) -> Running {
    // The shell keeps the test harness's own report out of standard output.
    let mut copy = Command::new("sh");
    copy.args(["-c", r#"exec "$0" "$@" >/dev/null"#]).arg(env::current_exe().unwrap());
    // With its usual arenas, glibc keeps what the threads of each earlier run freed, which hides leaks.
    copy.env("MALLOC_ARENA_MAX", "1");
    copy.env(PLAN, serde_json::to_string(&Plan { process, ..plan.clone() }).unwrap());
    scene.start_as(copy, "soak::a_join --ignored --nocapture")
}

/// Below the ports of outgoing connections, which could take a killed process's before it is back.
fn free_addresses() -> Vec<String> {
    let ports = fastrand::u16(10_000..30_000)..32_000;
    let free = ports.filter_map(|port| TcpListener::bind(("127.0.0.1", port)).ok());
    free.take(2).map(|listener| listener.local_addr().unwrap().to_string()).collect()
}

/// `HOLDPOINT_TEST_SOAK_SECONDS` can name a longer run, and `HOLDPOINT_TEST_SOAK_RATE` the orders in a second.
#[test]
#[ignore = "needs Kafka, PostgreSQL and Python; run cargo xtask services"]
fn a_join_from_kafka_into_a_table_and_a_lake_stays_exact_and_flat_under_kills() {
    if let Ok(plan) = env::var(PLAN) {
        tracing_subscriber::fmt().with_writer(std::io::stderr).init();
        return job::run(&serde_json::from_str(&plan).unwrap()).unwrap();
    }
    let seconds = setting("HOLDPOINT_TEST_SOAK_SECONDS", 2);
    let rate = setting("HOLDPOINT_TEST_SOAK_RATE", 500);
    let (scene, registry) = (Scene::new(), SchemaRegistry::start().unwrap());
    let database = PostgresDatabase::shared().unwrap();
    database.sql(job::TABLE).unwrap();
    let topics = ["orders", "payments"].map(unique_name);
    topics.iter().for_each(|topic| KafkaClient::shared().create_topic(topic, 3, &[]).unwrap());
    // A longer run has both more kills and longer lives.
    let usual_life = Duration::from_secs_f64((seconds as f64).sqrt() / 3.0);
    let plan = Plan {
        servers: Kafka::shared().unwrap(),
        registry: registry.url(),
        topics,
        database: database.url.clone(),
        hosts: free_addresses(),
        process: 0,
        interval: usual_life / 4,
        until_end: false,
    };
    let count = (seconds * rate) as i64;

    let shop = thread::spawn({
        let (plan, checkpoints) = (plan.clone(), scene.path("shop"));
        move || shop::send(&plan, &checkpoints, count, rate)
    });
    let (gauges, kills) = disturb(&scene, &plan, Duration::from_secs(seconds), usual_life);
    shop.join().unwrap();
    let written_live: usize =
        database.sql("SELECT count(*) FROM outcomes").unwrap().parse().unwrap();
    // This waits until the broker shows what was committed.
    plan.topics.iter().for_each(|topic| KafkaClient::shared().read(topic, |_, _| {}).unwrap());
    let plan = Plan { until_end: true, ..plan };
    for process in [0, 1].map(|process| start(&scene, &plan, process)) {
        process.wait().assert_done();
    }

    let expected = shop::expected(count);
    assert_same("the table", rows_of_table(&database), &expected);
    assert_same("the lake", rows_of_lake(&scene), &expected);
    assert_eq!(scene.lines_in("late", "part-"), [""; 0]);
    assert_eq!(
        Checkpoints::open(scene.path("checkpoints")).unwrap().verify().unwrap().problems,
        []
    );
    eprintln!("{} rows are exact after {kills} kills in {seconds} s", expected.len());
    if seconds >= SECONDS_TO_SETTLE {
        assert_eq!(gauges.report(), [""; 0], "these have grown");
        assert!(written_live > expected.len() / 2, "the job lagged: it wrote {written_live} rows");
        assert_eq!(database.sql("SELECT count(*) FROM holdpoint_markers").unwrap(), "2");
    }
}

/// Runs the job through the stages, and kills it at their end. Counts the kills.
fn disturb(scene: &Scene, plan: &Plan, length: Duration, usual_life: Duration) -> (Gauges, usize) {
    let (mut gauges, mut kills) = (Gauges::default(), 2);
    let mut processes = [0, 1].map(|process| Some(start(scene, plan, process)));
    let next_kill = || Instant::now() + usual_life.mul_f64(2.0 * fastrand::f64());
    for (stage, victims) in STAGES {
        let (end, mut kill_at) = (Instant::now() + length / 4, next_kill());
        while Instant::now() < end {
            thread::sleep((length / 1000).min(kill_at.saturating_duration_since(Instant::now())));
            if Instant::now() >= kill_at {
                kill_at = next_kill();
                let victims = fastrand::choice(victims).copied().unwrap_or_default();
                victims.iter().for_each(|&victim| processes[victim] = None);
                kills += victims.len();
            }
            for (index, process) in processes.iter_mut().enumerate() {
                let process = process.get_or_insert_with(|| start(scene, plan, index));
                assert!(!process.has_ended(), "process {index} ended: {}", process.said());
                if !victims.concat().contains(&index) {
                    gauges.read_process(&format!("while {stage}, process {index}"), process.id());
                }
            }
            gauges.read_folder("checkpoints", &scene.path("checkpoints"));
            gauges.read_folder("open files of the lake", &scene.path("lake/.holdpoint"));
        }
    }
    (gauges, kills)
}

fn rows_of_table(database: &PostgresDatabase) -> Vec<Row> {
    let row =
        "json_build_array(id, payment, checksum, (extract(epoch FROM placed) * 1000)::bigint)";
    let lines = database.sql(&format!("SELECT {row} FROM outcomes")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// As DuckDB reads them. A row in the wrong folder is left out.
fn rows_of_lake(scene: &Scene) -> Vec<Row> {
    let query = "SELECT id, payment, checksum, epoch_ms(placed) \
                 FROM read_parquet('lake/date=*/hour=*/*.parquet', hive_partitioning = true) \
                 WHERE epoch_ms(placed) // 3600000 = epoch_ms(date::DATE) // 3600000 + hour::INTEGER";
    let mut peer = lake_peer().unwrap();
    let output = peer.args(["query", query]).current_dir(scene.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn assert_same(place: &str, mut found: Vec<Row>, expected: &[Row]) {
    found.sort_unstable();
    for at in 0..found.len().max(expected.len()) {
        assert_eq!(found.get(at), expected.get(at), "row {at} of {place}");
    }
}
