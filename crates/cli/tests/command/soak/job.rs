//! The job that is soaked, written as a user would write it.

use std::time::Duration;

use holdpoint::file::{FileSink, TimeFolders};
use holdpoint::kafka::{Cluster, KafkaSource};
use holdpoint::operators::*;
use holdpoint::postgres::{Database, PostgresSink};
use holdpoint::{Backend, BoxError, DiskOptions, EventTime, Job, Processes, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::shop::{HOUR, Order, Payment, TERM};

/// What one process is told. Its files are in its current folder.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) servers: String,
    pub(super) registry: String,
    pub(super) topics: [String; 2],
    pub(super) database: String,
    pub(super) hosts: Vec<String>,
    pub(super) process: usize,
    pub(super) interval: Duration,
    pub(super) until_end: bool,
}

impl Plan {
    pub(super) fn cluster(&self) -> Cluster {
        let cluster = Cluster::new(&self.servers).set("schema.registry.url", &self.registry);
        // A slow run then leaves the broker mostly idle.
        cluster.set("fetch.wait.max.ms", (self.interval / 2).as_millis().to_string())
    }

    fn source<T: DeserializeOwned + 'static>(&self, topic: usize) -> KafkaSource<T> {
        let source = KafkaSource::avro(&self.cluster(), &self.topics[topic]);
        source.refresh_interval(self.interval).until_end(self.until_end)
    }
}

pub(super) const TABLE: &str =
    "CREATE TABLE outcomes (id bigint, payment bigint, checksum bigint, placed timestamptz)";

#[derive(Clone, Serialize, Deserialize)]
struct Outcome {
    id: i64,
    payment: Option<i64>,
    checksum: i64,
    placed: Timestamp,
}

fn event_time<T: 'static>(millis: fn(&T) -> i64) -> EventTime<T> {
    let time = EventTime::new(move |record| Timestamp::from_millis(millis(record)));
    time.lateness(Duration::ZERO).align(HOUR)
}

pub(super) fn run(plan: &Plan) -> Result<(), BoxError> {
    let database = Database::new(&plan.database)?;
    let job = Job::builder("soak")
        .checkpoints("checkpoints")
        .interval(plan.interval)
        .workers(1)
        .processes(Processes::new(&plan.hosts, plan.process).secret("a secret for the soak"))
        .state(Backend::Disk(DiskOptions::new("state").cache_bytes(256 << 10)))
        .build()?;
    job.run(|flow| {
        let orders = flow.source_with("orders", plan.source(0), event_time(|it: &Order| it.millis));
        let payments =
            flow.source_with("payments", plan.source(1), event_time(|it: &Payment| it.millis));
        let (outcomes, late) = orders
            .key_by(|order| order.id)
            .interval_join(payments.key_by(|payment| payment.order), Duration::ZERO, TERM)
            .left("paid", |_, order, payment| Outcome {
                id: order.id,
                payment: payment.map(|payment| payment.id),
                checksum: order.checksum(),
                placed: Timestamp::from_millis(order.millis),
            });
        let (outcomes, same_outcomes) = outcomes.tee();
        outcomes.sink("table", PostgresSink::new(&database, "outcomes"));
        let lake = FileSink::parquet("lake")
            .partition_by_time(TimeFolders::Hour)
            .time_of(|outcome: &Outcome| outcome.placed)
            .success_marker(TERM + HOUR)
            .roll_time(HOUR);
        same_outcomes.sink("lake", lake);
        late.sink("late", FileSink::json_lines("late"));
    })?;
    Ok(())
}
