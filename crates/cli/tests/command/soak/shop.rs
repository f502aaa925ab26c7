//! Made-up orders and payments, the job that sends them to Kafka, and what their join must give.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use fastrand::Rng;
use holdpoint::kafka::{AvroEncoder, KafkaSink, Message};
use holdpoint::{BoxError, Job, ReadStatus, Source, SourceContext, SourceOutput, SourceReader};
use serde::{Deserialize, Serialize};

use super::job::Plan;

pub(super) const HOUR: Duration = Duration::from_secs(3600);
/// How long an order waits for payments. The join holds the 3,600 orders of that time.
pub(super) const TERM: Duration = Duration::from_secs(4 * 3600);
/// The event time between two orders.
const STEP_MS: i64 = 4000;

const ORDER: &str = r#"{"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"},
    {"name": "millis", "type": "long"}, {"name": "note", "type": "string"}]}"#;
const PAYMENT: &str = r#"{"type": "record", "name": "Payment", "fields": [{"name": "id", "type": "long"},
    {"name": "millis", "type": "long"}, {"name": "order", "type": "long"}]}"#;

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) id: i64,
    pub(super) millis: i64,
    /// Long and random, so that the join's state is many times its cache.
    pub(super) note: String,
}

impl Order {
    fn new(id: i64) -> Self {
        let mut random = Rng::with_seed(id as u64);
        Self { id, millis: id * STEP_MS, note: (0..700).map(|_| random.alphanumeric()).collect() }
    }

    pub(super) fn checksum(&self) -> i64 {
        self.note.bytes().map(i64::from).sum()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Payment {
    pub(super) id: i64,
    pub(super) millis: i64,
    pub(super) order: i64,
}

impl Payment {
    /// An order may get none or several. One in ten comes after the term.
    fn new(id: i64) -> Self {
        Self { id, millis: id * STEP_MS, order: id - Rng::with_seed(!id as u64).i64(0..4000) }
    }
}

/// An order, a payment if it had any, the checksum of its note, and its time.
pub(super) type Row = (i64, Option<i64>, i64, i64);

/// The sorted rows of the left join of the first `count` orders and payments.
pub(super) fn expected(count: i64) -> Vec<Row> {
    let mut payments = vec![Vec::new(); count as usize];
    for payment in (0..count).map(Payment::new).filter(|payment| payment.order >= 0) {
        if payment.millis - payment.order * STEP_MS <= TERM.as_millis() as i64 {
            payments[payment.order as usize].push(Some(payment.id));
        }
    }
    let rows = (0..count).map(Order::new).zip(payments).flat_map(|(order, payments)| {
        let payments = if payments.is_empty() { vec![None] } else { payments };
        payments.into_iter().map(move |paid| (order.id, paid, order.checksum(), order.millis))
    });
    rows.collect()
}

/// Sends `count` orders and as many payments, at `rate` of each in a second.
pub(super) fn send(plan: &Plan, checkpoints: &Path, count: i64, rate: u64) {
    let (cluster, [orders, payments]) = (&plan.cluster(), &plan.topics);
    let job = Job::builder("shop").checkpoints(checkpoints).interval(plan.interval).workers(1);
    let job = job.build().unwrap();
    job.run(|flow| {
        let ids = flow.source("ids", Ids { left: 0..count, rate, began: Instant::now() });
        let (ids, same_ids) = ids.tee();
        let mut avro = AvroEncoder::new(cluster, format!("{orders}-value"), ORDER);
        let encode =
            move |id: i64| Ok(Message::new(avro.encode(&Order::new(id))?).key(id.to_string()));
        ids.sink("orders", KafkaSink::new(cluster, orders, encode));
        let mut avro = AvroEncoder::new(cluster, format!("{payments}-value"), PAYMENT);
        let encode =
            move |id: i64| Ok(Message::new(avro.encode(&Payment::new(id))?).key(id.to_string()));
        same_ids.sink("payments", KafkaSink::new(cluster, payments, encode));
    })
    .unwrap();
}

/// A source for one worker that is never restarted.
struct Ids {
    left: Range<i64>,
    rate: u64,
    began: Instant,
}

impl Source for Ids {
    type Record = i64;
    type Position = ();
    type Reader = Self;

    fn open(self, _: &mut SourceContext<'_>, _: Vec<()>) -> Result<Self, BoxError> {
        Ok(self)
    }
}

impl SourceReader for Ids {
    type Record = i64;
    type Position = ();

    fn read(&mut self, out: &mut SourceOutput<i64>) -> Result<ReadStatus, BoxError> {
        let due = (self.began.elapsed().as_secs_f64() * self.rate as f64) as i64 - self.left.start;
        let taken = out.wanted().min(due as usize);
        self.left.by_ref().take(taken).for_each(|id| out.push(id));
        Ok(if self.left.is_empty() {
            ReadStatus::End
        } else if taken < due as usize {
            ReadStatus::More
        } else {
            ReadStatus::Wait(Duration::from_millis(200))
        })
    }

    fn positions(&mut self) -> Vec<()> {
        Vec::new()
    }
}
