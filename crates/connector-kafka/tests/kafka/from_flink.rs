//! Jobs that start from what Flink's had saved. `xtask/savepoints` has those jobs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_connector_kafka::{KafkaSource, Received};
use holdpoint_flink::Savepoint;
use holdpoint_flink_import::{Feed, FixedWindows, Import, ImportError};
use holdpoint_runtime::{
    BoxError, EventTime, Flow, KeyScope, KeyedOperator, ListState, MapState, Output, StartMode,
    Stream, Timer, Timestamp, ValueState,
};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;
use xtask_services::Kafka;

use crate::job::{Running, Runs, Seen, source};
use crate::topic::Topic;

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// What release 2 made of `flights-2.3`.
const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-2/imported");
const HOUR: Duration = Duration::from_secs(3600);
const MILLISECOND: Duration = Duration::from_millis(1);

#[derive(Clone, Serialize, Deserialize)]
struct Flight {
    time: Timestamp,
    carrier: String,
    number: u32,
    origin: String,
    dest: String,
    distance: u64,
    delay: Option<i32>,
}

fn flight(message: &Received<'_>) -> Result<Option<Flight>, BoxError> {
    let cells = Vec::from_iter(str::from_utf8(message.value().unwrap_or_default())?.split(','));
    Ok(Some(Flight {
        time: Timestamp::from_millis(cells[18].parse::<jiff::Timestamp>()?.as_millisecond()),
        carrier: cells[9].to_owned(),
        number: cells[10].parse()?,
        origin: cells[12].to_owned(),
        dest: cells[13].to_owned(),
        distance: cells[15].parse()?,
        delay: cells[5].parse().ok(),
    }))
}

struct Carriers {
    count: ValueState<u64>,
    routes: MapState<String, u64>,
    waiting: ListState<(Timestamp, u32)>,
}

impl KeyedOperator<String, Flight> for Carriers {
    type Output = Value;

    fn process(
        &mut self,
        flight: Flight,
        scope: &mut KeyScope<'_, String>,
        out: &mut Output<Value>,
    ) -> Result<(), BoxError> {
        let (key, count) = (&flight.carrier, self.count.get_or_default(scope)?);
        *count += 1;
        if count.is_multiple_of(10) {
            out.emit(json!({"step": "count", "key": key, "count": count}));
        }
        let count = self.routes.get_or_default(scope, flight.dest.clone())?;
        *count += 1;
        if count.is_multiple_of(5) {
            out.emit(json!({"step": "routes", "key": key, "dest": flight.dest, "count": count}));
        }
        self.waiting.push(scope, (flight.time, flight.number))?;
        Ok(scope.set_timer(Timer::EventTime(flight.time + MILLISECOND))?)
    }

    fn on_timer(
        &mut self,
        timer: Timer,
        scope: &mut KeyScope<'_, String>,
        out: &mut Output<Value>,
    ) -> Result<(), BoxError> {
        let hour = timer.time() - MILLISECOND;
        let (due, later): (Vec<_>, _) =
            self.waiting.take(scope)?.into_iter().partition(|it| it.0 == hour);
        let mut flights = Vec::from_iter(due.into_iter().map(|(_, number)| number));
        flights.sort_unstable();
        out.emit(json!({"step": "timer", "key": scope.key(), "hour": hour, "flights": flights}));
        Ok(self.waiting.replace(scope, later)?)
    }
}

/// What all three steps of windows fold into, so that they are compiled once.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Totals {
    flights: u64,
    miles: u64,
    #[serde(alias = "worstDelay")]
    worst_delay: Option<i32>,
    #[serde(default)]
    distances: Vec<u64>,
}

impl Totals {
    fn add(&mut self, flight: &Flight) {
        (self.flights, self.miles) = (self.flights + 1, self.miles + flight.distance);
        self.worst_delay = self.worst_delay.max(flight.delay);
        self.distances.push(flight.distance);
    }
}

fn steps(flights: Stream<Flight>, by_panes: bool) -> Stream<Value> {
    let by_carrier: fn(&Flight) -> String = |flight| flight.carrier.clone();
    let by_origin: fn(&Flight) -> String = |flight| flight.origin.clone();
    let (mut flights, own) = flights.tee();
    let mut lines = own.key_by(by_carrier).operator("carriers", |context| {
        Ok(Carriers {
            count: context.value("count")?,
            routes: context.map("routes")?,
            waiting: context.list("waiting")?,
        })
    });
    for (step, key, size, slide) in
        [("hourly", by_origin, 1, 1), ("sliding", by_carrier, 6, 2), ("medians", by_origin, 6, 6)]
    {
        let own;
        (flights, own) = flights.tee();
        let windows = own.key_by(key).sliding(size * HOUR, slide * HOUR);
        let (results, _) = match by_panes {
            true => {
                windows.fold_merging(step, Totals::add, |totals, more| totals.miles += more.miles)
            }
            false => windows.fold(step, Totals::add),
        };
        lines = lines.merge(results.map(move |window| {
            let Totals { flights, miles, worst_delay, mut distances } = window.value;
            distances.sort_unstable();
            let miles = if step == "medians" { distances[distances.len() / 2] } else { miles };
            let mut line =
                json!({"step": step, "key": window.key, "start": window.start, "miles": miles});
            if step == "hourly" {
                (line["flights"], line["worst_delay"]) = (json!(flights), json!(worst_delay));
            }
            line
        }));
    }
    lines
}

fn import_flights(savepoint: &str, by_panes: bool) -> Result<Import, ImportError> {
    let mut import = Import::open(savepoint)?;
    import.kafka_source("flights", "in")?;
    import
        .keyed::<String>("carriers", "carriers")?
        .value::<u64>("count")?
        .map::<String, u64>("routes")?
        .list::<(Timestamp, u32)>("waiting")?
        .timers()?;
    import.keyed::<String>("hourly", "hourly")?.windows::<Totals>(FixedWindows::tumbling(HOUR))?;
    let sliding = FixedWindows::sliding(6 * HOUR, 2 * HOUR);
    import.keyed::<String>("sliding", "sliding")?.converted_windows(
        if by_panes { sliding.merging() } else { sliding },
        |(_, miles): (String, u64)| Totals { miles, ..Totals::default() },
    )?;
    import.keyed::<String>("medians", "medians")?.converted_windows(
        FixedWindows::tumbling(6 * HOUR),
        |all: Vec<(String, u64)>| Totals {
            distances: all.iter().map(|it| it.1).collect(),
            ..Totals::default()
        },
    )?;
    Ok(import)
}

fn saved(import: Import) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    import.save(folder.path()).unwrap();
    folder
}

fn run_from(savepoint: &Path, workers: usize, build: impl Fn(&Flow) + Send + Sync + 'static) {
    let runs = Runs::new();
    let job = runs.builder(workers).start_from(savepoint, StartMode::Copy);
    Running::start(job, build).end().unwrap();
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn flink_s_output_and_ours_together_are_that_of_one_run() {
    let topic = Topic { servers: Kafka::shared().unwrap().to_string(), name: "flights".to_owned() };
    topic.create(3, &[]);
    let rows = std::fs::read_to_string(format!("{CRATES}/cli/samples/flights.csv")).unwrap();
    (0..3).for_each(|partition| {
        topic.write(partition as i32, rows.lines().skip(1 + partition).step_by(3))
    });

    for (fixture, workers, by_panes, is_stored) in [
        ("flights-1.20", 2, false, false),
        ("flights-2.3", 5, true, false),
        ("flights-2.3", 3, true, true),
    ] {
        let folder = format!("{CRATES}/flink/tests/savepoints/{fixture}");
        let read = |name: &str| -> Vec<String> {
            let lines = std::fs::read_to_string(format!("{folder}/{name}.jsonl")).unwrap();
            lines.lines().map(|line| line.parse::<Value>().unwrap().to_string()).collect()
        };
        let (all, cluster) = (Arc::new(Mutex::new(read("before"))), topic.cluster());
        let imported = saved(import_flights(&format!("{folder}/savepoint"), by_panes).unwrap());
        let (ours, savepoint) =
            (all.clone(), if is_stored { STORED.as_ref() } else { imported.path() });
        run_from(savepoint, workers, move |flow| {
            let (ours, source) =
                (ours.clone(), KafkaSource::new(&cluster, "flights", flight).until_end(true));
            let time = EventTime::new(|flight: &Flight| flight.time).lateness(24 * HOUR);
            steps(flow.source_with("in", source, time), by_panes)
                .for_each(move |line| ours.lock().push(line.to_string()));
        });
        let (mut all, mut whole) = (all.lock().clone(), read("whole"));
        all.sort();
        whole.sort();
        assert_eq!(
            all.iter().zip(&whole).find(|(ours, flink_s)| ours != flink_s),
            None,
            "{fixture}"
        );
        assert_eq!(all.len(), whole.len(), "{fixture}");
    }
    topic.delete();
}

#[test]
#[ignore = "needs Kafka; run cargo xtask services"]
fn broadcast_state_is_every_worker_s_table() {
    let savepoint =
        Savepoint::open(format!("{CRATES}/flink/tests/savepoints/heap-2.3/savepoint")).unwrap();
    let mut import = Import::new(savepoint.clone());
    savepoint.operators().iter().for_each(|operator| import.leave_rest(&operator.id).unwrap());
    let sizes = |(name, trip): (String, BTreeMap<String, IgnoredAny>)| (name, trip.len() as u64);
    let table = Feed::converted("rules", sizes).named("table");
    import.keyed::<u64>("unkeyed", "rules").unwrap().broadcast(table).unwrap();

    let (topic, seen) = (Topic::shared(1), Seen::default());
    topic.write(0, 0..20);
    let noted = seen.clone();
    run_from(saved(import).path(), 3, move |flow| {
        let (numbers, updates) = flow.source("in", source(&topic).until_end(true)).tee();
        let numbers = numbers.key_by(|number| *number).with_broadcast(updates);
        let look_up = numbers.process(
            "rules",
            |_, _| {},
            |_, table: &BTreeMap<String, u64>, (): &mut (), out| {
                out.emit(table["東京"] * table.len() as u64);
                Ok(())
            },
        );
        look_up.for_each(noted.noter());
    });
    assert_eq!(seen.sorted(), [7 * 6; 20]);
}
